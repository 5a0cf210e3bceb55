#include "analyze/circuit/occurrences.h"

#include <math.h>

/* Counting ends with the row that passes either. */
static const double MOST_ENTRIES = 1 << 19, MOST_ADDITIONS = 1 << 25;

static Occurrence *slot_of(const Occurrences *all, int source, int destination, int output) {
    uint64_t key = (uint64_t)source << 42 ^ (uint64_t)destination << 21 ^ (uint32_t)output;
    key *= 0x9e3779b97f4a7c15;
    key = (key ^ key >> 32) * 0x9e3779b97f4a7c15;
    for (size_t at = (key >> 32) % all->n_slots;; at = (at + 1) % all->n_slots) {
        Occurrence *slot = &all->slots[at];
        if (!slot->count ||
            (slot->tokens[SOURCE] == source && slot->tokens[DESTINATION] == destination &&
             slot->tokens[OUTPUT] == output))
            return slot;
    }
}

const Occurrence *occurrences_of(const Occurrences *all, int source, int destination, int output) {
    return slot_of(all, source, destination, output);
}

static void add(Occurrences *all, int source, int destination, int output) {
    Occurrence *slot = slot_of(all, source, destination, output);
    if (!slot->count) {
        *slot = (Occurrence){{source, destination, output}, 0, all->n_rows};
        all->n_used++;
    }
    slot->count++;
}

/* `sources` [length] and `is_source` [d_vocab] are scratch, and the second is left all false.
 * Returns how many additions it made. */
static double add_row(Occurrences *all, const Sequence *row, int *sources, bool *is_source) {
    double additions = 0;
    int n_sources = 0;
    for (int i = 1; i < row->length; i++) {
        int before = row->tokens[i - 1];
        if (!is_source[before]) sources[n_sources++] = before;
        is_source[before] = true;
        if (row->targets[i] == UNSCORED) continue;
        add(all, ANY_TOKEN, row->tokens[i], ANY_TOKEN);
        for (int s = 0; s < n_sources; s++) {
            add(all, sources[s], row->tokens[i], ANY_TOKEN);
            add(all, sources[s], row->tokens[i], row->targets[i]);
        }
        additions += 1 + 2 * n_sources;
        all->positions++;
    }
    for (int s = 0; s < n_sources; s++) is_source[sources[s]] = false;
    return additions;
}

bool occurrences_count(Arena *arena, const Data *data, int d_vocab, Occurrences *all, Error *err) {
    double length = data->max_length, in_a_row = length * (1 + fmin(length, 2.0 * d_vocab));
    double possible = (d_vocab + 1.0) * d_vocab * (data->d_vocab_out + 1.0);
    double most = fmin(fmin(possible, in_a_row * (double)data->n_rows), MOST_ENTRIES + in_a_row);
    *all = (Occurrences){.n_slots = (size_t)(1.5 * most) + 1};
    all->slots = arena_new(arena, Occurrence, all->n_slots);
    int *sources = arena_new(arena, int, (size_t)data->max_length);
    bool *is_source = arena_new(arena, bool, (size_t)d_vocab);
    Row row = data_new_row(arena, data, false);
    if (!arena_ok(arena, err)) return false;
    double additions = 0;
    for (; all->n_rows < data->n_rows && (double)all->n_used < MOST_ENTRIES &&
           additions < MOST_ADDITIONS;
         all->n_rows++) {
        data_row(data, all->n_rows, &row);
        additions += 1 + add_row(all, &row.sequence, sources, is_source);
    }
    return true;
}

void occurrence_locate(const Occurrence *found, const Sequence *row, int *source,
                       int *destination) {
    const int *tokens = found->tokens;
    *source = -1;
    for (int i = 0; i < row->length; i++) {
        *destination = i;
        if (*source >= 0 && row->tokens[i] == tokens[DESTINATION] &&
            row->targets[i] == tokens[OUTPUT])
            return;
        if (row->tokens[i] == tokens[SOURCE]) *source = i;
    }
}
