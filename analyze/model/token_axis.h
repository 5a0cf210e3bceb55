/* One axis of a table over tokens, and the tokens that the user narrowed it to. */
#ifndef HEADLIGHT_MODEL_TOKEN_AXIS_H
#define HEADLIGHT_MODEL_TOKEN_AXIS_H

#include "analyze/linalg/matrix.h"

typedef struct {
    const char *name;         /* "source" */
    int size;                 /* of the vocabulary */
    const char *const *names; /* [size], or NULL */

    int count;    /* of the chosen tokens */
    int *tokens;  /* [count], in the order given */
    bool *chosen; /* [size] */
} TokenAxis;

/* Fills in the choice from a list of names, ids and ranges of ids, such as "a,7,10-19". NULL
 * chooses every token. */
bool axis_choose(Arena *arena, TokenAxis *axis, const char *list, Error *err);

/* Finds one token by its name, or else by its id. */
bool axis_find(const TokenAxis *axis, const char *word, int *token, Error *err);

/* A token's name or id; and the same as a reader can see it, for use inside longer text. */
const char *axis_label(Arena *arena, const TokenAxis *axis, int token);
const char *axis_shown(Arena *arena, const TokenAxis *axis, int token);

/* The chosen rows of `all`, [size, any]; a view if they are all of it. Fails like matrix_new. */
Matrix64 axis_rows(Arena *arena, const TokenAxis *axis, Matrix64 all);

#endif
