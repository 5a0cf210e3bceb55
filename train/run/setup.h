/* All that a config decides about a run, checked, before any weights are allocated. */
#ifndef HEADLIGHT_RUN_SETUP_H
#define HEADLIGHT_RUN_SETUP_H

#include "common/config/phases.h"
#include "common/model/checkpoint.h"
#include "train/run/init.h"
#include "train/step/step.h"

typedef struct Setup {
    Config config;
    const Task *task;
    const Task *evals; /* [config.n_evals] */
    Layout layout;
    Init *inits;             /* [n_portions] */
    TensorRule *rules;       /* [n_portions] */
    const Checkpoint *start; /* that of init_from, or NULL */

    /* [config.n_phases]. Each has its own config, task, layout and rules, and this one's sets. */
    const struct Setup *phases;
} Setup;

/* The setup after that many phases, and the one in force at a step. */
static inline const Setup *setup_after(const Setup *setup, size_t n_phases) {
    return n_phases ? &setup->phases[n_phases - 1] : setup;
}

static inline const Setup *setup_at(const Setup *setup, int64_t step) {
    return setup_after(setup, phases_begun(&setup->config, step));
}

/* Opens the config's task, its phases and its init_from, and refuses a run too large for the
 * machine. */
bool setup_open(Arena *arena, const Config *config, Setup *setup, Error *err);

/* Its two halves, for runs that share a task. */
bool setup_task(Arena *arena, const Config *config, Task *task, Error *err);
bool setup_with_task(Arena *arena, const Config *config, const Task *task, Setup *setup,
                     Error *err);

/* Of all that is read from files to train and to evaluate on; 0 if nothing is. With the classes
 * of the task and of each phase's, it is what a run must find again to resume. An evaluation set's
 * classes reach no output, so they may change. */
uint64_t setup_data_hash(const Setup *setup, bool with_classes);

/* The bytes that training takes, beyond the task's own; SIZE_MAX if that overflows. */
size_t setup_memory(const Setup *setup, int threads);

/* Writes the weights [n_params] of step 0. */
void setup_weights(const Setup *setup, float *weights);

/* The training rows of one step. `at` is theirs to keep while they are in use. */
typedef struct {
    const Task *task;
    Batch batch;
} BatchPlace;

Rows setup_batch(const Setup *setup, int64_t step, BatchPlace *at);

/* The first step after `step` that gets a checkpoint. Step 0 and the last step always do. */
int64_t next_checkpoint(const Config *config, int64_t step);

#endif
