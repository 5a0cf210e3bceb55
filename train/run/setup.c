#include "train/run/setup.h"

#include <string.h>

#include "common/base/hash.h"
#include "common/base/machine.h"
#include "common/base/portable_math.h"
#include "common/model/clamp.h"
#include "common/run/folder.h"
#include "common/task/leak.h"
#include "train/run/evaluator.h"

static bool open_start(Arena *arena, Setup *setup, Error *err) {
    const char *path = setup->config.init_from;
    if (!*path) return true;
    if (path_is_folder(path)) path = path_join(arena, path, RUN_MODEL);
    Checkpoint *start = arena_new(arena, Checkpoint, 1);
    setup->start = start;
    if (!arena_ok(arena, err)) return false;
    return checkpoint_read_as(arena, path, &setup->layout.spec, start, err) ||
           error_in(err, "model.init_from: ");
}

static bool open_evals(Arena *arena, Setup *setup, Error *err) {
    const Config *config = &setup->config;
    Task *evals = arena_new(arena, Task, config->n_evals);
    if (!arena_ok(arena, err)) return false;
    for (size_t i = 0; i < config->n_evals; i++)
        if (!task_open_fitting(arena, &config->evals[i].task, setup->task, &evals[i], err))
            return error_in(err, "eval.%s: ", config->evals[i].name);
    setup->evals = evals;
    return true;
}

static bool check_leaks(const Setup *setup, Error *err) {
    for (size_t i = 0; i < setup->config.n_evals; i++)
        if (!task_check_leak(&setup->evals[i], &setup->layout, err))
            return error_in(err, "eval.%s: ", setup->config.evals[i].name);
    return task_check_leak(setup->task, &setup->layout, err);
}

/* The model has the vocabulary of the run's own task. */
static bool plan_model(Arena *arena, const Task *own, Setup *setup, Error *err) {
    const Config *config = &setup->config;
    ModelSpec spec = config->model;
    spec.d_vocab = own->d_vocab;
    spec.d_vocab_out = own->d_vocab_out;
    if (!layout_create(arena, &spec, &setup->layout, err) ||
        !clamps_read(arena, config->clamp, own->token_names, &setup->layout.spec, err))
        return false;
    setup->inits = arena_new(arena, Init, setup->layout.n_portions);
    setup->rules = arena_new(arena, TensorRule, setup->layout.n_portions);
    return arena_ok(arena, err) &&
           init_plan(arena, config, &setup->layout, setup->inits, setup->rules, err) &&
           evaluator_check_columns(arena, setup->task, err) && check_leaks(setup, err);
}

static bool check_same_tensors(const Layout *before, const Layout *after, Error *err) {
    for (size_t t = 0; t < before->n_tensors + after->n_tensors; t++) {
        const TensorInfo *tensor =
            t < before->n_tensors ? &before->tensors[t] : &after->tensors[t - before->n_tensors];
        const TensorInfo *old = layout_named(before, tensor->name);
        const TensorInfo *new = layout_named(after, tensor->name);
        if (!old || !new || memcmp(old->shape, new->shape, sizeof old->shape) != 0)
            return bad_input(err, "it would %s %s, and a phase must keep the model's tensors",
                             !old   ? "add"
                             : !new ? "remove"
                                    : "reshape",
                             tensor->name);
    }
    return true;
}

static bool open_phases(Arena *arena, Setup *setup, Error *err) {
    const Config *config = &setup->config;
    Setup *phases = arena_new(arena, Setup, config->n_phases);
    const Task **tasks = phases_open_tasks(arena, config, setup->task, err);
    if (!tasks) return false;
    setup->phases = phases;
    for (size_t i = 0; i < config->n_phases; i++) {
        phases[i] = (Setup){config->phases[i].config, tasks[i + 1], .evals = setup->evals};
        phases[i].config.evals = config->evals;
        phases[i].config.n_evals = config->n_evals;
        if (!plan_model(arena, setup->task, &phases[i], err) ||
            !check_same_tensors(&setup->layout, &phases[i].layout, err))
            return error_in(err, "phase.%zu: ", i);
    }
    return true;
}

bool setup_with_task(Arena *arena, const Config *config, const Task *task, Setup *setup,
                     Error *err) {
    *setup = (Setup){.config = *config, .task = task};
    return open_evals(arena, setup, err) && plan_model(arena, task, setup, err) &&
           open_phases(arena, setup, err) &&
           machine_fits(setup_memory(setup, 1), "training this model", err) &&
           open_start(arena, setup, err);
}

/* A task can take seconds to open, so a model that is too large for any vocabulary goes first. */
bool setup_task(Arena *arena, const Config *config, Task *task, Error *err) {
    Task least = {.n_ctx = config->model.n_ctx};
    Setup trial = {.config = *config, .task = &least};
    ModelSpec spec = config->model;
    spec.d_vocab = spec.d_vocab_out = 1;
    return layout_create(arena, &spec, &trial.layout, err) &&
           machine_fits(setup_memory(&trial, 1), "training this model", err) &&
           task_open(arena, &config->task, config->model.n_ctx, task, err);
}

bool setup_open(Arena *arena, const Config *config, Setup *setup, Error *err) {
    Task *task = arena_new(arena, Task, 1);
    return arena_ok(arena, err) && setup_task(arena, config, task, err) &&
           setup_with_task(arena, config, task, setup, err);
}

size_t setup_memory(const Setup *setup, int threads) {
    /* Weights, gradient and two moments; three of them again for saving; init_from's doubles. */
    size_t floats = size_mul(setup->layout.n_params, *setup->config.init_from ? 9 : 7);
    size_t bytes = size_add(size_mul(floats, sizeof(float)),
                            stepper_memory(&setup->layout, setup->config.batch_size, threads));
    for (size_t i = 0; setup->evals && i < setup->config.n_evals; i++)
        bytes = size_add(bytes, evaluator_memory(&setup->evals[i], setup->config.eval_rows));
    bytes = size_add(bytes, evaluator_memory(setup->task, setup->config.eval_rows));
    for (size_t i = 0; setup->phases && i < setup->config.n_phases; i++) {
        size_t in_phase = setup_memory(&setup->phases[i], threads);
        if (in_phase > bytes) bytes = in_phase;
    }
    return bytes;
}

static uint64_t hash_further(uint64_t hash, uint64_t more) {
    return more ? hash_bytes(&more, sizeof more, hash) : hash;
}

uint64_t setup_data_hash(const Setup *setup, bool with_classes) {
    uint64_t hash = setup->task->content_hash;
    for (size_t i = 0; i < setup->config.n_evals; i++)
        hash = hash_further(hash, setup->evals[i].content_hash);
    for (size_t i = 0; i < setup->config.n_phases; i++)
        hash = hash_further(hash, setup->phases[i].task->content_hash);
    for (size_t n = 0; with_classes && n <= setup->config.n_phases; n++) {
        const Task *task = setup_after(setup, n)->task;
        if (n == 0 || task != setup_after(setup, n - 1)->task)
            hash = hash_further(hash, task->class_hash);
    }
    return hash;
}

void setup_weights(const Setup *setup, float *weights) {
    init_weights(&setup->layout, setup->inits, (uint64_t)setup->config.seed,
                 setup->start ? setup->start->weights : NULL, weights);
}

static void fill_training_row(const void *context, int row, Sequence *sequence) {
    const BatchPlace *at = context;
    task_train_row(at->task, at->batch, row, sequence);
}

Rows setup_batch(const Setup *setup, int64_t step, BatchPlace *at) {
    const Config *config = &setup->config;
    *at = (BatchPlace){setup->task, {(uint64_t)config->seed, step, config->batch_size}};
    return (Rows){fill_training_row, at, config->batch_size};
}

/* The steps are round(steps^(i / n)) for i = 0 .. n, which with step 0 make max_checkpoints. */
static int64_t next_log_spaced(const Config *config, int64_t step) {
    int64_t steps = config->optimizer.steps;
    int n = config->max_checkpoints - 2;
    if (step >= steps || steps < 2) return steps;
    double log_ratio = portable_log((double)steps) / n;
    int below = step > 0 && n > 0 ? (int)(portable_log((double)step) / log_ratio) : 0;
    for (int i = below; i < n; i++) {
        int64_t at = (int64_t)(portable_exp(i * log_ratio) + 0.5);
        if (at > step) return at;
    }
    return steps;
}

int64_t next_checkpoint(const Config *config, int64_t step) {
    if (step < 0) return 0;
    int64_t every = config->checkpoint_every, next = config->optimizer.steps;
    if (config->checkpoint_spacing == SPACING_LOG) next = next_log_spaced(config, step);
    return every && (step / every + 1) * every < next ? (step / every + 1) * every : next;
}
