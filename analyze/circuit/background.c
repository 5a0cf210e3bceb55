#include "analyze/circuit/background.h"

/* With this many positions per token, a token of ordinary frequency is missed once in e^20. */
enum { AMPLE = 20 };

typedef struct {
    double destinations;
    int opener; /* of every row so far, or -1 */
    bool *is_inside;
} Census;

static void count_row(const Sequence *row, bool first, Background *background, Census *census) {
    census->opener = first || row->tokens[0] == census->opener ? row->tokens[0] : -1;
    int later = 0; /* scored positions after i */
    for (int i = row->length - 1; i >= 0; i--) {
        int token = row->tokens[i];
        background->counts[token] += later;
        census->is_inside[token] |= i > 0;
        if (i == 0 || row->targets[i] == UNSCORED) continue;
        background->is_destination[token] = true;
        later++;
    }
    census->destinations += later;
}

bool background_measure(Arena *arena, const Subject *subject, Background *background, Error *err) {
    const Data *data = &subject->data;
    const ModelSpec *spec = &subject->model.spec;
    size_t size = (size_t)spec->d_vocab;
    *background = (Background){.counts = arena_new(arena, double, size),
                               .is_source = arena_new(arena, bool, size),
                               .is_destination = arena_new(arena, bool, size)};
    Census census = {.opener = -1, .is_inside = arena_new(arena, bool, size)};
    Row row = data->n_rows ? data_new_row(arena, data, false) : (Row){0};
    if (!arena_ok(arena, err)) return false;
    for (int64_t i = 0; i < data->n_rows; i++) {
        data_row(data, i, &row);
        count_row(&row.sequence, i == 0, background, &census);
    }
    bool has_start =
        data->n_rows >= AMPLE && census.opener >= 0 && !census.is_inside[census.opener];
    bool ample = census.destinations >= (double)AMPLE * spec->d_vocab;
    background->start_token = has_start ? census.opener : -1;
    background->from_data = census.destinations > 0;
    for (int token = 0; token < spec->d_vocab; token++) {
        double *count = &background->counts[token];
        *count = background->from_data ? *count / census.destinations
                                       : spec->n_ctx / 2.0 / spec->d_vocab;
        background->is_source[token] = token != background->start_token && (!ample || *count > 0);
        if (!ample) background->is_destination[token] = token != background->start_token;
    }
    return true;
}
