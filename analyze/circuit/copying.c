#include "analyze/circuit/copying.h"

#include <math.h>

#include "analyze/linalg/eigen.h"

bool table_eigenvalues(Arena *arena, Factored m, Matrix64 around, Matrix64 *values, Error *err) {
    m.right = matrix_product(arena, m.right, around);
    return factored_eigenvalues(arena, m, values, err);
}

static bool score_heads(Arena *arena, const Model *model, double *scores, Error *err) {
    Folded folded;
    if (!fold_model(arena, model, false, &folded, err)) return false;
    Matrix64 around = matrix_product(arena, folded.W_U, folded.W_E), values;
    for (int h = 0; h < model->total_heads; h++) {
        if (!table_eigenvalues(arena, head_ov(&folded.heads[h]), around, &values, err))
            return false;
        scores[h] = positivity(values);
    }
    return true;
}

bool copying_scores(const Model *model, double *scores, Error *err) {
    for (int h = 0; h < model->total_heads; h++) scores[h] = NAN;
    if (model->spec.d_vocab != model->spec.d_vocab_out) return true;
    Arena scratch = {0};
    bool ok = score_heads(&scratch, model, scores, err);
    arena_free(&scratch);
    return ok;
}
