#include "analyze/circuit/running_loss.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>

#include "analyze/linalg/vector.h"

RunningLoss running_loss_new(void) {
    return (RunningLoss){.largest = -DBL_MAX};
}

void running_loss_add(RunningLoss *loss, double *logits, int n, int target) {
    const VectorKernels *by = vectors();
    bool here = target >= 0 && target < n;
    if (here) {
        loss->target = logits[target];
        logits[target] = -INFINITY;
    }
    double largest = by->largest(logits, n);
    if (largest > loss->largest) {
        if (loss->sum != 0) loss->sum *= exp(loss->largest - largest);
        loss->largest = largest;
    }
    loss->sum += by->exponentials(logits, loss->largest, n, NULL);
    if (here) logits[target] = loss->target;
}

/* log(1 + sum exp(gap)), with the larger of the two terms taken out. */
double running_loss_value(const RunningLoss *loss) {
    double gap = loss->largest - loss->target;
    if (!isfinite(loss->target)) return NAN;
    return gap > 0 ? gap + log(loss->sum + exp(-gap)) : log1p(loss->sum * exp(gap));
}
