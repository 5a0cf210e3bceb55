/* Rows from the tensors of NAMES and "feature.NAME". Ids are packed; the probabilities and features
 * are left in the file. */
#include <math.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/base/words.h"
#include "common/data/builder.h"
#include "common/format/json.h"
#include "common/model/spec.h"

static const char FEATURE_PREFIX[] = "feature.";
static const char *const NAMES[] = {"tokens",  "input_ids",      "targets",    "labels",
                                    "lengths", "attention_mask", "true_probs", "classes"};

typedef struct {
    const StoredTensor *tokens, *targets, *labels, *lengths, *mask, *probs, *classes;
    bool has_features;
    size_t n_rows, width;
    bool by_columns; /* of the tokens */
} Grid;

static bool is_feature(const char *name) {
    return starts_with(name, FEATURE_PREFIX);
}

bool tensor_is_read(const char *name) {
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (strcmp(name, NAMES[i]) == 0) return true;
    return is_feature(name);
}

bool tensor_stays_in_file(const char *name) {
    return is_feature(name) || strcmp(name, "true_probs") == 0;
}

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

static bool find_tensors(Builder *builder, const TensorFile *file, Grid *g, Error *err) {
    *g = (Grid){.tokens = tensor_file_find(file, "tokens"),
                .targets = tensor_file_find(file, "targets"),
                .lengths = tensor_file_find(file, "lengths"),
                .mask = tensor_file_find(file, "attention_mask"),
                .probs = tensor_file_find(file, "true_probs"),
                .classes = tensor_file_find(file, "classes")};
    if (!g->tokens && !g->targets) g->labels = tensor_file_find(file, "labels");
    if (!g->tokens) g->tokens = tensor_file_find(file, "input_ids");
    for (const StoredTensor *t = file->tensors; t < file->tensors + file->n_tensors; t++) {
        g->has_features |= is_feature(t->name);
        bool is_taken = t == g->tokens || t == g->targets || t == g->labels || t == g->lengths ||
                        t == g->mask || t == g->probs || t == g->classes || is_feature(t->name);
        if (!is_taken && !builder_ignore(builder, t->name, err)) return false;
    }
    return g->tokens ||
           bad_input(err, "this is not a data file: it has no tensor named tokens or input_ids%s%s",
                     builder->ignored.count ? ", only " : "", builder_list_ignored(builder));
}

static bool measure_grid(Grid *g, Error *err) {
    int rank = g->tokens->rank;
    if ((rank != 1 && rank != 2) || stored_count(g->tokens) == 0)
        return bad_input(err,
                         "the tokens have the shape %s, but must be [rows, positions], with "
                         "at least one of each",
                         phrase_shape(rank, g->tokens->shape).text);
    g->n_rows = rank == 2 ? g->tokens->shape[0] : 1;
    g->width = g->tokens->shape[rank - 1];
    return check_shape(g->targets, g->tokens, rank, "[rows, positions]", err) &&
           check_shape(g->labels, g->tokens, rank, "[rows, positions]", err) &&
           check_shape(g->mask, g->tokens, rank, "[rows, positions]", err) &&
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

static bool find_span(const Grid *g, size_t row, Span *span, Error *err) {
    double length = g->lengths ? stored_at(g->lengths, row) : (double)g->width;
    if (!(length >= 1 && length <= (double)g->width && length == floor(length)))
        return bad_input(err, "its length is %g, but must be from 1 to %zu", length, g->width);
    *span = (Span){0, g->mask ? 0 : (size_t)length};
    for (size_t i = 0; g->mask && i < g->width; i++)
        if (!span_take_mask(span, i, stored_at(g->mask, row * g->width + i), err)) return false;
    if (g->lengths && span->length != (size_t)length)
        return bad_input(err, "its length is %g, but its attention_mask shows %zu tokens", length,
                         span->length);
    return span->start == 0 || !(g->probs || g->has_features) ||
           bad_input(err, "it is padded at the start; beside true_probs or features, pad the end");
}

static Token token_at(const Grid *g, size_t row, size_t position) {
    size_t at = g->by_columns ? position * g->n_rows + row : row * g->width + position;
    return (Token){.id = stored_at(g->tokens, at)};
}

static bool add_labels(Builder *builder, const Grid *g, size_t row, Span span, Error *err) {
    for (size_t i = span.start + 1; i < span.start + span.length; i++) {
        Token label = {.id = stored_at(g->labels, row * g->width + i)};
        if (!builder_add_label(builder, label, token_at(g, row, i), i, err)) return false;
    }
    return builder_add_target(builder, (Token){.id = (double)UNSCORED}, err);
}

static bool add_row(Builder *builder, const Grid *g, size_t row, Error *err) {
    Span span;
    if (!find_span(g, row, &span, err)) return false;
    for (size_t i = 0; i < span.length; i++)
        if (!builder_add_token(builder, token_at(g, row, span.start + i), err)) return false;
    if (g->labels && !add_labels(builder, g, row, span, err)) return false;
    size_t start = row * g->width + span.start, end = start + span.length;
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
    FeatureBuilder *f = builder_feature(builder, bytes_of(name), err);
    if (!f) return error_in(err, "%s: ", t->name);
    f->feature.width = (int)width;
    f->feature.is_category = width == 1 && !dtype_is_float(t->dtype);
    f->stored.numbers = (StoredTensor){.dtype = t->dtype, .data = t->data};
    return true;
}

static bool add_features(Builder *builder, const Grid *g, const TensorFile *file, Error *err) {
    builder->store->padded_length = g->width;
    for (const StoredTensor *t = file->tensors; t < file->tensors + file->n_tensors; t++)
        if (is_feature(t->name) && !add_feature(builder, g, t, err)) return false;
    return true;
}

static bool take_names(Builder *builder, const TensorFile *file, Error *err) {
    const Value *lists[N_NAME_LISTS] = {0};
    for (int i = 0; i < N_NAME_LISTS; i++) {
        const char *text = tensor_file_metadata(file, NAME_LISTS[i]);
        if (!text) continue;
        lists[i] = json_parse(builder->scratch, NAME_LISTS[i], bytes_of(text), err);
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
    if (!find_tensors(builder, file, &g, err) || !measure_grid(&g, err) ||
        !size_outputs(builder, g.probs, err) || !take_names(builder, file, err) ||
        !check_output_order(builder, &g, err) || !add_features(builder, &g, file, err))
        return error_in(err, "%s: ", builder->name);
    g.by_columns = by_columns;
    if (!builder_reserve(builder, g.n_rows, g.n_rows * g.width, err)) return false;
    for (size_t row = 0; row < g.n_rows; row++)
        if (!add_row(builder, &g, row, err))
            return error_in(err, "%s: row %zu: ", builder->name, row);
    return (builder_finish(builder, err) && (!g.probs || add_true_probs(builder, &g, err))) ||
           error_in(err, "%s: ", builder->name);
}
