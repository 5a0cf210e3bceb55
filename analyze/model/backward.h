/* The backward pass in float64: from the gradient of any function of one row's logits to its
 * gradient with respect to each head's attention pattern, and to what each reader hears. dx stands
 * for that function's gradient with respect to x. */
#ifndef HEADLIGHT_MODEL_BACKWARD_H
#define HEADLIGHT_MODEL_BACKWARD_H

#include "analyze/model/forward.h"

typedef struct {
    double *logits;    /* [length, d_vocab_out]: the caller's to fill */
    double **patterns; /* [total_heads][length, length]; 0 where hidden */

    double blend; /* the run's: see Intervention */

    /* Optional: is told the gradient [length, d_model] of the stream as each reader alone hears it.
     */
    void (*at_reader)(void *context, int reader, const double *dx);
    void *context;

    double *stream, *normed, *own, *scores, *z, *q, *k; /* scratch */
} Gradient;

/* For rows of up to max_length tokens. Check the arena afterwards. */
Gradient gradient_new(Arena *arena, const Model *model, int max_length);

/* `cache` is a run with no edge cut, nothing held and no head known. It may have had patterns
 * given, which then do not depend on the stream. */
void backward(const Model *model, const Cache *cache, const Gradient *d);

/* Through a softmax p of n scores: dscores = p * (dp - p . dp). May be in place. */
void softmax_gradient(const double *p, const double *dp, int n, double *dscores);

#endif
