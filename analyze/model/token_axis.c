#include "analyze/model/token_axis.h"

#include <ctype.h>
#include <stdlib.h>

#include "common/base/words.h"
#include "common/format/utf8.h"

static bool read_id(const char **word, int size, int *id) {
    if (!isdigit((unsigned char)**word)) return false;
    char *end;
    long number = strtol(*word, &end, 10);
    *word = end;
    *id = (int)(number < size ? number : 0);
    return number < size;
}

/* A name that cannot be typed in a list, such as a space, can be typed as it is shown. */
static bool find_shown(const TokenAxis *axis, const char *word, int *token) {
    Arena scratch = {0};
    for (*token = 0; *token < axis->size; ++*token)
        if (strcmp(axis_shown(&scratch, axis, *token), word) == 0) break;
    arena_free(&scratch);
    return *token < axis->size;
}

static bool find_range(const TokenAxis *axis, const char *word, int *first, int *last, Error *err) {
    for (int token = 0; axis->names && token < axis->size; token++) {
        *first = *last = token;
        if (strcmp(axis->names[token], word) == 0) return true;
    }
    const char *rest = word;
    if (read_id(&rest, axis->size, first)) {
        *last = *first;
        if (!*rest) return true;
        if (*rest++ == '-' && read_id(&rest, axis->size, last) && !*rest && *first <= *last)
            return true;
    }
    if (find_shown(axis, word, first)) {
        *last = *first;
        return true;
    }
    Nearest nearest = {.word = word};
    for (int token = 0; axis->names && token < axis->size; token++)
        nearest_offer(&nearest, axis->names[token]);
    return bad_input(err, "there is no %s token %s: give %san id from 0 to %d%s", axis->name, word,
                     axis->names ? "a name, or " : "", axis->size - 1, nearest_hint(&nearest).text);
}

bool axis_find(const TokenAxis *axis, const char *word, int *token, Error *err) {
    int last;
    if (!find_range(axis, word, token, &last, err)) return false;
    return last == *token || bad_input(err, "give one %s, not the range %s", axis->name, word);
}

static void choose_range(TokenAxis *axis, int first, int last) {
    for (int token = first; token <= last; token++) {
        if (!axis->chosen[token]) axis->tokens[axis->count++] = token;
        axis->chosen[token] = true;
    }
}

bool axis_choose(Arena *arena, TokenAxis *axis, const char *list, Error *err) {
    axis->count = 0;
    axis->tokens = arena_new(arena, int, (size_t)axis->size);
    axis->chosen = arena_new(arena, bool, (size_t)axis->size);
    if (!arena_ok(arena, err)) return false;
    if (!list) choose_range(axis, 0, axis->size - 1);
    for (Phrase word; list && next_word(&list, &word);) {
        int first, last;
        if (!find_range(axis, word.text, &first, &last, err)) return false;
        choose_range(axis, first, last);
    }
    return axis->count > 0 || bad_input(err, "name some %s tokens, as in 0,4-7", axis->name);
}

const char *axis_label(Arena *arena, const TokenAxis *axis, int token) {
    return axis->names ? axis->names[token] : arena_format(arena, "%d", token);
}

const char *axis_shown(Arena *arena, const TokenAxis *axis, int token) {
    return string_visible(arena, axis_label(arena, axis, token));
}

Matrix64 axis_rows(Arena *arena, const TokenAxis *axis, Matrix64 all) {
    bool whole = axis->count == axis->size;
    for (int i = 0; whole && i < axis->count; i++) whole = axis->tokens[i] == i;
    if (whole || !all.data) return all;
    Matrix64 rows = matrix_new(arena, axis->count, all.cols);
    for (int i = 0; i < rows.rows; i++)
        matrix_copy(matrix_rows(rows, i, 1), matrix_rows(all, axis->tokens[i], 1));
    return rows;
}
