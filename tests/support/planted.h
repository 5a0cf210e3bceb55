/* Models whose circuits are known because they were built by hand. */
#ifndef HEADLIGHT_TESTS_PLANTED_H
#define HEADLIGHT_TESTS_PLANTED_H

#include "tests/support/analysis.h"

enum { PLANTED_VOCAB = 12, PLANTED_CONTEXT = 12 };

/* The residual stream's subspaces, each of 12 dimensions. The logits read OUTPUT alone. */
typedef enum {
    SPACE_TOKEN,
    SPACE_POSITION,
    SPACE_PREVIOUS,
    SPACE_OUTPUT,
    SPACE_SPARE,
    N_SPACES
} Space;

/* One-hot tokens and learned positions, and heads that do nothing yet. */
TestModel *planted_model(int n_layers, int n_heads);

/* The head attends `lag` positions back. */
void plant_lag(TestModel *model, int layer, int head, int lag);

/* The head attends to where `keys` holds the current token. */
void plant_match(TestModel *model, int layer, int head, Space keys);

/* The head writes the token that it attends to into `to`. */
void plant_copy(TestModel *model, int layer, int head, Space to, double strength);

/* Turns the residual stream into a random orthonormal basis, which changes no output. */
void scramble_basis(TestModel *model, uint64_t seed);

/* L0H1 and L1H2 make an induction circuit. L0H0 is a previous-token head that nothing reads, L1H0
 * an induction head whose output nothing reads, L0H2 a duplicate-token head, and L1H1 is zero. */
TestModel *planted_induction(void);

#endif
