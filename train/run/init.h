/* How each portion of the weights starts and is trained, from the config's name patterns. */
#ifndef HEADLIGHT_RUN_INIT_H
#define HEADLIGHT_RUN_INIT_H

#include "common/config/config.h"
#include "train/run/optimizer.h"

typedef enum {
    INIT_NORMAL,    /* N(0, scale^2) */
    INIT_UNIFORM,   /* on [-scale, scale) */
    INIT_ZERO,      /* takes no scale */
    INIT_CONSTANT,  /* the scale itself */
    INIT_IDENTITY,  /* head h gets its own block of the residual stream */
    INIT_SINUSOID,  /* Vaswani et al.'s encoding of the row's index */
    INIT_INHERITED, /* from init_from */
} InitKind;

typedef struct {
    InitKind kind;
    double scale;
} Init;

/* Fills an entry per portion. A pattern that matches nothing is refused. */
bool init_plan(Arena *arena, const Config *config, const Layout *layout, Init *inits,
               TensorRule *rules, Error *err);

/* Writes `weights` [n_params]. A tensor's values depend on the seed, its name and its shape alone,
 * so models that differ in depth start alike in what they share. `inherited` are init_from's
 * weights. */
void init_weights(const Layout *layout, const Init *inits, uint64_t seed, const double *inherited,
                  float *weights);

#endif
