#include "analyze/measure/repeats.h"

#include "analyze/data/row_loop.h"
#include "analyze/linalg/matrix.h"

enum { MOST_ROWS = 1024 };

/* matches[i, j] counts the rows in which j < i holds i's token. */
static void count_matches(const Row *row, Matrix64 matches) {
    const int32_t *tokens = row->sequence.tokens;
    for (int i = 1; i < row->sequence.length; i++)
        for (int j = 0; row->counts[i] && j < i; j++) AT(matches, i, j) += tokens[j] == tokens[i];
}

static void try_places(const Row *row, Matrix64 matches, Tally *past_bar) {
    const int32_t *tokens = row->sequence.tokens;
    double sum = 0, repeats = 0;
    for (int i = 1; i < row->sequence.length; i++) {
        double copies = 0;
        for (int j = 0; row->counts[i] && j < i; j++) copies += tokens[j] == tokens[i];
        if (copies == 0) continue;
        double chance = copies / i, hit = tokens[arg_max(&AT(matches, i, 0), i)] == tokens[i];
        sum += hit - (chance + FIXED_PLACES * (1 - chance));
        repeats++;
    }
    tally_add(past_bar, sum, repeats);
}

bool judge_fixed_repeats(Arena *arena, const Data *data, Judgement *fixed, Error *err) {
    Matrix64 matches = matrix_new(arena, data->max_length, data->max_length);
    Row row = data_new_row(arena, data, false);
    if (!arena_ok(arena, err)) return false;
    Tally past_bar = {0};
    for (int half = 0; half < 2; half++)
        for (int64_t r = half; r < data->n_rows && r < MOST_ROWS; r += 2) {
            data_row(data, r, &row);
            if (half == 0)
                count_matches(&row, matches);
            else
                try_places(&row, matches, &past_bar);
        }
    *fixed = judge_above(tally_estimate(&past_bar), 0);
    return true;
}
