#include "common/base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns room for `size` more bytes and a NUL, already counted in text->size, or NULL. */
static char *extend(Text *text, size_t size) {
    size_t end = size_add(text->size, size);
    char *data = arena_grow(text->arena, text->data, end, &text->capacity, 1);
    if (!data) return NULL;
    text->data = data;
    text->size = end;
    data[end] = '\0';
    return data + end - size;
}

void text_append(Text *text, const void *bytes, size_t size) {
    char *room = extend(text, size);
    if (room && size) memcpy(room, bytes, size);
}

void text_puts(Text *text, const char *string) {
    text_append(text, string, strlen(string));
}

void text_putc(Text *text, char c) {
    text_append(text, &c, 1);
}

void text_printf(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *room = extend(text, length < 0 ? SIZE_MAX : (size_t)length);
    if (!room) return;
    va_start(arguments, format);
    vsnprintf(room, (size_t)length + 1, format, arguments);
    va_end(arguments);
}

void text_double(Text *text, double x) {
    char digits[32];
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, x);
        if (strtod(digits, NULL) == x) break;
    }
    text_puts(text, digits);
}

void text_shell_word(Text *text, const char *word) {
    static const char PLAIN[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
                                "_-+=.,:/@";
    bool quoted = !*word || word[strspn(word, PLAIN)];
    if (quoted) text_putc(text, '\'');
    for (; *word; word++)
        if (*word == '\'')
            text_puts(text, "'\\''");
        else
            text_putc(text, *word);
    if (quoted) text_putc(text, '\'');
}

void strings_add(Arena *arena, StringList *list, const char *string) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], string) == 0) return;
    const char **items = arena_new(arena, const char *, list->count + 1);
    if (!items) return;
    for (size_t i = 0; i < list->count; i++) items[i] = list->items[i];
    items[list->count] = arena_format(arena, "%s", string);
    *list = (StringList){items, list->count + 1};
}

void strings_add_all(Arena *arena, StringList *list, StringList strings) {
    for (size_t i = 0; i < strings.count; i++) strings_add(arena, list, strings.items[i]);
}

Phrase phrase_format(const char *format, ...) {
    Phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

Phrase phrase_bytes(double bytes) {
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB", "PB", "EB"};
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < COUNT_OF(units); unit++) bytes /= 1000;
    return phrase_format("%.3g %s", bytes, units[unit]);
}

enum { LONGEST_WORD = 63 };

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, const char *b) {
    size_t n = strnlen(a, LONGEST_WORD), m = strnlen(b, LONGEST_WORD);
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (size_t i = 0; i <= n; i++) cost[i][0] = i;
    for (size_t j = 0; j <= m; j++) cost[0][j] = j;
    for (size_t i = 1; i <= n; i++) {
        for (size_t j = 1; j <= m; j++) {
            size_t best = cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
            best = smaller(best, smaller(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = smaller(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[n][m];
}

void nearest_offer(Nearest *nearest, const char *candidate) {
    size_t distance = edit_distance(nearest->word, candidate), length = strlen(nearest->word);
    bool close = distance <= 1 + length / 3 || (length >= 3 && strstr(candidate, nearest->word));
    if (close && (!nearest->best || distance < nearest->distance)) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

Phrase nearest_hint(const Nearest *nearest) {
    return nearest->best ? phrase_format("; did you mean %s?", nearest->best) : (Phrase){""};
}
