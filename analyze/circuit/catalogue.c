#include "analyze/circuit/catalogue.h"

#include <math.h>
#include <string.h>

static const char *part_name(const Tables *tables, const char *owner, const char *part) {
    return arena_format(tables->arena, "%s.%s", owner, part);
}

static void save_number(const Tables *tables, const char *owner, const char *part, double x) {
    Array *saved = findings_tensor(tables->out, part_name(tables, owner, part), 0, NULL);
    if (saved->values) *saved->values = x;
}

static bool examine_ov(const Tables *tables, const char *owner, Factored inner, bool with_sizes,
                       Examined *ov, Error *err) {
    Circuit circuit = {part_name(tables, owner, "ov"), CIRCUIT_OV, inner, with_sizes};
    if (!tables_examine(tables, &circuit, ov, err)) return false;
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

static bool examine_head(const Tables *tables, int h, Catalogue *catalogue, Error *err) {
    const Head *heads = tables->folded.model->heads;
    const char *name = heads[h].name;
    Factored W_QK = head_qk(&tables->folded.heads[h]), W_OV = head_ov(&tables->folded.heads[h]);
    Circuit qk = {part_name(tables, name, "qk"), CIRCUIT_QK, W_QK, true};
    HeadCircuits *found = &catalogue->heads[catalogue->n_heads++];
    found->head = &heads[h];
    return tables_examine_inner(tables, part_name(tables, name, "W_QK"), W_QK, err) &&
           tables_examine_inner(tables, part_name(tables, name, "W_OV"), W_OV, err) &&
           tables_examine(tables, &qk, &found->qk, err) &&
           tables_examine_bias(tables, h, &found->bias, err) &&
           examine_positions(tables, h, &found->positions, err) &&
           examine_ov(tables, name, W_OV, true, &found->ov, err);
}

static bool examine_pair(const Tables *tables, PairCircuits *pair, Error *err) {
    Arena scratch = {0};
    const Head *heads = tables->folded.model->heads, *reader = pair->reader->head;
    const FoldedHead *early = &tables->folded.heads[pair->writer - heads];
    const FoldedHead *late = &tables->folded.heads[reader - heads];
    const char *name = arena_format(&scratch, "%s>%s", pair->writer->name, reader->name);
    Circuit qk = {part_name(tables, name, "qk"), CIRCUIT_QK,
                  composed_circuit(&scratch, early, late, INTO_K), false};
    Factored ov = composed_circuit(&scratch, early, late, INTO_V);
    bool ok = arena_ok(&scratch, err) && tables_examine(tables, &qk, &pair->qk, err) &&
              examine_ov(tables, name, ov, false, &pair->ov, err);
    arena_free(&scratch);
    return ok;
}

/* The norm of a composed qk, which needs no work over the vocabulary. */
static double composed_norm(const Tables *tables, int writer, int reader) {
    Arena scratch = {0};
    const FoldedHead *heads = tables->folded.heads;
    Matrix64 tokens = tables->reduced[CIRCUIT_QK];
    Factored inner = composed_circuit(&scratch, &heads[writer], &heads[reader], INTO_K);
    double norm = matrix_norm(
        factored_dense(&scratch, factored_between(&scratch, tokens, inner, transposed(tokens))));
    tables->arena->failed |= scratch.failed;
    arena_free(&scratch);
    return norm;
}

static bool examine_pairs(const Tables *tables, Catalogue *catalogue, Error *err) {
    const Head *heads = tables->folded.model->heads;
    Ranking largest = ranking_new(tables->arena, tables->most_pairs);
    catalogue->pairs = arena_new(tables->arena, PairCircuits, (size_t)tables->most_pairs);
    for (int i = 0; i < catalogue->n_heads; i++) {
        int reader = (int)(catalogue->heads[i].head - heads);
        for (int writer = 0; heads[writer].layer < heads[reader].layer; writer++)
            ranking_offer(&largest, (Ranked){composed_norm(tables, writer, reader), {i, writer}});
    }
    ranking_settle(&largest);
    if (!arena_ok(tables->arena, err)) return false;
    for (const Ranked *next = largest.items; next < largest.items + largest.count; next++) {
        PairCircuits *pair = &catalogue->pairs[catalogue->n_pairs++];
        *pair =
            (PairCircuits){.reader = &catalogue->heads[next->at[0]], .writer = &heads[next->at[1]]};
        if (!examine_pair(tables, pair, err)) return false;
    }
    return true;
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
static bool examine_group(const Tables *tables, const char *list, Catalogue *catalogue,
                          Error *err) {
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
    return arena_ok(arena, err) && examine_ov(tables, group->name, sum, true, &group->ov, err);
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
        if (!examine_group(tables, sums.items[i], catalogue, err)) return false;
    for (int h = 0; h < model->total_heads; h++)
        if (chosen[h] && !examine_head(tables, h, catalogue, err)) return false;
    Circuit direct = {"direct", CIRCUIT_DIRECT, {unchanged, unchanged}, true};
    return examine_pairs(tables, catalogue, err) &&
           tables_examine(tables, &direct, &catalogue->direct, err);
}
