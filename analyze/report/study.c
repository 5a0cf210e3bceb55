#include "analyze/report/study.h"

#include <math.h>
#include <string.h>

#include "analyze/circuit/tables.h"
#include "analyze/command/options.h"
#include "analyze/data/readings.h"
#include "analyze/explain/explanation.h"
#include "analyze/linalg/ranking.h"
#include "analyze/model/graph.h"
#include "common/run/folder.h"

/* The work that a report may take unasked, in the units of pass_cost: tens of seconds of a core.
 * Limits depend on sizes alone, so that a report has the same bytes on every machine. */
#define WORK_LIMIT 2e10
#define WORTH_A_CUT 1.5 /* times that limit, before rows are left out */
enum { LEAST_ROWS = 16, LEAST_CHECKPOINTS = 6, MOST_CHECKPOINTS = 200, OTHER_PASSES = 20 };
enum { MAPS_PER_CARD = 6, NARROWED_SIDE = 32 };
enum { TOP_ENTRIES = 100 }; /* enough that a minor head has skip-trigrams among them */

static bool consult(Page *page, const Study *study, const Command *command, const void *options,
                    Analysis *analysis, Error *err) {
    *analysis = (Analysis){findings_new(page->arena),
                           command_line(page->arena, command, &study->request, options)};
    if (command_run(command, &study->request, &study->subject, options, &analysis->found, err))
        return true;
    if (err->status != STATUS_BAD_INPUT) return false;
    page_cut(page, "The results of %s are left out: %s", command->name, err->message);
    *analysis = (Analysis){0};
    return arena_ok(page->arena, err);
}

/* ---- Analyses on data ---- */

/* Of cutting that many edges, once each, on one row. */
static double cuts_cost(const Subject *subject, double n_edges) {
    return pass_cost(&subject->model.spec, subject->data.max_length) * (n_edges + OTHER_PASSES);
}

static double count_edges(Arena *arena, const Subject *subject) {
    int n_edges = 0;
    graph_edges(arena, &subject->model, &n_edges);
    return n_edges;
}

/* Whether these rows are too few for `explain` to say if the model has learnt anything. */
static bool leaves_doubt(const Subject *subject, bool *doubt, Error *err) {
    Arena scratch = {0};
    Split split;
    Learning learning;
    bool ok = explanation_split(&scratch, subject, &split, err) &&
              learning_measure(&scratch, &split.test, &learning, err);
    *doubt = ok && learning.learnt.evidence == EVIDENCE_TOO_LITTLE;
    arena_free(&scratch);
    return ok || err->status == STATUS_BAD_INPUT; /* which `explain` will meet, and the page say */
}

/* LEAST_ROWS, or for a model so large that its paths would take minutes, down to 2. */
static int least_rows(const Subject *subject) {
    double each = pass_cost(&subject->model.spec, subject->data.max_length);
    return (int)fmax(2, fmin(LEAST_ROWS, 0.75 * WORK_LIMIT / each));
}

static bool take_fewer_rows(Page *page, Study *study, Error *err) {
    Subject *subject = &study->subject;
    Request *request = &study->request;
    const Subject whole = *subject;
    double n_rows = (double)whole.data.n_rows;
    int least = n_rows > 0 ? least_rows(subject) : LEAST_ROWS;
    double affordable =
        n_rows > 0 && !request->rows
            ? fmax(least, WORK_LIMIT / cuts_cost(subject, count_edges(page->arena, subject)))
            : n_rows;
    if (WORTH_A_CUT * affordable >= n_rows) return true;
    bool doubt = true;
    for (int rows = (int)affordable / least * least; doubt && rows < n_rows; rows *= 2) {
        request->rows = rows;
        *subject = whole;
        doubt = least == LEAST_ROWS; /* or else no circuit will be searched for */
        if (!subject_reopen_data(page->arena, request, subject, err) ||
            (doubt && !leaves_doubt(subject, &doubt, err)))
            return false;
    }
    if (doubt) {
        request->rows = 0;
        *subject = whole;
    } else {
        page_cut(page, "To save time, %d of the data's %.0f rows were used; --rows uses more.",
                 request->rows, n_rows);
    }
    return true;
}

/* Among many edges, the search scores most by gradients, and costs about a fifth of cutting each.
 */
static void choose_depth(Page *page, Study *study, bool rows_given) {
    enum { MANY_EDGES = 256 };
    const Subject *subject = &study->subject;
    double n_edges = count_edges(page->arena, subject), n_rows = (double)subject->data.n_rows;
    double n_searched = fmax(fmin(n_edges, MANY_EDGES), n_edges / 5);
    study->cuts_edges = rows_given || n_rows * cuts_cost(subject, n_edges) <= 2 * WORK_LIMIT;
    study->searches = rows_given || n_rows * cuts_cost(subject, n_searched) <= 2 * WORK_LIMIT;
    Request whole = study->request;
    whole.rows = 0;
    if (!study->searches)
        page_cut(page,
                 "The search for this model's rules and circuit would be slow, so it was left out. "
                 "Add --rows %.0f to have it here, or run %s",
                 n_rows, command_line(page->arena, &EXPLAIN_COMMAND, &whole, NULL));
}

bool study_open(Page *page, Study *study, Error *err) {
    Subject *subject = &study->subject;
    bool rows_given = study->request.rows > 0;
    if (!subject_open(page->arena, &study->request, DATA_OPTIONAL, subject, err) ||
        !take_fewer_rows(page, study, err))
        return false;
    choose_depth(page, study, rows_given);
    return subject_check_held_out(page->arena, subject, err) &&
           readings_compare(page->arena, subject, err);
}

static bool consult_on_data(Page *page, Study *study, Error *err) {
    const Subject *subject = &study->subject;
    bool has_heads = subject->model.total_heads > 0;
    if (subject->data.n_rows == 0) {
        page_cut(page,
                 "%sWith --data, --task or --tokens the page shows its attention and its circuit.",
                 subject->task_problem /* of which subject_describe tells */
                     ? ""
                     : "The model's task is unknown, so only its weights were analysed. ");
        return true;
    }
    return (!has_heads || consult(page, study, &HEADS_COMMAND, NULL, &study->heads, err)) &&
           consult(page, study, &EVAL_COMMAND, NULL, &study->eval, err) &&
           consult(page, study, &PATHS_COMMAND, NULL, &study->paths, err) &&
           (!has_heads || consult(page, study, &ABLATE_COMMAND, NULL, &study->ablate, err)) &&
           (!study->searches || consult(page, study, &EXPLAIN_COMMAND, NULL, &study->explain, err));
}

static bool consult_timeline(Page *page, Study *study, Error *err) {
    const Subject *subject = &study->subject;
    RunCheckpoint *checkpoints;
    size_t count = 0;
    if (subject->is_run && !run_checkpoints(page->arena, subject->path, &checkpoints, &count, err))
        return false;
    if (count < 2) return true;
    double each = 2 * pass_cost(&subject->model.spec, subject->data.max_length) *
                  fmin((double)subject->data.n_rows, request_for_many(&study->request).rows);
    double most = fmin(MOST_CHECKPOINTS, fmax(LEAST_CHECKPOINTS, WORK_LIMIT / 2 / each));
    TimelineOptions options = {.checkpoints = (double)count > most ? (int)most : 0};
    if (options.checkpoints)
        page_cut(page, "Head scores were measured at %d of the run's %zu checkpoints.",
                 options.checkpoints, count);
    return consult(page, study, &TIMELINE_COMMAND, &options, &study->timeline, err);
}

/* ---- Circuits, of as many heads and tokens as a page can hold ---- */

static void choose_heads(Page *page, Study *study) {
    const Model *model = &study->subject.model;
    Ranking order = ranking_new(page->arena, MOST_CARDS);
    for (int h = 0; h < model->total_heads; h++) {
        double change = number_in(table_of(&study->ablate, "ablations"), (size_t)h, "change");
        ranking_offer(&order, (Ranked){isfinite(change) ? change : 0, {h}});
    }
    ranking_settle(&order);
    study->shown = arena_new(page->arena, int, MOST_CARDS);
    Text names = text_new(page->arena);
    for (int h = 0; study->shown && h < model->total_heads; h++)
        for (int i = 0; i < order.count; i++) {
            if (order.items[i].at[0] != h) continue;
            study->shown[study->n_shown++] = h;
            text_printf(&names, "%s%s", names.size ? "," : "", model->heads[h].name);
        }
    study->map_side =
        (int)fmin(MAX_MAP_SIDE, sqrt((double)MOST_CELLS / (MAPS_PER_CARD * (study->n_shown + 1))));
    if (study->n_shown == model->total_heads) return;
    study->shown_list = text_string(&names);
    page_cut(page, "Attention and cards are for %d of the %d heads: %s.", study->n_shown,
             model->total_heads,
             study->ablate.command ? "those that cost most to ablate" : "the first");
}

/* Marks the tokens in the top entries of the circuits' tables, taking each table's best first.
 * Outputs and inputs stand for each other only if they are the same tokens. */
static void mark_notable(const Finding *entries, bool shared, bool of_outputs, TokenAxis *axis) {
    for (int rank = 0; rank < NARROWED_SIDE; rank++)
        for (size_t r = 0; r < finding_rows(entries); r++)
            for (int side = 0; side < 2 && number_in(entries, r, "_rank") == rank; side++) {
                bool is_output = side == 1 && number_in(entries, r, "_is_output") > 0;
                double token = number_in(entries, r, side ? "_column" : "_row");
                if (axis->count == NARROWED_SIDE) return;
                if (isnan(token) || !(shared || is_output == of_outputs)) continue;
                axis->count += !axis->chosen[(int)token];
                axis->chosen[(int)token] = true;
            }
}

/* A list for --sources or --outputs; NULL if all the tokens can be drawn. */
static const char *notable_tokens(Arena *arena, const Study *study, bool of_outputs) {
    const Model *model = &study->subject.model;
    TokenAxis axis = {.name = "",
                      .size = of_outputs ? model->spec.d_vocab_out : model->spec.d_vocab,
                      .names = of_outputs ? model->output_names : model->token_names};
    axis.chosen = arena_new(arena, bool, (size_t)axis.size);
    if (!axis.chosen || axis.size <= study->map_side) return NULL;
    mark_notable(table_of(&study->circuits, "entries"),
                 model->spec.d_vocab == model->spec.d_vocab_out, of_outputs, &axis);
    Text list = text_new(arena);
    for (int token = 0; token < axis.size; token++) {
        if (!axis.chosen[token]) continue;
        const char *id = arena_format(arena, "%d", token);
        text_printf(&list, "%s%s", list.size ? "," : "", id);
        /* As a range, an id cannot be mistaken for another token's name. */
        if (strcmp(axis_label(arena, &axis, token), id) != 0) text_printf(&list, "-%s", id);
    }
    return list.size ? list.data : "0-1";
}

static bool consult_circuits(Page *page, Study *study, Error *err) {
    Arena *arena = page->arena;
    CircuitsOptions options = {.heads = study->shown_list, .top = TOP_ENTRIES};
    if (!consult(page, study, &CIRCUITS_COMMAND, &options, &study->circuits, err)) return false;
    study->maps = study->circuits;
    if (!study->circuits.command) return true;
    options.sources = options.destinations = notable_tokens(arena, study, false);
    options.outputs = notable_tokens(arena, study, true);
    if (!options.sources && !options.outputs) return true;
    const ModelSpec *spec = &study->subject.model.spec;
    page_cut(page,
             "Heat maps over tokens show at most %d of the %d: those in the tables' largest "
             "entries. Scores and eigenvalues are of the whole tables.",
             NARROWED_SIDE, options.sources ? spec->d_vocab : spec->d_vocab_out);
    options.only_maps = true;
    return consult(page, study, &CIRCUITS_COMMAND, &options, &study->maps, err);
}

bool study_model(Page *page, const Request *request, Study *study, Error *err) {
    *study = (Study){.request = *request};
    const Subject *subject = &study->subject;
    if (!study_open(page, study, err) ||
        (subject->is_run && !metrics_read(page->arena, subject->path, &study->metrics, err)))
        return false;
    if (!consult(page, study, &INFO_COMMAND, NULL, &study->info, err) ||
        !consult_on_data(page, study, err) || !consult_timeline(page, study, err))
        return false;
    choose_heads(page, study);
    CompositionOptions composition = {.weights_only = !study->cuts_edges};
    return arena_ok(page->arena, err) && consult_circuits(page, study, err) &&
           (subject->model.spec.n_layers < 2 ||
            consult(page, study, &COMPOSITION_COMMAND, &composition, &study->composition, err));
}
