/* A file's classes and features, as the Builder takes them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/data/builder.h"
#include "common/format/utf8.h"

static const char NO_CLASS[] = "none";

/* ---- Classes ---- */

static bool learn_class(Builder *builder, Bytes name, size_t *id, Error *err) {
    return vocabulary_learn(builder->arena, builder->scratch, &builder->classes, name, id, err) &&
           (*id < MAX_CLASSES ||
            bad_input(err, "there are more than %d classes; make them a feature", MAX_CLASSES));
}

bool builder_name_classes(Builder *builder, StringList names, Error *err) {
    for (size_t c = 0, id; c < names.count; c++)
        if (!learn_class(builder, bytes_of(names.items[c]), &id, err)) return false;
    builder->n_class_names = names.count;
    return true;
}

static bool class_of_number(Builder *builder, double number, size_t *id, Error *err) {
    size_t limit = builder->n_class_names ? builder->n_class_names : MAX_CLASSES;
    if (!(number >= 0 && number < (double)limit && number == floor(number)))
        return bad_input(err, "the class %g is not a whole number from 0 to %zu%s", number,
                         limit - 1, builder->n_class_names ? ", which class_names names" : "");
    *id = (size_t)number;
    if (builder->n_class_names) return true;
    size_t *known = &builder->class_of_number[*id];
    if (*known == 0) {
        Phrase name = phrase_format("%zu", *id);
        if (!learn_class(builder, bytes_of(name.text), id, err)) return false;
        *known = *id + 1;
    }
    *id = *known - 1;
    return true;
}

bool builder_add_class(Builder *builder, Token token, Error *err) {
    PackedInts *classes = &builder->store->classes;
    if (!classes->bytes) *classes = packed_new(builder->arena, builder->most_tokens);
    if (!arena_ok(builder->arena, err)) return false;
    if (classes->count == builder->store->tokens.count) return true; /* padding */
    Bytes name = {token.name, token.size};
    if (!token.name && token.id == (double)UNSCORED) name = bytes_of(NO_CLASS);
    size_t id = 0;
    if (name.data ? !learn_class(builder, name, &id, err)
                  : !class_of_number(builder, token.id, &id, err))
        return false;
    if (token.name && builder->n_class_names && id >= builder->n_class_names)
        return bad_input(err, "the class \"%s\" is not among class_names",
                         phrase_excerpt(token.name, token.size).text);
    packed_append(classes, (uint32_t)id);
    return true;
}

static bool finish_classes(Builder *builder, Error *err) {
    Dataset *d = builder->dataset;
    PackedInts *classes = &builder->store->classes;
    const Vocabulary *names = &builder->classes;
    if (classes->count == 0) return true;
    const uint32_t *new_ids = NULL;
    const char **settled =
        builder->n_class_names
            ? names_padded(builder->arena, names->learnt, names->count, names->count)
            : vocabulary_sort(builder->arena, builder->scratch, names, names->count, &new_ids);
    if (!settled) return out_of_memory(err);
    d->class_names = (StringList){settled, names->count};
    Hasher hasher = hasher_new(names_hash(settled, names->count, 0));
    for (size_t i = 0; i < classes->count; i++) {
        if (new_ids) packed_set(classes, i, new_ids[packed_at(classes, i)]);
        hasher_add(&hasher, &(uint8_t){(uint8_t)packed_at(classes, i)}, 1);
    }
    d->class_hash = hasher_result(&hasher);
    return true;
}

/* ---- Features ---- */

FeatureBuilder *builder_feature(Builder *builder, Bytes name, Error *err) {
    size_t known = builder->feature_names.count, id;
    if (!builder->features)
        builder->features = arena_new(builder->scratch, FeatureBuilder, MAX_FEATURES);
    if (!arena_ok(builder->scratch, err) ||
        !vocabulary_learn(builder->arena, builder->scratch, &builder->feature_names, name, &id,
                          err))
        return NULL;
    if (id == MAX_FEATURES) {
        error_set(err, STATUS_BAD_INPUT, "there are more than %d features", MAX_FEATURES);
        return NULL;
    }
    if (id == known) builder->features[id].feature.name = builder->feature_names.learnt[id];
    return &builder->features[id];
}

/* Leaves all that has no value yet undefined, up to `count` numbers. */
static bool extend_numbers(Builder *builder, FeatureBuilder *f, size_t count, Error *err) {
    if (!f->numbers) {
        f->capacity = builder->most_tokens;
        f->numbers = arena_new(builder->arena, double, f->capacity);
    }
    for (; f->numbers && f->n_numbers < count; f->n_numbers++) {
        f->numbers =
            arena_grow(builder->arena, f->numbers, f->n_numbers, &f->capacity, sizeof(double));
        if (f->numbers) f->numbers[f->n_numbers] = NAN;
    }
    return f->numbers || out_of_memory(err);
}

/* A feature is a category until its first number that is not written as a whole one. */
static bool become_numbers(Builder *builder, FeatureBuilder *f, Error *err) {
    const PackedInts *codes = &f->stored.codes;
    if (!extend_numbers(builder, f, codes->count, err)) return false;
    for (size_t i = 0; i < codes->count; i++) f->numbers[i] = whole_of_code(packed_at(codes, i));
    return true;
}

static bool set_whole(Builder *builder, FeatureBuilder *f, size_t at, int32_t whole, Error *err) {
    if (!f->stored.codes.bytes) f->stored.codes = packed_new(builder->arena, builder->most_tokens);
    if (!arena_ok(builder->arena, err)) return false;
    packed_set(&f->stored.codes, at, code_of_whole(whole));
    return true;
}

/* Each would become a category of its own, and the probe would seem to read nothing. */
static bool is_quoted_fraction(const Value *value) {
    char *end;
    return value->type == VALUE_STRING && strchr(value->string, '.') &&
           isfinite(strtod(value->string, &end)) && end > value->string && !*end;
}

static bool check_form(FeatureBuilder *f, const Value *value, Error *err) {
    size_t width = value->type == VALUE_ARRAY ? value->count : 1;
    bool is_name = value->type == VALUE_STRING, is_first = f->feature.width == 0;
    if (width < 1 || width > MAX_FEATURE_WIDTH)
        return bad_input(err, "a vector must have from 1 to %d numbers", MAX_FEATURE_WIDTH);
    if (is_quoted_fraction(value))
        return bad_input(
            err, "\"%.40s\" is a number in quotes; remove them, or add a letter to name a category",
            value->string);
    if (!is_first && is_name != (f->categories.count > 0))
        return bad_input(err, "it mixes names and numbers; use one kind throughout");
    if (!is_first && width != (size_t)f->feature.width)
        return bad_input(err, "it has %zu numbers here, and had %d before", width,
                         f->feature.width);
    f->feature.width = (int)width;
    return true;
}

static bool set_numbers(Builder *builder, FeatureBuilder *f, size_t at, const Value *value,
                        Error *err) {
    size_t width = (size_t)f->feature.width;
    if ((!f->numbers && !become_numbers(builder, f, err)) ||
        !extend_numbers(builder, f, (at + 1) * width, err))
        return false;
    for (size_t k = 0; k < width; k++) {
        const Value *number = value->type == VALUE_ARRAY ? value->items[k] : value;
        if (number->type == VALUE_NULL) continue;
        if (!value_is_number(number) && number->type != VALUE_BOOL)
            return bad_input(err, "it holds %s, not a number", value_type_name(number->type));
        f->numbers[at * width + k] = number->type == VALUE_BOOL ? number->boolean : number->number;
    }
    return true;
}

bool builder_set_feature(Builder *builder, FeatureBuilder *f, size_t position, const Value *value,
                         Error *err) {
    size_t at = builder->dataset->n_tokens + position, id;
    bool is_whole = value->type == VALUE_INTEGER && fabs(value->number) < (double)INT32_MAX;
    bool undefined = value->type == VALUE_NULL || (is_whole && value->integer == UNSCORED);
    if (undefined || at >= builder->store->tokens.count) return true;
    if (!check_form(f, value, err)) return false;
    if (value->type == VALUE_STRING)
        return vocabulary_learn(builder->arena, builder->scratch, &f->categories,
                                (Bytes){value->string, value->count}, &id, err) &&
               set_whole(builder, f, at, (int32_t)id, err);
    if (f->numbers || !(is_whole || value->type == VALUE_BOOL))
        return set_numbers(builder, f, at, value, err);
    return set_whole(builder, f, at, is_whole ? (int32_t)value->integer : value->boolean, err);
}

static bool sort_categories(Builder *builder, FeatureBuilder *f, Error *err) {
    PackedInts *codes = &f->stored.codes;
    const uint32_t *new_ids;
    size_t count = f->categories.count;
    const char **names =
        vocabulary_sort(builder->arena, builder->scratch, &f->categories, count, &new_ids);
    if (!names) return out_of_memory(err);
    f->feature.categories = (StringList){names, count};
    for (size_t i = 0; i < codes->count; i++)
        if (packed_at(codes, i))
            packed_set(codes, i, code_of_whole((int32_t)new_ids[packed_at(codes, i) / 2]));
    return true;
}

/* Of one that came a value at a time. */
static bool finish_feature(Builder *builder, FeatureBuilder *f, Error *err) {
    if (f->feature.width == 0) f->feature.width = 1;
    f->feature.is_category = !f->numbers && f->stored.codes.bytes;
    if (f->feature.is_category) return !f->categories.count || sort_categories(builder, f, err);
    size_t count = size_mul(builder->dataset->n_tokens, (size_t)f->feature.width);
    if (!extend_numbers(builder, f, count, err)) return false;
    f->stored.numbers = (StoredTensor){.dtype = DTYPE_F64, .data = f->numbers};
    return true;
}

bool builder_finish_annotations(Builder *builder, Error *err) {
    size_t count = builder->feature_names.count;
    const uint32_t *order;
    Feature *features = arena_new(builder->arena, Feature, count);
    builder->store->features = arena_new(builder->arena, StoredFeature, count);
    if (!vocabulary_sort(builder->scratch, builder->scratch, &builder->feature_names, count,
                         &order))
        return out_of_memory(err);
    if (!arena_ok(builder->arena, err)) return false;
    for (size_t i = 0; i < count; i++) {
        FeatureBuilder *f = &builder->features[i];
        if (!f->stored.numbers.data && !finish_feature(builder, f, err)) return false;
        features[order[i]] = f->feature;
        builder->store->features[order[i]] = f->stored;
    }
    builder->dataset->features = (FeatureList){features, count};
    return finish_classes(builder, err);
}
