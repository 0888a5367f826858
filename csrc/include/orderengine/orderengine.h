/* orderengine: trains many networks at once, each on its own ordering of the data.
 *
 * A run is one network trained on one order. A book is a data set read as one block. A delta is a run's final
 * weights minus its first.
 *
 * Conventions
 * - A function that can fail returns a status; oe_last_error() then gives the calling thread's message.
 * - Start every option struct from its oe_default_...() function, which also fills in `size`. A later release may
 *   append fields to such a struct, and still takes yours. Structs without a `size` never change.
 * - Handles other than ensembles are immutable and may be shared between threads. Calls on one ensemble take turns.
 * - Data sets and orders borrow the caller's arrays, which must stay alive and unchanged until the handle is destroyed.
 * - An input with one value a run may instead hold one value for all runs.
 *
 * In your process
 * - The library prints nothing, installs no signal handler, and lets no exception or abort reach you.
 * - With `threads` = 1 it starts no thread. Otherwise its threads end with the call, or with their ensemble.
 * - A call sets the floating-point mode that it needs and restores yours: under flush-to-zero or any rounding mode you
 *   get the same bits.
 */
#ifndef ORDERENGINE_ORDERENGINE_H
#define ORDERENGINE_ORDERENGINE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define OE_API __attribute__((visibility("default")))

/* The defaults are compiled into your program, since only it knows how long its structs are. */
#define OE_BLANK(type, name)        \
  type name;                        \
  memset(&(name), 0, sizeof(name)); \
  (name).size = sizeof(name)

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Status and build information ---- */

typedef int32_t oe_status;
enum {
  OE_OK = 0,
  OE_INVALID_ARGUMENT,
  OE_OUT_OF_MEMORY,
  OE_BACKEND_UNAVAILABLE,
  OE_CANCELLED,
  OE_INTERNAL_ERROR,
  OE_IO_ERROR /* errno holds the cause */
};

/* The message of this thread's last failed call, valid until its next failure. */
OE_API const char* oe_last_error(void);
/* A message that this thread's calls have left for the user, such as why "auto" avoided a GPU; NULL if there is none.
 * Each is returned once. */
OE_API const char* oe_take_warning(void);
OE_API const char* oe_version(void);
/* Rises whenever a release changes any bit of any result, random streams included. */
OE_API int32_t oe_arithmetic_version(void);
/* Whether this build marks its work with NVTX ranges, in the domain "orderengine". */
OE_API int32_t oe_has_nvtx(void);
/* Opens and closes such a range on this thread, for a front end that does part of the work itself. */
enum { OE_PHASE_VALIDATION = 0, OE_PHASE_PACKING, OE_PHASE_TRAINING, OE_PHASE_EVALUATION, OE_PHASE_COPIES };
OE_API oe_status oe_range_begin(int32_t phase, int64_t runs);
OE_API void oe_range_end(void);
/* The cores that this process may use, given its affinity and its container's quota. */
OE_API int32_t oe_default_threads(void);
/* The instruction sets that this build and this CPU share, best first; NULL past the last. */
OE_API const char* oe_instruction_set(int32_t index);
/* OE_OUT_OF_MEMORY, with a message about `what`, if this machine can't supply so many bytes. */
OE_API oe_status oe_memory_check(double bytes, const char* what);

/* ---- Arrays ---- */

typedef int32_t oe_type;
enum { OE_FLOAT32 = 0, OE_FLOAT64, OE_INT8, OE_INT16, OE_INT32, OE_INT64, OE_UINT8, OE_UINT16, OE_UINT32, OE_UINT64 };

typedef int32_t oe_memory;
enum { OE_HOST = 0, OE_CUDA };

/* A vector (ndim 1, columns 1) or a matrix (ndim 2) with contiguous rows. `row_stride` counts elements and may be
 * less than `columns`, so overlapping windows need no copy; with 0, all rows are the first. ndim 0 means that the array
 * is absent. Make one with oe_vector or oe_matrix. */
typedef struct oe_array {
  const void* data;
  oe_type type;
  int32_t ndim;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  oe_memory memory; /* Data, index arrays, weights and moments may be OE_CUDA; a call then runs on their GPU. */
  int32_t device;
} oe_array;

OE_API oe_array oe_vector(const void* data, oe_type type, int64_t count);
OE_API oe_array oe_matrix(const void* data, oe_type type, int64_t rows, int64_t columns);

/* Memory on a GPU, for callers who don't use CUDA themselves. These wait for the device's default stream. */
OE_API oe_status oe_cuda_allocate(int32_t device, size_t bytes, void** memory);
OE_API void oe_cuda_free(int32_t device, void* memory);
/* Either side may be on the host. */
OE_API oe_status oe_cuda_copy(int32_t device, void* to, const void* from, size_t bytes);
/* Copies `count` rows of an OE_FLOAT32 matrix on a GPU to contiguous memory there. `rows` is on the host. */
OE_API oe_status oe_cuda_take_rows(const oe_array* from, const int64_t* rows, int64_t count, float* to);

/* ---- Where and how a call runs; none of this changes a bit of the result ---- */

/* Called on the calling thread about every 50 ms. A non-zero return ends the call with OE_CANCELLED. */
typedef int32_t (*oe_progress_callback)(void* context, double fraction_done);

typedef struct oe_execution {
  size_t size;
  const char* backend; /* "auto", "cpu", "reference" or "cuda" */
  const char* isa;     /* "auto", "scalar", "avx2", "avx512" or "neon"; NULL reads ORDERENGINE_ISA */
  const char* kernel;  /* "auto", or one of the back end's kernels */
  int32_t threads;     /* at most this many; 0 means oe_default_threads() */
  oe_progress_callback progress;
  void* progress_context;
  int32_t device; /* a GPU's number; -1 means that of the arrays, or else the thread's current one */
  void* stream;   /* the cudaStream_t for kernels. A call returns when they are done. */
} oe_execution;

static inline oe_execution oe_default_execution(void) {
  OE_BLANK(oe_execution, execution);
  execution.backend = execution.kernel = "auto";
  execution.device = -1;
  return execution;
}

/* What a call chose. The strings are static. */
typedef struct oe_report {
  const char* backend;
  const char* isa;
  const char* kernel;
  int32_t threads;
  int32_t device; /* -1 on the CPU */
} oe_report;

/* Fails if `execution` can't run here; otherwise reports its back end, instruction set and thread limit. */
OE_API oe_status oe_execution_check(const oe_execution* execution, oe_report* report);

/* ---- Networks ---- */

typedef struct oe_net oe_net;

typedef struct oe_net_options {
  size_t size;
  const int64_t* widths; /* inputs, hidden layers, outputs */
  int64_t width_count;
  const char*
      activation;   /* "relu", "tanh", "gelu_tanh", "sigmoid", "square", "identity", "gelu", "silu" or "leaky_relu" */
  const char* loss; /* "cross_entropy", "mse" or "binary_cross_entropy" */
  int32_t bias;
  int64_t vocabulary; /* with embedding_dim, makes the inputs token ids; both 0 otherwise */
  int64_t embedding_dim;
} oe_net_options;

static inline oe_net_options oe_default_net_options(void) {
  OE_BLANK(oe_net_options, options);
  options.activation = "relu";
  options.loss = "cross_entropy";
  options.bias = 1;
  return options;
}

/* An MLP. */
OE_API oe_status oe_net_create(const oe_net_options* options, oe_net** net);

/* One entry of a list of layers. Each kind means what PyTorch's module does, and reads these fields:
 *
 *   "linear"      inputs, outputs, bias
 *   "activation"  activation
 *   "gated"       activation: of the first half, times the second half
 *   "layer_norm"  inputs (the width), eps, bias
 *   "rms_norm"    inputs (the width), eps
 *   "residual"    layers: adds its input to what the next so many entries, nested ones included, make of it
 *   "dropout"     p
 *   "embedding"   inputs (the vocabulary), outputs (the dim): token ids to a sequence; only as the first layer
 *   "positions"   context, inputs (the dim): adds a learned vector at each position
 *   "attention"   inputs (the dim), heads, causal, bias (or OE_OUTPUT_BIAS_ONLY), p (dropout on its probabilities)
 *   "flatten"     a sequence to one row
 *   "tied_head"   bias: a linear layer whose matrix is the embedding's table
 *
 * A kind that doesn't read `activation`, `p` or `layers` refuses them.
 */
typedef struct oe_layer {
  size_t size;
  const char* kind;
  int64_t inputs;
  int64_t outputs;
  int64_t context;
  int64_t heads;
  int64_t layers;
  const char* activation;
  double eps;
  double p;
  int32_t bias;
  int32_t causal;
} oe_layer;

enum { OE_OUTPUT_BIAS_ONLY = 2 }; /* none on queries, keys and values */

static inline oe_layer oe_default_layer(const char* kind) {
  OE_BLANK(oe_layer, layer);
  layer.kind = kind;
  layer.eps = kind != NULL && strcmp(kind, "rms_norm") == 0 ? 1e-6 : 1e-5; /* as in Python */
  layer.bias = layer.causal = 1;
  return layer;
}

/* A refusal names the layer's place as in nested lists: layers[2].layers[0] is the first inside the third outermost.
 * Without "positions" or "flatten", each job takes the context from its data. */
OE_API oe_status oe_net_create_from_layers(const oe_layer* layers, int64_t count, const char* loss, oe_net** net);
OE_API void oe_net_destroy(oe_net* net);
/* The length of a run's weights: the layers' tensors in turn, each as PyTorch's module holds it. */
OE_API int64_t oe_net_params(const oe_net* net);

/* Strings here and in oe_tensor last as long as the network. */
typedef struct oe_net_shape {
  size_t size;
  int64_t features; /* 0 if it reads token ids */
  int64_t vocabulary;
  int64_t context; /* 0 for features, or if the data decides */
  int64_t outputs;
  int64_t tensors;
  int32_t outputs_sequence; /* whether each position has outputs */
  int32_t has_dropout;
  const char* beyond_mlp; /* the first layer that an MLP can't express; NULL if there is none */
} oe_net_shape;

static inline oe_net_shape oe_default_net_shape(void) {
  OE_BLANK(oe_net_shape, shape);
  return shape;
}

typedef struct oe_tensor {
  const char* name;
  int64_t offset; /* in a run's weights */
  int64_t rows;   /* 0 for a vector */
  int64_t columns;
} oe_tensor;

OE_API oe_status oe_net_describe(const oe_net* net, oe_net_shape* shape);
OE_API oe_status oe_net_tensor(const oe_net* net, int64_t index, oe_tensor* tensor);

/* One of the operations that a network is lowered to, for a back end of the caller's. Each fills one value from
 * others, and value 0 is the features. A "residual" whose output is its input opens one, and its skip is the sum. */
typedef struct oe_operation {
  size_t size;
  const char* kind; /* as in oe_layer, but an "attention" is only what lies between its two "linear" ones */
  int64_t layer;
  int64_t input; /* values; -1 for none */
  int64_t output;
  int64_t skip;
  int64_t weight; /* tensors; -1 for none */
  int64_t bias;
  int64_t width; /* of the output */
  int64_t heads;
  const char* activation;
  const char* folded_activation; /* on the output of a "linear" that the next one reads; or NULL */
  double eps;
  double p;
  double operations;    /* useful floating-point ones for a row, forward and back */
  int32_t per_position; /* whether the output has a row for each position, or for each example */
  int32_t passes_back;  /* whether anything before it has weights */
  int32_t causal;
} oe_operation;

static inline oe_operation oe_default_operation(void) {
  OE_BLANK(oe_operation, operation);
  return operation;
}

OE_API int64_t oe_net_operations(const oe_net* net);
/* `context` counts only for a network that leaves it to the data. */
OE_API oe_status oe_net_operation(const oe_net* net, int64_t context, int64_t index, oe_operation* operation);

/* Fills (count, params) weights from PyTorch's default distributions. A row depends on its seed alone. */
OE_API oe_status oe_net_init(const oe_net* net, const uint64_t* seeds, int64_t count, const oe_execution* execution,
                             float* weights);
/* The same by a scheme: "pytorch", "he", "xavier" or "gpt2". */
OE_API oe_status oe_net_init_by(const oe_net* net, const char* scheme, const uint64_t* seeds, int64_t count,
                                const oe_execution* execution, float* weights);

/* ---- Data ---- */

typedef struct oe_dataset oe_dataset;

/* x: (n, features) numbers or (n, context) token ids. y: (n) or (n, 1) labels, (n, outputs) targets, or NULL for
 * oe_predict. Arrays of the training type (OE_INT32 for ids and labels) are read in place; others are converted once
 * and the copy kept in the handle.
 *
 * If the network outputs a sequence, those forms of y score its last position. (n, context) labels score every position
 * whose label is not -1, and (n, context * outputs) targets all of them. Where the context equals the outputs, integers
 * are labels and floats are targets. */
OE_API oe_status oe_dataset_create(const oe_array* x, const oe_array* y, oe_dataset** data);
OE_API void oe_dataset_destroy(oe_dataset* data);

/* ---- Orders ---- */

typedef struct oe_orders oe_orders;

enum {
  OE_ORDER_ARRAY = 0,  /* the entries of `indices`, with -1 for an empty slot */
  OE_ORDER_BLOCKS,     /* whole books, one after another; a batch never spans two books or two epochs */
  OE_ORDER_ALTERNATING /* `block_length` examples from each book in turn; a batch never spans two epochs */
};
enum { OE_SHUFFLE_NONE = 0, OE_SHUFFLE_EACH_EPOCH, OE_SHUFFLE_ONCE, OE_SHUFFLE_WITH_REPLACEMENT };

/* Orders are a concatenation of parts, each padded to a whole step. */
typedef struct oe_order_part {
  size_t size;
  int32_t kind;
  oe_array indices; /* OE_ORDER_ARRAY: (runs, length) */

  const int64_t* book_sizes; /* the books lie end to end in the data */
  int64_t book_count;
  oe_array sequence; /* OE_ORDER_BLOCKS: (runs, visits) book numbers; absent means each book once, in turn */
  /* OE_ORDER_BLOCKS: runs get empty steps up to the end of the longest sequence, here or above. With the sequences of
   * a whole job here, any subset of its runs keeps its step numbers. */
  oe_array padded_as;
  int64_t block_length;
  int64_t epochs;      /* passes over a book at each visit, or over all books when alternating */
  int64_t first_epoch; /* the number of the first pass, which keys its shuffle */
  int32_t shuffle;
  int64_t draws; /* OE_ORDER_BLOCKS with replacement: examples a pass; 0 means the book's size */
  const uint64_t* seeds;
  int64_t seed_count;

  /* The slots of some examples may be left empty, while every other example stays in its step. Not for arrays. */
  oe_array left_out;       /* (runs, count) example numbers; -1 stands for none */
  oe_array left_out_ranks; /* (runs, 2): those whose rank is at least the first and below the second */
  /* Each ranks all examples at random. Without them an example's rank is its number. */
  const uint64_t* rank_seeds;
  int64_t rank_seed_count;
} oe_order_part;

static inline oe_order_part oe_default_order_part(void) {
  OE_BLANK(oe_order_part, part);
  part.kind = OE_ORDER_BLOCKS;
  part.block_length = part.epochs = 1;
  return part;
}

OE_API oe_status oe_orders_create(const oe_order_part* parts, int64_t part_count, oe_orders** orders);
OE_API void oe_orders_destroy(oe_orders* orders);
OE_API int64_t oe_orders_runs(const oe_orders* orders);
OE_API oe_status oe_orders_steps(const oe_orders* orders, int64_t batch_size, int64_t* steps);
/* Fills (runs) counts of the steps that have an example. */
OE_API oe_status oe_orders_non_empty_steps(const oe_orders* orders, int64_t batch_size, int64_t* counts);
/* Fills the (runs, steps * batch_size) array that trains to the same bits. */
OE_API oe_status oe_orders_expand(const oe_orders* orders, int64_t batch_size, const oe_execution* execution,
                                  int64_t* indices);
/* The same for the runs [first_run, first_run + runs) and the steps [start_step, stop_step). */
OE_API oe_status oe_orders_window(const oe_orders* orders, int64_t batch_size, int64_t first_run, int64_t runs,
                                  int64_t start_step, int64_t stop_step, const oe_execution* execution,
                                  int64_t* indices);
/* The same on the execution's device and stream, where `indices` may be too. It returns when they are filled. */
OE_API oe_status oe_orders_window_on_gpu(const oe_orders* orders, int64_t batch_size, int64_t first_run, int64_t runs,
                                         int64_t start_step, int64_t stop_step, const oe_execution* execution,
                                         int64_t* indices);

/* ---- Optimizers, with PyTorch's meanings and defaults ---- */

enum { OE_SGD = 0, OE_ADAM, OE_ADAMW };

/* The kinds go by the lower-case names of Python's classes, such as "rmsprop". -1 and NULL mean that there is none. */
OE_API int32_t oe_optimizer_kind(const char* name);
OE_API const char* oe_optimizer_name(int32_t kind);

/* One number a run, or one for all. With neither data nor a count they are absent. */
typedef struct oe_values {
  const double* data;
  int64_t count;
} oe_values;

typedef struct oe_setting {
  const char* name;
  oe_values values;
} oe_setting;

typedef struct oe_settings {
  const oe_setting* items;
  int64_t count;
} oe_settings;

/* A number that is absent has the kind's default. */
typedef struct oe_optimizer {
  size_t size;
  int32_t kind;
  int32_t nesterov;
  oe_values lr;
  oe_values momentum;
  oe_values beta1;
  oe_values beta2;
  oe_values eps;
  oe_values weight_decay;
  oe_array schedule; /* OE_FLOAT64 (runs, steps) factors of lr, indexed by a run's count of non-empty steps */

  /* Any number by the name of Python's argument: "clip_norm", "alpha", "betas[0]". A flag is 0 or 1. It takes
   * the place of a field above. A field that the kind lacks is ignored, but such a name is refused. */
  oe_settings settings;
  /* Factors of lr and weight_decay, named by fnmatch patterns over the tensors' names. The last match wins. An lr_scale
   * of 0 freezes a tensor. */
  oe_settings lr_scale;
  oe_settings decay_scale;
  /* In place of `schedule`: "constant", "linear", "cosine" or "step". Its settings are "warmup" and "steps", with "end"
   * or with "step_size" and "gamma". Without "steps" it spans the non-empty steps of each run's whole order; an
   * ensemble has no order, and needs them. */
  const char* schedule_shape;
  oe_settings schedule_settings;
} oe_optimizer;

static inline oe_optimizer oe_default_optimizer(int32_t kind) {
  static const double zero = 0, lr = 1e-3, beta1 = 0.9, beta2 = 0.999, eps = 1e-8, adamw_decay = 0.01;
  OE_BLANK(oe_optimizer, optimizer);
  optimizer.kind = kind;
  if (kind > OE_ADAMW) return optimizer;
  optimizer.lr.data = &lr;
  optimizer.momentum.data = &zero;
  optimizer.beta1.data = &beta1;
  optimizer.beta2.data = &beta2;
  optimizer.eps.data = &eps;
  optimizer.weight_decay.data = kind == OE_ADAMW ? &adamw_decay : &zero;
  optimizer.lr.count = optimizer.momentum.count = optimizer.weight_decay.count = 1;
  optimizer.beta1.count = optimizer.beta2.count = optimizer.eps.count = 1;
  return optimizer;
}

OE_API oe_status oe_optimizer_check(const oe_optimizer* optimizer);
/* Fills the (runs, steps) array that trains to the bits of the optimizer's schedule, over an order of so many steps. */
OE_API oe_status oe_schedule_factors(const oe_optimizer* optimizer, int64_t runs, int64_t steps, double* factors);

/* ---- States: all that runs need to carry on ---- */

/* Optimizers of one family carry on each other's states. AdamW is of Adam's; any other's family is its own kind. */
enum { OE_FAMILY_SGD = 0, OE_FAMILY_ADAM };

/* What early stopping remembers of a run. Its steps are those of the order, and -1 if there is none. */
typedef struct oe_watch {
  double best_loss;
  int64_t best_at;
  int64_t stale_records; /* since the best */
  int64_t stopped_at;    /* a stopped run stays so */
} oe_watch;

typedef struct oe_state {
  size_t size;
  int32_t family; /* of the optimizers that can carry it on */
  int32_t arithmetic_version;
  oe_array weights;       /* (runs, params) in OE_FLOAT32 or OE_FLOAT64 */
  oe_array first_moment;  /* like `weights`; absent for plain SGD */
  oe_array second_moment; /* like `weights`; for Adam, RMSprop and Muon */
  const int64_t* steps_taken;
  const int64_t* diverged_at;
  oe_array third_moment; /* like `weights`; for centred RMSprop only */
  const oe_watch* watch; /* one a run, or NULL */
  oe_array best_weights; /* like `weights`, at watch->best_at; only with `watch`, and absent without patience */
} oe_state;

static inline oe_state oe_default_state(void) {
  OE_BLANK(oe_state, state);
  state.arithmetic_version = oe_arithmetic_version();
  return state;
}

/* Replaces the file atomically: after any failure or crash it is either the old file or the new one. */
OE_API oe_status oe_state_save(const oe_state* state, const char* path);
/* A truncated, corrupt or newer file is OE_INVALID_ARGUMENT. A state that the library makes may be longer than your
 * oe_state, so pass on the pointer and not a copy. */
OE_API oe_status oe_state_load(const char* path, oe_state** state);
/* Only for a state that this library made. */
OE_API void oe_state_destroy(oe_state* state);

/* ---- Training ---- */

typedef struct oe_train_options {
  size_t size;
  const oe_net* net;
  const oe_dataset* data;
  const oe_orders* orders;
  const oe_optimizer* optimizer;
  int64_t batch_size;
  int64_t start_step;
  int64_t stop_step; /* -1 means the end of the orders */

  /* One of the two. The type of the weights, OE_FLOAT32 or OE_FLOAT64, is the type of the arithmetic. */
  oe_array init;         /* (runs, params) weights, which start a fresh optimizer */
  const oe_state* state; /* the outputs of an earlier call, to carry on from */

  /* Rising step numbers. Record r covers the steps from the one before it, or start_step, up to record_steps[r]. A
   * snapshot at step s holds the weights before step s. */
  const int64_t* record_steps;
  int64_t record_count;
  const int64_t* snapshot_steps;
  int64_t snapshot_count;
  const oe_dataset* held_out; /* evaluated at the end of each record */

  /* One a run, or one for all. A network with dropout is refused without them. */
  const uint64_t* dropout_seeds;
  int64_t dropout_seed_count;

  /* In place of `held_out`: several sets, which give its outputs a last axis. */
  const oe_dataset* const* held_out_sets;
  int64_t held_out_set_count;

  oe_values label_smoothing; /* of the training loss, which must be "cross_entropy" */
  oe_array example_weights;  /* (runs, n) factors of each example's loss. The divisor stays the count. */

  /* Early stopping judges each record by the loss on the first held-out set, or without one by the training loss. A run
   * stops at a loss of at most stop_at_loss, or goes back to its best weights and stops after `patience` records
   * without a lower one. Its later records are NaN, and its later snapshots hold its last weights. */
  oe_values patience;
  oe_values stop_at_loss;
  int64_t unjudged_records; /* so many of the last; a job that is cut in two can thus end between two that count */
} oe_train_options;

/* Where a call's time went, in seconds. With several threads a phase is their mean, so the phases add up to a little
 * less than `total`. */
typedef struct oe_timings {
  double validation;
  double packing; /* into the kernels' layout */
  double training;
  double evaluation; /* of held-out data */
  double copies;     /* of results, and to and from a GPU */
  double total;
  double operations; /* the useful floating-point operations of the steps' matrix products */
} oe_timings;

/* Contiguous buffers that must not overlap the inputs. Any may be NULL. void* ones have the type of `init`. With
 * backend "cuda", these and the outputs of the functions below may be memory of the GPU that the call runs on. */
typedef struct oe_train_outputs {
  size_t size;
  void* weights;        /* (runs, params); NaN for a diverged run */
  void* deltas;         /* (runs, params) */
  void* first_moment;   /* (runs, params) */
  void* second_moment;  /* (runs, params) */
  int64_t* steps_taken; /* (runs) non-empty steps over the state's life */
  int64_t* diverged_at; /* (runs) steps_taken when the loss or a weight stopped being finite, or -1 */
  double* loss;         /* (runs, records) mean loss of the examples read, each before its update */
  double* held_out_loss;
  double* held_out_accuracy;
  void* snapshots; /* (runs, snapshots, params) */
  oe_report report;
  oe_timings timings;
  void* third_moment; /* (runs, params) */
  oe_watch* watch;    /* (runs) */
  void* best_weights; /* (runs, params) */
} oe_train_outputs;

typedef struct oe_train_shape {
  int64_t runs;
  int32_t moments; /* 0 for plain SGD, 1 with momentum, 2 for Adam; at most 3 */
  int32_t has_held_out_accuracy;
  int64_t batch_size; /* without slots that no step can fill */
} oe_train_shape;

static inline oe_train_options oe_default_train_options(void) {
  OE_BLANK(oe_train_options, options);
  options.batch_size = 1;
  options.stop_step = -1;
  return options;
}

static inline oe_train_outputs oe_default_train_outputs(void) {
  OE_BLANK(oe_train_outputs, outputs);
  return outputs;
}

/* Validates a job without running it, and says how large its outputs are. */
OE_API oe_status oe_train_check(const oe_train_options* options, oe_train_shape* shape);
/* Here and below, `execution` may be NULL for the defaults. */
OE_API oe_status oe_train(const oe_train_options* options, const oe_execution* execution, oe_train_outputs* outputs);

/* ---- Influence: exact derivatives of a target through the whole run ---- */

typedef struct oe_influence_options {
  size_t size;
  const oe_train_options* training; /* its records, snapshots and held-out data play no part */
  const oe_dataset* const* targets; /* each stands for its mean loss at the final weights */
  int64_t target_count;
  const oe_dataset* const* probes;
  int64_t probe_count;
  /* The most bytes that all threads may take besides the outputs, which changes no bit. With 0, each thread's grow with
   * the square root of the steps. */
  double memory;
} oe_influence_options;

/* Each begins with the axes (runs, targets), and any may be NULL. The steps are those from start_step to stop_step, and
 * batch_size is that of oe_train_check. Empty slots and steps get 0, and all of a diverged run NaN. */
typedef struct oe_influence_outputs {
  size_t size;
  double* value;      /* the target itself */
  double* by_example; /* (n): the derivative by that example's weight */
  double* by_slot;    /* (steps, batch_size): by the weight of one visit */
  double* by_rate;    /* (steps): by that step's factor in the schedule */
  void* by_init;      /* (params), in the type of the weights: by the starting weights */
  double* by_probe;   /* (probes, steps): by e, where e times the probe's mean loss is added to that step's loss */
  oe_report report;
} oe_influence_outputs;

static inline oe_influence_options oe_default_influence_options(void) {
  OE_BLANK(oe_influence_options, options);
  return options;
}

static inline oe_influence_outputs oe_default_influence_outputs(void) {
  OE_BLANK(oe_influence_outputs, outputs);
  return outputs;
}

OE_API oe_status oe_influence(const oe_influence_options* options, const oe_execution* execution,
                              oe_influence_outputs* outputs);

/* ---- Fixed weights: (runs, params) in OE_FLOAT32 or OE_FLOAT64, which is also the type of void* outputs ---- */

/* Whether the targets are classes, so that accuracy means something. */
OE_API oe_status oe_has_accuracy(const oe_net* net, const oe_dataset* data, int32_t* has_accuracy);
/* Validates the inputs of the functions below without running them. oe_predict needs no targets. */
OE_API oe_status oe_query_check(const oe_net* net, const oe_array* weights, const oe_dataset* data,
                                int32_t needs_targets);
/* Mean loss and accuracy, (runs) each. `accuracy` may be NULL. */
OE_API oe_status oe_evaluate(const oe_net* net, const oe_array* weights, const oe_dataset* data,
                             const oe_execution* execution, double* loss, double* accuracy);
/* Each example's own mean loss: (runs, n). It is NaN for one with no scored position. */
OE_API oe_status oe_evaluate_each(const oe_net* net, const oe_array* weights, const oe_dataset* data,
                                  const oe_execution* execution, double* losses);
/* The last layer's outputs, before any softmax or sigmoid: (runs, n, outputs) or (runs, n, context, outputs). */
OE_API oe_status oe_predict(const oe_net* net, const oe_array* weights, const oe_dataset* data,
                            const oe_execution* execution, void* outputs);
/* The gradient of the mean loss over all examples: (runs, params). */
OE_API oe_status oe_gradient(const oe_net* net, const oe_array* weights, const oe_dataset* data,
                             const oe_execution* execution, void* gradients);
/* The Hessian of that loss times (runs, params) vectors of the weights' type, exactly. */
OE_API oe_status oe_hvp(const oe_net* net, const oe_array* weights, const oe_dataset* data, const oe_array* vectors,
                        const oe_execution* execution, void* products);
/* The Euclidean norm of each float32 or float64 row on the host, such as a run's delta, summed in a fixed order. */
OE_API oe_status oe_norms(const oe_array* rows, double* norms);

/* ---- Ensembles: many networks that the caller steps. Stepping gives the bits of oe_train. ---- */

typedef struct oe_ensemble oe_ensemble;

typedef struct oe_ensemble_options {
  size_t size;
  const oe_net* net; /* copied, as is everything here */
  const oe_optimizer* optimizer;
  int64_t batch_size; /* the most examples that a run brings to a step */
  int64_t runs;       /* 0 means as many as the weights and the optimizer have */
  oe_array init;      /* or `state`, as in oe_train_options */
  const oe_state* state;
  const uint64_t* dropout_seeds; /* as in oe_train_options */
  int64_t dropout_seed_count;
} oe_ensemble_options;

/* One step's examples, n for each run, run after run. n is at most batch_size. Arrays may have any number type.
 * A step with a bad value is refused, and changes nothing. If the value is on a GPU and the step only queues its
 * work, the refusal comes from the next call that brings results to the host. */
typedef struct oe_batch {
  size_t size;
  oe_array x; /* (runs * n, features), or (runs * n, context) token ids */
  /* One of the two. For a sequence of outputs, both may have the further forms of oe_dataset_create's y. */
  oe_array y;               /* (runs * n) labels or (runs * n, outputs) targets */
  oe_array output_gradient; /* (runs * n, outputs): your loss's gradient at the outputs; summed, not averaged */
  /* Optional, OE_UINT8: (runs) or (runs, n). Where it is 0 there is no example, and the arrays may hold anything. */
  oe_array mask;
  /* Optional, and as in oe_train_options. */
  oe_array example_weights; /* (runs * n) */
  oe_values label_smoothing;
} oe_batch;

static inline oe_ensemble_options oe_default_ensemble_options(void) {
  OE_BLANK(oe_ensemble_options, options);
  options.batch_size = 1;
  return options;
}

static inline oe_batch oe_default_batch(void) {
  OE_BLANK(oe_batch, batch);
  return batch;
}

/* "auto" takes a GPU only if the weights are on one or `device` is set. The execution's stream serves every call. */
OE_API oe_status oe_ensemble_create(const oe_ensemble_options* options, const oe_execution* execution,
                                    oe_ensemble** ensemble);
OE_API void oe_ensemble_destroy(oe_ensemble* ensemble);
/* Either output may be NULL. */
OE_API oe_status oe_ensemble_describe(const oe_ensemble* ensemble, oe_train_shape* shape, oe_report* report);

/* One fused update, which allocates nothing unless the context changes. `losses`, if not NULL, gets each run's mean
 * loss before the update: NaN if it had no examples or has diverged, and 0 for an output_gradient. On a GPU the call
 * only queues the work, unless some array is on the host. */
OE_API oe_status oe_ensemble_step(oe_ensemble* ensemble, const oe_batch* batch, double* losses);
/* Fills what oe_predict does. x has n rows that all runs share or, if `per_run`, n rows for each run. */
OE_API oe_status oe_ensemble_predict(oe_ensemble* ensemble, const oe_array* x, int32_t per_run, void* outputs);

/* Fills the deltas and the parts of a state that are asked for, on the host. A delta is from the
 * weights that the run was created or last overwritten with. */
OE_API oe_status oe_ensemble_read(oe_ensemble* ensemble, oe_train_outputs* outputs);
/* A copy to save, or to train on. Free it with oe_state_destroy. */
OE_API oe_status oe_ensemble_state(oe_ensemble* ensemble, oe_state** state);
/* New numbers, scales and schedule for the next steps. The family must stay the same. */
OE_API oe_status oe_ensemble_set_optimizer(oe_ensemble* ensemble, const oe_optimizer* optimizer);
/* Judges one record of early stopping, as oe_train does, by a loss for each run that you have measured. Its step is the
 * run's steps_taken. A run that has stopped sits out every step until it is reset or overwritten. */
OE_API oe_status oe_ensemble_record(oe_ensemble* ensemble, const double* losses, oe_values patience,
                                    oe_values stop_at_loss);
/* Takes runs back to where their deltas are zero, with a fresh optimizer. */
OE_API oe_status oe_ensemble_reset(oe_ensemble* ensemble, const int64_t* runs, int64_t count);
/* Gives runs new weights or a new state, whichever is not NULL, of `count` rows or of one. */
OE_API oe_status oe_ensemble_overwrite(oe_ensemble* ensemble, const int64_t* runs, int64_t count,
                                       const oe_array* weights, const oe_state* state);
/* Makes runs[k] a copy of sources[k] as it was before the call, delta included. Each keeps its own rates. */
OE_API oe_status oe_ensemble_clone(oe_ensemble* ensemble, const int64_t* runs, const int64_t* sources, int64_t count);

#ifdef __cplusplus
}
#endif

#undef OE_BLANK

#endif /* ORDERENGINE_ORDERENGINE_H */
