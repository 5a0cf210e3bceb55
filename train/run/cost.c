#include "train/run/cost.h"

#include <math.h>

#include "common/base/machine.h"
#include "train/run/evaluator.h"

static const double TRIAL_SECONDS = 0.05, TRIAL_WORK = 3e8;

static double count_rows(const Config *config) {
    return ceil((double)config->optimizer.steps / (double)config->eval_every) + 1;
}

static double count_checkpoints(const Config *config) {
    double steps = (double)config->optimizer.steps;
    double even = config->checkpoint_every ? ceil(steps / (double)config->checkpoint_every) + 1 : 0;
    double logs = config->checkpoint_spacing == SPACING_LOG ? config->max_checkpoints : 0;
    return fmin(even + logs, steps + 1);
}

double cost_disk(const Setup *setup) {
    const double block = 4096, header = 1024 + 100 * (double)setup->layout.n_tensors, cell = 11;
    const Task *task = setup->task;
    double weights = (double)(setup->layout.n_params * sizeof(float));
    double columns =
        (double)(8 + 3 * task->classes.count + task->references.count + 3 * setup->config.n_evals);
    double metrics = count_rows(&setup->config) * columns * cell;
    double files = count_checkpoints(&setup->config) + 1;
    return files * ceil((weights + header) / block) * block + round(3 * weights + 2 * metrics) +
           4 * block;
}

/* Multiply-adds of one row's forward pass, with a nominal price on each softmax entry and token. */
static double row_work(const ModelSpec *spec) {
    const double softmax = 10, token = 300;
    double head = 4.0 * spec->d_model * spec->d_head + spec->n_ctx * (spec->d_head + softmax / 2);
    double logits = spec->d_vocab_out * (spec->d_model + softmax);
    return spec->n_ctx * ((double)spec->n_layers * spec->n_heads * head + logits + token);
}

static double step_work(const Setup *setup, int batch_size) {
    const double update = 30;
    return 3 * row_work(&setup->layout.spec) * batch_size + update * (double)setup->layout.n_params;
}

double cost_work(const Setup *setup) {
    const Config *config = &setup->config;
    double rows = evaluator_rows(setup->task, config->eval_rows);
    for (size_t i = 0; i < config->n_evals; i++)
        rows += evaluator_rows(&setup->evals[i], config->eval_rows);
    double evaluation = row_work(&setup->layout.spec) * rows;
    double work = count_rows(config) * evaluation, end = (double)config->optimizer.steps + 1;
    for (size_t n = config->n_phases + 1; n-- > 0;) {
        double start = n ? fmin(end, (double)config->phases[n - 1].from_step) : 0;
        work += (end - start) * step_work(setup, config_after(config, n)->batch_size);
        end = start;
    }
    return work;
}

static bool time_steps(Arena *arena, const Setup *setup, double *speed, Error *err) {
    const Layout *layout = &setup->layout;
    Setup trial = *setup;
    int *rows = &trial.config.batch_size;
    while (*rows > 1 && step_work(setup, *rows) > TRIAL_WORK) *rows /= 2;
    float *weights = arena_new(arena, float, layout->n_params);
    float *gradient = arena_new(arena, float, layout->n_params);
    Stepper *stepper =
        arena_ok(arena, err) ? stepper_create(arena, layout, *rows, NULL, err) : NULL;
    if (!stepper) return false;
    setup_weights(setup, weights);
    double started = machine_seconds(), elapsed = 0;
    int64_t step = 0;
    while (elapsed < TRIAL_SECONDS) {
        BatchPlace place;
        stepper_gradient(stepper, weights, setup_batch(&trial, step++, &place), gradient);
        elapsed = machine_seconds() - started;
    }
    *speed = (double)step * step_work(setup, *rows) / elapsed;
    return true;
}

bool cost_speed(const Setup *setup, double *speed, Error *err) {
    Arena scratch = {0};
    bool ok = time_steps(&scratch, setup, speed, err);
    arena_free(&scratch);
    return ok;
}
