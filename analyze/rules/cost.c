#include "analyze/rules/cost.h"

#include <math.h>
#include <string.h>

#include "analyze/data/row_loop.h"
#include "analyze/linalg/vector.h"
#include "analyze/measure/criterion.h"
#include "analyze/model/backward.h"
#include "analyze/rules/sample.h"

static const Criterion KL = {.kind = CRITERION_KL};

enum { INTACT_STAGE = -1 };

/* What is kept of a head on a row: its result in the intact model, on its rule with the earlier
 * layers intact, and with them on theirs too; and its rule's pattern. */
typedef enum { INTACT, ALONE, TOGETHER, PATTERN, N_KINDS } Kind;

typedef struct {
    double *values;
    int64_t made; /* by the coster's clock; 0 if it is empty */
} Kept;

typedef struct {
    const char *text;
    const Rule *rule;
    const Rule *terms[MAX_TERMS]; /* without their weights, while a gradient is wanted */
    int64_t since[N_KINDS];       /* what was kept before then is stale */
} Ruled;

struct Coster {
    Arena *arena;
    const Subject *subject;
    const Model *model;
    const bool *fitted;
    Ruled *heads;
    void **scratch; /* [threads] */
    int64_t clock, n_kept_rows;
    Kept *kept;   /* [n_kept_rows, total_heads, N_KINDS] */
    Kept *finals; /* [n_kept_rows]: what the intact model's unembedding read */
    CostRequest request;
};

typedef struct {
    double stages[MAX_LAYERS + 1], positions;
    double gradient[]; /* [total_heads, MAX_TERMS] */
} Sums;

typedef struct {
    const Coster *coster;
    const Visit *visit;
    Cache run, known; /* the second has only its writes */
    Readout readout, intact;
    Gradient gradient;
    const double **patterns; /* [total_heads] */
    bool *is_known;          /* [total_heads] */
    double *final;           /* for a row that is not kept */
    RuleQuery *queries;      /* [max_length] */
    double *dscores, *term;  /* at their cells */
} Scratch;

/* ---- What is kept ---- */

/* NULL if the row is not among those kept. */
static Kept *kept_of(const Scratch *scratch, int h, Kind kind) {
    const Coster *coster = scratch->coster;
    int64_t row = scratch->visit->index;
    return row < coster->n_kept_rows
               ? &coster->kept[(row * coster->model->total_heads + h) * N_KINDS + kind]
               : NULL;
}

static bool is_fresh(const Scratch *scratch, int h, Kind kind) {
    const Kept *kept = kept_of(scratch, h, kind);
    return kept && kept->made > 0 && kept->made >= scratch->coster->heads[h].since[kind];
}

/* N_KINDS for a head after the stage's layer, which every change reaches. */
static Kind result_in(const Model *model, int stage, int h) {
    int layer = model->heads[h].layer;
    if (stage == model->spec.n_layers) return layer > 0 ? TOGETHER : ALONE;
    return stage == INTACT_STAGE || layer < stage ? INTACT : layer == stage ? ALONE : N_KINDS;
}

static void keep_stream(const Scratch *scratch, const double *x, Kept *kept) {
    size_t size = (size_t)scratch->run.length * (size_t)scratch->coster->model->spec.d_model;
    memcpy(kept->values, x, size * sizeof *x);
    kept->made = scratch->coster->clock;
}

/* ---- One row ---- */

static const double *pattern_of(Scratch *scratch, int h) {
    const Model *model = scratch->coster->model;
    const Sequence *row = &scratch->visit->row->sequence;
    Kept *kept = kept_of(scratch, h, PATTERN);
    double *pattern = kept ? kept->values : scratch->run.heads[h].pattern;
    if (is_fresh(scratch, h, PATTERN)) return pattern;
    Mask mask = head_mask(model, h, row->length);
    int first = model->heads[h].layer + 1 == model->spec.n_layers ? first_scored(row) : 0;
    if (!rule_pattern_from(scratch->coster->heads[h].rule, row->tokens, row->length, &mask, first,
                           pattern, (size_t)row->length))
        matrix_fill(matrix_of(pattern, row->length, row->length), NAN);
    if (kept) kept->made = scratch->coster->clock;
    return pattern;
}

/* A gradient needs all the activations of the heads that it passes through. */
static void run_stage(Scratch *scratch, int stage) {
    const Coster *coster = scratch->coster;
    const Model *model = coster->model;
    const Sequence *row = &scratch->visit->row->sequence;
    for (int h = 0; h < model->total_heads; h++) {
        Kind kind = result_in(model, stage, h);
        bool known = kind != N_KINDS && (kind == INTACT || !coster->request.gradient) &&
                     is_fresh(scratch, h, kind);
        bool ruled = coster->fitted[h] && (kind == ALONE || kind == TOGETHER);
        scratch->is_known[h] = known;
        scratch->known.writes[WRITER_HEADS + h] = known ? kept_of(scratch, h, kind)->values : NULL;
        scratch->patterns[h] = ruled && !known ? pattern_of(scratch, h) : NULL;
    }
    Intervention change = {.patterns = scratch->patterns,
                           .known = &scratch->known,
                           .is_known = scratch->is_known,
                           .only_final = !coster->request.gradient,
                           .first_wanted = first_scored(row)};
    forward(model, row->tokens, row->length, &change, &scratch->run);
    for (int h = 0; h < model->total_heads; h++) {
        Kind kind = result_in(model, stage, h);
        bool lasts = kind == INTACT || (kind != N_KINDS && !coster->request.gradient);
        if (lasts && !scratch->is_known[h] && kept_of(scratch, h, kind))
            keep_stream(scratch, scratch->run.writes[WRITER_HEADS + h], kept_of(scratch, h, kind));
    }
}

static void begin_intact(Scratch *scratch) {
    const Coster *coster = scratch->coster;
    const Visit *visit = scratch->visit;
    Kept *final = visit->index < coster->n_kept_rows ? &coster->finals[visit->index]
                                                     : &(Kept){.values = scratch->final};
    if (final->made == 0) {
        run_stage(scratch, INTACT_STAGE);
        keep_stream(scratch, scratch->run.final, final);
    }
    readout_begin(&scratch->intact, final->values, visit->row->sequence.targets,
                  visit->row->sequence.length);
}

static double divergence_at(Scratch *scratch, int i) {
    return criterion_cost(KL, readout_at(&scratch->readout, i), readout_at(&scratch->intact, i),
                          scratch->intact.logits.cols, scratch->visit->row->sequence.targets[i]);
}

static void start_gradient(void *context, int i, double *dlogits) {
    Scratch *scratch = context;
    criterion_gradient(KL, readout_at(&scratch->readout, i), readout_at(&scratch->intact, i),
                       scratch->intact.logits.cols, scratch->visit->row->sequence.targets[i],
                       dlogits);
}

/* dweight_t = the sum of dscores * term_t, over the destinations that matter. */
static void add_gradient(void *context, int h, Matrix64 dpattern) {
    const Scratch *scratch = context;
    const Coster *coster = scratch->coster;
    const VectorKernels *by = vectors();
    double *gradient = ((Sums *)scratch->visit->sums)->gradient + (ptrdiff_t)h * MAX_TERMS;
    int n = dpattern.cols, first = n - dpattern.rows, n_cells = 0;
    size_t n_queries = 0;
    Mask mask = head_mask(coster->model, h, n);
    for (int d = first; scratch->patterns[h] && d < n; d++) {
        int end = mask_end(mask, d, n);
        const double *dp = &AT(dpattern, d - first, 0);
        if (by->dot(dp, dp, 0, end) == 0) continue;
        softmax_gradient(scratch->patterns[h] + (ptrdiff_t)d * n, dp, end,
                         scratch->dscores + n_cells);
        scratch->queries[n_queries++] =
            (RuleQuery){scratch->visit->row->sequence.tokens, end, d, scratch->term + n_cells};
        n_cells += end;
    }
    for (int t = 0; n_cells > 0 && t < coster->request.formulas[h].n_terms; t++) {
        rule_values_of(coster->heads[h].terms[t], &mask, scratch->queries, n_queries);
        gradient[t] += by->dot(scratch->dscores, scratch->term, 0, n_cells);
    }
}

static bool is_wanted(const Coster *coster, int stage) {
    int n_layers = coster->model->spec.n_layers, layer = coster->request.layer;
    return stage == n_layers ? n_layers > 1 : layer == EVERY_LAYER || stage == layer;
}

static void add_row(void *context, const Visit *visit) {
    const Coster *coster = context;
    const Sequence *row = &visit->row->sequence;
    int n_layers = coster->model->spec.n_layers;
    Scratch *scratch = coster->scratch[visit->thread];
    Sums *sums = visit->sums;
    scratch->visit = visit;
    sums->positions += row_scored(visit->row);
    begin_intact(scratch);
    for (int stage = 0; stage <= n_layers; stage++) {
        if (!is_wanted(coster, stage)) continue;
        run_stage(scratch, stage);
        readout_begin(&scratch->readout, scratch->run.final, row->targets, row->length);
        for (int i = 0; i < row->length; i++)
            if (row->targets[i] != UNSCORED) sums->stages[stage] += divergence_at(scratch, i);
        Backward wanted = {start_gradient, add_gradient, .context = scratch,
                           .targets = row->targets, .lowest_layer = stage < n_layers ? stage : 0};
        if (coster->request.gradient)
            backward(coster->model, &scratch->run, &wanted, &scratch->gradient);
    }
}

/* ---- All of them ---- */

/* A new rule makes stale what was kept of its head, and of the later layers on their rules. */
static void read_formula(Arena *scratch, Coster *coster, int h) {
    const Model *model = coster->model;
    const Formula *formula = &coster->request.formulas[h];
    const char *text = formula_text(scratch, formula, NULL);
    Ruled *head = &coster->heads[h];
    for (int t = 0; coster->request.gradient && t < formula->n_terms; t++)
        head->terms[t] = own_rule(scratch, term_text(scratch, &formula->terms[t], NULL));
    if (head->text && strcmp(head->text, text) == 0) return;
    head->text = arena_format(coster->arena, "%s", text);
    head->rule = own_rule(coster->arena, text);
    head->since[ALONE] = head->since[TOGETHER] = head->since[PATTERN] = coster->clock;
    for (int later = (model->heads[h].layer + 1) * model->spec.n_heads; later < model->total_heads;
         later++)
        coster->heads[later].since[TOGETHER] = coster->clock;
}

bool cost_measure(Coster *coster, CostRequest request, Cost *cost, Error *err) {
    const Model *model = coster->model;
    size_t n_weights = request.gradient ? (size_t)model->total_heads * MAX_TERMS : 0;
    Arena scratch = {0};
    coster->request = request;
    coster->clock++;
    for (int h = 0; h < model->total_heads; h++)
        if (coster->fitted[h]) read_formula(&scratch, coster, h);
    RowLoop loop = {add_row, coster, .sums_size = sizeof(Sums) + n_weights * sizeof(double),
                    .rows_only = true};
    Sums *sums = loop.sums = arena_alloc(&scratch, 1, loop.sums_size);
    Data rows = data_slice(&coster->subject->data, 0, request.n_rows);
    bool ok = arena_ok(&scratch, err) && arena_ok(coster->arena, err) &&
              for_each_row(coster->subject, &rows, &loop, err);
    cost->total = 0;
    for (int stage = 0; ok && stage <= model->spec.n_layers; stage++) {
        if (is_wanted(coster, stage))
            cost->stages[stage] = sums->stages[stage] / fmax(sums->positions, 1);
        cost->total += cost->stages[stage];
    }
    for (size_t i = 0; ok && i < n_weights; i++)
        request.gradient[i] = sums->gradient[i] / sums->positions;
    arena_free(&scratch);
    return ok;
}

static void *new_scratch(Arena *arena, const void *context) {
    const Coster *coster = context;
    const Model *model = coster->model;
    int length = coster->subject->data.max_length;
    Scratch scratch = {coster,
                       .known.writes = arena_new(arena, double *, (size_t)count_writers(model)),
                       .readout = readout_new(arena, model, length),
                       .intact = readout_new(arena, model, length),
                       .gradient = gradient_new(arena, model, length),
                       .patterns = arena_new(arena, const double *, (size_t)model->total_heads),
                       .is_known = arena_new(arena, bool, (size_t)model->total_heads),
                       .final = matrix_new(arena, length, model->spec.d_model).data,
                       .queries = arena_new(arena, RuleQuery, (size_t)length),
                       .dscores = matrix_new(arena, length, length).data,
                       .term = matrix_new(arena, length, length).data};
    cache_create_lean(arena, model, length, OMIT_LOGITS | OMIT_SCORES, &scratch.run);
    return arena_copy(arena, &scratch, sizeof scratch);
}

static void make_room(Arena *arena, Coster *coster, size_t bytes) {
    const Data *data = &coster->subject->data;
    size_t length = (size_t)data->max_length, n_heads = (size_t)coster->model->total_heads;
    size_t stream = length * (size_t)coster->model->spec.d_model, square = length * length;
    size_t per_row = stream + n_heads * (PATTERN * stream + square),
           n_rows = bytes / sizeof(double) / per_row;
    if (n_rows > (size_t)data->n_rows) n_rows = (size_t)data->n_rows;
    coster->n_kept_rows = (int64_t)n_rows;
    coster->kept = arena_new(arena, Kept, n_rows * n_heads * N_KINDS);
    coster->finals = arena_new(arena, Kept, n_rows);
    double *next = arena_new(arena, double, n_rows *per_row);
    if (arena->failed) return;
    for (size_t i = 0; i < n_rows; i++, next += stream) coster->finals[i].values = next;
    for (size_t i = 0; i < n_rows * n_heads * N_KINDS; i++) {
        coster->kept[i].values = next;
        next += i % N_KINDS == PATTERN ? square : stream;
    }
}

Coster *coster_new(Arena *arena, const Subject *subject, const bool *fitted, size_t kept_bytes,
                   Error *err) {
    Coster coster = {arena, subject, &subject->model, fitted,
                     .heads = arena_new(arena, Ruled, (size_t)subject->model.total_heads)};
    make_room(arena, &coster, kept_bytes);
    Coster *made = arena_copy(arena, &coster, sizeof coster);
    if (!arena_ok(arena, err)) return NULL;
    made->scratch = scratch_for_threads(arena, subject->pool, new_scratch, made, err);
    return made->scratch ? made : NULL;
}

bool coster_fits(const Subject *subject, Error *err) {
    Coster coster = {.subject = subject, .model = &subject->model};
    RowLoop loop = {.context = &coster, .rows_only = true, .new_scratch = new_scratch};
    return row_loop_fits(subject, &subject->data, &loop, 0, err);
}
