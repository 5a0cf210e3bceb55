#include "tests/support/torch_file.h"

#include <string.h>

#include "common/format/zip.h"

TorchFile torch_file_new(void) {
    TorchFile file = {.pickle = text_new(&test_arena)};
    pickle_raw(&file, "\x80\x02");
    return file;
}

static void put_bytes_of(Text *text, uint64_t number, size_t size) {
    text_append(text, &number, size);
}

void pickle_raw(TorchFile *file, const char *opcodes) {
    text_puts(&file->pickle, opcodes);
}

void pickle_string(TorchFile *file, const char *string) {
    pickle_raw(file, "X");
    put_bytes_of(&file->pickle, strlen(string), 4);
    pickle_raw(file, string);
}

void pickle_integer(TorchFile *file, int64_t number) {
    bool small = number == (int32_t)number;
    pickle_raw(file, small ? "J" : "\x8a\x08");
    put_bytes_of(&file->pickle, (uint64_t)number, small ? 4 : 8);
}

void pickle_float(TorchFile *file, double number) {
    pickle_raw(file, "G");
    put_bytes_of(&file->pickle, __builtin_bswap64(little_endian(&number, 8)), 8);
}

static void pickle_sizes(TorchFile *file, int rank, const size_t *sizes) {
    pickle_raw(file, "(");
    for (int axis = 0; axis < rank; axis++) pickle_integer(file, (int64_t)sizes[axis]);
    pickle_raw(file, "t");
}

void pickle_view(TorchFile *file, const char *storage_class, Bytes storage, int64_t offset,
                 int rank, const size_t *shape, const size_t *strides) {
    require(file->n_storages < COUNT_OF(file->storages), "too many storages");
    pickle_raw(file, "ctorch._utils\n_rebuild_tensor_v2\n((");
    pickle_string(file, "storage");
    pickle_raw(file, test_format("ctorch\n%s\n", storage_class));
    pickle_string(file, test_format("%zu", file->n_storages));
    pickle_string(file, "cuda:0");
    pickle_integer(file, (int64_t)storage.size / 4);
    pickle_raw(file, "tQ");
    pickle_integer(file, offset);
    pickle_sizes(file, rank, shape);
    pickle_sizes(file, rank, strides);
    pickle_raw(file, "\x89"
                     "ccollections\nOrderedDict\n)RtR");
    file->storages[file->n_storages++] = storage;
}

void pickle_tensor(TorchFile *file, const StoredTensor *tensor) {
    size_t strides[MAX_STORED_RANK] = {0}, stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0; stride *= tensor->shape[axis--])
        strides[axis] = stride;
    pickle_view(file, "FloatStorage", (Bytes){tensor->data, stored_bytes(tensor)}, 0, tensor->rank,
                tensor->shape, strides);
}

void pickle_state_dict(TorchFile *file, const TensorFile *tensors, const char *prefix) {
    pickle_raw(file, "ccollections\nOrderedDict\n)R(");
    for (size_t i = 0; i < tensors->n_tensors; i++) {
        pickle_string(file, test_format("%s%s", prefix, tensors->tensors[i].name));
        pickle_tensor(file, &tensors->tensors[i]);
    }
    pickle_raw(file, "u}b");
}

static void put_zeros(Text *text, size_t count) {
    while (count-- > 0) text_putc(text, 0);
}

/* As in torch's files, the local header has no sizes, and has padding that the directory lacks. */
static void add_entry(const TorchFile *file, Text *body, Text *directory, const char *name,
                      Bytes contents) {
    enum { PADDING = 7 };
    name = arena_format(body->arena, "saved as/%s", name);
    text_puts(directory, "PK\1\2");
    put_zeros(directory, 6);
    put_bytes_of(directory, file->compressed ? 8 : 0, 6);
    put_bytes_of(directory, file->without_crcs ? 0 : zip_crc(contents), 4);
    put_bytes_of(directory, contents.size, 4);
    put_bytes_of(directory, contents.size, 4);
    put_bytes_of(directory, strlen(name), 2);
    put_zeros(directory, 12);
    put_bytes_of(directory, body->size, 4);
    text_puts(directory, name);

    text_puts(body, "PK\3\4");
    put_zeros(body, 22);
    put_bytes_of(body, strlen(name), 2);
    put_bytes_of(body, PADDING, 2);
    text_puts(body, name);
    put_zeros(body, PADDING);
    text_append(body, contents.data, contents.size);
}

Bytes torch_file_bytes(TorchFile *file) {
    Arena *arena = file->pickle.arena;
    Text body = text_new(arena), directory = text_new(arena);
    const char *order = file->big_endian ? "big" : "little";
    pickle_raw(file, ".");
    add_entry(file, &body, &directory, "data.pkl", (Bytes){file->pickle.data, file->pickle.size});
    add_entry(file, &body, &directory, "byteorder", (Bytes){order, strlen(order)});
    for (size_t i = 0; i < file->n_storages; i++)
        add_entry(file, &body, &directory, arena_format(arena, "data/%zu", i), file->storages[i]);
    size_t start = body.size, end = start + directory.size;
    text_append(&body, directory.data, directory.size);

    text_puts(&body, "PK\6\6");
    put_zeros(&body, 28);
    put_bytes_of(&body, file->n_storages + 2, 8);
    put_bytes_of(&body, directory.size, 8);
    put_bytes_of(&body, start, 8);
    text_puts(&body, "PK\6\7");
    put_zeros(&body, 4);
    put_bytes_of(&body, end, 8);
    put_bytes_of(&body, 1, 4);
    text_puts(&body, "PK\5\6");
    put_zeros(&body, 18);
    return (Bytes){body.data, body.size};
}
