#include "analyze/figure/markup.h"

#include <assert.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "common/cli/terminal.h"

static const char *entity(char c) {
    switch (c) {
    case '&': return "&amp;";
    case '<': return "&lt;";
    case '>': return "&gt;";
    case '"': return "&quot;";
    default: return NULL;
    }
}

/* U+FFFE and U+FFFF are valid UTF-8, but XML forbids them. */
static bool is_forbidden(const char *at) {
    return strncmp(at, "\xef\xbf\xbe", 3) == 0 || strncmp(at, "\xef\xbf\xbf", 3) == 0;
}

static void put_escaped(Text *text, const char *string) {
    if (!strpbrk(string, "&<>\"\xef")) {
        text_escaped(text, string);
        return;
    }
    for (const char *at = string_escaped(text->arena, string); *at; at++) {
        const char *replacement = is_forbidden(at) ? "\xef\xbf\xbd" : entity(*at);
        if (replacement)
            text_puts(text, replacement);
        else
            text_putc(text, *at);
        if (is_forbidden(at)) at += 2;
    }
}

void markup(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    for (const char *at = format; *at; at++) {
        if (*at != '%') {
            text_putc(text, *at);
            continue;
        }
        switch (*++at) {
        case 's': put_escaped(text, va_arg(arguments, const char *)); break;
        case 'd': text_printf(text, "%d", va_arg(arguments, int)); break;
        case 'z':
            text_printf(text, "%zu", va_arg(arguments, size_t));
            at++;
            break;
        case 'g': text_printf(text, "%g", round(100 * va_arg(arguments, double)) / 100 + 0); break;
        default: assert(*at == '%'); text_putc(text, '%');
        }
    }
    va_end(arguments);
}

void markup_lines(Text *text, const char *lines) {
    while (*lines) {
        size_t size = strcspn(lines, "\n\t");
        const char *piece = arena_copy(text->arena, lines, size);
        put_escaped(text, piece ? piece : "");
        lines += size;
        if (*lines) text_printf(text, "&#%d;", *lines++);
    }
}
