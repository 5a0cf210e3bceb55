/* A pickled config as a Value. */
#ifndef HEADLIGHT_FORMAT_TORCH_VALUE_H
#define HEADLIGHT_FORMAT_TORCH_VALUE_H

#include "common/format/pickle.h"
#include "common/format/value.h"

enum { LONGEST_PICKLED_NAME = 200 };

/* The key of a dict's entry i, if it is a string of a reasonable length. */
static inline const char *pickled_key(const Pickled *dict, size_t i) {
    const Pickled *key = dict->items[2 * i];
    return key->size <= LONGEST_PICKLED_NAME ? pickled_text(key, PICKLED_STRING) : NULL;
}

/* Of a string or a dict; see TorchConfig. Failure is left in the arena. */
const Value *torch_value(Arena *arena, const Pickled *object);

#endif
