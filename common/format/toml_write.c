#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/format/toml.h"
#include "common/format/toml_scalar.h"

static void write_quoted(Text *text, const char *string, size_t size) {
    utf8_append_quoted(text, (Bytes){string, size}, "");
}

void toml_write_string(Text *text, const char *string) {
    write_quoted(text, string, strlen(string));
}

static void write_key(Text *text, const char *key, size_t size) {
    size_t bare = 0;
    while (bare < size && toml_is_bare(key[bare])) bare++;
    if (size > 0 && bare == size)
        text_append(text, key, size);
    else
        write_quoted(text, key, size);
}

void toml_write_float(Text *text, double x) {
    if (!isfinite(x)) {
        text_puts(text, isnan(x) ? "nan" : x > 0 ? "inf" : "-inf");
        return;
    }
    size_t start = text->size;
    text_double(text, x);
    if (!strpbrk(text_string(text) + start, ".e")) text_puts(text, ".0");
}

static void write_list(Text *text, const Value *list) {
    bool is_table = list->type == VALUE_TABLE;
    text_putc(text, is_table ? '{' : '[');
    for (size_t i = 0; i < list->count; i++) {
        if (i > 0) text_puts(text, ", ");
        if (is_table) {
            write_key(text, list->items[i]->key, list->items[i]->key_size);
            text_puts(text, " = ");
        }
        toml_write_value(text, list->items[i]);
    }
    text_putc(text, is_table ? '}' : ']');
}

void toml_write_value(Text *text, const Value *value) {
    switch (value->type) {
    case VALUE_NULL: break;
    case VALUE_BOOL: text_puts(text, value->boolean ? "true" : "false"); break;
    case VALUE_INTEGER: text_printf(text, "%" PRId64, value->integer); break;
    case VALUE_FLOAT: toml_write_float(text, value->number); break;
    case VALUE_STRING: write_quoted(text, value->string, value->count); break;
    case VALUE_DATETIME: text_puts(text, value->string); break;
    case VALUE_ARRAY:
    case VALUE_TABLE: write_list(text, value); break;
    }
}
