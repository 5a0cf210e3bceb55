/* Rows from a zip archive: NumPy's .npz, or a tensor or a dict of them from torch.save. Members
 * that nothing reads are only named, so they may be of any type. */
#include <string.h>

#include "common/data/builder.h"
#include "common/format/npy.h"
#include "common/format/torch_tensor.h"
#include "common/format/utf8.h"

/* A member that must be copied to be put in order lives as long as the rows point into it. */
static Arena *arena_for(const Builder *builder, const char *name) {
    return tensor_stays_in_file(name) ? builder->arena : builder->scratch;
}

/* An array that is alone is the tokens, unless its name says otherwise. */
static const char *member_name(const char *name, size_t n_members) {
    return n_members == 1 && !tensor_is_read(name) ? "tokens" : name;
}

static bool in_member(const Builder *builder, const char *name, Error *err) {
    return error_in(err, "%s: %s: ", builder->name, phrase_shown(name).text);
}

static bool from_npz(Builder *builder, Zip *zip, Error *err) {
    StoredTensor *tensors = arena_new(builder->scratch, StoredTensor, zip->n_entries);
    if (!tensors) return out_of_memory(err);
    bool by_columns = false;
    for (size_t i = 0; i < zip->n_entries; i++) {
        ZipEntry *entry = &zip->entries[i];
        const char *name = arena_copy(builder->scratch, entry->name, strlen(entry->name) - 4);
        if (!name) return out_of_memory(err);
        name = member_name(name, zip->n_entries);
        if (entry->compressed)
            return refuse_with_python(builder, "the arrays are compressed",
                                      "np.savez(f + \".plain.npz\", **np.load(f))", err);
        Bytes bytes;
        bool is_tokens = strcmp(name, "tokens") == 0 || strcmp(name, "input_ids") == 0;
        if (tensor_is_read(name) && !(zip_contents(zip, entry, &bytes, err) &&
                                      npy_parse_matrix(arena_for(builder, name), bytes, &tensors[i],
                                                       is_tokens ? &by_columns : NULL, err)))
            return in_member(builder, name, err);
        tensors[i].name = name;
    }
    TensorFile file = {.tensors = tensors, .n_tensors = zip->n_entries};
    return builder_from_tensors(builder, &file, by_columns, err);
}

static bool read_member(Builder *builder, TorchArchive *archive, const char *name,
                        const Pickled *object, StoredTensor *tensor, Error *err) {
    tensor->name = name;
    if (!tensor_is_read(name)) return true;
    archive->arena = arena_for(builder, name);
    bool ok = torch_is_tensor(object)
                  ? torch_tensor(archive, object, tensor, err)
                  : bad_input(err, "it is not a tensor; make it one with torch.as_tensor");
    return ok || in_member(builder, name, err);
}

static bool from_torch(Builder *builder, Bytes bytes, Error *err) {
    TorchArchive archive;
    const Pickled *root = torch_open(builder->scratch, bytes, &archive, err);
    if (!root) return error_in(err, "%s: ", builder->name);
    archive.zip.file = builder->file;
    bool is_tensor = torch_is_tensor(root);
    size_t count = is_tensor ? 1 : root->count / 2;
    if (root->kind == PICKLED_LIST || count == 0)
        return bad_input(err,
                         "%s: it holds %s; save a tensor [rows, positions], or a dict such as "
                         "{\"tokens\": x, \"targets\": y}. To join rows of different lengths, use "
                         "torch.nn.utils.rnn.pad_sequence(rows, True, -100)",
                         builder->name,
                         root->kind == PICKLED_LIST ? "a list or a tuple"
                                                    : "neither a tensor nor a plain dict of them");
    StoredTensor *tensors = arena_new(builder->scratch, StoredTensor, count);
    if (!tensors) return out_of_memory(err);
    for (size_t i = 0; i < count; i++) {
        const char *key = is_tensor ? "" : pickled_text(root->items[2 * i], PICKLED_STRING);
        if (!key) return bad_input(err, "%s: the dict's keys must be strings", builder->name);
        if (!read_member(builder, &archive, member_name(key, count),
                         is_tensor ? root : root->items[2 * i + 1], &tensors[i], err))
            return false;
    }
    TensorFile file = {.tensors = tensors, .n_tensors = count};
    return builder_from_tensors(builder, &file, false, err);
}

bool builder_from_archive(Builder *builder, Bytes bytes, Error *err) {
    Zip zip;
    if (!zip_open(builder->scratch, bytes, &zip, err)) return error_in(err, "%s: ", builder->name);
    zip.file = builder->file;
    size_t n_arrays = 0;
    for (size_t i = 0; i < zip.n_entries; i++) {
        if (path_ends_in(zip.entries[i].name, "/data.pkl")) return from_torch(builder, bytes, err);
        n_arrays += path_ends_in(zip.entries[i].name, ".npy");
    }
    if (n_arrays > 0 && n_arrays == zip.n_entries) return from_npz(builder, &zip, err);
    if (zip_find(&zip, "xl/workbook.xml"))
        return bad_input(err, "%s: this is an Excel workbook; save the sheet as CSV UTF-8",
                         builder->name);
    return bad_input(err, "%s: this zip archive is not from np.savez or torch.save; unzip it first",
                     builder->name);
}
