#include "common/format/value.h"

#include <string.h>

#include "common/format/name_index.h"

enum { INDEXED_FROM = 16 }; /* members; a smaller table is searched in order */

static size_t member_number(const Value *table, const char *key, size_t size) {
    if (!table || table->type != VALUE_TABLE) return NAME_ABSENT;
    if (table->index) return name_index_find(table->index, key, size);
    for (size_t i = 0; i < table->count; i++)
        if (table->items[i]->key_size == size && memcmp(table->items[i]->key, key, size) == 0)
            return i;
    return NAME_ABSENT;
}

Value *value_find(const Value *table, const char *key, size_t size) {
    size_t number = member_number(table, key, size);
    return number == NAME_ABSENT ? NULL : table->items[number];
}

const Value *value_get(const Value *table, const char *key) {
    return value_find(table, key, strlen(key));
}

Value *value_new(Arena *arena, ValueType type) {
    Value *value = arena_new(arena, Value, 1);
    if (value) value->type = type;
    return value;
}

Value *value_string(Arena *arena, const char *string) {
    Value *value = value_new(arena, VALUE_STRING);
    if (!value) return NULL;
    value->string = string;
    value->count = strlen(string);
    return value;
}

void value_append(Arena *arena, Value *array, Value *item) {
    if (!array || !item) return;
    Value **items =
        arena_grow(arena, array->items, array->count, &array->capacity, sizeof(Value *));
    if (!items) return;
    array->items = items;
    items[array->count++] = item;
}

void value_put(Arena *arena, Value *table, Value *item) {
    if (!table || !item) return;
    size_t number = member_number(table, item->key, item->key_size);
    if (number != NAME_ABSENT) {
        table->items[number] = item;
        return;
    }
    value_append(arena, table, item);
    if (!table->index && table->count >= INDEXED_FROM)
        table->index = arena_new(arena, NameIndex, 1);
    if (!table->index) return;
    for (size_t i = table->index->count; i < table->count && !arena->failed; i++)
        name_index_add(arena, table->index, table->items[i]->key, table->items[i]->key_size, i);
}

void value_set(Arena *arena, Value *table, const char *key, Value *item) {
    if (!item) return;
    item->key = key;
    item->key_size = strlen(key);
    value_put(arena, table, item);
}

const char *value_type_name(ValueType type) {
    static const char *const names[] = {
        [VALUE_NULL] = "null",          [VALUE_BOOL] = "a boolean",
        [VALUE_INTEGER] = "an integer", [VALUE_FLOAT] = "a float",
        [VALUE_STRING] = "a string",    [VALUE_DATETIME] = "a date or time",
        [VALUE_ARRAY] = "an array",     [VALUE_TABLE] = "a table",
    };
    return names[type];
}
