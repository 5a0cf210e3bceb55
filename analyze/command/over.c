#include "analyze/command/over.h"

#include <string.h>

#include "analyze/command/options.h"
#include "analyze/history/reading.h"
#include "common/cli/terminal.h"
#include "common/run/task_label.h"

const char *const OVER_NAMES[] = {"one", "checkpoints", "runs", NULL};

/* One model's share of the result. */
typedef struct {
    const SweepRun *run; /* NULL outside a sweep */
    RunState state;      /* with the step of this model */
    const Finding *table;
    const char *problem;
} Piece;

typedef struct {
    const Command *command;
    const Request *request;
    const void *options;
    const char *table_name;
    Findings *out; /* is told the first model's assumptions */
    Findings kept; /* copies of the pieces' tables */
    SweepListing listing;
    Piece *pieces;
    size_t n_pieces, capacity, n_failed;
    Error first_problem;
    StringList warnings;  /* about the data */
    const char *run_task; /* the label of the task that this run was first scored on, or NULL */
    bool tasks_differ;    /* within some run */
} Walk;

bool can_run_over(const Command *command) {
    return command->analyse || command == &TIMELINE_COMMAND;
}

/* A column of losses reads as one curve, though a phase may change what they are losses on. */
static void compare_task(Walk *walk, const Task *task) {
    if (!task || walk->tasks_differ) return;
    const char *label = task_label(walk->kept.arena, task);
    if (!walk->run_task) walk->run_task = label;
    walk->tasks_differ = strcmp(label, walk->run_task) != 0;
}

static bool analyse_one(Walk *walk, Arena *scratch, const char *path, Piece *piece, Error *err) {
    const Command *command = walk->command;
    Request request = *walk->request;
    request.path = path;
    Findings found = findings_new(scratch);
    Subject subject;
    if (!command_open(scratch, command, &request, &subject, err) ||
        !command_run(command, &request, &subject, walk->options, &found, err))
        return false;
    const Finding *table = choose_table(&found, walk->table_name, err);
    if (!table) return false;
    const Checkpoint *checkpoint = &subject.checkpoint;
    if (!command->run && !checkpoint->foreign) piece->state.step = checkpoint->labels.step;
    for (size_t i = 0; walk->n_pieces == walk->n_failed && i < checkpoint->n_assumptions; i++)
        findings_sentence(walk->out, "assumptions",
                          arena_format(walk->out->arena, "%s", checkpoint->assumptions[i]));
    strings_add_all(walk->kept.arena, &walk->warnings, subject_warnings(&subject));
    compare_task(walk, subject.data.task);
    piece->table = findings_copy(&walk->kept, table->name, NULL, table);
    return true;
}

/* `path` is NULL for a run that has no weights yet. */
static bool add_piece(Walk *walk, const char *path, Piece piece, Error *err) {
    Arena *arena = walk->kept.arena, scratch = {0};
    bool ok = !path || analyse_one(walk, &scratch, path, &piece, err);
    arena_free(&scratch);
    if (!ok && !is_run_problem(err)) return false;
    if (!ok) piece.problem = arena_format(arena, "%s", err->message);
    if (!ok && walk->n_failed++ == 0) walk->first_problem = *err;
    walk->pieces = arena_grow(arena, walk->pieces, walk->n_pieces, &walk->capacity, sizeof(Piece));
    if (!arena_ok(arena, err)) return false;
    walk->pieces[walk->n_pieces++] = piece;
    return true;
}

static bool walk_run(Walk *walk, Over over, const char *folder, SweepRun *run, Error *err) {
    Arena *arena = walk->kept.arena;
    Piece piece = {.run = run};
    RunCheckpoint *checkpoints;
    size_t count = 0;
    walk->run_task = NULL;
    if (run ? !sweep_run_state(run, &piece.state, err) : !run_state(folder, &piece.state, err))
        return false;
    if (over == OVER_RUNS)
        return add_piece(walk, path_exists(path_join(arena, folder, RUN_MODEL)) ? folder : NULL,
                         piece, err);
    Numbered numbered = {0};
    if (!run_checkpoints(arena, folder, &checkpoints, &count, err) ||
        (!run && !numbered_list(arena, folder, &numbered, err)))
        return false;
    if (numbered.count > 0) {
        checkpoints = numbered.items;
        count = numbered.count;
    }
    for (size_t c = 0; c < count; c++) {
        piece.state.step = checkpoints[c].step;
        if (!add_piece(walk, checkpoints[c].path, piece, err)) return false;
    }
    return count > 0 || add_piece(walk, NULL, piece, err);
}

static bool walk_all(Walk *walk, Over over, Error *err) {
    const char *path = walk->request->path;
    if (walk->command->run && over != OVER_RUNS)
        return bad_input(err, "%s reads every checkpoint as it is; for a sweep, pass --over runs",
                         walk->command->name);
    if (!sweep_is_folder(path)) {
        if (over == OVER_RUNS)
            return bad_input(err, "--over runs needs a sweep folder, and %s has no " SWEEP_INDEX,
                             path);
        if (!path_is_folder(path))
            return bad_input(
                err, "--over checkpoints needs a run or sweep folder, and %s is not a folder",
                path);
        return walk_run(walk, over, path, NULL, err);
    }
    if (!sweep_list(walk->kept.arena, path, &walk->listing, err)) return false;
    for (SweepRun *run = walk->listing.runs; run < walk->listing.runs + walk->listing.n_runs; run++)
        if (!walk_run(walk, over, run->folder, run, err)) return false;
    return true;
}

/* ---- Stacking ---- */

/* Models of different shapes may have different columns, so the result has all of them. A table
 * with a `step` of its own keeps it. Returns the place of the first that is the analysis's. */
static size_t add_columns(const Walk *walk, const Finding *first, Finding *stacked) {
    if (walk->listing.n_runs) {
        put_column(stacked, "run", NULL, SHOW_FIXED);
        for (size_t a = 0; a < walk->listing.axes.count; a++)
            put_column(stacked, walk->listing.axes.items[a], NULL, SHOW_GENERAL);
        put_column(stacked, "in_grid", NULL, SHOW_FIXED);
        put_column(stacked, "status", NULL, SHOW_FIXED);
    }
    if (!finding_has_column(first, "step")) put_column(stacked, "step", NULL, SHOW_FIXED);
    size_t n_leading = stacked->n_columns;
    for (const Piece *piece = walk->pieces; piece < walk->pieces + walk->n_pieces; piece++)
        for (size_t c = 0; piece->table && c < piece->table->n_columns; c++) {
            const Column *column = &piece->table->columns[c];
            if (is_public(column->name) && !finding_has_column(stacked, column->name))
                put_column(stacked, column->name, column->label, column->show);
        }
    if (walk->n_failed) put_column(stacked, "problem", NULL, SHOW_FIXED);
    return n_leading;
}

static void stack_row(const Walk *walk, const Piece *piece, size_t row, size_t n_leading,
                      Finding *stacked) {
    size_t start = stacked->n_cells;
    if (piece->run) {
        put_cells(stacked, cell_text(piece->run->name));
        for (size_t a = 0; a < walk->listing.axes.count; a++)
            put_cells(stacked, axis_cell(walk->kept.arena, piece->run->values[a]));
        put_cells(stacked, cell_bool(piece->run->in_grid),
                  cell_text(RUN_STATUS_NAMES[piece->state.status]));
    }
    if (stacked->n_cells - start < n_leading) put_cells(stacked, cell_integer(piece->state.step));
    for (size_t c = n_leading; c < stacked->n_columns - (walk->n_failed > 0); c++) {
        const char *name = stacked->columns[c].name;
        put_cells(
            stacked,
            finding_cell(finding_has_column(piece->table, name) ? piece->table : NULL, row, name));
    }
    if (walk->n_failed) put_cells(stacked, cell_text(piece->problem));
    end_row(stacked);
}

static bool stack(const Walk *walk, Findings *out, Error *err) {
    const Finding *first = NULL;
    for (size_t p = 0; !first && p < walk->n_pieces; p++) first = walk->pieces[p].table;
    if (!first && walk->n_failed) *err = walk->first_problem;
    if (!first)
        return !walk->n_failed &&
               bad_input(err, "%s has no weights to analyse yet", walk->request->path);
    Finding *stacked = findings_table(out, first->name, "", NULL);
    size_t n_leading = add_columns(walk, first, stacked);
    for (const Piece *piece = walk->pieces; piece < walk->pieces + walk->n_pieces; piece++)
        for (size_t row = 0; row == 0 || row < finding_rows(piece->table); row++)
            stack_row(walk, piece, row, n_leading, stacked);
    for (size_t i = 0; i < walk->warnings.count; i++)
        findings_warn(out, "%s", walk->warnings.items[i]);
    if (walk->tasks_differ)
        print_warning("the checkpoints of one run are scored on different tasks, each on that "
                      "of its own phase; for the same rows throughout, pass --task CONFIG or "
                      "--data FILE");
    if (walk->n_failed)
        findings_sentence(out, "warnings",
                          arena_format(out->arena,
                                       "%zu of %zu models could not be analysed; see the column "
                                       "named problem. The first: %s",
                                       walk->n_failed, walk->n_pieces,
                                       walk->first_problem.message));
    return findings_ok(&walk->kept, err) && findings_ok(out, err);
}

bool execute_over(Over over, const Command *command, const Request *request, const void *options,
                  const char *table, Findings *out, Error *err) {
    if (out->wants_tensors)
        return bad_input(err,
                         "--save takes one model, and --over gives one table of many; keep one");
    Arena scratch = {0};
    Walk walk = {.command = command,
                 .request = request,
                 .options = options,
                 .table_name = table,
                 .out = out,
                 .kept = findings_new(&scratch)};
    bool ok = walk_all(&walk, over, err) && stack(&walk, out, err);
    arena_free(&scratch);
    return ok;
}
