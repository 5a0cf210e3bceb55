#include "analyze/command/options.h"

#include <math.h>

#include "analyze/data/focus.h"
#include "analyze/data/saved.h"
#include "analyze/model/masked.h"
#include "common/format/utf8.h"

/* Past this many pairs of positions, the table keeps each destination's strongest source alone. */
enum { MOST_PAIRS_LISTED = 250000, MOST_HEADS_IN_DIGEST = 6, LINES_IN_DIGEST = 256 };

/* Heads are averaged a few at a time, where their sums would be larger. */
enum { MOST_SUMS = 20 << 20 };

enum { PLAIN, VALUE_WEIGHTED, N_KINDS };

typedef struct {
    const Model *model;
    int *heads; /* [n_heads]: the chosen ones */
    int n_heads, side;
    Array **saved; /* [n_layers, N_KINDS], or NULL */

    /* An average is in `sums`: for each head, [N_KINDS, side, side] and then the rows that count at
     * each position. One input is in `focus`, with how much each source writes as [n_heads, side].
     */
    double *sums;
    const Focus *focus;
    Matrix64 lengths;
    double *row; /* [side]: scratch */
} Job;

static size_t square(const Job *job) {
    return (size_t)job->side * (size_t)job->side;
}

static size_t head_sums(const Job *job) {
    return N_KINDS * square(job) + (size_t)job->side;
}

static Matrix64 pattern_in(const Job *job, const double *sums, int chosen, int kind) {
    return matrix_of(sums + (size_t)chosen * head_sums(job) + (size_t)kind * square(job), job->side,
                     job->side);
}

static double *counts_in(const Job *job, const double *sums, int chosen) {
    return pattern_in(job, sums, chosen, N_KINDS).data;
}

static bool counts(const Job *job, int d) {
    return job->focus ? job->focus->row.counts[d] : counts_in(job, job->sums, 0)[d] > 0;
}

/* A clamp's condition may fall back on a destination that the mask hides. */
static Mask mask_of(const Job *job, int chosen) {
    Mask mask = head_mask(job->model, job->heads[chosen], job->side);
    if (job->model->heads[job->heads[chosen]].clamp.pattern) mask.visible = NULL;
    return mask;
}

/* Destination d's weights [side], which last until the next call. */
static const double *weights_from(const Job *job, int chosen, int kind, int d) {
    if (!job->focus) return &AT(pattern_in(job, job->sums, chosen, kind), d, 0);
    const double *plain =
        job->focus->cache.heads[job->heads[chosen]].pattern + (ptrdiff_t)d * job->side;
    if (kind == PLAIN) return plain;
    for (int s = 0; s < job->side; s++) job->row[s] = plain[s] * AT(job->lengths, chosen, s);
    return job->row;
}

static int strongest_source(const Job *job, int chosen, int kind, int d) {
    return visible_arg_max(mask_of(job, chosen), d, weights_from(job, chosen, kind, d), job->side);
}

/* ---- Measuring ---- */

/* For what each source would write, and its length. */
static void *new_scratch(Arena *arena, const void *context) {
    const Job *job = context;
    return matrix_new(arena, job->side, job->model->spec.d_model + 1).data;
}

/* |v_s W_O| for each source s, in the scratch. */
static const double *written_lengths(const Model *model, const Cache *cache, int h,
                                     double *scratch) {
    const ModelSpec *spec = &model->spec;
    Matrix64 written = matrix_of(scratch + cache->length, cache->length, spec->d_model);
    multiply(written, matrix_of(cache->heads[h].v, cache->length, spec->d_head),
             matrix_of(model->heads[h].W_O, spec->d_head, spec->d_model));
    for (int s = 0; s < cache->length; s++) scratch[s] = matrix_norm(matrix_rows(written, s, 1));
    return scratch;
}

/* to[d, s] += A[d, s] |v_s W_O|, or A[d, s] alone; for the destinations that count, or for all. */
static void add_pattern(const Job *job, const Visit *visit, int h, int kind, const bool *wanted,
                        Matrix64 to) {
    int length = visit->cache->length;
    Mask mask = head_mask(job->model, h, length);
    Matrix64 pattern = matrix_of(visit->cache->heads[h].pattern, length, length);
    const double *lengths =
        kind == PLAIN ? NULL : written_lengths(job->model, visit->cache, h, visit->scratch);
    for (int d = 0; d < length; d++)
        for (int s = 0; (!wanted || wanted[d]) && s < (mask.sees_future ? length : d + 1); s++)
            AT(to, d, s) += AT(pattern, d, s) * (lengths ? lengths[s] : 1);
}

static void add_row(void *context, const Visit *visit) {
    const Job *job = context;
    for (int c = 0; c < job->n_heads; c++) {
        for (int kind = 0; kind < N_KINDS; kind++)
            add_pattern(job, visit, job->heads[c], kind, visit->row->counts,
                        pattern_in(job, visit->sums, c, kind));
        for (int d = 0; d < visit->cache->length; d++)
            counts_in(job, visit->sums, c)[d] += visit->row->counts[d];
    }
}

static void save_row(void *context, const Visit *visit) {
    const Job *job = context;
    int n_heads = job->model->spec.n_heads;
    for (int h = 0; h < job->model->total_heads; h++)
        for (int kind = 0; kind < N_KINDS; kind++)
            add_pattern(job, visit, h, kind, NULL,
                        saved_pattern(job->saved[h / n_heads * N_KINDS + kind], visit->index,
                                      h % n_heads, visit->cache->length));
}

static bool save_patterns(Arena *arena, const Subject *subject, Job *job, Findings *out,
                          Error *err) {
    static const char *const NAMES[N_KINDS] = {"hook_pattern", "value_weighted"};
    const Data *data = &subject->data;
    int n_saved = job->model->spec.n_layers * N_KINDS;
    size_t per_position = (size_t)job->model->total_heads * N_KINDS * (size_t)data->max_length;
    job->saved = arena_alloc(arena, (size_t)n_saved, sizeof(Array *));
    if (!arena_ok(arena, err) || !saved_begin(data, per_position, out, err)) return false;
    for (int i = 0; i < n_saved; i++)
        job->saved[i] = saved_patterns(
            data, arena_format(arena, "blocks.%d.attn.%s", i / N_KINDS, NAMES[i % N_KINDS]),
            job->model->spec.n_heads, out);
    return arena_ok(arena, err) && findings_ok(out, err) &&
           for_each_row(
               subject, data,
               &(RowLoop){save_row, job, .new_scratch = new_scratch, .omit = KEEP_PATTERNS}, err);
}

/* Leaves NaN where a source is masked or a destination does not count. */
static void blank(const Job *job, int chosen, Matrix64 pattern) {
    for (int d = 0; d < job->side; d++)
        if (!counts(job, d)) matrix_fill(matrix_rows(pattern, d, 1), NAN);
    fill_hidden(mask_of(job, chosen), pattern, NAN);
}

static bool average_patterns(Arena *arena, const Subject *subject, Job *job, Error *err) {
    size_t each = head_sums(job), bytes = size_mul((size_t)job->n_heads, each * sizeof(double));
    int at_once = (int)fmin(job->n_heads, fmax(1, (double)MOST_SUMS / (double)each / 2));
    Job some = *job;
    RowLoop loop = {add_row, &some, .sums_size = (size_t)at_once * each * sizeof(double),
                    .new_scratch = new_scratch, .omit = KEEP_PATTERNS};
    if (!row_loop_fits(subject, &subject->data, &loop, bytes, err)) return false;
    job->sums = arena_alloc(arena, 1, bytes);
    if (!arena_ok(arena, err)) return false;
    for (int first = 0; first < job->n_heads; first += at_once) {
        some.heads = job->heads + first;
        some.n_heads = job->n_heads - first < at_once ? job->n_heads - first : at_once;
        loop.sums = job->sums + (size_t)first * each;
        loop.sums_size = (size_t)some.n_heads * each * sizeof(double);
        if (!for_each_row(subject, &subject->data, &loop, err)) return false;
    }
    for (int c = 0; c < job->n_heads; c++)
        for (int kind = 0; kind < N_KINDS; kind++) {
            Matrix64 mean = pattern_in(job, job->sums, c, kind);
            for (int d = 0; d < job->side; d++)
                for (int s = 0; counts(job, d) && s < job->side; s++)
                    AT(mean, d, s) /= counts_in(job, job->sums, c)[d];
        }
    return true;
}

/* The findings will hold a copy of each pattern. */
static bool run_first_row(Arena *arena, const Subject *subject, Job *job, Focus *focus,
                          Error *err) {
    Row row = data_new_row(arena, &subject->data, false);
    if (!arena_ok(arena, err)) return false;
    data_row(&subject->data, 0, &row);
    job->side = row.sequence.length;
    job->focus = focus;
    size_t n_squares = (size_t)job->model->total_heads + (size_t)job->n_heads;
    if (!subject_fits(subject, size_mul(n_squares, square(job) * sizeof(double)), "this analysis",
                      err) ||
        !focus_run(arena, subject, &subject->data, KEEP_PATTERNS, focus, err))
        return false;
    double *scratch = new_scratch(arena, job);
    job->row = arena_new(arena, double, (size_t)job->side);
    job->lengths = matrix_new(arena, job->n_heads, job->side);
    if (!arena_ok(arena, err)) return false;
    for (int c = 0; c < job->n_heads; c++)
        matrix_copy(matrix_rows(job->lengths, c, 1),
                    matrix_of(written_lengths(job->model, &focus->cache, job->heads[c], scratch), 1,
                              job->side));
    return true;
}

/* ---- Reporting. `tokens` is NULL for an average. ---- */

static void report_pairs(const Job *job, const char *const *tokens, int kind, Findings *out) {
    bool all = (size_t)job->n_heads * square(job) / 2 <= MOST_PAIRS_LISTED;
    Finding *table = findings_list(
        out, "attention",
        "head destination destination_token source source_token attention value_weighted");
    for (int c = 0; c < job->n_heads; c++)
        for (int d = 0; d < job->side; d++) {
            if (!counts(job, d)) continue;
            int top = strongest_source(job, c, kind, d);
            const double *weights[] = {weights_from(job, c, PLAIN, d),
                                       weights_from(job, c, VALUE_WEIGHTED, d)};
            for (int s = all ? 0 : top; s < (all ? job->side : top + 1); s++) {
                if (!mask_shows(mask_of(job, c), d, s)) continue;
                put_cells(table, cell_text(job->model->heads[job->heads[c]].name), cell_integer(d),
                          cell_text(tokens ? tokens[d] : NULL), cell_integer(s),
                          cell_text(tokens ? tokens[s] : NULL));
                for (int k = 0; k < N_KINDS; k++) put_cells(table, cell_number(weights[k][s]));
                end_row(table);
            }
        }
    if (!all)
        findings_note(
            out,
            "The table of attention keeps each position's strongest source; --save has them all.");
}

static void report_strongest(const Job *job, const char *const *tokens, int kind, int first,
                             Findings *out) {
    int end =
        first + MOST_HEADS_IN_DIGEST < job->n_heads ? first + MOST_HEADS_IN_DIGEST : job->n_heads;
    const char *title = tokens ? "Each position's strongest source, as weight token@position"
                               : "Each position's strongest source, as weight @position";
    Finding *table = findings_table(out, NULL, first ? "" : title, NULL);
    int n_tables = (job->n_heads + MOST_HEADS_IN_DIGEST - 1) / MOST_HEADS_IN_DIGEST;
    table->text_rows =
        (size_t)(job->side > LINES_IN_DIGEST ? LINES_IN_DIGEST / 8
                                             : 1 + 2 * LINES_IN_DIGEST / (n_tables + 1));
    put_column(table, NULL, "position", SHOW_FIXED);
    put_column(table, NULL, "token", SHOW_FIXED);
    for (int c = first; c < end; c++)
        put_column(table, NULL, job->model->heads[job->heads[c]].name, SHOW_FIXED);
    for (int d = 0; d < job->side; d++) {
        if (!counts(job, d)) continue;
        put_cells(table, cell_integer(d), cell_text(tokens ? tokens[d] : NULL));
        for (int c = first; c < end; c++) {
            const double *weights = weights_from(job, c, kind, d);
            int top = strongest_source(job, c, kind, d);
            put_cells(table, cell_text(arena_format(
                                 out->arena, "%.2f %s@%d", weights[top],
                                 string_visible(out->arena, tokens ? tokens[top] : ""), top)));
        }
        end_row(table);
    }
}

static void report(const Job *job, const char *const *tokens, int kind, Findings *out) {
    for (int c = 0; c < job->n_heads; c++) {
        const char *name = job->model->heads[job->heads[c]].name;
        HeatMap map = {.n_rows = job->side,
                       .n_columns = job->side,
                       .values = weights_from(job, c, PLAIN, 0),
                       .row_labels = tokens,
                       .column_labels = tokens,
                       .row_axis = "destination",
                       .column_axis = "source"};
        findings_heat_map(out, name,
                          arena_format(out->arena, "%s: %s%sattention", name, tokens ? "" : "mean ",
                                       kind == VALUE_WEIGHTED ? "value-weighted " : ""),
                          &map);
        if (out->arena->failed) return;
        Matrix64 copy = matrix_of(out->last->map.values, job->side, job->side);
        for (int d = 0; kind != PLAIN && d < job->side; d++)
            matrix_copy(matrix_rows(copy, d, 1),
                        matrix_of(weights_from(job, c, kind, d), 1, job->side));
        blank(job, c, copy);
    }
    for (int first = 0; first < job->n_heads; first += MOST_HEADS_IN_DIGEST)
        report_strongest(job, tokens, kind, first, out);
    report_pairs(job, tokens, kind, out);
}

/* ---- The command ---- */

static bool choose_heads(Arena *arena, const char *list, Job *job, Error *err) {
    const Model *model = job->model;
    bool *chosen = arena_new(arena, bool, (size_t)model->total_heads);
    job->heads = arena_new(arena, int, (size_t)model->total_heads);
    if (!arena_ok(arena, err)) return false;
    if (!model_choose_heads(model, list, chosen, err)) return error_in(err, "--heads: ");
    for (int h = 0; h < model->total_heads; h++)
        if (chosen[h]) job->heads[job->n_heads++] = h;
    return true;
}

static bool put_on_rules(Arena *arena, StringList typed, Model *model, Error *err) {
    const Rule *const *rules;
    Head *heads = arena_copy(arena, model->heads, (size_t)model->total_heads * sizeof(Head));
    if (!read_rules(arena, model, typed, &rules, err)) return false;
    for (int h = 0; h < model->total_heads; h++) {
        if (!rules[h]) continue;
        if (!rule_is_surely_finite(rules[h], model->spec.n_ctx, model->spec.d_vocab))
            return bad_input(err, "the rule of %s may not be a finite number, as x %% 0 is not",
                             heads[h].name);
        heads[h].clamp.pattern = rules[h];
    }
    model->heads = heads;
    return true;
}

static bool analyse(Arena *arena, const Subject *intact, const void *chosen, Findings *out,
                    Error *err) {
    const AttentionOptions *options = chosen;
    Subject ruled = *intact, *subject = &ruled;
    if (options->rules.count && !put_on_rules(arena, options->rules, &ruled.model, err))
        return false;
    const Model *model = &subject->model;
    Job job = {.model = model, .side = subject->data.max_length};
    if (!choose_heads(arena, options->heads, &job, err) ||
        (out->wants_tensors && !save_patterns(arena, subject, &job, out, err)))
        return false;
    Focus focus;
    if (!(options->average ? average_patterns(arena, subject, &job, err)
                           : run_first_row(arena, subject, &job, &focus, err)))
        return false;
    const char **tokens = job.focus ? focus_token_names(arena, model, &focus) : NULL;
    report(&job, tokens, options->value_weighted ? VALUE_WEIGHTED : PLAIN, out);
    if (model->total_heads == 0)
        findings_say(out, "The model has no layers, and so no attention.");
    else if (job.focus && subject->data.n_rows > 1)
        findings_note(out,
                      "This is row 0. --row chooses another, and --average takes the mean of all.");
    return true;
}

static const Flag FLAGS[] = {
    {"--heads", "LIST", FLAG_TEXT, offsetof(AttentionOptions, heads), .alias = "--head",
     .help = "show these heads, as in L0H1,L1 (all)"},
    {"--value-weighted", NULL, FLAG_SWITCH, offsetof(AttentionOptions, value_weighted),
     .help = "weight attention by the length of what the source would write"},
    {"--average", NULL, FLAG_SWITCH, offsetof(AttentionOptions, average),
     .help = "show the mean over the data's rows, instead of the first row"},
    {"--rule", "HEAD=RULE", FLAG_TEXTS, offsetof(AttentionOptions, rules),
     .help = "give the head this rule's pattern in place of its own"},
    {0},
};

const Command ATTENTION_COMMAND = {
    .name = "attention",
    .summary = "what does a head attend to on this input?",
    .about =
        "Shows each head's attention pattern on one input, and every position's strongest "
        "source. --save writes the plain and value-weighted patterns of all heads on all rows.",
    .examples = "headlight-analyze attention runs/induction --tokens \"3 7 5 3\"\n"
                "headlight-analyze attention runs/induction --row 2 --heads L1 --value-weighted\n"
                "headlight-analyze attention runs/induction --average --csv",
    .flags = FLAGS,
    .options_size = sizeof(AttentionOptions),
    .data = DATA_REQUIRED,
    .analyse = analyse,
};
