#include "analyze/findings/thresholds.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

const char *const EVIDENCE_NAMES[] = {"too little evidence", "no", "yes"};

static const double MOST_ROWS = 1e9;

/* The t with n = rows - 1 degrees of freedom that is as rare as a normal deviate z, from the
 * approximation  z = (8n + 1) / (8n + 3) sqrt(n log(1 + t^2 / n)).  It errs on the wide side. */
static double errors_needed(double rows) {
    double n = rows - 1, z = BEYOND_NOISE * (8 * n + 3) / (8 * n + 1);
    return sqrt(n * expm1(z * z / n));
}

double noise_margin(Estimate estimate) {
    if (!(estimate.rows >= 2) || isnan(estimate.error)) return INFINITY;
    return errors_needed(estimate.rows) * estimate.error;
}

/* The error falls as 1 / sqrt(rows). The answer is rough, so it is rounded up to two digits. */
static int64_t rows_to_settle(Estimate estimate, double gap) {
    if (isinf(noise_margin(estimate))) return 0;
    double spread = estimate.error * sqrt(estimate.rows), rows = floor(estimate.rows);
    while (rows < MOST_ROWS) {
        double unit = rows < 100 ? 1 : pow(10, floor(log10(rows)) - 1);
        rows = (floor(rows / unit) + 1) * unit;
        if (errors_needed(rows) * spread / sqrt(rows) < gap) return (int64_t)rows;
    }
    return 0;
}

Judgement judge_above(Estimate estimate, double threshold) {
    double gap = estimate.mean - threshold, margin = noise_margin(estimate);
    if (gap > margin) return (Judgement){EVIDENCE_YES, 0};
    if (gap <= -margin) return (Judgement){EVIDENCE_NO, 0};
    return (Judgement){EVIDENCE_TOO_LITTLE, rows_to_settle(estimate, fabs(gap))};
}

Judgement judge_above_among(Estimate estimate, double threshold, double n_rows) {
    Judgement judged = judge_above(estimate, threshold);
    if (judged.rows_needed)
        judged.rows_needed = (int64_t)ceil((double)judged.rows_needed * n_rows / estimate.rows);
    return judged;
}

Judgement judge_both(Judgement a, Judgement b) {
    if (a.evidence == EVIDENCE_NO || is_yes(b)) return a;
    if (b.evidence == EVIDENCE_NO || is_yes(a)) return b;
    if (!a.rows_needed || !b.rows_needed) return (Judgement){EVIDENCE_TOO_LITTLE, 0};
    return a.rows_needed > b.rows_needed ? a : b;
}

Shortfall too_little_evidence(Judgement judgement) {
    Shortfall words;
    const char *name = EVIDENCE_NAMES[EVIDENCE_TOO_LITTLE];
    if (judgement.rows_needed)
        (void)snprintf(words.text, sizeof words.text, "%s (about %" PRId64 " rows would settle it)",
                       name, judgement.rows_needed);
    else
        (void)snprintf(words.text, sizeof words.text, "%s (it takes more rows)", name);
    return words;
}
