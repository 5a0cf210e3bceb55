#include "analyze/history/series.h"

#include <math.h>
#include <string.h>

#include "analyze/circuit/composition.h"
#include "analyze/circuit/copying.h"
#include "analyze/data/row_loop.h"
#include "analyze/measure/ablation.h"
#include "analyze/measure/head_scores.h"

/* After the head scores. */
enum { ENTROPY = N_HEAD_SCORES, LOSS, COPYING, COMPOSITION };

const char *series_measure(int index) {
    static const char *const OTHERS[] = {
        "entropy",       "loss", "copying_score", "composition_q", "composition_k",
        "composition_v", NULL};
    return index < N_HEAD_SCORES ? ROLE_NAMES[index] : OTHERS[index - N_HEAD_SCORES];
}

static int index_of(const char *measure) {
    for (int m = 0; series_measure(m); m++)
        if (strcmp(series_measure(m), measure) == 0) return m;
    return -1;
}

bool is_series_measure(const char *name) {
    return index_of(name) >= 0;
}

/* Everything about one checkpoint. */
typedef struct {
    double loss;
    HeadScores *heads; /* NULL without data */
    double *copying;
    Matrix64 composition[READERS_PER_HEAD];
} Snapshot;

static bool take_snapshot(Arena *arena, Subject *subject, const char *only, Snapshot *snapshot,
                          Error *err) {
    size_t n_heads = (size_t)subject->model.total_heads;
    int wanted = only ? index_of(only) : -1;
    bool has_data = subject->data.n_rows > 0;
    Tally loss = {0};
    Folded folded;
    snapshot->copying = arena_new(arena, double, n_heads);
    snapshot->heads = has_data && wanted <= ENTROPY ? arena_new(arena, HeadScores, n_heads) : NULL;
    bool ok = fold_heads(arena, &subject->model, false, &folded, err) &&
              composition_scores(arena, &folded, snapshot->composition, err) &&
              copying_scores(&subject->model, subject->pool, snapshot->copying, err) &&
              (!snapshot->heads || head_scores_measure(subject, snapshot->heads, err));
    if (ok && has_data && (!only || wanted == LOSS))
        ok = loss_measure(subject, &subject->data, &loss, err);
    snapshot->loss = tally_mean(&loss);
    return ok;
}

/* Every checkpoint visits the series in the same order, and the last has the last word on which
 * are in the circuit. */
typedef struct {
    History *history;
    const char *only;
    size_t checkpoint, next;
    CompositionNull null;
} Recorder;

double series_start(const Series *series) {
    return isnan(series->values[0]) ? 0 : series->values[0];
}

static Series *record(Recorder *r, int measure, const char *head, const char *from, double value,
                      bool notable, double least_rise) {
    Series *series = &r->history->series[r->next++];
    series->values[r->checkpoint] = value;
    *series = (Series){.measure = series_measure(measure),
                       .head = head,
                       .from = from,
                       .values = series->values,
                       .formed = notable && value - series_start(series) >= least_rise};
    return series;
}

static void record_head(Recorder *r, const Model *model, const Snapshot *snapshot, int h) {
    const Head *head = &model->heads[h];
    const HeadScores *scores = snapshot->heads ? &snapshot->heads[h] : NULL;
    for (int role = 0; role < N_HEAD_SCORES; role++)
        record(r, role, head->name, NULL, scores ? scores->score[role] : NAN,
               scores && (int)scores->role == role && role != ROLE_UNIFORM, SCORE_ROSE);
    record(r, ENTROPY, head->name, NULL, scores ? scores->entropy : NAN, false, 0);
    record(r, COPYING, head->name, NULL, snapshot->copying[h], snapshot->copying[h] >= COPIES,
           SCORE_ROSE);
    double margin = COMPOSITION_STANDS_OUT * r->null.spread;
    for (int early = 0; model->heads[early].layer < head->layer; early++)
        for (int into = 0; into < READERS_PER_HEAD; into++) {
            double score = AT(snapshot->composition[into], early, h);
            Series *series =
                record(r, COMPOSITION + into, head->name, model->heads[early].name, score,
                       margin > 1e-12 && score >= r->null.mean + margin, margin);
            series->edge = edge_between(early, h, into);
        }
}

static bool record_checkpoint(Recorder *r, const Subject *subject, const char *path, Error *err) {
    Arena scratch = {0};
    Subject then;
    Snapshot snapshot;
    bool ok = subject_with_weights(&scratch, subject, path, &then, err) &&
              take_snapshot(&scratch, &then, r->only, &snapshot, err);
    r->next = 0;
    if (ok) record(r, LOSS, NULL, NULL, snapshot.loss, false, 0);
    for (int h = 0; ok && h < subject->model.total_heads; h++)
        record_head(r, &subject->model, &snapshot, h);
    arena_free(&scratch);
    return ok;
}

bool history_measure(Arena *arena, const Subject *subject, const RunCheckpoint *checkpoints,
                     size_t n_checkpoints, const char *only, History *history, Error *err) {
    const Model *model = &subject->model;
    size_t n_series = 1;
    for (int h = 0; h < model->total_heads; h++)
        n_series += (size_t)(N_HEAD_SCORES + 2 +
                             READERS_PER_HEAD * model->heads[h].layer * model->spec.n_heads);
    *history = (History){.series = arena_new(arena, Series, n_series), .n_series = n_series};
    for (size_t s = 0; history->series && s < n_series; s++)
        history->series[s].values = arena_new(arena, double, n_checkpoints);
    Recorder r = {.history = history, .only = only};
    if (!arena_ok(arena, err) ||
        !composition_null(&model->spec, spec_centres(&model->spec), &r.null, err))
        return false;
    for (; r.checkpoint < n_checkpoints; r.checkpoint++) {
        watcher_tell(subject->watcher, "checkpoint", (int64_t)r.checkpoint, (int64_t)n_checkpoints);
        if (!record_checkpoint(&r, subject, checkpoints[r.checkpoint].path, err)) return false;
    }
    watcher_tell(subject->watcher, "checkpoint", (int64_t)n_checkpoints, (int64_t)n_checkpoints);
    return true;
}

bool history_test_links(Arena *arena, const Subject *subject, History *history, Error *err) {
    Edge *edges = arena_new(arena, Edge, history->n_series);
    Effect *effects = arena_new(arena, Effect, history->n_series);
    if (!arena_ok(arena, err)) return false;
    Series *end = history->series + history->n_series;
    int count = 0;
    for (const Series *s = history->series; s < end; s++)
        if (s->formed && s->from) edges[count++] = s->edge;
    if (count == 0 || !ablation_possible(subject, ABLATE_MEAN)) return true;
    if (!ablate_each_edge(subject, ABLATE_MEAN, edges, count, effects, err)) return false;
    for (Series *s = history->series; s < end; s++) {
        if (!s->formed || !s->from) continue;
        s->cut = true;
        s->matters = judge_above(effect_change(effects++), NOTABLE_LOSS).evidence;
    }
    return true;
}
