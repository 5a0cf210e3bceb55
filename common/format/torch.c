/* Finds the model and its config among a pickle's objects. */
#include "common/format/torch.h"

#include <string.h>

#include "common/format/npy.h"
#include "common/format/torch_tensor.h"
#include "common/format/utf8.h"

enum { LONGEST_NAME = 200, MAX_VISITS = 2 * MAX_PICKLE_STEPS, MAX_CONFIG_KEYS = 10000 };

typedef struct {
    const char *name;
    const Pickled *object;
} Named;

typedef struct {
    Named *items;
    size_t count, capacity;
} Tensors;

typedef struct {
    Pickled *object;
    const char *key;
    int depth;
} Node;

typedef struct {
    Arena *arena;
    const TorchQuery *query;
    Node *queue; /* breadth first, so that what is outermost comes first */
    size_t n_queued, capacity;
    size_t visits, n_names; /* shared objects could otherwise make a walk endless */

    Tensors model;
    Node place, rival; /* of the model, and of one with as good a claim */
    size_t n_models;
    const Pickled *config;
} Search;

/* The key of a dict's entry i, if it is a string of a reasonable length. */
static const char *key_at(const Pickled *dict, size_t i) {
    const Pickled *key = dict->items[2 * i];
    return key->size <= LONGEST_NAME ? pickled_text(key, PICKLED_STRING) : NULL;
}

/* Counts the entries that the caller is about to look at. */
static size_t visit_entries(Search *s, const Pickled *dict) {
    size_t count = dict && dict->kind != PICKLED_LIST ? dict->count / 2 : 0;
    s->visits += count + 1;
    return s->visits > MAX_VISITS ? 0 : count;
}

static const Pickled *attribute(Search *s, const Pickled *object, const char *name) {
    return visit_entries(s, object->state) ? pickled_get(object->state, name) : NULL;
}

/* The name of a member, or NULL once there have been too many. */
static const char *join(Search *s, const char *prefix, const char *key) {
    if (!*prefix) return key;
    if (++s->n_names <= MAX_STORED_TENSORS && strlen(prefix) <= LONGEST_NAME)
        return arena_format(s->arena, "%s.%s", prefix, key);
    s->visits = MAX_VISITS + 1;
    return NULL;
}

static void list_dict(Search *s, const Pickled *dict, const char *prefix, Tensors *tensors) {
    for (size_t i = 0, count = visit_entries(s, dict); i < count; i++) {
        const char *key = key_at(dict, i);
        const Pickled *object = dict->items[2 * i + 1];
        const char *name = key && torch_is_tensor(object) ? join(s, prefix, key) : NULL;
        if (!name || tensors->count > MAX_STORED_TENSORS) continue;
        Named *items =
            arena_grow(s->arena, tensors->items, tensors->count, &tensors->capacity, sizeof(Named));
        if (!items) return;
        tensors->items = items;
        items[tensors->count++] = (Named){name, object};
    }
}

/* As state_dict() would. Other attributes are passed over, since they alias these. */
static void list_module(Search *s, const Pickled *module, const char *prefix, int depth,
                        Tensors *tensors) {
    list_dict(s, attribute(s, module, "_parameters"), prefix, tensors);
    list_dict(s, attribute(s, module, "_buffers"), prefix, tensors);
    const Pickled *children = attribute(s, module, "_modules");
    if (depth > MAX_NESTING) s->visits = MAX_VISITS + 1;
    for (size_t i = 0, count = visit_entries(s, children); i < count; i++) {
        const char *key = key_at(children, i), *name = key ? join(s, prefix, key) : NULL;
        if (name) list_module(s, children->items[2 * i + 1], name, depth + 1, tensors);
    }
}

static bool is_usual(const char *key) {
    return !strcmp(key, "model") || !strcmp(key, "state_dict") || !strcmp(key, "model_state_dict");
}

static void consider_model(Search *s, Node node, Tensors tensors) {
    bool marked = false;
    for (size_t i = 0; i < tensors.count; i++)
        marked |= s->query->marks_model(tensors.items[i].name);
    if (!marked) return;
    bool first = s->n_models++ == 0, level = !first && node.depth == s->place.depth;
    if (first || (level && is_usual(node.key) && !is_usual(s->place.key))) {
        s->model = tensors;
        s->place = node;
        s->rival = (Node){0};
    } else if (level && is_usual(node.key) == is_usual(s->place.key)) {
        s->rival = node;
    }
}

static void enqueue(Search *s, Pickled *object, const char *key, int depth) {
    if (!object || object->seen || (object->count == 0 && !object->state)) return;
    object->seen = true;
    Node *queue = arena_grow(s->arena, s->queue, s->n_queued, &s->capacity, sizeof(Node));
    if (!queue) return;
    s->queue = queue;
    queue[s->n_queued++] = (Node){object, key, depth};
}

static void examine(Search *s, Node node) {
    Pickled *object = node.object;
    Tensors tensors = {0};
    bool is_module = attribute(s, object, "_modules") != NULL;
    if (is_module)
        list_module(s, object, "", 0, &tensors);
    else
        list_dict(s, object, "", &tensors);
    /* A module's tensors have been listed, so its parts are searched for a config alone. */
    if (node.depth >= 0) consider_model(s, node, tensors);
    int depth = is_module || node.depth < 0 ? -1 : node.depth + 1;

    for (size_t i = 0, count = visit_entries(s, object); i < count; i++) {
        const char *key = key_at(object, i);
        if (key && !s->config && s->query->marks_config(key)) s->config = object;
        enqueue(s, object->items[2 * i + 1], key ? key : node.key, depth);
    }
    for (size_t i = 0; object->kind == PICKLED_LIST && i < object->count; i++)
        enqueue(s, object->items[i], node.key, depth);
    enqueue(s, object->state, node.key, depth);
}

/* A NumPy scalar is scalar(dtype("f8", ...), bytes). Protocol 2 spells bytes as Latin-1 text. */
static bool read_numpy_scalar(const Pickled *call, double *number) {
    if (!pickled_calls(call, "numpy.core.multiarray.scalar") &&
        !pickled_calls(call, "numpy._core.multiarray.scalar"))
        return false;
    const Pickled *type = pickled_item(call->arguments, 0),
                  *data = pickled_item(call->arguments, 1);
    const char *code = type ? pickled_text(pickled_item(type->arguments, 0), PICKLED_STRING) : NULL;
    if (pickled_calls(data, "_codecs.encode")) data = pickled_item(data->arguments, 0);
    if (!code || !data || (data->kind != PICKLED_STRING && data->kind != PICKLED_BYTES))
        return false;
    unsigned char bytes[8] = {0};
    const char *at = data->text, *end = at + data->size;
    for (size_t i = 0, length = 1; i < sizeof bytes && at < end; i++, at += length) {
        uint32_t byte = (unsigned char)*at;
        if (data->kind == PICKLED_STRING) length = utf8_decode(at, end, &byte);
        bytes[i] = (unsigned char)byte;
    }
    StoredTensor scalar = {.dtype = dtype_from_numpy(code, strlen(code)), .data = bytes};
    if (scalar.dtype == N_DTYPES) return false;
    *number = stored_at(&scalar, 0);
    return true;
}

static Value scalar_value(const Pickled *object) {
    Value value = {.type = VALUE_FLOAT};
    switch (object->kind) {
    case PICKLED_NONE: return (Value){.type = VALUE_NULL};
    case PICKLED_BOOL: return (Value){.type = VALUE_BOOL, .boolean = object->integer};
    case PICKLED_INTEGER:
        return (Value){
            .type = VALUE_INTEGER, .integer = object->integer, .number = (double)object->integer};
    case PICKLED_FLOAT: return (Value){.type = VALUE_FLOAT, .number = object->number};
    case PICKLED_STRING:
        return (Value){.type = VALUE_STRING, .string = object->text, .count = object->size};
    default: return read_numpy_scalar(object, &value.number) ? value : (Value){.type = VALUE_ARRAY};
    }
}

static const Value *config_value(Arena *arena, const Pickled *dict) {
    Value *table = value_new(arena, VALUE_TABLE);
    for (size_t i = 0; i < dict->count / 2 && i < MAX_CONFIG_KEYS; i++) {
        Value *member = key_at(dict, i) ? value_new(arena, VALUE_NULL) : NULL;
        if (!member) continue;
        *member = scalar_value(dict->items[2 * i + 1]);
        value_set(arena, table, key_at(dict, i), member);
    }
    return table;
}

static bool search(Search *s, Pickled *root, Error *err) {
    enqueue(s, root, "", 0);
    for (size_t i = 0; i < s->n_queued && s->visits <= MAX_VISITS; i++) examine(s, s->queue[i]);
    if (!arena_ok(s->arena, err)) return false;
    if (s->visits > MAX_VISITS || s->model.count > MAX_STORED_TENSORS)
        return bad_input(err, "the pickle holds too many objects, or nests them too deeply; save "
                              "the model's state_dict() alone");
    if (s->rival.object)
        return bad_input(err,
                         "the file holds several models (under \"%s\" and \"%s\"); save the "
                         "one that you mean in a file of its own",
                         phrase_excerpt(s->place.key, strlen(s->place.key)).text,
                         phrase_excerpt(s->rival.key, strlen(s->rival.key)).text);
    return true;
}

bool torch_parse(Arena *arena, Bytes bytes, const TorchQuery *query, TorchModel *model,
                 Error *err) {
    TorchArchive archive;
    Search s = {.arena = arena, .query = query, .place = {.key = ""}};
    Pickled *root = torch_open(arena, bytes, &archive, err);
    if (!root || !search(&s, root, err)) return false;
    StoredTensor *tensors = arena_new(arena, StoredTensor, s.model.count);
    *model = (TorchModel){.file = {.tensors = tensors, .n_tensors = s.model.count},
                          .key = s.place.key,
                          .n_models = s.n_models,
                          .config = s.config ? config_value(arena, s.config) : NULL};
    if (!arena_ok(arena, err)) return false;
    for (size_t i = 0; i < s.model.count; i++) {
        const char *name = tensors[i].name = s.model.items[i].name;
        if (!torch_tensor(&archive, s.model.items[i].object, &tensors[i], err))
            return error_in(err, "tensor %s: ", phrase_excerpt(name, strlen(name)).text);
    }
    return true;
}
