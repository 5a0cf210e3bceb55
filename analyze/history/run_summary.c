#include "analyze/history/run_summary.h"

#include <math.h>
#include <string.h>

#include "common/base/words.h"
#include "common/run/coefficients.h"

const char *measure_name(int measure) {
    static const char *const NAMES[MEASURE_ROLES] = {"final_loss",       "excess_loss",
                                                     "accuracy",         "transition_step",
                                                     "transition_onset", "transition_width"};
    if (measure == MEASURE_LEARNT_STEP) return "learnt_step";
    if (measure == MEASURE_FORMATION_STEP) return "formation_step";
    return measure < MEASURE_ROLES ? NAMES[measure] : ROLE_NAMES[measure - MEASURE_ROLES];
}

bool is_measure(const char *name) {
    for (int m = 0; m < N_MEASURES; m++)
        if (strcmp(measure_name(m), name) == 0) return true;
    return false;
}

const Extra *run_extra(const RunSummary *run, const char *name) {
    for (size_t i = 0; i < run->n_extras; i++)
        if (strcmp(run->extras[i].name, name) == 0) return &run->extras[i];
    return NULL;
}

bool run_never_reached(const RunSummary *run, int measure) {
    if (measure == MEASURE_TRANSITION_STEP || measure == MEASURE_TRANSITION_ONSET)
        return run->n_transitions == 0 && run->stalled;
    if (measure == MEASURE_LEARNT_STEP) return run->learnt == EVIDENCE_NO;
    return measure == MEASURE_FORMATION_STEP && run->formed == EVIDENCE_NO;
}

/* What a thread keeps between runs. */
typedef struct {
    Arena kept;
    Error failure;
} Worker;

typedef struct {
    SweepListing *listing;
    Request request;
    const Questions *questions;
    RunSummary *summaries;
    Worker *workers;
} Job;

static void keep_formation(const Formation *formation, RunSummary *run) {
    run->formed = formation->formed;
    run->measures[MEASURE_FORMATION_STEP] = formation->step;
}

/* A model that cannot be read leaves only its number of outputs unknown. */
static bool read_learning(Arena *arena, const char *folder, const Metrics *metrics, Breaks breaks,
                          RunSummary *run, Error *err) {
    Checkpoint model;
    bool opens = checkpoint_read(arena, path_join(arena, folder, RUN_MODEL), &model, err);
    if (!opens && !is_run_problem(err)) return false;
    int n_outputs = opens ? model.layout.spec.d_vocab_out : 0;
    Formation learning = learning_in_metrics(metrics, breaks, n_outputs, LEARNT_SHARE);
    run->stalled =
        learning_in_metrics(metrics, breaks, n_outputs, STALLED_SHARE).formed == EVIDENCE_NO;
    run->learnt = learning.formed;
    run->measures[MEASURE_LEARNT_STEP] = learning.step;
    return true;
}

static void add_extra(Arena *kept, RunSummary *run, const char *name, double value) {
    if (is_measure(name) || run_extra(run, name) || strcmp(name, "step") == 0) return;
    Extra extra = {arena_format(kept, "%s", name), run->state.status == RUN_DIVERGED ? NAN : value};
    Extra *extras =
        arena_grow(kept, run->extras, run->n_extras, &run->extra_capacity, sizeof extra);
    if (!extras) return;
    extras[run->n_extras++] = extra;
    run->extras = extras;
}

static void read_extras(Arena *arena, Arena *kept, const Metrics *metrics, const char *asked,
                        RunSummary *run) {
    EvalSets sets = eval_sets_in(arena, metrics);
    for (const SetCurves *set = sets.items; sets.count--; set++)
        for (int m = 0; m < N_SET_MEASURES; m++)
            add_extra(kept, run, set_measure_name(arena, set->name, m),
                      set_measure(set, m, metrics->n_rows - 1));
    for (Phrase name; asked && metrics->n_rows && next_word(&asked, &name);) {
        const double *values = metrics_measure(arena, metrics, name.text);
        if (values) add_extra(kept, run, name.text, values[metrics->n_rows - 1]);
    }
}

/* The latest estimate for the whole of the last model; undefined if it came with a warning. */
static bool read_coefficient(Arena *arena, Arena *kept, const char *folder, RunSummary *run,
                             Error *err) {
    Coefficients all;
    if (!coefficients_read(arena, folder, &all, err)) return false;
    while (all.count-- > 0) {
        const Coefficient *c = &all.items[all.count];
        if (c->step != run->state.step || *c->tensors || *c->class_name) continue;
        add_extra(kept, run, "llc", c->doubted ? NAN : c->llc);
        run->nbeta = c->sampling.nbeta;
        run->localization = c->sampling.localization;
        break;
    }
    return true;
}

static bool read_curve(Arena *arena, Arena *kept, const Job *job, const char *folder,
                       RunSummary *run, Error *err) {
    Metrics metrics;
    Transitions found;
    Breaks breaks;
    if (!metrics_read(arena, folder, &metrics, err) ||
        !breaks_read(arena, folder, &metrics, &breaks, err))
        return false;
    run->worst_break = breaks.worst;
    if (run->state.status != RUN_DIVERGED) { /* its last finite loss is not where it ended */
        run->measures[MEASURE_FINAL_LOSS] = metrics_last(&metrics, "eval_loss");
        run->measures[MEASURE_EXCESS_LOSS] =
            run->measures[MEASURE_FINAL_LOSS] - metrics_last(&metrics, "optimal_loss");
        run->measures[MEASURE_ACCURACY] = metrics_last(&metrics, "accuracy");
    }
    read_extras(arena, kept, &metrics, job->questions->measures, run);
    const Milestone *milestone = job->questions->milestone;
    bool in_metrics = milestone && !is_series_measure(milestone->measure);
    Formation formation;
    run->in_request =
        !transitions_in(arena, &metrics, breaks, &job->questions->rule, &found, err) ||
        (in_metrics && !formation_in_metrics(arena, &metrics, *milestone, &formation, err));
    if (run->in_request || !read_learning(arena, folder, &metrics, breaks, run, err)) return false;
    if (in_metrics) keep_formation(&formation, run);
    if (transitions_are_settled(&found)) run->n_transitions = found.count;
    run->may_hide_transition = found.coarse_until > 0 && !found.count;
    if (!found.largest) return true;
    run->measures[MEASURE_TRANSITION_STEP] = found.largest->midpoint;
    run->measures[MEASURE_TRANSITION_ONSET] = found.largest->onset;
    run->measures[MEASURE_TRANSITION_WIDTH] = found.largest->end - found.largest->onset;
    return true;
}

static bool read_checkpoints(Arena *arena, const Subject *subject, Milestone milestone,
                             RunSummary *run, Error *err) {
    RunCheckpoint *checkpoints;
    size_t count;
    History history;
    Formation formation;
    if (!run_checkpoints(arena, subject->path, &checkpoints, &count, err)) return false;
    if (count == 0) return bad_input(err, "%s has no checkpoints", subject->path);
    if (!history_measure(arena, subject, checkpoints, count, milestone.measure, &history, err) ||
        !formation_in_history(arena, &history, checkpoints, count, milestone, &formation, err))
        return false;
    keep_formation(&formation, run);
    return true;
}

static bool read_heads(Arena *arena, const Job *job, const char *folder, RunSummary *run,
                       Error *err) {
    Request request = job->request;
    request.path = folder;
    Subject subject;
    if (!subject_open(arena, &request, DATA_REQUIRED, &subject, err)) {
        Error ignored;
        DataNeed own = request.task || request_gives_rows(&request) ? DATA_UNUSED : DATA_REQUIRED;
        run->in_request = subject_open(arena, &(Request){.path = folder}, own, &subject, &ignored);
        return false;
    }
    HeadScores *scores = arena_new(arena, HeadScores, (size_t)subject.model.total_heads);
    if (!arena_ok(arena, err) || !head_scores_measure(&subject, scores, err)) return false;
    run->heads_scored = true;
    for (int h = 0; h < subject.model.total_heads; h++)
        for (int role = 0; role < N_MATCHED_ROLES; role++) {
            double *best = &run->measures[MEASURE_ROLES + role];
            run->n_with_role[role] += (int)scores[h].role == role;
            if (isnan(scores[h].score[role]) || scores[h].score[role] <= *best) continue;
            *best = scores[h].score[role];
            memcpy(run->best_head[role], subject.model.heads[h].name, sizeof run->best_head[role]);
        }
    const Milestone *milestone = job->questions->milestone;
    return !milestone || !is_series_measure(milestone->measure) ||
           read_checkpoints(arena, &subject, *milestone, run, err);
}

static bool read_run(Arena *arena, Arena *kept, const Job *job, SweepRun *listed, RunSummary *run,
                     Error *err) {
    const char *folder = listed->folder;
    if (!sweep_run_state(listed, &run->state, err)) return false;
    RunStatus status = run->state.status;
    if (status == RUN_PENDING) return true;
    bool has_model = status == RUN_FINISHED ||
                     (status != RUN_DIVERGED && path_exists(path_join(arena, folder, RUN_MODEL)));
    return read_curve(arena, kept, job, folder, run, err) &&
           (!job->questions->with_heads || !has_model ||
            read_heads(arena, job, folder, run, err)) &&
           read_coefficient(arena, kept, folder, run, err) && arena_ok(arena, err);
}

static void summarise_run(void *context, int index, int thread) {
    const Job *job = context;
    Worker *worker = &job->workers[thread];
    RunSummary *run = &job->summaries[index];
    *run = (RunSummary){.n_transitions = -1};
    for (int m = 0; m < N_MEASURES; m++) run->measures[m] = NAN;
    Arena scratch = {0};
    Error err;
    if (!read_run(&scratch, &worker->kept, job, &job->listing->runs[index], run, &err)) {
        if (is_run_problem(&err))
            run->problem = arena_format(&worker->kept, "%s", err.message);
        else
            worker->failure = err;
    }
    arena_free(&scratch);
}

/* From a worker's arena to the caller's. */
static void take_over(Arena *arena, RunSummary *run) {
    if (run->problem) run->problem = arena_format(arena, "%s", run->problem);
    if (run->extras)
        run->extras = arena_copy(arena, run->extras, run->n_extras * sizeof *run->extras);
    for (size_t i = 0; run->extras && i < run->n_extras; i++)
        run->extras[i].name = arena_format(arena, "%s", run->extras[i].name);
}

bool summarise_runs(Arena *arena, SweepListing *listing, const Request *request,
                    const Questions *questions, RunSummary *summaries, Error *err) {
    int n_threads = pool_threads(request->pool);
    Job job = {listing, request_for_many(request), questions, summaries,
               arena_new(arena, Worker, (size_t)n_threads)};
    if (!arena_ok(arena, err)) return false;
    job.request.pool = NULL;
    job.request.watcher = (Watcher){0}; /* it is for one thread */
    pool_run(request->pool, (int)listing->n_runs, summarise_run, &job);
    for (RunSummary *run = summaries; run < summaries + listing->n_runs; run++)
        take_over(arena, run);
    bool ok = arena_ok(arena, err);
    for (Worker *worker = job.workers; worker < job.workers + n_threads; worker++) {
        if (worker->failure.status != STATUS_OK) *err = worker->failure;
        ok = ok && worker->failure.status == STATUS_OK && arena_ok(&worker->kept, err);
        arena_free(&worker->kept);
    }
    return ok;
}
