#include "analyze/circuit/catalogue.h"

#include <math.h>
#include <string.h>

#include "analyze/circuit/copying.h"
#include "analyze/measure/head_scores.h"

enum { SHOWN_VALUES = 3, SHOWN_PAIRS = 12 };
enum { NARROW = 34, WIDE = 52, WHOLE_LINE = 88 }; /* room for top entries, in bytes */

/* ---- Digests, for text alone ---- */

/* As many as fit the room, and at least one. `rows` is NULL for a table of one row. */
static const char *top_entries(Arena *arena, const TokenAxis *rows, const TokenAxis *cols,
                               const Ranking *top, size_t room) {
    Text text = text_new(arena);
    for (const Ranked *e = top->items; e < top->items + top->count; e++) {
        const char *entry =
            arena_format(arena, "%s%s%s%s %+.3g", text.size ? ", " : "",
                         rows ? axis_shown(arena, rows, e->at[0]) : "", rows ? "->" : "",
                         axis_shown(arena, cols, e->at[1]), e->value);
        if (text.size && text.size + strlen(entry) > room) break;
        text_puts(&text, entry);
    }
    return text.data;
}

static const char *entries_shown(Arena *arena, const Tables *tables, CircuitKind kind,
                                 const Examined *examined, size_t room) {
    return top_entries(arena, tables_row_axis(tables, kind), tables_column_axis(tables, kind),
                       &examined->survey.top, room);
}

static Phrase phrase_lag(int lag) {
    return lag < 0 ? phrase_format("%d ahead", -lag) : phrase_format("%d back", lag);
}

static const char *favourite_position(Arena *arena, const PositionTable *p) {
    if (isnan(p->lag_share)) return NULL;
    if (p->first_share > p->lag_share)
        return arena_format(arena, "first, %.0f%%", 100 * p->first_share);
    return arena_format(arena, "%s, %.0f%%", phrase_lag(p->lag).text, 100 * p->lag_share);
}

static const char *singular_values_shown(Arena *arena, const Spectrum *s) {
    Text text = text_new(arena);
    for (int i = 0; i < s->n_singular && i < SHOWN_VALUES; i++)
        text_printf(&text, "%s%.3g", i ? ", " : "", s->singular_values[i]);
    return text.data;
}

/* A conjugate pair is shown once. */
static const char *eigenvalues_shown(Arena *arena, Matrix64 values) {
    Text text = text_new(arena);
    for (int i = 0, shown = 0; i < values.rows && shown < SHOWN_VALUES; i++) {
        if (AT(values, i, 1) < 0) continue;
        text_printf(&text, "%s%.3g", shown++ ? ", " : "", AT(values, i, 0));
        if (AT(values, i, 1) > 0) text_printf(&text, "+-%.3gi", AT(values, i, 1));
    }
    return text.data;
}

/* Under a norm the weights may have any scale, so sizes get significant digits there. */
static Show size_show(const Tables *tables) {
    return tables->folded.model->spec.normalization == NORM_NONE ? SHOW_SHORT : SHOW_GENERAL;
}

static void digest_qk(const Catalogue *c, const Tables *tables) {
    const Column columns[] = {
        {"head", NULL, SHOW_FIXED},         {"by_position", NULL, size_show(tables)},
        {"peak", NULL, SHOW_FIXED},         {"by_token", NULL, size_show(tables)},
        {"diagonal", NULL, SHOW_PERCENT},   {"top", "top destination->source", SHOW_FIXED},
        {"b_Q", "b_Q prefers", SHOW_FIXED}, {0}};
    Finding *table =
        findings_table(tables->out, NULL, "QK: the scores that each head's weights give", columns);
    for (const HeadCircuits *h = c->heads; h < c->heads + c->n_heads; h++)
        put_row(table, cell_text(h->head->name),
                cell_number(isnan(h->positions.lag_share) ? NAN : h->positions.spread),
                cell_text(favourite_position(table->arena, &h->positions)),
                cell_number(h->qk.survey.spread), cell_number(h->qk.survey.diagonal),
                cell_text(entries_shown(table->arena, tables, CIRCUIT_QK, &h->qk, NARROW)),
                cell_text(top_entries(table->arena, NULL, &tables->axes[SOURCE], &h->bias.top, 0)));
    const ModelSpec *spec = &tables->folded.model->spec;
    findings_note(
        tables->out,
        "By position, by token and size are a table's root mean square, with each row centred. "
        "Peak is the commonest among the rows of the position table; diagonal is the share of "
        "tokens whose "
        "row peaks at that same token. "
        "Attention scores are qk / %.3g%s.",
        spec_attention_scale(spec),
        spec->normalization == NORM_NONE ? "" : ", but every table omits the norm's scale");
    if (spec_rotates(spec))
        findings_note(tables->out, "Under rotary positions qk holds at distance 0 only.");
    if (spec->smeared_keys)
        findings_note(tables->out, "Keys are smeared: qk applies to a source's own token in its "
                                   "head's own_key_share, and to the token before it in the rest.");
}

static void put_ov_row(Finding *table, const Tables *tables, const char *name, const Examined *ov) {
    put_row(table, cell_text(name), cell_number(ov->survey.spread),
            cell_number(ov->survey.diagonal), cell_number(ov->spectrum.positivity),
            cell_text(entries_shown(table->arena, tables, CIRCUIT_OV, ov, WIDE)));
}

static void digest_ov(const Catalogue *c, const Tables *tables) {
    const Column columns[] = {{"head", NULL, SHOW_FIXED},
                              {"size", NULL, size_show(tables)},
                              {"diagonal", NULL, SHOW_PERCENT},
                              {"copying", NULL, SHOW_SHORT},
                              {"top", "top source->output", SHOW_FIXED},
                              {0}};
    Finding *table = findings_table(tables->out, NULL,
                                    "OV: what attending to a source adds to the logits", columns);
    for (int h = 0; h < c->n_heads; h++)
        put_ov_row(table, tables, c->heads[h].head->name, &c->heads[h].ov);
    for (const GroupCircuits *g = c->groups; g < c->groups + c->n_groups; g++)
        put_ov_row(table, tables, arena_format(table->arena, "%s summed", g->name), &g->ov);
    note_copied_tokens(tables->arena, tables->folded.model, tables->out);
}

static void digest_spectra(const Catalogue *c, const Tables *tables) {
    static const Column COLUMNS[] = {{"head", NULL, SHOW_FIXED},
                                     {"qk_rank", NULL, SHOW_FIXED},
                                     {"qk", "singular values", SHOW_FIXED},
                                     {"ov_rank", NULL, SHOW_FIXED},
                                     {"ov", "singular values", SHOW_FIXED},
                                     {"eigenvalues", "eigenvalues of centred ov", SHOW_FIXED},
                                     {0}};
    Finding *table = findings_table(tables->out, NULL, "Spectra, largest values first", COLUMNS);
    for (const HeadCircuits *h = c->heads; h < c->heads + c->n_heads; h++)
        put_row(table, cell_text(h->head->name), cell_integer(h->qk.spectrum.rank),
                cell_text(singular_values_shown(table->arena, &h->qk.spectrum)),
                cell_integer(h->ov.spectrum.rank),
                cell_text(singular_values_shown(table->arena, &h->ov.spectrum)),
                cell_text(eigenvalues_shown(table->arena, h->ov.spectrum.eigenvalues)));
    findings_note(tables->out,
                  "Rank counts the singular values that hold %g%% of the squared norm.",
                  100 * RANK_SHARE);
}

static void digest_direct(const Examined *direct, const Tables *tables) {
    const Column columns[] = {
        {"size", NULL, size_show(tables)}, {"top", "top bigrams, token->output", SHOW_FIXED}, {0}};
    Finding *table =
        findings_table(tables->out, NULL, "The direct path: what a token predicts alone", columns);
    put_row(table, cell_number(direct->survey.spread),
            cell_text(entries_shown(table->arena, tables, CIRCUIT_DIRECT, direct, WHOLE_LINE)));
}

/* ---- Tables for programs ---- */

static void list_heads(const Catalogue *c, Findings *out) {
    Finding *table =
        findings_list(out, "heads",
                      "name qk_size qk_diagonal qk_rank qk_bias_size own_key_share position_size "
                      "position_lag position_lag_share position_first_share ov_size ov_diagonal "
                      "ov_rank copying_score");
    for (const HeadCircuits *h = c->heads; h < c->heads + c->n_heads; h++) {
        const PositionTable *p = &h->positions;
        put_row(table, cell_text(h->head->name), cell_number(h->qk.survey.spread),
                cell_number(h->qk.survey.diagonal), cell_integer(h->qk.spectrum.rank),
                cell_number(h->bias.spread), cell_number(head_own_key_share(h->head)),
                cell_number(p->spread), cell_count(!isnan(p->lag_share), p->lag),
                cell_number(p->lag_share), cell_number(p->first_share),
                cell_number(h->ov.survey.spread), cell_number(h->ov.survey.diagonal),
                cell_integer(h->ov.spectrum.rank), cell_number(h->ov.spectrum.positivity));
    }
}

static void list_groups(const Catalogue *c, Findings *out) {
    Finding *table = findings_list(out, "groups", "name ov_size ov_diagonal ov_rank copying_score");
    for (const GroupCircuits *g = c->groups; g < c->groups + c->n_groups; g++)
        put_row(table, cell_text(g->name), cell_number(g->ov.survey.spread),
                cell_number(g->ov.survey.diagonal), cell_integer(g->ov.spectrum.rank),
                cell_number(g->ov.spectrum.positivity));
}

/* Strongest first, so that the text can stop early. */
static void list_pairs(const Catalogue *c, const Tables *tables) {
    const Column columns[] = {{"head", NULL, SHOW_FIXED},
                              {"through", NULL, SHOW_FIXED},
                              {"qk_size", "size", size_show(tables)},
                              {"qk_diagonal", "diagonal", SHOW_PERCENT},
                              {"qk_positivity", NULL, SHOW_HIDDEN},
                              {"", "top destination->source", SHOW_FIXED},
                              {"ov_size", "ov size", size_show(tables)},
                              {"ov_diagonal", NULL, SHOW_HIDDEN},
                              {"copying_score", "copying", SHOW_SHORT},
                              {0}};
    const char *title = "Composed: a later head on what an earlier head moved";
    Finding *table = findings_table(tables->out, "composed", c->n_pairs ? title : NULL, columns);
    table->text_rows = SHOWN_PAIRS;
    Ranking order = ranking_new(table->arena, c->n_pairs);
    for (int i = 0; i < c->n_pairs; i++)
        ranking_offer(&order, (Ranked){c->pairs[i].qk.survey.spread, {i}});
    ranking_settle(&order);
    for (int i = 0; i < order.count; i++) {
        const PairCircuits *p = &c->pairs[order.items[i].at[0]];
        put_row(table, cell_text(p->reader->head->name), cell_text(p->writer->name),
                cell_number(p->qk.survey.spread), cell_number(p->qk.survey.diagonal),
                cell_number(p->qk.spectrum.positivity),
                cell_text(entries_shown(table->arena, tables, CIRCUIT_QK, &p->qk, NARROW)),
                cell_number(p->ov.survey.spread), cell_number(p->ov.survey.diagonal),
                cell_number(p->ov.spectrum.positivity));
    }
    if (c->n_pairs)
        findings_note(tables->out,
                      "Here the source is the token that the earlier head attended to.");
}

void catalogue_describe(const Catalogue *c, const Tables *tables) {
    list_heads(c, tables->out);
    list_groups(c, tables->out);
    findings_number(tables->out, "direct_size", NULL, c->direct.survey.spread, SHOW_FIXED);
    if (c->n_heads) digest_qk(c, tables);
    if (c->n_heads) digest_ov(c, tables);
    list_pairs(c, tables);
    if (c->n_heads) digest_spectra(c, tables);
    digest_direct(&c->direct, tables);
}

/* ---- Sentences ---- */

static bool peaks_at_one_lag(const HeadCircuits *h, const Model *model) {
    return model->spec.n_ctx > PLAIN_ROWS && h->positions.lag_share >= PLAIN_SHARE &&
           h->positions.spread > h->qk.survey.spread;
}

/* The table leaves out the tokens and the earlier heads, which may well outweigh it. So only
 * `attention`, measured at that distance, can say where the head looks. */
static void conclude_head(const HeadCircuits *h, Estimate attention, const Data *data,
                          Findings *out) {
    const PositionTable *p = &h->positions;
    const char *peak = arena_format(out->arena, "%s's position table peaks %s (%.0f%% of its rows)",
                                    h->head->name, phrase_lag(p->lag).text, 100 * p->lag_share);
    Judgement looks = judge_above_among(attention, LOOKS_BACK, (double)data->n_rows);
    if (!(attention.rows > 0))
        findings_say(out, "%s; it takes data%s to show whether attention follows.", peak,
                     data->n_rows ? " with positions that far in" : "");
    else if (is_yes(looks))
        findings_say(out, "%s, and on this data the head looks there (%.2f of its attention).",
                     peak, attention.mean);
    else if (looks.evidence == EVIDENCE_NO)
        findings_say(out,
                     "%s, but on this data only %.2f of the head's attention goes there; to "
                     "look there takes %g.",
                     peak, attention.mean, LOOKS_BACK);
    else
        findings_say(out,
                     "%s, and on this data %.2f of the head's attention goes there. To look "
                     "there takes %g: %s.",
                     peak, attention.mean, LOOKS_BACK, too_little_evidence(looks).text);
}

static void conclude_pair(const PairCircuits *p, Findings *out) {
    const HeadCircuits *h = p->reader;
    if (!(p->qk.survey.diagonal >= PLAIN_SHARE) || p->qk.survey.spread < h->qk.survey.spread)
        return;
    double copying = h->ov.spectrum.positivity;
    findings_say(
        out, "%s's qk through %s peaks at the destination's own token (%.0f%% of its rows)%s.",
        h->head->name, p->writer->name, 100 * p->qk.survey.diagonal,
        copying >= COPIES ? arena_format(out->arena, ", and its ov copies (%.2f)", copying) : "");
}

bool catalogue_conclude(const Catalogue *c, const Tables *tables, const Subject *subject,
                        Error *err) {
    const Model *model = &subject->model;
    int *lags = arena_new(tables->arena, int, (size_t)model->total_heads);
    Estimate *attention = arena_new(tables->arena, Estimate, (size_t)model->total_heads);
    if (!arena_ok(tables->arena, err)) return false;
    bool any = false;
    for (const HeadCircuits *h = c->heads; h < c->heads + c->n_heads; h++) {
        lags[h->head - model->heads] = h->positions.lag;
        any |= peaks_at_one_lag(h, model);
    }
    if (any && subject->data.n_rows && !lag_attention_measure(subject, lags, attention, err))
        return false;
    for (const HeadCircuits *h = c->heads; h < c->heads + c->n_heads; h++)
        if (peaks_at_one_lag(h, model))
            conclude_head(h, attention[h->head - model->heads], &subject->data, tables->out);
    for (int i = 0; i < c->n_pairs && tables->axes[DESTINATION].count >= PLAIN_ROWS; i++)
        conclude_pair(&c->pairs[i], tables->out);
    return true;
}
