/* Checks on the HTML and SVG that a report writes. */
#ifndef HEADLIGHT_TESTS_MARKUP_CHECK_H
#define HEADLIGHT_TESTS_MARKUP_CHECK_H

#include "tests/support/support.h"

/* Every element is one of ours and is closed in order, every & starts an entity, the text is UTF-8
 * without control characters, and no number came out as nan or inf. */
void assert_well_formed(const char *document);

size_t count_occurrences(const char *text, const char *words);

#endif
