/* Each share's logits are a product of rank d_head. They are made, used and dropped a tile of
 * positions and outputs at a time, so that they never leave the cache. */
#include "analyze/circuit/path_sums.h"

#include <math.h>

#include "analyze/circuit/running_loss.h"
#include "analyze/data/saved.h"
#include "analyze/linalg/vector.h"

enum { TILE_POSITIONS = 132, TILE_OUTPUTS = 256 };

/* The sums are a Share for each share, a Tally for each order, and the loss. */
typedef struct {
    const Routes *routes;
    int n_shares, n_orders, max_length;
    Matrix64 through; /* see heads_to_logits */
    double *errors;   /* [threads]: the largest gap between the logits and the sum of the terms */
    Array **saved;    /* [n_terms + 1], ending in the logits; or NULL */
} Job;

typedef struct {
    double raw, total, loss; /* over a row: the target's logit, all the logits, and the loss */
} RowSums;

/* One thread's. Its losses are without each share, then up to each order, then of the logits. */
typedef struct {
    const Job *job;
    const Visit *visit;
    Flow flow;
    RowSums *sums;       /* [count_losses] */
    RunningLoss *losses; /* [count_losses, TILE_POSITIONS] */
    Matrix64 *inputs;    /* [n_shares + 1]: what each multiplies, ending in the logits' */
    int count, positions[TILE_POSITIONS], first_output;
    Matrix64 logits, part, so_far; /* tiles */
    double without[TILE_OUTPUTS];
} Tiling;

static int count_losses(const Job *job) {
    return job->n_shares + job->n_orders + 1;
}

static void *new_scratch(Arena *arena, const void *context) {
    const Job *job = context;
    const ModelSpec *spec = &job->routes->model->spec;
    size_t n_losses = (size_t)count_losses(job);
    int width = spec->d_vocab_out < TILE_OUTPUTS ? spec->d_vocab_out : TILE_OUTPUTS;
    Tiling tiling = {.job = job,
                     .flow = flow_new(arena, job->routes, job->max_length),
                     .sums = arena_new(arena, RowSums, n_losses),
                     .losses = arena_new(arena, RunningLoss, n_losses * TILE_POSITIONS),
                     .inputs = arena_new(arena, Matrix64, (size_t)job->n_shares + 1),
                     .logits = matrix_new(arena, TILE_POSITIONS, width),
                     .part = matrix_new(arena, TILE_POSITIONS, width),
                     .so_far = matrix_new(arena, TILE_POSITIONS, width)};
    for (int s = 0; s <= job->n_shares; s++) {
        Matrix64 input = matrix_new(
            arena, TILE_POSITIONS, s < job->n_shares ? share_width(job->routes, s) : spec->d_model);
        if (tiling.inputs) tiling.inputs[s] = input;
    }
    return arena_copy(arena, &tiling, sizeof tiling);
}

/* ---- One tile ---- */

static int target_at(const Tiling *t, int i) {
    return t->visit->row->sequence.targets[t->positions[i]];
}

static void add_to_loss(Tiling *t, int which, int i, double *logits) {
    if (target_at(t, i) == UNSCORED) return;
    running_loss_add(&t->losses[which * TILE_POSITIONS + i], logits, t->logits.cols,
                     target_at(t, i) - t->first_output);
}

/* Fills a tile with a share's logits; for n_shares, with the model's. */
static void unembed_tile(const Tiling *t, int share, Matrix64 tile) {
    const Job *job = t->job;
    const Model *model = job->routes->model;
    int head = share < job->n_shares ? share_head(job->routes, share) : -1;
    int d_head = model->spec.d_head, n_terms = job->routes->n_terms;
    Matrix64 weights =
        head < 0 ? unembedding(model) : matrix_rows(job->through, head * d_head, d_head);
    multiply(tile, matrix_rows(t->inputs[share], 0, t->count),
             matrix_cols(weights, t->first_output, tile.cols));
    if (model->b_U && (share == n_terms - 1 || share == job->n_shares))
        matrix_add(tile, matrix_of(model->b_U + t->first_output, 1, tile.cols), 1);
    if (!job->saved || (share >= n_terms && share < job->n_shares)) return;
    Matrix64 saved = saved_row(job->saved[share < n_terms ? share : n_terms], t->visit->index,
                               t->visit->cache->length);
    matrix_copy(matrix_block(saved, t->positions[0], t->first_output, t->count, tile.cols), tile);
}

static void add_share(Tiling *t, int share) {
    const VectorKernels *by = vectors();
    int n = t->part.cols;
    unembed_tile(t, share, t->part);
    for (int i = 0; i < t->count; i++) {
        double *part = &AT(t->part, i, 0), *so_far = &AT(t->so_far, i, 0);
        if (share < t->job->routes->n_terms) by->mix(so_far, 1, so_far, 1, part, n);
        if (target_at(t, i) == UNSCORED) continue;
        int target = target_at(t, i) - t->first_output;
        if (target >= 0 && target < n) t->sums[share].raw += part[target];
        t->sums[share].total += by->sum(part, n);
        by->mix(t->without, 1, &AT(t->logits, i, 0), -1, part, n);
        add_to_loss(t, share, i, t->without);
    }
}

static void add_tile(Tiling *t) {
    const Job *job = t->job;
    const Routes *routes = job->routes;
    unembed_tile(t, job->n_shares, t->logits);
    for (int i = 0; i < t->count; i++)
        add_to_loss(t, count_losses(job) - 1, i, &AT(t->logits, i, 0));
    matrix_fill(t->so_far, 0);
    for (int order = 0; order < job->n_orders; order++) {
        for (int term = 0; term < routes->n_terms; term++)
            if (routes->terms[term].order == order) add_share(t, term);
        for (int i = 0; i < t->count; i++)
            add_to_loss(t, job->n_shares + order, i, &AT(t->so_far, i, 0));
    }
    double *error = &job->errors[t->visit->thread];
    *error = fmax(*error, largest_gap(t->so_far, t->logits));
    /* A first-layer head's only path is its own term. */
    for (int s = routes->n_terms + routes->model->spec.n_heads; s < job->n_shares; s++)
        add_share(t, s);
}

/* ---- One row ---- */

static void add_positions(Tiling *t) {
    const Job *job = t->job;
    const Cache *cache = t->visit->cache;
    const ModelSpec *spec = &job->routes->model->spec;
    for (int i = 0; i < t->count; i++) {
        for (int s = 0; s < job->n_shares; s++)
            share_input(job->routes, cache, &t->flow, s, t->positions[i], &AT(t->inputs[s], i, 0));
        matrix_copy(
            matrix_rows(t->inputs[job->n_shares], i, 1),
            matrix_rows(matrix_of(cache->final, cache->length, spec->d_model), t->positions[i], 1));
    }
    for (int k = 0; k < count_losses(job) * TILE_POSITIONS; k++) t->losses[k] = running_loss_new();
    t->logits.rows = t->part.rows = t->so_far.rows = t->count;
    for (t->first_output = 0; t->first_output < spec->d_vocab_out;
         t->first_output += TILE_OUTPUTS) {
        int left = spec->d_vocab_out - t->first_output;
        t->logits.cols = t->part.cols = t->so_far.cols = left < TILE_OUTPUTS ? left : TILE_OUTPUTS;
        add_tile(t);
    }
    for (int which = 0; which < count_losses(job); which++)
        for (int i = 0; i < t->count; i++)
            if (target_at(t, i) != UNSCORED)
                t->sums[which].loss += running_loss_value(&t->losses[which * TILE_POSITIONS + i]);
}

static void tally_row(const Job *job, const RowSums *row, int scored, Share *shares) {
    const Routes *routes = job->routes;
    Tally *losses = (Tally *)(shares + job->n_shares);
    for (int s = 0; s < job->n_shares; s++) {
        int head = s - routes->n_terms;
        const RowSums *own = &row[head >= 0 && head < routes->model->spec.n_heads ? 1 + head : s];
        tally_add(&shares[s].raw_logit, own->raw, scored);
        tally_add(&shares[s].logit, own->raw - own->total / routes->model->spec.d_vocab_out,
                  scored);
        tally_add(&shares[s].change, own->loss - row[count_losses(job) - 1].loss, scored);
    }
    for (int k = 0; k <= job->n_orders; k++)
        tally_add(&losses[k], row[job->n_shares + k].loss, scored);
}

static void add_row(void *context, const Visit *visit) {
    const Job *job = context;
    const Sequence *row = &visit->row->sequence;
    Tiling *t = visit->scratch;
    t->visit = visit;
    routes_follow(job->routes, visit->cache, &t->flow);
    for (int which = 0; which < count_losses(job); which++) t->sums[which] = (RowSums){0};
    for (int next = 0; next < row->length;) {
        for (t->count = 0; next < row->length && t->count < TILE_POSITIONS; next++)
            if (job->saved || row->targets[next] != UNSCORED) t->positions[t->count++] = next;
        if (t->count > 0) add_positions(t);
    }
    tally_row(job, t->sums, row_scored(visit->row), visit->sums);
}

static bool prepare_saving(Arena *arena, const Data *data, Job *job, Findings *out, Error *err) {
    int n_terms = job->routes->n_terms, n_outputs = job->routes->model->spec.d_vocab_out;
    job->saved = arena_alloc(arena, (size_t)n_terms + 1, sizeof(Array *));
    if (!arena_ok(arena, err) ||
        !saved_begin(data, ((size_t)n_terms + 1) * (size_t)n_outputs, out, err))
        return false;
    for (int t = 0; t < n_terms; t++)
        job->saved[t] = saved_by_position(
            data, arena_format(arena, "path.%s", job->routes->terms[t].name), n_outputs, out);
    job->saved[n_terms] = saved_by_position(data, "logits", n_outputs, out);
    return arena_ok(arena, err) && findings_ok(out, err);
}

/* The heads' ways to the logits are as large as W_U for each d_model / d_head of them. */
static bool visit_rows(const Subject *subject, Job *job, const RowLoop *loop, Error *err) {
    const Model *model = &subject->model;
    Arena scratch = {0}, dry = arena_dry_run();
    heads_to_logits(&dry, NULL, model);
    if (!row_loop_fits(subject, &subject->data, loop, dry.asked, err)) return false;
    job->through = heads_to_logits(&scratch, subject->pool, model);
    bool ok = arena_ok(&scratch, err) && for_each_row(subject, &subject->data, loop, err);
    arena_free(&scratch);
    return ok;
}

bool path_sums_measure(Arena *arena, const Subject *subject, const Routes *routes, Findings *out,
                       PathSums *sums, Error *err) {
    const Model *model = &subject->model;
    size_t threads = (size_t)pool_threads(subject->pool);
    int n_orders = model->spec.n_layers + 1;
    Job job = {routes, count_shares(routes), n_orders, subject->data.max_length,
               .errors = arena_new(arena, double, threads)};
    RowLoop loop = {.visit = add_row,
                    .context = &job,
                    .new_scratch = new_scratch,
                    .omit = KEEP_PATTERNS,
                    .sums_size = (size_t)job.n_shares * sizeof(Share) +
                                 (size_t)(n_orders + 1) * sizeof(Tally)};
    loop.sums = arena_alloc(arena, 1, loop.sums_size);
    if (!arena_ok(arena, err) ||
        (out->wants_tensors && !prepare_saving(arena, &subject->data, &job, out, err)) ||
        !visit_rows(subject, &job, &loop, err))
        return false;

    const Share *shares = loop.sums;
    const Tally *orders = (const Tally *)(shares + job.n_shares);
    *sums = (PathSums){orders[n_orders], shares, shares + routes->n_terms, orders,
                       job.errors[arg_max(job.errors, (int)threads)]};
    return true;
}
