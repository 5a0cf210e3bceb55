/* Reads what a program printed or saved into facts: a table from each subject to a list of words.
 * When the layout of --help or of `keys` changes, these readers change and the records do not. */
#ifndef HEADLIGHT_TESTS_FACTS_H
#define HEADLIGHT_TESTS_FACTS_H

#include "common/base/file.h"
#include "common/format/value.h"

void fact_add(Value *facts, const char *subject, const char *word);
bool fact_holds(const Value *facts, const char *subject, const char *word);

/* Output that is not of the reader's kind gives no facts. */
typedef void FactReader(Value *facts, const char *subject, Bytes output);
FactReader facts_of_help, facts_of_keys, facts_of_json, facts_of_runs, facts_of_csv,
    facts_of_tensors, facts_of_words;

/* Skips separators, copies the text up to the next one, and moves there. NULL at the end. */
const char *next_piece(const char **text, const char *separators);

#endif
