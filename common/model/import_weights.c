#include <math.h>
#include <string.h>

#include "common/base/machine.h"
#include "common/format/utf8.h"
#include "common/model/buffers.h"
#include "common/model/import.h"

static bool is_zero_bias(const StoredTensor *t) {
    if (!strstr(t->name, ".b_")) return false;
    for (size_t i = 0, count = stored_count(t); i < count; i++)
        if (stored_at(t, i) != 0) return false;
    return true;
}

static bool would_be_ignored(const StoredTensor *t, const Layout *layout, Error *err) {
    const ModelSpec *spec = &layout->spec;
    return bad_input(err,
                     "the tensor %s would be ignored: it is no part of an attention-only model "
                     "with normalization = %s, positions = %s, biases = %s and smeared_keys = %s "
                     "(a --map can rename or ignore it)",
                     phrase_shown(t->name).text, NORMALIZATION_NAMES[spec->normalization],
                     POSITIONS_NAMES[spec->positions], spec->biases ? "true" : "false",
                     spec->smeared_keys ? "true" : "false");
}

static bool check_values(const StoredTensor *t, Error *err) {
    if (!dtype_is_float(t->dtype))
        return bad_input(err, "%s is %s, but weights must be floating point", t->name,
                         dtype_name(t->dtype));
    size_t i = stored_count_finite(t);
    return i == stored_count(t) ||
           bad_input(err,
                     "%s holds %s at element %zu; the training may have diverged, so try an "
                     "earlier checkpoint",
                     t->name, isnan(stored_at(t, i)) ? "NaN" : "an infinity", i);
}

/* Fills in `sources` [layout->n_tensors]: the file's tensor for each of the model's, or NULL. */
static bool match(const TensorFile *file, const Layout *layout, const StoredTensor **sources,
                  Error *err) {
    for (size_t i = 0; i < file->n_tensors; i++) {
        const StoredTensor *t = &file->tensors[i];
        if (is_buffer(t)) continue;
        const TensorInfo *info = layout_named(layout, t->name);
        if (!info && !layout->spec.biases && is_zero_bias(t)) continue;
        if (!info) return would_be_ignored(t, layout, err);
        if (sources[info - layout->tensors]) return bad_input(err, "%s is there twice", t->name);
        if (t->rank != info->rank ||
            memcmp(t->shape, info->shape, (size_t)info->rank * sizeof(size_t)) != 0)
            return bad_input(err, "%s has the shape %s, but the model's other tensors call for %s",
                             t->name, phrase_shape(t->rank, t->shape).text,
                             phrase_shape(info->rank, info->shape).text);
        if (!check_values(t, err)) return false;
        sources[info - layout->tensors] = t;
    }
    return true;
}

/* A norm's gains or biases may be absent only from every norm, as after folding. */
static bool may_be_missing(const TensorFile *file, TensorKind kind) {
    switch (kind) {
    case TENSOR_B_Q:
    case TENSOR_B_K:
    case TENSOR_B_V:
    case TENSOR_B_O:
    case TENSOR_B_U: return true;
    case TENSOR_LN1_W:
    case TENSOR_LN_FINAL_W: return !import_find(file, "ln1.w") && !import_find(file, "ln_final.w");
    case TENSOR_LN1_B:
    case TENSOR_LN_FINAL_B: return !import_find(file, "ln1.b") && !import_find(file, "ln_final.b");
    default: return false;
    }
}

static bool check_missing(const TensorFile *file, const Layout *layout,
                          const StoredTensor *const *sources, Facts *facts, Error *err) {
    size_t n_missing = 0;
    const char *first = NULL;
    for (size_t i = 0; i < layout->n_tensors; i++) {
        const TensorInfo *info = &layout->tensors[i];
        if (sources[i]) continue;
        if (!may_be_missing(file, info->kind))
            return bad_input(err, "the tensor %s %s is missing", info->name,
                             phrase_shape(info->rank, info->shape).text);
        if (n_missing++ == 0) first = info->name;
    }
    if (n_missing > 0)
        facts_assume(facts, arena_format(facts->arena,
                                         "biases that the file lacks are 0, and gains 1 (%s%s)",
                                         first, n_missing > 1 ? " and others" : ""));
    return true;
}

double *import_weights(Arena *arena, const TensorFile *file, const Layout *layout, Facts *facts,
                       Error *err) {
    const StoredTensor **sources = arena_new(arena, const StoredTensor *, layout->n_tensors);
    if (!arena_ok(arena, err) || !match(file, layout, sources, err) ||
        !check_missing(file, layout, sources, facts, err) ||
        !machine_fits(size_mul(layout->n_params, sizeof(double)), "the model", err))
        return NULL;
    double *weights = arena_new(arena, double, layout->n_params);
    if (!arena_ok(arena, err)) return NULL;
    for (size_t i = 0; i < layout->n_tensors; i++) {
        const TensorInfo *info = &layout->tensors[i];
        if (sources[i])
            stored_to_doubles(sources[i], weights + info->offset);
        else
            for (size_t k = 0; k < info->count; k++)
                weights[info->offset + k] = info->start == STARTS_ONE;
    }
    return weights;
}
