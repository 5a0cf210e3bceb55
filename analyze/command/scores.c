#include "analyze/command/options.h"

#include <math.h>

#include "analyze/circuit/copying.h"
#include "analyze/circuit/score_study.h"
#include "analyze/data/focus.h"
#include "analyze/linalg/eigen.h"

enum { SHOWN_TERMS = 4, SHOWN_SOURCES = 6 };
#define SHOWN_SHARE 0.05 /* of the head's largest term */

/* Lists the eigenvalues of a term's table over tokens, if it has one: tokens with tokens, or with
 * what one earlier head moved. `gram` is W_E^T W_E. */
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
    for (int i = 0; ok && i < values.rows && i < study->split.folded->W_E.rows; i++)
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

static bool is_shown(const HeadStudy *study, int rank) {
    const Ranked *terms = study->order.items;
    return rank < SHOWN_TERMS && terms[rank].value > SHOWN_SHARE * terms[0].value;
}

static bool add_terms(const ScoreStudies *all, Findings *out, Error *err) {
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
    Matrix64 gram = matrix_product(all->arena, transposed(all->folded.W_E), all->folded.W_E);
    if (!arena_ok(all->arena, err)) return false;
    for (const HeadStudy *study = all->studies; study < all->studies + all->n_studies; study++) {
        const TermSums *sums = all->sums + study->first, *whole = sums + count_terms(&study->split);
        const char *whole_names[] = {head_of(study), "all", "all"};
        put_term(heads, whole_names, whole, whole, NAN);
        put_term(shown, whole_names, whole, whole, NAN);
        for (int rank = 0; rank < study->order.count; rank++) {
            int t = study->order.items[rank].at[0];
            const char *names[] = {head_of(study), query_of(study, t)->name,
                                   key_of(study, t)->name};
            double positive;
            if (!add_spectrum(study, t, gram, eigen, &positive, err)) return false;
            put_term(terms, names, &sums[t], whole, positive);
            names[0] = "";
            if (is_shown(study, rank) && has_lift(&sums[t]))
                put_term(shown, names, &sums[t], whole, positive);
        }
    }
    findings_note(out,
                  "Lift is how far a term raises the sources that get the attention above the "
                  "average source; a head's lifts add up. Positivity is of the eigenvalues of the "
                  "term's table over tokens: at 1, a token looks for itself.");
    return true;
}

/* Each term at one destination, centred over its sources: [n_terms + 1, position + 1]. */
static Matrix64 terms_at(const ScoreStudies *all, const HeadStudy *study, const Focus *focus,
                         int position) {
    const TermScratch *scratch = all->spare;
    int n = focus->cache.length, n_terms = count_terms(&study->split);
    Matrix64 rows = matrix_new(all->arena, n_terms + 1, position + 1);
    score_parts(&study->split, &focus->cache, scratch->q, scratch->k);
    for (int t = 0; t < rows.rows; t++) {
        Matrix64 term = matrix_of(
            t < n_terms ? scratch->term : focus->cache.heads[study->split.head].scores, n, n);
        if (t < n_terms) score_term(&study->split, scratch->q, scratch->k, t, term);
        matrix_copy(matrix_rows(rows, t, 1), matrix_rows(term, position, 1));
    }
    centre_rows(rows);
    return rows;
}

static void add_head_sources(const ScoreStudies *all, const HeadStudy *study, const Focus *focus,
                             int position, const char **tokens, Finding *listed, Findings *out) {
    static const Column COLUMNS[] = {{.name = "source"},
                                     {.name = "token"},
                                     {.name = "attention"},
                                     {"score", NULL, SHOW_SIGNED},
                                     {0}};
    Matrix64 terms = terms_at(all, study, focus, position);
    const double *attention =
        focus->cache.heads[study->split.head].pattern + position * focus->cache.length;
    Ranking sources = ranking_new(all->arena, position + 1);
    for (int j = 0; j <= position; j++) ranking_offer(&sources, (Ranked){attention[j], {j}});
    ranking_settle(&sources);
    Finding *shown = findings_table(out, NULL,
                                    arena_format(all->arena, "%s from position %d (%s)",
                                                 head_of(study), position, tokens[position]),
                                    COLUMNS);
    for (int rank = 0; rank < study->order.count && is_shown(study, rank); rank++) {
        int t = study->order.items[rank].at[0];
        put_column(
            shown, "",
            arena_format(all->arena, "%s * %s", query_of(study, t)->name, key_of(study, t)->name),
            SHOW_SIGNED);
    }
    for (int s = 0; s < sources.count; s++) {
        int j = sources.items[s].at[0];
        if (s < SHOWN_SOURCES)
            put_cells(shown, cell_integer(j), cell_text(tokens[j]), cell_number(attention[j]),
                      cell_number(AT(terms, terms.rows - 1, j)));
        for (int rank = 0; rank < study->order.count; rank++) {
            int t = study->order.items[rank].at[0];
            if (s < SHOWN_SOURCES && is_shown(study, rank))
                put_cells(shown, cell_number(AT(terms, t, j)));
            put_row(listed, cell_text(head_of(study)), cell_integer(j), cell_text(tokens[j]),
                    cell_number(attention[j]), cell_text(query_of(study, t)->name),
                    cell_text(key_of(study, t)->name), cell_number(AT(terms, t, j)));
        }
        if (s < SHOWN_SOURCES) end_row(shown);
    }
}

/* On a single input, the last position that counts is also shown source by source. */
static bool add_sources(const ScoreStudies *all, const Subject *subject, Findings *out,
                        Error *err) {
    Focus focus;
    if (!focus_run(all->arena, subject, &subject->data, &focus, err)) return false;
    const char **tokens = focus_token_names(all->arena, &subject->model, &focus);
    if (!arena_ok(all->arena, err)) return false;
    int position = focus.cache.length - 1;
    while (position > 0 && !focus.row.counts[position]) position--;
    findings_integer(out, "position", NULL, position);
    Finding *listed = findings_list(out, "sources", "head source token attention query key score");
    for (int s = 0; s < all->n_studies; s++)
        add_head_sources(all, &all->studies[s], &focus, position, tokens, listed, out);
    findings_note(out, "Scores are centred over the sources. --positions chooses the destination.");
    return true;
}

static bool analyse(Arena *arena, const Subject *subject, const void *chosen, Findings *out,
                    Error *err) {
    const ScoresOptions *options = chosen;
    ScoreStudies all;
    bool ok = study_scores(arena, subject, options->heads, &all, out, err) &&
              add_terms(&all, out, err) &&
              (subject->data.n_rows > 1 || add_sources(&all, subject, out, err));
    findings_number(out, "reconstruction_error", "reconstruction error", all.error,
                    SHOW_SCIENTIFIC);
    out->main_table = "terms";
    return ok;
}

static const Flag FLAGS[] = {
    {"--heads", "LIST", FLAG_TEXT, offsetof(ScoresOptions, heads),
     .help = "only these heads, as in L0H1,L1"},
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
                "headlight-analyze scores runs/induction --heads L1H0 --tokens \"3 7 5 3\"",
    .flags = FLAGS,
    .options_size = sizeof(ScoresOptions),
    .data = DATA_REQUIRED,
    .save_less = "choose --heads, or fewer --rows",
    .analyse = analyse,
};
