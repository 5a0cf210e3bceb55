#include "common/model/foreign.h"

#include <string.h>

#include "common/format/scanner.h"
#include "common/format/torch.h"
#include "common/model/bridge.h"
#include "common/model/import.h"
#include "common/model/lens_config.h"

static const char EMBEDDING[] = "embed.W_E", BRIDGE_EMBEDDING[] = "embed.weight";

static bool is_embedding(const char *name) {
    return name_ends_in(name, EMBEDDING) || name_ends_in(name, BRIDGE_EMBEDDING);
}

static bool refuse_mlps(const TensorFile *file, Error *err) {
    for (size_t i = 0; i < file->n_tensors; i++) {
        const char *name = file->tensors[i].name;
        if (strstr(name, ".mlp."))
            return bad_input(err,
                             "the model has an MLP (%s), and Headlight opens attention-only "
                             "models",
                             phrase_excerpt(name, strlen(name)).text);
    }
    return true;
}

static bool from_bridge(Arena *scratch, StoredTensor *tensors, size_t count, Facts *facts,
                        Error *err) {
    TensorFile file = {.tensors = tensors, .n_tensors = count};
    if (!facts->sources[FACT_N_HEADS] && import_find(&file, "attn.q.weight"))
        return bad_input(err, "TransformerLens 4 keeps the heads side by side, so the tensors do "
                              "not tell how many there are; say with --set model.n_heads=N");
    facts->adjacent_pairs = true;
    for (size_t i = 0; i < count; i++)
        if (!bridge_to_ours(scratch, &tensors[i], (size_t)facts->spec.n_heads, err)) return false;
    return arena_ok(scratch, err);
}

static bool adapt(Arena *scratch, const Value *config, Facts *facts, TensorFile *file, Error *err) {
    if (!refuse_mlps(file, err)) return false;
    const StoredTensor *hooked = import_find(file, EMBEDDING);
    const StoredTensor *embedding = hooked ? hooked : import_find(file, BRIDGE_EMBEDDING);
    if (!embedding)
        return bad_input(err,
                         "there is no tensor named %s, so these are not TransformerLens "
                         "weights; docs/other-tools.md lists the names",
                         EMBEDDING);
    facts->any_context = !import_has_position_table(file);
    if (config && !lens_config_read(config, facts, err)) return false;

    /* A wrapper such as DataParallel or torch.compile puts its own name before every tensor's. */
    size_t prefix = strlen(embedding->name) - strlen(hooked ? EMBEDDING : BRIDGE_EMBEDDING);
    StoredTensor *tensors = arena_copy(scratch, file->tensors, file->n_tensors * sizeof *tensors);
    if (!tensors) return out_of_memory(err);
    for (size_t i = 0; i < file->n_tensors; i++)
        if (strncmp(tensors[i].name, embedding->name, prefix) == 0) tensors[i].name += prefix;
    file->tensors = tensors;
    return hooked || from_bridge(scratch, tensors, file->n_tensors, facts, err);
}

bool foreign_from_torch(Arena *scratch, Bytes bytes, Facts *facts, TensorFile *file,
                        const Value **config, Error *err) {
    TorchModel model;
    if (!torch_parse(scratch, bytes, &(TorchQuery){is_embedding, lens_config_has_key}, &model, err))
        return false;
    if (model.n_models > 1)
        facts_assume(facts, arena_format(facts->arena,
                                         "of the file's %zu models, the one under \"%s\" is meant",
                                         model.n_models,
                                         phrase_excerpt(model.key, strlen(model.key)).text));
    *file = model.file;
    *config = model.config;
    return adapt(scratch, *config, facts, file, err);
}

bool foreign_from_safetensors(Arena *scratch, Facts *facts, TensorFile *file, const Value **config,
                              Error *err) {
    const char *text = tensor_file_metadata(file, "config");
    if (!text) text = tensor_file_metadata(file, "cfg");
    const Value *table = text ? json_parse(scratch, "", (Bytes){text, strlen(text)}, err) : NULL;
    *config = NULL;
    for (size_t i = 0; value_is(table, VALUE_TABLE) && i < table->count; i++)
        if (lens_config_has_key(table->items[i]->key)) *config = table;
    if (text && !*config)
        facts_assume(facts, "the config in the metadata is not TransformerLens's as JSON, and is "
                            "not read");
    return arena_ok(scratch, err) && adapt(scratch, *config, facts, file, err);
}

const char *foreign_other_format(Bytes bytes) {
    Scanner s = {.at = bytes.data, .end = bytes.data + bytes.size};
    if (scan_sees(&s, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"))
        return "torch.save's legacy format, from before PyTorch 1.6; load it there and save it "
               "again";
    if (scan_sees(&s, "\x80") && scan_ahead(&s, 1) >= 2 && scan_ahead(&s, 1) <= 5)
        return "a plain pickle; save the model with torch.save or as safetensors";
    if (scan_sees(&s, "version https://git-lfs"))
        return "a Git LFS pointer, not the weights; fetch them with git lfs pull";
    if (scan_sees(&s, "<!DOCTYPE") || scan_sees(&s, "<!doctype") || scan_sees(&s, "<html"))
        return "a web page, not the weights; download the raw file";
    return NULL;
}
