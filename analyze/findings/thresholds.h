/* The threshold behind each word that the analyzer prints, and the one test of a measured mean
 * against a threshold. docs/evidence.md lists them, and a test keeps that list equal to this. */
#ifndef HEADLIGHT_FINDINGS_THRESHOLDS_H
#define HEADLIGHT_FINDINGS_THRESHOLDS_H

#include <stdbool.h>
#include <stdint.h>

/* ---- Noise and loss ---- */

#define BEYOND_NOISE 3.0     /* standard errors; more on few rows (noise_margin) */
#define NOTABLE_LOSS 0.01    /* nats: a cut that costs this much matters */
#define FAR_BETTER 0.1       /* nats, by which another reading of a file lowers the loss, */
#define FAR_BETTER_SHARE 0.2 /* and as a share of that loss */

/* ---- Where a head looks, measured on data ---- */

#define ROLE_SHARE 0.4       /* of the way from chance to 1 */
#define UNIFORM_SCORE 0.8    /* even attention is its own chance level, so it needs its own bar */
#define BEYOND_POSITIONS 0.1 /* by which matching tokens must beat looking at fixed places */
#define FIXED_PLACES 0.7     /* of the repeats, found by looking at fixed places (repeats.h) */
#define LOOKS_BACK 0.5       /* of a head's attention, at one distance */

/* ---- Circuits ---- */

#define LEAST_GAIN 0.005 /* nats over ignoring the input, for a model to have learnt something */
#define FAITHFUL_CIRCUIT 0.8 /* of that gain, which a circuit keeps */
#define OVERLAPPING 0.9      /* of a group's cost: the most that its heads may cost one by one */
#define COVERS 0.2           /* the most that one head may cost, of what all cost or of that gain */

/* ---- Rules, and what heads move ---- */

#define FAITHFUL_RULE 0.9        /* of what a head's own pattern gains over even attention */
#define PATTERNS_ADD_LITTLE 0.02 /* of what the model gains over an even guess */
#define ATTENDS 0.5              /* of a head's attention, where that matters */
#define LEANS 0.15               /* of the way from even attention to all of it */
#define MOVES_OWN 0.8   /* of an effect on the logits, from sources that move their own most */
#define ROUTE_SHARE 0.1 /* of a whole effect, for a part of it to be told */
#define OWNS 3.0        /* times what removing any other head of the layer costs there */
#define DIVIDES 0.5     /* of the cost of removing a layer's heads, which falls where each owns */

/* ---- Weights ---- */

#define COPIES 0.8                 /* the copying score */
#define PLAIN_SHARE 0.9            /* of a table's rows, which peak alike */
#define PLAIN_ROWS 6               /* fewer rows could do so by chance */
#define RANK_SHARE 0.9             /* of the squared norm, in the singular values that count */
#define COMPOSITION_STANDS_OUT 3.0 /* spreads above the mean score of random weights */

/* ---- Probes ---- */

#define PROBE_GAIN 0.05 /* of R^2 or accuracy, over both the control and 0, to read a feature */

/* ---- Skip-trigrams ---- */

#define NOTABLE_CHANGE 0.05 /* in the output's probability, for a trigram to be listed */
#define CARRYING_SHARE 0.2  /* of what all the heads add to its logit, for one to carry it */

/* ---- Training ---- */

#define LEAST_DROP 0.02    /* of the loss: a smaller drop or rise is not reported */
#define DROP_NOISES 9.0    /* nor is one of fewer standard deviations of the curve's noise */
#define DROP_WAVERINGS 6.0 /* a drop, over how much the curve wavers near it */
#define ABRUPT 3.0         /* times as fast as the loss fell before the drop */
#define RISE_LASTS 0.5     /* of the run's age, or it is a spike */
#define LAPSE_SHARE 0.1    /* of the time that a condition has held: a shorter lapse is forgiven */
#define LEARNT_SHARE 0.5   /* of the way from the untrained loss to the optimal one */
#define STALLED_SHARE 0.25 /* of that way: a run that ends short of it did not learn */
#define SCORE_ROSE 0.2     /* by which a head's score must rise to count as having formed */

/* ---- Verdicts ---- */

/* A mean over `rows` independent draws, with its standard error. */
typedef struct {
    double mean, error, rows;
} Estimate;

typedef enum { EVIDENCE_TOO_LITTLE, EVIDENCE_NO, EVIDENCE_YES } Evidence;

/* "too little evidence", "no" and "yes". */
extern const char *const EVIDENCE_NAMES[];

typedef struct {
    Evidence evidence;

    /* With too little: about how many rows in all would settle it, if the mean and the spread
     * held. 0 if there is no telling, as with one row or a mean on the threshold. */
    int64_t rows_needed;
} Judgement;

/* How far noise could have moved the mean: BEYOND_NOISE standard errors, widened as Student's t is
 * for the few rows that the error itself came from. Infinite with fewer than two rows. */
double noise_margin(Estimate estimate);

/* Yes if the mean is above the threshold by more than that margin, and no if it is at least that
 * far below. An undefined mean is too little evidence. */
Judgement judge_above(Estimate estimate, double threshold);

/* judge_above, where only `estimate.rows` of the data's `n_rows` bear on the mean. The rows needed
 * are then rows of the data. */
Judgement judge_above_among(Estimate estimate, double threshold, double n_rows);

/* Of two claims together: no if either is no, and yes if both are yes. */
Judgement judge_both(Judgement a, Judgement b);

static inline bool is_yes(Judgement judgement) {
    return judgement.evidence == EVIDENCE_YES;
}

typedef struct {
    char text[96];
} Shortfall;

/* "too little evidence (about 120 rows would settle it)". */
Shortfall too_little_evidence(Judgement judgement);

#endif
