#include "analyze/circuit/copying.h"

#include <stdlib.h>
#include <string.h>

#include "analyze/linalg/eigen.h"

bool table_eigenvalues(Arena *arena, Factored m, Matrix64 around, Matrix64 *values, Error *err) {
    m.right = matrix_product(arena, m.right, around);
    return factored_eigenvalues(arena, m, values, err);
}

typedef struct {
    const char *name;
    int token;
} Named;

static int by_name(const void *left, const void *right) {
    return strcmp(((const Named *)left)->name, ((const Named *)right)->name);
}

/* Fills token_of[d_vocab_out] with the input token that each output is, or -1, and returns how many
 * have one. Outputs with names go by those. Others go by id, unless they are so few that they are
 * likelier a classifier's classes. */
static int match_outputs(Arena *arena, const Model *model, int *token_of) {
    int n_tokens = model->spec.d_vocab, n_outputs = model->spec.d_vocab_out, count = 0;
    Named *tokens = model->output_names ? arena_new(arena, Named, (size_t)n_tokens) : NULL;
    for (int t = 0; tokens && t < n_tokens; t++)
        tokens[t] = (Named){model_token_name(arena, model, t), t};
    if (arena->failed) return 0;
    if (tokens) qsort(tokens, (size_t)n_tokens, sizeof *tokens, by_name);
    for (int o = 0; o < n_outputs; o++) {
        if (tokens) {
            const Named *found = bsearch(&(Named){model->output_names[o], 0}, tokens,
                                         (size_t)n_tokens, sizeof *tokens, by_name);
            token_of[o] = found ? found->token : -1;
        } else {
            token_of[o] = o < n_tokens && 2 * n_outputs > n_tokens ? o : -1;
        }
        count += token_of[o] >= 0;
    }
    return count;
}

/* a C b, a block at a time, so that a large vocabulary is not copied. Column i of a meets row
 * row_of[i] of b, or row i without `row_of`. Only the `count` columns that meet a row take part. */
static Matrix64 centred_product(Arena *arena, Matrix64 a, Matrix64 b, const int *row_of,
                                int count) {
    enum { AT_ONCE = 256 };
    Matrix64 product = matrix_new(arena, a.rows, b.cols), mean = matrix_new(arena, 1, a.rows);
    Matrix64 left = matrix_new(arena, AT_ONCE, a.rows), right = matrix_new(arena, AT_ONCE, b.cols);
    if (arena->failed) return (Matrix64){0};
    for (int i = 0; i < a.cols; i++)
        if (!row_of || row_of[i] >= 0)
            matrix_add(mean, matrix_rows(transposed(a), i, 1), 1.0 / count);
    for (int i = 0, held = 0; i < a.cols; i++) {
        if (!row_of || row_of[i] >= 0) {
            matrix_copy(matrix_rows(left, held, 1), matrix_rows(transposed(a), i, 1));
            matrix_copy(matrix_rows(right, held++, 1), matrix_rows(b, row_of ? row_of[i] : i, 1));
        }
        if (held < AT_ONCE && i + 1 < a.cols) continue;
        matrix_add(matrix_rows(left, 0, held), mean, -1);
        multiply_add(product, transposed(matrix_rows(left, 0, held)), matrix_rows(right, 0, held));
        held = 0;
    }
    return product;
}

Matrix64 token_gram(Arena *arena, const Folded *folded) {
    return centred_product(arena, transposed(folded->W_E), folded->W_E, NULL, folded->W_E.rows);
}

Matrix64 output_gram(Arena *arena, const Folded *folded, int *n_shared) {
    int *token_of = arena_new(arena, int, (size_t)folded->W_U.cols);
    *n_shared = match_outputs(arena, folded->model, token_of);
    return centred_product(arena, folded->W_U, folded->W_E, token_of, *n_shared);
}

void note_copied_tokens(Arena *arena, const Model *model, Findings *out) {
    const ModelSpec *spec = &model->spec;
    int count = match_outputs(arena, model, arena_new(arena, int, (size_t)spec->d_vocab_out));
    if (model->total_heads == 0 || (count == spec->d_vocab && count == spec->d_vocab_out)) return;
    if (count >= 2)
        findings_note(out, "Copying is scored on the %d tokens that are both inputs and outputs%s.",
                      count, model->output_names ? "" : ", taking equal ids for the same token");
    else
        findings_note(out, "There is no copying score: %s.",
                      model->output_names || count
                          ? "fewer than two of the outputs are input tokens"
                          : "the outputs have no names, and are at most half as many as the "
                            "tokens, so they are taken for classes");
}

static bool score_heads(Arena *arena, const Model *model, double *scores, Error *err) {
    Folded folded;
    if (!fold_model(arena, model, false, &folded, err)) return false;
    int n_shared;
    Matrix64 around = output_gram(arena, &folded, &n_shared), values;
    for (int h = 0; h < model->total_heads; h++) {
        if (!table_eigenvalues(arena, head_ov(&folded.heads[h]), around, &values, err))
            return false;
        scores[h] = positivity(values);
    }
    return true;
}

bool copying_scores(const Model *model, double *scores, Error *err) {
    Arena scratch = {0};
    bool ok = score_heads(&scratch, model, scores, err);
    arena_free(&scratch);
    return ok;
}
