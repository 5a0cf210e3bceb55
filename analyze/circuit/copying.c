#include "analyze/circuit/copying.h"

#include <stdlib.h>
#include <string.h>

#include "analyze/linalg/eigen.h"
#include "analyze/linalg/vector.h"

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

/* a C b, where column i of a meets row row_of[i] of b, or row i without `row_of`. Only the columns
 * that meet a row take part. It is summed in parts, which depend on the sizes alone. */
enum { AT_ONCE = 256, MOST_PARTS = 16, LEAST_IN_PART = 2048 };
typedef struct {
    Matrix64 a, b, mean;
    const int *row_of;
    int in_part;
    Matrix64 sums[MOST_PARTS], centred[MOST_PARTS];
} Gram;

static Matrix64 row_met(const Gram *gram, int i) {
    int row = gram->row_of ? gram->row_of[i] : i;
    return row < 0 ? (Matrix64){0} : matrix_rows(gram->b, row, 1);
}

static void sum_part(void *context, int part, int thread) {
    const Gram *gram = context;
    int first = part * gram->in_part, left = gram->a.cols - first;
    (void)thread;
    for (int end = first + (left < gram->in_part ? left : gram->in_part); first < end;
         first += AT_ONCE) {
        Matrix64 right =
            matrix_rows(gram->centred[part], 0, end - first < AT_ONCE ? end - first : AT_ONCE);
        for (int i = 0; i < right.rows; i++) {
            Matrix64 row = row_met(gram, first + i);
            vectors()->mix(&AT(right, i, 0), 1, row.data ? row.data : gram->mean.data, -1,
                           gram->mean.data, right.cols);
        }
        multiply_add(gram->sums[part], matrix_cols(gram->a, first, right.rows), right);
    }
}

static Matrix64 centred_product(Arena *arena, Pool *pool, Gram gram, int count) {
    Arena scratch = {0};
    Matrix64 product = matrix_new(arena, gram.a.rows, gram.b.cols);
    gram.in_part = LEAST_IN_PART * (1 + gram.a.cols / (MOST_PARTS * LEAST_IN_PART));
    int n_parts = (gram.a.cols + gram.in_part - 1) / gram.in_part;
    gram.mean = matrix_new(&scratch, 1, gram.b.cols);
    for (int part = 0; part < n_parts; part++) {
        gram.sums[part] = matrix_padded(&scratch, gram.a.rows, gram.b.cols);
        gram.centred[part] = matrix_padded(&scratch, AT_ONCE, gram.b.cols);
    }
    arena->failed |= scratch.failed;
    for (int i = 0; !arena->failed && count > 0 && i < gram.a.cols; i++)
        matrix_add(gram.mean, row_met(&gram, i), 1.0 / count);
    if (!arena->failed) pool_run(pool, n_parts, sum_part, &gram);
    for (int part = 0; part < n_parts; part++) matrix_add(product, gram.sums[part], 1);
    arena_free(&scratch);
    return arena->failed ? (Matrix64){0} : product;
}

Matrix64 token_gram(Arena *arena, Pool *pool, Matrix64 W_E) {
    return centred_product(arena, pool, (Gram){.a = transposed(W_E), .b = W_E}, W_E.rows);
}

Matrix64 output_gram(Arena *arena, Pool *pool, const Model *model, Matrix64 W_U, Matrix64 W_E,
                     int *n_shared) {
    int *token_of = arena_new(arena, int, (size_t)W_U.cols);
    *n_shared = match_outputs(arena, model, token_of);
    return centred_product(arena, pool, (Gram){.a = W_U, .b = W_E, .row_of = token_of}, *n_shared);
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

/* The folded heads do the centring themselves, so W_U and W_E need only the final norm's gain. */
static bool score_heads(Arena *arena, const Model *model, Pool *pool, double *scores, Error *err) {
    const ModelSpec *spec = &model->spec;
    Folded folded;
    if (!fold_heads(arena, model, false, &folded, err)) return false;
    int n_shared;
    Matrix64 values,
        around =
            output_gram(arena, pool, model, matrix_of(model->W_U, spec->d_model, spec->d_vocab_out),
                        matrix_of(model->W_E, spec->d_vocab, spec->d_model), &n_shared);
    for (int d = 0; model->ln_final.w && d < around.rows; d++)
        matrix_scale(matrix_rows(around, d, 1), model->ln_final.w[d]);
    for (int h = 0; h < model->total_heads; h++) {
        if (!table_eigenvalues(arena, head_ov(&folded.heads[h]), around, &values, err))
            return false;
        scores[h] = positivity(values);
    }
    return true;
}

bool copying_scores(const Model *model, Pool *pool, double *scores, Error *err) {
    Arena scratch = {0};
    bool ok = model->total_heads == 0 || score_heads(&scratch, model, pool, scores, err);
    arena_free(&scratch);
    return ok;
}
