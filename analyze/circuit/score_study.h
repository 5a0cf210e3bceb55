/* The terms of heads' attention scores (score_terms.h), measured over data. */
#ifndef HEADLIGHT_CIRCUIT_SCORE_STUDY_H
#define HEADLIGHT_CIRCUIT_SCORE_STUDY_H

#include "analyze/circuit/score_terms.h"
#include "analyze/data/row_loop.h"
#include "analyze/linalg/ranking.h"

/* A term's lift at a destination is its mean over the sources by attention, less its plain mean. */
typedef struct {
    Tally lift;
    double squares, count; /* of its entries, centred over each destination's sources */
} TermSums;

typedef struct {
    ScoreSplit split;
    size_t first;  /* its place among the sums: each term, and then the whole score */
    Array **saved; /* likewise, or NULL */
    Ranking order; /* of the terms, by the size of their lift */
} HeadStudy;

typedef struct {
    double *q, *k, *term, *rebuilt;
} TermScratch;

typedef struct {
    Arena *arena;
    Folded folded;
    HeadStudy *studies;
    int n_studies;
    int max_length;
    double *errors; /* [threads] */
    TermSums *sums;
    TermScratch *spare; /* for the caller's own use, if the data is one row */
    double error;       /* the largest gap between a score and the sum of its terms */
} ScoreStudies;

/* Studies a list of heads, or all for NULL. Saves the terms in `out`, if it wants tensors. */
bool study_scores(Arena *arena, const Subject *subject, const char *heads, ScoreStudies *all,
                  Findings *out, Error *err);

static inline const ScorePart *query_of(const HeadStudy *study, int term) {
    return &study->split.parts[term / study->split.n_keys];
}

static inline const ScorePart *key_of(const HeadStudy *study, int term) {
    return &study->split.parts[term % study->split.n_keys];
}

static inline const char *head_of(const HeadStudy *study) {
    return study->split.folded->model->heads[study->split.head].name;
}

#endif
