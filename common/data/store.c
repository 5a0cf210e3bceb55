/* Reading a Dataset's rows, in either of its forms. */
#include "common/data/store.h"

#include <math.h>

double whole_of_code(uint32_t code) {
    int64_t size = code / 2;
    return code == 0 ? NAN : (double)(code % 2 ? size : -size);
}

int32_t store_target(const Dataset *dataset, size_t at, size_t end) {
    const RowStore *store = dataset->store;
    if (!dataset->gives_targets)
        return store->predicts_next && at + 1 < end ? (int32_t)packed_at(&store->tokens, at + 1)
                                                    : UNSCORED;
    uint32_t stored = packed_at(&store->targets, at);
    return stored ? (int32_t)stored - 1 : UNSCORED;
}

bool dataset_knows_true_probs(const Dataset *dataset) {
    return dataset->store ? dataset->store->true_probs.data != NULL : dataset->true_probs != NULL;
}

/* `at` is the position's place among the packed numbers, and `place` among the others. */
static void read_features(const Dataset *dataset, size_t at, size_t place, double *values) {
    for (size_t f = 0; f < dataset->features.count; f++) {
        const StoredFeature *stored = &dataset->store->features[f];
        size_t width = (size_t)dataset->features.items[f].width;
        for (size_t k = 0; k < width; k++) {
            double x = stored->numbers.data ? stored_at(&stored->numbers, place * width + k)
                                            : whole_of_code(packed_at(&stored->codes, at));
            bool is_whole = !dtype_is_float(stored->numbers.dtype);
            *values++ = is_whole && x == (double)UNSCORED ? NAN : x;
        }
    }
}

static void stored_row(const Dataset *dataset, size_t row, Sequence *sequence) {
    const RowStore *store = dataset->store;
    size_t start = dataset->starts[row], length = (size_t)sequence->length;
    size_t place = store->padded_length ? row * store->padded_length : start;
    size_t n_outputs = (size_t)dataset->d_vocab_out, width = features_width(dataset->features);
    for (size_t i = 0; i < length; i++) {
        sequence->tokens[i] = (int32_t)packed_at(&store->tokens, start + i);
        sequence->targets[i] = store_target(dataset, start + i, start + length);
    }
    for (size_t i = 0; sequence->classes && dataset->class_names.count && i < length; i++)
        sequence->classes[i] = (uint8_t)packed_at(&store->classes, start + i);
    for (size_t i = 0; sequence->features && i < length; i++)
        read_features(dataset, start + i, place + i, sequence->features + i * width);
    /* Positions that are not scored get zeros, whatever the file has there. */
    for (size_t k = 0; sequence->true_probs && store->true_probs.data && k < length * n_outputs;
         k++)
        sequence->true_probs[k] = sequence->targets[k / n_outputs] == UNSCORED
                                      ? 0
                                      : stored_at(&store->true_probs, place * n_outputs + k);
}

Sequence dataset_plain_row(const Dataset *d, size_t row) {
    size_t start = d->starts[row];
    return (Sequence){
        .length = d->starts[row + 1] > start ? (int)(d->starts[row + 1] - start) : 0,
        .tokens = d->tokens + start,
        .targets = d->targets + start,
        .classes = d->classes ? d->classes + start : NULL,
        .true_probs = d->true_probs ? d->true_probs + start * (size_t)d->d_vocab_out : NULL,
        .features =
            d->feature_values ? d->feature_values + start * features_width(d->features) : NULL};
}

static void copy(void *to, const void *from, size_t size) {
    if (to && from) memcpy(to, from, size);
}

void dataset_row(const Dataset *dataset, size_t row, Sequence *sequence) {
    size_t length = dataset->starts[row + 1] - dataset->starts[row];
    sequence->length = (int)length;
    sequence->file_row = (int64_t)row;
    if (dataset->store) {
        stored_row(dataset, row, sequence);
        return;
    }
    Sequence from = dataset_plain_row(dataset, row);
    copy(sequence->tokens, from.tokens, length * sizeof(int32_t));
    copy(sequence->targets, from.targets, length * sizeof(int32_t));
    copy(sequence->classes, from.classes, length);
    copy(sequence->true_probs, from.true_probs,
         length * (size_t)dataset->d_vocab_out * sizeof(double));
    copy(sequence->features, from.features,
         length * features_width(dataset->features) * sizeof(double));
}

void dataset_make_room(Arena *arena, Dataset *d, size_t n_tokens, bool with_probs) {
    size_t n_probs = size_mul(n_tokens, (size_t)d->d_vocab_out);
    size_t n_values = size_mul(n_tokens, features_width(d->features));
    d->store = NULL;
    d->tokens = arena_new(arena, int32_t, n_tokens);
    d->targets = arena_new(arena, int32_t, n_tokens);
    d->classes = d->class_names.count ? arena_new(arena, uint8_t, n_tokens) : NULL;
    d->true_probs = with_probs ? arena_new(arena, double, n_probs) : NULL;
    d->feature_values = d->features.count ? arena_new(arena, double, n_values) : NULL;
}

bool dataset_unpack(Arena *arena, Dataset *dataset, Error *err) {
    if (!dataset->store) return true;
    const Dataset stored = *dataset;
    dataset_make_room(arena, dataset, stored.n_tokens, dataset_knows_true_probs(&stored));
    if (!arena_ok(arena, err)) return false;
    for (size_t row = 0; row < stored.n_rows; row++) {
        Sequence place = dataset_plain_row(dataset, row);
        dataset_row(&stored, row, &place);
    }
    return true;
}
