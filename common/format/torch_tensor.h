/* One tensor of a torch.save file, from the call that would rebuild it and its storage. */
#ifndef HEADLIGHT_FORMAT_TORCH_TENSOR_H
#define HEADLIGHT_FORMAT_TORCH_TENSOR_H

#include "common/format/pickle.h"
#include "common/format/tensor_file.h"
#include "common/format/zip.h"

typedef struct {
    Arena *arena;
    Zip zip;
    const char *folder; /* of all entries, with its slash */
    bool big_endian;
    size_t budget; /* bytes that tensors may still take: a stride of 0 makes much from little */
} TorchArchive;

/* Returns the pickle's object, or NULL. */
Pickled *torch_open(Arena *arena, Bytes bytes, TorchArchive *archive, Error *err);

/* Whether the object is a tensor of any sort, readable or not. */
bool torch_is_tensor(const Pickled *object);

/* Fills in all but the name. */
bool torch_tensor(TorchArchive *archive, const Pickled *object, StoredTensor *tensor, Error *err);

#endif
