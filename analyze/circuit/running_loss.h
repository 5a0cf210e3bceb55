/* The loss of logits that arrive a piece at a time, so that no row of them is ever whole. */
#ifndef HEADLIGHT_CIRCUIT_RUNNING_LOSS_H
#define HEADLIGHT_CIRCUIT_RUNNING_LOSS_H

typedef struct {
    double target;       /* its logit */
    double largest, sum; /* of the others: sum = the sum of exp(logit - largest) */
} RunningLoss;

RunningLoss running_loss_new(void);

/* Adds logits[n], of which `target` is the target's, if it is in that range. They are as they were
 * on return. */
void running_loss_add(RunningLoss *loss, double *logits, int n, int target);

/* What cross_entropy would give, to rounding. */
double running_loss_value(const RunningLoss *loss);

#endif
