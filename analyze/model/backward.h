/* The backward pass in float64: from the gradient of any function of one row's logits to its
 * gradient with respect to each head's attention pattern, and to what each reader hears. dx stands
 * for that function's gradient with respect to x. */
#ifndef HEADLIGHT_MODEL_BACKWARD_H
#define HEADLIGHT_MODEL_BACKWARD_H

#include "analyze/linalg/matrix.h"
#include "analyze/model/forward.h"

/* What is asked of the caller, and told to it. A matrix that it is told lasts for the call, and
 * lacks the rows before the run's first_destination, which are zero. */
typedef struct {
    /* Fills dlogits[d_vocab_out]. It is asked at each scored position, in rising order. */
    void (*at_logits)(void *context, int position, double *dlogits);

    /* Optional: dpattern is [length, length], and 0 where hidden. */
    void (*at_pattern)(void *context, int head, Matrix64 dpattern);

    /* Optional: dx [length, d_model] is of the stream as that reader alone hears it. */
    void (*at_reader)(void *context, int reader, Matrix64 dx);
    void *context;

    const int32_t *targets; /* [length], negative where unscored; NULL if none is */
    int lowest_layer;       /* the pass ends with this one */
    double blend;           /* the run's: see Intervention */
} Backward;

/* One thread's scratch. Logits are taken some positions at a time, as a Readout gives them. */
typedef struct {
    Matrix64 logits;
    int *positions;
    double *stream, *normed, *own, *row, *scores, *z, *q, *k;
} Gradient;

/* For rows of up to max_length tokens. Check the arena afterwards. */
Gradient gradient_new(Arena *arena, const Model *model, int max_length);

/* `cache` is a run with no edge cut, nothing held and no head known from the lowest layer on. It
 * may have had patterns given, which then do not depend on the stream. */
void backward(const Model *model, const Cache *cache, const Backward *wanted, const Gradient *d);

/* Through a softmax p of n scores: dscores = p * (dp - p . dp). May be in place. */
void softmax_gradient(const double *p, const double *dp, int n, double *dscores);

#endif
