/* The TOML reader's strings, numbers, booleans and dates. Each function fills in `value`. */
#ifndef HEADLIGHT_FORMAT_TOML_SCALAR_H
#define HEADLIGHT_FORMAT_TOML_SCALAR_H

#include "common/format/scanner.h"

static inline bool toml_is_bare(char c) {
    return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c == '-';
}

static inline bool toml_is_control(char c) {
    return ((unsigned char)c < 0x20 && c != '\t') || c == 0x7f;
}

static inline void toml_skip_spaces(Scanner *s) {
    while (scan_peek(s) == ' ' || scan_peek(s) == '\t') s->at++;
}

static inline bool toml_take_newline(Scanner *s) {
    return scan_take(s, "\n") || scan_take(s, "\r\n");
}

/* At an opening quote of either kind. */
bool toml_scan_string(Scanner *s, bool allow_multiline, Value *value);

/* At any value that is not a string, an array or a table. */
bool toml_scan_word(Scanner *s, Value *value);

#endif
