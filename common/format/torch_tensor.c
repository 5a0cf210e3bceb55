#include "common/format/torch_tensor.h"

#include <string.h>

#include "common/base/words.h"
#include "common/format/utf8.h"

/* Each dtype's storage class, and its name where the storage is untyped. */
static const char *const TYPES[N_DTYPES][2] = {
    [DTYPE_BOOL] = {"torch.BoolStorage", "torch.bool"},
    [DTYPE_U8] = {"torch.ByteStorage", "torch.uint8"},
    [DTYPE_I8] = {"torch.CharStorage", "torch.int8"},
    [DTYPE_U16] = {"", "torch.uint16"},
    [DTYPE_I16] = {"torch.ShortStorage", "torch.int16"},
    [DTYPE_U32] = {"", "torch.uint32"},
    [DTYPE_I32] = {"torch.IntStorage", "torch.int32"},
    [DTYPE_U64] = {"", "torch.uint64"},
    [DTYPE_I64] = {"torch.LongStorage", "torch.int64"},
    [DTYPE_F16] = {"torch.HalfStorage", "torch.float16"},
    [DTYPE_BF16] = {"torch.BFloat16Storage", "torch.bfloat16"},
    [DTYPE_F32] = {"torch.FloatStorage", "torch.float32"},
    [DTYPE_F64] = {"torch.DoubleStorage", "torch.float64"},
};

enum { LONGEST_KEY = 255, SPARE_BYTES = 8 << 20 };

static ZipEntry *find_entry(TorchArchive *archive, const char *folder, const char *name) {
    return zip_find(&archive->zip, arena_format(archive->arena, "%s%s%.*s", archive->folder, folder,
                                                LONGEST_KEY, name));
}

Pickled *torch_open(Arena *arena, Bytes bytes, TorchArchive *archive, Error *err) {
    *archive =
        (TorchArchive){.arena = arena, .budget = size_add(size_mul(bytes.size, 4), SPARE_BYTES)};
    Zip *zip = &archive->zip;
    if (!zip_open(arena, bytes, zip, err)) return NULL;
    /* The folder has the name that the file was saved under, which may since have changed. */
    const char *first = zip->n_entries ? zip->entries[0].name : "";
    size_t length = strcspn(first, "/");
    archive->folder = arena_format(arena, "%.*s/", length < LONGEST_KEY ? (int)length : 0, first);
    ZipEntry *pickle = find_entry(archive, "", "data.pkl");
    ZipEntry *order = find_entry(archive, "", "byteorder");
    if (!arena_ok(arena, err)) return NULL;
    if (!pickle) {
        error_set(err, STATUS_BAD_INPUT,
                  "this zip archive is not from torch.save: it has no data.pkl");
        return NULL;
    }
    Bytes contents = {0};
    if (order && !zip_contents(zip, order, &contents, err)) return NULL;
    archive->big_endian = contents.size >= 3 && memcmp(contents.data, "big", 3) == 0;
    return zip_contents(zip, pickle, &contents, err) ? pickle_parse(arena, contents, err) : NULL;
}

bool torch_is_tensor(const Pickled *object) {
    const char *name = pickled_text(object->callable, PICKLED_GLOBAL);
    return name && starts_with(name, "torch.") && strstr(name, "._rebuild_");
}

/* A Parameter, or a tensor with attributes, wraps the call that matters. */
static Pickled unwrap(const Pickled *object) {
    Pickled call = *object;
    for (int depth = 0; depth < 4; depth++) {
        const Pickled *first = pickled_item(call.arguments, 0);
        if (first && (pickled_calls(&call, "torch._utils._rebuild_parameter") ||
                      pickled_calls(&call, "torch._utils._rebuild_parameter_with_state")))
            call = *first;
        else if (first && pickled_calls(&call, "torch._tensor._rebuild_from_type_v2"))
            call = (Pickled){.callable = pickled_item(call.arguments, 0),
                             .arguments = pickled_item(call.arguments, 2)};
    }
    return call;
}

static bool read_size(const Pickled *object, size_t *size) {
    if (!object || object->kind != PICKLED_INTEGER || object->integer < 0) return false;
    *size = (size_t)object->integer;
    return true;
}

static bool read_sizes(const Pickled *list, size_t count, size_t *sizes) {
    if (!list || list->kind != PICKLED_LIST || list->count != count || count > MAX_STORED_RANK)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!read_size(list->items[i], &sizes[i])) return false;
    return true;
}

static bool read_dtype(const Pickled *type, Dtype *dtype, Error *err) {
    const char *name = pickled_text(type, PICKLED_GLOBAL);
    if (!name) return bad_input(err, "it has no dtype");
    for (*dtype = 0; *dtype < N_DTYPES; ++*dtype)
        if (strcmp(name, TYPES[*dtype][0]) == 0 || strcmp(name, TYPES[*dtype][1]) == 0) return true;
    return bad_input(err, "its type %s is not supported; convert it to float32",
                     phrase_shown(name).text);
}

/* `reference` is ("storage", its class, its key, a device, a count). */
static bool find_storage(TorchArchive *archive, const Pickled *reference, Bytes *storage,
                         Error *err) {
    const char *key = pickled_text(pickled_item(reference, 2), PICKLED_STRING);
    ZipEntry *entry = key ? find_entry(archive, "data/", key) : NULL;
    if (!arena_ok(archive->arena, err)) return false;
    if (!entry) return bad_input(err, "its storage is missing from the archive");
    return zip_contents(&archive->zip, entry, storage, err);
}

static bool read_view(TorchArchive *archive, const Pickled *arguments, Bytes storage,
                      StoredTensor *tensor, Error *err) {
    const Pickled *shape = pickled_item(arguments, 2);
    size_t offset, strides[MAX_STORED_RANK] = {0}, size = dtype_size(tensor->dtype);
    if (!shape || !read_size(pickled_item(arguments, 1), &offset) ||
        !read_sizes(shape, shape->count, tensor->shape) ||
        !read_sizes(pickled_item(arguments, 3), shape->count, strides))
        return bad_input(err, "its offset, shape or strides are malformed");
    tensor->rank = (int)shape->count;
    tensor->data = storage.data;
    if (stored_count(tensor) == 0) return true;

    size_t last = offset;
    for (int axis = 0; axis < tensor->rank; axis++)
        last = size_add(last, size_mul(tensor->shape[axis] - 1, strides[axis]));
    if (last >= storage.size / size) return bad_input(err, "it reaches outside its storage");
    if (stored_bytes(tensor) > archive->budget)
        return bad_input(err, "its shape %s is far larger than the data in the file",
                         phrase_shape(tensor->rank, tensor->shape).text);
    archive->budget -= stored_bytes(tensor);
    tensor->data = storage.data + offset * size;
    return stored_gather(archive->arena, tensor, strides, archive->big_endian, err);
}

bool torch_tensor(TorchArchive *archive, const Pickled *object, StoredTensor *tensor, Error *err) {
    /* The arguments: storage, offset, shape, strides, requires_grad, hooks, (dtype,) flags. */
    Pickled call = unwrap(object);
    bool untyped = pickled_calls(&call, "torch._utils._rebuild_tensor_v3");
    const Pickled *storage = pickled_item(call.arguments, 0);
    const Pickled *flags = pickled_item(call.arguments, 6 + untyped);
    bool dense = untyped || pickled_calls(&call, "torch._utils._rebuild_tensor_v2");
    if (!dense || !storage || storage->kind != PICKLED_PERSISTENT || (flags && flags->count > 0)) {
        const char *name = pickled_text(call.callable, PICKLED_GLOBAL);
        return bad_input(err, "it is not a plain dense tensor (%s); convert it to one",
                         name ? phrase_shown(name).text : "no known form");
    }
    const Pickled *type =
        untyped ? pickled_item(call.arguments, 6) : pickled_item(storage->arguments, 1);
    Bytes bytes;
    return read_dtype(type, &tensor->dtype, err) &&
           find_storage(archive, storage->arguments, &bytes, err) &&
           read_view(archive, call.arguments, bytes, tensor, err);
}
