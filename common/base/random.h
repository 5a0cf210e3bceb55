/* Random streams keyed by (seed, purpose, step, example). A stream depends on its key alone, so
 * no result depends on which thread asks, in what order, or after how many restarts. */
#ifndef HEADLIGHT_BASE_RANDOM_H
#define HEADLIGHT_BASE_RANDOM_H

#include <stdint.h>

/* The values are part of every key: add at the end. */
typedef enum {
    RANDOM_INIT,        /* initial weights */
    RANDOM_TASK_TABLES, /* a task's fixed tables */
    RANDOM_TRAIN,       /* training sequences */
    RANDOM_HELD_OUT,    /* sequences that training never draws */
    RANDOM_EPOCH_ORDER, /* the order of a fixed set of rows */
    RANDOM_SPLIT,       /* which rows of a file are held out */
    RANDOM_ANALYSIS,    /* resampling, nulls and probes */
    RANDOM_TEST,
    RANDOM_LANGEVIN, /* the batches and the noise of a chain */
} RandomPurpose;

typedef struct {
    uint64_t state;
} Random;

Random random_stream(uint64_t seed, RandomPurpose purpose, uint64_t step, uint64_t example);

/* SplitMix64. */
static inline uint64_t random_bits(Random *random) {
    uint64_t z = random->state += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

/* Uniform on [0, 1). */
static inline double random_uniform(Random *random) {
    return (double)(int64_t)(random_bits(random) >> 11) * 0x1p-53;
}

/* Uniform on 0 .. n - 1, for n >= 1: the top of the 96-bit product of n and 64 random bits. */
static inline int random_below(Random *random, int n) {
    uint64_t bits = random_bits(random), low = (bits & UINT32_MAX) * (uint64_t)n;
    return (int)(((bits >> 32) * (uint64_t)n + (low >> 32)) >> 32);
}

/* N(0, 1). */
double random_normal(Random *random);

#endif
