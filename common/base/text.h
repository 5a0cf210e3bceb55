/* A growing string in an arena, and small helpers for messages. Appending never reports failure:
 * check the arena once, before the text is used. */
#ifndef HEADLIGHT_BASE_TEXT_H
#define HEADLIGHT_BASE_TEXT_H

#include "common/base/arena.h"
#include "common/base/key.h"

typedef struct {
    Arena *arena;
    char *data; /* NULL while empty; otherwise NUL-terminated, though it may hold any bytes */
    size_t size, capacity;
} Text;

static inline Text text_new(Arena *arena) {
    return (Text){.arena = arena};
}

static inline const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}

void text_append(Text *text, const void *bytes, size_t size);
void text_puts(Text *text, const char *string);
void text_putc(Text *text, char c);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);

/* The shortest decimal that reads back as exactly `x`, which must be finite. */
void text_double(Text *text, double x);

/* As one word of a shell command, quoted only if it must be. */
void text_shell_word(Text *text, const char *word);

/* Adds a copy of a string to a short list, unless it is there. */
void strings_add(Arena *arena, StringList *list, const char *string);
void strings_add_all(Arena *arena, StringList *list, StringList strings);

/* A short string returned by value, for use inside a printf's arguments. */
typedef struct {
    char text[96];
} Phrase;

/* Cut short where it does not fit. */
Phrase phrase_format(const char *format, ...) PRINTF_LIKE(1, 2);

/* "1.5 MB" */
Phrase phrase_bytes(double bytes);

/* Finds what a misspelt word meant: offer every valid name, then append the hint to the message.
 *
 *     Nearest nearest = {.word = key};
 *     for (...) nearest_offer(&nearest, valid[i]);
 *     return bad_input(err, "unknown key %s%s", key, nearest_hint(&nearest).text); */
typedef struct {
    const char *word, *best;
    size_t distance;
} Nearest;

void nearest_offer(Nearest *nearest, const char *candidate);

/* "; did you mean NAME?", or "" if no candidate was close. */
Phrase nearest_hint(const Nearest *nearest);

#endif
