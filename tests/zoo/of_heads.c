/* What `heads` says, and the notes that several commands share. */
#include <math.h>
#include <string.h>

#include "tests/zoo/claims.h"
#include "tests/zoo/weights.h"

/* ---- Roles ---- */

Role role_called(const char *words) {
    Role role = 0;
    while (role < ROLE_NONE && strncmp(ROLE_NAMES[role], words, strcspn(words, " _")) != 0) role++;
    return role;
}

static Standing standing_of(const Claim *claim, int head, Role role) {
    return role_standing(claim->hearing->rows, claim->hearing->shuffled, head, role);
}

/* Under a slack, the analyzer's shuffles may have given either of two verdicts. */
static void expect_role(Claim *claim, Standing standing, Evidence evidence) {
    double past = standing.score.mean - standing.bar, slack = standing.slack + standing.bar_slack;
    if (slack == 0 && claim->hearing->rows->n_rows > 1)
        expect_verdict(claim, standing.score, standing.bar, evidence);
    else
        expect(claim,
               evidence == EVIDENCE_YES  ? past > -slack
               : evidence == EVIDENCE_NO ? past <= slack
                                         : fabs(past) <= standing.slack + slack,
               "it scores %.3f, and the role takes %.3f", standing.score.mean, standing.bar);
}

static void check_role(Claim *claim) {
    int head = head_named(claim->hearing->model, claim->texts[0]);
    Role given = role_called(claim->texts[1]);
    if (given != ROLE_NONE) expect_role(claim, standing_of(claim, head, given), EVIDENCE_YES);
    for (Role role = 0; given == ROLE_NONE && role < ROLE_NONE; role++)
        expect(claim, !surely_has_role(standing_of(claim, head, role)), "it has the role %s",
               ROLE_NAMES[role]);
}

void judge_roles(const Hearing *hearing) {
    const Value *heads = value_get(hearing->json, "heads");
    for (size_t h = 0; h < heads->count; h++)
        judge_sentence(hearing, zoo_format("Table: the role of %s is %s.",
                                           string_in(heads->items[h], "name"),
                                           string_in(heads->items[h], "role")));
}

static void check_against_bar(Claim *claim) {
    Standing standing = standing_of(claim, head_named(claim->hearing->model, claim->texts[0]),
                                    role_called(claim->texts[1]));
    expect_figure(claim, 0, standing.score.mean, standing.slack);
    expect_figure(claim, 1, standing.bar, standing.bar_slack);
    expect_role(claim, standing, says(claim, "clearly") ? EVIDENCE_NO : EVIDENCE_TOO_LITTLE);
    if (standing.slack + standing.bar_slack == 0)
        expect_rows_settle(claim, standing.score, standing.bar,
                           standing.score.rows / claim->hearing->rows->n_rows);
}

static void check_open_roles(Claim *claim) {
    int open = 0;
    for (int h = 0; h < claim->hearing->model->total_heads; h++) {
        bool is_open = false;
        for (Role role = 0; role < ROLE_NONE; role++) {
            Standing standing = standing_of(claim, h, role);
            is_open |= fabs(standing.score.mean - standing.bar) <=
                       noise_margin(standing.score) + 2 * standing.slack + standing.bar_slack;
        }
        open += is_open;
    }
    expect(claim, open >= claim->figures->value, "at most %d heads have a role in doubt", open);
}

static void check_lag(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    Estimate score =
        lag_score(w, head_named(w->model, claim->texts[0]), (int)claim->figures->value);
    expect_figure(claim, 1, score.mean, 0);
    expect(claim, score.mean > LOOKS_BACK, "that is not most of its attention");
    if (w->n_rows > 1)
        expect_verdict(claim, score, LOOKS_BACK,
                       says(claim, "may") ? EVIDENCE_TOO_LITTLE : EVIDENCE_YES);
    expect_rows_settle(claim, score, LOOKS_BACK, 1);
}

/* ---- The data ---- */

/* The table's scores come from shuffled rows only if there are enough. */
static const Witness *shown_shuffled(const Hearing *hearing) {
    return hearing->rows->n_rows >= 16 ? hearing->shuffled : NULL;
}

static void check_chance(Claim *claim) {
    const Witness *w = claim->hearing->rows, *shuffled = shown_shuffled(claim->hearing);
    bool masked = says(claim, "mask");
    for (int h = 0; h < (masked ? 1 : w->model->total_heads); h++)
        for (Role role = 0; role < ROLE_UNIFORM; role++) {
            bool matches = role == ROLE_INDUCTION || role == ROLE_DUPLICATE_TOKEN;
            Estimate chance = chance_score(matches && shuffled ? shuffled : w, h, role);
            expect_figure(claim, masked ? (int)role : matches, chance.mean,
                          matches && shuffled ? shuffling_slack(chance) : 0);
        }
}

/* Ours from shuffled rows are from more of them, and so must be smaller still. */
static void check_errors(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    for (int h = 0; h < w->model->total_heads; h++)
        for (Role role = 0; role < ROLE_NONE; role++) {
            Standing standing = role_standing(w, shown_shuffled(claim->hearing), h, role);
            expect(claim,
                   standing.score.rows < 2 ||
                       !(standing.score.error > claim->figures->value + claim->figures->slack),
                   "one is %.4f", standing.score.error);
        }
}

static void check_shuffling(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    double found = fixed_places_score(w).mean,
           by_chance = fixed_places_score(shuffled_witness(w)).mean;
    expect(claim, found > FIXED_PLACES, "fixed places score %.2f", found);
    if (says(claim, "repeat at fixed places"))
        expect(claim, found - by_chance > 0.5 * (1 - by_chance),
               "they score %.2f, and on shuffled rows %.2f", found, by_chance);
}

static void check_worse_than_even(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    Estimate loss = mean_of(w, witness_try(w, (Change){0}).cost);
    expect_verdict(claim, loss, log(w->model->spec.d_vocab_out) + NOTABLE_LOSS, EVIDENCE_YES);
    expect_figure(claim, 0, loss.mean, 0);
    expect_figure(claim, 1, log(w->model->spec.d_vocab_out), 0);
}

static void check_one_input(Claim *claim) {
    expect(claim, claim->hearing->rows->n_rows == 1, "there are more");
}

static void check_none_scored(Claim *claim) {
    expect(claim, isnan(role_score(claim->hearing->rows, 0, ROLE_SELF).mean),
           "some position counts");
}

Kind HEADS_KINDS[] = {
    KIND("Table: the role of * is *.", check_role),
    KIND("Of the heads that clearly have no role, the nearest: * scores # on *, where that role "
         "takes #.",
         check_against_bar),
    KIND("* scores # on *, where that role takes #: too little evidence (*).", check_against_bar),
    KIND("There is too little evidence for the # roles marked ?; --json has the rows that would "
         "settle each.",
         check_open_roles),
    KIND("* looks # positions back (# of its attention, from positions that far in).", check_lag),
    KIND("* may look # positions back (# of its attention): too little evidence (*).", check_lag),
    KIND("Uniform attention would score # on previous, self and first, and # on induction and "
         "duplicate.",
         check_chance),
    KIND("Under the first layer's mask, uniform attention would score # on previous, # on "
         "induction, # on duplicate, # on self and # on first.",
         check_chance),
    KIND("The scores' standard errors are at most #; --json has each.", check_errors),
    KIND("Tokens repeat at fixed places in this data, so induction and duplicate were measured on "
         "its "
         "rows with their tokens shuffled.",
         check_shuffling),
    KIND("A head could score well on this data without matching tokens, so induction and duplicate "
         "were measured on its rows with their tokens shuffled.",
         check_shuffling),
    KIND(
        "On this data the model does worse than an even guess (# against #). If it is trained, the "
        "data or the scored --positions do not suit it.",
        check_worse_than_even),
    KIND("These roles describe one input, which is too little evidence of what the heads do on "
         "others.",
         check_one_input),
    KIND("No head was scored: that takes a position after the first.", check_none_scored),
    {0},
};

/* ---- Shared notes ---- */

static void check_shared_tokens(Claim *claim) {
    int count = count_shared_tokens(claim->hearing->model);
    if (says(claim, "no copying score"))
        expect(claim, count < 2, "%d outputs are tokens", count);
    else
        expect_figure(claim, 0, count, 0);
}

static void check_no_data(Claim *claim) {
    expect(claim, !claim->hearing->subject->data.n_rows, "there is data");
}

static void check_clamps(Claim *claim) {
    const Model *model = claim->hearing->model;
    bool any = false;
    for (int h = 0; h < model->total_heads; h++)
        any |= model->heads[h].clamp.pattern ||
               (model->heads[h].clamp.silent && !says(claim, "trigrams"));
    expect(claim, any, "no head is clamped");
}

Kind COMMON_KINDS[] = {
    KIND("Copying is scored on the # tokens that are both inputs and outputs*.",
         check_shared_tokens),
    KIND("There is no copying score: *.", check_shared_tokens),
    KIND("Only the weights were analysed. *", check_no_data),
    KIND("A clamp takes the place of a head's queries, or of a silent head's values, so their "
         "weights count as zero.*",
         check_clamps),
    KIND("There are no skip-trigrams: they are predicted from the first layer's queries and keys, "
         "and model.clamp gives * its pattern.",
         check_clamps),
    {0},
};
