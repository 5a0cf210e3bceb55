#include "common/model/foreign.h"

#include <string.h>

#include "common/base/words.h"
#include "common/format/name_index.h"
#include "common/format/scanner.h"
#include "common/format/utf8.h"
#include "common/model/bridge.h"
#include "common/model/buffers.h"
#include "common/model/import.h"
#include "common/model/labels.h"
#include "common/model/own_module.h"
#include "common/model/tokenizer.h"

enum { MAX_SIDE_FILE_BYTES = 1 << 26 };

static const char EMBEDDING[] = "embed.W_E", BRIDGE_EMBEDDING[] = "embed.weight";

/* ---- Names ---- */

static bool is_among(const char *word, size_t length, const char *const *list) {
    for (; *list; list++)
        if (strlen(*list) == length && strncmp(word, *list, length) == 0) return true;
    return false;
}

/* Less what torch.compile, DataParallel and TransformerLens 4 put in it, and the underscore of a
 * grouped layer's _W_K. It is never longer, so `to` has room if it is as large as `name`. */
static void unwrap(char *to, const char *name) {
    static const char *const WRAPPERS[] = {"_orig_mod", "module", "_original_component", NULL};
    static const char *const GROUPED[] = {"_W_K", "_W_V", "_b_K", "_b_V", NULL};
    for (size_t length; length = strcspn(name, "."), name[length]; name += length + 1) {
        if (is_among(name, length, WRAPPERS)) continue;
        memcpy(to, name, length + 1);
        to += length + 1;
    }
    name += is_among(name, strlen(name), GROUPED);
    memcpy(to, name, strlen(name) + 1);
}

static bool is_embedding(const char *name) {
    char bare[512];
    if (strlen(name) >= sizeof bare) return false;
    unwrap(bare, name);
    return name_ends_in(bare, EMBEDDING) || name_ends_in(bare, BRIDGE_EMBEDDING);
}

static bool same_tensor(const StoredTensor *a, const StoredTensor *b) {
    return a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof(size_t)) == 0 &&
           (stored_bytes(a) == 0 || memcmp(a->data, b->data, stored_bytes(a)) == 0);
}

/* A wrapper may list a tensor again under a second name. n_averaged is an AveragedModel's count. */
static bool unwrap_all(Arena *scratch, TensorFile *file, Error *err) {
    StoredTensor *kept = arena_new(scratch, StoredTensor, file->n_tensors);
    NameIndex index = {0};
    size_t count = 0;
    for (size_t i = 0; i < file->n_tensors; i++) {
        const StoredTensor *t = &file->tensors[i];
        char *name = arena_new(scratch, char, strlen(t->name) + 1);
        if (!arena_ok(scratch, err)) return false;
        unwrap(name, t->name);
        size_t twin = name_index_find(&index, name, strlen(name));
        if (twin != NAME_ABSENT && !same_tensor(t, &kept[twin]))
            return bad_input(err, "%s is there twice, with different values",
                             phrase_shown(name).text);
        if (twin != NAME_ABSENT || (name_ends_in(name, "n_averaged") && t->rank == 0)) continue;
        name_index_add(scratch, &index, name, strlen(name), count);
        kept[count] = *t;
        kept[count++].name = name;
    }
    file->tensors = kept;
    file->n_tensors = count;
    return arena_ok(scratch, err);
}

/* A module that holds the model puts its own name before every tensor's. */
static TensorFile without_prefix(Arena *scratch, TensorFile file, const char *embedding) {
    const StoredTensor *found = import_find(&file, embedding);
    StoredTensor *tensors = arena_copy(scratch, file.tensors, file.n_tensors * sizeof *tensors);
    size_t prefix = found ? strlen(found->name) - strlen(embedding) : 0;
    for (size_t i = 0; found && tensors && i < file.n_tensors; i++)
        if (strncmp(tensors[i].name, found->name, prefix) == 0) tensors[i].name += prefix;
    if (tensors) file.tensors = tensors;
    return file;
}

static bool refuse_mlps(const TensorFile *file, Error *err) {
    static const char *const MLPS[] = {"mlp", "ffn", "ffwd", "feed_forward", NULL};
    for (const StoredTensor *t = file->tensors; t < file->tensors + file->n_tensors; t++) {
        const char *at = t->name;
        for (size_t length; length = strcspn(at, "."), at[length]; at += length + 1)
            if (is_among(at, length, MLPS))
                return bad_input(err,
                                 "the model has an MLP (%s), and Headlight opens attention-only "
                                 "models",
                                 phrase_shown(t->name).text);
    }
    return true;
}

/* ---- Layouts ---- */

static bool has_bridge_names(const TensorFile *file) {
    for (size_t i = 0; i < file->n_tensors; i++)
        if (!bridge_knows(file->tensors[i].name) && !is_buffer(&file->tensors[i])) return false;
    return tensor_file_find(file, BRIDGE_EMBEDDING) != NULL;
}

static bool from_bridge(Arena *scratch, TensorFile *file, Facts *facts, Error *err) {
    if (!facts->sources[FACT_N_HEADS] && import_find(file, "attn.q.weight"))
        return bad_input(err, "TransformerLens 4 keeps the heads side by side, so the tensors do "
                              "not tell how many there are; say with --set model.n_heads=N");
    StoredTensor *tensors = arena_copy(scratch, file->tensors, file->n_tensors * sizeof *tensors);
    if (!tensors) return out_of_memory(err);
    file->tensors = tensors;
    facts->adjacent_pairs = true;
    for (size_t i = 0; i < file->n_tensors; i++)
        if (!bridge_to_ours(scratch, &tensors[i], (size_t)facts->spec.n_heads, err)) return false;
    return arena_ok(scratch, err);
}

/* A module of someone's own may have an embed.W_E too. */
static bool has_lens_names(const TensorFile *file) {
    for (size_t i = 0; i < file->n_tensors; i++)
        if (starts_with(file->tensors[i].name, "blocks.") &&
            strstr(file->tensors[i].name, ".attn.W_"))
            return true;
    return tensor_file_find(file, EMBEDDING) && tensor_file_find(file, "unembed.W_U");
}

/* ---- Files beside the weights ---- */

/* In their folder, or for a checkpoint in the one above. NULL if there is none. */
static const char *path_beside(Arena *arena, const char *weights, const char *name) {
    if (!weights) return NULL;
    const char *folder = path_folder(arena, weights), *path = path_join(arena, folder, name);
    if (path_is_file(path)) return path;
    if (strcmp(path_name(path_absolute(arena, folder)), "checkpoints") != 0) return NULL;
    path = path_join(arena, path_folder(arena, path_absolute(arena, folder)), name);
    return path_is_file(path) ? path : NULL;
}

static const Value *read_json(Arena *scratch, const char *path, Error *err) {
    Bytes text;
    if (!file_read(scratch, path, MAX_SIDE_FILE_BYTES, &text, err)) return NULL;
    return json_parse(scratch, path, utf8_without_mark(text), err);
}

static bool not_read(Facts *facts, const char *path, const Error *cause) {
    if (cause->status != STATUS_BAD_INPUT) return false;
    facts_assume(facts, arena_format(facts->arena, "%s is not read: %s", path, cause->message));
    return true;
}

static bool add_config_beside(Arena *scratch, Foreign *foreign, Facts *facts, Error *err) {
    const char *path = path_beside(facts->arena, foreign->path, "config.json");
    const Value *config = path ? read_json(scratch, path, err) : NULL;
    if (path && !config) return not_read(facts, path, err);
    if (config)
        foreign_configs_add(scratch, &foreign->configs,
                            (ForeignConfig){path, config, CONFIG_BESIDE, true, .is_named = true});
    return arena_ok(scratch, err) && arena_ok(facts->arena, err);
}

bool foreign_names(Arena *scratch, const Foreign *foreign, Facts *facts, Checkpoint *checkpoint,
                   Error *err) {
    CheckpointLabels *labels = &checkpoint->labels;
    if (!labels_read_names(scratch, &foreign->file, facts, labels, err)) return false;
    checkpoint->from_tokenizer = tensor_file_metadata(&foreign->file, FROM_TOKENIZER) != NULL;
    const char *path = path_beside(scratch, foreign->path, "tokenizer.json");
    if (!path || labels->token_names) return arena_ok(scratch, err);
    const Value *root = read_json(scratch, path, err);
    if (root) labels->token_names = tokenizer_names(facts->arena, root, facts->spec.d_vocab, err);
    if (!labels->token_names) return not_read(facts, path, err);
    if (facts->spec.d_vocab_out == facts->spec.d_vocab) labels->output_names = labels->token_names;
    checkpoint->from_tokenizer = true;
    facts_assume(facts, arena_format(facts->arena, "the tokens are those of %s", path));
    return true;
}

/* ---- The whole ---- */

static bool adapt(Arena *scratch, Facts *facts, Foreign *foreign, Error *err) {
    TensorFile *file = &foreign->file;
    if (!unwrap_all(scratch, file, err) || (!foreign->map && !refuse_mlps(file, err)) ||
        !add_config_beside(scratch, foreign, facts, err))
        return false;
    TensorFile hooked = without_prefix(scratch, *file, EMBEDDING);
    TensorFile bridge = without_prefix(scratch, *file, BRIDGE_EMBEDDING);
    bool is_hooked = !foreign->map && has_lens_names(&hooked);
    bool is_bridge = !foreign->map && has_bridge_names(&bridge);
    if (is_hooked || is_bridge) *file = is_hooked ? hooked : bridge;
    facts->any_context = (is_hooked || is_bridge) && !import_has_position_table(file);
    facts->is_bridge = is_bridge;
    if (!arena_ok(scratch, err) ||
        !foreign_configs_read(scratch, &foreign->configs, file, facts, err))
        return false;
    if (is_hooked || is_bridge) return is_hooked || from_bridge(scratch, file, facts, err);
    NameMap recognised;
    if (!foreign->map && !own_module_map(scratch, file, facts, &recognised, err)) return false;
    return name_map_apply(scratch, foreign->map ? foreign->map : &recognised, facts, file, err) &&
           refuse_mlps(file, err);
}

/* A loose tensor that is only named like a mask may be anything, such as a batch's padding. */
static TensorFile with_loose_masks(Arena *scratch, const TorchModel *model, Facts *facts) {
    StoredTensor *kept = arena_new(scratch, StoredTensor, model->file.n_tensors);
    size_t count = 0;
    for (size_t i = 0; kept && i < model->file.n_tensors; i++) {
        const StoredTensor *t = &model->file.tensors[i];
        if (!model->loose[i] || is_buffer(t))
            kept[count++] = *t;
        else
            facts_assume(
                facts,
                arena_format(facts->arena,
                             "%s is not read, since it is neither a weight nor a square mask",
                             phrase_shown(t->name).text));
    }
    return (TensorFile){.tensors = kept, .n_tensors = count};
}

bool foreign_from_torch(Arena *scratch, Bytes bytes, Facts *facts, Foreign *foreign, Error *err) {
    static const TorchQuery QUERY = {is_embedding, foreign_config_has_key, foreign_config_is_name,
                                     names_a_mask};
    TorchModel model;
    if (!torch_parse(scratch, bytes, &QUERY, &model, err)) return false;
    if (model.n_models == 0)
        return bad_input(err, "it holds no model: no state dict, and no module with weights");
    if (model.n_models > 1)
        facts_assume(facts, arena_format(facts->arena,
                                         "of the file's %zu models, the one under \"%s\" is meant",
                                         model.n_models, phrase_shown(model.key).text));
    foreign->file = with_loose_masks(scratch, &model, facts);
    for (const TorchConfig *c = model.configs; c < model.configs + model.n_configs; c++) {
        Phrase key = phrase_shown(c->key);
        const char *source = *c->key ? arena_format(facts->arena, "the file's \"%s\"", key.text)
                                     : "the file's top level";
        foreign_configs_add(scratch, &foreign->configs,
                            (ForeignConfig){source, c->value, c->place,
                                            .is_named = foreign_config_is_name(c->key)});
    }
    return adapt(scratch, facts, foreign, err);
}

bool foreign_from_safetensors(Arena *scratch, Facts *facts, Foreign *foreign, Error *err) {
    const TensorFile *file = &foreign->file;
    for (size_t i = 0; i < file->n_metadata; i++) {
        const MetadataEntry *e = &file->metadata[i];
        if (!foreign_config_is_name(e->key)) continue;
        const char *source =
            arena_format(facts->arena, "the metadata's \"%s\"", phrase_shown(e->key).text);
        foreign_configs_add(scratch, &foreign->configs,
                            (ForeignConfig){source, value_string(scratch, e->value), CONFIG_BESIDE,
                                            .is_named = true});
    }
    return adapt(scratch, facts, foreign, err);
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
