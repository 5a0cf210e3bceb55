#include <string.h>

#include "common/format/toml_scalar.h"

/* A backslash at the end of a line removes the line break and all blanks after it. */
static bool take_continuation(Scanner *s) {
    const char *before = s->at;
    toml_skip_spaces(s);
    if (!toml_take_newline(s)) {
        s->at = before;
        return false;
    }
    do toml_skip_spaces(s);
    while (toml_take_newline(s));
    return true;
}

/* After the backslash. */
static bool scan_escape(Scanner *s) {
    static const char letters[] = "btnfre\"\\", meanings[] = "\b\t\n\f\r\033\"\\";
    const char *backslash = s->at - 1;
    char c = scan_peek(s);
    const char *letter = c ? strchr(letters, c) : NULL;
    int n_digits = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
    uint32_t code = letter ? (uint32_t)meanings[letter - letters] : 0;
    if (letter || n_digits) s->at++;
    if (letter || (n_digits && scan_hex(s, n_digits, &code) && utf8_can_encode(code))) {
        utf8_append(&s->buffer, code);
        return true;
    }
    s->at = backslash;
    return scan_fail(s, "this backslash starts no valid escape; double it, or put the string (a "
                        "Windows path, say) in single quotes");
}

/* Up to two quotes may come just before the closing three. */
static bool take_closing(Scanner *s, char quote, bool multiline) {
    size_t needed = multiline ? 3 : 1, most = multiline ? 5 : 1, run = 0;
    while (run < most && scan_ahead(s, run) == quote) run++;
    if (run < needed) return false;
    text_append(&s->buffer, s->at, run - needed);
    s->at += run;
    return true;
}

static bool never_closed(Scanner *s, const char *opening) {
    bool curly = false;
    while (s->at > opening) {
        s->at--;
        curly |= scan_sees(s, "\xe2\x80\x9d") || scan_sees(s, "\xe2\x80\x99");
    }
    return scan_fail(s, "this string is never closed; end it with %c%s", *opening,
                     curly ? ", not a curly quote" : "");
}

bool toml_scan_string(Scanner *s, bool allow_multiline, Value *value) {
    const char *opening = s->at;
    char quote = *opening;
    bool multiline = allow_multiline && scan_take(s, quote == '"' ? "\"\"\"" : "'''");
    if (multiline)
        toml_take_newline(s);
    else
        s->at++;
    while (!take_closing(s, quote, multiline)) {
        char c = scan_peek(s);
        if (multiline && toml_take_newline(s)) {
            text_putc(&s->buffer, '\n');
        } else if (c == '\0' || c == '\n' || scan_sees(s, "\r\n")) {
            return never_closed(s, opening);
        } else if (toml_is_control(c)) {
            return scan_fail(s, "a control character in a string; write it as \\x%02X", c);
        } else if (quote == '"' && scan_take(s, "\\")) {
            if (!(multiline && take_continuation(s)) && !scan_escape(s)) return false;
        } else {
            text_putc(&s->buffer, *s->at++);
        }
    }
    value->type = VALUE_STRING;
    return scan_keep_string(s, value);
}
