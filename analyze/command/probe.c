#include "analyze/command/options.h"

#include <math.h>

#include "analyze/data/saved.h"
#include "analyze/measure/probe.h"

enum { MOST_OUTPUTS_COMPARED = 256 };

typedef struct {
    const Subject *subject;
    ProbeTarget target;
    Sites sites;
    size_t n_sites; /* of the model; the optimal prediction may follow them */
    Probe *probes;
    size_t best;
} Result;

static const char *measure_name(const Result *r) {
    return r->target.feature.is_category ? "accuracy" : "R²";
}

static const char *score_text(Arena *arena, const Result *r, double score) {
    return r->target.feature.is_category ? arena_format(arena, "%.1f%%", 100 * score)
                                         : arena_format(arena, "%.3f", score);
}

static Judgement verdict_at(const Result *r, size_t site) {
    return probe_judge(&r->probes[site], r->subject->data.n_rows);
}

static void report_feature(const Result *r, Findings *out) {
    const ProbeTarget *target = &r->target;
    const Feature *feature = &target->feature;
    const char *kind = feature->is_category ? "category" : feature->width > 1 ? "vector" : "number";
    findings_text(out, NULL, "feature",
                  target->n_outputs == 1
                      ? arena_format(out->arena, "%s, a number", feature->name)
                      : arena_format(out->arena, "%s, a %s of %d %s", feature->name, kind,
                                     target->n_outputs,
                                     feature->is_category ? "kinds" : "numbers"));
    findings_text(out, "feature", NULL, feature->name);
    findings_text(out, "kind", NULL, kind);
    findings_integer(out, "outputs", NULL, target->n_outputs);
    findings_integer(out, "fit_positions", "positions fitted", target->n_fit);
    findings_integer(out, "test_positions", "tested, in other rows", target->n_test);
    findings_text(out, "best_hook", NULL, r->sites.items[r->best].name);
    findings_number(out, "from_optimal_prediction", NULL,
                    r->sites.count > r->n_sites ? r->probes[r->n_sites].score.mean : NAN,
                    SHOW_FIXED);
}

static void report_probes(const Result *r, Findings *out) {
    bool category = r->target.feature.is_category;
    Show show = category ? SHOW_PERCENT : SHOW_FIXED;
    Finding *table = findings_table(out, "probes", "A linear probe at each place", NULL);
    put_column(table, "hook", NULL, SHOW_FIXED);
    put_column(table, category ? "accuracy" : "r2", measure_name(r), show);
    put_column(table, category ? "accuracy_error" : "r2_error", NULL,
               category ? SHOW_HIDDEN : SHOW_ERROR);
    put_column(table, "control", NULL, show);
    put_column(table, "control_error", NULL, SHOW_HIDDEN);
    put_column(table, "rank", NULL, SHOW_FIXED);
    put_column(table, "reads", NULL, SHOW_FIXED);
    for (size_t s = 0; s < r->n_sites; s++) {
        const Probe *probe = &r->probes[s];
        put_row(table, cell_text(r->sites.items[s].name), cell_number(probe->score.mean),
                cell_number(probe->score.error), cell_number(probe->control.mean),
                cell_number(probe->control.error), cell_integer(probe->fit.rank),
                cell_text(EVIDENCE_NAMES[verdict_at(r, s).evidence]));
    }
}

static void say_verdict(const Result *r, Findings *out) {
    size_t chosen = r->best; /* of those with the best verdict, the best score */
    static const int ORDER[] = {[EVIDENCE_NO] = 0, [EVIDENCE_TOO_LITTLE] = 1, [EVIDENCE_YES] = 2};
    for (size_t s = 0; s < r->n_sites; s++) {
        int better = ORDER[verdict_at(r, s).evidence] - ORDER[verdict_at(r, chosen).evidence];
        if (better > 0 || (better == 0 && r->probes[s].score.mean > r->probes[chosen].score.mean))
            chosen = s;
    }
    Judgement verdict = verdict_at(r, chosen);
    const char *name = r->target.feature.name;
    const char *figures = arena_format(
        out->arena, "at %s it scores %s (%s) against a control of %s", r->sites.items[chosen].name,
        score_text(out->arena, r, r->probes[chosen].score.mean), measure_name(r),
        score_text(out->arena, r, r->probes[chosen].control.mean));
    if (is_yes(verdict))
        findings_say(out, "A probe reads %s: %s.", name, figures);
    else if (r->probes[chosen].control.mean > 1 - PROBE_GAIN)
        findings_say(out, "Position alone gives %s, so no probe can beat its control: %s.", name,
                     figures);
    else if (verdict.evidence == EVIDENCE_NO)
        findings_say(
            out, "No probe reads %s, which takes %s more than both the control and 0. At best, %s.",
            name, score_text(out->arena, r, PROBE_GAIN), figures);
    else
        findings_say(out, "A probe may read %s: %s, which is %s.", name, figures,
                     too_little_evidence(verdict).text);
}

static void conclude(const Result *r, Findings *out) {
    Arena *arena = out->arena;
    findings_note(out, "The control is the same probe with the feature shuffled between rows: it "
                       "shows what position alone gives. The rank counts the directions in which "
                       "the activations vary.");
    say_verdict(r, out);
    if (r->sites.count > r->n_sites)
        findings_say(out,
                     "A probe on the optimal prediction alone scores %s, so that much could come "
                     "from predicting well.",
                     score_text(arena, r, r->probes[r->n_sites].score.mean));
    int rank = 0;
    for (size_t s = 0; s < r->n_sites; s++)
        if (r->probes[s].fit.rank > rank) rank = r->probes[s].fit.rank;
    if (r->target.n_fit < 10 * (rank + 1LL))
        findings_warn(out,
                      "Only %lld positions were fitted, for up to %d weights an output, so the "
                      "scores may be too low; more rows would help.",
                      (long long)r->target.n_fit, rank + 1);
}

/* ---- What the best probe reads at single positions ---- */

static Finding *add_points_table(const Result *r, Findings *out) {
    Finding *table = findings_list(out, "points", "row position");
    int width = r->target.feature.width;
    for (int k = 0; k < 2 * width; k++)
        put_column(table, arena_format(out->arena, "%s_%d", k < width ? "true" : "read", k % width),
                   NULL, SHOW_FIXED);
    return table;
}

static void put_point(const Result *r, size_t place, const double *read, Finding *table) {
    const ProbeTarget *target = &r->target;
    size_t width = (size_t)target->feature.width, length = (size_t)r->subject->data.max_length;
    put_cells(table, cell_integer((int64_t)(place / length)),
              cell_integer((int64_t)(place % length)));
    for (size_t k = 0; k < width; k++)
        put_cells(table, cell_number(target->values[place * width + k]));
    for (size_t k = 0; k < width; k++)
        put_cells(table, cell_number(target->feature.is_category
                                         ? target->kinds[arg_max(read, target->n_outputs)]
                                         : read[k]));
    end_row(table);
}

static bool report_points(Arena *arena, const Result *r, size_t most, Findings *out, Error *err) {
    const Data *data = &r->subject->data;
    const Model *model = &r->subject->model;
    const Site *site = &r->sites.items[r->best];
    Row row = data_new_row(arena, data, false);
    Matrix64 activations = matrix_new(arena, data->max_length, site->width);
    Matrix64 read = matrix_new(arena, data->max_length, 2 * r->target.n_outputs);
    Cache cache;
    cache_create_lean(arena, model, data->max_length, KEEP_WRITES, &cache);
    if (!arena_ok(arena, err)) return false;
    Finding *table = add_points_table(r, out);
    for (int64_t index = 0; index < data->n_rows && most > 0; index++) {
        if (!r->target.is_test[index]) continue;
        data_row(data, index, &row);
        forward(model, row.sequence.tokens, row.sequence.length, NULL, &cache);
        site_read(model, site, &row.sequence, &cache, activations.data);
        probe_read(&r->probes[r->best], activations.data, row.sequence.length, read.data);
        for (int i = 0; i < row.sequence.length && most > 0; i++) {
            size_t place = (size_t)(index * data->max_length + i);
            if (!target_is_defined(&r->target, place)) continue;
            put_point(r, place, &AT(read, i, 0), table);
            most--;
        }
    }
    return true;
}

/* ---- Saving ---- */

static void save_matrix(Findings *out, const char *name, Matrix64 m, int rank) {
    size_t shape[] = {(size_t)m.rows, (size_t)m.cols};
    double *values = findings_tensor(out, name, rank, shape + 2 - rank)->values;
    if (values) matrix_copy(matrix_of(values, m.rows, m.cols), m);
}

static bool save(const Result *r, Findings *out, Error *err) {
    const Data *data = &r->subject->data;
    const ProbeTarget *target = &r->target;
    int width = target->feature.width, n = target->n_outputs;
    if (!saved_begin(data, 2 * (size_t)width, out, err)) return false;
    double *values = saved_by_position(data, "values", width, out)->values;
    double *shuffled = saved_by_position(data, "shuffled_values", width, out)->values;
    Array *is_test = findings_tensor(out, "is_test", 1, (size_t[]){(size_t)data->n_rows});
    if (!findings_ok(out, err)) return false;
    is_test->is_integer = true;
    for (int64_t row = 0; row < data->n_rows; row++) is_test->values[row] = target->is_test[row];
    for (size_t i = 0; i < (size_t)(data->n_rows * data->max_length * width); i++) {
        size_t place = i / (size_t)width, k = i % (size_t)width;
        values[i] = target->values[i];
        shuffled[i] = target_is_defined(target, place)
                          ? target->values[target->shuffled[place] * (size_t)width + k]
                          : NAN;
    }
    if (target->feature.is_category) save_matrix(out, "kinds", matrix_of(target->kinds, 1, n), 1);
    for (size_t s = 0; s < r->n_sites; s++) {
        const char *name = r->sites.items[s].name;
        const LinearFit *fit = &r->probes[s].fit;
        save_matrix(out, arena_format(out->arena, "%s.weights", name),
                    matrix_cols(fit->weights, 0, n), 2);
        save_matrix(out, arena_format(out->arena, "%s.bias", name), matrix_cols(fit->bias, 0, n),
                    1);
    }
    return true;
}

/* ---- The command ---- */

static bool analyse(Arena *arena, const Subject *subject, const void *chosen, Findings *out,
                    Error *err) {
    const ProbeOptions *options = chosen;
    const Data *data = &subject->data;
    Result r = {.subject = subject};
    if (!sites_choose(arena, &subject->model, options->at, &r.sites, err))
        return error_in(err, "--at: ");
    if (!probe_target(arena, subject, options->feature, options->as, &r.target, err)) return false;
    r.n_sites = r.sites.count;
    if (data_knows_true_probs(data) && r.target.all_scored &&
        data->d_vocab_out <= MOST_OUTPUTS_COMPARED)
        sites_add(arena, &r.sites, (Site){"true_probs", SITE_OPTIMAL, 0, data->d_vocab_out});
    r.probes = arena_new(arena, Probe, r.sites.count);
    if (!arena_ok(arena, err) || !probes_measure(arena, subject, &r.target, r.sites, r.probes, err))
        return false;
    for (size_t s = 1; s < r.n_sites; s++)
        if (r.probes[s].score.mean > r.probes[r.best].score.mean) r.best = s;
    report_feature(&r, out);
    report_probes(&r, out);
    conclude(&r, out);
    return (!options->points || report_points(arena, &r, (size_t)options->points, out, err)) &&
           (!out->wants_tensors || save(&r, out, err));
}

static const Flag FLAGS[] = {
    {"--feature", "NAME|RULE", FLAG_TEXT, offsetof(ProbeOptions, feature),
     .help = "one of the data's features (by default its first), target, class, or a rule of d and "
             "tok"},
    {"--at", "HOOKS", FLAG_TEXT, offsetof(ProbeOptions, at),
     .help = "where to read: hooks, heads such as L0H1, heads, logits, or streams for all the "
             "residual streams side by side (by default, each in turn)"},
    {"--as", "KIND", FLAG_CHOICE, offsetof(ProbeOptions, as), .choices = READ_AS_CHOICES,
     .help = "how to treat a feature of one value; auto takes whole numbers in a file, a token and "
             "a condition for categories"},
    {"--points", "N", FLAG_INT, offsetof(ProbeOptions, points), .least = 0, .most = 1000000,
     .help = "add the table points: what the best probe reads at so many positions"},
    {0},
};

const Command PROBE_COMMAND = {
    .name = "probe",
    .summary = "can a feature be read linearly, and where?",
    .about = "Fits least squares with an intercept from each residual stream to a feature of the "
             "positions, on half of the rows, and scores it on the others: R², or accuracy for a "
             "category. The control is the same with the feature shuffled between rows. --save "
             "writes the probes' weights.",
    .examples = "headlight-analyze probe runs/mess3 --feature belief\n"
                "headlight-analyze probe runs/induction --feature \"tok[d-1]\" --at heads\n"
                "headlight-analyze probe runs/addition --feature carry --over checkpoints",
    .flags = FLAGS,
    .options_size = sizeof(ProbeOptions),
    .data = DATA_REQUIRED,
    .analyse = analyse,
};
