/* safetensors files: a JSON header of names, dtypes and shapes, then the raw data. */
#ifndef HEADLIGHT_FORMAT_SAFETENSORS_H
#define HEADLIGHT_FORMAT_SAFETENSORS_H

#include "common/base/file.h"
#include "common/format/tensor_file.h"

enum { MAX_SAFETENSORS_HEADER = 100000000 }; /* bytes, as in the reference library */

bool safetensors_read(Arena *arena, const char *path, TensorFile *file, Error *err);

/* The tensors point into `bytes`. `name` stands for them in messages. */
bool safetensors_parse(Arena *arena, const char *name, Bytes bytes, TensorFile *file, Error *err);

/* Whether the bytes start as such a file does. */
bool safetensors_recognise(Bytes bytes);

/* Publishes the file without copying the data. Its bytes do not depend on the order in which
 * tensors and metadata are listed. */
bool safetensors_write(const char *path, const TensorFile *file, Error *err);

/* Whether the bytes are a file with the metadata entry `mark`. Check the arena afterwards. */
bool safetensors_has_mark(Arena *arena, Bytes bytes, const char *mark);

/* A sealed file has two more metadata entries: "headlight_format", the format version, and
 * "checksum", which covers all other metadata and every tensor's name, dtype, shape and data. */
bool safetensors_write_sealed(const char *path, const TensorFile *file, int version, Error *err);

/* Whether the file has any trace of a seal. */
bool safetensors_is_sealed(const TensorFile *file);

/* Refuses a file that has no seal, was altered, or is from a newer version of the format. */
bool safetensors_check_seal(const char *name, const TensorFile *file, Error *err);

#endif
