/* What `timeline` says of the parts that formed, from the zoo's own scores at each checkpoint. */
#include <math.h>
#include <string.h>

#include "analyze/circuit/composition.h"
#include "common/run/folder.h"
#include "tests/zoo/claims.h"
#include "tests/zoo/weights.h"

typedef struct History {
    int count;
    double *steps;
    const Witness **rows, **shuffled;
} History;

const History *history_of(const Subject *subject) {
    RunCheckpoint *checkpoints;
    size_t count;
    assert_ok(run_checkpoints(&zoo_arena, subject->path, &checkpoints, &count, &test_error));
    History *history = zoo_new(History, 1);
    *history = (History){(int)count, zoo_new(double, count), zoo_alloc(count, sizeof(Witness *)),
                         zoo_alloc(count, sizeof(Witness *))};
    for (size_t c = 0; c < count; c++) {
        Subject *then = zoo_new(Subject, 1);
        assert_ok(
            subject_with_weights(&zoo_arena, subject, checkpoints[c].path, then, &test_error));
        history->steps[c] = (double)checkpoints[c].step;
        history->rows[c] = witness_new(&then->model, &then->data);
        history->shuffled[c] =
            needs_shuffling(history->rows[c]) ? shuffled_witness(history->rows[c]) : NULL;
    }
    return history;
}

/* A head's role or copying score, or its composition with an earlier one. */
typedef struct {
    const char *name;
    Curve curve;
    double slack; /* of a score on shuffled rows */
    bool surely_formed, maybe_formed;
    Evidence matters; /* of a composition that formed */
} Part;

static double start_of(const Part *part) {
    return isnan(part->curve.values[0]) ? 0 : part->curve.values[0];
}

static double rise_of(const Part *part) {
    return part->curve.values[part->curve.count - 1] - start_of(part);
}

static Part role_part(const History *history, int head, Role role) {
    double *values = zoo_new(double, history->count);
    Part part = {zoo_format("%s %s", history->rows[0]->model->heads[head].name, ROLE_NAMES[role]),
                 {history->count, history->steps, values},
                 .matters = EVIDENCE_YES};
    Standing last = {0};
    for (int c = 0; c < history->count; c++) {
        last = role_standing(history->rows[c], history->shuffled[c], head, role);
        values[c] = last.score.mean;
        part.slack = fmax(part.slack, last.slack);
    }
    /* A head that has two roles is given one. */
    bool other = false;
    for (Role rival = 0; rival < ROLE_UNIFORM; rival++) {
        Standing standing = role_standing(history->rows[history->count - 1],
                                          history->shuffled[history->count - 1], head, rival);
        other |= rival != role &&
                 standing.score.mean + standing.slack + standing.bar_slack > standing.bar;
    }
    part.surely_formed =
        surely_has_role(last) && !other && rise_of(&part) - 2 * part.slack >= SCORE_ROSE;
    part.maybe_formed = last.score.mean + last.slack + last.bar_slack > last.bar &&
                        rise_of(&part) + 2 * part.slack >= SCORE_ROSE;
    return part;
}

static Part copying_part(const History *history, int head) {
    double *values = zoo_new(double, history->count);
    for (int c = 0; c < history->count; c++) values[c] = copying_of(history->rows[c]->model, head);
    Part part = {zoo_format("%s copying_score", history->rows[0]->model->heads[head].name),
                 {history->count, history->steps, values},
                 .matters = EVIDENCE_YES};
    part.surely_formed = part.maybe_formed =
        values[history->count - 1] >= COPIES && rise_of(&part) >= SCORE_ROSE;
    return part;
}

static Part composition_part(const History *history, CompositionNull null, int early, int late,
                             int into) {
    const Witness *last = history->rows[history->count - 1];
    double *values = zoo_new(double, history->count), margin = COMPOSITION_STANDS_OUT * null.spread;
    for (int c = 0; c < history->count; c++)
        values[c] = composition_of(history->rows[c]->model, early, late, into);
    Part part = {zoo_format("%s>%s composition_%c", last->model->heads[early].name,
                            last->model->heads[late].name, "qkv"[into]),
                 {history->count, history->steps, values},
                 .matters = EVIDENCE_YES};
    part.surely_formed = part.maybe_formed =
        values[history->count - 1] >= null.mean + margin && rise_of(&part) >= margin;
    bool *cut = no_edges(last->model);
    cut[edge_place(last->model, edge_between(early, late, into))] = true;
    if (part.surely_formed && last->n_rows > 1)
        part.matters = judge_above(witness_cut(last, cut), NOTABLE_LOSS).evidence;
    return part;
}

/* Ends with one that has no name. */
static const Part *parts_of(const Hearing *hearing) {
    const Model *model = hearing->model;
    Part *parts = zoo_new(Part, 1 + model->total_heads * (N_ROLES + 3 * model->total_heads)),
         *next = parts;
    CompositionNull null;
    assert_ok(composition_null(&model->spec, spec_centres(&model->spec), &null, &test_error));
    for (int h = 0; h < model->total_heads; h++) {
        for (Role role = 0; role < ROLE_UNIFORM; role++)
            *next++ = role_part(hearing->history, h, role);
        *next++ = copying_part(hearing->history, h);
        for (int early = 0; model->heads[early].layer < model->heads[h].layer; early++)
            for (int into = 0; into < READERS_PER_HEAD; into++)
                *next++ = composition_part(hearing->history, null, early, h, into);
    }
    return parts;
}

Curve best_over_checkpoints(const Hearing *hearing, const char *measure) {
    const History *history = hearing->history;
    double *best = zoo_new(double, history->count);
    for (int c = 0; c < history->count; c++) {
        const Witness *w = history->rows[c];
        bool is_loss = strcmp(measure, "loss") == 0;
        best[c] = is_loss ? mean_of(w, witness_try(w, (Change){0}).cost).mean : NAN;
        for (int h = 0; !is_loss && h < w->model->total_heads; h++)
            best[c] = fmax(best[c], role_score(w, h, role_called(measure)).mean);
    }
    return (Curve){history->count, history->steps, best};
}

/* ---- The order ---- */

/* How far past half of its rise it has got by a step. */
static double past_half(const Part *part, double step) {
    return curve_highest(part->curve, 0, step) - (start_of(part) + rise_of(part) / 2);
}

static bool may_pass_between(const Part *part, double after, double by) {
    return part->maybe_formed && part->matters == EVIDENCE_YES &&
           past_half(part, after) < 2 * part->slack && past_half(part, by) >= -2 * part->slack;
}

static void expect_none_by(Claim *claim, const Part *parts, double step, const char *but) {
    for (const Part *part = parts; part->name; part++)
        expect(claim,
               !part->surely_formed || part->matters != EVIDENCE_YES ||
                   strcmp(part->name, but) == 0 || past_half(part, step) < 2 * part->slack,
               "%s is past halfway by step %.0f", part->name, step);
}

static void check_first(Claim *claim) {
    const Part *parts = parts_of(claim->hearing), *part = parts;
    while (part->name && strcmp(part->name, claim->texts[0]) != 0) part++;
    expect(claim, part->name && part->maybe_formed && part->matters == EVIDENCE_YES,
           "it did not form");
    if (!part->name) return;
    double step = claim->figures->value, half = start_of(part) + rise_of(part) / 2;
    expect(claim,
           curve_at(part->curve, step - 0.5) <= half + 2 * part->slack + 1e-4 &&
               fmax(curve_at(part->curve, step), curve_at(part->curve, step + 0.5)) >=
                   half - 2 * part->slack - 1e-4,
           "it is %.3f there, and halfway is %.3f", curve_at(part->curve, step), half);
    int by = 0;
    while (by + 1 < part->curve.count && part->curve.steps[by] < step - 0.5) by++;
    expect_none_by(claim, parts, part->curve.steps[by], part->name);
}

static void check_tied(Claim *claim) {
    const Part *parts = parts_of(claim->hearing);
    double after = claim->figures[0].value, by = claim->figures[1].value, count = 0;
    Claim several;
    bool counted = fits("# parts", claim->texts[0], &several);
    for (const Part *part = parts; part->name; part++) {
        count += may_pass_between(part, after, by);
        expect(claim, !strstr(claim->texts[0], part->name) || may_pass_between(part, after, by),
               "%s did not", part->name);
    }
    expect(claim, count >= (counted ? several.figures->value : 2), "at most %.0f did", count);
    expect_none_by(claim, parts, after, "");
}

static void check_no_part(Claim *claim) {
    expect_none_by(claim, parts_of(claim->hearing), INFINITY, "");
}

static void check_left_out(Claim *claim) {
    int count = 0;
    for (const Part *part = parts_of(claim->hearing); part->name; part++)
        count += part->matters == (says(claim, "too little") ? EVIDENCE_TOO_LITTLE : EVIDENCE_NO);
    expect_figure(claim, 0, count, 0);
}

static void check_checkpoints(Claim *claim) {
    if (says(claim, "One checkpoint"))
        expect(claim, claim->hearing->history->count == 1, "there are more");
    else
        expect_figure(claim, 0, claim->hearing->history->count, 0);
}

Kind PART_KINDS[] = {
    KIND("The first part to move was *, halfway near step #.", check_first),
    KIND("There is too little evidence of which part moved first: * passed halfway between steps # "
         "and #. * may order them.",
         check_tied),
    KIND("No part is listed: from the first checkpoint to the last, no head gained {a role or "
         "|}copying by a rise of # in its score, and no new composition {was shown to "
         "matter|stands out}.",
         check_no_part),
    KIND("Left out: # composition score{s|} that rose, where cutting the edge costs under # nats.",
         check_left_out),
    KIND("Left out: # composition score{s|} that rose, with too little evidence that the edge "
         "matters; more --rows may settle it.",
         check_left_out),
    KIND("One checkpoint is too little evidence of what formed.", check_checkpoints),
    KIND("{Measured on the data above|With no data}, *. --csv gives every measure at all # "
         "checkpoints.",
         check_checkpoints),
    {0},
};
