/* Bare loops that show what a core can do. Each returns how many float32 numbers it has worked on. */
#include <math.h>

typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

enum { CHAINS = 12, LANES = VECTOR_BYTES / sizeof(float) };

static void keep(const vector* sums) {
  volatile vector sink;
  for (int chain = 0; chain < CHAINS; ++chain) sink = sums[chain];
  (void)sink;
}

/* Independent chains on registers, as many as a core can keep going. */
double multiply_add(long rounds, const vector* memory, long vectors) {
  const vector factor = memory[vectors - 1];
  vector sums[CHAINS];
  for (int chain = 0; chain < CHAINS; ++chain) sums[chain] = factor + (float)chain;
  for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (int chain = 0; chain < CHAINS; ++chain) sums[chain] = sums[chain] * factor + factor;
  }
  keep(sums);
  return (double)rounds * CHAINS * LANES;
}

double read_all(long rounds, const vector* memory, long vectors) {
  vector sums[CHAINS] = {0};
  for (long round = 0; round < rounds; ++round) {
    for (const vector* next = memory; next + CHAINS <= memory + vectors; next += CHAINS) {
#pragma GCC unroll 12
      for (int chain = 0; chain < CHAINS; ++chain) sums[chain] += next[chain];
    }
  }
  keep(sums);
  return (double)(rounds * (vectors - vectors % CHAINS) * LANES);
}

double rewrite_all(long rounds, volatile vector* memory, long vectors) {
  for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 8
    for (long k = 0; k < vectors; ++k) memory[k] = memory[k] * 0.5F + 0.25F;
  }
  return (double)(rounds * vectors * LANES);
}

double root_and_divide(long rounds, volatile vector* memory, long vectors) {
  for (long round = 0; round < rounds; ++round) {
    for (long k = 0; k < vectors; ++k) {
      const vector square = memory[k];
      vector root;
      for (int lane = 0; lane < LANES; ++lane) root[lane] = sqrtf(square[lane]);
      memory[k] = 0.7F / root;
    }
  }
  return (double)(rounds * vectors * LANES);
}
