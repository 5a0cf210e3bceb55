#include "analyze/measure/hooks.h"

#include <math.h>

#include "analyze/data/saved.h"
#include "analyze/model/masked.h"
#include "common/base/words.h"

typedef enum {
    HOOK_EMBED,
    HOOK_POS_EMBED,
    HOOK_RESID_PRE,
    HOOK_SCALE,
    HOOK_NORMALIZED,
    HOOK_Q,
    HOOK_K,
    HOOK_V,
    HOOK_ROT_Q,
    HOOK_ROT_K,
    HOOK_Z,
    HOOK_RESULT,
    HOOK_SCORES,
    HOOK_PATTERN,
    HOOK_ATTN_OUT,
    HOOK_RESID_POST,
    HOOK_LOGITS,
} HookKind;

/* Those from HOOK_RESID_PRE to HOOK_RESID_POST follow "blocks.L.". */
static const char *const NAMES[] = {
    [HOOK_EMBED] = "hook_embed",
    [HOOK_POS_EMBED] = "hook_pos_embed",
    [HOOK_RESID_PRE] = "hook_resid_pre",
    [HOOK_SCALE] = "ln1.hook_scale",
    [HOOK_NORMALIZED] = "ln1.hook_normalized",
    [HOOK_Q] = "attn.hook_q",
    [HOOK_K] = "attn.hook_k",
    [HOOK_V] = "attn.hook_v",
    [HOOK_ROT_Q] = "attn.hook_rot_q",
    [HOOK_ROT_K] = "attn.hook_rot_k",
    [HOOK_Z] = "attn.hook_z",
    [HOOK_RESULT] = "attn.hook_result",
    [HOOK_SCORES] = "attn.hook_attn_scores",
    [HOOK_PATTERN] = "attn.hook_pattern",
    [HOOK_ATTN_OUT] = "hook_attn_out",
    [HOOK_RESID_POST] = "hook_resid_post",
    [HOOK_LOGITS] = "logits",
};

typedef struct Hook {
    const char *name;
    HookKind kind;
    int depth;
    Array *array;
} Hook;

static bool is_per_head(HookKind kind) {
    return kind >= HOOK_Q && kind <= HOOK_PATTERN;
}

static bool is_square(HookKind kind) {
    return kind == HOOK_SCORES || kind == HOOK_PATTERN;
}

/* Of its last axis. */
static int hook_width(const ModelSpec *spec, HookKind kind, int length) {
    if (kind >= HOOK_Q && kind <= HOOK_Z) return spec->d_head;
    if (is_square(kind)) return length;
    return kind == HOOK_SCALE ? 1 : kind == HOOK_LOGITS ? spec->d_vocab_out : spec->d_model;
}

static bool model_has(const Model *model, HookKind kind) {
    bool rotary = spec_rotates(&model->spec);
    switch (kind) {
    case HOOK_POS_EMBED: return model->W_pos != NULL;
    case HOOK_NORMALIZED: return model->spec.normalization != NORM_NONE;
    case HOOK_ROT_Q: return rotary;
    case HOOK_ROT_K: return rotary || model->spec.smeared_keys;
    default: return true;
    }
}

static void list_hook(Arena *arena, Hooks *hooks, const char *name, HookKind kind, int depth) {
    if (!model_has(hooks->model, kind)) return;
    Hook *list = arena_grow(arena, hooks->list, hooks->count, &hooks->capacity, sizeof *list);
    if (!list) return;
    hooks->list = list;
    list[hooks->count++] = (Hook){.name = name, .kind = kind, .depth = depth};
}

static void list_hooks(Arena *arena, Hooks *hooks) {
    int n_layers = hooks->model->spec.n_layers;
    list_hook(arena, hooks, NAMES[HOOK_EMBED], HOOK_EMBED, 0);
    list_hook(arena, hooks, NAMES[HOOK_POS_EMBED], HOOK_POS_EMBED, 0);
    for (int l = 0; l < n_layers; l++)
        for (HookKind kind = HOOK_RESID_PRE; kind <= HOOK_RESID_POST; kind++)
            list_hook(arena, hooks, arena_format(arena, "blocks.%d.%s", l, NAMES[kind]), kind, l);
    list_hook(arena, hooks, "ln_final.hook_scale", HOOK_SCALE, n_layers);
    list_hook(arena, hooks, "ln_final.hook_normalized", HOOK_NORMALIZED, n_layers);
    list_hook(arena, hooks, NAMES[HOOK_LOGITS], HOOK_LOGITS, n_layers);
}

static bool keep_wanted(Hooks *hooks, const char *wanted, Error *err) {
    Phrase word;
    for (const char *rest = wanted; next_word(&rest, &word);) {
        bool found = false;
        for (size_t i = 0; i < hooks->count; i++)
            found |= strstr(hooks->list[i].name, word.text) != NULL;
        if (!found)
            return bad_input(err, "no saved name holds %s; try logits, hook_pattern or blocks.0",
                             word.text);
    }
    size_t kept = 0;
    for (size_t i = 0; i < hooks->count; i++) {
        bool keep = false;
        for (const char *rest = wanted; !keep && next_word(&rest, &word);)
            keep = strstr(hooks->list[i].name, word.text) != NULL;
        if (keep) hooks->list[kept++] = hooks->list[i];
    }
    hooks->count = kept;
    return true;
}

static Array *add_tensor(const Subject *subject, const Hook *hook, Findings *out) {
    const Data *data = &subject->data;
    int n_heads = subject->model.spec.n_heads;
    int width = hook_width(&subject->model.spec, hook->kind, data->max_length);
    if (is_square(hook->kind)) return saved_patterns(data, hook->name, n_heads, out);
    if (!is_per_head(hook->kind)) return saved_by_position(data, hook->name, width, out);
    size_t shape[] = {(size_t)data->n_rows, (size_t)data->max_length, (size_t)n_heads,
                      (size_t)width};
    return findings_tensor(out, hook->name, 4, shape);
}

bool hooks_create(Arena *arena, const Subject *subject, const char *wanted, Findings *out,
                  Hooks *hooks, Error *err) {
    const ModelSpec *spec = &subject->model.spec;
    *hooks = (Hooks){.model = &subject->model};
    list_hooks(arena, hooks);
    if (!arena_ok(arena, err) || (wanted && !keep_wanted(hooks, wanted, err))) return false;
    size_t per_position = 0;
    for (size_t i = 0; i < hooks->count; i++)
        per_position += (size_t)hook_width(spec, hooks->list[i].kind, subject->data.max_length) *
                        (size_t)(is_per_head(hooks->list[i].kind) ? spec->n_heads : 1);
    if (!saved_begin(&subject->data, per_position, out, err)) return false;
    for (size_t i = 0; i < hooks->count; i++)
        hooks->list[i].array = add_tensor(subject, &hooks->list[i], out);
    return findings_ok(out, err);
}

static const double *of_head(const HeadCache *head, HookKind kind) {
    switch (kind) {
    case HOOK_Q: return head->q;
    case HOOK_K: return head->k;
    case HOOK_V: return head->v;
    case HOOK_ROT_Q: return head->rot_q;
    case HOOK_ROT_K: return head->rot_k;
    case HOOK_Z: return head->z;
    case HOOK_SCORES: return head->scores;
    case HOOK_PATTERN: return head->pattern;
    default: return head->result;
    }
}

static void fill_heads(const Model *model, const Hook *hook, const Visit *visit) {
    const ModelSpec *spec = &model->spec;
    int length = visit->cache->length, width = hook_width(spec, hook->kind, length);
    for (int h = 0; h < spec->n_heads; h++) {
        const HeadCache *head = &visit->cache->heads[hook->depth * spec->n_heads + h];
        Matrix64 to =
            is_square(hook->kind)
                ? saved_pattern(hook->array, visit->index, h, length)
                : matrix_cols(saved_row(hook->array, visit->index, length), h * width, width);
        matrix_copy(to, matrix_of(of_head(head, hook->kind), length, width));
        if (hook->kind == HOOK_SCORES)
            fill_hidden(mask_in_row(model->masks[hook->depth], length), to, -INFINITY);
    }
}

static void fill_stream(const Model *model, const Hook *hook, const Cache *cache, Matrix64 to) {
    const Residual *resid = &cache->resids[hook->depth];
    const double *from = NULL;
    switch (hook->kind) {
    case HOOK_EMBED: from = cache->writes[WRITER_TOKENS]; break;
    case HOOK_POS_EMBED: from = cache->writes[WRITER_POSITIONS]; break;
    case HOOK_RESID_PRE: from = resid->x; break;
    case HOOK_RESID_POST: from = resid[1].x; break;
    case HOOK_SCALE: from = resid->scale; break;
    case HOOK_LOGITS: unembed(model, cache->final, to.rows, to.data); return;
    case HOOK_NORMALIZED: /* before the gain and the bias */
        norm_linear(model, &(Norm){0}, resid->x, resid->scale, to.rows, to.data);
        return;
    default:
        for (int h = 0; h < model->spec.n_heads; h++) {
            const HeadCache *head = &cache->heads[hook->depth * model->spec.n_heads + h];
            matrix_add(to, matrix_of(head->result, to.rows, to.cols), 1);
        }
        add_bias(to.data, model->layers[hook->depth].b_O, to.rows, to.cols);
        return;
    }
    matrix_copy(to, matrix_of(from, to.rows, to.cols));
}

void hooks_fill(const Hooks *hooks, const Visit *visit) {
    for (size_t i = 0; i < hooks->count; i++) {
        const Hook *hook = &hooks->list[i];
        if (is_per_head(hook->kind))
            fill_heads(hooks->model, hook, visit);
        else
            fill_stream(hooks->model, hook, visit->cache,
                        saved_row(hook->array, visit->index, visit->cache->length));
    }
}
