#include "common/model/name_map.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/words.h"
#include "common/format/utf8.h"
#include "common/model/import.h"

enum { WIDEST_IDENTITY = 4096 };
static const char IDENTITY[] = "identity";

typedef struct {
    Arena *arena;
    const TensorFile *file;
    bool *used; /* [file->n_tensors] */
    size_t d_model;
    StoredTensor identity; /* made when it is first wanted */
} Sources;

/* ---- One source ---- */

typedef struct {
    const char *name;
    bool sliced, transposed;
    int axis;
    size_t from, to; /* `to` is SIZE_MAX if it is left out */
} Source;

static size_t read_bound(const char **at, size_t otherwise) {
    char *end;
    *at += strspn(*at, " ");
    if (!isdigit((unsigned char)**at)) return otherwise;
    size_t bound = strtoul(*at, &end, 10);
    *at = end + strspn(end, " ");
    return bound;
}

/* What follows the bracket of [a:b] or [:, a:b]. */
static bool parse_slice(const char *at, Source *source) {
    source->axis = strncmp(at, ":,", 2) == 0;
    at += 2 * source->axis;
    source->from = read_bound(&at, 0);
    if (*at++ != ':') return false;
    source->to = read_bound(&at, SIZE_MAX);
    return strcmp(at, "]") == 0;
}

/* A tensor's own name may look like any of this, and then it wins. */
static bool parse_source(Sources *s, const char *text, Source *source, Error *err) {
    size_t length = strlen(text);
    char *name = arena_copy(s->arena, text, length);
    if (!name) return out_of_memory(err);
    *source = (Source){.name = name};
    source->transposed = !tensor_file_find(s->file, name) && name_ends_in(name, "T") && length > 2;
    if (source->transposed) name[length - 2] = '\0';
    char *bracket = tensor_file_find(s->file, name) ? NULL : strrchr(name, '[');
    source->sliced = bracket != NULL;
    if (bracket) *bracket = '\0';
    return !bracket || parse_slice(bracket + 1, source) ||
           bad_input(err, "write a slice as [0:64] or [:, 0:64], and any .T after it");
}

static bool make_identity(Sources *s, Error *err) {
    size_t n = s->d_model;
    if (n == 0 || n > WIDEST_IDENTITY)
        return bad_input(err, "the identity is d_model wide, so [model] must give one up to %d",
                         WIDEST_IDENTITY);
    float *ones = arena_new(s->arena, float, n *n);
    if (!ones) return out_of_memory(err);
    for (size_t i = 0; i < n; i++) ones[i * n + i] = 1;
    s->identity = (StoredTensor){IDENTITY, DTYPE_F32, 2, {n, n}, ones};
    return true;
}

static bool no_such_tensor(const TensorFile *file, const char *name, Error *err) {
    Nearest nearest = {.word = name};
    for (size_t i = 0; i < file->n_tensors; i++) nearest_offer(&nearest, file->tensors[i].name);
    return bad_input(err, "the file has no tensor %s%s", phrase_shown(name).text,
                     nearest_hint(&nearest).text);
}

static bool find_source(Sources *s, const char *name, StoredTensor *t, Error *err) {
    const StoredTensor *found = tensor_file_find(s->file, name);
    if (found) s->used[found - s->file->tensors] = true;
    if (!found && strcmp(name, IDENTITY) != 0) return no_such_tensor(s->file, name, err);
    if (!found && !s->identity.data && !make_identity(s, err)) return false;
    *t = found ? *found : s->identity;
    return (t->rank >= 1 && t->rank <= 3 && stored_count(t) > 0) ||
           bad_input(err, "no weight has the shape %s", phrase_shape(t->rank, t->shape).text);
}

static void swap(size_t *pair) {
    size_t first = pair[0];
    pair[0] = pair[1];
    pair[1] = first;
}

static bool evaluate(Sources *s, const char *text, StoredTensor *t, Error *err) {
    Source source;
    *t = (StoredTensor){0};
    if (!parse_source(s, text, &source, err) || !find_source(s, source.name, t, err)) return false;
    size_t strides[3] = {0}, step = 1;
    for (int axis = t->rank - 1; axis >= 0; step *= t->shape[axis--]) strides[axis] = step;
    if (source.sliced) {
        size_t size = source.axis < t->rank ? t->shape[source.axis] : 0;
        if (source.to == SIZE_MAX) source.to = size;
        if (source.from >= source.to || source.to > size)
            return bad_input(err, "the slice does not lie within the shape %s",
                             phrase_shape(t->rank, t->shape).text);
        t->data = (const char *)t->data + source.from * strides[source.axis] * dtype_size(t->dtype);
        t->shape[source.axis] = source.to - source.from;
    }
    if (source.transposed && t->rank >= 2) {
        swap(&t->shape[t->rank - 2]);
        swap(&strides[t->rank - 2]);
    }
    return stored_gather(s->arena, t, strides, false, err);
}

/* ---- One entry ---- */

/* Gives the heads' tensors a first axis. */
static bool stack(Sources *s, const MapEntry *entry, StoredTensor *all, Error *err) {
    Text data = text_new(s->arena);
    StoredTensor first = {0}, t;
    for (size_t h = 0; h < entry->sources.count; h++) {
        if (!evaluate(s, entry->sources.items[h], &t, err)) return false;
        if (h == 0) first = t;
        if (t.rank > 2 || t.dtype != first.dtype || t.rank != first.rank ||
            memcmp(t.shape, first.shape, (size_t)t.rank * sizeof(size_t)) != 0)
            return bad_input(err, "the heads' tensors must be alike in type and shape, with at "
                                  "most two axes");
        text_append(&data, t.data, stored_bytes(&t));
    }
    *all = (StoredTensor){.dtype = first.dtype,
                          .rank = first.rank + 1,
                          .shape = {entry->sources.count, first.shape[0], first.shape[1]},
                          .data = data.data};
    return arena_ok(s->arena, err);
}

/* Whether the name ends in the prefix and one of the letters. */
static bool is_one_of(const char *name, const char *prefix, const char *letters) {
    for (; *letters; letters++)
        if (name_ends_in(name, phrase_format("%s%c", prefix, *letters).text)) return true;
    return false;
}

static bool has_heads(const char *name) {
    return is_one_of(name, "W_", "QKVO") || is_one_of(name, "b_", "QKV");
}

static bool has_head_axis(const StoredTensor *t) {
    return has_heads(t->name) && t->rank == (is_one_of(t->name, "b_", "QKV") ? 2 : 3);
}

static bool blame(const MapEntry *entry, Arena *arena, Error *err) {
    Text value = text_new(arena);
    map_entry_write(&value, entry);
    return error_in(err, "%s = %.200s: ", phrase_shown(entry->ours).text, text_string(&value));
}

static bool make_tensor(Sources *s, const MapEntry *entry, Facts *facts, StoredTensor *t,
                        Error *err) {
    if (!(entry->by_head ? stack(s, entry, t, err) : evaluate(s, entry->sources.items[0], t, err)))
        return blame(entry, s->arena, err);
    t->name = entry->ours;
    /* A table of positions often has an axis for the batch. */
    if (name_ends_in(t->name, "W_pos") && t->rank == 3 && (t->shape[0] == 1 || t->shape[1] == 1))
        *t =
            (StoredTensor){t->name, t->dtype, 2, {t->shape[0] * t->shape[1], t->shape[2]}, t->data};
    if (s->d_model == 0 && t->rank >= 2 && strstr(t->name, ".W_"))
        s->d_model = t->shape[t->rank - 1 - is_one_of(t->name, "W_", "QKVU")];
    return !has_head_axis(t) ||
           facts_learn(facts, FACT_N_HEADS, (double)t->shape[0],
                       arena_format(facts->arena, "the tensors for %s", t->name), err);
}

/* From [D, H E], [H E, D] or [H E], in which the heads lie side by side. */
static bool split_heads(Arena *arena, const Facts *facts, StoredTensor *t, Error *err) {
    if (!has_heads(t->name) || has_head_axis(t)) return true;
    if (!facts->sources[FACT_N_HEADS])
        return bad_input(err, "the heads lie side by side, so the tensors do not tell how many "
                              "there are; say with --set model.n_heads=N");
    bool reads = is_one_of(t->name, "W_", "QKV");
    size_t H = (size_t)facts->spec.n_heads, HE = t->shape[reads], D = t->shape[!reads];
    if (t->rank != (is_one_of(t->name, "b_", "QKV") ? 1 : 2) || H == 0 || HE % H != 0)
        return bad_input(err, "the shape %s does not fit a model of %zu heads",
                         phrase_shape(t->rank, t->shape).text, H);
    size_t E = HE / H;
    *t = (StoredTensor){t->name, t->dtype, t->rank + 1, {H, reads ? D : E, reads ? E : D}, t->data};
    return !reads || stored_gather(arena, t, (size_t[]){E, HE, 1}, false, err);
}

/* ---- The whole map ---- */

static bool mark_ignored(Sources *s, const Value *names, Error *err) {
    for (size_t i = 0; names && i < names->count; i++) {
        const StoredTensor *t = tensor_file_find(s->file, names->items[i]->string);
        if (!t)
            return no_such_tensor(s->file, names->items[i]->string, err) ||
                   error_in(err, "ignore: ");
        s->used[t - s->file->tensors] = true;
    }
    return true;
}

bool name_map_apply(Arena *arena, const NameMap *map, Facts *facts, TensorFile *file, Error *err) {
    Sources s = {arena, file, arena_new(arena, bool, file->n_tensors),
                 .d_model = (size_t)facts->spec.d_model};
    StoredTensor *tensors = arena_new(arena, StoredTensor, map->count + file->n_tensors);
    if (!arena_ok(arena, err) || !mark_ignored(&s, map->ignored, err)) return false;
    /* The stored tensors go first, since they tell the identity's size. */
    for (int identities = 0; identities < 2; identities++)
        for (size_t i = 0; i < map->count; i++) {
            const MapEntry *entry = &map->entries[i];
            if ((starts_with(entry->sources.items[0], IDENTITY)) == identities &&
                !make_tensor(&s, entry, facts, &tensors[i], err))
                return false;
        }
    size_t count = 0;
    for (; count < map->count; count++)
        if (!split_heads(arena, facts, &tensors[count], err))
            return facts->sources[FACT_N_HEADS] && blame(&map->entries[count], arena, err);
    for (size_t i = 0; i < file->n_tensors; i++)
        if (!s.used[i]) tensors[count++] = file->tensors[i];
    file->tensors = tensors;
    file->n_tensors = count;
    return true;
}
