#include "analyze/circuit/fold.h"

static Matrix64 fold_writer(Arena *arena, Matrix64 W, bool centred) {
    if (!centred) return W;
    W = matrix_clone(arena, W);
    centre_rows(W);
    return W;
}

static Projection fold_reader(Arena *arena, const Norm *norm, bool centred, Matrix64 W,
                              const double *b) {
    Projection folded = {.W = centred || norm->w ? matrix_clone(arena, W) : W,
                         .b = matrix_new(arena, 1, W.cols)};
    if (arena->failed) return folded;
    if (b) matrix_copy(folded.b, matrix_of(b, 1, W.cols));
    if (norm->b) multiply_add(folded.b, matrix_of(norm->b, 1, W.rows), W);
    for (int d = 0; norm->w && d < W.rows; d++)
        matrix_scale(matrix_rows(folded.W, d, 1), norm->w[d]);
    if (centred) centre_rows(transposed(folded.W));
    return folded;
}

static FoldedHead fold_head(Arena *arena, const Folded *folded, const Norm *norm,
                            const Head *head) {
    const ModelSpec *spec = &folded->model->spec;
    const double *weights[] = {head->W_Q, head->W_K, head->W_V};
    const double *biases[] = {head->b_Q, head->b_K, head->b_V};
    Matrix64 W_O = matrix_of(head->W_O, spec->d_head, spec->d_model);
    FoldedHead result = {.W_O = fold_writer(arena, W_O, folded->centred)};
    for (int into = 0; into < READERS_PER_HEAD; into++) {
        Matrix64 W = matrix_of(weights[into], spec->d_model, spec->d_head);
        Projection *p = &result.into[into];
        *p = fold_reader(arena, norm, folded->centred, W, biases[into]);
        if (spec_positions_in_stream(spec))
            p->positions = matrix_product(arena, folded->W_pos, p->W);
        if (spec_positions_in_qk(spec) && into != INTO_V)
            p->positions =
                matrix_product(arena, matrix_of(folded->model->W_pos, spec->n_ctx, W.rows), W);
    }
    return result;
}

static const Norm NO_NORM = {0};

bool fold_heads(Arena *arena, const Model *model, bool raw, Folded *folded, Error *err) {
    const ModelSpec *spec = &model->spec;
    int width = spec->d_model;
    bool centred = !raw && spec_centres(spec);
    *folded = (Folded){.model = model,
                       .centred = centred,
                       .heads = arena_new(arena, FoldedHead, (size_t)model->total_heads)};
    if (spec_positions_in_stream(spec))
        folded->W_pos = fold_writer(arena, matrix_of(model->W_pos, spec->n_ctx, width), centred);
    for (int h = 0; folded->heads && h < model->total_heads; h++) {
        const Head *head = &model->heads[h];
        folded->heads[h] =
            fold_head(arena, folded, raw ? &NO_NORM : &model->layers[head->layer].ln1, head);
    }
    return arena_ok(arena, err);
}

bool fold_model(Arena *arena, const Model *model, bool raw, Folded *folded, Error *err) {
    const ModelSpec *spec = &model->spec;
    if (!fold_heads(arena, model, raw, folded, err)) return false;
    Projection unembed =
        fold_reader(arena, raw ? &NO_NORM : &model->ln_final, folded->centred,
                    matrix_of(model->W_U, spec->d_model, spec->d_vocab_out), model->b_U);
    folded->W_U = unembed.W;
    folded->b_U = unembed.b;
    folded->W_E =
        fold_writer(arena, matrix_of(model->W_E, spec->d_vocab, spec->d_model), folded->centred);
    folded->mean_token = matrix_new(arena, 1, spec->d_model);
    mean_of_rows(folded->mean_token, folded->W_E);
    return arena_ok(arena, err);
}

Factored composed_circuit(Arena *arena, const FoldedHead *early, const FoldedHead *late, int into) {
    Matrix64 passed = matrix_product(arena, early->W_O, late->into[into].W);
    Matrix64 reads = matrix_product(arena, early->into[INTO_V].W, passed);
    if (into == INTO_K) return (Factored){late->into[INTO_Q].W, transposed(reads)};
    return (Factored){reads, into == INTO_Q ? transposed(late->into[INTO_K].W) : late->W_O};
}

/* ---- Back into a flat array ---- */

/* Copies `from` into one of a new model's tensors, if it has that tensor. */
static void store(const double *tensor, Matrix64 from) {
    if (tensor) matrix_copy(matrix_of(tensor, from.rows, from.cols), from);
}

static void clear_norm(const Norm *norm, int width) {
    if (norm->w) matrix_fill(matrix_of(norm->w, 1, width), 1);
    if (norm->b) matrix_fill(matrix_of(norm->b, 1, width), 0);
}

static void store_folded(const Folded *folded, const Model *to) {
    bool fold_layers = !spec_positions_in_qk(&to->spec);
    store(to->W_E, folded->W_E);
    store(to->W_pos, folded->W_pos);
    store(to->W_U, folded->W_U);
    store(to->b_U, folded->b_U);
    clear_norm(&to->ln_final, to->spec.d_model);
    for (const Layer *layer = to->layers; layer < to->layers + to->spec.n_layers; layer++) {
        if (fold_layers) clear_norm(&layer->ln1, to->spec.d_model);
        if (folded->centred && layer->b_O) centre_rows(matrix_of(layer->b_O, 1, to->spec.d_model));
    }
    for (int h = 0; h < to->total_heads; h++) {
        const Head *head = &to->heads[h];
        const Projection *into = folded->heads[h].into;
        store(head->W_O, folded->heads[h].W_O);
        if (!fold_layers) continue;
        store(head->W_Q, into[INTO_Q].W);
        store(head->b_Q, into[INTO_Q].b);
        store(head->W_K, into[INTO_K].W);
        store(head->b_K, into[INTO_K].b);
        store(head->W_V, into[INTO_V].W);
        store(head->b_V, into[INTO_V].b);
    }
}

bool fold_weights(Arena *arena, const Layout *layout, const double *weights, Layout *folded_layout,
                  double **folded_weights, Error *err) {
    ModelSpec spec = layout->spec;
    if (spec.normalization == NORM_LAYERNORM) {
        spec.biases = true;
        if (!spec_positions_in_qk(&spec)) spec.normalization = NORM_LAYERNORM_PRE;
    }
    if (!layout_create(arena, &spec, folded_layout, err)) return false;
    double *result = *folded_weights = arena_new(arena, double, folded_layout->n_params);
    if (!arena_ok(arena, err)) return false;
    for (size_t t = 0; t < layout->n_tensors; t++) {
        const TensorInfo *from = &layout->tensors[t];
        const TensorInfo *to = layout_find(folded_layout, from->kind, from->layer);
        for (size_t i = 0; to && i < to->count; i++)
            result[to->offset + i] = weights[from->offset + i];
    }
    Arena scratch = {0};
    Model before, after;
    Folded folded;
    bool ok = model_create(&scratch, layout, weights, &before, err) &&
              model_create(&scratch, folded_layout, result, &after, err) &&
              fold_model(&scratch, &before, false, &folded, err);
    if (ok) store_folded(&folded, &after);
    arena_free(&scratch);
    return ok;
}
