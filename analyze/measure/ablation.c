#include "analyze/measure/ablation.h"

#include "analyze/measure/stand_in.h"
#include "common/base/machine.h"

const char *const ABLATE_WITH_NAMES[] = {"mean", "zero", "resample", NULL};

typedef struct {
    Tally loss, change, correct;
} Sums;

typedef struct {
    Cache baseline, trial;
    Donor donor;
} Scratch;

typedef struct {
    const Model *model;
    const Ablation *ablation;
    StandIns stand_ins;
    bool *is_known; /* [n_trials, total_heads] */
} Job;

static void *new_scratch(Arena *arena, const void *context) {
    const Job *job = context;
    int length = job->stand_ins.subject->data.max_length;
    Scratch scratch = {.donor = donor_new(arena, &job->stand_ins)};
    cache_create(arena, job->model, length, &scratch.trial);
    if (job->ablation->baseline_cut) cache_create(arena, job->model, length, &scratch.baseline);
    return arena_copy(arena, &scratch, sizeof scratch);
}

static void run_trials(void *context, const Visit *visit) {
    const Job *job = context;
    const Ablation *ablation = job->ablation;
    const Model *model = job->model;
    const Sequence *row = &visit->row->sequence;
    int scored = row_scored(visit->row), n_outputs = model->spec.d_vocab_out;
    if (scored == 0) return;

    Scratch *scratch = visit->scratch;
    Intervention change = stand_ins_for(&job->stand_ins, visit, &scratch->donor);
    change.held = ablation->hold ? visit->cache : NULL;
    change.cut = ablation->baseline_cut;
    if (change.cut) forward(model, row->tokens, row->length, &change, &scratch->baseline);
    change.known = change.cut ? &scratch->baseline : visit->cache;
    double baseline = row_loss(visit->row, change.known->logits, n_outputs);

    Sums *sums = visit->sums;
    tally_add(&sums[ablation->n_trials].loss, baseline, scored);
    for (size_t t = 0; t < (size_t)ablation->n_trials; t++) {
        change.cut = ablation->cuts + t * edge_set_size(model);
        change.is_known = job->is_known + t * (size_t)model->total_heads;
        forward(model, row->tokens, row->length, &change, &scratch->trial);
        double loss = row_loss(visit->row, scratch->trial.logits, n_outputs);
        tally_add(&sums[t].loss, loss, scored);
        tally_add(&sums[t].change, loss - baseline, scored);
        tally_add(&sums[t].correct, row_correct(visit->row, scratch->trial.logits, n_outputs),
                  scored);
    }
}

static bool measure(Arena *arena, const Subject *subject, const Ablation *ablation, Effect *effects,
                    Error *err) {
    const Model *model = &subject->model;
    size_t n_trials = (size_t)ablation->n_trials, total_heads = (size_t)model->total_heads;
    Job job = {model, ablation,
               .is_known = arena_new(arena, bool, size_mul(n_trials, total_heads))};
    Sums *sums = arena_new(arena, Sums, n_trials + 1); /* the last is the baseline's */
    if (!arena_ok(arena, err)) return false;
    for (size_t t = 0; t < n_trials; t++)
        find_untouched_heads(model, ablation->baseline_cut,
                             ablation->cuts + t * edge_set_size(model),
                             job.is_known + t * total_heads);

    RowLoop loop = {run_trials,
                    &job,
                    sums,
                    (n_trials + 1) * sizeof *sums,
                    .new_scratch = new_scratch,
                    .rows_only = ablation->baseline_cut && !ablation->hold};
    if (!stand_ins_create(arena, subject, ablation, &job.stand_ins, err) ||
        !for_each_row(subject, &subject->data, &loop, err) ||
        !check_loss(&sums[n_trials].loss, err))
        return false;
    for (size_t t = 0; t < n_trials; t++)
        effects[t] = (Effect){.baseline_loss = tally_mean(&sums[n_trials].loss),
                              .loss = tally_mean(&sums[t].loss),
                              .change = tally_mean(&sums[t].change),
                              .change_error = tally_error(&sums[t].change),
                              .accuracy = tally_mean(&sums[t].correct)};
    return true;
}

bool ablation_measure(const Subject *subject, const Ablation *ablation, Effect *effects,
                      Error *err) {
    Arena scratch = {0};
    bool ok = measure(&scratch, subject, ablation, effects, err);
    arena_free(&scratch);
    return ok;
}

bool ablation_possible(const Subject *subject, AblateWith with) {
    return (with == ABLATE_ZERO || subject->reference.n_rows >= 2) && subject->data.n_rows > 0 &&
           !subject->data.unscored;
}

bool *ablation_new_cuts(Arena *arena, const Model *model, int n_trials, Error *err) {
    size_t size = size_mul((size_t)n_trials, edge_set_size(model));
    if (!machine_fits(size, "cutting so many sets of edges", err)) return NULL;
    bool *cuts = arena_new(arena, bool, size);
    return arena_ok(arena, err) ? cuts : NULL;
}

/* Trial t cuts edges[t], or without `edges` all that leaves head t. */
static bool ablate_each(const Subject *subject, AblateWith with, const Edge *edges, int n_trials,
                        Effect *effects, Error *err) {
    const Model *model = &subject->model;
    Arena scratch = {0};
    bool *cuts = ablation_new_cuts(&scratch, model, n_trials, err);
    for (int t = 0; cuts && t < n_trials; t++) {
        bool *cut = cuts + (size_t)t * edge_set_size(model);
        if (edges)
            cut[edge_place(model, edges[t])] = true;
        else
            edge_set_add_writer(model, cut, WRITER_HEADS + t);
    }
    Ablation ablation = {.with = with, .n_trials = n_trials, .cuts = cuts};
    bool ok = cuts && (n_trials == 0 || measure(&scratch, subject, &ablation, effects, err));
    arena_free(&scratch);
    return ok;
}

bool ablate_each_edge(const Subject *subject, AblateWith with, const Edge *edges, int n_edges,
                      Effect *effects, Error *err) {
    return ablate_each(subject, with, edges, n_edges, effects, err);
}

bool ablate_each_head(const Subject *subject, AblateWith with, Effect *effects, Error *err) {
    return ablate_each(subject, with, NULL, subject->model.total_heads, effects, err);
}
