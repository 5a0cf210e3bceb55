#include "analyze/render/render.h"
#include "common/base/version.h"
#include "common/format/safetensors.h"

/* The metadata entry that names the command, and marks a file as ours to replace. */
static const char MARK[] = "headlight_analysis";

static bool is_saved(Arena *arena, Bytes old) {
    return safetensors_has_mark(arena, old, MARK);
}

bool save_check(const char *path, Error *err) {
    return file_check_writable(path, &(Author){"--save", is_saved}, err) ||
           error_in(err, "--save: ");
}

static StoredTensor as_stored(Arena *arena, const Finding *finding) {
    const Array *array = &finding->array;
    StoredTensor stored = {
        .name = finding->name, .dtype = DTYPE_F64, .rank = array->rank, .data = array->values};
    for (int axis = 0; axis < array->rank; axis++) stored.shape[axis] = array->shape[axis];
    if (!array->is_integer) return stored;
    size_t count = stored_count(&stored);
    int64_t *integers = arena_new(arena, int64_t, count);
    for (size_t i = 0; integers && i < count; i++) integers[i] = (int64_t)array->values[i];
    stored.dtype = DTYPE_I64;
    stored.data = integers;
    return stored;
}

bool save_tensors(const char *path, const char *command, const Findings *findings, Error *err) {
    size_t count = 0;
    for (const Finding *f = findings->first; f; f = f->next) count += f->kind == FINDING_TENSOR;
    if (count == 0)
        return bad_input(err, "--save: `%s` has no tensors to save; use --json or --csv", command);

    Arena scratch = {0};
    MetadataEntry metadata[] = {{MARK, command}, {"headlight_version", HEADLIGHT_VERSION}};
    StoredTensor *tensors = arena_new(&scratch, StoredTensor, count);
    TensorFile file = {.tensors = tensors, .metadata = metadata, .n_metadata = COUNT_OF(metadata)};
    for (const Finding *f = findings->first; tensors && f; f = f->next)
        if (f->kind == FINDING_TENSOR) tensors[file.n_tensors++] = as_stored(&scratch, f);
    bool ok = arena_ok(&scratch, err) && safetensors_write(path, &file, err);
    arena_free(&scratch);
    return ok;
}
