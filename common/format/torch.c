/* Finds the model and its configs among a pickle's objects. */
#include "common/format/torch.h"

#include <string.h>

#include "common/format/torch_tensor.h"
#include "common/format/torch_value.h"
#include "common/format/utf8.h"

enum { MAX_VISITS = 2 * MAX_PICKLE_STEPS, MAX_CONFIGS = 64 };

typedef struct {
    const char *name;
    const Pickled *object;
    bool loose;
} Named;

typedef struct {
    Named *items;
    size_t count, capacity;
} Tensors;

typedef struct {
    Pickled *object;
    const char *key;
    const Pickled *holder; /* the dict that has it under that key */
    int depth;             /* -1 inside the model */
} Node;

typedef struct {
    Node node;
    Tensors tensors;
    size_t claim; /* the larger, the likelier that it is a model */
} Candidate;

typedef struct {
    Arena *arena;
    const TorchQuery *query;
    Node *queue; /* breadth first, so that what is outermost comes first */
    size_t n_queued, capacity;
    size_t visits, n_names; /* shared objects could otherwise make a walk endless */

    Candidate *models; /* those with the best claim so far */
    size_t n_models, room;
    Node configs[MAX_CONFIGS];
    size_t n_configs;
} Search;

/* Counts the entries that the caller is about to look at. */
static size_t visit_entries(Search *s, const Pickled *dict) {
    size_t count = dict && dict->kind != PICKLED_LIST ? dict->count / 2 : 0;
    s->visits += count + 1;
    return s->visits > MAX_VISITS ? 0 : count;
}

static const Pickled *attribute(Search *s, const Pickled *object, const char *name) {
    return visit_entries(s, object->state) ? pickled_get(object->state, name) : NULL;
}

/* torch.compile's wrapper is pickled as a call with the module as its first argument. */
static Pickled *uncompiled(Pickled *object) {
    bool wraps = pickled_calls(object, "torch._dynamo.eval_frame.OptimizedModule");
    Pickled *inner = wraps ? pickled_item(object->arguments, 0) : NULL;
    return inner ? inner : object;
}

/* The name of a member, or NULL once there have been too many. */
static const char *join(Search *s, const char *prefix, const char *key) {
    if (!*prefix) return key;
    if (++s->n_names <= MAX_STORED_TENSORS && strlen(prefix) <= LONGEST_PICKLED_NAME)
        return arena_format(s->arena, "%s.%s", prefix, key);
    s->visits = MAX_VISITS + 1;
    return NULL;
}

static bool asks(bool (*question)(const char *), const char *name) {
    return question && name && question(name);
}

static void list_dict(Search *s, const Pickled *dict, const char *prefix, bool loose,
                      Tensors *tensors) {
    for (size_t i = 0, count = visit_entries(s, dict); i < count; i++) {
        const char *key = pickled_key(dict, i);
        const Pickled *object = dict->items[2 * i + 1];
        bool wanted =
            key && torch_is_tensor(object) && (!loose || asks(s->query->wants_loose, key));
        const char *name = wanted ? join(s, prefix, key) : NULL;
        if (!name || tensors->count > MAX_STORED_TENSORS) continue;
        Named *items =
            arena_grow(s->arena, tensors->items, tensors->count, &tensors->capacity, sizeof(Named));
        if (!items) return;
        tensors->items = items;
        items[tensors->count++] = (Named){name, object, loose};
    }
}

/* As state_dict() would. Of other attributes, which may alias these, only what the query wants. */
static void list_module(Search *s, const Pickled *module, const char *prefix, int depth,
                        Tensors *tensors) {
    list_dict(s, attribute(s, module, "_parameters"), prefix, false, tensors);
    list_dict(s, attribute(s, module, "_buffers"), prefix, false, tensors);
    list_dict(s, module->state, prefix, true, tensors);
    const Pickled *children = attribute(s, module, "_modules");
    if (depth > MAX_NESTING) s->visits = MAX_VISITS + 1;
    for (size_t i = 0, count = visit_entries(s, children); i < count; i++) {
        const char *key = pickled_key(children, i), *name = key ? join(s, prefix, key) : NULL;
        if (name) list_module(s, uncompiled(children->items[2 * i + 1]), name, depth + 1, tensors);
    }
}

static bool is_usual(const char *key) {
    return !strcmp(key, "model") || !strcmp(key, "state_dict") || !strcmp(key, "model_state_dict");
}

static bool is_optimizer_state(const char *name) {
    return !strcmp(name, "exp_avg") || !strcmp(name, "momentum_buffer") ||
           !strcmp(name, "square_avg");
}

static void consider_model(Search *s, Node node, Tensors tensors) {
    size_t claim = tensors.count;
    for (size_t i = 0; i < tensors.count; i++) {
        if (is_optimizer_state(tensors.items[i].name)) return;
        if (asks(s->query->marks_model, tensors.items[i].name)) claim = SIZE_MAX;
    }
    if (claim == 0 || (s->n_models > 0 && claim < s->models[0].claim)) return;
    if (s->n_models > 0 && claim > s->models[0].claim) s->n_models = 0;
    Candidate *models = arena_grow(s->arena, s->models, s->n_models, &s->room, sizeof *models);
    if (!models) return;
    s->models = models;
    models[s->n_models++] = (Candidate){node, tensors, claim};
}

/* One that is found again inside the model is the model's own. */
static void consider_config(Search *s, Node node) {
    size_t at = 0;
    while (at < s->n_configs && s->configs[at].object != node.object) at++;
    if (at == MAX_CONFIGS) return;
    s->configs[at] = node;
    s->n_configs += at == s->n_configs;
}

static void enqueue(Search *s, Node node) {
    Pickled *object = node.object = uncompiled(node.object);
    if (!object || object->seen || (object->count == 0 && !object->state)) return;
    Node *queue = arena_grow(s->arena, s->queue, s->n_queued, &s->capacity, sizeof(Node));
    if (!queue) return;
    object->seen = true;
    s->queue = queue;
    queue[s->n_queued++] = node;
}

/* From outside, a module is listed and not entered: what is in it is its own. */
static void examine(Search *s, Node node) {
    Pickled *object = node.object;
    Tensors tensors = {0};
    bool outside = node.depth >= 0, is_module = outside && attribute(s, object, "_modules");
    if (is_module)
        list_module(s, object, "", 0, &tensors);
    else if (outside)
        list_dict(s, object, "", false, &tensors);
    consider_model(s, node, tensors);
    if (is_module) return;

    int depth = outside ? node.depth + 1 : -1;
    for (size_t i = 0, count = visit_entries(s, object); i < count; i++) {
        const char *key = pickled_key(object, i);
        Node member = {object->items[2 * i + 1], key ? key : node.key, object, depth};
        if (asks(s->query->marks_config, key) || (i == 0 && asks(s->query->names_config, node.key)))
            consider_config(s, node);
        if (member.object->kind == PICKLED_STRING && asks(s->query->names_config, key))
            consider_config(s, member);
        enqueue(s, member);
    }
    for (size_t i = 0; object->kind == PICKLED_LIST && i < object->count; i++)
        enqueue(s, (Node){object->items[i], node.key, node.holder, depth});
    enqueue(s, (Node){object->state, node.key, node.holder, depth});
}

static bool walk(Search *s, Node from, Error *err) {
    while (s->n_queued > 0) s->queue[--s->n_queued].object->seen = false;
    enqueue(s, from);
    for (size_t i = 0; i < s->n_queued && s->visits <= MAX_VISITS; i++) examine(s, s->queue[i]);
    bool too_many = s->visits > MAX_VISITS;
    for (size_t m = 0; m < s->n_models; m++)
        too_many |= s->models[m].tensors.count > MAX_STORED_TENSORS;
    return arena_ok(s->arena, err) &&
           (!too_many || bad_input(err, "the pickle holds too many objects, or nests them too "
                                        "deeply; save the model's state_dict() alone"));
}

static bool choose_model(const Search *s, Candidate *chosen, Error *err) {
    const Candidate *best = s->models, *rival = NULL;
    for (const Candidate *m = best + 1; m < s->models + s->n_models; m++) {
        if (m->node.depth > best->node.depth || is_usual(m->node.key) < is_usual(best->node.key))
            continue;
        rival = is_usual(m->node.key) == is_usual(best->node.key) ? m : NULL;
        if (!rival) best = m;
    }
    *chosen = *best;
    return !rival ||
           bad_input(err,
                     "the file holds several models (under \"%s\" and \"%s\"); save the "
                     "one that you mean in a file of its own",
                     phrase_shown(best->node.key).text, phrase_shown(rival->node.key).text);
}

static ConfigPlace place_of(const Search *s, Node config, Node model) {
    if (config.depth < 0) return CONFIG_INSIDE;
    for (size_t m = 0; m < s->n_models; m++) {
        Node other = s->models[m].node;
        bool lies_with = config.holder == other.holder && config.holder != model.holder;
        bool named_after = *other.key && !is_usual(other.key) && !strstr(model.key, other.key) &&
                           strstr(config.key, other.key);
        if (lies_with || named_after) return CONFIG_OF_OTHER;
    }
    return CONFIG_BESIDE;
}

static bool search(Search *s, Pickled *root, Candidate *chosen, Error *err) {
    if (torch_is_tensor(root)) {
        Named *alone = arena_copy(s->arena, &(Named){"", root, false}, sizeof *alone);
        chosen->tensors = (Tensors){alone, 1, 1};
        return arena_ok(s->arena, err);
    }
    if (!walk(s, (Node){root, "", NULL, 0}, err)) return false;
    if (s->n_models == 0) return true;
    if (!choose_model(s, chosen, err)) return false;
    list_dict(s, chosen->node.holder, "", true, &chosen->tensors);
    return !attribute(s, chosen->node.object, "_modules") ||
           walk(s, (Node){chosen->node.object, chosen->node.key, NULL, -1}, err);
}

bool torch_parse(Arena *arena, Bytes bytes, const TorchQuery *query, TorchModel *model,
                 Error *err) {
    TorchArchive archive;
    Search s = {.arena = arena, .query = query};
    Candidate chosen = {.node.key = ""};
    Pickled *root = torch_open(arena, bytes, &archive, err);
    if (!root || !search(&s, root, &chosen, err)) return false;
    StoredTensor *tensors = arena_new(arena, StoredTensor, chosen.tensors.count);
    TorchConfig *configs = arena_new(arena, TorchConfig, s.n_configs);
    bool *loose = arena_new(arena, bool, chosen.tensors.count);
    *model = (TorchModel){{.tensors = tensors, .n_tensors = chosen.tensors.count},
                          loose,
                          chosen.node.key,
                          s.n_models,
                          configs,
                          s.n_configs};
    for (size_t i = 0; configs && i < s.n_configs; i++)
        configs[i] = (TorchConfig){s.configs[i].key, place_of(&s, s.configs[i], chosen.node),
                                   torch_value(arena, s.configs[i].object)};
    if (!arena_ok(arena, err)) return false;
    for (size_t i = 0; i < chosen.tensors.count; i++) {
        loose[i] = chosen.tensors.items[i].loose;
        const char *name = tensors[i].name = chosen.tensors.items[i].name;
        if (!torch_tensor(&archive, chosen.tensors.items[i].object, &tensors[i], err))
            return error_in(err, "tensor %s: ", phrase_shown(name).text);
    }
    return true;
}
