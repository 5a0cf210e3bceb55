/* NumPy's .npy files: one array, after a header that is a Python dict. */
#ifndef HEADLIGHT_FORMAT_NPY_H
#define HEADLIGHT_FORMAT_NPY_H

#include "common/base/file.h"
#include "common/format/tensor_file.h"

/* The dtype that NumPy calls "i8" or "f4", or N_DTYPES. */
Dtype dtype_from_numpy(const char *code, size_t size);

bool npy_recognise(Bytes bytes);

/* Reads integers and floats in either byte order and either axis order. The tensor has no name,
 * and may point into `bytes`. */
bool npy_parse(Arena *arena, Bytes bytes, StoredTensor *tensor, Error *err);

/* The same, but a matrix that lies column by column, as pandas's do, is left so and not copied. */
bool npy_parse_matrix(Arena *arena, Bytes bytes, StoredTensor *tensor, bool *by_columns,
                      Error *err);

/* For any dtype but BF16, which NumPy lacks. */
bool npy_write(const char *path, const StoredTensor *tensor, Error *err);

#endif
