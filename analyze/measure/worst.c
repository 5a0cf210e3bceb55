#include "analyze/measure/worst.h"

#include <math.h>

#include "common/base/text.h"
#include "common/format/utf8.h"

enum { CONTEXT_SHOWN = 8 };

typedef struct Miss {
    bool found;
    int64_t row;
    int position, predicted;
    double loss, divergence, predicted_loss;
} Miss;

Worst worst_new(Arena *arena, const Subject *subject, int most) {
    size_t room = (size_t)pool_threads(subject->pool) * ((size_t)most + 1);
    return (Worst){subject, most, arena_new(arena, Miss, room)};
}

static double badness(const Miss *miss) {
    return isnan(miss->divergence) ? miss->loss : miss->divergence;
}

/* A total order, so that the result does not depend on which thread saw which row. */
static bool is_worse(const Miss *a, const Miss *b) {
    if (!a->found || !b->found) return a->found;
    if (badness(a) != badness(b)) return badness(a) > badness(b);
    return a->row != b->row ? a->row < b->row : a->position < b->position;
}

static void insert(Miss *list, int most, Miss miss) {
    int place = most;
    for (; place > 0 && is_worse(&miss, &list[place - 1]); place--) list[place] = list[place - 1];
    list[place] = miss;
}

/* KL(true || model), where log_total is the log of the softmax's denominator. */
static double divergence(const double *true_probs, int n, const double *logits, double log_total) {
    double sum = 0;
    for (int o = 0; o < n; o++)
        if (true_probs[o] > 0) sum += true_probs[o] * (log(true_probs[o]) + log_total - logits[o]);
    return sum;
}

void worst_offer(const Worst *worst, const Visit *visit, int position, Prediction made) {
    if (worst->most == 0) return;
    const Sequence *row = &visit->row->sequence;
    int n_true = worst->subject->data.d_vocab_out;
    const double *logits = readout_at(visit->readout, position);
    double log_total = made.loss + logits[row->targets[position]];
    Miss miss = {.found = true,
                 .row = visit->index,
                 .position = position,
                 .predicted = made.best,
                 .loss = made.loss,
                 .divergence = NAN};
    miss.predicted_loss = log_total - logits[miss.predicted];
    if (row->true_probs)
        miss.divergence = divergence(row->true_probs + (size_t)position * (size_t)n_true, n_true,
                                     logits, log_total);
    insert(worst->lists + (size_t)visit->thread * ((size_t)worst->most + 1), worst->most, miss);
}

void put_context(Finding *table, const Model *model, const Sequence *row, int position, int most) {
    Arena *arena = table->arena;
    int first = position < most ? 0 : position + 1 - most;
    Text context = text_new(arena), shown = text_new(arena);
    for (int i = first; i <= position; i++) {
        const char *name = model_token_name(arena, model, row->tokens[i]);
        const char *before = i == 0 ? "" : i == first ? "... " : " ";
        text_printf(&context, "%s%s", before, name);
        text_printf(&shown, "%s%s", before, string_visible(arena, name));
    }
    for (int i = position + 1; model_sees_future(model) && i < row->length && i <= position + most;
         i++)
        text_printf(&shown, "%s %s%s", i == position + 1 ? " |" : "",
                    string_visible(arena, model_token_name(arena, model, row->tokens[i])),
                    i == position + most && i + 1 < row->length ? " ..." : "");
    put_cells(table, cell_text(text_string(&context)), cell_text(text_string(&shown)));
}

static void put_miss(Finding *table, const Subject *subject, const Miss *miss, Row *row) {
    Arena *arena = table->arena;
    const Model *model = &subject->model;
    data_row(&subject->data, miss->row, row);
    put_cells(table, cell_integer(subject->data.first + miss->row), cell_integer(miss->position));
    put_context(table, model, &row->sequence, miss->position, CONTEXT_SHOWN);
    put_row(table,
            cell_text(model_output_name(arena, model, row->sequence.targets[miss->position])),
            cell_text(model_output_name(arena, model, miss->predicted)),
            cell_number(exp(-miss->predicted_loss)), cell_number(miss->loss),
            cell_number(miss->divergence));
}

void worst_report(const Worst *worst, Findings *out) {
    static const Column COLUMNS[] = {
        {.name = "row"},
        {.name = "position"},
        {"context", NULL, SHOW_HIDDEN},
        {"", "context", SHOW_FIXED},
        {.name = "target"},
        {.name = "predicted"},
        {"predicted_probability", "with", SHOW_PERCENT},
        {.name = "loss"},
        {"kl_divergence", "KL from the truth", SHOW_FIXED},
        {0},
    };
    size_t each = (size_t)worst->most + 1;
    for (size_t i = each; i < each * (size_t)pool_threads(worst->subject->pool); i++)
        insert(worst->lists, worst->most, worst->lists[i]);
    Finding *table =
        findings_table(out, "worst", worst->most ? "Worst predictions" : NULL, COLUMNS);
    table->text_rows = (size_t)worst->most;
    Row row = data_new_row(out->arena, &worst->subject->data, false);
    for (int i = 0; !out->arena->failed && i < worst->most && worst->lists[i].found; i++)
        put_miss(table, worst->subject, &worst->lists[i], &row);
}
