#include "tests/support/plain_model.h"

#include <math.h>

#include "common/rule/rule.h"

typedef struct {
    Arena *arena;
    const Model *model;
    const int32_t *tokens;
    int length;
    PlainChange change;
    PlainRun run;
} Plain;

static Matrix64 zeros(const Plain *plain, int cols) {
    Matrix64 m = matrix_new(plain->arena, plain->length, cols);
    require(m.data, "out of memory");
    return m;
}

static bool is_cut(const Plain *plain, int writer, int reader) {
    return plain->change.cut && plain->change.cut[reader * count_writers(plain->model) + writer];
}

/* The share of position p in what a reader takes for position i. */
static double place_share(const Plain *plain, int reader, int i, int p) {
    const Model *model = plain->model;
    if (!is_cut(plain, WRITER_POSITIONS, reader)) return p == i;
    bool scored =
        reader == logits_reader(model) ||
        (reader % 3 == INTO_Q && model->heads[reader / 3].layer + 1 == model->spec.n_layers);
    const double *blend =
        scored && plain->change.scored_blend ? plain->change.scored_blend : plain->change.blend;
    return blend ? blend[i * plain->length + p] : p == 0;
}

/* A table with a row for each position or distance, as a reader gets it. */
static Matrix64 placed(const Plain *plain, int reader, const double *table, int width) {
    if (!is_cut(plain, WRITER_POSITIONS, reader)) return matrix_of(table, plain->length, width);
    Matrix64 rows = zeros(plain, width);
    for (int i = 0; i < rows.rows; i++)
        for (int p = 0; p < rows.rows; p++) {
            double share = place_share(plain, reader, i, p);
            for (int e = 0; e < width; e++) AT(rows, i, e) += share * table[p * width + e];
        }
    return rows;
}

static void add_heard(const Plain *plain, int writer, int reader, Matrix64 x) {
    const double *heard = plain->run.writes[writer].data;
    if (writer == WRITER_POSITIONS && plain->change.blend)
        heard = placed(plain, reader, heard, x.cols).data;
    else if (is_cut(plain, writer, reader))
        heard = plain->change.stand_ins[writer];
    for (int at = 0; at < x.rows * x.cols; at++) x.data[at] += heard[at];
}

static void apply_norm(const ModelSpec *spec, const Norm *norm, double *x) {
    if (spec->normalization == NORM_NONE) return;
    double mean = 0, variance = 0, epsilon = spec->norm_epsilon > 0 ? spec->norm_epsilon : 1e-5;
    for (int d = 0; spec->normalization != NORM_RMS && d < spec->d_model; d++)
        mean += x[d] / spec->d_model;
    for (int d = 0; d < spec->d_model; d++)
        variance += (x[d] - mean) * (x[d] - mean) / spec->d_model;
    for (int d = 0; d < spec->d_model; d++)
        x[d] = (x[d] - mean) / sqrt(variance + epsilon) * (norm->w ? norm->w[d] : 1) +
               (norm->b ? norm->b[d] : 0);
}

static Matrix64 read_input(const Plain *plain, int depth, int reader) {
    const Model *model = plain->model;
    const ModelSpec *spec = &model->spec;
    bool is_query_or_key = depth < spec->n_layers && reader % 3 != INTO_V;
    Matrix64 x = zeros(plain, spec->d_model);
    for (int w = 0; w < WRITER_HEADS + depth * spec->n_heads; w++)
        if (w != WRITER_POSITIONS || spec->positions == POSITIONS_LEARNED)
            add_heard(plain, w, reader, x);
    for (int i = 0; i < x.rows; i++) {
        for (int l = 0; spec->biases && l < depth; l++)
            for (int d = 0; d < x.cols; d++) AT(x, i, d) += model->layers[l].b_O[d];
        apply_norm(spec, depth < spec->n_layers ? &model->layers[depth].ln1 : &model->ln_final,
                   &AT(x, i, 0));
    }
    if (spec->positions == POSITIONS_SHORTFORMER && is_query_or_key)
        add_heard(plain, WRITER_POSITIONS, reader, x);
    return x;
}

static Matrix64 affine(const Plain *plain, Matrix64 x, const double *W, const double *b,
                       int width) {
    Matrix64 y = zeros(plain, width);
    for (int i = 0; i < x.rows; i++)
        for (int e = 0; e < width; e++) {
            double sum = b ? b[e] : 0;
            for (int d = 0; d < x.cols; d++) sum += AT(x, i, d) * W[d * width + e];
            AT(y, i, e) = sum;
        }
    return y;
}

static void turn(const Plain *plain, int reader, Matrix64 x) {
    const ModelSpec *spec = &plain->model->spec;
    double base = spec->rotary_base > 0 ? spec->rotary_base : 10000;
    int half = x.cols / 2;
    Matrix64 turns = zeros(plain, x.cols);
    for (int j = 0; j < half; j++) {
        double period = pow(base, 2.0 * j / x.cols);
        for (int i = 0; i < x.rows; i++) {
            AT(turns, i, j) = cos(i / period);
            AT(turns, i, j + half) = sin(i / period);
        }
    }
    turns = placed(plain, reader, turns.data, x.cols);
    for (int i = 0; i < x.rows; i++)
        for (int j = 0; j < half; j++) {
            double a = AT(x, i, j), b = AT(x, i, j + half);
            AT(x, i, j) = a * AT(turns, i, j) - b * AT(turns, i, j + half);
            AT(x, i, j + half) = a * AT(turns, i, j + half) + b * AT(turns, i, j);
        }
}

static Matrix64 attend(const Plain *plain, Mask mask, Matrix64 q, Matrix64 k, const double *W_rel) {
    const ModelSpec *spec = &plain->model->spec;
    double scale = spec->attention_scale > 0 ? spec->attention_scale : sqrt(spec->d_head);
    Matrix64 A = zeros(plain, plain->length);
    for (int i = 0; i < A.rows; i++) {
        double total = 0, top = -INFINITY;
        for (int j = 0; j < A.rows; j++) {
            double score = A.rows == 1 || mask_shows(mask, i, j) ? 0 : -INFINITY;
            for (int e = 0; score > -INFINITY && e < q.cols; e++)
                score += AT(q, i, e) * (AT(k, j, e) + (W_rel ? W_rel[(i - j) * q.cols + e] : 0));
            AT(A, i, j) = score / scale;
            if (AT(A, i, j) > top) top = AT(A, i, j);
        }
        for (int j = 0; j < A.rows; j++) total += AT(A, i, j) = exp(AT(A, i, j) - top);
        for (int j = 0; j < A.rows; j++) AT(A, i, j) /= total;
    }
    return A;
}

static Matrix64 head_pattern(const Plain *plain, int h) {
    const ModelSpec *spec = &plain->model->spec;
    const Head *head = &plain->model->heads[h];
    Mask mask = plain->model->masks[head->layer];
    int n = plain->length;
    if (plain->change.patterns && plain->change.patterns[h])
        return matrix_of(plain->change.patterns[h], n, n);
    if (head->clamp.pattern) {
        Matrix64 A = zeros(plain, n);
        assert_true(rule_pattern(head->clamp.pattern, plain->tokens, n, &mask, A.data, (size_t)n));
        return A;
    }
    Matrix64 q = affine(plain, read_input(plain, head->layer, 3 * h + INTO_Q), head->W_Q, head->b_Q,
                        spec->d_head);
    Matrix64 k = affine(plain, read_input(plain, head->layer, 3 * h + INTO_K), head->W_K, head->b_K,
                        spec->d_head);
    for (int j = k.rows - 1; spec->smeared_keys && j > 0; j--) {
        double own = 1 / (1 + exp(-*head->smear));
        for (int e = 0; e < k.cols; e++)
            AT(k, j, e) = own * AT(k, j, e) + (1 - own) * AT(k, j - 1, e);
    }
    if (spec->positions == POSITIONS_ROTARY) {
        turn(plain, 3 * h + INTO_Q, q);
        turn(plain, 3 * h + INTO_K, k);
    }
    return attend(plain, mask, q, k,
                  head->W_rel ? placed(plain, 3 * h + INTO_K, head->W_rel, k.cols).data : NULL);
}

static void run_head(Plain *plain, int h) {
    const ModelSpec *spec = &plain->model->spec;
    const Head *head = &plain->model->heads[h];
    Matrix64 A = plain->run.patterns[h] = head_pattern(plain, h);
    Matrix64 v = plain->run.values[h] = affine(
        plain, read_input(plain, head->layer, 3 * h + INTO_V), head->W_V, head->b_V, spec->d_head);
    plain->run.writes[WRITER_HEADS + h] =
        affine(plain, affine(plain, A, v.data, NULL, v.cols), head->W_O, NULL, spec->d_model);
}

PlainRun plain_run(Arena *arena, const Model *model, const int32_t *tokens, int length,
                   PlainChange change) {
    const ModelSpec *spec = &model->spec;
    PlainRun run = {.writes = arena_new(arena, Matrix64, (size_t)count_writers(model)),
                    .patterns = arena_new(arena, Matrix64, (size_t)model->total_heads),
                    .values = arena_new(arena, Matrix64, (size_t)model->total_heads)};
    require(run.values, "out of memory");
    Plain plain = {arena, model, tokens, length, change, run};
    run.writes[WRITER_TOKENS] = zeros(&plain, spec->d_model);
    run.writes[WRITER_POSITIONS] = matrix_of(model->W_pos, length, spec->d_model);
    for (int i = 0; i < length; i++)
        for (int d = 0; d < spec->d_model; d++)
            AT(run.writes[WRITER_TOKENS], i, d) = model->W_E[tokens[i] * spec->d_model + d];
    for (int h = 0; h < change.n_known; h++)
        run.writes[WRITER_HEADS + h] = change.known->writes[WRITER_HEADS + h];
    for (int h = change.n_known; h < model->total_heads; h++) run_head(&plain, h);
    run.logits = affine(&plain, read_input(&plain, spec->n_layers, logits_reader(model)),
                        model->W_U, model->b_U, spec->d_vocab_out);
    return run;
}

Matrix64 plain_logits(const Model *model, const int32_t *tokens, int length, const bool *cut,
                      double *const *stand_ins) {
    PlainChange change = {.cut = cut, .stand_ins = stand_ins};
    return plain_run(&test_arena, model, tokens, length, change).logits;
}

double largest_difference(Matrix64 a, Matrix64 b) {
    double largest = 0;
    for (int i = 0; i < a.rows; i++)
        for (int j = 0; j < a.cols; j++) {
            double difference = fabs(AT(a, i, j) - AT(b, i, j));
            if (isnan(difference)) return NAN;
            largest = fmax(largest, difference);
        }
    return largest;
}
