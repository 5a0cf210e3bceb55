/* Reading and checking the header. safetensors_write.c has the writer and the seal. */
#include "common/format/safetensors.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/machine.h"
#include "common/format/json.h"
#include "common/format/utf8.h"

static bool is_size(const Value *value) {
    return value->type == VALUE_INTEGER && value->integer >= 0;
}

static bool read_sizes(const Value *list, size_t most, size_t *sizes) {
    if (!value_is(list, VALUE_ARRAY) || list->count > most) return false;
    for (size_t i = 0; i < list->count; i++) {
        if (!is_size(list->items[i])) return false;
        sizes[i] = (size_t)list->items[i]->integer;
    }
    return true;
}

static bool read_dtype(const Value *name, Dtype *dtype, Error *err) {
    if (!value_is(name, VALUE_STRING)) return bad_input(err, "it has no dtype");
    for (*dtype = 0; *dtype < N_DTYPES; ++*dtype)
        if (strcmp(name->string, dtype_name(*dtype)) == 0) return true;
    return bad_input(err, "its dtype %s is not supported; convert it to float32",
                     phrase_excerpt(name->string, name->count).text);
}

static bool read_tensor(const Value *entry, Bytes data, StoredTensor *tensor, Error *err) {
    const Value *shape = value_get(entry, "shape"), *offsets = value_get(entry, "data_offsets");
    size_t span[2] = {0};
    if (strlen(entry->key) != entry->key_size) return bad_input(err, "its name holds a NUL");
    if (!read_dtype(value_get(entry, "dtype"), &tensor->dtype, err)) return false;
    if (!read_sizes(shape, MAX_STORED_RANK, tensor->shape))
        return bad_input(err, "its shape is not a list of at most %d sizes", MAX_STORED_RANK);
    if (!read_sizes(offsets, 2, span) || offsets->count != 2 || span[0] > span[1])
        return bad_input(err, "its data_offsets are not a start and an end");
    tensor->name = entry->key;
    tensor->rank = (int)shape->count;
    if (stored_bytes(tensor) != span[1] - span[0])
        return bad_input(err, "its shape %s of %s does not match its %zu bytes of data",
                         phrase_shape(tensor->rank, tensor->shape).text, dtype_name(tensor->dtype),
                         span[1] - span[0]);
    if (span[1] > data.size)
        return bad_input(err, "the file is truncated before the end of its data; copy it again");
    tensor->data = data.data + span[0];
    return true;
}

static bool read_metadata(Arena *arena, const Value *table, TensorFile *file, Error *err) {
    if (!table || table->type == VALUE_NULL) return true;
    if (table->type != VALUE_TABLE) return bad_input(err, "__metadata__ is not a JSON object");
    MetadataEntry *entries = arena_new(arena, MetadataEntry, table->count);
    if (!entries) return out_of_memory(err);
    for (size_t i = 0; i < table->count; i++) {
        const Value *item = table->items[i];
        if (!value_is_text(item) || strlen(item->key) != item->key_size)
            return bad_input(err, "the metadata entry %s is not a plain string",
                             phrase_excerpt(item->key, item->key_size).text);
        entries[i] = (MetadataEntry){item->key, item->string};
    }
    file->metadata = entries;
    file->n_metadata = table->count;
    return true;
}

static int compare_places(const void *a, const void *b) {
    const StoredTensor *x = a, *y = b;
    if (x->data != y->data) return (const char *)x->data < (const char *)y->data ? -1 : 1;
    if (stored_bytes(x) != stored_bytes(y)) return stored_bytes(x) < stored_bytes(y) ? -1 : 1;
    return strcmp(x->name, y->name);
}

/* The tensors must cover the data exactly, so that no byte goes unread or is read twice. */
static bool check_coverage(StoredTensor *tensors, size_t count, Bytes data, Error *err) {
    qsort(tensors, count, sizeof *tensors, compare_places);
    size_t covered = 0;
    for (size_t i = 0; i < count; covered += stored_bytes(&tensors[i++]))
        if (tensors[i].data != data.data + covered)
            return bad_input(err,
                             "the file is damaged: tensor %s overlaps another or follows a gap",
                             phrase_shown(tensors[i].name).text);
    return covered == data.size ||
           bad_input(err, "the file is damaged: %zu bytes follow the last tensor",
                     data.size - covered);
}

static bool parse(Arena *arena, Bytes bytes, TensorFile *file, Error *err) {
    if (bytes.size < 10)
        return bad_input(err, "the file is %s; copy it again", bytes.size ? "truncated" : "empty");
    if (!safetensors_recognise(bytes))
        return bad_input(err, "this is not a safetensors file, or its first bytes are damaged");
    size_t size = (size_t)little_endian(bytes.data, 8);
    if (size > bytes.size - 8)
        return bad_input(err, "the file is truncated within its header; copy it again");
    const Value *header = json_parse(arena, "header", (Bytes){bytes.data + 8, size}, err);
    if (!header) return err->status == STATUS_BAD_INPUT && error_in(err, "the file is damaged: ");
    if (header->type != VALUE_TABLE) return bad_input(err, "the header is not a JSON object");
    if (header->count > MAX_STORED_TENSORS)
        return bad_input(err, "more than the limit of %d tensors", MAX_STORED_TENSORS);

    Bytes data = {bytes.data + 8 + size, bytes.size - 8 - size};
    const Value *metadata = value_get(header, "__metadata__");
    StoredTensor *tensors = arena_new(arena, StoredTensor, header->count);
    if (!tensors) return out_of_memory(err);
    *file = (TensorFile){.tensors = tensors};
    for (size_t i = 0; i < header->count; i++) {
        const Value *entry = header->items[i];
        if (entry != metadata && !read_tensor(entry, data, &tensors[file->n_tensors++], err))
            return error_in(err, "tensor %s: ", phrase_excerpt(entry->key, entry->key_size).text);
    }
    return read_metadata(arena, metadata, file, err) &&
           check_coverage(tensors, file->n_tensors, data, err);
}

bool safetensors_recognise(Bytes bytes) {
    if (bytes.size < 9 || little_endian(bytes.data, 8) > MAX_SAFETENSORS_HEADER) return false;
    return bytes.data[8] && strchr("{ \t\r\n", bytes.data[8]);
}

bool safetensors_parse(Arena *arena, const char *name, Bytes bytes, TensorFile *file, Error *err) {
    return parse(arena, bytes, file, err) || error_in(err, "%s: ", name);
}

bool safetensors_read(Arena *arena, const char *path, TensorFile *file, Error *err) {
    Bytes bytes;
    return file_read(arena, path, machine_memory(), &bytes, err) &&
           safetensors_parse(arena, path, bytes, file, err);
}

bool safetensors_has_mark(Arena *arena, Bytes bytes, const char *mark) {
    TensorFile file;
    Error ignored;
    return parse(arena, bytes, &file, &ignored) && tensor_file_metadata(&file, mark);
}
