/* Writing HTML and SVG so that no string can be taken for markup. */
#ifndef HEADLIGHT_FIGURE_MARKUP_H
#define HEADLIGHT_FIGURE_MARKUP_H

#include "common/base/text.h"

/* Like text_printf, but only the format is markup: every %s is escaped, for an element's text or a
 * quoted attribute, with control characters spelt out. It also takes %d, %zu, %% and %g, which is
 * a coordinate and keeps two decimals. */
void markup(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);

/* Escapes like %s, but keeps newlines and tabs. */
void markup_lines(Text *text, const char *lines);

/* Appends markup that is already written. */
static inline void markup_include(Text *text, const Text *written) {
    text_append(text, text_string(written), written->size);
}

#endif
