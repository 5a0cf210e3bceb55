#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/base/version.h"
#include "common/format/json.h"
#include "common/format/safetensors.h"
#include "common/format/utf8.h"

static const char VERSION_KEY[] = "headlight_format", CHECKSUM_KEY[] = "checksum";

/* A file's contents in the one order in which they are written and summed. */
typedef struct {
    StoredTensor *tensors;
    MetadataEntry *metadata; /* with room for the seal's two entries */
    size_t n_tensors, n_metadata;
} Ordered;

/* Wider dtypes first, as the reference library has it, so that every tensor is aligned. */
static int compare_tensors(const void *a, const void *b) {
    const StoredTensor *x = a, *y = b;
    int wider = (int)dtype_size(y->dtype) - (int)dtype_size(x->dtype);
    return wider ? wider : strcmp(x->name, y->name);
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const MetadataEntry *)a)->key, ((const MetadataEntry *)b)->key);
}

static void add_entry(Ordered *ordered, const char *key, const char *value) {
    ordered->metadata[ordered->n_metadata++] = (MetadataEntry){key, value};
    qsort(ordered->metadata, ordered->n_metadata, sizeof(MetadataEntry), compare_entries);
}

static bool put_in_order(Arena *arena, const TensorFile *file, Ordered *ordered, Error *err) {
    *ordered = (Ordered){.tensors = arena_new(arena, StoredTensor, file->n_tensors),
                         .metadata = arena_new(arena, MetadataEntry, file->n_metadata + 2),
                         .n_tensors = file->n_tensors,
                         .n_metadata = file->n_metadata};
    if (!arena_ok(arena, err)) return false;
    for (size_t i = 0; i < file->n_tensors; i++) ordered->tensors[i] = file->tensors[i];
    for (size_t i = 0; i < file->n_metadata; i++) ordered->metadata[i] = file->metadata[i];
    qsort(ordered->tensors, ordered->n_tensors, sizeof(StoredTensor), compare_tensors);
    qsort(ordered->metadata, ordered->n_metadata, sizeof(MetadataEntry), compare_entries);
    return true;
}

static uint64_t hash_string(const char *string, uint64_t hash) {
    return hash_bytes(string, strlen(string), hash);
}

/* Of the contents rather than the bytes, so that it survives a copy by the safetensors library. */
static Phrase checksum(const Ordered *ordered) {
    uint64_t hash = 0;
    for (size_t i = 0; i < ordered->n_metadata; i++)
        if (strcmp(ordered->metadata[i].key, CHECKSUM_KEY) != 0)
            hash = hash_string(ordered->metadata[i].value,
                               hash_string(ordered->metadata[i].key, hash));
    for (size_t i = 0; i < ordered->n_tensors; i++) {
        const StoredTensor *t = &ordered->tensors[i];
        hash = hash_string(dtype_name(t->dtype), hash_string(t->name, hash));
        hash = hash_string(phrase_shape(t->rank, t->shape).text, hash);
        hash = hash_bytes(t->data, stored_bytes(t), hash);
    }
    return phrase_format("xxh64:%016" PRIx64, hash);
}

static void write_header(Text *text, const Ordered *ordered) {
    JsonWriter json = {.text = text};
    json_open_object(&json, NULL);
    if (ordered->n_metadata > 0) {
        json_open_object(&json, "__metadata__");
        for (size_t i = 0; i < ordered->n_metadata; i++)
            json_string(&json, ordered->metadata[i].key, ordered->metadata[i].value);
        json_close_object(&json);
    }
    int64_t offset = 0;
    for (size_t i = 0; i < ordered->n_tensors; i++) {
        const StoredTensor *t = &ordered->tensors[i];
        json_open_object(&json, t->name);
        json_string(&json, "dtype", dtype_name(t->dtype));
        json_open_array(&json, "shape");
        for (int axis = 0; axis < t->rank; axis++)
            json_integer(&json, NULL, (int64_t)t->shape[axis]);
        json_close_array(&json);
        json_open_array(&json, "data_offsets");
        json_integer(&json, NULL, offset);
        json_integer(&json, NULL, offset += (int64_t)stored_bytes(t));
        json_close_array(&json);
        json_close_object(&json);
    }
    json_close_object(&json);
    text_append(text, "       ", (8 - text->size % 8) % 8);
}

static bool publish(Arena *arena, const char *path, const Ordered *ordered, Error *err) {
    Text header = text_new(arena);
    write_header(&header, ordered);
    uint64_t size = header.size;
    if (size > MAX_SAFETENSORS_HEADER || ordered->n_tensors >= MAX_STORED_TENSORS)
        return bad_input(err, "%s: too many tensors or too much metadata for one file", path);
    Writer writer;
    if (!writer_open(arena, path, &writer, err)) return false;
    writer_put(&writer, &size, sizeof size);
    writer_put(&writer, header.data, header.size);
    for (size_t i = 0; i < ordered->n_tensors; i++)
        writer_put(&writer, ordered->tensors[i].data, stored_bytes(&ordered->tensors[i]));
    return writer_commit(&writer, err);
}

bool safetensors_write(const char *path, const TensorFile *file, Error *err) {
    Arena scratch = {0};
    Ordered ordered;
    bool ok = put_in_order(&scratch, file, &ordered, err) && publish(&scratch, path, &ordered, err);
    arena_free(&scratch);
    return ok;
}

/* The writer would replace bytes that are not UTF-8, and the checksum would then never match. */
static bool check_encoding(const char *path, const TensorFile *file, Error *err) {
    for (size_t i = 0, offset; i < file->n_metadata; i++) {
        const MetadataEntry *entry = &file->metadata[i];
        if (!utf8_check(bytes_of(entry->value), &offset, err))
            return error_in(err, "%s: cannot store the %s: ", path, entry->key);
    }
    return true;
}

bool safetensors_write_sealed(const char *path, const TensorFile *file, int version, Error *err) {
    Arena scratch = {0};
    Ordered ordered;
    bool ok = check_encoding(path, file, err) && put_in_order(&scratch, file, &ordered, err);
    if (ok) {
        add_entry(&ordered, VERSION_KEY, arena_format(&scratch, "%d", version));
        Phrase sum = checksum(&ordered);
        add_entry(&ordered, CHECKSUM_KEY, sum.text);
        ok = publish(&scratch, path, &ordered, err);
    }
    arena_free(&scratch);
    return ok;
}

bool safetensors_is_sealed(const TensorFile *file) {
    const char *sum = tensor_file_metadata(file, CHECKSUM_KEY);
    return tensor_file_metadata(file, VERSION_KEY) || (sum && strncmp(sum, "xxh64:", 6) == 0);
}

bool safetensors_check_seal(const char *name, const TensorFile *file, Error *err) {
    if (!safetensors_is_sealed(file))
        return bad_input(err, "%s: Headlight did not write this file: it has no checksum", name);
    /* The version comes first, since a newer format may sum differently. */
    const char *version = tensor_file_metadata(file, VERSION_KEY);
    long number = version ? strtol(version, NULL, 10) : 0;
    if (number > NEWEST_FORMAT)
        return bad_input(err,
                         "%s: format version %ld is newer than version %d, which Headlight %s "
                         "reads; upgrade Headlight",
                         name, number, NEWEST_FORMAT, HEADLIGHT_VERSION);
    Arena scratch = {0};
    Ordered ordered;
    const char *stored = tensor_file_metadata(file, CHECKSUM_KEY);
    bool ok = put_in_order(&scratch, file, &ordered, err);
    if (ok && (!stored || strcmp(stored, checksum(&ordered).text) != 0))
        ok = bad_input(err,
                       "%s: the checksum does not match, so the file is damaged or was altered; "
                       "copy it again (or, if you edited it on purpose, save it without metadata)",
                       name);
    arena_free(&scratch);
    return ok;
}
