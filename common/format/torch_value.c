#include "common/format/torch_value.h"

#include <string.h>

#include "common/format/npy.h"
#include "common/format/utf8.h"

enum { MAX_CONFIG_KEYS = 1000, MAX_LIST_ITEMS = 64 };

/* A NumPy scalar is scalar(dtype("f8", ...), bytes). Protocol 2 spells bytes as Latin-1 text. */
static bool read_numpy_scalar(const Pickled *call, double *number) {
    if (!pickled_calls(call, "numpy.core.multiarray.scalar") &&
        !pickled_calls(call, "numpy._core.multiarray.scalar"))
        return false;
    const Pickled *type = pickled_item(call->arguments, 0),
                  *data = pickled_item(call->arguments, 1);
    const char *code = type ? pickled_text(pickled_item(type->arguments, 0), PICKLED_STRING) : NULL;
    if (pickled_calls(data, "_codecs.encode")) data = pickled_item(data->arguments, 0);
    if (!code || !data || (data->kind != PICKLED_STRING && data->kind != PICKLED_BYTES))
        return false;
    unsigned char bytes[8] = {0};
    const char *at = data->text, *end = at + data->size;
    for (size_t i = 0, length = 1; i < sizeof bytes && at < end; i++, at += length) {
        uint32_t byte = (unsigned char)*at;
        if (data->kind == PICKLED_STRING) length = utf8_decode(at, end, &byte);
        bytes[i] = (unsigned char)byte;
    }
    StoredTensor scalar = {.dtype = dtype_from_numpy(code, strlen(code)), .data = bytes};
    if (scalar.dtype == N_DTYPES) return false;
    *number = stored_at(&scalar, 0);
    return true;
}

static Value scalar_value(const Pickled *object) {
    Value value = {.type = VALUE_FLOAT};
    switch (object->kind) {
    case PICKLED_NONE: return (Value){.type = VALUE_NULL};
    case PICKLED_BOOL: return (Value){.type = VALUE_BOOL, .boolean = object->integer};
    case PICKLED_INTEGER:
        return (Value){
            .type = VALUE_INTEGER, .integer = object->integer, .number = (double)object->integer};
    case PICKLED_FLOAT: return (Value){.type = VALUE_FLOAT, .number = object->number};
    case PICKLED_STRING:
        return (Value){.type = VALUE_STRING, .string = object->text, .count = object->size};
    default: return read_numpy_scalar(object, &value.number) ? value : (Value){.type = VALUE_ARRAY};
    }
}

static Value *member_value(Arena *arena, const Pickled *object) {
    Value *value = value_new(arena, VALUE_NULL);
    if (value) *value = scalar_value(object);
    bool is_short_list = object->kind == PICKLED_LIST && object->count <= MAX_LIST_ITEMS;
    for (size_t i = 0; is_short_list && i < object->count; i++) {
        Value *item = value_new(arena, VALUE_NULL);
        if (item) *item = scalar_value(object->items[i]);
        value_append(arena, value, item);
    }
    return value;
}

const Value *torch_value(Arena *arena, const Pickled *object) {
    if (object->kind == PICKLED_STRING) return member_value(arena, object);
    Value *table = value_new(arena, VALUE_TABLE);
    for (size_t i = 0; i < object->count / 2 && i < MAX_CONFIG_KEYS; i++)
        if (pickled_key(object, i))
            value_set(arena, table, pickled_key(object, i),
                      member_value(arena, object->items[2 * i + 1]));
    return table;
}
