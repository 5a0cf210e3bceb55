/* The table of claims, each with the range of its figure over the seeds. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tests/reproduce/lab.h"

typedef struct {
    const char *text, *published;
    double bound, least, most;
    Relation relation;
    bool judged, failed;
} Claim;

static Claim claims[32];
static size_t n_claims;

static Claim *record(const char *text, const char *published, double figure) {
    Claim *claim = claims;
    while (claim < claims + n_claims && strcmp(claim->text, text) != 0) claim++;
    if (claim == claims + n_claims) {
        if (n_claims++ == COUNT_OF(claims)) lab_fail("too many claims in one experiment");
        *claim = (Claim){.text = text, .published = published, .least = figure, .most = figure};
    }
    /* Once a figure is NaN, both ends of the range stay so. */
    if (figure < claim->least || isnan(figure)) claim->least = figure;
    if (figure > claim->most || isnan(figure)) claim->most = figure;
    return claim;
}

void observe(const char *what, const char *published, double figure) {
    record(what, published, figure);
}

void expect(const char *text, const char *published, double figure, Relation relation,
            double bound) {
    Claim *claim = record(text, published, figure);
    claim->judged = true;
    claim->relation = relation;
    claim->bound = bound;
    bool holds = relation == OVER    ? figure > bound
                 : relation == UNDER ? figure < bound
                                     : figure == bound;
    claim->failed |= !holds;
}

/* Three digits, or as many as keep a figure such as 0.9996 from reading as 1. */
static const char *rounded(double figure) {
    if (fabs(figure) >= 100) return lab_format("%.0f", figure);
    if (figure > 0.99 && figure < 1) return lab_format("%.5f", figure);
    return lab_format(fabs(figure) < 0.01 ? "%.2g" : "%.3g", figure);
}

static void print_line(const char *claim, const char *published, const char *ours,
                       const char *verdict) {
    printf("  %-68s %-14s %-19s %s\n", claim, published, ours, verdict);
}

int claims_print(const char *experiment, int n_seeds) {
    static const char *const SIGNS[] = {[OVER] = ">", [UNDER] = "<", [EXACTLY] = "="};
    int n_failed = 0;
    printf("\n%s, %d seed%s\n", experiment, n_seeds, n_seeds == 1 ? "" : "s");
    print_line("claim", "published", "ours", "verdict");
    for (const Claim *claim = claims; claim < claims + n_claims; claim++) {
        const char *least = rounded(claim->least), *most = rounded(claim->most);
        print_line(claim->judged
                       ? lab_format("%s %s %g", claim->text, SIGNS[claim->relation], claim->bound)
                       : claim->text,
                   claim->published,
                   strcmp(least, most) == 0 ? least : lab_format("%s to %s", least, most),
                   !claim->judged  ? "-"
                   : claim->failed ? "FAILS"
                                   : "holds");
        n_failed += claim->failed;
    }
    n_claims = 0;
    fflush(stdout);
    return n_failed;
}
