/* The names of the tokens in a Hugging Face tokenizer.json, as it spells them. Nothing else of it
 * is read, so no text is encoded. */
#ifndef HEADLIGHT_MODEL_TOKENIZER_H
#define HEADLIGHT_MODEL_TOKENIZER_H

#include "common/format/value.h"

/* Returns [d_vocab], or NULL. An id that it leaves out is named "[id]". */
const char *const *tokenizer_names(Arena *arena, const Value *root, int d_vocab, Error *err);

#endif
