/* From the real weights to the packed ones, and their gradient back. */
#include "common/base/portable_math.h"
#include "train/step/packed.h"

enum { PIECE = 32 };

/* Up to PIECE outputs of a linear map, or rows of an embedding, or heads' smearing. */
typedef struct {
    const TensorInfo *tensor;
    size_t at;        /* of its first weight in the flat array */
    int first, count; /* its rows in the packed matrix */

    /* A linear map's W[input, output] is at `at` + input * stride + output. */
    size_t stride;
    const TensorInfo *bias, *gain, *norm_bias; /* each NULL if absent */
    size_t bias_at;
    float *dgain, *dshift; /* [D]: this piece's share of the gradients of gain and norm_bias */
} Piece;

struct Packer {
    const Plan *plan;
    Piece *pieces;
    int n_pieces;
};

typedef struct {
    const Packer *packer;
    const float *weights;
    const Packed *packed; /* the weights' when packing, the gradient's when unpacking */
    float scale, *gradient;
} Job;

/* Linear maps */

static Linear linear_of(const Packed *packed, const Piece *piece) {
    const PackedLayer *layer = &packed->layers[piece->tensor->layer];
    TensorKind kind = piece->tensor->kind;
    Linear whole = kind == TENSOR_W_U   ? packed->unembed
                   : kind == TENSOR_W_O ? layer->out
                                        : layer->qkv;
    return (Linear){matrix_rows(whole.w, piece->first, piece->count),
                    matrix_rows(whole.b, piece->first, piece->count)};
}

/* The piece's rows of raw_qk, if it has any. */
static Matrix raw_of(const Packed *packed, const Piece *piece) {
    Matrix raw = packed->layers[piece->tensor->layer].raw_qk;
    bool reads_positions = piece->tensor->kind == TENSOR_W_Q || piece->tensor->kind == TENSOR_W_K;
    return raw.data && reads_positions ? matrix_rows(raw, piece->first, piece->count) : (Matrix){0};
}

static Fold fold_of(const Job *job, const Piece *piece, Matrix folded) {
    return (Fold){folded, job->weights + piece->at, piece->stride,
                  .gain = piece->gain ? job->weights + piece->gain->offset : NULL,
                  .shift = piece->norm_bias ? job->weights + piece->norm_bias->offset : NULL};
}

static void pack_linear(const Job *job, const Piece *piece) {
    const Kernels *kernels = job->packer->plan->kernels;
    Linear to = linear_of(job->packed, piece);
    float bias[PIECE] = {0};
    if (piece->bias)
        memcpy(bias, job->weights + piece->bias_at, (size_t)piece->count * sizeof *bias);
    Fold map = fold_of(job, piece, to.w);
    kernels->fold(&map, bias);
    for (int o = 0; o < piece->count; o++)
        for (int lane = 0; lane < TILE; lane++) to.b.data[o * TILE + lane] = bias[o];
    Matrix raw = raw_of(job->packed, piece);
    if (raw.data) kernels->fold(&(Fold){raw, map.w, .stride = map.stride}, bias);
}

static float sum_of_lanes(Matrix m, int row) {
    float sum = 0;
    for (int lane = 0; lane < TILE; lane++) sum += *matrix_at(m, row, lane);
    return sum;
}

/* db = db', and W also has the gradient of raw_qk. The norm's gradients sum over this piece's
 * outputs alone, and sum_norm_shares adds the pieces up. */
static void unpack_linear(const Job *job, const Piece *piece) {
    Linear from = linear_of(job->packed, piece);
    float dbias[PIECE] = {0}, *dw = job->gradient + piece->at;
    for (int o = 0; o < piece->count; o++) dbias[o] = sum_of_lanes(from.b, o) * job->scale;
    if (piece->bias)
        memcpy(job->gradient + piece->bias_at, dbias, (size_t)piece->count * sizeof *dbias);
    Fold map = fold_of(job, piece, from.w);
    job->packer->plan->kernels->unfold(
        &map, &(FoldGradient){job->scale, dbias, dw, piece->dgain, piece->dshift});
    Matrix draw = raw_of(job->packed, piece);
    for (int d = 0; d < draw.columns; d++, dw += piece->stride) {
        const float *column = matrix_at(draw, 0, d);
        for (int o = 0; o < piece->count; o++) dw[o] += column[o * TILE] * job->scale;
    }
}

/* A norm's readers are neighbouring pieces, and their shares are summed in that order. */
static void sum_norm_shares(const Packer *packer, float *gradient) {
    const TensorInfo *previous = NULL;
    for (const Piece *piece = packer->pieces; piece < packer->pieces + packer->n_pieces; piece++) {
        const TensorInfo *parts[] = {piece->gain, piece->norm_bias};
        const float *shares[] = {piece->dgain, piece->dshift};
        for (size_t i = 0; i < 2 && parts[i]; i++) {
            float *total = gradient + parts[i]->offset;
            if (piece->gain == previous)
                packer->plan->kernels->add_parts(total, total, shares[i], 1, 0, parts[i]->count);
            else
                memcpy(total, shares[i], parts[i]->count * sizeof *total);
        }
        previous = piece->gain;
    }
}

/* Embeddings. Under LayerNorm a row that enters the stream becomes x - mean(x). That map is
 * symmetric, so it is its own backward pass. */

static Matrix rows_of(const Packed *packed, const Piece *piece) {
    TensorKind kind = piece->tensor->kind;
    Matrix whole = kind == TENSOR_W_E     ? packed->embed
                   : kind == TENSOR_W_POS ? packed->positions
                                          : packed->layers[piece->tensor->layer].relative;
    return matrix_rows(whole, piece->first, piece->count);
}

/* False if there are none. Rows go four abreast, so that no sum waits for its last term. */
static bool means_to_remove(const Job *job, const Piece *piece, const float *rows,
                            float means[PIECE]) {
    const Plan *plan = job->packer->plan;
    bool in_stream = piece->tensor->kind == TENSOR_W_E || spec_positions_in_stream(&plan->spec);
    if (!plan->centred || !in_stream) return false;
    size_t width = piece->stride;
    for (int r = 0; r < piece->count; r += 4) {
        const float *row[4];
        double sum[4] = {0};
        for (int i = 0; i < 4; i++)
            row[i] = rows + (size_t)min_int(r + i, piece->count - 1) * width;
        for (size_t d = 0; d < width; d++)
            for (int i = 0; i < 4; i++) sum[i] += row[i][d];
        for (int i = 0; i < 4; i++) means[r + i] = (float)(sum[i] / (double)width);
    }
    return true;
}

/* to = from scale - shift, for as much of a tile as is `left`. Compilers vectorise a whole one. */
static inline void map_tile(float *restrict to, const float *restrict from, int left, float scale,
                            float shift) {
    if (left >= TILE)
        for (int i = 0; i < TILE; i++) to[i] = from[i] * scale - shift;
    else
        for (int i = 0; i < left; i++) to[i] = from[i] * scale - shift;
}

static void pack_rows(const Job *job, const Piece *piece) {
    Matrix to = rows_of(job->packed, piece);
    const float *rows = job->weights + piece->at;
    float means[PIECE] = {0};
    means_to_remove(job, piece, rows, means);
    for (int d = 0; d < to.columns; d += TILE)
        for (int r = 0; r < to.rows; r++)
            map_tile(matrix_at(to, r, d), rows + r * to.columns + d, to.columns - d, 1, means[r]);
}

static void copy_rows(float *rows, Matrix from, float scale, const float *shifts) {
    for (int d = 0; d < from.columns; d += TILE)
        for (int r = 0; r < from.rows; r++)
            map_tile(rows + r * from.columns + d, matrix_at(from, r, d), from.columns - d, scale,
                     shifts[r]);
}

/* The means are those of the scaled rows, so the rows are written twice. */
static void unpack_rows(const Job *job, const Piece *piece) {
    Matrix from = rows_of(job->packed, piece);
    float *rows = job->gradient + piece->at, means[PIECE] = {0};
    copy_rows(rows, from, job->scale, means);
    if (means_to_remove(job, piece, rows, means)) copy_rows(rows, from, job->scale, means);
}

/* Smearing: s = sigmoid(smear), so dsmear = s (1 - s) ds, where 1 - s = sigmoid(-smear). */

static double sigmoid(double x) {
    return 1 / (1 + portable_exp(-x));
}

static void pack_smear(const Job *job, const Piece *piece) {
    Matrix to = job->packed->layers[piece->tensor->layer].smear;
    for (int h = 0; h < piece->count; h++) {
        float s = (float)sigmoid(job->weights[piece->at + (size_t)h]);
        for (int lane = 0; lane < TILE; lane++) *matrix_at(to, piece->first + h, lane) = s;
    }
}

static void unpack_smear(const Job *job, const Piece *piece) {
    Matrix from = job->packed->layers[piece->tensor->layer].smear;
    for (int h = 0; h < piece->count; h++) {
        size_t at = piece->at + (size_t)h;
        float slope = (float)(sigmoid(job->weights[at]) * sigmoid(-job->weights[at]));
        job->gradient[at] = sum_of_lanes(from, piece->first + h) * slope * job->scale;
    }
}

/* The list of pieces */

static void run_piece(void *context, int item, int thread) {
    (void)thread;
    const Job *job = context;
    const Piece *piece = &job->packer->pieces[item];
    switch (piece->tensor->kind) {
    case TENSOR_W_E:
    case TENSOR_W_POS:
    case TENSOR_W_REL: (job->gradient ? unpack_rows : pack_rows)(job, piece); break;
    case TENSOR_SMEAR: (job->gradient ? unpack_smear : pack_smear)(job, piece); break;
    default: (job->gradient ? unpack_linear : pack_linear)(job, piece);
    }
}

void pack_weights(Packer *packer, Pool *pool, const float *weights, const Packed *packed) {
    pool_split(pool, packer->n_pieces, run_piece, &(Job){packer, weights, packed, 1, NULL});
}

void unpack_gradient(Packer *packer, Pool *pool, const float *weights, const Packed *dpacked,
                     float scale, float *gradient) {
    pool_split(pool, packer->n_pieces, run_piece,
               &(Job){packer, weights, dpacked, scale, gradient});
    sum_norm_shares(packer, gradient);
}

/* Cuts `whole`, whose rows start `step` weights apart, into pieces. With no list it counts. */
static void add_pieces(Packer *packer, Supply *supply, Piece whole, size_t step) {
    for (int done = 0; done < whole.count; done += PIECE) {
        Piece piece = whole;
        piece.at += (size_t)done * step;
        piece.bias_at += (size_t)done;
        piece.first += done;
        piece.count = min_int(PIECE, whole.count - done);
        if (piece.gain) {
            piece.dgain = supply_new(supply, float, piece.gain->count);
            piece.dshift = supply_new(supply, float, piece.gain->count);
        }
        if (packer->pieces) packer->pieces[packer->n_pieces] = piece;
        packer->n_pieces++;
    }
}

/* A tensor of `blocks` matrices [inputs, width], whose outputs start at row `first`. */
static void add_linear(Packer *packer, Supply *supply, const TensorInfo *t, TensorKind bias_kind,
                       int blocks, int first) {
    const Layout *layout = packer->plan->layout;
    Piece piece = {.tensor = t, .stride = t->shape[t->rank - 1]};
    piece.count = (int)piece.stride;
    piece.bias = layout_find(layout, bias_kind, t->layer);
    if (t->kind != TENSOR_W_O) {
        bool final = t->kind == TENSOR_W_U;
        piece.gain = layout_find(layout, final ? TENSOR_LN_FINAL_W : TENSOR_LN1_W, t->layer);
        piece.norm_bias = layout_find(layout, final ? TENSOR_LN_FINAL_B : TENSOR_LN1_B, t->layer);
    }
    for (int block = 0; block < blocks; block++) {
        piece.at = t->offset + (size_t)block * (t->count / (size_t)blocks);
        piece.bias_at = (piece.bias ? piece.bias->offset : 0) + (size_t)block * piece.stride;
        piece.first = first + block * piece.count;
        add_pieces(packer, supply, piece, 1);
    }
}

static void add_rows(Packer *packer, Supply *supply, const TensorInfo *t, size_t width) {
    Piece whole = {.tensor = t, .at = t->offset, .count = (int)(t->count / width), .stride = width};
    add_pieces(packer, supply, whole, width);
}

static void list_pieces(Packer *packer, Supply *supply) {
    const Layout *layout = packer->plan->layout;
    int H = layout->spec.n_heads, HE = packer->plan->HE;
    for (const TensorInfo *t = layout->tensors; t < layout->tensors + layout->n_tensors; t++) {
        switch (t->kind) {
        case TENSOR_W_E:
        case TENSOR_W_POS:
        case TENSOR_W_REL: add_rows(packer, supply, t, t->shape[t->rank - 1]); break;
        case TENSOR_SMEAR: add_rows(packer, supply, t, 1); break;
        case TENSOR_W_Q: add_linear(packer, supply, t, TENSOR_B_Q, H, 0); break;
        case TENSOR_W_K: add_linear(packer, supply, t, TENSOR_B_K, H, HE); break;
        case TENSOR_W_V: add_linear(packer, supply, t, TENSOR_B_V, H, 2 * HE); break;
        case TENSOR_W_O: add_linear(packer, supply, t, TENSOR_B_O, 1, 0); break;
        case TENSOR_W_U: add_linear(packer, supply, t, TENSOR_B_U, 1, 0); break;
        default: break; /* biases and norms go with their linear maps */
        }
    }
}

Packer *packer_create(const Plan *plan, Supply *supply) {
    Packer counted = {.plan = plan};
    list_pieces(&counted, &(Supply){0});
    Packer listed = {.plan = plan, .pieces = supply_new(supply, Piece, counted.n_pieces)};
    list_pieces(&listed, supply);
    Packer *packer = supply_new(supply, Packer, 1);
    if (packer) *packer = listed;
    return packer;
}
