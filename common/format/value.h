/* The tree that TOML and JSON are both read into. */
#ifndef HEADLIGHT_FORMAT_VALUE_H
#define HEADLIGHT_FORMAT_VALUE_H

#include <string.h>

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
    struct NameIndex *index; /* of a large table's keys */
    size_t key_size;         /* a key may hold NUL bytes */
    int origin;              /* the TOML reader's note of how a table came to be */
};

/* `value` may be NULL, as value_get gives for a missing member. */
static inline bool value_is(const Value *value, ValueType type) {
    return value && value->type == type;
}

static inline bool value_is_number(const Value *value) {
    return value_is(value, VALUE_INTEGER) || value_is(value, VALUE_FLOAT);
}

/* A string that holds no NUL. */
static inline bool value_is_text(const Value *value) {
    return value_is(value, VALUE_STRING) && strlen(value->string) == value->count;
}

/* Of arrays and tables within one another, in TOML and JSON alike. */
enum { MAX_NESTING = 128 };

/* The member of a table under one key (not a dotted path), or NULL. `table` may be any value, or
 * NULL. */
const Value *value_get(const Value *table, const char *key);

/* The same for a key of `size` bytes, and for a caller that means to change the member. */
Value *value_find(const Value *table, const char *key, size_t size);

/* Builders. They pass NULL along and leave failure in the arena, so check that once at the end.
 * Strings and keys are not copied. */
Value *value_new(Arena *arena, ValueType type);
Value *value_string(Arena *arena, const char *string);
void value_append(Arena *arena, Value *array, Value *item);

/* Adds a member, or replaces the one under that key. `item` takes the key as its name. */
void value_set(Arena *arena, Value *table, const char *key, Value *item);

/* The same for an item that already has its key and key_size. */
void value_put(Arena *arena, Value *table, Value *item);

/* "a string", "an array", ... for messages. */
const char *value_type_name(ValueType type);

#endif
