/* Whether the heads of a layer divide the work: by the answer, by the current token or by position.
 */
#ifndef HEADLIGHT_RULES_DIVISION_H
#define HEADLIGHT_RULES_DIVISION_H

#include "analyze/rules/moves.h"

typedef enum { BY_TARGET, BY_TOKEN, BY_POSITION, N_DIVIDERS } Divider;

/* "target", "token" and "position". */
extern const char *const DIVIDER_NAMES[N_DIVIDERS];

/* A head owns a value if removing it costs there a notable amount, and OWNS times what removing any
 * other head of its layer does. */
typedef struct {
    Divider by;
    int n_values;         /* 0 if the layer's heads do not divide the work */
    int *values, *owners; /* [n_values], by rising value; an owner is a head, or -1 */
} Division;

/* Fills divisions[n_layers], given moves[total_heads]. */
bool divisions_find(Arena *arena, const Subject *subject, const Moves *moves, double notable,
                    Division *divisions, Error *err);

#endif
