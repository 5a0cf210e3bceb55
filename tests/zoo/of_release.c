/* Sentences that version 0.1.0 printed and this one does not, so that the zoo can judge that too.
 */
#include <math.h>

#include "tests/zoo/claims.h"

static void check_looks_back(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    double attention =
        lag_score(w, head_named(w->model, claim->texts[0]), (int)claim->figures->value).mean;
    expect(claim, !(attention < LOOKS_BACK), "%.2f of its attention goes there", attention);
}

static void check_unclear_learning(Claim *claim) {
    expect(claim, !has_surely_learnt(claim->hearing->rows), "it is clearly below");
}

Kind RETIRED_KINDS[] = {
    KIND("* looks # back by position (#% of positions).", check_looks_back),
    KIND("The model has learnt nothing to explain: on this data its loss, #, is not clearly below "
         "the # of ignoring the input.",
         check_unclear_learning),
    KIND("There is no phase transition: * has no plateau followed by an abrupt drop.",
         check_no_transition),
    {0},
};
