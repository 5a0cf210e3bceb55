#include "common/format/scanner.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool scan_begin(Scanner *s, Bytes text) {
    text = utf8_without_mark(text);
    s->start = s->at = s->counted = text.data;
    s->end = text.data + text.size;
    s->buffer = text_new(s->arena);
    size_t offset;
    if (utf8_check(text, &offset, s->err)) return true;
    s->at += offset;
    return scan_fail(s, "%s", s->err->message);
}

bool scan_sees(const Scanner *s, const char *word) {
    for (size_t i = 0; word[i]; i++)
        if (scan_ahead(s, i) != word[i]) return false;
    return true;
}

bool scan_take(Scanner *s, const char *word) {
    if (!scan_sees(s, word)) return false;
    s->at += strlen(word);
    return true;
}

int digit_value(char c) {
    if (is_digit(c)) return c - '0';
    int lower = c | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : 16;
}

bool scan_hex(Scanner *s, int n_digits, uint32_t *code) {
    *code = 0;
    for (int i = 0; i < n_digits; i++) {
        int digit = digit_value(scan_ahead(s, (size_t)i));
        if (digit > 15) return false;
        *code = *code << 4 | (uint32_t)digit;
    }
    s->at += n_digits;
    return true;
}

int scan_line(Scanner *s) {
    for (; s->counted < s->at; s->counted++) s->line += *s->counted == '\n' && s->line < INT_MAX;
    while (s->counted > s->at) s->line -= *--s->counted == '\n';
    return s->name ? s->line : 0;
}

Value *scan_new_value(Scanner *s, ValueType type) {
    Value *value = value_new(s->arena, type);
    if (!arena_ok(s->arena, s->err)) return NULL;
    value->line = scan_line(s);
    return value;
}

bool scan_keep_string(Scanner *s, Value *value) {
    value->count = s->buffer.size;
    value->string = arena_copy(s->arena, s->buffer.data, s->buffer.size);
    s->buffer.size = 0;
    return arena_ok(s->arena, s->err);
}

static const char *special_name(uint32_t code) {
    if (code == 0) return "the end of the text";
    if (code == '\n') return "the end of the line";
    if (code == '\r') return "a carriage return alone; save the file with LF or CRLF line endings";
    if (code >= 0x2018 && code <= 0x201f) return "a curly quote; use straight quotes (\")";
    if (code == 0x2212 || (code >= 0x2010 && code <= 0x2015))
        return "a typographic dash; use a plain hyphen (-)";
    if (code == 0xa0 || code == 0x202f || code == 0x3000 || (code >= 0x2000 && code <= 0x200a))
        return "a non-breaking or other special space; use a plain space";
    if (code == 0xfeff || code == 0x200b) return "an invisible zero-width character; delete it";
    return NULL;
}

Phrase scan_found(const Scanner *s) {
    uint32_t code = 0;
    size_t length = s->at < s->end ? utf8_decode(s->at, s->end, &code) : 0;
    const char *special = special_name(scan_sees(s, "\r\n") ? '\n' : code);
    if (special) return phrase_format("%s", special);
    return phrase_format("'%.16s'", phrase_excerpt(s->at, length).text);
}

void scan_error(Scanner *s, const char *format, ...) {
    char cause[sizeof s->err->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (!arena_ok(s->arena, s->err)) return;
    error_set(s->err, STATUS_BAD_INPUT, "%s", cause);
    if (!s->name) return;
    size_t column = 1;
    for (const char *c = s->at; c > s->start && c[-1] != '\n'; c--)
        column += (c[-1] & 0xc0) != 0x80;
    error_prepend(s->err, "%s:%d:%zu: invalid %s: ", s->name, scan_line(s), column, s->format);
}

bool scan_check_depth(Scanner *s, int depth) {
    return depth <= MAX_NESTING || scan_fail(s, "nested more than %d levels deep", MAX_NESTING);
}
