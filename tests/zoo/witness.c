#include "tests/zoo/witness.h"

#include <math.h>

#include "common/base/random.h"

Arena zoo_arena;

void *zoo_alloc(size_t count, size_t size) {
    void *memory = arena_alloc(&zoo_arena, count, size);
    require(memory, "out of memory");
    return memory;
}

/* ---- The intact model ---- */

static void find_means(Witness *w) {
    int size = w->length * w->model->spec.d_model;
    w->means = zoo_new(double *, count_writers(w->model));
    for (int writer = 0; writer < count_writers(w->model); writer++) {
        w->means[writer] = zoo_new(double, size);
        for (int r = 0; writer != WRITER_POSITIONS && r < w->n_rows; r++)
            for (int at = 0; at < size; at++)
                w->means[writer][at] += w->runs[r].writes[writer].data[at] / w->n_rows;
    }
}

static void find_scored_share(Witness *w) {
    double *share = zoo_new(double, w->length), total = 0;
    for (int r = 0; r < w->n_rows; r++)
        for (int i = 0; i < w->length; i++) {
            share[i] += w->rows[r].sequence.targets[i] != UNSCORED;
            total += w->rows[r].sequence.targets[i] != UNSCORED;
        }
    for (int i = 0; total > 0 && i < w->length; i++) {
        share[i] /= total;
        if (share[i] == 0 && i + 1 < w->length) w->scored_share = share;
    }
}

Witness *witness_of_rows(const Model *model, Row *rows, int n_rows) {
    Witness *w = zoo_new(Witness, 1);
    *w = (Witness){model,
                   n_rows,
                   n_rows ? rows->sequence.length : 0,
                   rows,
                   .runs = zoo_new(PlainRun, n_rows),
                   .importance = zoo_new(double *, model->total_heads),
                   .removed = zoo_new(Trial, model->total_heads)};
    for (int r = 0; r < n_rows; r++) {
        assert_int_equal(rows[r].sequence.length, w->length);
        w->runs[r] =
            plain_run(&zoo_arena, model, rows[r].sequence.tokens, w->length, (PlainChange){0});
    }
    find_means(w);
    find_scored_share(w);
    return w;
}

Witness *witness_new(const Model *model, const Data *data) {
    Row *rows = zoo_new(Row, data->n_rows);
    for (int r = 0; r < data->n_rows; r++) {
        rows[r] = data_new_row(&zoo_arena, data, false);
        assert_ok(arena_ok(&zoo_arena, &test_error));
        data_row(data, r, &rows[r]);
    }
    return witness_of_rows(model, rows, (int)data->n_rows);
}

/* ---- Means ---- */

Cellwise cellwise_new(const Witness *w) {
    Cellwise values = zoo_new(double, w->n_rows * w->length);
    for (int at = 0; at < w->n_rows * w->length; at++) values[at] = NAN;
    return values;
}

Cellwise cellwise_less(const Witness *w, const double *a, const double *b) {
    Cellwise values = cellwise_new(w);
    for (int at = 0; at < w->n_rows * w->length; at++) values[at] = a[at] - b[at];
    return values;
}

/* error^2 = n / (n - 1) * sum over rows of (sum_r - mean * count_r)^2 / count^2 */
Estimate mean_of(const Witness *w, const double *values) {
    double sum = 0, count = 0, squares = 0, rows = 0;
    for (int at = 0; at < w->n_rows * w->length; at++) {
        if (isnan(values[at])) continue;
        sum += values[at];
        count++;
    }
    for (int r = 0; r < w->n_rows; r++, values += w->length) {
        double deviation = 0;
        bool any = false;
        for (int i = 0; i < w->length; i++) {
            if (isnan(values[i])) continue;
            deviation += values[i] - sum / count;
            any = true;
        }
        squares += deviation * deviation;
        rows += any;
    }
    return (Estimate){sum / count, sqrt(squares * rows / (rows - 1)) / count, rows};
}

/* ---- Changes ---- */

static void fill_by_rule(const void *rule, const Witness *w, int head, int row, double *pattern) {
    Mask mask = head_mask(w->model, head, w->length);
    assert_true(rule_pattern(rule, w->rows[row].sequence.tokens, w->length, &mask, pattern,
                             (size_t)w->length));
}

Pattern pattern_of_rule(const char *text) {
    const Rule *rule = rule_parse(&zoo_arena, text, NULL, 0, &test_error);
    assert_ok(rule);
    return (Pattern){fill_by_rule, rule};
}

double log_probability(Matrix64 logits, int position, int output) {
    double top = -INFINITY, total = 0;
    for (int o = 0; o < logits.cols; o++) top = fmax(top, AT(logits, position, o));
    for (int o = 0; o < logits.cols; o++) total += exp(AT(logits, position, o) - top);
    return AT(logits, position, output) - top - log(total);
}

static int likeliest(Matrix64 logits, int i, int other_than) {
    int best = other_than == 0;
    for (int o = 0; o < logits.cols; o++)
        if (o != other_than && AT(logits, i, o) > AT(logits, i, best)) best = o;
    return best;
}

static double cost_at(CriterionKind kind, Matrix64 logits, Matrix64 intact, int i, int target) {
    if (kind == CRITERION_LOSS) return -log_probability(logits, i, target);
    if (kind == CRITERION_LOGIT_DIFFERENCE)
        return AT(logits, i, likeliest(intact, i, target)) - AT(logits, i, target);
    double kl = 0, offset = log_probability(logits, i, 0) - AT(logits, i, 0),
           intact_offset = log_probability(intact, i, 0) - AT(intact, i, 0);
    for (int o = 0; o < logits.cols; o++) {
        double log_p = AT(intact, i, o) + intact_offset;
        kl += exp(log_p) * (log_p - AT(logits, i, o) - offset);
    }
    return kl;
}

/* Positions are averaged over themselves; or, given `random`, shuffled. Where only some are scored,
 * the logits and the last queries draw on those. */
static void blend_positions(const Witness *w, Random *random, double *blend, double *scored) {
    int n = w->length, *order = zoo_new(int, n);
    for (int i = 0; random && i < n; i++) {
        int j = random_below(random, i + 1);
        order[i] = order[j];
        order[j] = i;
    }
    for (int i = 0; i < n; i++) {
        double left = random ? random_uniform(random) : 0;
        for (int p = 0; p < n; p++) {
            double share = w->scored_share ? w->scored_share[p] : 0;
            blend[i * n + p] = random ? p == order[i] : 1.0 / n;
            scored[i * n + p] = random ? left >= 0 && left < share : share;
            left -= share;
        }
    }
}

static Matrix64 run_changed(Arena *scratch, const Witness *w, Change change, int r,
                            Random *random) {
    size_t square = (size_t)w->length * (size_t)w->length;
    size_t n_heads = (size_t)w->model->total_heads;
    double *room = arena_new(scratch, double, (n_heads + 2) * square);
    const double **patterns = arena_new(scratch, const double *, n_heads);
    double **donated = arena_new(scratch, double *, (size_t)count_writers(w->model));
    require(room && patterns && donated, "out of memory");
    blend_positions(w, random, room, room + square);
    for (size_t h = 0; change.patterns && h < n_heads; h++) {
        const Pattern *given = &change.patterns[h];
        if (!given->fill) continue;
        given->fill(given->context, w, (int)h, r, room + (2 + h) * square);
        patterns[h] = room + (2 + h) * square;
    }
    int donor = random ? (r + 1 + random_below(random, w->n_rows - 1)) % w->n_rows : r;
    for (int writer = 0; writer < count_writers(w->model); writer++)
        donated[writer] = w->runs[donor].writes[writer].data;
    PlainChange plain = {change.cut, random ? donated : w->means, patterns, room,
                         .scored_blend = w->scored_share ? room + square : NULL};
    return plain_run(scratch, w->model, w->rows[r].sequence.tokens, w->length, plain).logits;
}

Trial witness_try(const Witness *w, Change change) {
    Trial trial = {cellwise_new(w), cellwise_new(w), cellwise_new(w)};
    Random random = random_stream(0, RANDOM_TEST, 0, 0);
    int n_draws = change.n_donors ? change.n_donors : 1;
    for (int r = 0; r < w->n_rows; r++)
        for (int draw = 0; draw < n_draws; draw++) {
            Arena scratch = {0};
            Matrix64 intact = w->runs[r].logits, logits = intact;
            if (change.cut || change.patterns)
                logits = run_changed(&scratch, w, change, r, change.n_donors ? &random : NULL);
            for (int i = 0, at = r * w->length; i < w->length; i++, at++) {
                int target = w->rows[r].sequence.targets[i];
                if (target == UNSCORED) continue;
                if (draw == 0) trial.cost[at] = 0;
                trial.cost[at] += cost_at(change.kind, logits, intact, i, target) / n_draws;
                trial.extra[at] = trial.cost[at] - cost_at(change.kind, intact, intact, i, target);
                trial.correct[at] = likeliest(logits, i, -1) == target;
            }
            arena_free(&scratch);
        }
    return trial;
}

bool *no_edges(const Model *model) {
    return zoo_new(bool, edge_set_size(model));
}

void add_writer_edges(const Model *model, bool *cut, int writer) {
    for (int reader = 0; reader <= logits_reader(model); reader++)
        cut[edge_place(model, (Edge){writer, reader})] = true;
}

Estimate witness_cut(const Witness *w, const bool *cut) {
    return mean_of(w, witness_try(w, (Change){.cut = cut}).extra);
}

Trial witness_remove(const Witness *w, int head) {
    bool *cut = no_edges(w->model);
    add_writer_edges(w->model, cut, WRITER_HEADS + head);
    if (!w->removed[head].cost) w->removed[head] = witness_try(w, (Change){.cut = cut});
    return w->removed[head];
}

Estimate witness_guide(const Witness *w, int head, Pattern pattern) {
    Pattern *patterns = zoo_new(Pattern, w->model->total_heads);
    patterns[head] = pattern;
    return mean_of(w, witness_try(w, (Change){.patterns = patterns}).extra);
}
