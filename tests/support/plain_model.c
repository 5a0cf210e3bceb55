#include "tests/support/plain_model.h"

#include <math.h>

typedef struct {
    const Model *model;
    int length;
    const bool *cut;
    double *const *stand_ins;
    Matrix64 *writes;
} Plain;

static Matrix64 zeros(int rows, int cols) {
    Matrix64 m = matrix_new(&test_arena, rows, cols);
    require(m.data, "out of memory");
    return m;
}

static bool is_cut(const Plain *plain, int writer, int reader) {
    return plain->cut && plain->cut[reader * count_writers(plain->model) + writer];
}

static double heard(const Plain *plain, int writer, int reader, int i, int d) {
    int at = i * plain->model->spec.d_model + d;
    return is_cut(plain, writer, reader) ? plain->stand_ins[writer][at]
                                         : plain->writes[writer].data[at];
}

static void apply_norm(const ModelSpec *spec, const Norm *norm, double *x) {
    if (spec->normalization == NORM_NONE) return;
    double mean = 0, variance = 0, epsilon = spec->norm_epsilon > 0 ? spec->norm_epsilon : 1e-5;
    for (int d = 0; spec->normalization != NORM_RMS && d < spec->d_model; d++)
        mean += x[d] / spec->d_model;
    for (int d = 0; d < spec->d_model; d++) variance += pow(x[d] - mean, 2) / spec->d_model;
    for (int d = 0; d < spec->d_model; d++)
        x[d] = (x[d] - mean) / sqrt(variance + epsilon) * (norm->w ? norm->w[d] : 1) +
               (norm->b ? norm->b[d] : 0);
}

static Matrix64 read_input(const Plain *plain, int depth, int reader) {
    const Model *model = plain->model;
    const ModelSpec *spec = &model->spec;
    bool is_query_or_key = depth < spec->n_layers && reader % 3 != INTO_V;
    Matrix64 x = zeros(plain->length, spec->d_model);
    for (int i = 0; i < x.rows; i++) {
        for (int d = 0; d < x.cols; d++) {
            for (int w = 0; w < WRITER_HEADS + depth * spec->n_heads; w++)
                if (w != WRITER_POSITIONS || spec->positions == POSITIONS_LEARNED)
                    AT(x, i, d) += heard(plain, w, reader, i, d);
            for (int l = 0; spec->biases && l < depth; l++) AT(x, i, d) += model->layers[l].b_O[d];
        }
        apply_norm(spec, depth < spec->n_layers ? &model->layers[depth].ln1 : &model->ln_final,
                   &AT(x, i, 0));
        for (int d = 0; spec->positions == POSITIONS_SHORTFORMER && is_query_or_key && d < x.cols;
             d++)
            AT(x, i, d) += heard(plain, WRITER_POSITIONS, reader, i, d);
    }
    return x;
}

static Matrix64 affine(Matrix64 x, const double *W, const double *b, int width) {
    Matrix64 y = zeros(x.rows, width);
    for (int i = 0; i < x.rows; i++)
        for (int e = 0; e < width; e++) {
            AT(y, i, e) = b ? b[e] : 0;
            for (int d = 0; d < x.cols; d++) AT(y, i, e) += AT(x, i, d) * W[d * width + e];
        }
    return y;
}

static void turn(const ModelSpec *spec, Matrix64 x) {
    double base = spec->rotary_base > 0 ? spec->rotary_base : 10000;
    for (int i = 0, half = x.cols / 2; i < x.rows; i++)
        for (int j = 0; j < half; j++) {
            double angle = i / pow(base, 2.0 * j / x.cols), a = AT(x, i, j), b = AT(x, i, j + half);
            AT(x, i, j) = a * cos(angle) - b * sin(angle);
            AT(x, i, j + half) = a * sin(angle) + b * cos(angle);
        }
}

static Matrix64 attend(const ModelSpec *spec, Mask mask, Matrix64 q, Matrix64 k, Matrix64 v,
                       const double *W_rel) {
    double scale = spec->attention_scale > 0 ? spec->attention_scale : sqrt(spec->d_head);
    Matrix64 z = zeros(v.rows, v.cols);
    for (int i = 0; i < z.rows; i++) {
        double total = 0;
        for (int j = 0; j < z.rows; j++) {
            if (z.rows > 1 && !mask_shows(mask, i, j)) continue;
            double score = 0;
            for (int e = 0; e < z.cols; e++)
                score += AT(q, i, e) * (AT(k, j, e) + (W_rel ? W_rel[(i - j) * z.cols + e] : 0));
            double weight = exp(score / scale);
            total += weight;
            for (int e = 0; e < z.cols; e++) AT(z, i, e) += weight * AT(v, j, e);
        }
        for (int e = 0; e < z.cols; e++) AT(z, i, e) /= total;
    }
    return z;
}

static Matrix64 head_result(const Plain *plain, int h) {
    const ModelSpec *spec = &plain->model->spec;
    const Head *head = &plain->model->heads[h];
    Matrix64 q =
        affine(read_input(plain, head->layer, 3 * h + INTO_Q), head->W_Q, head->b_Q, spec->d_head);
    Matrix64 k =
        affine(read_input(plain, head->layer, 3 * h + INTO_K), head->W_K, head->b_K, spec->d_head);
    Matrix64 v =
        affine(read_input(plain, head->layer, 3 * h + INTO_V), head->W_V, head->b_V, spec->d_head);
    for (int j = k.rows - 1; spec->smeared_keys && j > 0; j--) {
        double own = 1 / (1 + exp(-*head->smear));
        for (int e = 0; e < k.cols; e++)
            AT(k, j, e) = own * AT(k, j, e) + (1 - own) * AT(k, j - 1, e);
    }
    bool keys_are_placed = !is_cut(plain, WRITER_POSITIONS, 3 * h + INTO_K);
    if (spec->positions == POSITIONS_ROTARY && !is_cut(plain, WRITER_POSITIONS, 3 * h + INTO_Q))
        turn(spec, q);
    if (spec->positions == POSITIONS_ROTARY && keys_are_placed) turn(spec, k);
    return affine(attend(spec, plain->model->masks[head->layer], q, k, v,
                         keys_are_placed ? head->W_rel : NULL),
                  head->W_O, NULL, spec->d_model);
}

Matrix64 plain_logits(const Model *model, const int32_t *tokens, int length, const bool *cut,
                      double *const *stand_ins) {
    const ModelSpec *spec = &model->spec;
    Matrix64 *writes = arena_new(&test_arena, Matrix64, (size_t)count_writers(model));
    require(writes, "out of memory");
    Plain plain = {model, length, cut, stand_ins, writes};
    writes[WRITER_TOKENS] = zeros(length, spec->d_model);
    writes[WRITER_POSITIONS] = matrix_of(model->W_pos, length, spec->d_model);
    for (int i = 0; i < length; i++)
        for (int d = 0; d < spec->d_model; d++)
            AT(writes[WRITER_TOKENS], i, d) = model->W_E[tokens[i] * spec->d_model + d];
    for (int h = 0; h < model->total_heads; h++) writes[WRITER_HEADS + h] = head_result(&plain, h);
    return affine(read_input(&plain, spec->n_layers, logits_reader(model)), model->W_U, model->b_U,
                  spec->d_vocab_out);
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
