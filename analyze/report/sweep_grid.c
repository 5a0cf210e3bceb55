/* A sweep's axes and measures, in the words and the order of its figures. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analyze/findings/shown.h"
#include "analyze/history/sweep_summary.h"
#include "analyze/report/sweep_page.h"
#include "common/base/words.h"
#include "common/format/name_index.h"

enum { LONGEST_MARK = 12, LONGEST_ROW = 72 };

/* ---- Words ---- */

/* Names that read badly with no more than spaces for their underscores. */
static const char *const WORDS[][2] = {
    {"lr", "learning rate"},
    {"lr_final", "final learning rate"},
    {"n_layers", "layers"},
    {"n_heads", "heads per layer"},
    {"d_model", "model width"},
    {"d_head", "head width"},
    {"n_ctx", "context length"},
    {"d_vocab", "vocabulary size"},
    {"train_rows", "training rows"},
    {"init_scale", "initial scale"},
    {"from_step", "first step"},
    {"eval_every", "steps between evaluations"},
    {"final_loss", "final loss (nats)"},
    {"eval_loss", "evaluation loss (nats)"},
    {"excess_loss", "excess loss (nats)"},
    {"learnt_step", "half-learnt step"},
    {"induction", "best induction score"},
    {"previous_token", "best previous-token score"},
    {"grad_norm", "gradient norm"},
    {"llc", "learning coefficient"},
};

static const char *words_for(Arena *arena, const char *name) {
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if (strcmp(WORDS[i][0], name) == 0) return WORDS[i][1];
    return strncmp(name, "n_", 2) == 0
               ? arena_format(arena, "number of %s", in_words(arena, name + 2))
               : in_words(arena, name);
}

const char *measure_label(Arena *arena, const char *measure) {
    const char *dot = strrchr(measure, '.');
    if (!dot) return words_for(arena, measure);
    return arena_format(arena, "%.*s: %s", (int)(dot - measure), measure,
                        words_for(arena, dot + 1));
}

/* "phase 0 learning rate" for "phase.0.train.lr". */
static const char *key_label(Arena *arena, const char *key) {
    Text label = text_new(arena);
    if (strcmp(key, "task.name") == 0) return "task";
    for (size_t size; key[size = strcspn(key, ".")]; key += size + 1)
        if (strncmp(key, "model.", 6) != 0 && strncmp(key, "task.", 5) != 0 &&
            strncmp(key, "train.", 6) != 0)
            text_printf(&label, "%.*s ", (int)size, key);
    text_puts(&label, words_for(arena, key));
    return text_string(&label);
}

/* A, ..., Z, AA, AB, ... */
static const char *letters(Arena *arena, size_t index) {
    return arena_format(arena, "%s%c", index < 26 ? "" : letters(arena, index / 26 - 1),
                        (int)('A' + index % 26));
}

/* An axis that is `alone` has the figure's whole width for its names. */
static void choose_marks(Arena *arena, Axis *axis, bool alone) {
    bool fit = true;
    for (size_t v = 0; v < axis->count; v++) {
        size_t size = strlen(axis->names[v]);
        fit &= size <= LONGEST_MARK || (alone && size * axis->count <= LONGEST_ROW);
    }
    axis->marks = fit || axis->numeric ? axis->names : arena_new(arena, const char *, axis->count);
    for (size_t v = 0; axis->marks && axis->marks != axis->names && v < axis->count; v++)
        axis->marks[v] = letters(arena, v);
}

/* ---- Places ---- */

typedef struct {
    const char *name;
    double number;
    size_t first_seen;
} Level;

static int by_number(const void *a, const void *b) {
    double x = ((const Level *)a)->number, y = ((const Level *)b)->number;
    return (x > y) - (x < y);
}

static double share_along(const Level *levels, size_t count, size_t v, bool is_log) {
    double first = levels[0].number, last = levels[count - 1].number, x = levels[v].number;
    return is_log ? log(x / first) / log(last / first) : (x - first) / (last - first);
}

static double narrowest_gap(const Level *levels, size_t count, bool is_log) {
    double gap = 1;
    for (size_t v = 1; v < count; v++)
        gap = fmin(gap, share_along(levels, count, v, is_log) -
                            share_along(levels, count, v - 1, is_log));
    return gap;
}

/* Numbers go on whichever of a linear and a log scale spreads them more evenly. Where both crowd
 * them, as with 0, 0.01 and 1, they stand evenly apart as names do. */
static void choose_places(Axis *axis, const Level *levels) {
    size_t n = axis->count;
    double linear = axis->numeric ? narrowest_gap(levels, n, false) : 0;
    double by_log = axis->numeric && levels[0].number > 0 ? narrowest_gap(levels, n, true) : 0;
    bool to_scale = fmax(linear, by_log) * (double)(n - 1) > 0.2;
    axis->log = to_scale && by_log > 1.01 * linear;
    for (size_t v = 0; v < n; v++)
        axis->places[v] =
            to_scale ? share_along(levels, n, v, axis->log) : (double)v / (double)(n - 1);
}

/* ---- Axes ---- */

static Level *list_levels(const Grid *grid, Axis *axis) {
    Arena *arena = grid->page->arena;
    Level *levels = arena_new(arena, Level, grid->n_settings);
    const char *worded = arena_format(arena, "_%s", axis->key);
    NameIndex seen = {0};
    for (size_t s = 0; levels && s < grid->n_settings; s++) {
        Cell cell = finding_cell(grid->settings, s, axis->key);
        bool is_number = cell.kind == CELL_NUMBER || cell.kind == CELL_INTEGER;
        const char *exact = cell.text ? cell.text : arena_format(arena, "%.17g", cell.number);
        size_t v = name_index_find(&seen, exact, strlen(exact));
        if (v == NAME_ABSENT) {
            name_index_add(arena, &seen, exact, strlen(exact), v = axis->count++);
            levels[v] = (Level){text_in(grid->settings, s, worded), cell.number, v};
        }
        axis->of_setting[s] = v;
        axis->numeric &= is_number;
    }
    return levels;
}

/* It has no values if the arena fails. */
static Axis read_axis(const Grid *grid, const char *key) {
    Arena *arena = grid->page->arena;
    Axis axis = {key, key_label(arena, key), .numeric = true,
                 .of_setting = arena_new(arena, size_t, grid->n_settings)};
    Level *levels = axis.of_setting ? list_levels(grid, &axis) : NULL;
    size_t *sorted_at = arena_new(arena, size_t, axis.count);
    axis.names = arena_new(arena, const char *, axis.count);
    axis.places = arena_new(arena, double, axis.count);
    if (!levels || arena->failed || axis.count < 2) return (Axis){0};
    if (axis.numeric) qsort(levels, axis.count, sizeof *levels, by_number);
    for (size_t v = 0; v < axis.count; v++) {
        axis.names[v] = levels[v].name;
        sorted_at[levels[v].first_seen] = v;
    }
    for (size_t s = 0; s < grid->n_settings; s++)
        axis.of_setting[s] = sorted_at[axis.of_setting[s]];
    choose_places(&axis, levels);
    return axis;
}

static void move_axis(Grid *grid, size_t from, size_t to) {
    Axis moved = grid->axes[from];
    memmove(&grid->axes[to + 1], &grid->axes[to], (from - to) * sizeof moved);
    grid->axes[to] = moved;
}

static bool goes_before(const Axis *a, const Axis *b) {
    return a->numeric != b->numeric ? a->numeric : a->count > b->count;
}

static void add_axis(Grid *grid, Axis axis) {
    size_t at = 0;
    for (Axis *other = grid->axes; other < grid->axes + grid->n_axes; other++) {
        at += !goes_before(&axis, other);
        if (strcmp(other->label, axis.label) != 0) continue;
        other->label = other->key;
        axis.label = axis.key;
    }
    grid->axes[grid->n_axes] = axis;
    move_axis(grid, grid->n_axes++, at);
}

static bool put_first(Grid *grid, const char *keys, Error *err) {
    Text known = text_new(grid->page->arena);
    for (size_t a = 0; a < grid->n_axes; a++) text_printf(&known, " %s", grid->axes[a].key);
    size_t placed = 0;
    for (Phrase key; keys && next_word(&keys, &key);) {
        size_t a = 0;
        while (a < grid->n_axes && strcmp(grid->axes[a].key, key.text) != 0) a++;
        if (a == grid->n_axes)
            return bad_input(err,
                             "--axes: %s is not an axis; apart from seeds, this sweep varies%s",
                             key.text, known.size ? text_string(&known) : " nothing");
        if (a >= placed) move_axis(grid, a, placed++);
    }
    return true;
}

static void list_members(Grid *grid) {
    Arena *arena = grid->page->arena;
    NameIndex settings = {0};
    for (size_t s = 0; s < grid->n_settings; s++) {
        const char *label = text_in(grid->settings, s, "setting");
        name_index_add(arena, &settings, label, strlen(label), s);
    }
    for (size_t r = 0; r < finding_rows(grid->runs); r++) {
        const char *label = text_in(grid->runs, r, "setting");
        size_t s = name_index_find(&settings, label, strlen(label));
        if (s == NAME_ABSENT) continue;
        Members *m = &grid->members[s];
        m->rows = arena_grow(arena, m->rows, m->count, &m->capacity, sizeof *m->rows);
        if (!m->rows) return;
        m->rows[m->count++] = r;
    }
}

bool grid_read(Grid *grid, StringList keys, const char *first, Error *err) {
    Arena *arena = grid->page->arena;
    grid->runs = table_of(&grid->sweep, "runs");
    grid->settings = table_of(&grid->sweep, "settings");
    grid->n_settings = finding_rows(grid->settings);
    grid->members = arena_new(arena, Members, grid->n_settings);
    grid->axes = arena_new(arena, Axis, keys.count);
    grid->no_axis = (Axis){.count = 1, .of_setting = arena_new(arena, size_t, grid->n_settings)};
    if (!arena_ok(arena, err)) return false;
    list_members(grid);
    for (size_t k = 0; k < keys.count; k++) {
        Axis axis = is_seed(keys.items[k]) ? (Axis){0} : read_axis(grid, keys.items[k]);
        if (axis.count) add_axis(grid, axis);
    }
    for (size_t a = 0; a < grid->n_axes; a++)
        choose_marks(arena, &grid->axes[a], grid->n_axes == 1);
    return arena_ok(arena, err) && put_first(grid, first, err);
}

const Axis *grid_other_axis(const Grid *grid, const Axis *taken) {
    size_t a = taken == grid->axes;
    return a < grid->n_axes ? &grid->axes[a] : &grid->no_axis;
}

/* ---- Runs ---- */

bool run_finished(const Grid *grid, size_t row) {
    return strcmp(text_in(grid->runs, row, "status"), "finished") == 0;
}

const char *run_tip(const Grid *grid, size_t row) {
    static const char *const COLUMNS[] = {"status", "final_loss", "excess_loss", "transition_step",
                                          "formation_step"};
    Arena *arena = grid->page->arena;
    Text tip = text_new(arena);
    text_puts(&tip, text_in(grid->runs, row, "name"));
    for (size_t c = 0; c < COUNT_OF(COLUMNS); c++) {
        Cell cell = finding_cell(grid->runs, row, COLUMNS[c]);
        if (cell.kind != CELL_UNDEFINED)
            text_printf(&tip, "\n%s\t%s", in_words(arena, COLUMNS[c]),
                        cell_shown(arena, cell, SHOW_GENERAL, true));
    }
    return text_string(&tip);
}
