#include "common/model/buffers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/portable_math.h"
#include "common/base/words.h"
#include "common/format/utf8.h"
#include "common/model/import.h"
#include "common/model/masks.h"

#define HIDING_SCORE (-1e4) /* at or below it, a score stands for minus infinity */

/* ---- Masks ---- */

/* A square of two values, whatever axes of size 1 come first. Position 0 sees itself, which tells
 * the value that shows a source: people write 1, 0 and False for that. */
typedef struct {
    const StoredTensor *tensor;
    int side;
    double shown;
} StoredMask;

static bool is_lens_mask(const StoredTensor *t) {
    return name_ends_in(t->name, "attn.mask") && t->dtype == DTYPE_BOOL;
}

bool names_a_mask(const char *word) {
    return strstr(word, "mask") || strstr(word, "causal") || strstr(word, "tril") ||
           strstr(word, "triu") || starts_with(word, "tri") || strcmp(word, "bias") == 0;
}

static bool read_stored_mask(const StoredTensor *t, StoredMask *mask) {
    const char *dot = strrchr(t->name, '.');
    size_t side = t->rank >= 2 ? t->shape[t->rank - 1] : 0;
    if (!names_a_mask(dot ? dot + 1 : t->name) || side == 0 || side > MAX_CONTEXT ||
        t->shape[t->rank - 2] != side || stored_count(t) != side * side)
        return false;
    *mask = (StoredMask){t, (int)side, stored_at(t, 0)};
    if (mask->shown != 0 && mask->shown != 1) return false;
    for (size_t i = 0; t->dtype != DTYPE_BOOL && i < side * side; i++) {
        double x = stored_at(t, i);
        if (x != 0 && x != 1 && !(mask->shown == 0 && x <= HIDING_SCORE)) return false;
    }
    return true;
}

static bool shows(StoredMask mask, int d, int s) {
    return stored_at(mask.tensor, (size_t)d * (size_t)mask.side + (size_t)s) == mask.shown;
}

/* Whether it shows just the sources from `back` before the destination to `ahead` after it. */
static bool is_band(StoredMask mask, int back, int ahead) {
    for (int d = 0; d < mask.side; d++)
        for (int s = 0; s < mask.side; s++)
            if (shows(mask, d, s) != (d - s <= back && s - d <= ahead)) return false;
    return true;
}

/* As model.mask would have it, or NULL if it is no band. One that seems to hide just the past may
 * as well show just that, and hide each position from itself. */
static const char *describe(Arena *arena, StoredMask mask) {
    int last = mask.side - 1, back = -1, ahead = -1;
    for (int s = 0; s <= last; s++) {
        back += shows(mask, last, s);
        ahead += shows(mask, 0, s);
    }
    if (!is_band(mask, back, ahead) || (back == 0 && ahead > 0)) return NULL;
    if (back == last && (ahead == 0 || ahead == last))
        return ahead == 0 ? MASK_CAUSAL : MASK_BIDIRECTIONAL;
    if (ahead == 0) return arena_format(arena, "s <= d and d - s < %d", back + 1);
    return arena_format(arena, "s <= d + %d and d - s < %d", ahead, back + 1);
}

/* The first number in its name. A mask with none is every layer's, as is the only one of a model
 * with one layer. */
static bool is_of_layer(const StoredTensor *t, int layer, int n_layers) {
    const char *digits = strpbrk(t->name, "0123456789");
    return !digits || n_layers == 1 || strtol(digits, NULL, 10) == layer;
}

/* A causal one says nothing, since TransformerLens stores it for bidirectional attention too. */
static bool says_something(const StoredTensor *t, StoredMask *mask) {
    return read_stored_mask(t, mask) && !is_band(*mask, mask->side, 0);
}

bool buffers_learn_mask(const TensorFile *file, Facts *facts, Error *err) {
    int n_layers = facts->spec.n_layers;
    if (facts->sources[FACT_MASK] || n_layers > MAX_LAYERS) return true;
    const char **texts = arena_new(facts->arena, const char *, (size_t)n_layers), *source = NULL;
    if (!texts) return out_of_memory(err);
    for (int l = 0; l < n_layers; l++) texts[l] = MASK_CAUSAL;
    for (const StoredTensor *t = file->tensors; t < file->tensors + file->n_tensors; t++) {
        StoredMask mask;
        if (!says_something(t, &mask)) continue;
        source = arena_format(facts->arena, "%s", phrase_shown(t->name).text);
        const char *text = describe(facts->arena, mask);
        if (!text)
            return bad_input(err,
                             "%s holds a mask that is neither causal nor a window; give its "
                             "condition, as with --set \"model.mask=s == d or s == 0\"",
                             source);
        for (int l = 0; l < n_layers; l++)
            if (is_of_layer(t, l, n_layers)) texts[l] = text;
    }
    if (!source) return true;
    if (!facts_learn_mask(facts, (StringList){texts, (size_t)n_layers}, source, err)) return false;
    facts_assume(facts, arena_format(facts->arena, "the mask is \"%s\", as %s stores it",
                                     mask_describe(facts->arena, &facts->spec), source));
    return true;
}

/* Here the model's own mask tells whether position 0 sees itself. */
static bool check_mask(StoredMask stored, const Layout *layout, int layer, Error *err) {
    int side = stored.side < layout->spec.n_ctx ? stored.side : layout->spec.n_ctx;
    Mask mask = layout->masks[layer];
    for (int d = 0; d < side; d++)
        for (int s = 0; s < side; s++)
            if (shows(stored, d, s) != (mask_shows(mask, d, s) == mask_shows(mask, 0, 0)))
                return bad_input(err, "at source %d and destination %d, it differs from \"%s\"", s,
                                 d, spec_mask(&layout->spec, layer));
    return true;
}

bool buffers_check_masks(const TensorFile *file, const Layout *layout, Facts *facts, Error *err) {
    int n_layers = layout->spec.n_layers;
    const StoredTensor *overruled = NULL;
    for (const StoredTensor *t = file->tensors; t < file->tensors + file->n_tensors; t++) {
        StoredMask mask;
        if (!read_stored_mask(t, &mask)) continue;
        bool binds = says_something(t, &mask), placed = !binds;
        for (int l = 0; l < n_layers; l++) {
            if (!is_of_layer(t, l, n_layers)) continue;
            placed = true;
            if (!binds && !is_lens_mask(t) && !mask_is_causal(layout->masks[l])) overruled = t;
            if (binds && !check_mask(mask, layout, l, err))
                return error_in(
                    err, "the stored mask %s is not the model's: ", phrase_shown(t->name).text);
        }
        if (!placed)
            return bad_input(err,
                             "the name of the mask %s does not tell its layer; name it in a --map, "
                             "as blocks.L.attn.mask",
                             phrase_shown(t->name).text);
    }
    if (overruled)
        facts_assume(facts, arena_format(facts->arena, "the causal mask in %s is not used",
                                         phrase_shown(overruled->name).text));
    return true;
}

/* ---- Rotation ---- */

static bool is_rotation(const StoredTensor *t) {
    return name_ends_in(t->name, "attn.rotary_sin") || name_ends_in(t->name, "attn.rotary_cos");
}

/* A table that was once float16 or bfloat16 keeps their few digits in any wider type. */
static double tolerance_of(const StoredTensor *table) {
    for (size_t i = table->shape[1]; i < 2 * table->shape[1]; i++) {
        double digits = ldexp(frexp(stored_at(table, i), &(int){0}), 11);
        if (digits != floor(digits)) return 1e-4;
    }
    return 2e-2;
}

/* Whether position 1 of TransformerLens's table is ours. */
static bool table_matches(const StoredTensor *table, double base, bool adjacent) {
    size_t width = table->shape[1];
    double tolerance = tolerance_of(table);
    for (size_t i = 0; i < width; i++) {
        size_t pair = adjacent ? i / 2 : i % (width / 2);
        double angle = portable_pow(base, -2.0 * (double)pair / (double)width);
        double ours =
            (name_ends_in(table->name, "rotary_sin") ? portable_sin : portable_cos)(angle);
        if (!(fabs(stored_at(table, width + i) - ours) <= tolerance * ours + 1e-7)) return false;
    }
    return true;
}

static bool matches_somehow(const StoredTensor *table, double base) {
    return table_matches(table, base, false) || table_matches(table, base, true);
}

/* The slowest pair turns by base^(-(E - 2) / E). The roundest base that fits is taken. */
static double base_of(const StoredTensor *sines) {
    double E = (double)sines->shape[1];
    double base = pow(asin(stored_at(sines, 2 * sines->shape[1] - 1)), -E / (E - 2));
    for (int digits = 0; digits < 8 && base >= 1 && base <= MOST_OPTION; digits++) {
        double rounded = strtod(phrase_format("%.*e", digits, base).text, NULL);
        if (matches_somehow(sines, rounded)) return rounded;
    }
    return DEFAULT_ROTARY_BASE;
}

static bool can_be_read(const StoredTensor *table) {
    return table && table->rank == 2 && table->shape[0] >= 2 && table->shape[1] >= 2;
}

static void assume_rotation(Facts *facts) {
    if (facts->has_config) return;
    facts_assume(facts, arena_format(facts->arena, "the rotation %s, with base %g",
                                     facts->adjacent_pairs ? "turns all coordinates"
                                                           : "pairs coordinates j and j + d_head/2",
                                     spec_rotary_base(&facts->spec)));
}

static bool check_table(const StoredTensor *t, const Facts *facts, Error *err) {
    double base = spec_rotary_base(&facts->spec);
    if (t->shape[1] != (size_t)facts->spec.d_head)
        return bad_input(err,
                         "%s shows a rotary_dim of %zu, but Headlight turns all %d coordinates",
                         t->name, t->shape[1], facts->spec.d_head);
    return table_matches(t, base, facts->adjacent_pairs) ||
           bad_input(err, "%s shows a rotary_base other than %g, or a scaled rotation", t->name,
                     base);
}

bool buffers_learn_rotation(const TensorFile *file, Facts *facts, Error *err) {
    const StoredTensor *sines = import_find(file, "rotary_sin");
    if (!spec_rotates(&facts->spec))
        return !sines || bad_input(err, "%s shows that positions are rotary, but %s says otherwise",
                                   sines->name, facts->sources[FACT_POSITIONS]);
    if (!can_be_read(sines)) {
        assume_rotation(facts);
        return true;
    }
    if (!facts->sources[FACT_ROTARY_BASE] && !matches_somehow(sines, DEFAULT_ROTARY_BASE)) {
        facts->spec.rotary_base = base_of(sines);
        facts_assume(facts, arena_format(facts->arena,
                                         "rotary_base is %g, the roundest that fits the stored "
                                         "sines (--set model.rotary_base=N)",
                                         facts->spec.rotary_base));
    }
    facts->adjacent_pairs = !table_matches(sines, spec_rotary_base(&facts->spec), false);
    for (const StoredTensor *t = file->tensors; t < file->tensors + file->n_tensors; t++)
        if (is_rotation(t) && can_be_read(t) && !check_table(t, facts, err)) return false;
    return true;
}

/* ---- Any of them ---- */

/* IGNORE is the score of what is hidden, and TransformerLens 3.5 leaves its mask empty. */
bool is_buffer(const StoredTensor *t) {
    if (name_ends_in(t->name, "attn.IGNORE"))
        return stored_count(t) == 1 && stored_at(t, 0) <= HIDING_SCORE;
    return (name_ends_in(t->name, "attn.mask") && stored_count(t) == 0) || is_rotation(t) ||
           read_stored_mask(t, &(StoredMask){0});
}

size_t buffers_context(const TensorFile *file) {
    StoredMask mask;
    for (size_t i = 0; i < file->n_tensors; i++)
        if (read_stored_mask(&file->tensors[i], &mask)) return (size_t)mask.side;
    const StoredTensor *sines = import_find(file, "rotary_sin");
    return sines && sines->rank == 2 && sines->shape[0] <= MAX_CONTEXT ? sines->shape[0] : 0;
}
