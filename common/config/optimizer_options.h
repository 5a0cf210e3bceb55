/* The keys of [train] that decide an update. */
#ifndef HEADLIGHT_CONFIG_OPTIMIZER_OPTIONS_H
#define HEADLIGHT_CONFIG_OPTIMIZER_OPTIONS_H

#include <stdint.h>

typedef enum { OPTIMIZER_ADAMW, OPTIMIZER_ADAM, OPTIMIZER_SGD } OptimizerKind;
typedef enum { SCHEDULE_CONSTANT, SCHEDULE_LINEAR, SCHEDULE_COSINE } Schedule;

typedef struct {
    OptimizerKind kind;
    Schedule schedule;
    int64_t steps, warmup_steps;
    double lr, lr_final; /* a falling schedule heads for lr_final */
    double betas[2], eps, momentum, weight_decay;
    double grad_clip; /* the largest norm of the whole gradient; 0 for no clipping */
} OptimizerOptions;

#endif
