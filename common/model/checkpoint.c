#include "common/model/checkpoint.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/base/machine.h"
#include "common/format/safetensors.h"
#include "common/format/toml.h"
#include "common/format/zip.h"
#include "common/model/bridge.h"
#include "common/model/buffers.h"
#include "common/model/clamp.h"
#include "common/model/foreign.h"
#include "common/model/import.h"
#include "common/model/labels.h"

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

static bool build(const Foreign *from, Facts *facts, Checkpoint *checkpoint, Error *err) {
    const TensorFile *file = &from->file;
    Layout *layout = &checkpoint->layout;
    if (!import_facts(file, facts, err)) return false;
    ModelSpec spec = spec_simplified(facts->spec);
    if (!foreign_configs_check(&from->configs, &spec, err) ||
        !layout_create(facts->arena, &spec, layout, err) ||
        !buffers_check_masks(file, layout, facts, err))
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
    return true;
}

static bool finish(Arena *scratch, const Foreign *from, Facts *facts, Checkpoint *checkpoint,
                   Error *err) {
    if (!build(from, facts, checkpoint, err) ||
        (checkpoint->foreign && !foreign_names(scratch, from, facts, checkpoint, err)))
        return false;
    checkpoint->assumptions = facts->assumptions;
    checkpoint->n_assumptions = facts->n_assumptions;
    checkpoint->alternatives =
        (StringList){arena_copy(facts->arena, facts->alternatives, sizeof facts->alternatives),
                     facts->n_alternatives};
    return arena_ok(facts->arena, err);
}

static bool open_safetensors(Arena *scratch, const char *name, Bytes bytes, Foreign *from,
                             Facts *facts, Checkpoint *checkpoint, Error *err) {
    TensorFile *file = &from->file;
    if (!safetensors_parse(scratch, name, bytes, file, err)) return false;
    bool ours = safetensors_is_sealed(file);
    if (ours && !safetensors_check_seal(name, file, err)) return false;
    if (ours && from->map)
        return bad_input(err, "%s: Headlight wrote this file, so it takes no map", name);
    checkpoint->foreign = !ours;
    checkpoint->format = ours ? "headlight" : "safetensors";
    facts->any_context = !import_has_position_table(file);
    bool ok = ours ? labels_read(scratch, file, facts, &checkpoint->labels, err)
                   : foreign_from_safetensors(scratch, facts, from, err);
    return (ok && finish(scratch, from, facts, checkpoint, err)) || error_in(err, "%s: ", name);
}

static bool open_bytes(Arena *scratch, const char *name, Bytes bytes, Foreign from, Facts *facts,
                       Checkpoint *checkpoint, Error *err) {
    *checkpoint = (Checkpoint){.labels = {.step = -1}, .foreign = true, .format = "torch"};
    if (bytes.size < 10 || safetensors_recognise(bytes))
        return open_safetensors(scratch, name, bytes, &from, facts, checkpoint, err);
    if (!zip_recognise(bytes)) {
        const char *other = foreign_other_format(bytes);
        return bad_input(err, "%s: this is %s", name,
                         other ? other
                               : "not a weights file (safetensors or torch.save), or its first "
                                 "bytes are damaged");
    }
    return (foreign_from_torch(scratch, bytes, facts, &from, err) &&
            finish(scratch, &from, facts, checkpoint, err)) ||
           error_in(err, "%s: ", name);
}

static bool read_map(Arena *scratch, const char *path, Facts *facts, NameMap *map, Error *err) {
    const Value *root = toml_read(scratch, path, err);
    return root && (name_map_read(scratch, root, facts, map, err) || error_in(err, "%s: ", path));
}

static bool read_with(const char *path, const char *map_path, Facts *facts, Checkpoint *checkpoint,
                      Error *err) {
    Arena scratch = {0};
    Bytes bytes;
    NameMap map;
    Foreign from = {path, .map = map_path ? &map : NULL};
    bool ok = arena_ok(facts->arena, err) &&
              (!map_path || read_map(&scratch, map_path, facts, &map, err)) &&
              file_read(&scratch, path, machine_memory() / 2, &bytes, err) &&
              open_bytes(&scratch, path, bytes, from, facts, checkpoint, err);
    arena_free(&scratch);
    return ok;
}

bool checkpoint_read_mapped(Arena *arena, const char *path, StringList settings, const char *map,
                            Checkpoint *checkpoint, Error *err) {
    Facts facts = {.arena = arena};
    for (size_t i = 0; i < settings.count; i++)
        if (!facts_learn_setting(&facts, settings.items[i], err)) return false;
    return read_with(path, map, &facts, checkpoint, err);
}

bool checkpoint_read(Arena *arena, const char *path, Checkpoint *checkpoint, Error *err) {
    return checkpoint_read_mapped(arena, path, (StringList){0}, NULL, checkpoint, err);
}

bool checkpoint_parse(Arena *arena, const char *name, Bytes bytes, Checkpoint *checkpoint,
                      Error *err) {
    return open_bytes(arena, name, bytes, (Foreign){0}, &(Facts){.arena = arena}, checkpoint, err);
}

bool checkpoint_read_as(Arena *arena, const char *path, const ModelSpec *spec,
                        Checkpoint *checkpoint, Error *err) {
    Facts facts = {.arena = arena, .all_given = true};
    facts_from_spec(&facts, spec, "the config");
    if (!read_with(path, NULL, &facts, checkpoint, err)) return false;
    for (size_t i = 0; i < checkpoint->layout.n_params; i++)
        if (fabs(checkpoint->weights[i]) > FLT_MAX)
            return bad_input(err, "%s: a weight is too large for float32, which training uses",
                             path);
    return true;
}
