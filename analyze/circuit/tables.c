#include "analyze/circuit/tables.h"

#include <math.h>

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

bool tables_prepare(Tables *tables, Error *err) {
    Arena *arena = tables->arena;
    Matrix64 W_E = tables->folded.W_E, W_U = tables->folded.W_U;
    tables->reduced[CIRCUIT_QK] = triangular_factor(arena, W_E);
    tables->reduced[CIRCUIT_OV] = triangular_factor(arena, transposed(W_U));
    tables->around[CIRCUIT_QK] = matrix_product(arena, transposed(W_E), W_E);
    if (W_U.cols == W_E.rows) tables->around[CIRCUIT_OV] = matrix_product(arena, W_U, W_E);
    tables->centred_around[CIRCUIT_QK] = token_gram(arena, &tables->folded);
    tables->centred_around[CIRCUIT_OV] =
        output_gram(arena, &tables->folded, &tables->n_shared[CIRCUIT_OV]);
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

/* ---- Spectra ---- */

static bool add_singular_values(Arena *scratch, const Tables *tables, const char *name, Factored m,
                                Spectrum *spectrum, Error *err) {
    Svd s;
    if (!svd(scratch, factored_core(scratch, m), &s, err)) return false;
    spectrum->n_singular = s.count;
    spectrum->singular_values = matrix_clone(tables->arena, matrix_of(s.values, 1, s.count)).data;
    double total = pow(matrix_norm(matrix_of(s.values, 1, s.count)), 2), held = 0;
    for (int i = 0; i < s.count; i++) {
        spectrum->rank += held < RANK_SHARE * total;
        held += s.values[i] * s.values[i];
        put_row(tables->singular_values, cell_text(name), cell_integer(i),
                cell_number(s.values[i]));
    }
    return arena_ok(tables->arena, err);
}

static void add_eigenvalues(Finding *table, const char *name, Matrix64 values) {
    for (int i = 0; i < values.rows; i++)
        put_row(table, cell_text(name), cell_integer(i), cell_number(AT(values, i, 0)),
                cell_number(AT(values, i, 1)));
}

static bool add_spectrum(Arena *scratch, const Tables *tables, const Circuit *circuit,
                         Spectrum *spectrum, Error *err) {
    int side = circuit->kind == CIRCUIT_QK ? CIRCUIT_QK : CIRCUIT_OV;
    *spectrum = (Spectrum){.saved_positivity = NAN};
    Matrix64 values;
    if (tables->around[side].data) {
        if (!table_eigenvalues(scratch, circuit->inner, tables->around[side], &values, err))
            return false;
        /* A table over fewer tokens than its rank has no room for the rest, which are zeros. */
        if (values.rows > tables->folded.W_E.rows) values.rows = tables->folded.W_E.rows;
        add_eigenvalues(tables->eigenvalues, circuit->name, values);
        spectrum->saved_positivity = positivity(values);
    }
    if (!table_eigenvalues(scratch, circuit->inner, tables->centred_around[side], &values, err))
        return false;
    /* Centring makes one more zero. */
    values.rows = (int)fmin(values.rows, fmax(tables->n_shared[side] - 1, 0));
    add_eigenvalues(tables->centred_eigenvalues, circuit->name, values);
    spectrum->eigenvalues = matrix_clone(tables->arena, values);
    spectrum->positivity = positivity(values);
    if (!circuit->with_sizes) return true;
    Factored small = factored_between(scratch, tables->reduced[CIRCUIT_QK], circuit->inner,
                                      transposed(tables->reduced[side]));
    return add_singular_values(scratch, tables, circuit->name, small, spectrum, err);
}

bool tables_examine_inner(const Tables *tables, const char *name, Factored inner, Error *err) {
    Arena scratch = {0};
    Spectrum spectrum = {0};
    bool ok = add_singular_values(&scratch, tables, name, inner, &spectrum, err) &&
              factored_eigenvalues(&scratch, inner, &spectrum.eigenvalues, err);
    if (ok) add_eigenvalues(tables->eigenvalues, name, spectrum.eigenvalues);
    save_product(tables->out, name, inner);
    arena_free(&scratch);
    return ok;
}

/* ---- Entries ---- */

static const char *const *chosen_labels(Arena *arena, const TokenAxis *axis) {
    const char **labels = arena_new(arena, const char *, (size_t)axis->count);
    for (int i = 0; labels && i < axis->count; i++)
        labels[i] = axis_label(arena, axis, axis->tokens[i]);
    return labels;
}

static void add_map(Arena *scratch, Findings *out, const char *name, const TokenTable *table) {
    HeatMap map = {.n_rows = table->rows->count,
                   .n_columns = table->cols->count,
                   .values = factored_dense(scratch, table_chosen(scratch, table)).data,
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

static bool examine(Arena *scratch, const Tables *tables, const Circuit *circuit,
                    Examined *examined, Error *err) {
    const Folded *folded = &tables->folded;
    TokenTable table = {.rows = tables_row_axis(tables, circuit->kind),
                        .cols = tables_column_axis(tables, circuit->kind)};
    table.factors =
        factored_between(scratch, axis_rows(scratch, table.rows, folded->W_E), circuit->inner,
                         circuit->kind == CIRCUIT_QK ? transposed(folded->W_E) : folded->W_U);
    if (!arena_ok(scratch, err)) return false;
    if (tables->out->wants_tensors)
        save_product(tables->out, circuit->name, table_chosen(scratch, &table));
    if (!survey_table(tables->arena, &table, tables->shortlist, tables->n_top, &examined->survey,
                      err))
        return false;
    add_entries(scratch, tables, circuit->name, table.rows, table.cols, &examined->survey.top);
    if (tables->wants_maps) add_map(scratch, tables->out, circuit->name, &table);
    return add_spectrum(scratch, tables, circuit, &examined->spectrum, err) &&
           arena_ok(scratch, err) && arena_ok(tables->arena, err);
}

bool tables_examine(const Tables *tables, const Circuit *circuit, Examined *examined, Error *err) {
    Arena scratch = {0};
    bool ok = examine(&scratch, tables, circuit, examined, err);
    arena_free(&scratch);
    return ok;
}

bool tables_examine_bias(const Tables *tables, int head, Survey *survey, Error *err) {
    const Projection *into = tables->folded.heads[head].into;
    const TokenAxis *sources = &tables->axes[SOURCE];
    Arena scratch = {0};
    const char *name = arena_format(&scratch, "%s.qk_bias", tables->folded.model->heads[head].name);
    Matrix64 direction = matrix_product(&scratch, into[INTO_K].W, transposed(into[INTO_Q].b));
    Matrix64 preference = matrix_product(&scratch, tables->folded.W_E, direction);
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
