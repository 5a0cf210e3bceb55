/* A few sequences laid end to end, a token to a column: what goes through the model at once. */
#ifndef HEADLIGHT_STEP_CHUNK_H
#define HEADLIGHT_STEP_CHUNK_H

#include "common/data/sequence.h"
#include "train/step/plan.h"
#include "train/step/supply.h"

/* The columns at which a layer attends. Arrays run to the end of the last tile. */
typedef struct {
    int count;
    int32_t *column;  /* of each in the chunk */
    int32_t *targets; /* negative where there is none */
    QueryTile *tiles;
    size_t pattern_floats; /* of one head */
} Queries;

typedef struct {
    int length; /* columns in use; once closed, a multiple of TILE */
    int32_t *tokens, *positions, *rows;
    Queries all, scored;
    const Queries *last; /* the last layer's: one of those two */
} Chunk;

void chunk_create(Chunk *chunk, const Plan *plan, Supply *supply);

/* The most that pattern_floats can be. */
size_t chunk_pattern_limit(const Plan *plan);

/* Adds the part of a sequence that any loss depends on, or returns false if there is no room.
 * There is always room in an empty chunk. */
bool chunk_add(Chunk *chunk, const Plan *plan, const Sequence *sequence, int row);

/* Fills the last tile and lists the queries. Set `length` to 0 to begin the next chunk. */
void chunk_close(Chunk *chunk, const Plan *plan);

/* to [F, queries] = the queries' columns of from [F, N]. */
void queries_select(const Queries *queries, Matrix to, Matrix from);

/* Its backward pass: the other columns of `to` become zero. */
void queries_spread(const Queries *queries, Matrix to, Matrix from);

#endif
