/* Rows from the tensors "tokens" and perhaps "targets", "lengths" and "true_probs". */
#include <math.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/base/machine.h"
#include "common/data/builder.h"
#include "common/model/spec.h"

typedef struct {
    const StoredTensor *tokens, *targets, *lengths, *probs;
    size_t n_rows, width;
} Grid;

/* The tensor, if there is one, must have `rank` axes and start as the tokens do. */
static bool check_shape(const StoredTensor *t, const StoredTensor *tokens, int rank,
                        const char *wanted, Error *err) {
    size_t shared = (size_t)(rank < tokens->rank ? rank : tokens->rank);
    if (!t || (t->rank == rank && memcmp(t->shape, tokens->shape, shared * sizeof(size_t)) == 0))
        return true;
    return bad_input(err, "%s has the shape %s beside tokens of %s, but must be %s", t->name,
                     phrase_shape(t->rank, t->shape).text,
                     phrase_shape(tokens->rank, tokens->shape).text, wanted);
}

static bool find_grid(const TensorFile *file, Grid *g, Error *err) {
    *g = (Grid){.tokens = tensor_file_find(file, "tokens"),
                .targets = tensor_file_find(file, "targets"),
                .lengths = tensor_file_find(file, "lengths"),
                .probs = tensor_file_find(file, "true_probs")};
    for (const StoredTensor *t = file->tensors; t < file->tensors + file->n_tensors; t++)
        if (t != g->tokens && t != g->targets && t != g->lengths && t != g->probs &&
            !builder_check_unread(t->name, err))
            return false;
    if (!g->tokens) return bad_input(err, "this is not a data file: it has no tensor named tokens");
    int rank = g->tokens->rank;
    if ((rank != 1 && rank != 2) || stored_count(g->tokens) == 0)
        return bad_input(err,
                         "the tokens have the shape %s, but must be [rows, positions], with "
                         "at least one of each",
                         phrase_shape(rank, g->tokens->shape).text);
    g->n_rows = rank == 2 ? g->tokens->shape[0] : 1;
    g->width = g->tokens->shape[rank - 1];
    return check_shape(g->targets, g->tokens, rank, "[rows, positions]", err) &&
           check_shape(g->lengths, g->tokens, rank - 1, "[rows]", err) &&
           check_shape(g->probs, g->tokens, rank + 1, "[rows, positions, outputs]", err);
}

static bool size_outputs(Builder *builder, const StoredTensor *probs, Error *err) {
    if (!probs) return true;
    size_t n_outputs = probs->shape[probs->rank - 1];
    if (builder->targets.size == 0 && n_outputs <= MAX_VOCAB)
        builder->targets.size = (int)n_outputs;
    if (n_outputs == 0 || n_outputs != (size_t)builder->targets.size)
        return bad_input(err, "true_probs has %zu outputs, but d_vocab_out is %d", n_outputs,
                         builder->targets.size);
    return machine_fits(size_mul(stored_count(probs), sizeof(double)), "true_probs", err);
}

static bool add_row(Builder *builder, const Grid *g, size_t row, Error *err) {
    double length = g->lengths ? stored_at(g->lengths, row) : (double)g->width;
    if (!(length >= 1 && length <= (double)g->width && length == floor(length)))
        return bad_input(err, "its length is %g, but must be from 1 to %zu", length, g->width);
    size_t start = row * g->width, end = start + (size_t)length;
    for (size_t i = start; i < end; i++)
        if (!builder_add_token(builder, (Token){.id = stored_at(g->tokens, i)}, err)) return false;
    for (size_t i = start; g->targets && i < end; i++)
        if (!builder_add_target(builder, (Token){.id = stored_at(g->targets, i)}, err))
            return false;
    return builder_end_row(builder, err);
}

static bool copy_distribution(const StoredTensor *probs, size_t position, size_t n_outputs,
                              int32_t target, double *out, Error *err) {
    double sum = 0, tolerance = dtype_size(probs->dtype) == 2 ? 1e-2 : 1e-3;
    for (size_t k = 0; k < n_outputs; k++) {
        sum += out[k] = stored_at(probs, position * n_outputs + k);
        if (!(out[k] >= 0))
            return bad_input(err, "true_probs holds %g, which is not a probability", out[k]);
    }
    if (fabs(sum - 1) > tolerance) return bad_input(err, "true_probs sums to %g, not 1", sum);
    if (out[target] == 0)
        return bad_input(err,
                         "true_probs gives the target %d no chance; true_probs[row, i] is the "
                         "distribution of what position i predicts",
                         target);
    return true;
}

/* Positions that are not scored keep zeros, whatever the file has there. */
static bool add_true_probs(Builder *builder, const Grid *g, Error *err) {
    Dataset *d = builder->dataset;
    size_t n_outputs = (size_t)d->d_vocab_out;
    d->true_probs = arena_new(builder->arena, double, d->n_tokens *n_outputs);
    if (!d->true_probs) return out_of_memory(err);
    for (size_t row = 0; row < d->n_rows; row++)
        for (size_t i = d->starts[row], at = 0; i < d->starts[row + 1]; i++, at++)
            if (d->targets[i] != UNSCORED &&
                !copy_distribution(g->probs, row * g->width + at, n_outputs, d->targets[i],
                                   d->true_probs + i * n_outputs, err))
                return error_in(err, "row %zu, position %zu: ", row, at);
    d->hash = hash_bytes(d->true_probs, d->n_tokens * n_outputs * sizeof(double), d->hash);
    return true;
}

bool builder_from_tensors(Builder *builder, const TensorFile *file, Error *err) {
    Grid g;
    if (!find_grid(file, &g, err) || !size_outputs(builder, g.probs, err))
        return error_in(err, "%s: ", builder->name);
    if (!builder_reserve(builder, g.n_rows, g.n_rows * g.width, err)) return false;
    for (size_t row = 0; row < g.n_rows; row++)
        if (!add_row(builder, &g, row, err))
            return error_in(err, "%s: row %zu: ", builder->name, row);
    return (builder_finish(builder, err) && (!g.probs || add_true_probs(builder, &g, err))) ||
           error_in(err, "%s: ", builder->name);
}
