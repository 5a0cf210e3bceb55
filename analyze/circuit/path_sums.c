#include "analyze/circuit/path_sums.h"

#include <math.h>

#include "analyze/data/saved.h"

typedef struct {
    Flow flow;
    double *logits;   /* [max_length, d_vocab_out]: of one term */
    double *by_order; /* [n_layers + 1][max_length, d_vocab_out] */
    double *without;  /* [d_vocab_out] */
} Scratch;

/* The sums are a Share for each term and each head, a Tally for each order, and the loss. */
typedef struct {
    const Routes *routes;
    size_t n_shares;
    int max_length;
    double *errors; /* [threads]: the largest gap between the logits and the sum of the terms */
    Array **saved;  /* [n_terms + 1], ending in the logits; or NULL */
} Job;

static void *new_scratch(Arena *arena, const void *context) {
    const Job *job = context;
    const ModelSpec *spec = &job->routes->model->spec;
    size_t n_logits = (size_t)job->max_length * (size_t)spec->d_vocab_out;
    Scratch scratch = {flow_new(arena, job->routes, job->max_length),
                       arena_new(arena, double, n_logits),
                       arena_new(arena, double, size_mul((size_t)spec->n_layers + 1, n_logits)),
                       arena_new(arena, double, (size_t)spec->d_vocab_out)};
    return arena_copy(arena, &scratch, sizeof scratch);
}

static void add_share(const Visit *visit, Matrix64 part, double loss, double *without,
                      Share *share) {
    Matrix64 logits = matrix_of(visit->cache->logits, part.rows, part.cols);
    double raw = 0, means = 0, loss_without = 0, count = 0;
    for (int i = 0; i < part.rows; i++) {
        int target = visit->row->sequence.targets[i];
        if (target == UNSCORED) continue;
        double total = 0;
        for (int o = 0; o < part.cols; o++) {
            total += AT(part, i, o);
            without[o] = AT(logits, i, o) - AT(part, i, o);
        }
        raw += AT(part, i, target);
        means += total / part.cols;
        loss_without += cross_entropy(without, part.cols, target);
        count += 1;
    }
    tally_add(&share->raw_logit, raw, count);
    tally_add(&share->logit, raw - means, count);
    tally_add(&share->change, loss_without - loss, count);
}

static void add_row(void *context, const Visit *visit) {
    const Job *job = context;
    const Routes *routes = job->routes;
    const Cache *cache = visit->cache;
    Scratch *scratch = visit->scratch;
    int length = cache->length, n_outputs = routes->model->spec.d_vocab_out;
    int n_orders = routes->model->spec.n_layers + 1, scored = row_scored(visit->row);
    Matrix64 logits = matrix_of(cache->logits, length, n_outputs);
    Matrix64 part = matrix_of(scratch->logits, length, n_outputs);
    Matrix64 by_order = matrix_of(scratch->by_order, n_orders * length, n_outputs);
    Share *shares = visit->sums;
    Tally *orders = (Tally *)(shares + job->n_shares);
    double loss = row_loss(visit->row, logits.data, n_outputs);
    tally_add(&orders[n_orders], loss, scored);

    routes_follow(routes, cache, &scratch->flow);
    matrix_fill(by_order, 0);
    for (int t = 0; t < routes->n_terms; t++) {
        term_logits(routes, cache, &scratch->flow, t, part.data);
        add_share(visit, part, loss, scratch->without, &shares[t]);
        matrix_add(matrix_rows(by_order, routes->terms[t].order * length, length), part, 1);
        if (job->saved) matrix_copy(saved_row(job->saved[t], visit->index, length), part);
    }
    if (job->saved)
        matrix_copy(saved_row(job->saved[routes->n_terms], visit->index, length), logits);
    for (int h = 0; h < routes->model->total_heads; h++) {
        head_logits(routes, cache, &scratch->flow, h, part.data);
        add_share(visit, part, loss, scratch->without, &shares[routes->n_terms + h]);
    }
    Matrix64 so_far = matrix_rows(by_order, 0, length);
    for (int order = 0; order < n_orders; order++) {
        if (order > 0) matrix_add(so_far, matrix_rows(by_order, order * length, length), 1);
        tally_add(&orders[order], row_loss(visit->row, so_far.data, n_outputs), scored);
    }
    job->errors[visit->thread] = fmax(job->errors[visit->thread], largest_gap(so_far, logits));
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

bool path_sums_measure(Arena *arena, const Subject *subject, const Routes *routes, Findings *out,
                       PathSums *sums, Error *err) {
    const Model *model = &subject->model;
    size_t threads = (size_t)pool_threads(subject->pool),
           n_orders = (size_t)model->spec.n_layers + 1;
    Job job = {routes, (size_t)routes->n_terms + (size_t)model->total_heads,
               subject->data.max_length, .errors = arena_new(arena, double, threads)};
    RowLoop loop = {.visit = add_row,
                    .context = &job,
                    .new_scratch = new_scratch,
                    .sums_size = job.n_shares * sizeof(Share) + (n_orders + 1) * sizeof(Tally)};
    loop.sums = arena_alloc(arena, 1, loop.sums_size);
    if (!arena_ok(arena, err) ||
        (out->wants_tensors && !prepare_saving(arena, &subject->data, &job, out, err)) ||
        !for_each_row(subject, &subject->data, &loop, err))
        return false;

    const Share *shares = loop.sums;
    const Tally *orders = (const Tally *)(shares + job.n_shares);
    *sums = (PathSums){orders[n_orders], shares, shares + routes->n_terms, orders,
                       job.errors[arg_max(job.errors, (int)threads)]};
    return true;
}
