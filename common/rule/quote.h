/* Token names in quotes. rule_quote writes them, and this reads them. */
#ifndef HEADLIGHT_RULE_QUOTE_H
#define HEADLIGHT_RULE_QUOTE_H

#include "common/format/scanner.h"

/* Steps over the quoted name at the cursor, and leaves it in the scanner's buffer. */
bool rule_unquote(Scanner *s);

#endif
