#include "common/format/tensor_file.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tensors are read and written as they lie in memory, which must be little-endian"
#endif

static const struct {
    const char *name;
    size_t size;
} DTYPES[N_DTYPES] = {
    [DTYPE_BOOL] = {"BOOL", 1}, [DTYPE_U8] = {"U8", 1},     [DTYPE_I8] = {"I8", 1},
    [DTYPE_U16] = {"U16", 2},   [DTYPE_I16] = {"I16", 2},   [DTYPE_U32] = {"U32", 4},
    [DTYPE_I32] = {"I32", 4},   [DTYPE_U64] = {"U64", 8},   [DTYPE_I64] = {"I64", 8},
    [DTYPE_F16] = {"F16", 2},   [DTYPE_BF16] = {"BF16", 2}, [DTYPE_F32] = {"F32", 4},
    [DTYPE_F64] = {"F64", 8},
};

const char *dtype_name(Dtype dtype) {
    return DTYPES[dtype].name;
}

size_t dtype_size(Dtype dtype) {
    return DTYPES[dtype].size;
}

uint64_t little_endian(const void *bytes, size_t size) {
    uint64_t number = 0;
    memcpy(&number, bytes, size);
    return number;
}

size_t stored_count(const StoredTensor *tensor) {
    size_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) count = size_mul(count, tensor->shape[axis]);
    return count;
}

size_t stored_bytes(const StoredTensor *tensor) {
    return size_mul(stored_count(tensor), dtype_size(tensor->dtype));
}

static double from_half(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                  : exponent == 0 ? ldexp(fraction, -24)
                                  : ldexp(1024 + fraction, exponent - 25);
    return bits >> 15 ? -size : size;
}

static double from_single(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

double stored_at(const StoredTensor *tensor, size_t i) {
    const char *data = tensor->data;
    double x;
    switch (tensor->dtype) {
    case DTYPE_I8: return (int8_t)little_endian(data + i, 1);
    case DTYPE_U16: return (uint16_t)little_endian(data + 2 * i, 2);
    case DTYPE_I16: return (int16_t)little_endian(data + 2 * i, 2);
    case DTYPE_U32: return (uint32_t)little_endian(data + 4 * i, 4);
    case DTYPE_I32: return (int32_t)little_endian(data + 4 * i, 4);
    case DTYPE_U64: return (double)little_endian(data + 8 * i, 8);
    case DTYPE_I64: return (double)(int64_t)little_endian(data + 8 * i, 8);
    case DTYPE_F16: return from_half((uint16_t)little_endian(data + 2 * i, 2));
    case DTYPE_BF16: return from_single((uint32_t)little_endian(data + 2 * i, 2) << 16);
    case DTYPE_F32: return from_single((uint32_t)little_endian(data + 4 * i, 4));
    case DTYPE_F64: memcpy(&x, data + 8 * i, sizeof x); return x;
    default: return (unsigned char)data[i];
    }
}

/* Large files are nearly all float32, which here and below is spared the choice of type. */
void stored_to_doubles(const StoredTensor *tensor, double *out) {
    const char *data = tensor->data;
    size_t i = 0, count = stored_count(tensor);
    for (float x[4]; tensor->dtype == DTYPE_F32 && i + 4 <= count; i += 4) {
        memcpy(x, data + 4 * i, sizeof x);
        for (size_t k = 0; k < 4; k++) out[i + k] = x[k];
    }
    for (; i < count; i++) out[i] = stored_at(tensor, i);
}

size_t stored_count_finite(const StoredTensor *tensor) {
    enum { AT_ONCE = 64, EXPONENT = 0x7f800000 };
    const char *data = tensor->data;
    size_t i = 0, count = stored_count(tensor);
    for (; tensor->dtype == DTYPE_F32 && i + AT_ONCE <= count; i += AT_ONCE) {
        int others = 0;
        for (size_t k = 0; k < AT_ONCE; k++)
            others += ((uint32_t)little_endian(data + 4 * (i + k), 4) & EXPONENT) == EXPONENT;
        if (others) break;
    }
    while (i < count && isfinite(stored_at(tensor, i))) i++;
    return i;
}

bool stored_gather(Arena *arena, StoredTensor *tensor, const size_t *strides, bool big_endian,
                   Error *err) {
    size_t count = stored_count(tensor), size = dtype_size(tensor->dtype), dense = 1;
    bool in_order = !big_endian;
    for (int axis = tensor->rank - 1; axis >= 0; dense *= tensor->shape[axis--])
        in_order &= tensor->shape[axis] == 1 || strides[axis] == dense;
    if (in_order || count == 0) return true;

    char *out = arena_alloc(arena, count, size);
    if (!out) return out_of_memory(err);
    for (size_t i = 0; i < count; i++) {
        size_t offset = 0, rest = i;
        for (int axis = tensor->rank - 1; axis >= 0; rest /= tensor->shape[axis--])
            offset += rest % tensor->shape[axis] * strides[axis];
        const char *element = (const char *)tensor->data + offset * size;
        for (size_t b = 0; b < size; b++)
            out[i * size + b] = element[big_endian ? size - 1 - b : b];
    }
    tensor->data = out;
    return true;
}

Phrase phrase_shape(int rank, const size_t *shape) {
    Phrase phrase = {"["};
    size_t used = 1, room = sizeof phrase.text - 24; /* leaves space for one more size */
    for (int axis = 0; axis < rank && used < room; axis++)
        used += (size_t)snprintf(phrase.text + used, 23, "%s%zu", axis ? ", " : "", shape[axis]);
    phrase.text[used] = ']';
    return phrase;
}

const StoredTensor *tensor_file_find(const TensorFile *file, const char *name) {
    for (size_t i = 0; i < file->n_tensors; i++)
        if (strcmp(file->tensors[i].name, name) == 0) return &file->tensors[i];
    return NULL;
}

const char *tensor_file_metadata(const TensorFile *file, const char *key) {
    for (size_t i = 0; i < file->n_metadata; i++)
        if (strcmp(file->metadata[i].key, key) == 0) return file->metadata[i].value;
    return NULL;
}
