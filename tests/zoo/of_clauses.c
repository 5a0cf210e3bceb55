/* What `rules` and `explain` say of one head: where it looks, how good its rule is, what it moves.
 */
#include <math.h>
#include <string.h>

#include "tests/zoo/claims.h"
#include "tests/zoo/weights.h"

/* The analyzer weighs tokens by what their values add to the logits with the norm's scale held.
 * Here the model is run, so a share is only asked to be most of the effect. */
static const double MOST = 0.5;

/* Two fits of one average differ, as shares of what the pattern gains, by this beyond their noise.
 */
static const double FIT_SLACK = 0.1;

/* ---- Where it looks ---- */

static Place read_place(Claim *claim, bool *is_slope) {
    Place place = place_named(claim->hearing->model, claim->texts[0], is_slope);
    expect(claim, place.in, "\"%s\" cannot be read as a place", claim->texts[0]);
    return place;
}

static void check_place(Claim *claim) {
    bool is_slope;
    Place place = read_place(claim, &is_slope);
    if (!place.in) return;
    Share share = share_at(claim->hearing->rows, claim->head, place);
    expect_figure(claim, 0, 100 * share.real, 100 * SHARE_SLACK);
    expect(claim, share.lean >= LEANS - SHARE_SLACK, "its lean is %.3f", share.lean);
    expect(claim, *claim->sentence == 'l' || share.real >= ATTENDS - SHARE_SLACK,
           "that is not most");
    if (!says(claim, "preferring")) return;
    place = (Place){place.in, says(claim, "earliest") ? "-s" : "s", true};
    double lean = share_at(claim->hearing->rows, claim->head, place).lean;
    expect(claim, lean >= ATTENDS - SHARE_SLACK, "its lean to that one is %.3f", lean);
}

static void check_slope(Claim *claim) {
    bool is_slope = false;
    Place place = read_place(claim, &is_slope);
    double lean = place.in && is_slope ? lean_along(claim->hearing->rows, claim->head, place) : NAN;
    expect(claim, lean >= LEANS - SHARE_SLACK, "its lean is %.3f", lean);
}

static void check_avoids(Claim *claim) {
    bool is_slope;
    Place place = read_place(claim, &is_slope);
    double lean = place.in ? share_at(claim->hearing->rows, claim->head, place).lean : NAN;
    expect(claim, lean <= SHARE_SLACK - ATTENDS, "its lean is %.3f", lean);
}

/* ---- Its rule ---- */

static Estimate cost_on(const Claim *claim, const char *rule) {
    return witness_guide(claim->hearing->rows, claim->head,
                         pattern_of_rule(rule ? rule : rule_of(claim->hearing, claim->head)));
}

static double pattern_gain(const Claim *claim) {
    return fmin(cost_on(claim, "0").mean, log(claim->hearing->model->spec.d_vocab_out));
}

static void expect_faithful(Claim *claim, bool faithful) {
    double cost = cost_on(claim, NULL).mean, gain = pattern_gain(claim);
    expect(claim,
           faithful == (cost <= fmax(next_to_nothing(claim->hearing), (1 - FAITHFUL_RULE) * gain)),
           "its rule costs %.4f nats, and even attention %.4f", cost, gain);
}

static double overlap_with_rule(const Claim *claim) {
    return overlap_with(claim->hearing->rows, claim->head,
                        pattern_of_rule(rule_of(claim->hearing, claim->head)));
}

static void check_follows_rule(Claim *claim) {
    expect_faithful(claim, true);
    expect(claim, !says(claim, "says") || overlap_with_rule(claim) >= ATTENDS - SHARE_SLACK,
           "they share %.2f of its attention", overlap_with_rule(claim));
}

static void check_several_terms(Claim *claim) {
    const char *rule = rule_of(claim->hearing, claim->head);
    expect_faithful(claim, true);
    expect(claim, fits("* {+|-} #*", rule, &(Claim){0}), "%s is one term", rule);
}

static void check_given_rule(Claim *claim) {
    expect_faithful(claim, !says(claim, "worse"));
    expect_figure(claim, 0, 100 * overlap_with_rule(claim), 100 * SHARE_SLACK);
}

static void check_even_will_do(Claim *claim) {
    double cost = cost_on(claim, "0").mean;
    expect(claim, cost <= next_to_nothing(claim->hearing), "that costs %.4f nats", cost);
    if (says(claim, "No faithful")) expect_faithful(claim, false);
}

static void check_averages(Claim *claim) {
    const Hearing *hearing = claim->hearing;
    const Witness *fitted = witness_new(hearing->model, hearing->further);
    double gain = pattern_gain(claim);
    expect_faithful(claim, false);
    expect(claim, says(claim, "even guess") == (gain < cost_on(claim, "0").mean),
           "its gain is counted as %.3f", gain);
    expect_figure(claim, 0, 100 * fmax(0, 1 - cost_on(claim, NULL).mean / gain), 0);
    for (int by_tokens = 0; by_tokens < 2; by_tokens++) {
        Estimate cost = witness_guide(
            hearing->rows, claim->head,
            (by_tokens ? average_over_tokens : average_over_positions)(fitted, claim->head));
        double kept = fmax(0, 1 - cost.mean / gain), slack = FIT_SLACK + noise_margin(cost) / gain;
        expect_figure(claim, 1 + by_tokens, 100 * kept, 100 * slack);
        if (says(claim, by_tokens ? "tokens alone" : "position alone"))
            expect(claim, kept >= FAITHFUL_RULE - slack, "that average keeps %.2f", kept);
    }
}

static void check_unprovable(Claim *claim) {
    expect(
        claim,
        !is_yes(judge_above(cost_of_even_attention(claim->hearing), notable_loss(claim->hearing))),
        "attention clearly matters");
}

/* ---- Routes ---- */

static void expect_costly(Claim *claim, const bool *cut) {
    expect_verdict(claim, witness_cut(claim->hearing->rows, cut), notable_loss(claim->hearing),
                   EVIDENCE_YES);
}

static void cut_between(const Model *model, bool *cut, int from, int to, int into) {
    if (from >= 0 && to >= 0 && model->heads[from].layer < model->heads[to].layer)
        cut[edge_place(model, edge_between(from, to, into))] = true;
}

static void check_steering(Claim *claim) {
    const Model *model = claim->hearing->model;
    for (const char **name = items_of(claim->texts[0]); *name; name++) {
        bool *cut = no_edges(model);
        cut_between(model, cut, head_named(model, *name), claim->head, INTO_Q);
        cut_between(model, cut, head_named(model, *name), claim->head, INTO_K);
        expect_costly(claim, cut);
    }
}

static void check_readers(Claim *claim, const char *inputs, const char *heads) {
    static const char *const INPUTS[] = {"queries", "keys", "values"};
    const Model *model = claim->hearing->model;
    for (int into = 0; into < READERS_PER_HEAD; into++)
        for (const char **name = items_of(heads); strstr(inputs, INPUTS[into]) && *name; name++) {
            bool *cut = no_edges(model);
            for (int to = 0; to < model->total_heads; to++)
                if (to == head_named(model, *name) || strcmp(*name, "later heads") == 0)
                    cut_between(model, cut, claim->head, to, into);
            expect_costly(claim, cut);
        }
}

static void check_passing(Claim *claim) {
    Claim part;
    const char *rest = zoo_format("%s, the ", claim->texts[0]);
    for (; fits("* of *{, the | and the }*", rest, &part); rest = part.texts[2])
        check_readers(claim, part.texts[0], part.texts[1]);
    expect(claim, !*rest, "\"%s\" cannot be read", rest);
}

static void check_to_logits(Claim *claim) {
    const Model *model = claim->hearing->model;
    bool *cut = no_edges(model);
    cut[edge_place(model, (Edge){WRITER_HEADS + claim->head, logits_reader(model)})] = true;
    if (!says(claim, "earlier heads")) {
        expect_costly(claim, cut);
        return;
    }
    cut = no_edges(model);
    for (int from = 0; from < claim->head; from++)
        cut_between(model, cut, from, claim->head, INTO_V);
    expect_costly(claim, cut);
}

static void check_removal(Claim *claim) {
    Estimate cost =
        mean_of(claim->hearing->rows, witness_remove(claim->hearing->rows, claim->head).extra);
    bool is_cheap = judge_above(cost, notable_loss(claim->hearing)).evidence == EVIDENCE_NO;
    expect(claim, is_cheap == says(claim, "next to nothing"), "removing it costs %.4f +- %.4f",
           cost.mean, cost.error);
}

/* ---- What it moves ---- */

typedef struct {
    const Model *model;
    double *attention; /* [d_vocab] */
    Matrix64 effects;
    bool *is_target; /* [d_vocab_out]: nothing constrains the other logits */
} Moved;

static Moved moved_by(const Claim *claim) {
    const Witness *w = claim->hearing->rows;
    Moved moved = {w->model, zoo_new(double, w->model->spec.d_vocab),
                   .is_target = zoo_new(bool, w->model->spec.d_vocab_out)};
    moved.effects = effects_of_sources(w, claim->head, moved.attention);
    for (const Row *row = w->rows; row < w->rows + w->n_rows; row++)
        for (int i = 0; i < w->length; i++)
            if (row->sequence.targets[i] != UNSCORED)
                moved.is_target[row->sequence.targets[i]] = true;
    return moved;
}

static int output_of(const Model *model, int token) {
    for (int o = 0; o < model->spec.d_vocab_out; o++)
        if (token_of_output(model, o) == token) return o;
    return -1;
}

static double largest_effect(const Moved *moved, int token, double sign) {
    double largest = 0;
    for (int o = 0; o < moved->effects.cols; o++)
        if (moved->is_target[o]) largest = fmax(largest, sign * AT(moved->effects, token, o));
    return largest;
}

/* Whether the output is the one that it moves most, or all but. */
static bool moves_most(const Moved *moved, int token, int output, double sign) {
    if (token < 0 || output < 0) return false;
    double effect = sign * AT(moved->effects, token, output);
    return effect > 0 && effect >= MOVES_OWN * largest_effect(moved, token, sign);
}

static void check_own_tokens(Claim *claim) {
    Moved moved = moved_by(claim);
    double sign = says(claim, "suppress") ? -1 : 1, own = 0, all = 0;
    for (int t = 0; t < moved.effects.rows; t++) {
        int output = output_of(moved.model, t);
        bool is_own = moves_most(&moved, t, output, sign);
        double strength =
            moved.attention[t] *
            pow(is_own ? AT(moved.effects, t, output) : largest_effect(&moved, t, sign), 2);
        own += is_own * strength;
        all += strength;
    }
    expect(claim, own > MOST * all, "%.2f of its effect is on the source's own token", own / all);
}

static void check_entries(Claim *claim) {
    Moved moved = moved_by(claim);
    for (const char **entry = items_of(claim->texts[0]); *entry; entry++) {
        Claim part;
        bool is_pair = fits("* to *", *entry, &part);
        int token = token_shown(moved.model, is_pair ? part.texts[0] : *entry, false);
        int output =
            is_pair ? token_shown(moved.model, part.texts[1], true) : output_of(moved.model, token);
        expect(claim, token >= 0 && output >= 0, "\"%s\" cannot be read", *entry);
        if (claim->fault) return;
        double effect = AT(moved.effects, token, output),
               largest = largest_effect(&moved, token, 1);
        expect(claim, effect > MOST * largest,
               "for \"%s\" it adds %.3f, and to another output %.3f", *entry, effect, largest);
    }
}

#define IT "{it|what it finds|what they find}"
#define AVERAGES                                                                                   \
    ": the best keeps &% of what the pattern gains{ (counted as no more than an even guess "       \
    "loses)|}"                                                                                     \
    ", its average by position &% and by tokens &%"

Kind CLAUSE_KINDS[] = {
    KIND("attend{s|} as {its|their} rule says", check_follows_rule),
    KIND("would keep most of what {its|their} pattern gains on {its|their} rule",
         check_follows_rule),
    KIND("attend{s|} * (&%)", check_place),
    KIND("lean{s|} * (&%)", check_place),
    KIND("{attends|attend|leans|lean} * (&%), preferring the {most recent|last|earliest}",
         check_place),
    KIND("lean{s|} *", check_slope),
    KIND("avoid{s|} *", check_avoids),
    KIND("would do as well attending evenly", check_even_will_do),
    KIND("keep{s|} most of what {its|their} pattern gains on the given rule, which shares &% of "
         "{its|their} attention",
         check_given_rule),
    KIND("{does|do} worse on the given rule, which shares &% of {its|their} "
         "attention",
         check_given_rule),
    KIND("No faithful rule was found, but even attention would do as well", check_even_will_do),
    KIND("No faithful rule was found" AVERAGES, check_averages),
    KIND("No faithful rule was found, but position alone decides {its|their} pattern" AVERAGES,
         check_averages),
    KIND("No faithful rule was found, but tokens alone decide {its|their} pattern" AVERAGES,
         check_averages),
    KIND("{Its rule has|Their rules have} more than these words tell", check_several_terms),
    KIND("{It needs|They need} * to choose where to look", check_steering),
    KIND("ha{s|ve} no rule that this data can prove", check_unprovable),
    KIND("ha{s|ve} no clear part", check_removal),
    KIND("{costs|each cost} next to nothing to remove alone", check_removal),
    KIND("cop{ies|y} " IT, check_own_tokens),
    KIND("suppress{es|} " IT, check_own_tokens),
    KIND("cop{ies|y} some tokens, chiefly *", check_entries),
    KIND("map{s|} " IT " by a table (*)", check_entries),
    KIND("bring{s|} to the logits what earlier heads left there", check_to_logits),
    KIND("write{s|} to the logits", check_to_logits),
    KIND("pass{es|} " IT " to the *", check_passing),
    {0},
};
