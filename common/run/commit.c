#include "common/run/commit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/version.h"
#include "common/format/safetensors.h"

static const char *const ARRAY_NAMES[N_COMMIT_ARRAYS] = {"weights", "first_moment",
                                                         "second_moment"};

/* The metadata that is a number. Hashes are stored as the signed integers with their bits. */
static const struct {
    const char *key;
    size_t offset;
} NUMBERS[] = {
    {"step", offsetof(Commit, state.step)},
    {"diverged_at", offsetof(Commit, state.diverged_at)},
    {"updates", offsetof(Commit, updates)},
    {"last_row", offsetof(Commit, last_row)},
    {"data_hash", offsetof(Commit, data_hash)},
    {"start_hash", offsetof(Commit, start_hash)},
};

bool commit_write(const char *folder, const Commit *commit, Error *err) {
    Arena scratch = {0};
    StoredTensor tensors[1 + N_COMMIT_ARRAYS] = {
        {"metrics", DTYPE_U8, 1, {commit->metrics.size}, commit->metrics.data}};
    for (int i = 0; i < N_COMMIT_ARRAYS; i++)
        tensors[1 + i] =
            (StoredTensor){ARRAY_NAMES[i], DTYPE_F32, 1, {commit->n_params}, commit->arrays[i]};
    MetadataEntry metadata[2 + COUNT_OF(NUMBERS)] = {
        {"status", RUN_STATUS_NAMES[commit->state.status]}, {"config", commit->config}};
    for (size_t i = 0; i < COUNT_OF(NUMBERS); i++) {
        const int64_t *number = (const void *)((const char *)commit + NUMBERS[i].offset);
        metadata[2 + i] =
            (MetadataEntry){NUMBERS[i].key, arena_format(&scratch, "%" PRId64, *number)};
    }
    const char *path = path_join(&scratch, folder, RUN_RESUME);
    TensorFile file = {tensors, COUNT_OF(tensors), metadata, COUNT_OF(metadata)};
    bool ok = arena_ok(&scratch, err) && safetensors_write_sealed(path, &file, FORMAT_VERSION, err);
    arena_free(&scratch);
    return ok;
}

static bool take_metadata(const TensorFile *file, Commit *commit) {
    for (size_t i = 0; i < COUNT_OF(NUMBERS); i++) {
        const char *digits = tensor_file_metadata(file, NUMBERS[i].key);
        if (!digits) return false;
        *(int64_t *)(void *)((char *)commit + NUMBERS[i].offset) = strtoll(digits, NULL, 10);
    }
    const char *status = tensor_file_metadata(file, "status");
    for (RunStatus s = RUN_UNFINISHED; status && s <= RUN_DIVERGED; s++)
        if (strcmp(status, RUN_STATUS_NAMES[s]) == 0) commit->state.status = s;
    commit->config = tensor_file_metadata(file, "config");
    return commit->config && commit->state.status != RUN_PENDING && commit->state.step >= 0 &&
           commit->updates >= 0;
}

static bool take_tensors(const TensorFile *file, Commit *commit) {
    for (int i = 0; i < N_COMMIT_ARRAYS; i++) {
        const StoredTensor *array = tensor_file_find(file, ARRAY_NAMES[i]);
        if (!array || array->dtype != DTYPE_F32) return false;
        if (i > 0 && stored_count(array) != commit->n_params) return false;
        commit->n_params = stored_count(array);
        commit->arrays[i] = array->data;
    }
    const StoredTensor *metrics = tensor_file_find(file, "metrics");
    if (metrics) commit->metrics = (Bytes){metrics->data, stored_bytes(metrics)};
    return metrics;
}

bool commit_read(Arena *arena, const char *folder, Commit *commit, Error *err) {
    const char *path = path_join(arena, folder, RUN_RESUME);
    TensorFile file;
    if (!safetensors_read(arena, path, &file, err) || !safetensors_check_seal(path, &file, err))
        return false;
    *commit = (Commit){0};
    return (take_metadata(&file, commit) && take_tensors(&file, commit)) ||
           bad_input(err, "%s: this file does not hold the state of a run", path);
}

bool commit_outdates(const Commit *commit, Bytes metrics) {
    Bytes saved = commit->metrics;
    if (metrics.size < saved.size) return memcmp(metrics.data, saved.data, metrics.size) == 0;
    return metrics.size > saved.size && commit->state.status != RUN_UNFINISHED &&
           memcmp(metrics.data, saved.data, saved.size) == 0;
}
