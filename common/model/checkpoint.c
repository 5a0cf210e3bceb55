#include "common/model/checkpoint.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/base/machine.h"
#include "common/format/safetensors.h"
#include "common/format/zip.h"
#include "common/model/bridge.h"
#include "common/model/clamp.h"
#include "common/model/foreign.h"
#include "common/model/import.h"
#include "common/model/labels.h"
#include "common/model/lens_config.h"

StoredTensor *layout_stored(Arena *arena, const Layout *layout, Dtype dtype, const void *weights) {
    StoredTensor *tensors = arena_new(arena, StoredTensor, layout->n_tensors);
    for (size_t i = 0; tensors && i < layout->n_tensors; i++) {
        const TensorInfo *info = &layout->tensors[i];
        tensors[i] =
            (StoredTensor){.name = info->name,
                           .dtype = dtype,
                           .rank = info->rank,
                           .data = (const char *)weights + info->offset * dtype_size(dtype)};
        memcpy(tensors[i].shape, info->shape, sizeof info->shape);
    }
    return tensors;
}

bool checkpoint_write(const char *path, const Layout *layout, const float *weights,
                      const CheckpointLabels *labels, Error *err) {
    for (const TensorInfo *t = layout->tensors; t < layout->tensors + layout->n_tensors; t++)
        for (size_t i = 0; i < t->count; i++)
            if (!isfinite(weights[t->offset + i]))
                return run_failed(err, "%s: not written, since %s is not finite", path, t->name);
    Arena scratch = {0};
    TensorFile file = {.tensors = layout_stored(&scratch, layout, DTYPE_F32, weights),
                       .n_tensors = layout->n_tensors};
    bool ok = labels_write(&scratch, &layout->spec, labels, &file, err) &&
              safetensors_write_sealed(path, &file, spec_format(&layout->spec), err);
    arena_free(&scratch);
    return ok;
}

static bool build(const TensorFile *file, const Value *config, Facts *facts, Checkpoint *checkpoint,
                  Error *err) {
    Layout *layout = &checkpoint->layout;
    if (!import_facts(file, facts, err)) return false;
    ModelSpec spec = spec_simplified(facts->spec);
    if (!lens_config_check(config, &spec, err) || !layout_create(facts->arena, &spec, layout, err))
        return false;
    if (facts->clamps && !clamps_read(facts->arena, facts->clamps, NULL, &layout->spec, err))
        return false;
    checkpoint->weights = import_weights(facts->arena, file, layout, facts, err);
    if (!checkpoint->weights) return false;
    if (spec_rotates(&spec) && facts->adjacent_pairs) {
        if (!reorder_rotary_pairs(layout, checkpoint->weights, false, err)) return false;
        facts_assume(facts, "the file's rotary pairs are adjacent, so the coordinates of queries "
                            "and keys were reordered, which changes no score");
    }
    checkpoint->hash = hash_bytes(checkpoint->weights, layout->n_params * sizeof(double), 0);
    checkpoint->assumptions = facts->assumptions;
    checkpoint->n_assumptions = facts->n_assumptions;
    return arena_ok(facts->arena, err);
}

static bool open_safetensors(Arena *scratch, const char *name, Bytes bytes, Facts *facts,
                             Checkpoint *checkpoint, Error *err) {
    TensorFile file;
    const Value *config = NULL;
    if (!safetensors_parse(scratch, name, bytes, &file, err)) return false;
    bool ours = safetensors_is_sealed(&file);
    if (ours && !safetensors_check_seal(name, &file, err)) return false;
    checkpoint->foreign = !ours;
    checkpoint->format = ours ? "headlight" : "safetensors";
    facts->any_context = !import_has_position_table(&file);
    bool ok = ours ? labels_read(scratch, &file, facts, &checkpoint->labels, err)
                   : foreign_from_safetensors(scratch, facts, &file, &config, err);
    return (ok && build(&file, config, facts, checkpoint, err)) || error_in(err, "%s: ", name);
}

static bool open_bytes(Arena *scratch, const char *name, Bytes bytes, Facts *facts,
                       Checkpoint *checkpoint, Error *err) {
    *checkpoint = (Checkpoint){.labels = {.step = -1}, .foreign = true, .format = "torch"};
    if (bytes.size < 10 || safetensors_recognise(bytes))
        return open_safetensors(scratch, name, bytes, facts, checkpoint, err);
    if (!zip_recognise(bytes)) {
        const char *other = foreign_other_format(bytes);
        return bad_input(err, "%s: this is %s", name,
                         other ? other
                               : "not a weights file (safetensors or torch.save), or its first "
                                 "bytes are damaged");
    }
    TensorFile file;
    const Value *config;
    return (foreign_from_torch(scratch, bytes, facts, &file, &config, err) &&
            build(&file, config, facts, checkpoint, err)) ||
           error_in(err, "%s: ", name);
}

static bool read_with(const char *path, Facts *facts, Checkpoint *checkpoint, Error *err) {
    Arena scratch = {0};
    Bytes bytes;
    bool ok = arena_ok(facts->arena, err) &&
              file_read(&scratch, path, machine_memory() / 2, &bytes, err) &&
              open_bytes(&scratch, path, bytes, facts, checkpoint, err);
    arena_free(&scratch);
    return ok;
}

bool checkpoint_read(Arena *arena, const char *path, const char *const *settings, size_t n_settings,
                     Checkpoint *checkpoint, Error *err) {
    Facts facts = {.arena = arena};
    for (size_t i = 0; i < n_settings; i++)
        if (!facts_learn_setting(&facts, settings[i], err)) return false;
    return read_with(path, &facts, checkpoint, err);
}

bool checkpoint_parse(Arena *arena, const char *name, Bytes bytes, Checkpoint *checkpoint,
                      Error *err) {
    return open_bytes(arena, name, bytes, &(Facts){.arena = arena}, checkpoint, err);
}

bool checkpoint_read_as(Arena *arena, const char *path, const ModelSpec *spec,
                        Checkpoint *checkpoint, Error *err) {
    Facts facts = {.arena = arena};
    facts_from_spec(&facts, spec, "the config");
    if (!read_with(path, &facts, checkpoint, err)) return false;
    for (size_t i = 0; i < checkpoint->layout.n_params; i++)
        if (fabs(checkpoint->weights[i]) > FLT_MAX)
            return bad_input(err, "%s: a weight is too large for float32, which training uses",
                             path);
    return true;
}
