/* JSON (RFC 8259). */
#ifndef HEADLIGHT_FORMAT_JSON_H
#define HEADLIGHT_FORMAT_JSON_H

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/format/value.h"

/* In one text. It keeps the tree, which is far larger than the text, under about 150 MB. */
enum { MAX_JSON_VALUES = 1 << 19 };

/* Returns the value, or NULL with "NAME:LINE:COLUMN: invalid JSON: cause". Repeated keys are
 * refused. A number without a fraction or an exponent is a VALUE_INTEGER if it fits one. */
Value *json_parse(Arena *arena, const char *name, Bytes text, Error *err);

/* The same for that line of a file of JSON Lines, where Python's NaN is taken as null. */
Value *json_parse_line(Arena *arena, const char *name, int line, Bytes text, Error *err);

/* Writes compact JSON and places the commas. `key` names a member of an object; it is NULL in an
 * array and at the top. The output is valid UTF-8 whatever the strings hold, and has no <, > or &,
 * so it can stand inside an HTML script element.
 *
 *     JsonWriter json = {.text = &text};
 *     json_open_object(&json, NULL);
 *     json_number(&json, "loss", loss);
 *     json_close_object(&json); */
typedef struct {
    Text *text;
    bool needs_comma;
} JsonWriter;

void json_open_object(JsonWriter *json, const char *key);
void json_close_object(JsonWriter *json);
void json_open_array(JsonWriter *json, const char *key);
void json_close_array(JsonWriter *json);

void json_null(JsonWriter *json, const char *key);
void json_bool(JsonWriter *json, const char *key, bool value);
void json_integer(JsonWriter *json, const char *key, int64_t value);
void json_number(JsonWriter *json, const char *key, double value);       /* null unless finite */
void json_string(JsonWriter *json, const char *key, const char *string); /* null for NULL */
void json_strings(JsonWriter *json, const char *key, StringList strings);
void json_value(JsonWriter *json, const char *key, const Value *value);

#endif
