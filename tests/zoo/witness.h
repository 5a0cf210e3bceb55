/* The zoo's own measurements of a model on rows. They run tests/support/plain_model.c, and take
 * from the analyzer only the reading of weights, rows and rules, so they share no arithmetic with
 * the sentences that they check. All rows have one length. */
#ifndef HEADLIGHT_ZOO_WITNESS_H
#define HEADLIGHT_ZOO_WITNESS_H

#include "analyze/findings/thresholds.h"
#include "analyze/measure/criterion.h"
#include "analyze/model/graph.h"
#include "tests/support/plain_model.h"

/* Freed after each specimen. */
extern Arena zoo_arena;
void *zoo_alloc(size_t count, size_t size);
#define zoo_new(Type, count) ((Type *)zoo_alloc((size_t)(count), sizeof(Type)))
#define zoo_format(...) arena_format(&zoo_arena, __VA_ARGS__)

typedef struct {
    const Model *model;
    int n_rows, length;
    Row *rows;
    PlainRun *runs;        /* of the intact model */
    double **means;        /* [count_writers][length, d_model] */
    double *scored_share;  /* [length]; NULL if every position but the last is scored somewhere */
    double **importance;   /* [total_heads]: see attention.h; each is filled when first needed */
    struct Trial *removed; /* [total_heads]: likewise, by witness_remove */
} Witness;

Witness *witness_new(const Model *model, const Data *data);
Witness *witness_of_rows(const Model *model, Row *rows, int n_rows);

/* A number for each position of each row, [n_rows, length], with NaN where there is none. */
typedef double *Cellwise;
Cellwise cellwise_new(const Witness *w);
Cellwise cellwise_less(const Witness *w, const double *a, const double *b);

/* Their mean, with the error of a ratio of sums over independent rows. */
Estimate mean_of(const Witness *w, const double *values);

/* Fills pattern[length, length] for a row. */
typedef struct {
    void (*fill)(const void *context, const Witness *w, int head, int row, double *pattern);
    const void *context;
} Pattern;

Pattern pattern_of_rule(const char *text);

typedef struct {
    const bool *cut;         /* these edges carry means; or NULL */
    int n_donors;            /* if not 0, they carry other rows instead, this many in turn */
    const Pattern *patterns; /* [total_heads], with no `fill` for a head's own; or NULL */
    CriterionKind kind;
} Change;

/* At the scored positions. `extra` is `cost` less the intact model's. */
typedef struct Trial {
    Cellwise cost, extra, correct;
} Trial;

Trial witness_try(const Witness *w, Change change);

bool *no_edges(const Model *model);
void add_writer_edges(const Model *model, bool *cut, int writer);

/* The extra loss from mean-ablating edges, or a whole head, or from one head's other pattern. */
Estimate witness_cut(const Witness *w, const bool *cut);
Trial witness_remove(const Witness *w, int head);
Estimate witness_guide(const Witness *w, int head, Pattern pattern);

double log_probability(Matrix64 logits, int position, int output);

#endif
