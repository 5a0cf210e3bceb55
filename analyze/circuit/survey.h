/* What stands out in a table over tokens that is held as factors. Memory depends on neither its
 * rows nor its columns. Each row is centred first, since softmax ignores its offset. */
#ifndef HEADLIGHT_CIRCUIT_SURVEY_H
#define HEADLIGHT_CIRCUIT_SURVEY_H

#include "analyze/linalg/factored.h"
#include "analyze/linalg/ranking.h"
#include "analyze/model/token_axis.h"

/* A vector for each token, as the rows of W_E or of W_U^T. */
typedef struct {
    Matrix64 all, mean;        /* [tokens, d_model] and [1, d_model] */
    Matrix64 reduced, centred; /* triangular factors: of all, and of all less the mean */
} TokenVectors;

/* Fails like matrix_new. */
TokenVectors token_vectors(Arena *arena, Matrix64 all);

/* The table is  row_vectors inner columns->all^T. */
typedef struct {
    const TokenAxis *rows, *cols;
    Matrix64 row_vectors; /* of the chosen rows */
    Factored inner;
    const TokenVectors *columns;
} TokenTable;

typedef struct {
    double spread;   /* the root mean square of the centred entries */
    double diagonal; /* the share of the searched rows that peak at their own token, or NaN */
    Ranking top;     /* the largest entries in the chosen columns; `at` is row and column token */
} Survey;

/* Searches the `shortlist` rows of largest norm. */
bool survey_table(Arena *arena, const TokenTable *table, int shortlist, int n_top, Survey *survey,
                  Error *err);

/* These two fail like matrix_new. */

/* The squared norm of each row of  rows m,  as [rows, 1]. */
Matrix64 row_squares(Arena *arena, Matrix64 rows, Matrix64 m);

/* The chosen rows and columns of the table, as it is or centred. */
Factored table_chosen(Arena *arena, const TokenTable *table, bool centred);

#endif
