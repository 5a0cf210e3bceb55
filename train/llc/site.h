/* A saved model as a loss to sample: its weights, its training rows and what in it may move. */
#ifndef HEADLIGHT_LLC_SITE_H
#define HEADLIGHT_LLC_SITE_H

#include "common/model/checkpoint.h"
#include "common/task/task.h"
#include "train/llc/chain.h"
#include "train/llc/odometer.h"
#include "train/step/step.h"

typedef struct {
    Checkpoint checkpoint;
    float *weights;
    Task task;
    bool *frozen;       /* [n_portions]: by its run's config, at its step */
    int class_index;    /* of the positions that count, or -1 for all */
    Odometer *odometer; /* counts the gradients of every visit */
} Site;

/* `class_name` may be NULL. Of weights outside a run folder, nothing is frozen. */
bool site_open(Arena *arena, const char *weights_path, const char *class_name, Odometer *odometer,
               Site *site, Error *err);

/* One chain's use of a site. It must not be moved once open. */
typedef struct {
    Landscape land;
    size_t n_weights;           /* that move */
    int64_t gradients, targets; /* so far, and the targets of those */

    const Site *site;
    Stepper *stepper;
    Batch batch;
    Sequence described;
} Visit;

/* What moves is what `tensors` matches (patterns split by commas; "" for all) and is not frozen.
 * `seed` decides the batches. `pool` may be NULL. */
bool visit_open(Arena *arena, const Site *site, const char *tensors, int batch_size, uint64_t seed,
                Pool *pool, Visit *visit, Error *err);

#endif
