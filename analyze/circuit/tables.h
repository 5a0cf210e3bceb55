/* A model's circuits as tables over tokens: each is surveyed through its factors, on any thread,
 * and then added to the findings in order. */
#ifndef HEADLIGHT_CIRCUIT_TABLES_H
#define HEADLIGHT_CIRCUIT_TABLES_H

#include "analyze/circuit/fold.h"
#include "analyze/circuit/survey.h"
#include "analyze/circuit/trigram.h"
#include "analyze/findings/findings.h"
#include "analyze/findings/thresholds.h"

typedef enum {
    CIRCUIT_QK, /* W_E inner W_E^T: [destination, source] */
    CIRCUIT_OV, /* W_E inner W_U: [source, output] */
    CIRCUIT_DIRECT,
    CIRCUIT_INNER, /* in the residual stream, such as W_OV: it has a spectrum, and no table */
} CircuitKind;

typedef struct {
    const char *name; /* as saved: "L0H1.qk" */
    CircuitKind kind;
    Factored inner;  /* [d_model, d_model] */
    bool with_sizes; /* whether to find its singular values */
} Circuit;

typedef struct {
    double *singular_values; /* [n_singular], largest first */
    int n_singular;
    Matrix64 eigenvalues;       /* of the centred table, as copying.h has it */
    Matrix64 saved_eigenvalues; /* of the table as it is saved; no rows if that is not square */
    double positivity;          /* of the first, or NaN */
    double saved_positivity;    /* of the second, or NaN */
    int rank;                   /* how many singular values hold RANK_SHARE of the squared norm */
} Spectrum;

enum { MAX_MAP_SIDE = 128 };

typedef struct {
    Circuit circuit;
    Survey survey;
    Spectrum spectrum;
} Examined;

typedef struct {
    Arena *arena; /* for results */
    Folded folded;
    TokenAxis axes[TRIGRAM_PARTS];
    int shortlist, n_top, most_pairs;
    bool wants_maps, only_maps; /* with the second, no table is examined */
    Findings *out;
    Pool *pool;
    Watcher watcher;

    /* From tables_prepare. For qk and then for ov: */
    Matrix64 around[2];         /* W_E^T W_E, and W_U W_E if it exists */
    Matrix64 centred_around[2]; /* the same for centred tables, */
    int n_shared[2];            /* which have this many tokens a side */
    TokenVectors columns[2];    /* W_E and W_U^T */
    Matrix64 rows[2];           /* the chosen rows of W_E */
    Finding *entries, *singular_values, *eigenvalues, *centred_eigenvalues;
} Tables;

/* Call once the fields above it are set. */
bool tables_prepare(Tables *tables, Error *err);

/* Fills in the survey and the spectrum of each one's circuit. Put the largest first. */
bool tables_examine(const Tables *tables, Examined *const *all, int count, Error *err);

/* Adds its top entries, spectrum, heat map and saved table to the findings. */
bool tables_report(const Tables *tables, const Examined *examined, Error *err);

/* Ranks and saves the sources that a head's b_Q prefers, whatever the destination. */
bool tables_examine_bias(const Tables *tables, int head, Survey *survey, Error *err);

const TokenAxis *tables_row_axis(const Tables *tables, CircuitKind kind);
const TokenAxis *tables_column_axis(const Tables *tables, CircuitKind kind);

/* Saves the product, if tensors are wanted. */
void save_product(Findings *out, const char *name, Factored m);

#endif
