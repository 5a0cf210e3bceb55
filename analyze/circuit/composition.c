#include "analyze/circuit/composition.h"

#include <math.h>

#include "analyze/linalg/triangular.h"
#include "common/base/random.h"

enum { NULL_CIRCUITS = 32 }; /* writers, and as many readers: every pair is a sample */

/* A matrix of d_head rows and norm 1 that can stand for m as the left factor of a product whose
 * norm is wanted. It is NaN if m is zero. */
static Matrix64 unit_writer(Arena *arena, Factored m) {
    Matrix64 small = matrix_product(arena, triangular_factor(arena, m.left), m.right);
    matrix_scale(small, 1 / matrix_norm(small));
    return small;
}

static Matrix64 unit_reader(Arena *arena, Factored m) {
    return matrix_clone(arena, transposed(unit_writer(arena, factored_transposed(m))));
}

static double score(Matrix64 product, Matrix64 writer, Matrix64 reader) {
    multiply(product, writer, reader);
    return matrix_norm(product);
}

bool composition_scores(Arena *arena, const Folded *folded, Matrix64 *scores, Error *err) {
    const Model *model = folded->model;
    int n = model->total_heads;
    for (int into = 0; into < READERS_PER_HEAD; into++) scores[into] = matrix_new(arena, n, n);
    Matrix64 *writers = arena_new(arena, Matrix64, (size_t)n);
    for (int h = 0; writers && h < n; h++)
        writers[h] = unit_writer(arena, head_ov(&folded->heads[h]));
    for (int late = model->spec.n_heads; late < n && !arena->failed; late++) {
        Factored qk = head_qk(&folded->heads[late]);
        Factored reads[] = {qk, factored_transposed(qk), head_ov(&folded->heads[late])};
        for (int into = 0; into < READERS_PER_HEAD; into++) {
            Matrix64 reader = unit_reader(arena, reads[into]);
            Matrix64 product = matrix_new(arena, reader.cols, reader.cols);
            for (int early = 0; model->heads[early].layer < model->heads[late].layer; early++)
                AT(scores[into], early, late) = score(product, writers[early], reader);
        }
    }
    return arena_ok(arena, err);
}

static Factored random_circuit(Arena *arena, const ModelSpec *spec, bool centred, int index) {
    Random random = random_stream(0, RANDOM_ANALYSIS, 0, (uint64_t)index);
    Matrix64 both = matrix_new(arena, 2 * spec->d_head, spec->d_model);
    if (!both.data) return (Factored){0};
    for (int i = 0; i < both.rows; i++)
        for (int j = 0; j < both.cols; j++) AT(both, i, j) = random_normal(&random);
    if (centred) centre_rows(both);
    return (Factored){transposed(matrix_rows(both, 0, spec->d_head)),
                      matrix_rows(both, spec->d_head, spec->d_head)};
}

bool composition_null(const ModelSpec *spec, bool centred, CompositionNull *null, Error *err) {
    Arena scratch = {0};
    Matrix64 writers[NULL_CIRCUITS];
    double samples[NULL_CIRCUITS * NULL_CIRCUITS], sum = 0;
    for (int i = 0; i < NULL_CIRCUITS; i++)
        writers[i] = unit_writer(&scratch, random_circuit(&scratch, spec, centred, i));
    Matrix64 product = matrix_new(&scratch, writers[0].rows, writers[0].rows);
    for (int j = 0; j < NULL_CIRCUITS; j++) {
        Matrix64 reader =
            unit_reader(&scratch, random_circuit(&scratch, spec, centred, NULL_CIRCUITS + j));
        for (int i = 0; i < NULL_CIRCUITS; i++)
            sum += samples[j * NULL_CIRCUITS + i] = score(product, writers[i], reader);
    }
    Matrix64 all = matrix_of(samples, 1, NULL_CIRCUITS * NULL_CIRCUITS);
    centre_rows(all);
    *null = (CompositionNull){sum / all.cols, matrix_norm(all) / sqrt(all.cols - 1)};
    bool ok = arena_ok(&scratch, err);
    arena_free(&scratch);
    return ok;
}
