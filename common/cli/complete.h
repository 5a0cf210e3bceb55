/* What the shells' completions ask of a program. They run the line so far, with --complete=WORD in
 * place of the word at the cursor, so they need no list of their own. The answer's first line is
 * "files" if a path can stand there, or else "words". Each later line is a whole word that starts
 * with WORD, a tab, and what it means. */
#ifndef HEADLIGHT_CLI_COMPLETE_H
#define HEADLIGHT_CLI_COMPLETE_H

#include "common/cli/flags.h"

/* Appends the answer, or returns false if the last of the words is not that question. */
bool complete(Text *text, const Usage *usage, int n_words, char *const *words);

#endif
