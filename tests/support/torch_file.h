/* Builds files as torch.save does: a pickle, written an opcode at a time, and its storages. */
#ifndef HEADLIGHT_TESTS_TORCH_FILE_H
#define HEADLIGHT_TESTS_TORCH_FILE_H

#include "common/format/tensor_file.h"
#include "tests/support/support.h"

typedef struct {
    Text pickle;
    Bytes storages[64];
    size_t n_storages;
    bool big_endian, compressed; /* what the archive claims */
    bool without_crcs;           /* as after torch.serialization.set_crc32_options(False) */
} TorchFile;

TorchFile torch_file_new(void);

/* Opcodes as Python spells them: "(" is a mark, "t" a tuple, "}" a dict, "u" its items. */
void pickle_raw(TorchFile *file, const char *opcodes);
void pickle_string(TorchFile *file, const char *string);
void pickle_integer(TorchFile *file, int64_t number);
void pickle_float(TorchFile *file, double number);

/* A view of a new storage, such as a "FloatStorage". `shape` and `strides` have `rank` sizes. */
void pickle_view(TorchFile *file, const char *storage_class, Bytes storage, int64_t offset,
                 int rank, const size_t *shape, const size_t *strides);

/* A float32 tensor in row-major order. */
void pickle_tensor(TorchFile *file, const StoredTensor *tensor);

/* An OrderedDict of float32 tensors, with `prefix` before each name. */
void pickle_state_dict(TorchFile *file, const TensorFile *tensors, const char *prefix);

/* Ends the pickle and returns the archive. */
Bytes torch_file_bytes(TorchFile *file);

#endif
