#include "analyze/circuit/tables.h"

#include <math.h>
#include <stdatomic.h>

#include "analyze/circuit/copying.h"
#include "analyze/linalg/eigen.h"
#include "analyze/linalg/svd.h"

static const Column ENTRY_COLUMNS[] = {{.name = "table"},
                                       {.name = "row"},
                                       {.name = "column"},
                                       {"value", NULL, SHOW_SIGNED},
                                       {"_rank", NULL, SHOW_HIDDEN},
                                       {"_row", NULL, SHOW_HIDDEN},
                                       {"_column", NULL, SHOW_HIDDEN},
                                       {"_is_output", NULL, SHOW_HIDDEN},
                                       {0}};

/* Work on the pool's threads, each item with an arena and an error of its own. */
typedef struct {
    Arena arena;
    Error err;
    bool ok;
} Outcome;

typedef struct {
    const Tables *tables;
    Outcome *outcomes;
    TokenVectors *columns;
    Examined *const *all;
    int count;
    atomic_int done;
} Work;

/* What the items allocated goes to the tables' arena. The first error is the one reported. */
static bool run_work(Work *work, PoolWork *item, Error *err) {
    Arena *arena = work->tables->arena;
    work->outcomes = arena_new(arena, Outcome, (size_t)work->count);
    if (!arena_ok(arena, err)) return false;
    pool_run(work->tables->pool, work->count, item, work);
    bool ok = true;
    for (Outcome *next = work->outcomes; next < work->outcomes + work->count; next++) {
        arena_adopt(arena, &next->arena);
        if (ok && !next->ok) *err = next->err;
        ok &= next->ok;
    }
    return ok;
}

static void reduce_side(void *context, int side, int thread) {
    const Work *work = context;
    const Folded *folded = &work->tables->folded;
    Outcome *outcome = &work->outcomes[side];
    (void)thread;
    work->columns[side] =
        token_vectors(&outcome->arena, side == CIRCUIT_QK ? folded->W_E : transposed(folded->W_U));
    outcome->ok = arena_ok(&outcome->arena, &outcome->err);
}

static Matrix64 gram_of(Arena *arena, Matrix64 m) {
    return matrix_product(arena, transposed(m), m);
}

/* W_U W_E. Where output i is token i, it is the centred product plus that of the means. */
static Matrix64 output_around(const Tables *tables) {
    Matrix64 W_E = tables->folded.W_E, W_U = tables->folded.W_U;
    Matrix64 around = matrix_new(tables->arena, W_U.rows, W_E.cols);
    if (tables->folded.model->output_names) {
        multiply(around, W_U, W_E);
        return around;
    }
    multiply(around, transposed(tables->columns[CIRCUIT_OV].mean),
             tables->columns[CIRCUIT_QK].mean);
    matrix_scale(around, W_E.rows);
    matrix_add(around, tables->centred_around[CIRCUIT_OV], 1);
    return around;
}

bool tables_prepare(Tables *tables, Error *err) {
    Arena *arena = tables->arena;
    Matrix64 W_E = tables->folded.W_E, W_U = tables->folded.W_U;
    if (!run_work(&(Work){tables, .columns = tables->columns, .count = 2}, reduce_side, err))
        return false;
    for (CircuitKind side = CIRCUIT_QK; side <= CIRCUIT_OV; side++)
        tables->rows[side] = axis_rows(arena, tables_row_axis(tables, side), W_E);
    tables->around[CIRCUIT_QK] = gram_of(arena, tables->columns[CIRCUIT_QK].reduced);
    tables->centred_around[CIRCUIT_QK] = gram_of(arena, tables->columns[CIRCUIT_QK].centred);
    if (!tables->only_maps) {
        tables->centred_around[CIRCUIT_OV] = output_gram(arena, tables->pool, tables->folded.model,
                                                         W_U, W_E, &tables->n_shared[CIRCUIT_OV]);
        if (W_U.cols == W_E.rows) tables->around[CIRCUIT_OV] = output_around(tables);
    }
    tables->n_shared[CIRCUIT_QK] = W_E.rows;
    tables->entries = findings_table(tables->out, "entries", NULL, ENTRY_COLUMNS);
    tables->singular_values = findings_list(tables->out, "singular_values", "table index value");
    tables->eigenvalues = findings_list(tables->out, "eigenvalues", "table index real imaginary");
    tables->centred_eigenvalues =
        findings_list(tables->out, "centred_eigenvalues", "table index real imaginary");
    return arena_ok(arena, err);
}

const TokenAxis *tables_row_axis(const Tables *tables, CircuitKind kind) {
    return &tables->axes[kind == CIRCUIT_OV ? SOURCE : DESTINATION];
}

const TokenAxis *tables_column_axis(const Tables *tables, CircuitKind kind) {
    return &tables->axes[kind == CIRCUIT_QK ? SOURCE : OUTPUT];
}

void save_product(Findings *out, const char *name, Factored m) {
    if (!out->wants_tensors) return;
    size_t shape[] = {(size_t)m.left.rows, (size_t)m.right.cols};
    double *values = findings_tensor(out, name, 2, shape)->values;
    multiply(matrix_of(values, m.left.rows, m.right.cols), m.left, m.right);
}

static TokenTable table_of_circuit(const Tables *tables, const Circuit *circuit) {
    CircuitKind kind = circuit->kind;
    return (TokenTable){tables_row_axis(tables, kind), tables_column_axis(tables, kind),
                        tables->rows[kind == CIRCUIT_OV], circuit->inner,
                        &tables->columns[kind != CIRCUIT_QK]};
}

/* ---- Examining. Results go in `arena`, and the rest in `scratch`. ---- */

static void find_sizes(Arena *arena, Arena *scratch, Factored m, Spectrum *spectrum) {
    bool thin = m.left.cols < m.left.rows;
    Matrix64 values =
        matrix_clone(arena, singular_values(scratch, thin ? factored_core(scratch, m)
                                                          : factored_dense(scratch, m)));
    spectrum->n_singular = values.cols < m.left.cols ? values.cols : m.left.cols;
    spectrum->singular_values = values.data;
    double total = matrix_dot(values, values), held = 0;
    for (int i = 0; i < spectrum->n_singular; i++) {
        spectrum->rank += held < RANK_SHARE * total;
        held += values.data[i] * values.data[i];
    }
}

static bool find_spectrum(Arena *arena, Arena *scratch, const Tables *tables,
                          const Circuit *circuit, Spectrum *spectrum, Error *err) {
    int side = circuit->kind == CIRCUIT_QK ? CIRCUIT_QK : CIRCUIT_OV;
    Matrix64 values;
    if (tables->around[side].data) {
        if (!table_eigenvalues(scratch, circuit->inner, tables->around[side], &values, err))
            return false;
        /* A table over fewer tokens than its rank has no room for the rest, which are zeros. */
        if (values.rows > tables->folded.W_E.rows) values.rows = tables->folded.W_E.rows;
        spectrum->saved_eigenvalues = matrix_clone(arena, values);
        spectrum->saved_positivity = positivity(values);
    }
    if (!table_eigenvalues(scratch, circuit->inner, tables->centred_around[side], &values, err))
        return false;
    /* Centring makes one more zero. */
    values.rows = (int)fmin(values.rows, fmax(tables->n_shared[side] - 1, 0));
    spectrum->eigenvalues = matrix_clone(arena, values);
    spectrum->positivity = positivity(values);
    if (circuit->with_sizes)
        find_sizes(arena, scratch,
                   factored_between(scratch, tables->columns[CIRCUIT_QK].reduced, circuit->inner,
                                    transposed(tables->columns[side].reduced)),
                   spectrum);
    return true;
}

static bool examine(Arena *arena, Arena *scratch, const Tables *tables, Examined *examined,
                    Error *err) {
    const Circuit *circuit = &examined->circuit;
    Spectrum *spectrum = &examined->spectrum;
    *spectrum = (Spectrum){.positivity = NAN, .saved_positivity = NAN};
    if (circuit->kind == CIRCUIT_INNER) {
        find_sizes(arena, scratch, circuit->inner, spectrum);
        return factored_eigenvalues(arena, circuit->inner, &spectrum->saved_eigenvalues, err);
    }
    TokenTable table = table_of_circuit(tables, circuit);
    return survey_table(arena, &table, tables->shortlist, tables->n_top, &examined->survey, err) &&
           find_spectrum(arena, scratch, tables, circuit, spectrum, err);
}

static void examine_item(void *context, int item, int thread) {
    Work *work = context;
    Outcome *outcome = &work->outcomes[item];
    Arena scratch = {0};
    outcome->ok =
        examine(&outcome->arena, &scratch, work->tables, work->all[item], &outcome->err) &&
        arena_ok(&scratch, &outcome->err) && arena_ok(&outcome->arena, &outcome->err);
    arena_free(&scratch);
    int done = ++work->done;
    if (thread == 0 && done < work->count)
        watcher_tell(work->tables->watcher, "table", done, work->count);
}

bool tables_examine(const Tables *tables, Examined *const *all, int count, Error *err) {
    watcher_tell(tables->watcher, "table", 0, count);
    bool ok = run_work(&(Work){tables, .all = all, .count = count}, examine_item, err);
    watcher_tell(tables->watcher, "table", count, count);
    return ok;
}

/* ---- Reporting ---- */

static void add_eigenvalues(Finding *table, const char *name, Matrix64 values) {
    for (int i = 0; i < values.rows; i++)
        put_row(table, cell_text(name), cell_integer(i), cell_number(AT(values, i, 0)),
                cell_number(AT(values, i, 1)));
}

static const char *const *chosen_labels(Arena *arena, const TokenAxis *axis) {
    const char **labels = arena_new(arena, const char *, (size_t)axis->count);
    for (int i = 0; labels && i < axis->count; i++)
        labels[i] = axis_label(arena, axis, axis->tokens[i]);
    return labels;
}

static void add_map(Arena *scratch, Findings *out, const char *name, const TokenTable *table) {
    HeatMap map = {.n_rows = table->rows->count,
                   .n_columns = table->cols->count,
                   .values = factored_dense(scratch, table_chosen(scratch, table, true)).data,
                   .row_labels = chosen_labels(scratch, table->rows),
                   .column_labels = chosen_labels(scratch, table->cols),
                   .row_axis = table->rows->name,
                   .column_axis = table->cols->name,
                   .is_signed = true};
    if (!scratch->failed) findings_heat_map(out, name, NULL, &map);
}

/* `rows` is NULL for a table of one row that belongs to no token. */
static void add_entries(Arena *scratch, const Tables *tables, const char *name,
                        const TokenAxis *rows, const TokenAxis *cols, const Ranking *top) {
    for (int i = 0; i < top->count; i++)
        put_row(tables->entries, cell_text(name),
                cell_text(rows ? axis_label(scratch, rows, top->items[i].at[0]) : NULL),
                cell_text(axis_label(scratch, cols, top->items[i].at[1])),
                cell_number(top->items[i].value), cell_integer(i),
                cell_count(rows != NULL, top->items[i].at[0]), cell_integer(top->items[i].at[1]),
                cell_bool(cols == &tables->axes[OUTPUT]));
}

bool tables_report(const Tables *tables, const Examined *examined, Error *err) {
    const char *name = examined->circuit.name;
    const Spectrum *spectrum = &examined->spectrum;
    Arena scratch = {0};
    if (examined->circuit.kind == CIRCUIT_INNER) {
        save_product(tables->out, name, examined->circuit.inner);
    } else {
        TokenTable table = table_of_circuit(tables, &examined->circuit);
        if (tables->out->wants_tensors)
            save_product(tables->out, name, table_chosen(&scratch, &table, false));
        add_entries(&scratch, tables, name, table.rows, table.cols, &examined->survey.top);
        if (tables->wants_maps) add_map(&scratch, tables->out, name, &table);
    }
    add_eigenvalues(tables->eigenvalues, name, spectrum->saved_eigenvalues);
    add_eigenvalues(tables->centred_eigenvalues, name, spectrum->eigenvalues);
    for (int i = 0; i < spectrum->n_singular; i++)
        put_row(tables->singular_values, cell_text(name), cell_integer(i),
                cell_number(spectrum->singular_values[i]));
    bool ok = arena_ok(&scratch, err);
    arena_free(&scratch);
    return ok;
}

bool tables_examine_bias(const Tables *tables, int head, Survey *survey, Error *err) {
    const Projection *into = tables->folded.heads[head].into;
    const TokenAxis *sources = &tables->axes[SOURCE];
    Arena scratch = {0};
    const char *name = arena_format(&scratch, "%s.qk_bias", tables->folded.model->heads[head].name);
    Matrix64 direction = matrix_product(&scratch, into[INTO_K].W, transposed(into[INTO_Q].b));
    Matrix64 preference = matrix_new(&scratch, tables->folded.W_E.rows, 1);
    multiply_on(tables->pool, preference, tables->folded.W_E, direction);
    if (tables->out->wants_tensors) {
        double *saved =
            findings_tensor(tables->out, name, 1, &(size_t){(size_t)sources->count})->values;
        if (saved)
            matrix_copy(matrix_of(saved, sources->count, 1),
                        axis_rows(&scratch, sources, preference));
    }
    centre_rows(transposed(preference));
    *survey = (Survey){.spread = matrix_norm(preference) / sqrt(sources->size),
                       .diagonal = NAN,
                       .top = ranking_new(tables->arena, tables->n_top)};
    for (int i = 0; survey->spread > 0 && i < sources->count; i++)
        ranking_offer(&survey->top,
                      (Ranked){AT(preference, sources->tokens[i], 0), {0, sources->tokens[i]}});
    ranking_settle(&survey->top);
    add_entries(&scratch, tables, name, NULL, sources, &survey->top);
    bool ok = arena_ok(&scratch, err) && arena_ok(tables->arena, err);
    arena_free(&scratch);
    return ok;
}
