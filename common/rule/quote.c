#include "common/rule/quote.h"

#include <string.h>

#include "common/rule/rule.h"

/* What may follow a backslash, besides xNN, and what each stands for. */
static const char LETTERS[] = "\\'\"nrt", MEANINGS[] = "\\'\"\n\r\t";

void rule_quote(Text *text, const char *token_name) {
    text_putc(text, '\'');
    for (const char *at = token_name, *end = at + strlen(at); at < end;) {
        uint32_t code;
        size_t length = utf8_decode(at, end, &code);
        const char *meaning = *at == '"' ? NULL : strchr(MEANINGS, *at);
        if (meaning) {
            text_printf(text, "\\%c", LETTERS[meaning - MEANINGS]);
            at++;
        } else if (length == 0 || code < 0x20 || (code >= 0x7f && code <= 0xa0)) {
            text_printf(text, "\\x%02x", (unsigned char)*at++);
        } else {
            text_append(text, at, length);
            at += length;
        }
    }
    text_putc(text, '\'');
}

/* After the backslash. */
static bool take_escape(Scanner *s) {
    const char *backslash = s->at - 1;
    const char *letter = scan_peek(s) ? strchr(LETTERS, scan_peek(s)) : NULL;
    uint32_t byte;
    if (letter) {
        text_putc(&s->buffer, MEANINGS[letter - LETTERS]);
        s->at++;
    } else if (scan_take(s, "x") && scan_hex(s, 2, &byte) && byte != 0) {
        text_putc(&s->buffer, (char)byte);
    } else {
        s->at = backslash;
        return scan_fail(s, "this backslash starts no valid escape; double it");
    }
    return true;
}

bool rule_unquote(Scanner *s) {
    const char *opening = s->at++;
    s->buffer = text_new(s->arena);
    while (scan_peek(s) != *opening) {
        if (scan_peek(s) == '\0') {
            bool curly = strstr(opening, "\u2019") || strstr(opening, "\u201d");
            s->at = opening;
            return scan_fail(s, "this name is never closed; end it with %c%s", *opening,
                             curly ? ", not a curly quote" : "");
        }
        if (!scan_take(s, "\\"))
            text_putc(&s->buffer, *s->at++);
        else if (!take_escape(s))
            return false;
    }
    s->at++;
    return arena_ok(s->arena, s->err);
}
