#include "tests/zoo/weights.h"

#include <math.h>
#include <string.h>

#include "analyze/linalg/eigen.h"

static Matrix64 zeros(int rows, int cols) {
    return matrix_of(zoo_new(double, rows *cols), rows, cols);
}

static Matrix64 times(Matrix64 x, Matrix64 y) {
    Matrix64 z = zeros(x.rows, y.cols);
    for (int i = 0; i < z.rows; i++)
        for (int j = 0; j < z.cols; j++)
            for (int k = 0; k < x.cols; k++) AT(z, i, j) += AT(x, i, k) * AT(y, k, j);
    return z;
}

static Matrix64 centred(const Model *model, Matrix64 x) {
    x = matrix_clone(&zoo_arena, x);
    if (model->spec.normalization != NORM_NONE && model->spec.normalization != NORM_RMS)
        centre_rows(x);
    return x;
}

/* Through the norm before layer `depth`, less its scale and its bias, and then W. */
static Matrix64 read_by(const Model *model, int depth, Matrix64 x, const double *W, int width) {
    const double *gain = norm_at(model, depth)->w;
    x = centred(model, x);
    for (int i = 0; gain && i < x.rows; i++)
        for (int d = 0; d < x.cols; d++) AT(x, i, d) *= gain[d];
    return times(x, matrix_of(W, x.cols, width));
}

static Matrix64 projected(const Model *model, int h, int into, Matrix64 x) {
    const Head *head = &model->heads[h];
    const double *W[] = {head->W_Q, head->W_K, head->W_V};
    return read_by(model, head->layer, x, W[into], model->spec.d_head);
}

static Matrix64 moved(const Model *model, int h, Matrix64 x) {
    return centred(model, times(projected(model, h, INTO_V, x),
                                matrix_of(model->heads[h].W_O, model->spec.d_head, x.cols)));
}

static Matrix64 embeddings(const Model *model) {
    return matrix_of(model->W_E, model->spec.d_vocab, model->spec.d_model);
}

/* ---- Tables ---- */

int token_of_output(const Model *model, int output) {
    const ModelSpec *spec = &model->spec;
    if (!model->output_names)
        return output < spec->d_vocab && 2 * spec->d_vocab_out > spec->d_vocab ? output : -1;
    for (int t = 0; t < spec->d_vocab; t++)
        if (strcmp(model_token_name(&zoo_arena, model, t), model->output_names[output]) == 0)
            return t;
    return -1;
}

int count_shared_tokens(const Model *model) {
    int count = 0;
    for (int o = 0; o < model->spec.d_vocab_out; o++) count += token_of_output(model, o) >= 0;
    return count;
}

double copying_of(const Model *model, int head) {
    int count = 0, *outputs = zoo_new(int, model->spec.d_vocab_out);
    for (int o = 0; o < model->spec.d_vocab_out; o++)
        if (token_of_output(model, o) >= 0) outputs[count++] = o;
    if (count < 2) return NAN;
    Matrix64 ov = read_by(model, model->spec.n_layers, moved(model, head, embeddings(model)),
                          model->W_U, model->spec.d_vocab_out);
    Matrix64 shared = zeros(count, count), values;
    for (int i = 0; i < count; i++)
        for (int j = 0, token = token_of_output(model, outputs[i]); j < count; j++)
            AT(shared, i, j) = AT(ov, token, outputs[j]);
    centre_rows(shared);
    assert_ok(eigenvalues(&zoo_arena, shared, &values, &test_error));
    double real = 0, moduli = 0;
    for (int i = 0; i < count; i++) {
        real += AT(values, i, 0);
        moduli += hypot(AT(values, i, 0), AT(values, i, 1));
    }
    return real / moduli;
}

double composition_of(const Model *model, int early, int late, int into) {
    Matrix64 identity = matrix_identity(&zoo_arena, model->spec.d_model);
    Matrix64 writes = moved(model, early, identity);
    Matrix64 reads = into == INTO_V ? moved(model, late, identity)
                                    : times(projected(model, late, into, identity),
                                            transposed(projected(model, late, 1 - into, identity)));
    return matrix_norm(times(writes, reads)) / matrix_norm(writes) / matrix_norm(reads);
}

static int peak_of(Matrix64 table, int row) {
    int peak = 0;
    for (int j = 0; j < table.cols; j++)
        if (AT(table, row, j) > AT(table, row, peak)) peak = j;
    return peak;
}

double composed_diagonal(const Model *model, int early, int late) {
    Matrix64 keys = projected(model, late, INTO_K, moved(model, early, embeddings(model)));
    Matrix64 qk = times(projected(model, late, INTO_Q, embeddings(model)), transposed(keys));
    double count = 0;
    for (int t = 0; t < qk.rows; t++) count += peak_of(qk, t) == t;
    return count / qk.rows;
}

/* The head alone, on a row of mean tokens. A vast epsilon, with gains to match, makes the norm's
 * scale 1. */
double position_peaks(const Model *model, int head, int lag) {
    static const double VAST = 1e8;
    int n = model->spec.n_ctx, width = model->spec.d_model;
    Matrix64 mean = zeros(1, width), gain = zeros(1, width);
    Head only = model->heads[head];
    Layer layer = model->layers[only.layer];
    mean_of_rows(mean, embeddings(model));
    for (int d = 0; d < width; d++) gain.data[d] = VAST * (layer.ln1.w ? layer.ln1.w[d] : 1);
    layer.ln1.w = gain.data;
    Model alone = *model;
    alone.W_E = mean.data;
    alone.masks += only.layer;
    only.layer = 0;
    alone.heads = &only;
    alone.layers = &layer;
    alone.total_heads = alone.spec.n_layers = alone.spec.n_heads = 1;
    alone.spec.norm_epsilon = VAST * VAST;
    Matrix64 pattern =
        *plain_run(&zoo_arena, &alone, zoo_new(int32_t, n), n, (PlainChange){0}).patterns;
    double count = 0;
    for (int d = 1; d < n; d++) count += peak_of(pattern, d) == d - lag;
    return count / (n - 1);
}

/* ---- Skip-trigrams ---- */

struct Context {
    const Model *model;
    double *counts; /* [d_vocab]: before a scored position, on average */
    int opener;     /* a token that starts every row and is nowhere else, or -1 */
    Matrix64 mean_position;
    double position_variance;
    Matrix64 *inputs; /* [n_heads, 3], each [d_vocab, d_head] */
};

static void count_background(const Witness *w, Context *context) {
    enum { ROWS_TO_KNOW_AN_OPENER = 20 };
    const ModelSpec *spec = &w->model->spec;
    double destinations = 0;
    context->opener = w->n_rows >= ROWS_TO_KNOW_AN_OPENER ? w->rows->sequence.tokens[0] : -1;
    for (const Row *row = w->rows; row < w->rows + w->n_rows; row++)
        for (int d = 0; d < w->length; d++) {
            if ((row->sequence.tokens[d] == context->opener) != (d == 0)) context->opener = -1;
            if (d == 0 || row->sequence.targets[d] == UNSCORED) continue;
            for (int s = 0; s < d; s++) context->counts[row->sequence.tokens[s]]++;
            destinations++;
        }
    for (int t = 0; t < spec->d_vocab; t++)
        context->counts[t] = destinations > 0 ? context->counts[t] / destinations
                                              : spec->n_ctx / 2.0 / spec->d_vocab;
}

/* Positions, though averaged away, still add their variance to what a norm divides by. */
static double scale_of(const Context *context, Matrix64 x) {
    if (context->model->spec.normalization == NORM_NONE) return 1;
    double norm = matrix_norm(centred(context->model, x));
    return sqrt(norm * norm / x.cols + 1e-5 + context->position_variance);
}

static Matrix64 normed_times(const Model *model, int depth, Matrix64 x, double scale,
                             const double *W, const double *b, int width) {
    Matrix64 y = read_by(model, depth, x, W, width);
    const double *shift = norm_at(model, depth)->b;
    matrix_scale(y, 1 / scale);
    if (shift) matrix_add(y, times(matrix_of(shift, 1, x.cols), matrix_of(W, x.cols, width)), 1);
    if (b) matrix_add(y, matrix_of(b, 1, width), 1);
    return y;
}

static Matrix64 stream_of(const Model *model, int token, Matrix64 position) {
    Matrix64 x = matrix_clone(&zoo_arena, matrix_rows(embeddings(model), token, 1));
    if (model->spec.positions == POSITIONS_LEARNED) matrix_add(x, position, 1);
    return x;
}

static Matrix64 average_inputs(const Context *context, const Head *head, int into) {
    const Model *model = context->model;
    const double *W[] = {head->W_Q, head->W_K, head->W_V}, *b[] = {head->b_Q, head->b_K, head->b_V};
    Matrix64 all = zeros(model->spec.d_vocab, model->spec.d_head), mean = context->mean_position;
    for (int t = 0; t < all.rows; t++) {
        Matrix64 at = t == context->opener ? matrix_of(model->W_pos, 1, mean.cols) : mean;
        Matrix64 y =
            normed_times(model, 0, stream_of(model, t, at),
                         scale_of(context, stream_of(model, t, mean)), W[into], b[into], all.cols);
        if (model->spec.positions == POSITIONS_SHORTFORMER && into != INTO_V)
            matrix_add(y, times(at, matrix_of(W[into], mean.cols, all.cols)), 1);
        matrix_copy(matrix_rows(all, t, 1), y);
    }
    return all;
}

/* Turns keys back by the mean rotation over the pairs of a destination and a source. */
static Matrix64 mean_turn(const ModelSpec *spec) {
    int half = spec->d_head / 2, n = spec->n_ctx;
    Matrix64 turn = zeros(spec->d_head, spec->d_head);
    for (int j = 0; j < half; j++)
        for (int d = 0; d < n; d++)
            for (int s = 0; s <= d; s++) {
                double angle = (s - d) / pow(10000, (double)j / half), share = 2.0 / n / (n + 1);
                AT(turn, j, j) = AT(turn, j + half, j + half) += share * cos(angle);
                AT(turn, j + half, j) = -(AT(turn, j, j + half) += share * sin(angle));
            }
    return turn;
}

const Context *average_context(const Witness *w) {
    const Model *model = w->model;
    const ModelSpec *spec = &model->spec;
    Context *context = zoo_new(Context, 1);
    *context =
        (Context){model, zoo_new(double, spec->d_vocab), .mean_position = zeros(1, spec->d_model),
                  .inputs = zoo_new(Matrix64, 3 * spec->n_heads)};
    count_background(w, context);
    Matrix64 W_pos = matrix_of(model->W_pos, spec->n_ctx, spec->d_model);
    if (model->W_pos) mean_of_rows(context->mean_position, W_pos);
    if (spec->positions == POSITIONS_LEARNED) {
        W_pos = centred(model, W_pos);
        centre_rows(transposed(W_pos));
        context->position_variance = pow(matrix_norm(W_pos), 2) / W_pos.rows / W_pos.cols;
    }
    for (int h = 0; h < spec->n_heads; h++) {
        Matrix64 *inputs = &context->inputs[3 * h];
        for (int into = 0; into < 3; into++)
            inputs[into] = average_inputs(context, &model->heads[h], into);
        if (spec->positions == POSITIONS_ROTARY)
            inputs[INTO_K] = times(inputs[INTO_K], mean_turn(spec));
        if (spec->smeared_keys)
            matrix_scale(inputs[INTO_K], 1 / (1 + exp(-*model->heads[h].smear)));
    }
    return context;
}

static Matrix64 logits_with(const Context *context, int source, int copies, int destination) {
    const Model *model = context->model;
    const ModelSpec *spec = &model->spec;
    Matrix64 x = stream_of(model, destination, context->mean_position);
    if (spec->biases) matrix_add(x, matrix_of(model->layers->b_O, 1, x.cols), 1);
    for (int h = 0; h < spec->n_heads; h++) {
        const Matrix64 *inputs = &context->inputs[3 * h];
        Matrix64 scores =
            times(matrix_rows(inputs[INTO_Q], destination, 1), transposed(inputs[INTO_K]));
        for (int t = 0; t < scores.cols; t++)
            scores.data[t] = scores.data[t] / sqrt(spec->d_head) +
                             log((t == source ? copies : context->counts[t]) + (t == destination));
        double first = log_probability(scores, 0, destination) - scores.data[destination];
        for (int t = 0; t < scores.cols; t++) scores.data[t] = exp(scores.data[t] + first);
        matrix_add(x,
                   times(times(scores, inputs[INTO_V]),
                         matrix_of(model->heads[h].W_O, spec->d_head, x.cols)),
                   1);
    }
    return normed_times(model, spec->n_layers, x, scale_of(context, x), model->W_U, model->b_U,
                        spec->d_vocab_out);
}

void trigram_changes(const Context *context, int source, int destination, double *changes) {
    memset(changes, 0, sizeof *changes * (size_t)context->model->spec.d_vocab_out);
    for (int copies = 0; source != context->opener && copies < 2; copies++) {
        Matrix64 logits = logits_with(context, source, copies, destination);
        double offset = log_probability(logits, 0, 0) - logits.data[0];
        for (int o = 0; o < logits.cols; o++)
            changes[o] += (copies ? 1 : -1) * exp(logits.data[o] + offset);
    }
}
