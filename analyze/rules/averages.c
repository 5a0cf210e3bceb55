#include "analyze/rules/averages.h"

#include <math.h>

#include "analyze/model/masked.h"

enum { MOST_TOKENS = 512 }; /* any more share a place in the table */

/* ---- By position ---- */

/* A destination that the sample lacks attends evenly. */
static void fill_by_position(const void *context, const int32_t *tokens, int length, Mask mask,
                             double *pattern) {
    (void)tokens;
    Matrix64 square = matrix_of(pattern, length, length);
    matrix_copy(square, matrix_block(*(const Matrix64 *)context, 0, 0, length, length));
    for (int d = 0; d < length; d++, pattern += length) {
        double total = 0;
        for (int s = 0; s < length; s++) total += pattern[s];
        for (int s = 0; s < length; s++)
            pattern[s] = total > 0 ? pattern[s] / total : 1.0 / mask_count(mask, d, length);
    }
    fill_hidden(mask, square, 0);
}

Guide average_by_position(Arena *arena, const Sample *sample, int max_length) {
    Matrix64 sums = matrix_new(arena, max_length, max_length);
    for (size_t i = 0; sums.data && i < sample->n_destinations; i++) {
        const Query *at = &sample->destinations[i];
        for (size_t c = at->first; c < at->end; c++)
            AT(sums, at->d, sample->sources[c]) += at->weight * sample->attention[c];
    }
    return (Guide){fill_by_position, arena_copy(arena, &sums, sizeof sums)};
}

/* ---- By tokens ---- */

typedef struct {
    int *place; /* [d_vocab]: each token's row and column; 0 if it has none of its own */
    Matrix64 scores;
} TokenScores;

static void fill_by_tokens(const void *context, const int32_t *tokens, int length, Mask mask,
                           double *pattern) {
    const TokenScores *table = context;
    for (int d = 0; d < length; d++, pattern += length) {
        for (int s = 0; s < length; s++)
            pattern[s] = mask_shows(mask, d, s)
                             ? AT(table->scores, table->place[tokens[d]], table->place[tokens[s]])
                             : -INFINITY;
        softmax(pattern, length, pattern);
    }
}

/* Adds the mean of what the table misses in each of its entries; or, if `by_source`, in each
 * column. A softmax ignores a destination's offset, so the misses are centred over its sources. */
static void correct(const Sample *sample, const TokenScores *table, bool by_source, Matrix64 sums,
                    Matrix64 counts) {
    matrix_fill(sums, 0);
    matrix_fill(counts, 0);
    for (const Query *at = sample->destinations; at < sample->destinations + sample->n_destinations;
         at++) {
        int row = table->place[at->tokens[at->d]];
        double offset = 0;
        for (size_t c = at->first; c < at->end; c++)
            offset += sample->scores[c] -
                      AT(table->scores, row, table->place[at->tokens[sample->sources[c]]]);
        offset /= n_sources(at);
        for (size_t c = at->first; c < at->end; c++) {
            int column = table->place[at->tokens[sample->sources[c]]];
            AT(sums, by_source ? 0 : row, column) +=
                sample->scores[c] - offset - AT(table->scores, row, column);
            AT(counts, by_source ? 0 : row, column) += 1;
        }
    }
    for (int row = 0; row < sums.rows; row++)
        for (int column = 0, from = by_source ? 0 : row; column < sums.cols; column++)
            if (AT(counts, from, column) > 0)
                AT(table->scores, row, column) += AT(sums, from, column) / AT(counts, from, column);
}

/* Columns come first, so that a pair which the sample lacks has its source's score. */
Guide average_by_tokens(Arena *arena, const Sample *sample, int d_vocab) {
    enum { ROUNDS = 8 };
    TokenScores table = {.place = arena_new(arena, int, (size_t)d_vocab)};
    int side = 1;
    for (const Query *at = sample->destinations;
         table.place && at < sample->destinations + sample->n_destinations; at++)
        for (size_t c = at->first; c < at->end && side <= MOST_TOKENS; c++) {
            int *place = &table.place[at->tokens[sample->sources[c]]];
            if (!*place) *place = side++;
        }
    table.scores = matrix_new(arena, side, side);
    Matrix64 sums = matrix_new(arena, side, side), counts = matrix_new(arena, side, side);
    for (int round = 0; !arena->failed && round < 2 * ROUNDS; round++)
        correct(sample, &table, round < ROUNDS, sums, counts);
    return (Guide){fill_by_tokens, arena_copy(arena, &table, sizeof table)};
}
