/* What stands out in a table over tokens that is held as two factors. Memory never depends on
 * rows times columns. Each row is centred first, since softmax ignores its offset. */
#ifndef HEADLIGHT_CIRCUIT_SURVEY_H
#define HEADLIGHT_CIRCUIT_SURVEY_H

#include "analyze/linalg/factored.h"
#include "analyze/linalg/ranking.h"
#include "analyze/model/token_axis.h"

typedef struct {
    const TokenAxis *rows, *cols;
    Factored factors; /* the chosen rows, and every column */
} TokenTable;

typedef struct {
    double spread;   /* the root mean square of the centred entries */
    double diagonal; /* the share of the searched rows that peak at their own token, or NaN */
    Ranking top;     /* the largest entries in the chosen columns; `at` is row and column token */
} Survey;

/* Centres the table in place, and searches the `shortlist` rows of largest norm. */
bool survey_table(Arena *arena, TokenTable *table, int shortlist, int n_top, Survey *survey,
                  Error *err);

/* The squared norm of each row of the product, [rows, 1]. Fails like matrix_new. */
Matrix64 row_squares(Arena *arena, Factored m);

/* The chosen rows and columns of the table. */
Factored table_chosen(Arena *arena, const TokenTable *table);

#endif
