/* A part takes a role only if its name allows that, and no other part's does. */
#include "common/model/own_module.h"

#include <string.h>

#include "common/base/words.h"
#include "common/format/utf8.h"
#include "common/model/import.h"
#include "common/model/module_parts.h"

enum { MOST_TENSORS = 2000, READERS = PART_Q | PART_K | PART_V | PART_QKV };

typedef struct {
    Arena *arena;
    Facts *facts;
    NameMap *map;
    ModulePart *parts, *end;
    size_t d_model;
    int n_layers;
    const char *doubt; /* the first */
    bool fused;
} Reading;

static void doubt(Reading *r, const char *what) {
    if (!r->doubt) r->doubt = what;
}

static Phrase name_of(const ModulePart *part) {
    return phrase_shown(part->weight->name);
}

static void add(Reading *r, const char *ours, const char *source) {
    const char **sources = arena_copy(r->arena, &source, sizeof source);
    name_map_add(r->arena, r->map, (MapEntry){ours, {sources, 1}, false});
}

/* The one free part with that role, in that scope and head if there is a scope; or NULL. */
static ModulePart *take(Reading *r, unsigned role, const char *scope, int head) {
    ModulePart *found = NULL;
    for (ModulePart *p = r->parts; p < r->end; p++) {
        if (p->taken || !(p->roles & role) ||
            (scope && (strcmp(p->scope, scope) != 0 || p->head != head)))
            continue;
        if (found) {
            doubt(r, arena_format(r->arena, "%s and %s could play the same part",
                                  name_of(found).text, name_of(p).text));
            return NULL;
        }
        found = p;
    }
    if (found) found->taken = true;
    return found;
}

/* ".T" or "", for a matrix that reads the stream or writes to it; NULL if there is no telling. A
 * Linear is [out, in], but GPT-2's c_attn and c_proj may be either way round. */
static const char *turn_of(Reading *r, const ModulePart *part, bool reads) {
    const StoredTensor *t = part->weight;
    if (t->rank == 2 || (t->rank == 3 && !part->is_layer)) {
        bool as_it_is = t->shape[t->rank - 1 - reads] == r->d_model;
        bool turned = t->shape[t->rank - 2 + reads] == r->d_model;
        if (as_it_is != turned) return turned ? ".T" : "";
        if (turned && part->is_layer) return ".T";
    }
    doubt(r, arena_format(r->arena,
                          "the shape %s does not tell which way %s multiplies a stream of %zu",
                          phrase_shape(t->rank, t->shape).text, name_of(part).text, r->d_model));
    return NULL;
}

static const char *attention_name(Reading *r, char kind, char letter) {
    return arena_format(r->arena, "blocks.%d.attn.%c_%c", r->n_layers, kind, letter);
}

/* ---- Attention ---- */

/* The rows of a fused matrix or bias that are Q, K or V: a third, or a third of each head's. */
static void add_thirds(Reading *r, char kind, const StoredTensor *t, size_t width,
                       const char *turn) {
    bool by_head = r->facts->fused_by_head;
    size_t n_slices = by_head && r->facts->spec.n_heads > 0 ? (size_t)r->facts->spec.n_heads : 1;
    size_t each = width / 3 / n_slices;
    if (each * 3 * n_slices != width) {
        doubt(r, arena_format(r->arena, "%zu rows do not divide evenly into Q, K and V%s", width,
                              by_head ? " for each head" : ""));
        return;
    }
    for (size_t third = 0; third < 3; third++) {
        const char **sources = arena_new(r->arena, const char *, n_slices);
        for (size_t h = 0; sources && h < n_slices; h++)
            sources[h] = arena_format(r->arena, "%s[%s%zu:%zu]%s", t->name,
                                      kind == 'W' && !*turn ? ":, " : "", (3 * h + third) * each,
                                      (3 * h + third + 1) * each, turn);
        name_map_add(
            r->arena, r->map,
            (MapEntry){attention_name(r, kind, "QKV"[third]), {sources, n_slices}, n_slices > 1});
    }
}

/* Returns how its matrix is turned, or NULL. */
static const char *read_fused(Reading *r, const ModulePart *part) {
    const char *turn = turn_of(r, part, true);
    if (part->weight->rank != 2) doubt(r, "a fused matrix with three axes has no usual order");
    if (!turn || part->weight->rank != 2) return NULL;
    size_t width = part->weight->shape[!*turn];
    add_thirds(r, 'W', part->weight, width, turn);
    if (part->bias) add_thirds(r, 'b', part->bias, width, "");
    if (part->bias && stored_count(part->bias) != width) doubt(r, "a fused bias has another width");
    r->fused |= !name_ends_in(part->weight->name, "in_proj_weight"); /* whose order is known */
    return turn;
}

static size_t count_heads(const Reading *r, unsigned role, const char *scope) {
    size_t count = 0;
    for (const ModulePart *p = r->parts; p < r->end; p++)
        count += p->roles & role && p->head >= 0 && strcmp(p->scope, scope) == 0;
    return count;
}

/* Q, K, V or O: one part for the layer, or one for each head. `turn` is NULL unless it is known. */
static void read_matrix(Reading *r, const char *scope, unsigned role, char letter,
                        const char *turn) {
    size_t n_heads = count_heads(r, role, scope), count = n_heads ? n_heads : 1, n_biases = 0;
    const char **weights = arena_new(r->arena, const char *, count);
    const char **biases = arena_new(r->arena, const char *, count);
    for (size_t h = 0; biases && h < count; h++) {
        const ModulePart *part = take(r, role, scope, n_heads ? (int)h : -1);
        if (!part)
            doubt(r, arena_format(r->arena, "nothing is named like %s",
                                  attention_name(r, 'W', letter)));
        const char *own = !part ? NULL : turn ? turn : turn_of(r, part, role != PART_O);
        if (!own) return;
        weights[h] = arena_format(r->arena, "%s%s", part->weight->name, own);
        if (part->bias) biases[n_biases++] = part->bias->name;
    }
    name_map_add(r->arena, r->map,
                 (MapEntry){attention_name(r, 'W', letter), {weights, count}, n_heads > 0});
    if (n_biases == count && (role != PART_O || n_heads == 0))
        name_map_add(r->arena, r->map,
                     (MapEntry){attention_name(r, 'b', letter), {biases, count}, n_heads > 0});
    else if (n_biases > 0)
        doubt(r, arena_format(r->arena, "the heads' biases do not make up %s",
                              attention_name(r, 'b', letter)));
}

/* Beside the layers, `out` or `proj` may well be the unembedding, unless it has W_O's shape. */
static void rule_out_by_shape(Reading *r, const ModulePart *reader) {
    size_t count = stored_count(reader->weight) / (reader->roles & PART_QKV ? 3 : 1);
    size_t n_heads = count_heads(r, reader->roles, reader->scope);
    for (ModulePart *p = r->parts; p < r->end; p++) {
        if (p->roles != (PART_O | PART_UNEMBEDDING) || strcmp(p->scope, reader->scope) != 0)
            continue;
        if (stored_count(p->weight) != count * (n_heads && p->head < 0 ? n_heads : 1))
            p->roles = PART_UNEMBEDDING;
    }
}

static void read_layer(Reading *r, const ModulePart *reader) {
    rule_out_by_shape(r, reader);
    const ModulePart *fused = take(r, PART_QKV, reader->scope, -1);
    const char *turn = fused ? read_fused(r, fused) : NULL;
    for (unsigned i = 0; !fused && i < 3; i++)
        read_matrix(r, reader->scope, (unsigned)PART_Q << i, "QKV"[i], NULL);
    bool as_in_gpt2 = turn && !*turn && fused->is_layer;
    read_matrix(r, reader->scope, PART_O, 'O', as_in_gpt2 ? "" : NULL);
}

static void read_layers(Reading *r) {
    const char *scopes[MAX_LAYERS];
    int count = 0;
    for (const ModulePart *p = r->parts; p < r->end && count < MAX_LAYERS; p++) {
        bool is_new = p->roles & READERS;
        for (int l = 0; is_new && l < count; l++) is_new = strcmp(scopes[l], p->scope) != 0;
        if (!is_new) continue;
        scopes[count] = p->scope;
        if (!alike_but_for_digits(scopes[0], p->scope))
            doubt(r, "the layers' names do not tell their order");
        read_layer(r, p);
        r->n_layers = ++count;
    }
}

/* ---- The rest ---- */

static void add_norm(Reading *r, const char *ours, ModulePart *part) {
    part->taken = true;
    add(r, arena_format(r->arena, "%s.w", ours), part->weight->name);
    if (part->bias) add(r, arena_format(r->arena, "%s.b", ours), part->bias->name);
}

/* One for each layer, named alike, and a last one that is named as such or unlike those. */
static void read_norms(Reading *r) {
    ModulePart *last = NULL, *first = NULL;
    int n_norms = 0, n_lasts = 0;
    for (ModulePart *p = r->parts; p < r->end; p++) n_norms += (p->roles & PART_FINAL_NORM) != 0;
    if (n_norms == 0) return;
    for (ModulePart *p = r->parts; p < r->end; p++) {
        bool numbered = strpbrk(p->weight->name, "0123456789");
        if (p->roles == PART_FINAL_NORM ||
            (!n_lasts && p->roles & PART_NORM && !numbered && !*p->scope)) {
            n_lasts += p->roles == PART_FINAL_NORM ? 2 : 1;
            last = p;
        }
    }
    int layer = 0;
    for (ModulePart *p = r->parts; last && n_norms == r->n_layers + 1 && p < r->end; p++) {
        if (!(p->roles & PART_NORM) || p == last) continue;
        if (!first) first = p;
        if (alike_but_for_digits(first->weight->name, p->weight->name) &&
            (last->roles == PART_FINAL_NORM || *p->scope))
            add_norm(r, arena_format(r->arena, "blocks.%d.ln1", layer++), p);
    }
    if (last && layer == r->n_layers && n_norms == layer + 1)
        add_norm(r, "ln_final", last);
    else
        doubt(r, "its norms are not plainly one before each layer and one before the unembedding");
}

static void read_embeddings(Reading *r) {
    const ModulePart *tokens = take(r, PART_TOKENS, NULL, 0);
    const ModulePart *positions = take(r, PART_POSITIONS, NULL, 0);
    if (!tokens || tokens->weight->rank != 2) {
        doubt(r, "nothing is named like embed.W_E");
        return;
    }
    r->d_model = tokens->weight->shape[1];
    add(r, "embed.W_E", tokens->weight->name);
    if (positions) add(r, "pos_embed.W_pos", positions->weight->name);
    if (tokens->bias || (positions && positions->bias))
        doubt(r, "an embedding has a bias, as a Linear on one-hot vectors would");
}

static void read_unembedding(Reading *r) {
    const ModulePart *part = take(r, PART_UNEMBEDDING, NULL, 0);
    if (!part) doubt(r, "nothing is named like unembed.W_U");
    const char *turn = part ? turn_of(r, part, true) : NULL;
    if (!turn) return;
    add(r, "unembed.W_U", arena_format(r->arena, "%s%s", part->weight->name, turn));
    if (part->bias) add(r, "unembed.b_U", part->bias->name);
}

/* The later layers are read as the first is. */
static void state_reading(const Reading *r) {
    Text text = text_new(r->facts->arena);
    for (const MapEntry *e = r->map->entries; e < r->map->entries + r->map->count; e++) {
        if (starts_with(e->ours, "blocks.") && !starts_with(e->ours, "blocks.0.")) continue;
        text_printf(&text, "%s%s = %s%s", text.size ? "; " : "the tensors are read as ",
                    strstr(e->ours, "ln") ? e->ours : strrchr(e->ours, '.') + 1,
                    string_visible(r->arena, e->sources.items[0]),
                    e->by_head ? " for head 0, and so on" : "");
    }
    text_printf(&text, "%s (--map FILE.toml)",
                r->n_layers > 1 ? "; and likewise in later layers" : "");
    facts_assume(r->facts, text_string(&text));
    facts_assume(r->facts, "the module computes what docs/model.md does: unscaled embeddings, each "
                           "layer added to a residual stream, and any norm before what it feeds");
    if (r->fused && !r->facts->fused_by_head && r->facts->spec.n_heads > 1) {
        facts_assume(r->facts, "a fused matrix holds all of Q, then K, then V, and not each head's "
                               "three in turn (--set model.fused_qkv=by_head)");
        facts_suggest(r->facts, "model.fused_qkv=by_head");
    }
}

bool own_module_map(Arena *arena, const TensorFile *file, Facts *facts, NameMap *map, Error *err) {
    if (facts->fused_by_head && !facts->sources[FACT_N_HEADS])
        return bad_input(err, "model.fused_qkv=by_head needs --set model.n_heads=N");
    Reading r = {arena, facts, .map = map};
    size_t count = file->n_tensors <= MOST_TENSORS ? module_parts(arena, file, &r.parts) : 0;
    if (!arena_ok(arena, err)) return false;
    r.end = count ? r.parts + count : r.parts;
    *map = (NameMap){0};
    read_embeddings(&r);
    read_layers(&r);
    read_norms(&r);
    read_unembedding(&r);
    for (const ModulePart *p = r.parts; p != r.end; p++)
        if (!p->taken)
            doubt(&r,
                  arena_format(arena, "the name of %s does not tell its part", name_of(p).text));
    if (!arena_ok(arena, err)) return false;
    if (!r.doubt) {
        state_reading(&r);
        return true;
    }
    Text form = text_new(arena);
    name_map_write_form(&form, map, r.n_layers ? r.n_layers : 1, file);
    if (!arena_ok(arena, err)) return false;
    error_set(err, STATUS_BAD_INPUT,
              "these are not TransformerLens's names, and the reading is in doubt: %s. Fill in a "
              "map, and pass it to headlight-analyze as --map FILE.toml",
              r.doubt);
    return error_form(err, text_string(&form));
}
