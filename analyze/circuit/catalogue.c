#include "analyze/circuit/catalogue.h"

#include <math.h>
#include <string.h>

#include "analyze/linalg/triangular.h"

static const char *part_name(const Tables *tables, const char *owner, const char *part) {
    return arena_format(tables->arena, "%s.%s", owner, part);
}

static void save_number(const Tables *tables, const char *owner, const char *part, double x) {
    Array *saved = findings_tensor(tables->out, part_name(tables, owner, part), 0, NULL);
    if (saved->values) *saved->values = x;
}

static Examined to_examine(const Tables *tables, const char *owner, const char *part,
                           CircuitKind kind, Factored inner, bool with_sizes) {
    return (Examined){.circuit = {part_name(tables, owner, part), kind, inner, with_sizes}};
}

static bool report_ov(const Tables *tables, const char *owner, const Examined *ov, Error *err) {
    if (!tables_report(tables, ov, err)) return false;
    if (!tables->out->wants_tensors) return true;
    if (tables->around[CIRCUIT_OV].data)
        save_number(tables, owner, "copying_score", ov->spectrum.saved_positivity);
    if (ov->spectrum.eigenvalues.rows)
        save_number(tables, owner, "centred_copying_score", ov->spectrum.positivity);
    return true;
}

/* ---- Positions ---- */

static void save_position_tables(Arena *scratch, const Tables *tables, int h) {
    const Folded *folded = &tables->folded;
    const TokenAxis *axes = tables->axes;
    const Projection *into = folded->heads[h].into;
    const Head *head = &folded->model->heads[h];
    Matrix64 destinations = axis_rows(scratch, &axes[DESTINATION], folded->W_E);
    Matrix64 sources = axis_rows(scratch, &axes[SOURCE], folded->W_E);
    Matrix64 W_U = transposed(axis_rows(scratch, &axes[OUTPUT], transposed(folded->W_U)));
    Matrix64 q = matrix_product(scratch, destinations, into[INTO_Q].W);
    Matrix64 k = transposed(matrix_product(scratch, sources, into[INTO_K].W));
    Matrix64 q_at = into[INTO_Q].positions, k_at = transposed(into[INTO_K].positions);
    Matrix64 k_back = transposed(matrix_of(head->W_rel, folded->model->spec.n_ctx, q.cols));
    const struct {
        const char *part;
        Factored table;
    } saved[] = {
        {"qk_positions", {q_at, k_at}},
        {"qk_token_position", {q, k_at}},
        {"qk_position_token", {q_at, k}},
        {"qk_token_distance", {q, k_back}},
        {"ov_positions",
         {into[INTO_V].positions, matrix_product(scratch, folded->heads[h].W_O, W_U)}},
    };
    for (size_t i = 0; i < COUNT_OF(saved); i++)
        if (saved[i].table.left.data && saved[i].table.right.data)
            save_product(tables->out, part_name(tables, head->name, saved[i].part), saved[i].table);
}

static void map_positions(Arena *scratch, const Tables *tables, const char *owner,
                          Matrix64 scores) {
    int side = scores.rows < MAX_MAP_SIDE ? scores.rows : MAX_MAP_SIDE;
    HeatMap map = {.n_rows = side,
                   .n_columns = side,
                   .values = matrix_clone(scratch, matrix_block(scores, 0, 0, side, side)).data,
                   .row_axis = "destination position",
                   .column_axis = "source position",
                   .is_signed = true};
    if (map.values)
        findings_heat_map(tables->out, part_name(tables, owner, "positions"), NULL, &map);
}

static bool examine_positions(const Tables *tables, int h, PositionTable *table, Error *err) {
    Arena scratch = {0};
    bool ok = position_table(&scratch, &tables->folded, h, table, err);
    if (ok && tables->wants_maps && !isnan(table->lag_share))
        map_positions(&scratch, tables, tables->folded.model->heads[h].name, table->scores);
    if (ok && tables->out->wants_tensors) save_position_tables(&scratch, tables, h);
    ok = ok && arena_ok(&scratch, err);
    table->scores = (Matrix64){0};
    arena_free(&scratch);
    return ok;
}

/* ---- Heads, alone and in pairs ---- */

static HeadCircuits list_head(const Tables *tables, int h) {
    const Head *head = &tables->folded.model->heads[h];
    Factored W_QK = head_qk(&tables->folded.heads[h]), W_OV = head_ov(&tables->folded.heads[h]);
    return (HeadCircuits){.head = head,
                          .qk = to_examine(tables, head->name, "qk", CIRCUIT_QK, W_QK, true),
                          .ov = to_examine(tables, head->name, "ov", CIRCUIT_OV, W_OV, true),
                          .W_QK = to_examine(tables, head->name, "W_QK", CIRCUIT_INNER, W_QK, true),
                          .W_OV =
                              to_examine(tables, head->name, "W_OV", CIRCUIT_INNER, W_OV, true)};
}

static bool report_head(const Tables *tables, HeadCircuits *found, Error *err) {
    int h = (int)(found->head - tables->folded.model->heads);
    return tables_report(tables, &found->W_QK, err) && tables_report(tables, &found->W_OV, err) &&
           tables_report(tables, &found->qk, err) &&
           tables_examine_bias(tables, h, &found->bias, err) &&
           examine_positions(tables, h, &found->positions, err) &&
           report_ov(tables, found->head->name, &found->ov, err);
}

static const char *pair_name(const Tables *tables, const PairCircuits *pair) {
    return arena_format(tables->arena, "%s>%s", pair->writer->name, pair->reader->head->name);
}

static PairCircuits list_pair(const Tables *tables, const HeadCircuits *reader, int writer) {
    const Head *heads = tables->folded.model->heads;
    const FoldedHead *early = &tables->folded.heads[writer];
    const FoldedHead *late = &tables->folded.heads[reader->head - heads];
    PairCircuits pair = {.reader = reader, .writer = &heads[writer]};
    const char *name = pair_name(tables, &pair);
    pair.qk = to_examine(tables, name, "qk", CIRCUIT_QK,
                         composed_circuit(tables->arena, early, late, INTO_K), false);
    pair.ov = to_examine(tables, name, "ov", CIRCUIT_OV,
                         composed_circuit(tables->arena, early, late, INTO_V), false);
    return pair;
}

/* What is left of W_E W, for a head's queries or values, when only norms matter. */
static Matrix64 through_tokens(const Tables *tables, int h, int into) {
    return triangular_factor(tables->arena,
                             matrix_product(tables->arena, tables->columns[CIRCUIT_QK].reduced,
                                            tables->folded.heads[h].into[into].W));
}

/* The norm of a composed qk, W_E W_Q (W_E W_V' W_O' W_K)^T, from through_tokens. */
static double composed_norm(const Tables *tables, int writer, int reader, Matrix64 values,
                            Matrix64 queries) {
    Arena scratch = {0};
    const FoldedHead *heads = tables->folded.heads;
    Factored passed = {heads[writer].W_O, heads[reader].into[INTO_K].W};
    Matrix64 keys = matrix_product(&scratch, values, factored_dense(&scratch, passed));
    double norm = matrix_norm(matrix_product(&scratch, queries, transposed(keys)));
    tables->arena->failed |= scratch.failed;
    arena_free(&scratch);
    return norm;
}

static bool list_pairs(const Tables *tables, Catalogue *catalogue, Error *err) {
    const Head *heads = tables->folded.model->heads;
    Ranking largest = ranking_new(tables->arena, tables->most_pairs);
    catalogue->pairs = arena_new(tables->arena, PairCircuits, (size_t)tables->most_pairs);
    const ModelSpec *spec = &tables->folded.model->spec;
    int n_writers = spec->n_layers > 0 ? (spec->n_layers - 1) * spec->n_heads : 0;
    Matrix64 *values = arena_new(tables->arena, Matrix64, (size_t)n_writers);
    for (int h = 0; values && h < n_writers; h++) values[h] = through_tokens(tables, h, INTO_V);
    for (int i = 0; values && i < catalogue->n_heads; i++) {
        int reader = (int)(catalogue->heads[i].head - heads);
        Matrix64 queries = through_tokens(tables, reader, INTO_Q);
        for (int w = 0; heads[w].layer < heads[reader].layer; w++)
            ranking_offer(&largest,
                          (Ranked){composed_norm(tables, w, reader, values[w], queries), {i, w}});
    }
    ranking_settle(&largest);
    if (!arena_ok(tables->arena, err)) return false;
    for (const Ranked *next = largest.items; next < largest.items + largest.count; next++)
        catalogue->pairs[catalogue->n_pairs++] =
            list_pair(tables, &catalogue->heads[next->at[0]], next->at[1]);
    return arena_ok(tables->arena, err);
}

/* ---- Sums of heads ---- */

/* A sum is the heads' factors side by side, unless those are wider than W_OV itself. */
static Factored summed_ov(Arena *arena, const Folded *folded, const bool *members, int count) {
    int width = folded->model->spec.d_model, rank = folded->model->spec.d_head, at = 0;
    Factored sum = {matrix_new(arena, width, count * rank), matrix_new(arena, count * rank, width)};
    for (int h = 0; !arena->failed && h < folded->model->total_heads; h++) {
        if (!members[h]) continue;
        matrix_copy(matrix_cols(sum.left, at, rank), folded->heads[h].into[INTO_V].W);
        matrix_copy(matrix_rows(sum.right, at, rank), folded->heads[h].W_O);
        at += rank;
    }
    return at > width ? (Factored){factored_dense(arena, sum), matrix_identity(arena, width)} : sum;
}

/* A whole layer is named "L1", and any other group "L0H0+L1H1". */
static bool list_group(const Tables *tables, const char *list, Catalogue *catalogue, Error *err) {
    Arena *arena = tables->arena;
    const Model *model = tables->folded.model;
    bool *members = arena_new(arena, bool, (size_t)model->total_heads);
    if (!arena_ok(arena, err)) return false;
    if (!model_choose_heads(model, list, members, err))
        return error_in(err, "the sum of %s: ", list);
    Text names = text_new(arena);
    int count = 0, first = 0, last = 0;
    for (int h = 0; h < model->total_heads; h++) {
        if (!members[h]) continue;
        text_printf(&names, "%s%s", count ? "+" : "", model->heads[h].name);
        if (count++ == 0) first = h;
        last = h;
    }
    if (count < 2) return bad_input(err, "the sum of %s: name at least two heads", list);
    int layer = model->heads[first].layer;
    bool is_layer = count == model->spec.n_heads && layer == model->heads[last].layer;
    GroupCircuits *group = &catalogue->groups[catalogue->n_groups];
    group->name = is_layer ? arena_format(arena, "L%d", layer) : text_string(&names);
    for (const GroupCircuits *other = catalogue->groups; other < group; other++)
        if (strcmp(other->name, group->name) == 0) return true;
    catalogue->n_groups++;
    Factored sum = summed_ov(arena, &tables->folded, members, count);
    group->ov = to_examine(tables, group->name, "ov", CIRCUIT_OV, sum, true);
    return arena_ok(arena, err);
}

/* ---- All of them ---- */

static bool examine_all(const Tables *tables, Catalogue *c, Error *err) {
    size_t room = 1 + (size_t)c->n_groups + 4 * (size_t)c->n_heads + 2 * (size_t)c->n_pairs;
    Examined **all = arena_new(tables->arena, Examined *, room), **next = all;
    if (!arena_ok(tables->arena, err)) return false;
    *next++ = &c->direct;
    for (int g = 0; g < c->n_groups; g++) *next++ = &c->groups[g].ov;
    for (HeadCircuits *h = c->heads; h < c->heads + c->n_heads; h++) {
        *next++ = &h->qk;
        *next++ = &h->W_QK;
        *next++ = &h->ov;
        *next++ = &h->W_OV;
    }
    for (PairCircuits *p = c->pairs; p < c->pairs + c->n_pairs; p++) {
        *next++ = &p->qk;
        *next++ = &p->ov;
    }
    return tables_examine(tables, all, (int)room, err);
}

static bool report_all(const Tables *tables, Catalogue *c, Error *err) {
    bool ok = true;
    for (int g = 0; ok && g < c->n_groups; g++)
        ok = report_ov(tables, c->groups[g].name, &c->groups[g].ov, err);
    for (int h = 0; ok && h < c->n_heads; h++) ok = report_head(tables, &c->heads[h], err);
    for (const PairCircuits *p = c->pairs; ok && p < c->pairs + c->n_pairs; p++)
        ok = tables_report(tables, &p->qk, err) &&
             report_ov(tables, pair_name(tables, p), &p->ov, err);
    return ok && tables_report(tables, &c->direct, err) && arena_ok(tables->arena, err);
}

bool catalogue_examine(const Tables *tables, const bool *chosen, StringList sums,
                       Catalogue *catalogue, Error *err) {
    Arena *arena = tables->arena;
    const Model *model = tables->folded.model;
    *catalogue = (Catalogue){.heads = arena_new(arena, HeadCircuits, (size_t)model->total_heads),
                             .groups = arena_new(arena, GroupCircuits, sums.count)};
    Matrix64 unchanged = matrix_identity(arena, model->spec.d_model);
    if (!arena_ok(arena, err)) return false;
    for (size_t i = 0; i < sums.count; i++)
        if (!list_group(tables, sums.items[i], catalogue, err)) return false;
    for (int h = 0; h < model->total_heads; h++)
        if (chosen[h]) catalogue->heads[catalogue->n_heads++] = list_head(tables, h);
    catalogue->direct.circuit = (Circuit){"direct", CIRCUIT_DIRECT, {unchanged, unchanged}, true};
    return list_pairs(tables, catalogue, err) &&
           (tables->only_maps || examine_all(tables, catalogue, err)) &&
           report_all(tables, catalogue, err);
}
