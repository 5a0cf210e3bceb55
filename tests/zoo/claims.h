/* Reading a printed sentence as a claim, and keeping the score of its kind. */
#ifndef HEADLIGHT_ZOO_CLAIMS_H
#define HEADLIGHT_ZOO_CLAIMS_H

#include "tests/zoo/attention.h"
#include "tests/zoo/curves.h"

/* One command, with what it printed and what it was run on. */
typedef struct {
    const char *command; /* as typed, for messages */
    const Value *json;
    const Subject *subject;
    const Model *model;
    const Witness *rows;   /* those that its figures are from */
    const Witness *search; /* of explain and rules: see Split */
    const Data *further;
    const Witness *shuffled;       /* of heads, where the rows need it */
    const struct History *history; /* of timeline */
    const char *text;              /* of sweep: its plain output */
} Hearing;

/* A printed number: the truth is within `slack` of it. */
typedef struct {
    double value, slack;
} Printed;

enum { MOST_PARTS = 8 };

typedef struct {
    const Hearing *hearing;
    const char *sentence;
    int head; /* that a clause is about */
    Printed figures[MOST_PARTS];
    const char *texts[MOST_PARTS];
    const char *fault; /* why it is false, or NULL */
} Claim;

/* In a wording, # is a figure, & a figure or a range "# to #", * any text, and {a|b} either. */
typedef struct {
    const char *wording;
    void (*check)(Claim *claim); /* NULL if it only defines words or gives advice */
    int n_checked, n_false;
} Kind;

#define KIND(wording, check)                                                                       \
    { wording, check, 0, 0 }

/* Each list ends with a zeroed kind. */
extern Kind EXPLAIN_KINDS[], RULES_KINDS[], CLAUSE_KINDS[], CIRCUITS_KINDS[], HEADS_KINDS[],
    CURVE_KINDS[], PART_KINDS[], SWEEP_KINDS[], COMMON_KINDS[], RETIRED_KINDS[];

/* Checks a sentence as the first kind that it fits, and prints it if it is false or fits none. */
void judge_sentence(const Hearing *hearing, const char *sentence);
void judge_clause(const Hearing *hearing, const char *sentence, int head, const char *clause);

/* The same for the words of tables, which are first put as sentences. */
void judge_roles(const Hearing *hearing);
void judge_trigrams(const Hearing *hearing);
void judge_head_sentences(const Hearing *hearing);
void judge_sweep_tables(const Hearing *hearing);

typedef struct {
    int n_checked, n_false, n_unknown, n_kinds, n_kinds_met;
} Score;

/* So far. With `listed`, it prints a line for each kind. */
Score score_so_far(bool listed);

/* Whether a sentence would be found false; nothing is printed or counted. */
bool would_be_false(const Hearing *hearing, const char *sentence);

/* ---- For checks ---- */

bool fits(const char *wording, const char *sentence, Claim *claim);

void expect(Claim *claim, bool holds, const char *format, ...) PRINTF_LIKE(3, 4);
void expect_figure(Claim *claim, int figure, double measured, double tolerance);
void expect_verdict(Claim *claim, Estimate measured, double threshold, Evidence evidence);

/* If the sentence says that so many rows would settle it, they must, with the mean and the spread
 * held. `share` of the rows asked for bear on the estimate. */
void expect_rows_settle(Claim *claim, Estimate measured, double threshold, double share);

bool says(const Claim *claim, const char *words);

/* The items of "a, b and c", and then NULL. */
const char **items_of(const char *list);

/* -1 if there is none of that name. */
int head_named(const Model *model, const char *name);
int token_shown(const Model *model, const char *shown, bool is_output);

/* Flags [size] for a list such as "3 to 9, 11 and SEP". NULL if it cannot be read. */
bool *values_listed(const Model *model, const char *list, int size, bool are_tokens,
                    bool are_outputs);

/* The sources that words such as "the previous token" name. `in` is NULL if they cannot be read. */
Place place_named(const Model *model, const char *words, bool *is_slope);

/* A member of the JSON: NaN or NULL if it is absent or null. */
double number_in(const Value *object, const char *key);
const char *string_in(const Value *object, const char *key);

/* Checks that more than one list uses. */
void check_no_transition(Claim *claim);
bool has_surely_learnt(const Witness *w);

/* A curve passes a value at a step, and keeps to that side (above, if `sign` is 1) but for lapses
 * of that share of the time that it has held. */
void expect_crossing(Claim *claim, Curve curve, double sign, double value, double step,
                     double lapses);

/* "previous" or "previous_token"; ROLE_NONE for any other word. */
Role role_called(const char *words);

/* The run's checkpoints on the subject's rows; and its loss, or its best head's score, at each. */
const struct History *history_of(const Subject *subject);
Curve best_over_checkpoints(const Hearing *hearing, const char *measure);

/* The head's rule as the JSON has it, or NULL. */
const char *rule_of(const Hearing *hearing, int head);

/* The losses that docs/rules.md takes for next to nothing, and for enough to matter. */
double next_to_nothing(const Hearing *hearing);
double notable_loss(const Hearing *hearing);
Estimate cost_of_even_attention(const Hearing *hearing);

#endif
