/* The single predictions that an ablation harms most. */
#include <math.h>

#include "analyze/measure/breakdown.h"
#include "analyze/measure/stand_in.h"
#include "analyze/measure/worst.h"

enum { TOKENS_SHOWN = 12 };

typedef struct {
    double harm; /* the rise in the criterion's cost; 0 in an empty place */
    int64_t row;
    int position, source; /* the source that a lone head attends to most there, or -1 */
    double attention, intact_loss, loss;
} Context;

typedef struct {
    const Subject *subject;
    const Ablation *ablation;
    StandIns stand_ins;
    int most;
    int *lone_head; /* [n_trials] */
    Context *lists; /* [threads, n_trials, most + 1], each from the most harmed down */
} Job;

typedef struct {
    Cache trial;
    Readout readout;
    Donor donor;
} Scratch;

static void *new_scratch(Arena *arena, const void *context) {
    const Job *job = context;
    Scratch scratch = {.donor = donor_new(arena, &job->stand_ins)};
    const Subject *subject = job->subject;
    cache_create_lean(arena, &subject->model, subject->data.max_length, KEEP_WRITES,
                      &scratch.trial);
    scratch.readout = readout_new(arena, &subject->model, subject->data.max_length);
    return arena_copy(arena, &scratch, sizeof scratch);
}

static Context *list_of(const Job *job, int thread, int trial) {
    size_t list = (size_t)thread * (size_t)job->ablation->n_trials + (size_t)trial;
    return job->lists + list * ((size_t)job->most + 1);
}

/* A total order, so that the result does not depend on which thread saw which row. */
static bool comes_before(const Context *a, const Context *b) {
    if (a->harm != b->harm) return a->harm > b->harm;
    return a->row != b->row ? a->row < b->row : a->position < b->position;
}

static void insert(Context *list, int most, Context context) {
    int place = most;
    for (; place > 0 && comes_before(&context, &list[place - 1]); place--)
        list[place] = list[place - 1];
    list[place] = context;
}

static void offer(const Job *job, const Visit *visit, int trial, Readout *run, int position) {
    const Sequence *row = &visit->row->sequence;
    Criterion criterion = job->ablation->criterion;
    int n = job->subject->model.spec.d_vocab_out, target = row->targets[position];
    const double *intact = readout_at(visit->readout, position),
                 *logits = readout_at(run, position);
    Context found = {criterion_cost(criterion, logits, intact, n, target) -
                         criterion_cost(criterion, intact, intact, n, target),
                     visit->index, position, .source = -1, .attention = NAN};
    Context *list = list_of(job, visit->thread, trial);
    if (!(found.harm > 0) || !comes_before(&found, &list[job->most - 1])) return;
    found.intact_loss = cross_entropy(intact, n, target);
    found.loss = cross_entropy(logits, n, target);
    if (job->lone_head[trial] >= 0) {
        const double *pattern = visit->cache->heads[job->lone_head[trial]].pattern +
                                (size_t)position * (size_t)row->length;
        found.source = arg_max(pattern, row->length);
        found.attention = pattern[found.source];
    }
    insert(list, job->most, found);
}

static void run_trials(void *context, const Visit *visit) {
    const Job *job = context;
    const Model *model = &job->subject->model;
    const Sequence *row = &visit->row->sequence;
    if (row_scored(visit->row) == 0) return;
    Scratch *scratch = visit->scratch;
    Intervention change = stand_ins_for(&job->stand_ins, visit, &scratch->donor);
    change.held = job->ablation->hold ? visit->cache : NULL;
    for (int t = 0; t < job->ablation->n_trials; t++) {
        change.cut = job->ablation->cuts + (size_t)t * edge_set_size(model);
        forward(model, row->tokens, row->length, &change, &scratch->trial);
        readout_begin(&scratch->readout, scratch->trial.final, row->targets, row->length);
        for (int i = 0; i < row->length; i++)
            if (row->targets[i] != UNSCORED) offer(job, visit, t, &scratch->readout, i);
    }
}

/* The head from which every cut edge leaves, or -1. */
static int find_lone_head(const Model *model, const bool *cut) {
    int lone = -1;
    for (size_t i = 0; i < edge_set_size(model); i++) {
        int head = (int)(i % (size_t)count_writers(model)) - WRITER_HEADS;
        if (!cut[i]) continue;
        if (head < 0 || (lone >= 0 && head != lone)) return -1;
        lone = head;
    }
    return lone;
}

static void put_found(Finding *table, const Job *job, const char *name, const Context *c,
                      Row *row) {
    const Subject *subject = job->subject;
    const Model *model = &subject->model;
    data_row(&subject->data, c->row, row);
    put_cells(table, cell_text(name), cell_integer(subject->data.first + c->row),
              cell_integer(c->position));
    put_context(table, model, &row->sequence, c->position, TOKENS_SHOWN);
    const char *source =
        c->source < 0 ? NULL
                      : model_token_name(table->arena, model, row->sequence.tokens[c->source]);
    put_row(table,
            cell_text(model_output_name(table->arena, model, row->sequence.targets[c->position])),
            cell_number(c->intact_loss), cell_number(c->loss),
            cell_number(criterion_value(job->ablation->criterion, c->harm)), cell_text(source),
            cell_count(c->source >= 0, c->source), cell_number(c->attention));
}

static void report(const Job *job, const char *const *names, Findings *out) {
    int n_trials = job->ablation->n_trials;
    const Column columns[] = {{"name", "removed", n_trials > 1 ? SHOW_FIXED : SHOW_HIDDEN},
                              {.name = "row"},
                              {.name = "position"},
                              {"context", NULL, SHOW_HIDDEN},
                              {"", "context", SHOW_FIXED},
                              {.name = "target"},
                              {"baseline_loss", NULL, SHOW_HIDDEN},
                              {"loss", NULL, SHOW_HIDDEN},
                              {"change", NULL, SHOW_SIGNED},
                              {"source_token", "looks at", SHOW_FIXED},
                              {"source", "at", SHOW_FIXED},
                              {"attention", "with", SHOW_SHORT},
                              {0}};
    Finding *table =
        findings_table(out, "contexts", "The predictions that are harmed most", columns);
    Row row = data_new_row(out->arena, &job->subject->data, false);
    bool any_source = false;
    for (int t = 0; t < n_trials && !out->arena->failed; t++) {
        any_source |= job->lone_head[t] >= 0;
        Context *list = list_of(job, 0, t);
        for (int thread = 1; thread < pool_threads(job->subject->pool); thread++)
            for (int i = 0; i < job->most; i++) insert(list, job->most, list_of(job, thread, t)[i]);
        for (int i = 0; i < job->most && list[i].harm > 0; i++)
            put_found(table, job, names[t], &list[i], &row);
    }
    if (any_source)
        findings_note(out,
                      "The source is the head's strongest from the same position. A head before "
                      "the last layer may matter by what it did at another.");
}

bool contexts_report(const Subject *subject, const Ablation *ablation, const char *const *names,
                     int most, Findings *out, Error *err) {
    const Model *model = &subject->model;
    size_t n_trials = (size_t)ablation->n_trials;
    size_t n_lists = size_mul((size_t)pool_threads(subject->pool), n_trials);
    Arena scratch = {0};
    Job job = {subject, ablation, .most = most, .lone_head = arena_new(&scratch, int, n_trials),
               .lists = arena_new(&scratch, Context, size_mul(n_lists, (size_t)most + 1))};
    bool ok = arena_ok(&scratch, err);
    for (size_t t = 0; ok && t < n_trials; t++)
        job.lone_head[t] = find_lone_head(model, ablation->cuts + t * edge_set_size(model));
    RowLoop loop = {run_trials, &job, .new_scratch = new_scratch, .omit = KEEP_PATTERNS,
                    .reads_logits = true};
    ok = ok && stand_ins_create(&scratch, subject, ablation, &job.stand_ins, err) &&
         for_each_row(subject, &subject->data, &loop, err);
    if (ok) report(&job, names, out);
    arena_free(&scratch);
    return ok && findings_ok(out, err);
}
