/* The usual test for induction heads: random tokens, and then the same again. */
#ifndef HEADLIGHT_DATA_REPEATED_H
#define HEADLIGHT_DATA_REPEATED_H

#include "analyze/data/data.h"

enum { CLASS_FIRST_PASS, CLASS_REPEATED };

/* Replaces `data` by so many such rows. They use the tokens that it uses, keep a start token that
 * all its rows share, and are no longer. If it has no rows, they use the model's whole vocabulary.
 */
bool data_repeat_random(Arena *arena, const Model *model, int64_t n_rows, Data *data, Error *err);

#endif
