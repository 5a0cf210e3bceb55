#include "analyze/model/readout.h"

/* Enough positions at once that reading W_U costs little beside multiplying by it. */
enum { MOST_POSITIONS = 132, LEAST_POSITIONS = 12, MOST_LOGITS = 100 << 16 };

Readout readout_new(Arena *arena, const Model *model, int max_length) {
    int room = MOST_LOGITS / model->spec.d_vocab_out;
    room = room > MOST_POSITIONS ? MOST_POSITIONS : room < LEAST_POSITIONS ? LEAST_POSITIONS : room;
    if (room > max_length) room = max_length;
    return (Readout){.model = model,
                     .positions = arena_new(arena, int, (size_t)room),
                     .gathered = matrix_new(arena, room, model->spec.d_model),
                     .logits = matrix_new(arena, room, model->spec.d_vocab_out)};
}

void readout_begin(Readout *readout, const double *normed, const int32_t *targets, int length) {
    readout->normed = normed;
    readout->targets = targets;
    readout->length = length;
    readout->count = 0;
}

const double *readout_at(Readout *readout, int position) {
    for (int i = 0; i < readout->count; i++)
        if (readout->positions[i] == position) return &AT(readout->logits, i, 0);
    Matrix64 normed = matrix_of(readout->normed, readout->length, readout->gathered.cols);
    readout->count = 0;
    for (int i = position; i < readout->length && readout->count < readout->logits.rows; i++) {
        if (i > position && readout->targets && readout->targets[i] < 0) continue;
        matrix_copy(matrix_rows(readout->gathered, readout->count, 1), matrix_rows(normed, i, 1));
        readout->positions[readout->count++] = i;
    }
    unembed(readout->model, readout->gathered.data, readout->count, readout->logits.data);
    return readout->logits.data;
}

void centre_and_gain(const Model *model, const Norm *norm, Matrix64 x) {
    for (int i = 0; i < x.rows; i++)
        norm_linear(model, norm, &AT(x, i, 0), &(double){1}, 1, &AT(x, i, 0));
}

Matrix64 heads_through(Arena *arena, Pool *pool, const Model *model, int first, int count,
                       const Norm *norm, Matrix64 W) {
    int d_head = model->spec.d_head, d_model = model->spec.d_model;
    Matrix64 W_O = matrix_new(arena, count * d_head, d_model);
    Matrix64 through = matrix_new(arena, count * d_head, W.cols);
    if (arena->failed) return through;
    for (int h = 0; h < count; h++)
        matrix_copy(matrix_rows(W_O, h * d_head, d_head),
                    matrix_of(model->heads[first + h].W_O, d_head, d_model));
    centre_and_gain(model, norm, W_O);
    multiply_on(pool, through, W_O, W);
    return through;
}
