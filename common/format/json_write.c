#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/format/json.h"
#include "common/format/utf8.h"

static void write_quoted(Text *text, const char *string, size_t size) {
    utf8_append_quoted(text, (Bytes){string, size}, "<>&");
}

/* Writes what comes before a value, and returns the text for the value itself. */
static Text *begin(JsonWriter *json, const char *key) {
    if (json->needs_comma) text_putc(json->text, ',');
    json->needs_comma = true;
    if (key) {
        write_quoted(json->text, key, strlen(key));
        text_putc(json->text, ':');
    }
    return json->text;
}

void json_open_object(JsonWriter *json, const char *key) {
    text_putc(begin(json, key), '{');
    json->needs_comma = false;
}

void json_close_object(JsonWriter *json) {
    text_putc(json->text, '}');
    json->needs_comma = true;
}

void json_open_array(JsonWriter *json, const char *key) {
    text_putc(begin(json, key), '[');
    json->needs_comma = false;
}

void json_close_array(JsonWriter *json) {
    text_putc(json->text, ']');
    json->needs_comma = true;
}

void json_null(JsonWriter *json, const char *key) {
    text_puts(begin(json, key), "null");
}

void json_bool(JsonWriter *json, const char *key, bool value) {
    text_puts(begin(json, key), value ? "true" : "false");
}

void json_integer(JsonWriter *json, const char *key, int64_t value) {
    text_printf(begin(json, key), "%" PRId64, value);
}

void json_number(JsonWriter *json, const char *key, double value) {
    if (isfinite(value))
        text_double(begin(json, key), value);
    else
        json_null(json, key);
}

void json_string(JsonWriter *json, const char *key, const char *string) {
    if (string)
        write_quoted(begin(json, key), string, strlen(string));
    else
        json_null(json, key);
}

void json_strings(JsonWriter *json, const char *key, StringList strings) {
    json_open_array(json, key);
    for (size_t i = 0; i < strings.count; i++) json_string(json, NULL, strings.items[i]);
    json_close_array(json);
}

void json_value(JsonWriter *json, const char *key, const Value *value) {
    switch (value->type) {
    case VALUE_NULL: json_null(json, key); break;
    case VALUE_BOOL: json_bool(json, key, value->boolean); break;
    case VALUE_INTEGER: json_integer(json, key, value->integer); break;
    case VALUE_FLOAT: json_number(json, key, value->number); break;
    case VALUE_STRING:
    case VALUE_DATETIME: write_quoted(begin(json, key), value->string, value->count); break;
    case VALUE_ARRAY:
        json_open_array(json, key);
        for (size_t i = 0; i < value->count; i++) json_value(json, NULL, value->items[i]);
        json_close_array(json);
        break;
    case VALUE_TABLE:
        json_open_object(json, key);
        for (size_t i = 0; i < value->count; i++)
            json_value(json, value->items[i]->key, value->items[i]);
        json_close_object(json);
        break;
    }
}
