/* UTF-8, the one encoding of every text format here. */
#ifndef HEADLIGHT_FORMAT_UTF8_H
#define HEADLIGHT_FORMAT_UTF8_H

#include "common/base/file.h"
#include "common/base/text.h"

/* The length of the character at `at`, which is before `end`, or 0 if it is not valid UTF-8. */
size_t utf8_decode(const char *at, const char *end, uint32_t *code);

/* Whether `code` is a character at all: not a surrogate, nor past the last. */
bool utf8_can_encode(uint32_t code);
void utf8_append(Text *text, uint32_t code);

/* Appends a string in double quotes, with the escapes that TOML and JSON share. The ASCII
 * characters in `also_escaped` are escaped too. A byte that is not UTF-8 becomes the replacement
 * character. */
void utf8_append_quoted(Text *text, Bytes string, const char *also_escaped);

Bytes utf8_without_mark(Bytes text);

/* Refuses any other encoding with its cause and the way out, and sets `offset` to the fault. */
bool utf8_check(Bytes text, size_t *offset, Error *err);

/* A token's name as a reader can see it: each space at either end is an open box (U+2423), a
 * control character is \xNN, and any other character that leaves no mark is \uNNNN. */
const char *string_visible(Arena *arena, const char *name);

/* Bytes from a file, made fit for a message: shortened, with unprintable ones escaped. */
Phrase phrase_excerpt(const char *bytes, size_t size);

/* The same for a string. */
static inline Phrase phrase_shown(const char *string) {
    return phrase_excerpt(string, strlen(string));
}

#endif
