#include "analyze/rules/wording.h"

#include <math.h>
#include <string.h>

#include "common/format/utf8.h"

enum { LONGEST_RANGE_LISTED = 8 };

List list_new(Arena *arena) {
    return (List){.text = text_new(arena)};
}

void list_add(List *list, const char *item) {
    if (list->count > 0) text_printf(&list->text, "%s%s", list->count > 1 ? ", " : "", list->last);
    list->last = item;
    list->count++;
}

static const char *joined(const List *list, const char *before_last) {
    if (list->count < 2) return list->count ? list->last : "";
    return arena_format(list->text.arena, "%s%s%s", text_string(&list->text), before_last,
                        list->last);
}

const char *list_text(const List *list) {
    return joined(list, " and ");
}

const char *list_of_clauses(const List *list) {
    return joined(list, ", and ");
}

List list_heads(Arena *arena, const Model *model, const bool *chosen) {
    List list = list_new(arena);
    for (int h = 0; h < model->total_heads; h++)
        if (chosen[h]) list_add(&list, model->heads[h].name);
    return list;
}

const char *token_words(Arena *arena, const char *const *names, int id) {
    if (!names) return arena_format(arena, "%d", id);
    const char *visible = string_visible(arena, names[id]);
    return *visible && !strpbrk(visible, " ,.;:") ? visible : arena_format(arena, "'%s'", visible);
}

void list_range(List *list, const char *const *names, int low, int high) {
    Arena *arena = list->text.arena;
    while (low <= high) {
        int end = low;
        while (end <= high && (!names || strcmp(names[end], phrase_format("%d", end).text) == 0))
            end++;
        if (end - low > 2) {
            list_add(list, arena_format(arena, "%d to %d", low, end - 1));
            low = end;
        } else if (end == low && high - low >= LONGEST_RANGE_LISTED) {
            list_add(list, arena_format(arena, "those with ids %d to %d", low, high));
            return;
        } else {
            list_add(list, token_words(arena, names, low++));
        }
    }
}

void predicate_add_figure(Predicate *predicate, double share) {
    predicate->low[predicate->n_figures] = predicate->high[predicate->n_figures] = share;
    predicate->n_figures++;
}

bool predicate_absorb(Predicate *predicate, const Predicate *other) {
    if (strcmp(predicate->text, other->text) != 0) return false;
    for (int i = 0; i < predicate->n_figures; i++) {
        predicate->low[i] = fmin(predicate->low[i], other->low[i]);
        predicate->high[i] = fmax(predicate->high[i], other->high[i]);
    }
    return true;
}

const char *sentence_of(const List *heads, const Predicate *predicate) {
    Text text = text_new(heads->text.arena);
    text_printf(&text, "%s ", list_text(heads));
    int figure = 0;
    bool skipping = false;
    for (const char *c = predicate->text; *c; c++) {
        if (*c == *FIGURE) {
            double low = round(100 * predicate->low[figure]) + 0.0,
                   high = round(100 * predicate->high[figure++]) + 0.0;
            if (low < high) text_printf(&text, "%.0f to ", low);
            text_printf(&text, "%.0f%%", high);
        } else if (*c >= '\1' && *c <= '\3') {
            skipping = *c == (heads->count > 1 ? '\1' : '\2');
        } else if (!skipping) {
            text_putc(&text, *c);
        }
    }
    text_putc(&text, '.');
    return text_string(&text);
}
