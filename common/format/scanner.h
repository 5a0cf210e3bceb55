/* A cursor over UTF-8 text, with errors that say where. The TOML and JSON readers share it. */
#ifndef HEADLIGHT_FORMAT_SCANNER_H
#define HEADLIGHT_FORMAT_SCANNER_H

#include "common/format/utf8.h"
#include "common/format/value.h"

typedef struct {
    Arena *arena;
    Error *err;
    const char *name;   /* of the file; NULL leaves the place out of messages and values */
    const char *format; /* "TOML" */
    const char *start, *at, *end;
    const char *counted; /* `line` is the line of this byte */
    int line;
    Text buffer; /* for the string or number being read */
} Scanner;

/* Set the first four fields and `line`, then call this. It skips a byte-order mark and refuses
 * text that is not UTF-8 or has a NUL, so that NUL can stand for the end. */
bool scan_begin(Scanner *s, Bytes text);

static inline char scan_ahead(const Scanner *s, size_t distance) {
    return distance < (size_t)(s->end - s->at) ? s->at[distance] : '\0';
}

static inline char scan_peek(const Scanner *s) {
    return scan_ahead(s, 0);
}

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Whether the text goes on with `word`. scan_take also steps over it. */
bool scan_sees(const Scanner *s, const char *word);
bool scan_take(Scanner *s, const char *word);

/* 0 to 15, or 16 if `c` is no digit of any base. */
int digit_value(char c);

/* Reads exactly that many hexadecimal digits, or stays put. */
bool scan_hex(Scanner *s, int n_digits, uint32_t *code);

/* The line of the cursor. */
int scan_line(Scanner *s);

/* A value that starts at the cursor. NULL, with the error set, if memory ran out. */
Value *scan_new_value(Scanner *s, ValueType type);

/* Moves the buffer's contents into `value` as its string. */
bool scan_keep_string(Scanner *s, Value *value);

/* What is at the cursor, for "expected X, but found %s". Look-alikes that word processors put in
 * are named, with the way out. */
Phrase scan_found(const Scanner *s);

void scan_error(Scanner *s, const char *format, ...) PRINTF_LIKE(2, 3);

/* A syntax error at the cursor. It is false, like bad_input. */
#define scan_fail(s, ...) (scan_error(s, __VA_ARGS__), error_result())
#define scan_expected(s, what) scan_fail(s, "expected %s, but found %s", what, scan_found(s).text)

/* Refuses a depth past MAX_NESTING. */
bool scan_check_depth(Scanner *s, int depth);

#endif
