#include "analyze/measure/last_head.h"

#include "analyze/linalg/vector.h"

bool last_heads_pay(const Subject *subject) {
    enum { LEAST_UNEMBEDDING = 1 << 14 };
    const ModelSpec *spec = &subject->model.spec;
    const Data *data = &subject->data;
    return 2 * spec->d_head <= spec->d_model &&
           (double)spec->d_model * spec->d_vocab_out >= LEAST_UNEMBEDDING && data->n_rows > 1 &&
           (double)data->n_rows * data->max_length >= 2 * spec->d_head;
}

int last_head_of(const Model *model, const bool *cut) {
    int count = 0, writer = 0;
    for (size_t i = 0; i < edge_set_size(model); i++) count += cut[i];
    while (writer < count_writers(model) &&
           !cut[edge_place(model, (Edge){writer, logits_reader(model)})])
        writer++;
    int head = writer - WRITER_HEADS;
    bool is_head = head >= 0 && head < model->total_heads;
    return count == 1 && is_head && model->heads[head].layer + 1 == model->spec.n_layers ? head
                                                                                         : -1;
}

bool last_heads_create(Arena *arena, const StandIns *stand_ins, LastHeads *last, Error *err) {
    const Subject *subject = stand_ins->subject;
    const Model *model = &subject->model;
    int n_heads = model->spec.n_heads;
    *last = (LastHeads){
        stand_ins,
        heads_to_logits(arena, subject->pool, model, model->total_heads - n_heads, n_heads),
        arena_new(arena, double, (size_t)model->spec.d_vocab_out)};
    if (!arena_ok(arena, err)) return false;
    if (model->ln_final.b)
        unembed(model, model->ln_final.b, 1, last->constant);
    else
        add_bias(last->constant, model->b_U, 1, model->spec.d_vocab_out);
    return true;
}

LastHeadScratch last_head_scratch(Arena *arena, const Model *model, int n_positions) {
    return (LastHeadScratch){matrix_new(arena, n_positions, model->spec.d_head),
                             matrix_new(arena, n_positions, model->spec.d_model),
                             arena_new(arena, double, (size_t)n_positions)};
}

void last_head_begin(const LastHeads *last, int head, const Visit *visit, LastHeadScratch *scratch,
                     Matrix64 logits) {
    const Model *model = &last->stand_ins->subject->model;
    const Residual *resid = &visit->cache->resids[model->spec.n_layers];
    const int *positions = visit->readout->positions;
    Matrix64 change = matrix_rows(scratch->change, 0, logits.rows);
    Matrix64 x = matrix_rows(scratch->x, 0, logits.rows);
    for (int k = 0; k < x.rows; k++) {
        ptrdiff_t at = positions[k];
        vectors()->mix(&AT(change, k, 0), 1, last->stand_ins->fixed_z[head] + at * change.cols, -1,
                       visit->cache->heads[head].z + at * change.cols, change.cols);
        matrix_copy(matrix_rows(x, k, 1), matrix_of(resid->x + at * x.cols, 1, x.cols));
    }
    multiply_add(x, change, matrix_of(model->heads[head].W_O, change.cols, x.cols));
    norm_scale(model, x.data, x.rows, scratch->kept);
    for (int k = 0; k < x.rows; k++) {
        matrix_scale(matrix_rows(change, k, 1), 1 / scratch->kept[k]);
        scratch->kept[k] = resid->scale[positions[k]] / scratch->kept[k];
    }
    multiply(logits, change,
             matrix_rows(last->through, head % model->spec.n_heads * change.cols, change.cols));
}

const double *last_head_logits(const LastHeads *last, const Readout *intact,
                               const LastHeadScratch *scratch, Matrix64 logits, int k) {
    double *row = &AT(logits, k, 0), kept = scratch->kept[k];
    vectors()->mix(row, 1, row, kept, &AT(intact->logits, k, 0), logits.cols);
    vectors()->mix(row, 1, row, 1 - kept, last->constant, logits.cols);
    return row;
}
