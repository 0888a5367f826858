/* A population of residual networks with layer norms, each learning online how its own cart rolls, at its own rate.
 * Now and then the best is copied over the worst. Usage: population TICKS FILE
 * It carries on from FILE if that exists, and saves there. However the ticks are split, the file has the same bits. */
#include <errno.h>
#include <math.h>
#include <orderengine/orderengine.h>
#include <stdio.h>
#include <stdlib.h>

enum { MEMBERS = 256, FEATURES = 2, WIDTH = 16, BATCH = 4, TICKS_A_GENERATION = 50 };

static void check(oe_status status) {
  if (status == OE_OK) return;
  fprintf(stderr, "error: %s\n", oe_last_error());
  exit(1);
}

static oe_layer layer(const char* kind, int64_t inputs, int64_t outputs) {
  oe_layer made = oe_default_layer(kind);
  made.inputs = inputs;
  made.outputs = outputs;
  return made;
}

/* In Python: [Linear(2, 16), Residual([LayerNorm(16), Linear(16, 16), Activation("gelu"), Linear(16, 16)]),
 * Linear(16, 1)] */
static oe_net* make_net(void) {
  oe_layer layers[] = {layer("linear", FEATURES, WIDTH), layer("residual", 0, 0),   layer("layer_norm", WIDTH, 0),
                       layer("linear", WIDTH, WIDTH),    layer("activation", 0, 0), layer("linear", WIDTH, WIDTH),
                       layer("linear", WIDTH, 1)};
  oe_net* net = NULL;
  layers[1].layers = 4; /* the next four are inside it */
  layers[4].activation = "gelu";
  check(oe_net_create_from_layers(layers, sizeof(layers) / sizeof(layers[0]), "mse", &net));
  return net;
}

/* From `saved` if it is not NULL. A state holds neither the network nor the rates, so both are given again. */
static oe_ensemble* make_population(const oe_net* net, const oe_state* saved) {
  static const double clip_norm = 1;
  const oe_setting clip = {"clip_norm", {&clip_norm, 1}};
  const int64_t params = oe_net_params(net);
  float* weights = malloc(sizeof(float) * MEMBERS * (size_t)params);
  uint64_t seeds[MEMBERS];
  double rates[MEMBERS];
  for (int member = 0; member < MEMBERS; ++member) {
    seeds[member] = (uint64_t)member;
    rates[member] = 0.001 * (1 + member % 16);
  }
  check(oe_net_init(net, seeds, MEMBERS, NULL, weights));

  oe_optimizer optimizer = oe_default_optimizer(OE_ADAMW);
  optimizer.lr = (oe_values){rates, MEMBERS};
  optimizer.settings = (oe_settings){&clip, 1};
  oe_ensemble_options options = oe_default_ensemble_options();
  options.net = net;
  options.optimizer = &optimizer;
  options.batch_size = BATCH;
  options.state = saved;
  if (saved == NULL) options.init = oe_matrix(weights, OE_FLOAT32, MEMBERS, params);
  oe_ensemble* population = NULL;
  check(oe_ensemble_create(&options, NULL, &population));
  free(weights);
  return population;
}

/* The simulator: a cart's speed and push, and the acceleration that follows. */
static void observe(int64_t tick, float* seen, float* felt) {
  for (int row = 0; row < MEMBERS * BATCH; ++row) {
    const double time = (double)(tick * BATCH + row);
    const double speed = sin(1.7 * time);
    const double push = cos(0.9 * time);
    const int member = row / BATCH;
    *seen++ = (float)speed;
    *seen++ = (float)push;
    felt[row] = (float)(push - (1 + 0.001 * member) * speed * fabs(speed));
  }
}

static void select_members(oe_ensemble* population, int64_t tick, const double* losses) {
  int64_t best = 0;
  int64_t worst = 0;
  double total = 0;
  for (int member = 0; member < MEMBERS; ++member) {
    best = losses[member] < losses[best] ? member : best;
    worst = losses[member] > losses[worst] ? member : worst;
    total += losses[member];
  }
  check(oe_ensemble_clone(population, &worst, &best, 1));
  printf("tick %4ld: mean loss %.5f\n", (long)tick, total / MEMBERS);
}

int main(int count, char** arguments) {
  static float seen[MEMBERS * BATCH * FEATURES];
  static float felt[MEMBERS * BATCH];
  static double losses[MEMBERS];
  if (count != 3) {
    fputs("usage: population TICKS FILE\n", stderr);
    return 2;
  }
  const char* path = arguments[2];
  oe_state* state = NULL;
  const oe_status loaded = oe_state_load(path, &state);
  if (loaded != OE_IO_ERROR || errno != ENOENT) check(loaded);
  oe_net* net = make_net();
  oe_ensemble* population = make_population(net, state);
  const int64_t first = state != NULL ? state->steps_taken[0] : 0;
  const int64_t last = first + strtol(arguments[1], NULL, 10);
  oe_state_destroy(state);

  oe_batch batch = oe_default_batch();
  batch.x = oe_matrix(seen, OE_FLOAT32, (int64_t)MEMBERS * BATCH, FEATURES);
  batch.y = oe_vector(felt, OE_FLOAT32, (int64_t)MEMBERS * BATCH);
  for (int64_t tick = first + 1; tick <= last; ++tick) {
    observe(tick, seen, felt);
    check(oe_ensemble_step(population, &batch, losses));
    if (tick % TICKS_A_GENERATION == 0) select_members(population, tick, losses);
  }

  check(oe_ensemble_state(population, &state));
  check(oe_state_save(state, path));
  oe_state_destroy(state);
  oe_ensemble_destroy(population);
  oe_net_destroy(net);
  return 0;
}
