#include "train/step/chunk.h"

static Queries supply_queries(Supply *supply, int N) {
    Queries queries = {0};
    queries.column = supply_new(supply, int32_t, N);
    queries.targets = supply_new(supply, int32_t, N);
    queries.tiles = supply_new(supply, QueryTile, N / TILE);
    return queries;
}

void chunk_create(Chunk *chunk, const Plan *plan, Supply *supply) {
    int N = plan->chunk_columns;
    *chunk = (Chunk){0};
    chunk->tokens = supply_new(supply, int32_t, N);
    chunk->positions = supply_new(supply, int32_t, N);
    chunk->rows = supply_new(supply, int32_t, N);
    chunk->all = supply_queries(supply, N);
    chunk->scored = supply_queries(supply, N);
}

/* Of n tiles of keys, the last two tiles of queries may see all (the last may hold one query), and
 * each earlier one sees one fewer, unless it sees the future. */
size_t chunk_pattern_limit(const Plan *plan) {
    size_t n = (size_t)(plan->chunk_columns / TILE);
    return (plan->sees_future ? n * n : n * (n + 1) / 2 + n) * TILE * TILE;
}

bool chunk_add(Chunk *chunk, const Plan *plan, const Sequence *sequence, int row) {
    int length = sequence->length, at = chunk->length;
    while (length > 0 && sequence->targets[length - 1] < 0) length--;
    if (length > 0 && plan->sees_future) length = sequence->length;
    if (at + length > plan->chunk_columns) return false;
    memcpy(chunk->tokens + at, sequence->tokens, (size_t)length * sizeof(int32_t));
    memcpy(chunk->all.targets + at, sequence->targets, (size_t)length * sizeof(int32_t));
    for (int i = 0; i < length; i++) {
        chunk->positions[at + i] = i;
        chunk->rows[at + i] = row;
    }
    chunk->length += length;
    return true;
}

/* Gives each query the keys of its whole sequence. */
static void reach_to_the_ends(QueryTile *tile, const Chunk *chunk) {
    for (int i = 0, last = 0; i < TILE; i++) {
        last = max_int(last, tile->last[i]);
        while (last + 1 < chunk->length && chunk->positions[last + 1] > 0) last++;
        tile->last[i] = last;
    }
}

static void lay_out_tiles(Queries *queries, const Chunk *chunk, const Plan *plan) {
    queries->pattern_floats = 0;
    for (int t = 0; t < tiles_for(queries->count); t++) {
        QueryTile *tile = &queries->tiles[t];
        for (int i = 0; i < TILE; i++) {
            tile->last[i] = queries->column[t * TILE + i];
            tile->first[i] = tile->last[i] - chunk->positions[tile->last[i]];
        }
        if (plan->sees_future) reach_to_the_ends(tile, chunk);
        tile->begin = tile->first[0] / TILE * TILE;
        tile->end = padded(tile->last[TILE - 1] + 1);
        tile->offset = queries->pattern_floats;
        queries->pattern_floats += (size_t)(tile->end - tile->begin) * TILE;
    }
}

static void list_scored(Queries *scored, const Queries *all) {
    int n = 0;
    for (int i = 0; i < all->count; i++) {
        scored->column[n] = i;
        scored->targets[n] = all->targets[i];
        n += all->targets[i] >= 0;
    }
    scored->count = n;
    for (int i = n; i < padded(n); i++) {
        scored->column[i] = scored->column[n - 1];
        scored->targets[i] = UNSCORED;
    }
}

void chunk_close(Chunk *chunk, const Plan *plan) {
    /* Each spare column is a sequence of one token that nothing is asked of. */
    for (; chunk->length % TILE; chunk->length++) {
        chunk->tokens[chunk->length] = chunk->positions[chunk->length] = 0;
        chunk->all.targets[chunk->length] = UNSCORED;
    }
    chunk->all.count = chunk->length;
    for (int i = 0; i < chunk->length; i++) chunk->all.column[i] = i;
    lay_out_tiles(&chunk->all, chunk, plan);
    chunk->last = &chunk->all;

    if (plan->scored_only == SCORED_ONLY_NEVER || plan->spec.n_layers == 0) return;
    list_scored(&chunk->scored, &chunk->all);
    bool few = 3 * padded(chunk->scored.count) <= 2 * chunk->length; /* pays for moving them */
    if (!few && plan->scored_only != SCORED_ONLY_ALWAYS) return;
    lay_out_tiles(&chunk->scored, chunk, plan);
    chunk->last = &chunk->scored;
}

static void copy_column(float *to, const float *from, int rows) {
    for (int at = 0; at < rows * TILE; at += TILE) to[at] = from[at];
}

void queries_select(const Queries *queries, Matrix to, Matrix from) {
    matrix_clear(matrix_columns(to, padded(queries->count) - TILE, TILE));
    for (int i = 0; i < queries->count; i++)
        copy_column(matrix_at(to, 0, i), matrix_at(from, 0, queries->column[i]), to.rows);
}

void queries_spread(const Queries *queries, Matrix to, Matrix from) {
    matrix_clear(to);
    for (int i = 0; i < queries->count; i++)
        copy_column(matrix_at(to, 0, queries->column[i]), matrix_at(from, 0, i), to.rows);
}
