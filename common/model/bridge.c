#include "common/model/bridge.h"

#include <string.h>

#include "common/base/words.h"
#include "common/model/import.h"

/* How their tensor stands to ours. */
typedef enum {
    SAME,
    TRANSPOSED, /* [O, D] for [D, O] */
    READER,     /* [H E, D] for [H, D, E] */
    WRITER,     /* [D, H E] for [H, E, D] */
    BIAS,       /* [H E] for [H, E] */
} Change;

static const struct {
    const char *ours, *theirs;
    Change change;
} NAMES[] = {
    {"embed.W_E", "embed.weight", SAME},
    {"pos_embed.W_pos", "pos_embed.weight", SAME},
    {"ln1.w", "ln1.weight", SAME},
    {"ln1.b", "ln1.bias", SAME},
    {"attn.W_Q", "attn.q.weight", READER},
    {"attn.W_K", "attn.k.weight", READER},
    {"attn.W_V", "attn.v.weight", READER},
    {"attn.W_O", "attn.o.weight", WRITER},
    {"attn.b_Q", "attn.q.bias", BIAS},
    {"attn.b_K", "attn.k.bias", BIAS},
    {"attn.b_V", "attn.v.bias", BIAS},
    {"attn.b_O", "attn.o.bias", SAME},
    {"ln_final.w", "ln_final.weight", SAME},
    {"ln_final.b", "ln_final.bias", SAME},
    {"unembed.W_U", "unembed.weight", TRANSPOSED},
    {"unembed.b_U", "unembed.bias", SAME},
};

bool bridge_knows(const char *their_name) {
    static const char BLOCKS[] = "blocks.";
    const char *dot =
        starts_with(their_name, BLOCKS) ? strchr(their_name + strlen(BLOCKS), '.') : NULL;
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        bool in_layer =
            !strncmp(NAMES[i].theirs, "ln1.", 4) || !strncmp(NAMES[i].theirs, "attn.", 5);
        if (in_layer == (dot != NULL) && strcmp(dot ? dot + 1 : their_name, NAMES[i].theirs) == 0)
            return true;
    }
    return false;
}

/* Renames the tensor, if it is in the table, and says what else must change. */
static Change rename_tensor(Arena *arena, StoredTensor *t, bool to_theirs) {
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        const char *from = to_theirs ? NAMES[i].ours : NAMES[i].theirs;
        if (!name_ends_in(t->name, from)) continue;
        t->name = arena_format(arena, "%.*s%s", (int)(strlen(t->name) - strlen(from)), t->name,
                               to_theirs ? NAMES[i].theirs : NAMES[i].ours);
        return NAMES[i].change;
    }
    return SAME;
}

/* Takes the data as `count` matrices of [rows, columns], and transposes each. */
static bool transpose(Arena *arena, StoredTensor *t, size_t count, size_t rows, size_t columns,
                      Error *err) {
    StoredTensor view = {t->name, t->dtype, 3, {count, columns, rows}, t->data};
    if (!stored_gather(arena, &view, (size_t[]){rows * columns, 1, columns}, false, err))
        return false;
    t->data = view.data;
    return true;
}

static bool reshape(StoredTensor *t, int rank, size_t first, size_t second, size_t third) {
    *t = (StoredTensor){t->name, t->dtype, rank, {first, second, third}, t->data};
    return true;
}

bool bridge_from_ours(Arena *arena, StoredTensor *t, Error *err) {
    Change change = rename_tensor(arena, t, true);
    size_t a = t->shape[0], b = t->shape[1], c = t->shape[2];
    switch (change) {
    case TRANSPOSED: return transpose(arena, t, 1, a, b, err) && reshape(t, 2, b, a, 0);
    case READER: return transpose(arena, t, a, b, c, err) && reshape(t, 2, a * c, b, 0);
    case WRITER: return transpose(arena, t, 1, a * b, c, err) && reshape(t, 2, c, a * b, 0);
    case BIAS: return reshape(t, 1, a * b, 0, 0);
    default: return true;
    }
}

bool bridge_to_ours(Arena *arena, StoredTensor *t, size_t n_heads, Error *err) {
    const char *name = t->name;
    Change change = rename_tensor(arena, t, false);
    if (change == SAME) return true;
    size_t a = t->shape[0], b = t->shape[1], side_by_side = change == WRITER ? b : a;
    if (t->rank != (change == BIAS ? 1 : 2) ||
        (change != TRANSPOSED && (n_heads == 0 || side_by_side % n_heads != 0)))
        return bad_input(err, "%s has the shape %s, which does not fit a model of %zu heads", name,
                         phrase_shape(t->rank, t->shape).text, n_heads);
    if (change == TRANSPOSED) return transpose(arena, t, 1, a, b, err) && reshape(t, 2, b, a, 0);
    size_t d_head = side_by_side / n_heads;
    if (change == BIAS) return reshape(t, 2, n_heads, d_head, 0);
    if (change == READER)
        return transpose(arena, t, n_heads, d_head, b, err) && reshape(t, 3, n_heads, b, d_head);
    return transpose(arena, t, 1, a, b, err) && reshape(t, 3, n_heads, d_head, a);
}

bool reorder_rotary_pairs(const Layout *layout, double *weights, bool to_adjacent, Error *err) {
    size_t d_head = (size_t)layout->spec.d_head;
    Arena scratch = {0};
    double *old = arena_new(&scratch, double, d_head);
    if (!old) return out_of_memory(err);
    for (const TensorInfo *t = layout->tensors; t < layout->tensors + layout->n_tensors; t++) {
        if (t->kind != TENSOR_W_Q && t->kind != TENSOR_W_K && t->kind != TENSOR_B_Q &&
            t->kind != TENSOR_B_K)
            continue;
        for (double *row = weights + t->offset; row < weights + t->offset + t->count;
             row += d_head) {
            memcpy(old, row, d_head * sizeof *old);
            for (size_t adjacent = 0; adjacent < d_head; adjacent++) {
                size_t ours = adjacent / 2 + adjacent % 2 * (d_head / 2);
                row[to_adjacent ? adjacent : ours] = old[to_adjacent ? ours : adjacent];
            }
        }
    }
    arena_free(&scratch);
    return true;
}
