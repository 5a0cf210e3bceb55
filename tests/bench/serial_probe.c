/* Linked into a copy of headlight-train with --wrap, this prints the share of the training steps
 * that is spent outside loops of several items: what no number of threads could speed up. */
#include <stdio.h>

#include "common/base/machine.h"
#include "train/run/optimizer.h"
#include "train/step/plan.h"

void __real_pool_split(Pool *pool, int n_items, PoolWork *work, void *context);
bool __real_optimizer_update(Optimizer *optimizer, int64_t step, const float *gradient,
                             float *weights);

static double first_update, shared_seconds, serial_share;

/* On one thread the step would otherwise hand out its slices one at a time. */
int __wrap_pool_threads(const Pool *pool) {
    (void)pool;
    return MAX_SLICES;
}

void __wrap_pool_split(Pool *pool, int n_items, PoolWork *work, void *context) {
    static int depth; /* a slice adds itself to the total in a loop of its own */
    double started = machine_seconds();
    depth++;
    __real_pool_split(pool, n_items, work, context);
    if (--depth == 0 && n_items > 1 && first_update > 0)
        shared_seconds += machine_seconds() - started;
}

bool __wrap_optimizer_update(Optimizer *optimizer, int64_t step, const float *gradient,
                             float *weights) {
    bool finite = __real_optimizer_update(optimizer, step, gradient, weights);
    if (first_update > 0)
        serial_share = 1 - shared_seconds / (machine_seconds() - first_update);
    else
        first_update = machine_seconds();
    return finite;
}

__attribute__((destructor)) static void report(void) {
    fprintf(stderr, "%f\n", serial_share);
}
