/* Reading and writing the fields that a table of keys describes. */
#ifndef HEADLIGHT_CONFIG_KEYS_H
#define HEADLIGHT_CONFIG_KEYS_H

#include "common/base/key.h"
#include "common/base/text.h"
#include "common/format/value.h"

/* NULL if the table has no such key. */
const Key *key_find(const Key *keys, const char *name);

/* The key of type KEY_TASKS that a name is, or lies within: "parts", "parts.0.weight". Or NULL. */
const Key *key_of_parts(const Key *keys, const char *name);

/* Stores a value in the key's field, if it has the right type and range. A relative path is
 * joined to `folder`. The message names neither the key nor the place: "must be ...". */
bool key_store(Arena *arena, const Key *key, const Value *value, const char *folder, void *fields,
               Error *err);

/* Gives every key that has a default its default. */
bool keys_default(Arena *arena, const Key *keys, void *fields, Error *err);

/* Whether two structs hold the same value for the key. Of paths, only their presence counts. */
bool key_equal(Arena *arena, const Key *key, const void *fields, const void *other_fields);

typedef enum {
    PATHS_ABSOLUTE, /* the text means the same from any folder */
    PATHS_HIDDEN,   /* every path is "file", for text that must not depend on where files are */
} PathStyle;

/* Appends the key's field as a TOML value on one line. Equal values give equal text. */
void key_write(Text *text, const Key *key, const void *fields, PathStyle paths);

/* Appends what the key accepts: "an integer from 0 to 64", "one of none, learned". */
void key_describe(Text *text, const Key *key);

#endif
