#include "analyze/command/options.h"

#include <math.h>
#include <stdlib.h>

#include "analyze/circuit/copying.h"
#include "analyze/circuit/score_study.h"
#include "analyze/data/focus.h"
#include "analyze/linalg/eigen.h"
#include "analyze/model/masked.h"
#include "common/base/words.h"
#include "common/format/utf8.h"

enum { SHOWN_TERMS = 4, COMPARED_TERMS = 10, SHOWN_SOURCES = 6 };
#define SHOWN_SHARE 0.05 /* of the head's largest term */

/* Lists the eigenvalues of a term's table over tokens, if it has one: tokens with tokens, or with
 * what one earlier head moved. `gram` is from token_gram. */
static bool add_spectrum(const HeadStudy *study, int term, Matrix64 gram, Finding *table,
                         double *positive, Error *err) {
    const FoldedHead *heads = study->split.folded->heads, *late = &heads[study->split.head];
    int query = query_of(study, term)->feed, key = key_of(study, term)->feed;
    int other = query == WRITER_TOKENS ? key : key == WRITER_TOKENS ? query : FEED_BIAS;
    *positive = NAN;
    if (other != WRITER_TOKENS && other < WRITER_HEADS) return true;
    Arena scratch = {0};
    Factored inner = other == WRITER_TOKENS
                         ? head_qk(late)
                         : composed_circuit(&scratch, &heads[other - WRITER_HEADS], late,
                                            other == key ? INTO_K : INTO_Q);
    Matrix64 values;
    bool ok = table_eigenvalues(&scratch, inner, gram, &values, err);
    for (int i = 0; ok && i < values.rows && i < study->split.folded->model->spec.d_vocab; i++)
        put_row(table, cell_text(head_of(study)), cell_text(query_of(study, term)->name),
                cell_text(key_of(study, term)->name), cell_integer(i),
                cell_number(AT(values, i, 0)), cell_number(AT(values, i, 1)));
    if (ok) *positive = positivity(values);
    arena_free(&scratch);
    return ok;
}

/* Even attention has none, but for rounding. */
static bool has_lift(const TermSums *sums) {
    return fabs(tally_mean(&sums->lift)) > 1e-12;
}

static void put_term(Finding *table, const char *const names[3], const TermSums *term,
                     const TermSums *whole, double positive) {
    for (int i = 0; i < 3; i++) put_cells(table, cell_text(names[i]));
    put_row(table, cell_number(tally_mean(&term->lift)), cell_number(tally_error(&term->lift)),
            cell_number(has_lift(whole) ? term->lift.sum / whole->lift.sum : NAN),
            cell_number(sqrt(term->squares / term->count)), cell_number(positive));
}

static bool is_shown(const Ranking *order, int rank, int most) {
    return rank < order->count && rank < most &&
           order->items[rank].value > SHOWN_SHARE * order->items[0].value;
}

/* What the terms that are not shown come to. */
static void put_rest(Finding *table, double lift, const TermSums *whole) {
    Cell none = cell_text(NULL);
    put_row(table, cell_text(""), cell_text("the rest"), none, cell_number(lift), none,
            cell_number(lift / tally_mean(&whole->lift)), none, none);
}

static bool add_terms(Pool *pool, const ScoreStudies *all, Findings *out, Error *err) {
    static const Column COLUMNS[] = {{.name = "head"},
                                     {.name = "query"},
                                     {.name = "key"},
                                     {"lift", NULL, SHOW_BAR},
                                     {"lift_error", NULL, SHOW_ERROR},
                                     {"share", NULL, SHOW_PERCENT},
                                     {"size", NULL, SHOW_SHORT},
                                     {"positivity", NULL, SHOW_SHORT},
                                     {0}};
    Finding *terms = findings_table(out, "terms", NULL, COLUMNS);
    Finding *heads = findings_table(out, "heads", NULL, COLUMNS);
    Finding *eigen = findings_list(out, "eigenvalues", "head query key index real imaginary");
    Finding *shown = findings_table(
        out, NULL, "Why each head attends where it does: the largest terms", COLUMNS);
    const Model *model = all->folded.model;
    Matrix64 gram = token_gram(all->arena, pool,
                               matrix_of(model->W_E, model->spec.d_vocab, model->spec.d_model));
    if (!arena_ok(all->arena, err)) return false;
    for (const HeadStudy *study = all->studies; study < all->studies + all->n_studies; study++) {
        const TermSums *sums = all->sums + study->first, *whole = sums + count_terms(&study->split);
        const char *whole_names[] = {head_of(study), "all", "all"};
        put_term(heads, whole_names, whole, whole, NAN);
        put_term(shown, whole_names, whole, whole, NAN);
        double rest = 0;
        for (int rank = 0; rank < study->order.count; rank++) {
            int t = study->order.items[rank].at[0];
            const char *names[] = {head_of(study), query_of(study, t)->name,
                                   key_of(study, t)->name};
            double positive;
            if (!add_spectrum(study, t, gram, eigen, &positive, err)) return false;
            put_term(terms, names, &sums[t], whole, positive);
            names[0] = "";
            if (is_shown(&study->order, rank, SHOWN_TERMS) && has_lift(&sums[t]))
                put_term(shown, names, &sums[t], whole, positive);
            else
                rest += tally_mean(&sums[t].lift);
        }
        if (fabs(rest) > 1e-12) put_rest(shown, rest, whole);
    }
    findings_note(
        out, "Lift is how far a term raises the sources that get the attention above the "
             "average source; a head's lifts add up. Positivity is of the eigenvalues of the "
             "term's table over tokens: at 1, that table favours the destination's own token.");
    return true;
}

/* Each term at one destination, centred over the sources that it sees: [n_terms + 1, length]. */
static Matrix64 terms_at(const ScoreStudies *all, const HeadStudy *study, const Focus *focus,
                         int position) {
    const TermScratch *scratch = all->spare;
    int n = focus->cache.length, n_terms = count_terms(&study->split);
    Matrix64 rows = matrix_new(all->arena, n_terms + 1, n);
    Mask mask = head_mask(study->split.folded->model, study->split.head, n);
    score_parts(&study->split, &focus->cache, scratch->q, scratch->k);
    for (int t = 0; t < rows.rows; t++) {
        Matrix64 term = matrix_of(
            t < n_terms ? scratch->term : focus->cache.heads[study->split.head].scores, n, n);
        if (t < n_terms) score_term(&study->split, scratch->q, scratch->k, t, term);
        double mean = visible_mean(mask, position, &AT(term, position, 0), n);
        for (int s = 0; s < n; s++) AT(rows, t, s) = AT(term, position, s) - mean;
    }
    return rows;
}

/* The last position that counts, in a single input. */
typedef struct {
    Focus focus;
    int position;
    const char **tokens;
} Destination;

static const double *attention_at(const Destination *at, const HeadStudy *study) {
    return at->focus.cache.heads[study->split.head].pattern + at->position * at->focus.cache.length;
}

static bool sees_source(const Destination *at, const HeadStudy *study, long source) {
    int length = at->focus.cache.length;
    return source >= 0 && source < length &&
           mask_shows(head_mask(study->split.folded->model, study->split.head, length),
                      at->position, (int)source);
}

static const char *term_name(Arena *arena, const HeadStudy *study, int term) {
    return arena_format(arena, "%s * %s", query_of(study, term)->name, key_of(study, term)->name);
}

static const char *place_name(Arena *arena, const Destination *at, int position) {
    return arena_format(arena, "%d (%s)", position, string_visible(arena, at->tokens[position]));
}

/* The most attended sources, under the terms that differ most between those sources. */
static void show_sources(const HeadStudy *study, const Destination *at, Matrix64 terms,
                         const Ranking *sources, Findings *out) {
    static const Column COLUMNS[] = {{.name = "source"},
                                     {.name = "token"},
                                     {.name = "attention"},
                                     {"score", NULL, SHOW_SIGNED},
                                     {0}};
    int n_terms = terms.rows - 1, n_shown = (int)fmin(sources->count, SHOWN_SOURCES);
    Ranking order = ranking_new(out->arena, n_terms);
    for (int t = 0; t < n_terms; t++) {
        Matrix64 seen = matrix_of((double[SHOWN_SOURCES]){0}, 1, n_shown);
        for (int s = 0; s < n_shown; s++) AT(seen, 0, s) = AT(terms, t, sources->items[s].at[0]);
        centre_rows(seen);
        ranking_offer(&order, (Ranked){matrix_norm(seen), {t}});
    }
    ranking_settle(&order);
    const char *title = arena_format(out->arena, "%s from position %s", head_of(study),
                                     place_name(out->arena, at, at->position));
    Finding *table = findings_table(out, "_sources", title, COLUMNS);
    for (int rank = 0; is_shown(&order, rank, SHOWN_TERMS); rank++)
        put_column(table, "", term_name(out->arena, study, order.items[rank].at[0]), SHOW_SIGNED);
    put_column(table, "", "the rest", SHOW_SIGNED);
    for (const Ranked *source = sources->items; source < sources->items + n_shown; source++) {
        int j = source->at[0];
        double rest = 0;
        put_cells(table, cell_integer(j), cell_text(at->tokens[j]), cell_number(source->value),
                  cell_number(AT(terms, n_terms, j)));
        for (int rank = 0; rank < order.count; rank++) {
            double term = AT(terms, order.items[rank].at[0], j);
            if (is_shown(&order, rank, SHOWN_TERMS))
                put_cells(table, cell_number(term));
            else
                rest += term;
        }
        put_row(table, cell_number(is_shown(&order, n_terms - 1, SHOWN_TERMS) ? NAN : rest));
    }
}

static void add_sources(const ScoreStudies *all, const Destination *at, Findings *out) {
    Finding *listed = findings_list(out, "sources", "head source token attention query key score");
    for (const HeadStudy *study = all->studies; study < all->studies + all->n_studies; study++) {
        Matrix64 terms = terms_at(all, study, &at->focus, at->position);
        Ranking sources = ranking_new(all->arena, terms.cols);
        if (all->arena->failed) return;
        for (int j = 0; j < terms.cols; j++)
            if (sees_source(at, study, j))
                ranking_offer(&sources, (Ranked){attention_at(at, study)[j], {j}});
        ranking_settle(&sources);
        show_sources(study, at, terms, &sources, out);
        for (const Ranked *source = sources.items; source < sources.items + sources.count; source++)
            for (int rank = 0; rank < study->order.count; rank++) {
                int j = source->at[0], t = study->order.items[rank].at[0];
                put_row(listed, cell_text(head_of(study)), cell_integer(j),
                        cell_text(at->tokens[j]), cell_number(source->value),
                        cell_text(query_of(study, t)->name), cell_text(key_of(study, t)->name),
                        cell_number(AT(terms, t, j)));
            }
    }
    findings_note(out, "Scores are centred over the sources, and the columns after a score add up "
                       "to it. --positions chooses the destination.");
}

/* ---- One source against another ---- */

static bool parse_pair(const char *list, const ScoreStudies *all, const Destination *at,
                       int pair[2], Error *err) {
    const char *rest = list;
    bool ok = count_words(list) == 2;
    Phrase word;
    for (int i = 0; ok && i < 2 && next_word(&rest, &word); i++) {
        char *end;
        long position = strtol(word.text, &end, 10);
        ok = !*end;
        for (int s = 0; s < all->n_studies; s++) ok &= sees_source(at, &all->studies[s], position);
        pair[i] = ok ? (int)position : 0;
    }
    return (ok && pair[0] != pair[1]) ||
           bad_input(err,
                     "--compare %s: give two different source positions, as in 0,1; the "
                     "destination is position %d, and %s",
                     list, at->position,
                     model_is_causal(all->folded.model) ? "sees none later"
                                                        : "each head's mask must show it both");
}

/* `gaps` is [n_terms + 1, 1]: the first source's terms less the second's, and then its score's. */
static void tell_winner(const HeadStudy *study, const Destination *at, const int pair[2],
                        Matrix64 gaps, Findings *out) {
    int n_terms = gaps.rows - 1, first_loses = AT(gaps, n_terms, 0) < 0;
    int winner = pair[first_loses], loser = pair[!first_loses];
    matrix_scale(gaps, first_loses ? -1 : 1);
    const char *names[] = {place_name(out->arena, at, winner), place_name(out->arena, at, loser)};
    if (AT(gaps, n_terms, 0) < 1e-9) {
        findings_say(out, "In %s, sources %s and %s tie.", head_of(study), names[0], names[1]);
        return;
    }
    int most = arg_max(gaps.data, n_terms);
    findings_say(out,
                 "In %s, source %s beats %s by %.3g in score, with attention %.3f against %.3f. "
                 "The term that favours it most is %s (%+.3g).",
                 head_of(study), names[0], names[1], AT(gaps, n_terms, 0),
                 attention_at(at, study)[winner], attention_at(at, study)[loser],
                 term_name(out->arena, study, most), AT(gaps, most, 0));
}

static void compare_in_head(const ScoreStudies *all, const HeadStudy *study, const Destination *at,
                            const int pair[2], Finding *listed, Findings *out) {
    Matrix64 terms = terms_at(all, study, &at->focus, at->position);
    Matrix64 gaps = matrix_new(all->arena, terms.rows, 1);
    int n_terms = count_terms(&study->split);
    Ranking order = ranking_new(all->arena, n_terms);
    if (all->arena->failed) return;
    matrix_copy(gaps, matrix_cols(terms, pair[0], 1));
    matrix_add(gaps, matrix_cols(terms, pair[1], 1), -1);
    for (int t = 0; t < n_terms; t++) ranking_offer(&order, (Ranked){fabs(AT(gaps, t, 0)), {t}});
    ranking_settle(&order);
    const char *title =
        arena_format(all->arena, "%s: source %s less source %s", head_of(study),
                     place_name(all->arena, at, pair[0]), place_name(all->arena, at, pair[1]));
    Finding *shown = findings_table(
        out, NULL, title, (Column[]){{.name = "term"}, {"difference", NULL, SHOW_BAR}, {0}});
    put_row(shown, cell_text("all"), cell_number(AT(gaps, n_terms, 0)));
    double rest = 0;
    for (int rank = 0; rank < order.count; rank++) {
        int t = order.items[rank].at[0];
        put_row(listed, cell_text(head_of(study)), cell_text(query_of(study, t)->name),
                cell_text(key_of(study, t)->name), cell_number(AT(terms, t, pair[0])),
                cell_number(AT(terms, t, pair[1])), cell_number(AT(gaps, t, 0)));
        if (is_shown(&order, rank, COMPARED_TERMS))
            put_row(shown, cell_text(term_name(all->arena, study, t)), cell_number(AT(gaps, t, 0)));
        else
            rest += AT(gaps, t, 0);
    }
    if (!is_shown(&order, n_terms - 1, COMPARED_TERMS))
        put_row(shown, cell_text("the rest"), cell_number(rest));
    tell_winner(study, at, pair, gaps, out);
}

static bool add_one_input(const ScoreStudies *all, const Subject *subject, const char *compare,
                          Findings *out, Error *err) {
    Destination at;
    if (!focus_run(all->arena, subject, &subject->data, 0, &at.focus, err)) return false;
    at.tokens = focus_token_names(all->arena, &subject->model, &at.focus);
    if (!arena_ok(all->arena, err)) return false;
    at.position = at.focus.cache.length - 1;
    while (at.position > 0 && !at.focus.row.counts[at.position]) at.position--;
    findings_integer(out, "position", NULL, at.position);
    add_sources(all, &at, out);
    if (!compare) return true;
    int pair[2] = {0};
    if (!parse_pair(compare, all, &at, pair, err)) return false;
    Finding *listed = findings_list(out, "comparison", "head query key first second difference");
    for (int s = 0; s < all->n_studies; s++)
        compare_in_head(all, &all->studies[s], &at, pair, listed, out);
    return true;
}

static bool analyse(Arena *arena, const Subject *subject, const void *chosen, Findings *out,
                    Error *err) {
    const ScoresOptions *options = chosen;
    if (options->compare && subject->data.n_rows > 1)
        return bad_input(err, "--compare takes one input: pass --tokens or --row");
    ScoreStudies all;
    bool ok =
        study_scores(arena, subject, options->heads, &all, out, err) &&
        add_terms(subject->pool, &all, out, err) &&
        (subject->data.n_rows > 1 || add_one_input(&all, subject, options->compare, out, err));
    findings_number(out, "reconstruction_error", "reconstruction error", all.error,
                    SHOW_SCIENTIFIC);
    out->main_table = options->compare ? "comparison" : "terms";
    return ok;
}

static const Flag FLAGS[] = {
    {"--heads", "LIST", FLAG_TEXT, offsetof(ScoresOptions, heads),
     .help = "only these heads, as in L0H1,L1"},
    {"--compare", "A,B", FLAG_TEXT, offsetof(ScoresOptions, compare),
     .help = "on one input, why the source at position A beats that at B, or loses to it"},
    {0},
};

const Command SCORES_COMMAND = {
    .name = "scores",
    .summary = "why does it attend there?",
    .about =
        "Splits each head's attention scores exactly into terms, by what feeds the query and what "
        "feeds the key: the tokens, the positions or the distance, each earlier head, the biases, "
        "and under smearing the previous key. On one input it also goes source by source.",
    .examples = "headlight-analyze scores runs/induction\n"
                "headlight-analyze scores runs/induction --heads L1H0 --tokens \"3 7 5 3\"\n"
                "headlight-analyze scores runs/induction --tokens \"3 7 5 3\" --compare 1,2",
    .flags = FLAGS,
    .options_size = sizeof(ScoresOptions),
    .data = DATA_REQUIRED,
    .save_less = "choose --heads, or fewer --rows",
    .analyse = analyse,
};
