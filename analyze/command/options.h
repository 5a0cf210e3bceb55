/* The commands, and their options for callers other than the command line. Zero is the default of
 * every field, unless the command has DEFAULTS. */
#ifndef HEADLIGHT_COMMAND_OPTIONS_H
#define HEADLIGHT_COMMAND_OPTIONS_H

#include "analyze/command/command.h"
#include "analyze/history/reading.h"
#include "analyze/measure/breakdown.h"
#include "analyze/measure/probe_target.h"
#include "analyze/rules/telling.h"

extern const Command INFO_COMMAND, EVAL_COMMAND, PATHS_COMMAND, CIRCUITS_COMMAND, ATTENTION_COMMAND,
    SCORES_COMMAND, COMPOSITION_COMMAND, HEADS_COMMAND, ABLATE_COMMAND, PATCH_COMMAND,
    RULES_COMMAND, EXPLAIN_COMMAND, TIMELINE_COMMAND, SWEEP_COMMAND, EXPORT_COMMAND;

typedef struct {
    CriterionKind kind;
    const char *versus; /* the rival output, which implies a logit difference */
} CriterionOptions;

/* The flags that fill in the CriterionOptions which lie at `at` in a command's options. */
#define CRITERION_FLAGS(at)                                                                        \
    {"--measure",                                                                                  \
     "WHAT",                                                                                       \
     FLAG_CHOICE,                                                                                  \
     (at) + offsetof(CriterionOptions, kind),                                                      \
     .choices = CRITERION_NAMES,                                                                   \
     .help = "loss (the default), kl from the intact model, or logit_difference"},                 \
    {                                                                                              \
        "--versus", "TOKEN", FLAG_TEXT, (at) + offsetof(CriterionOptions, versus),                 \
            .help = "measure the target's logit less this one's (by default, less the likeliest "  \
                    "wrong output's)"                                                              \
    }

bool read_criterion(const Model *model, CriterionOptions options, Criterion *criterion, Error *err);

typedef struct {
    int worst;         /* how many of the worst predictions to list */
    const char *hooks; /* the saved names must hold one of these words; NULL for all */
} EvalOptions;

extern const EvalOptions EVAL_DEFAULTS;

/* All are for data of a single row; see focus_choose. */
typedef struct {
    int position;
    const char *target;
    bool each_position;
} PathsOptions;

extern const PathsOptions PATHS_DEFAULTS;

typedef struct {
    const char *heads;
    const char *sources, *destinations, *outputs; /* lists of tokens */
    StringList sums, trigrams, draw;
    int top, shortlist;
    bool raw, by_change;
    bool only_maps; /* no flag: for the report, which has the rest from an earlier call */
} CircuitsOptions;

typedef struct {
    const char *heads;   /* NULL for all */
    bool value_weighted; /* draw and rank attention times the size of what the source offers */
    bool average;        /* over the data's rows, instead of showing the first */
    StringList rules;    /* each "L0H0=RULE" */
} AttentionOptions;

typedef struct {
    const char *heads;   /* NULL for all */
    const char *compare; /* two source positions, on one input */
} ScoresOptions;

typedef struct {
    bool raw, weights_only;
    AblateWith with;
} CompositionOptions;

/* With no heads or edges named, each head is removed in turn. */
typedef struct {
    const char *heads;      /* removed; may name "tokens" and "positions" too */
    const char *keep;       /* all other heads are removed */
    const char *edges;      /* cut; "all" for every edge */
    const char *keep_edges; /* all other edges are cut */
    bool each;              /* one at a time instead of together */
    AblateWith with;
    bool hold;
    CriterionOptions criterion;
    GroupBy by;
    int contexts;
} AblateOptions;

/* The clean inputs are the subject's rows. */
typedef struct {
    const char *corrupt; /* for one row, the other input as typed; */
    int position;        /* and `target`: see focus_choose */
    const char *target;
    CriterionOptions criterion;
    bool reverse;             /* patch the corrupted run into the clean one */
    const char *corrupt_data; /* for any number of rows, a file with the other input of each */
} PatchOptions;

extern const PatchOptions PATCH_DEFAULTS;

typedef struct {
    int terms;
    const char *heads; /* NULL for all */
    StringList rules;  /* each "L0H0=RULE" */
} RulesOptions;

/* Reads each "L0H0=RULE" into a new array, [total_heads], which is NULL for other heads. */
bool read_rules(Arena *arena, const Model *model, StringList typed, const Rule *const **rules,
                Error *err);

/* The figures of the proof, the table of heads under this name and title, and `terms` and
 * `division`. */
void report_account(const Telling *telling, const char *name, const char *title, Findings *out);

typedef struct {
    double threshold;    /* in nats an edge; NaN to let the search choose */
    const char *circuit; /* edges to test instead of searching */
    CriterionOptions criterion;
} ExplainOptions;

extern const ExplainOptions EXPLAIN_DEFAULTS;

extern const Command PROBE_COMMAND;

typedef struct {
    const char *feature, *at; /* see probe_target and sites_choose */
    ReadAs as;
    int points;
} ProbeOptions;

typedef struct {
    TransitionRule rule;
    const char *formed; /* a Milestone, as typed */
    int checkpoints;    /* at most this many, evenly chosen; 0 for all */
} TimelineOptions;

/* The flags that fill in a TransitionRule which lies at `at` in a command's options. */
#define TRANSITION_FLAGS(at)                                                                       \
    {"--metric", "COLUMN", FLAG_TEXT, (at) + offsetof(TransitionRule, metric),                     \
     .help = "the loss in metrics.csv that transitions are sought in (default: eval_loss)"},       \
    {                                                                                              \
        "--min-drop", "NATS", FLAG_REAL, (at) + offsetof(TransitionRule, min_drop),                \
            .least = 1e-9, .most = 100,                                                            \
            .help = "the least drop that counts as a transition (default: 2% of the loss)"         \
    }

#define FORMED_FLAG(at)                                                                            \
    {                                                                                              \
        "--formed", "TEST", FLAG_TEXT, at,                                                         \
            .help =                                                                                \
                "find when a head score or a metric crosses a value for good: 'induction>0.6', "   \
                "'excess_loss<0.3'"                                                                \
    }

typedef struct {
    TransitionRule rule;
    const char *formed;
    bool metrics_only;    /* run no model, and so score no head */
    const char *measures; /* see Questions */
} SweepOptions;

#endif
