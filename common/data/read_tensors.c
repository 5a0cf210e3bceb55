/* Rows from the tensors "tokens" and perhaps "targets", "lengths", "true_probs", "classes" and
 * "feature.NAME". Ids are packed; the probabilities and features are left in the file. */
#include <math.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/data/builder.h"
#include "common/format/json.h"
#include "common/model/spec.h"

static const char FEATURE_PREFIX[] = "feature.";

typedef struct {
    const StoredTensor *tokens, *targets, *lengths, *probs, *classes;
    size_t n_rows, width;
    bool by_columns; /* of the tokens */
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
                .probs = tensor_file_find(file, "true_probs"),
                .classes = tensor_file_find(file, "classes")};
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
           check_shape(g->classes, g->tokens, rank, "[rows, positions]", err) &&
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
    return true;
}

static bool add_row(Builder *builder, const Grid *g, size_t row, Error *err) {
    double length = g->lengths ? stored_at(g->lengths, row) : (double)g->width;
    if (!(length >= 1 && length <= (double)g->width && length == floor(length)))
        return bad_input(err, "its length is %g, but must be from 1 to %zu", length, g->width);
    size_t start = row * g->width, end = start + (size_t)length;
    for (size_t i = 0; i < (size_t)length; i++) {
        double id = stored_at(g->tokens, g->by_columns ? i * g->n_rows + row : start + i);
        if (!builder_add_token(builder, (Token){.id = id}, err)) return false;
    }
    for (size_t i = start; g->targets && i < end; i++)
        if (!builder_add_target(builder, (Token){.id = stored_at(g->targets, i)}, err))
            return false;
    for (size_t i = start; g->classes && i < end; i++)
        if (!builder_add_class(builder, (Token){.id = stored_at(g->classes, i)}, err)) return false;
    mapping_advance(builder->file, g->width * sizeof(int64_t));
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

/* Checks them, and continues the hash over them with zeros where a position is not scored. */
static bool add_true_probs(Builder *builder, const Grid *g, Error *err) {
    Dataset *d = builder->dataset;
    size_t n_outputs = (size_t)d->d_vocab_out;
    double *probs = arena_new(builder->scratch, double, n_outputs);
    if (!probs) return out_of_memory(err);
    Hasher hasher = hasher_new(d->hash);
    for (size_t row = 0; row < d->n_rows; row++)
        for (size_t i = d->starts[row], at = 0; i < d->starts[row + 1]; i++, at++) {
            int32_t target = store_target(d, i, d->starts[row + 1]);
            if (target == UNSCORED)
                memset(probs, 0, n_outputs * sizeof *probs);
            else if (!copy_distribution(g->probs, row * g->width + at, n_outputs, target, probs,
                                        err))
                return error_in(err, "row %zu, position %zu: ", row, at);
            hasher_add(&hasher, probs, n_outputs * sizeof *probs);
            mapping_advance(builder->file, n_outputs * dtype_size(g->probs->dtype));
        }
    d->hash = hasher_result(&hasher);
    builder->store->true_probs = (StoredTensor){.dtype = g->probs->dtype, .data = g->probs->data};
    return true;
}

static bool add_feature(Builder *builder, const Grid *g, const StoredTensor *t, Error *err) {
    const char *name = t->name + strlen(FEATURE_PREFIX);
    bool is_vector = t->rank > g->tokens->rank;
    if (!check_shape(t, g->tokens, g->tokens->rank + is_vector,
                     "[rows, positions] or [rows, positions, width]", err))
        return false;
    size_t width = is_vector ? t->shape[t->rank - 1] : 1;
    if (width < 1 || width > MAX_FEATURE_WIDTH)
        return bad_input(err, "%s must have from 1 to %d numbers at each position, not %zu",
                         t->name, MAX_FEATURE_WIDTH, width);
    FeatureBuilder *f = builder_feature(builder, (Bytes){name, strlen(name)}, err);
    if (!f) return error_in(err, "%s: ", t->name);
    f->feature.width = (int)width;
    f->feature.is_category = width == 1 && !dtype_is_float(t->dtype);
    f->stored.numbers = (StoredTensor){.dtype = t->dtype, .data = t->data};
    return true;
}

static bool add_features(Builder *builder, const Grid *g, const TensorFile *file, Error *err) {
    builder->store->padded_length = g->width;
    for (const StoredTensor *t = file->tensors; t < file->tensors + file->n_tensors; t++)
        if (strncmp(t->name, FEATURE_PREFIX, strlen(FEATURE_PREFIX)) == 0 &&
            !add_feature(builder, g, t, err))
            return false;
    return true;
}

static bool take_names(Builder *builder, const TensorFile *file, Error *err) {
    const Value *lists[N_NAME_LISTS] = {0};
    for (int i = 0; i < N_NAME_LISTS; i++) {
        const char *text = tensor_file_metadata(file, NAME_LISTS[i]);
        if (!text) continue;
        lists[i] = json_parse(builder->scratch, NAME_LISTS[i], (Bytes){text, strlen(text)}, err);
        if (!lists[i]) return error_in(err, "the metadata's ");
    }
    return builder_take_names(builder, lists, err);
}

/* Ids can be looked up by name, but the columns of true_probs stay in the file's order. */
static bool check_output_order(const Builder *builder, const Grid *g, Error *err) {
    const IdList *targets = &builder->targets;
    for (size_t id = 0; g->probs && id < targets->listed.count && id < (size_t)targets->size; id++)
        if (strcmp(targets->listed.items[id], targets->vocabulary->given[id]) != 0)
            return bad_input(err, "column %zu of true_probs is %s to the file and %s to the model",
                             id, targets->listed.items[id], targets->vocabulary->given[id]);
    return true;
}

bool builder_from_tensors(Builder *builder, const TensorFile *file, bool by_columns, Error *err) {
    Grid g;
    if (!find_grid(file, &g, err) || !size_outputs(builder, g.probs, err) ||
        !take_names(builder, file, err) || !check_output_order(builder, &g, err) ||
        !add_features(builder, &g, file, err))
        return error_in(err, "%s: ", builder->name);
    g.by_columns = by_columns;
    if (!builder_reserve(builder, g.n_rows, g.n_rows * g.width, err)) return false;
    for (size_t row = 0; row < g.n_rows; row++)
        if (!add_row(builder, &g, row, err))
            return error_in(err, "%s: row %zu: ", builder->name, row);
    return (builder_finish(builder, err) && (!g.probs || add_true_probs(builder, &g, err))) ||
           error_in(err, "%s: ", builder->name);
}
