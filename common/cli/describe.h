/* A command's help in the forms that other programs read. Both leave failure in the arena. */
#ifndef HEADLIGHT_CLI_DESCRIBE_H
#define HEADLIGHT_CLI_DESCRIBE_H

#include "common/cli/flags.h"

/* A page of section 1. A command that has keys but no --set is about them, and its page lists
 * them. */
void describe_for_man(Text *text, const Usage *usage);

/* One object: `command`, `version`, `operands`, `about`, `commands` (their names), and `flags`,
 * each with `name`, `value` (null for a switch), `repeats` and `help`. */
void describe_in_json(Text *text, const Usage *usage);

#endif
