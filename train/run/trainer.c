/* Step s is the weights after s updates. Its row of metrics and its checkpoint are made from those
 * weights, and its train_loss is theirs on the batch that they are about to learn from. So nothing
 * but the weights and the optimizer's state passes from one step to the next, and how often a run
 * is evaluated or stopped cannot change it. */
#include "train/run/trainer.h"

#include <math.h>
#include <string.h>

#include "common/base/machine.h"
#include "train/run/evaluator.h"
#include "train/run/saver.h"
#include "train/run/signals.h"

/* Commits come as the time trained doubles, so a kill loses at most half of it, or 30 s. */
static const double WATCH_SECONDS = 0.05, APPEND_SECONDS = 0.5;
static const double FIRST_COMMIT_SECONDS = 1, LONGEST_COMMIT_SECONDS = 30;

struct Trainer {
    Arena *arena;
    const Setup *setup;
    Pool *pool;
    Optimizer optimizer;
    float *weights, *gradient; /* [n_params] */

    /* What belongs to the phase in force, in an arena of its own. */
    Arena phase_arena;
    const Setup *phase;
    Stepper *stepper;
    Evaluator *evaluator;

    const char *folder, *config_text;
    uint64_t data_hash;
    Saver *saver;
    Watcher watcher;
    RunProgress at;
    Text metrics;
    size_t metrics_saved; /* the bytes that the saver has been given */
    int64_t last_row, next_checkpoint;
    double started, next_watch, next_append, next_commit;
};

Trainer *trainer_create(Arena *arena, const Setup *setup, Pool *pool, Error *err) {
    const Config *config = &setup->config;
    Text config_text = text_new(arena);
    config_write(&config_text, config, PATHS_HIDDEN);
    float *weights = arena_new(arena, float, setup->layout.n_params);
    float *gradient = arena_new(arena, float, setup->layout.n_params);
    Trainer *t = arena_new(arena, Trainer, 1);
    if (!arena_ok(arena, err)) return NULL;
    *t = (Trainer){.arena = arena,
                   .setup = setup,
                   .pool = pool,
                   .weights = weights,
                   .gradient = gradient,
                   .config_text = config_text.data,
                   .data_hash = setup_data_hash(setup, true),
                   .metrics = text_new(arena)};
    return optimizer_create(arena, setup->layout.n_params, &t->optimizer, err) ? t : NULL;
}

static bool follow_phase(Trainer *t, Error *err) {
    const Setup *phase = setup_at(t->setup, t->at.step);
    if (phase == t->phase) return true;
    Arena *arena = &t->phase_arena;
    arena_free(arena);
    t->phase = phase;
    t->stepper = stepper_create(arena, &phase->layout, phase->config.batch_size, t->pool, err);
    if (!t->stepper || !optimizer_configure(arena, &phase->config.optimizer, &phase->layout,
                                            phase->rules, t->pool, &t->optimizer, err))
        return false;
    t->evaluator = evaluator_create(arena, phase, text_string(&t->metrics), err);
    return t->evaluator != NULL;
}

static void begin_afresh(Trainer *t) {
    setup_weights(t->setup, t->weights);
    evaluator_header(t->setup, &t->metrics);
    t->last_row = -1;
}

static void restore(Trainer *t, const Commit *commit) {
    size_t bytes = commit->n_params * sizeof(float);
    memcpy(t->weights, commit->arrays[COMMIT_WEIGHTS], bytes);
    memcpy(t->optimizer.first_moment, commit->arrays[COMMIT_FIRST_MOMENT], bytes);
    memcpy(t->optimizer.second_moment, commit->arrays[COMMIT_SECOND_MOMENT], bytes);
    text_append(&t->metrics, commit->metrics.data, commit->metrics.size);
    t->data_hash = commit->data_hash;
    t->optimizer.updates = commit->updates;
    t->last_row = commit->last_row;
    t->at.first_step = t->at.step = commit->state.step;
}

static Commit snapshot(const Trainer *t, RunStatus status) {
    const Setup *setup = t->setup;
    return (Commit){.state = {.status = status, .step = t->at.step},
                    .updates = t->optimizer.updates,
                    .last_row = t->last_row,
                    .config = t->config_text,
                    .data_hash = t->data_hash,
                    .start_hash = setup->start ? setup->start->hash : 0,
                    .metrics = {t->metrics.data, t->metrics.size},
                    .n_params = setup->layout.n_params,
                    .arrays = {t->weights, t->optimizer.first_moment, t->optimizer.second_moment}};
}

static bool append_metrics(Trainer *t, Error *err) {
    Bytes rows = {t->metrics.data + t->metrics_saved, t->metrics.size - t->metrics_saved};
    t->metrics_saved = t->metrics.size;
    return rows.size == 0 || save_more_metrics(t->saver, rows, err);
}

/* What is done by the clock. None of it changes what the run will have written at its end. */
static bool keep_time(Trainer *t, Error *err) {
    double now = machine_seconds();
    if (now < t->next_watch) return true;
    t->next_watch = now + WATCH_SECONDS;
    if (t->watcher.see) t->watcher.see(t->watcher.context, t->at);
    if (now < t->next_append) return true;
    t->next_append = now + APPEND_SECONDS;
    if (!append_metrics(t, err)) return false;
    if (now < t->next_commit) return true;
    t->next_commit = now + fmin(now - t->started, LONGEST_COMMIT_SECONDS);
    Commit commit = snapshot(t, RUN_UNFINISHED);
    return save_commit(t->saver, &commit, false, err);
}

static double weight_norm(const Trainer *t) {
    double sum = 0;
    for (size_t i = 0; i < t->setup->layout.n_params; i++)
        sum += (double)t->weights[i] * t->weights[i];
    return sqrt(sum);
}

static bool record(Trainer *t, Error *err) {
    const Config *config = &t->setup->config;
    int64_t step = t->at.step;
    bool last = step == config->optimizer.steps;
    if (step > t->last_row && (step % config->eval_every == 0 || last)) {
        TrainingFacts facts = {step, t->at.loss, optimizer_rate(&t->phase->config.optimizer, step),
                               optimizer_norm(&t->optimizer, t->gradient), weight_norm(t)};
        evaluator_row(t->evaluator, t->stepper, t->weights, facts, &t->metrics);
        t->last_row = step;
        if (!arena_ok(t->arena, err)) return false;
    }
    if (step != t->next_checkpoint) return true;
    t->next_checkpoint = next_checkpoint(config, step);
    return save_checkpoint(t->saver, step, t->weights, err);
}

/* Goes from one step to the next, unless this one ends the run. */
static bool take_step(Trainer *t, RunStatus *status, Error *err) {
    BatchPlace place;
    int64_t step = t->at.step;
    if (!follow_phase(t, err)) return false;
    Rows rows = setup_batch(t->phase, step, &place);
    BatchLoss batch = stepper_gradient(t->stepper, t->weights, rows, t->gradient);
    t->at.loss = batch.scored ? batch.loss / (double)batch.scored : NAN;
    if (!isfinite(batch.loss)) {
        *status = RUN_DIVERGED;
        return true;
    }
    if (!record(t, err)) return false;
    if (step == t->setup->config.optimizer.steps) {
        *status = RUN_FINISHED;
        return true;
    }
    t->at.step++;
    if (batch.scored && !optimizer_update(&t->optimizer, step, t->gradient, t->weights))
        *status = RUN_DIVERGED;
    return true;
}

/* A diverged run ends on its newest checkpoint, which unlike its newest commit does not depend on
 * the clock. If there is none that opens, it ends on the weights of step 0. */
static bool fall_back(Trainer *t, Error *err) {
    const Layout *layout = &t->setup->layout;
    RunCheckpoint *list;
    size_t count;
    if (!saver_wait(t->saver, err) || !run_checkpoints(t->arena, t->folder, &list, &count, err))
        return false;
    memset(t->optimizer.first_moment, 0, layout->n_params * sizeof(float));
    memset(t->optimizer.second_moment, 0, layout->n_params * sizeof(float));
    while (count-- > 0) {
        Checkpoint good;
        const ModelSpec *spec = &setup_at(t->setup, list[count].step)->layout.spec;
        if (checkpoint_read_as(t->arena, list[count].path, spec, &good, err)) {
            for (size_t i = 0; i < layout->n_params; i++) t->weights[i] = (float)good.weights[i];
            t->at.step = list[count].step;
            return true;
        }
        if (err->status != STATUS_BAD_INPUT) return false;
    }
    setup_weights(t->setup, t->weights);
    t->at.step = 0;
    return true;
}

/* The first commit comes before any trained checkpoint, and puts the metrics and the model back to
 * where the last one left them. */
static bool train_and_commit(Trainer *t, Commit *last, Error *err) {
    RunStatus end = RUN_UNFINISHED;
    *last = snapshot(t, RUN_UNFINISHED);
    t->metrics_saved = t->metrics.size;
    if (!save_commit(t->saver, last, true, err)) return false;
    while (end == RUN_UNFINISHED && !signals_stop())
        if (!keep_time(t, err) || !take_step(t, &end, err)) return false;
    int64_t reached = t->at.step;
    if (end == RUN_DIVERGED && !fall_back(t, err)) return false;
    *last = snapshot(t, end);
    if (end == RUN_DIVERGED) last->state.diverged_at = reached;
    return save_commit(t->saver, last, true, err) && saver_wait(t->saver, err);
}

bool trainer_run(Trainer *t, const char *folder, const Resume *resume, Watcher watcher,
                 Commit *last, Error *err) {
    t->folder = folder;
    t->watcher = watcher;
    t->at.loss = NAN;
    if (resume->started)
        restore(t, &resume->commit);
    else
        begin_afresh(t);
    t->next_checkpoint = next_checkpoint(&t->setup->config, t->at.step - 1);
    t->started = machine_seconds();
    t->next_append = t->started + APPEND_SECONDS;
    t->next_commit = t->started + FIRST_COMMIT_SECONDS;
    if (arena_ok(t->arena, err) && follow_phase(t, err))
        t->saver = saver_start(t->arena, t->setup, folder, err);
    bool ok = t->saver && train_and_commit(t, last, err);
    saver_finish(t->saver);
    arena_free(&t->phase_arena);
    return ok;
}
