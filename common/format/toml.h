/* TOML 1.1. A syntax error reads "NAME:LINE:COLUMN: invalid TOML: cause; way out". */
#ifndef HEADLIGHT_FORMAT_TOML_H
#define HEADLIGHT_FORMAT_TOML_H

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/format/value.h"

enum { MAX_TOML_BYTES = 1 << 20 };

/* Each returns the root table, or NULL. `name` stands for the text in messages. */
Value *toml_read(Arena *arena, const char *path, Error *err);
Value *toml_parse(Arena *arena, const char *name, Bytes text, Error *err);

/* One value alone, as after the = of --set. Its lines are 0, and a message holds only the cause
 * and the way out. A bare word is an error here: the caller decides whether it is a string. */
Value *toml_parse_value(Arena *arena, const char *text, Error *err);

/* Writers, whose output reads back as the same value. */
void toml_write_string(Text *text, const char *string);
void toml_write_float(Text *text, double x);           /* 1.0, not 1; inf and nan too */
void toml_write_value(Text *text, const Value *value); /* on one line; not VALUE_NULL */

#endif
