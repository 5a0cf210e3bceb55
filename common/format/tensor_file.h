/* Tensors as files hold them, whatever the format: safetensors, npy or torch.save. */
#ifndef HEADLIGHT_FORMAT_TENSOR_FILE_H
#define HEADLIGHT_FORMAT_TENSOR_FILE_H

#include "common/base/text.h"

typedef enum {
    DTYPE_BOOL,
    DTYPE_U8,
    DTYPE_I8,
    DTYPE_U16,
    DTYPE_I16,
    DTYPE_U32,
    DTYPE_I32,
    DTYPE_U64,
    DTYPE_I64,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_F32,
    DTYPE_F64,
    N_DTYPES
} Dtype;

const char *dtype_name(Dtype dtype); /* as safetensors spells it: "F32" */
size_t dtype_size(Dtype dtype);

static inline bool dtype_is_float(Dtype dtype) {
    return dtype >= DTYPE_F16;
}

enum { MAX_STORED_RANK = 8, MAX_STORED_TENSORS = 50000 };

typedef struct {
    const char *name;
    Dtype dtype;
    int rank;
    size_t shape[MAX_STORED_RANK];
    const void *data; /* row-major and little-endian; perhaps unaligned, so never cast it */
} StoredTensor;

/* Elements and bytes. Both stick at SIZE_MAX. */
size_t stored_count(const StoredTensor *tensor);
size_t stored_bytes(const StoredTensor *tensor);

/* One element, or all of them, from any dtype. */
double stored_at(const StoredTensor *tensor, size_t i);
void stored_to_doubles(const StoredTensor *tensor, double *out);

/* How many elements come before the first NaN or infinity; all, if there is none. */
size_t stored_count_finite(const StoredTensor *tensor);

/* Puts a view in row-major, little-endian order, copying it only if it must. `strides` [rank] count
 * elements, and the caller has checked that they stay inside the data. */
bool stored_gather(Arena *arena, StoredTensor *tensor, const size_t *strides, bool big_endian,
                   Error *err);

/* An unsigned number of up to 8 bytes, at any address. */
uint64_t little_endian(const void *bytes, size_t size);

/* "[2, 12, 5]" */
Phrase phrase_shape(int rank, const size_t *shape);

typedef struct {
    const char *key, *value;
} MetadataEntry;

typedef struct {
    const StoredTensor *tensors;
    size_t n_tensors;
    const MetadataEntry *metadata;
    size_t n_metadata;
} TensorFile;

/* Each is NULL if the file has none of that name. */
const StoredTensor *tensor_file_find(const TensorFile *file, const char *name);
const char *tensor_file_metadata(const TensorFile *file, const char *key);

#endif
