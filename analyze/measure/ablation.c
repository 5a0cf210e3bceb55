#include "analyze/measure/ablation.h"

#include <string.h>

#include "analyze/measure/one_head.h"
#include "analyze/measure/stand_in.h"
#include "common/base/machine.h"

const char *const ABLATE_WITH_NAMES[] = {"mean", "zero", "resample", NULL};

/* Over one group's scored positions: of one row, and of all. */
typedef struct {
    double count, loss, cost, correct;
} Part;

typedef struct {
    Tally loss, cost, change, correct;
} Sums;

typedef struct {
    Cache baseline, trial;
    Donor donor;
    Guided guided;
    Readout readout; /* for runs whose logits are wanted beside the intact model's */
    OneHeadScratch one;
    Part *before, *after; /* [n_groups], and [n_trials, n_groups] */
} Scratch;

typedef struct {
    const Model *model;
    const Ablation *ablation;
    size_t n_groups;
    StandIns stand_ins;
    bool *is_known;      /* [n_trials, total_heads] */
    bool *known_readers; /* [n_trials, logits_reader] */
    bool *unneeded;      /* [total_heads]: by the baseline, and by every trial */
    int *one_head;       /* [n_trials]: the head, where one_head.h shortens the trial; or else -1 */
    bool any_one_head;
    OneHeads one_heads;
} Job;

static void *new_scratch(Arena *arena, const void *context) {
    const Job *job = context;
    int length = job->stand_ins.subject->data.max_length;
    Scratch scratch = {
        .donor = donor_new(arena, &job->stand_ins),
        .before = arena_new(arena, Part, job->n_groups),
        .after = arena_new(arena, Part, size_mul((size_t)job->ablation->n_trials, job->n_groups))};
    cache_create_lean(arena, job->model, length, KEEP_WRITES, &scratch.trial);
    if (job->ablation->baseline_cut)
        cache_create_lean(arena, job->model, length, KEEP_PROJECTIONS, &scratch.baseline);
    if (job->ablation->guides) scratch.guided = guided_new(arena, job->model, length);
    if (job->any_one_head || criterion_reads_intact(job->ablation->criterion))
        scratch.readout = readout_new(arena, job->model, length);
    if (job->any_one_head) scratch.one = one_head_scratch(arena, job->model, length);
    return arena_copy(arena, &scratch, sizeof scratch);
}

/* Adds a scored position, given its logits. */
static void score_position(const Job *job, const Visit *visit, int i, const double *logits,
                           Part *parts) {
    const Ablation *ablation = job->ablation;
    int n = job->model->spec.d_vocab_out, target = visit->row->sequence.targets[i];
    int groups[MOST_GROUPINGS] = {0};
    int n_in = ablation->groups_of
                   ? ablation->groups_of(ablation->group_context, visit->row, i, groups)
                   : 1;
    if (n_in == 0) return;
    Prediction made = prediction_from(logits, n, target);
    const double *intact =
        criterion_reads_intact(ablation->criterion) ? readout_at(visit->readout, i) : NULL;
    double cost = ablation->criterion.kind == CRITERION_LOSS
                      ? made.loss
                      : criterion_cost(ablation->criterion, logits, intact, n, target);
    for (const int *group = groups; group < groups + n_in; group++) {
        parts[*group].count += 1;
        parts[*group].loss += made.loss;
        parts[*group].correct += made.best == target;
        parts[*group].cost += cost;
    }
}

static void score_run(const Job *job, const Visit *visit, const Cache *run, Part *parts) {
    const Sequence *row = &visit->row->sequence;
    Readout *own = &((Scratch *)visit->scratch)->readout;
    Readout *readout = own->model ? own : visit->readout;
    readout_begin(readout, run->final, row->targets, row->length);
    for (int i = 0; i < row->length; i++)
        if (row->targets[i] != UNSCORED)
            score_position(job, visit, i, readout_at(readout, i), parts);
}

static bool needs_no_pass(const Job *job, int trial) {
    int head = job->one_head[trial];
    return head >= 0 && job->model->heads[head].layer + 1 == job->model->spec.n_layers;
}

/* Scores the intact model, and from each batch of its logits the trials that follow from them. */
static void score_intact(const Job *job, const Visit *visit) {
    const Sequence *row = &visit->row->sequence;
    Scratch *scratch = visit->scratch;
    const Readout *intact = visit->readout;
    for (int i = 0; i < row->length; i++) {
        if (row->targets[i] == UNSCORED) continue;
        score_position(job, visit, i, readout_at(visit->readout, i), scratch->before);
        if (i != intact->positions[intact->count - 1]) continue;
        for (int t = 0; t < job->ablation->n_trials; t++) {
            if (!needs_no_pass(job, t)) continue;
            Matrix64 logits = matrix_rows(scratch->readout.logits, 0, intact->count);
            one_head_begin(&job->one_heads, job->one_head[t], visit, &scratch->one, logits);
            for (int k = 0; k < intact->count; k++)
                score_position(job, visit, intact->positions[k],
                               one_head_logits(&job->one_heads, intact, &scratch->one, logits, k),
                               scratch->after + (size_t)t * job->n_groups);
        }
    }
}

static void add_parts(const Job *job, const Part *parts, const Part *baseline, Sums *sums) {
    for (size_t g = 0; g < job->n_groups; g++) {
        tally_add(&sums[g].loss, parts[g].loss, parts[g].count);
        tally_add(&sums[g].cost, parts[g].cost, parts[g].count);
        tally_add(&sums[g].change, parts[g].cost - baseline[g].cost, parts[g].count);
        tally_add(&sums[g].correct, parts[g].correct, parts[g].count);
    }
}

/* The sums are [n_trials + 1, n_groups], and end with the baseline's. */
static void run_trials(void *context, const Visit *visit) {
    const Job *job = context;
    const Ablation *ablation = job->ablation;
    const Model *model = job->model;
    const Sequence *row = &visit->row->sequence;
    if (row_scored(visit->row) == 0) return;

    Scratch *scratch = visit->scratch;
    Intervention change = stand_ins_for(&job->stand_ins, visit, &scratch->donor);
    change.held = ablation->hold ? visit->cache : NULL;
    change.cut = ablation->baseline_cut;
    change.known = change.cut ? &scratch->baseline : visit->cache;
    change.is_known = job->unneeded;
    change.only_final = true;
    if (change.cut) forward(model, row->tokens, row->length, &change, &scratch->baseline);
    change.patterns = scratch->guided.patterns;
    memset(scratch->before, 0, job->n_groups * sizeof(Part));
    memset(scratch->after, 0, (size_t)ablation->n_trials * job->n_groups * sizeof(Part));
    if (change.cut)
        score_run(job, visit, change.known, scratch->before);
    else
        score_intact(job, visit);

    Sums *sums = visit->sums;
    size_t n_heads = (size_t)model->total_heads;
    for (size_t t = 0; t < (size_t)ablation->n_trials; t++, sums += job->n_groups) {
        if (ablation->cuts) change.cut = ablation->cuts + t * edge_set_size(model);
        if (ablation->guides)
            guided_fill(&scratch->guided, model, ablation->guides + t * n_heads, row->tokens,
                        row->length);
        change.is_known = job->is_known + t * n_heads;
        change.known_readers = job->known_readers + t * READERS_PER_HEAD * n_heads;
        Part *after = scratch->after + t * job->n_groups;
        if (!needs_no_pass(job, (int)t)) {
            change.projected.data = NULL;
            if (job->one_head[t] >= 0)
                one_head_project(&job->one_heads, job->one_head[t], visit->cache, &scratch->one,
                                 &change);
            forward(model, row->tokens, row->length, &change, &scratch->trial);
            score_run(job, visit, &scratch->trial, after);
        }
        add_parts(job, after, scratch->before, sums);
    }
    add_parts(job, scratch->before, scratch->before, sums);
}

/* Marks the heads and readers that trial t leaves as they are in the baseline. */
static void find_known_heads(const Job *job, size_t t) {
    const Model *model = job->model;
    const Ablation *ablation = job->ablation;
    bool *known = job->is_known + t * (size_t)model->total_heads;
    bool *readers = job->known_readers + t * (size_t)logits_reader(model);
    int first_guided = model->spec.n_layers;
    if (ablation->cuts)
        find_untouched_heads(model, ablation->baseline_cut,
                             ablation->cuts + t * edge_set_size(model), known, readers);
    for (int h = 0; h < model->total_heads; h++) {
        bool guided =
            ablation->guides && ablation->guides[t * (size_t)model->total_heads + (size_t)h].fill;
        if (guided && first_guided == model->spec.n_layers) first_guided = model->heads[h].layer;
        known[h] =
            (known[h] || !ablation->cuts) && !guided && model->heads[h].layer <= first_guided;
        for (int r = READERS_PER_HEAD * h; r < READERS_PER_HEAD * (h + 1); r++)
            readers[r] = (readers[r] || !ablation->cuts) && model->heads[h].layer <= first_guided;
    }
}

/* A head that the logits do not hear may as well count as known. `unheard` is scratch. */
static void skip_unheard_heads(const Job *job, bool *unheard) {
    const Model *model = job->model;
    const Ablation *ablation = job->ablation;
    if (ablation->baseline_cut) find_unheard_heads(model, ablation->baseline_cut, job->unneeded);
    for (size_t t = 0; ablation->cuts && t < (size_t)ablation->n_trials; t++) {
        find_unheard_heads(model, ablation->cuts + t * edge_set_size(model), unheard);
        for (size_t h = 0; h < (size_t)model->total_heads; h++) {
            job->is_known[t * (size_t)model->total_heads + h] |= unheard[h];
            job->unneeded[h] &= unheard[h];
        }
    }
}

/* Finds the trials that replace one head, and do nothing else. */
static void find_one_heads(const Subject *subject, Job *job) {
    const Ablation *ablation = job->ablation;
    bool allowed = ablation->cuts && !ablation->guides && !ablation->baseline_cut &&
                   !ablation->hold && ablation->with != ABLATE_RESAMPLE;
    for (int t = 0; t < ablation->n_trials; t++) {
        job->one_head[t] =
            allowed ? one_head_of(subject, ablation->cuts + (size_t)t * edge_set_size(job->model))
                    : -1;
        job->any_one_head |= job->one_head[t] >= 0;
    }
}

static Effect effect_of(const Sums *trial, const Sums *baseline) {
    return (Effect){.baseline_loss = tally_mean(&baseline->loss),
                    .loss = tally_mean(&trial->loss),
                    .baseline_accuracy = tally_mean(&baseline->correct),
                    .accuracy = tally_mean(&trial->correct),
                    .baseline_cost = tally_mean(&baseline->cost),
                    .cost = tally_mean(&trial->cost),
                    .change = tally_mean(&trial->change),
                    .change_error = tally_error(&trial->change),
                    .rows = trial->loss.rows,
                    .positions = trial->loss.count};
}

static bool measure(Arena *arena, const Subject *subject, const Ablation *ablation, Effect *effects,
                    Error *err) {
    const Model *model = &subject->model;
    size_t n_trials = (size_t)ablation->n_trials, total_heads = (size_t)model->total_heads;
    Job job = {model,
               ablation,
               ablation->groups_of ? (size_t)ablation->n_groups : 1,
               .is_known = arena_new(arena, bool, size_mul(n_trials, total_heads)),
               .known_readers =
                   arena_new(arena, bool, size_mul(n_trials, READERS_PER_HEAD * total_heads)),
               .unneeded = arena_new(arena, bool, total_heads),
               .one_head = arena_new(arena, int, n_trials),
               .stand_ins = {.subject = subject, .with = ablation->with}};
    size_t n_sums = size_mul(n_trials + 1, job.n_groups);
    Sums *sums = arena_new(arena, Sums, n_sums);
    bool *unheard = arena_new(arena, bool, total_heads);
    if (!arena_ok(arena, err)) return false;
    for (size_t t = 0; t < n_trials; t++) find_known_heads(&job, t);
    skip_unheard_heads(&job, unheard);
    find_one_heads(subject, &job);

    RowLoop loop = {run_trials,
                    &job,
                    sums,
                    n_sums * sizeof *sums,
                    .described = ablation->groups_of != NULL,
                    .new_scratch = new_scratch,
                    .omit = ablation->hold ? OMIT_LOGITS | OMIT_SCORES : KEEP_PROJECTIONS,
                    .reads_logits = true,
                    .scored_only = true};

    loop.rows_only =
        ablation->baseline_cut && !ablation->hold && ablation->criterion.kind == CRITERION_LOSS;
    if (!row_loop_fits(subject, &subject->data, &loop, 0, err) ||
        !stand_ins_create(arena, subject, ablation, &job.stand_ins, err) ||
        (job.any_one_head && !one_heads_create(arena, &job.stand_ins, job.one_head,
                                               ablation->n_trials, &job.one_heads, err)) ||
        !for_each_row(subject, &subject->data, &loop, err))
        return false;
    const Sums *baseline = sums + n_trials * job.n_groups;
    Tally loss = {0};
    for (size_t g = 0; g < job.n_groups; g++)
        tally_add(&loss, baseline[g].loss.sum, baseline[g].loss.count);
    for (size_t i = 0; i < n_trials * job.n_groups; i++)
        effects[i] = effect_of(&sums[i], &baseline[i % job.n_groups]);
    return check_loss(&loss, err);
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
