/* The tree that TOML and JSON are both read into. */
#ifndef HEADLIGHT_FORMAT_VALUE_H
#define HEADLIGHT_FORMAT_VALUE_H

#include "common/base/arena.h"

typedef enum {
    VALUE_NULL,
    VALUE_BOOL,
    VALUE_INTEGER,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_DATETIME, /* any of TOML's four kinds, kept as text in `string` */
    VALUE_ARRAY,
    VALUE_TABLE,
} ValueType;

typedef struct Value Value;
struct Value {
    ValueType type;
    int line;        /* in its file, from 1; 0 if it came from none */
    const char *key; /* its name, if it is in a table */
    bool boolean;
    int64_t integer;
    double number;      /* of a float, and of an integer too */
    const char *string; /* NUL-terminated, of `count` bytes */
    Value **items;      /* of an array or a table, in the order written */
    size_t count, capacity;
};

/* The member of a table under one key (not a dotted path), or NULL. `table` may be NULL. */
const Value *value_get(const Value *table, const char *key);

/* "a string", "an array", ... for messages. */
const char *value_type_name(ValueType type);

#endif
