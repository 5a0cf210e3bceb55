#include "tests/support/fuzz_targets.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/data/prose.h"
#include "common/format/json.h"
#include "common/format/npy.h"
#include "common/format/safetensors.h"
#include "common/format/toml.h"
#include "common/model/buffers.h"
#include "common/model/clamp.h"
#include "common/model/foreign.h"
#include "common/model/import.h"
#include "common/model/labels.h"
#include "common/model/tokenizer.h"
#include "common/rule/rule.h"
#include "common/run/coefficients.h"
#include "tests/support/torch_file.h"

static void promise(bool kept, const char *what) {
    if (kept) return;
    fprintf(stderr, "broken promise: %s\n", what);
    abort();
}

static bool run_toml(Arena *arena, Bytes input, Error *err) {
    const Value *value = toml_parse(arena, "f", input, err);
    if (!value) return false;
    Text first = text_new(arena), second = text_new(arena);
    toml_write_value(&first, value);
    value = toml_parse_value(arena, text_string(&first), err);
    /* An array of tables nests one level deeper when it is written inline. */
    if (!value && strstr(err->message, "levels deep")) return true;
    promise(value != NULL, "written TOML can be read");
    toml_write_value(&second, value);
    promise(strcmp(text_string(&first), text_string(&second)) == 0, "TOML reads back the same");
    return true;
}

static bool run_json(Arena *arena, Bytes input, Error *err) {
    const Value *value = json_parse(arena, "f", input, err);
    if (!value) return false;
    Text text = text_new(arena);
    json_value(&(JsonWriter){.text = &text}, NULL, value);
    promise(!strpbrk(text_string(&text), "<>&"), "JSON is safe inside HTML");
    /* The writer ends a key at a NUL, which can make two keys the same. */
    promise(json_parse(arena, "f", (Bytes){text.data, text.size}, err) ||
                strstr(err->message, "twice"),
            "written JSON can be read");
    return true;
}

static void check_rows(const Dataset *d, int n_ctx) {
    promise(d->n_rows > 0 && d->starts[d->n_rows] == d->n_tokens, "the rows cover the tokens");
    for (size_t row = 0; row < d->n_rows; row++)
        promise(d->starts[row + 1] - d->starts[row] - 1 < (size_t)n_ctx, "rows fit n_ctx");
    for (size_t i = 0; i < d->n_tokens; i++) {
        int32_t token = d->tokens[i], target = d->targets[i];
        promise(token >= 0 && token < d->d_vocab, "tokens fit d_vocab");
        promise(target == UNSCORED || (target >= 0 && target < d->d_vocab_out), "targets fit");
        promise(!d->classes || d->classes[i] < d->class_names.count, "classes have names");
        promise(!d->token_names || *d->token_names[token], "tokens have names");
        promise(!d->output_names || target < 0 || *d->output_names[target], "targets have names");
    }
}

static bool run_tokens(Arena *arena, Bytes input, Error *err) {
    static const char *const names[] = {"a", "b", "1", "0", "#"};
    static const DatasetOptions options[] = {
        {.n_ctx = 8, .learn_names = true},
        {.n_ctx = 8, .d_vocab = 5, .d_vocab_out = 5, .token_names = names},
        {.n_ctx = 8, .d_vocab = 9, .d_vocab_out = 2, .learn_names = true, .header = ANSWER_YES},
        {.n_ctx = 8, .d_vocab = 9, .learn_names = true, .index = ANSWER_YES, .cells = CELLS_NAMES},
        {.n_ctx = 8, .learn_names = true, .cells = CELLS_CHARACTERS},
        {.n_ctx = 8, .learn_names = true, .separator = SEPARATOR_COMMA},
    };
    bool accepted = false;
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        Dataset dataset;
        if (!dataset_parse(arena, i % 2 ? "f" : "f.csv", input, &options[i], &dataset, err))
            continue;
        check_rows(&dataset, options[i].n_ctx);
        accepted = true;
    }
    return accepted;
}

static bool run_text(Arena *arena, Bytes input, Error *err) {
    static const ProseOptions options[] = {{UNIT_BYTES, 0, NULL},
                                           {UNIT_CHARACTERS, 0, NULL},
                                           {UNIT_CHARACTERS, 3, NULL},
                                           {UNIT_WORDS, 0, NULL},
                                           {UNIT_WORDS, 4, NULL}};
    bool accepted = false;
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        Prose learnt, again;
        if (!prose_parse(arena, "f", input, options[i], &learnt, err)) continue;
        ProseOptions given = {options[i].unit, learnt.d_vocab, learnt.names};
        promise(prose_parse(arena, "f", input, given, &again, err) && again.hash == learnt.hash,
                "text reads the same in the vocabulary that was learnt from it");
        for (size_t t = 0; t < learnt.tokens.count; t++)
            promise(packed_at(&learnt.tokens, t) < (uint32_t)learnt.d_vocab, "tokens fit d_vocab");
        Dataset row;
        DatasetOptions model = {
            8, learnt.d_vocab, learnt.d_vocab, learnt.names, learnt.names, .allow_unscored = true};
        if (prose_parse_row(arena, "f", arena_copy(arena, input.data, input.size), &model, &row,
                            err))
            check_rows(&row, model.n_ctx);
        accepted = true;
    }
    return accepted;
}

static bool run_weights(Arena *arena, Bytes input, Error *err) {
    Checkpoint checkpoint;
    if (!checkpoint_parse(arena, "f", input, &checkpoint, err)) return false;
    for (size_t i = 0; i < checkpoint.layout.n_params; i++)
        promise(isfinite(checkpoint.weights[i]), "weights are finite");
    return true;
}

static bool run_safetensors(Arena *arena, Bytes input, Error *err) {
    TensorFile file;
    CheckpointLabels labels;
    if (!safetensors_parse(arena, "f", input, &file, err)) return false;
    /* No mutation gets past the checksum, so what lies behind it is called directly. */
    labels_read(arena, &file, &(Facts){.arena = arena}, &labels, err);
    return run_weights(arena, input, err) || run_tokens(arena, input, err);
}

/* Likewise a pickle is wrapped in a sound archive, with storages to refer to. */
static bool run_pickle(Arena *arena, Bytes input, Error *err) {
    static const float storage[16] = {1, 2, 3, 4};
    TorchFile file = {.pickle = text_new(arena),
                      .n_storages = 12,
                      .big_endian = input.size % 2,
                      .without_crcs = true};
    for (size_t i = 0; i < file.n_storages; i++)
        file.storages[i] = (Bytes){(const char *)storage, sizeof storage};
    text_append(&file.pickle, input.data, input.size);
    Bytes archive = torch_file_bytes(&file);
    return run_weights(arena, archive, err) || run_tokens(arena, archive, err);
}

/* With each entry's checksum at 0, which is not checked. */
static bool run_archive(Arena *arena, Bytes input, Error *err) {
    enum { CRC_AT = 16 };
    char *copy = arena_copy(arena, input.data, input.size);
    promise(copy != NULL, "the input fits in memory");
    for (size_t i = 0; i + CRC_AT + 4 <= input.size; i++)
        if (memcmp(copy + i, "PK\1\2", 4) == 0) memset(copy + i + CRC_AT, 0, 4);
    return run_tokens(arena, (Bytes){copy, input.size}, err);
}

static bool run_map(Arena *arena, Bytes input, Error *err) {
    static const float values[24] = {1, 2, 3, 4};
    static const StoredTensor tensors[] = {{"e", DTYPE_F32, 2, {3, 2}, values},
                                           {"qkv", DTYPE_F32, 2, {6, 2}, values},
                                           {"o", DTYPE_F32, 3, {2, 1, 2}, values},
                                           {"b", DTYPE_F16, 1, {6}, values},
                                           {"step", DTYPE_I32, 0, {0}, values}};
    TensorFile file = {.tensors = tensors, .n_tensors = COUNT_OF(tensors)};
    const Value *root = toml_parse(arena, "f", input, err);
    Facts facts = {.arena = arena};
    NameMap map;
    return root && name_map_read(arena, root, &facts, &map, err) &&
           name_map_apply(arena, &map, &facts, &file, err) && import_facts(&file, &facts, err);
}

/* A config.json, after which come the names of some tensors, a line each. */
static bool run_module(Arena *arena, Bytes input, Error *err) {
    static const float values[12] = {1, 0, 1, 1, 2, 3};
    StoredTensor tensors[24];
    char *config = arena_copy(arena, input.data, input.size);
    promise(config != NULL, "the input fits in memory");
    Foreign foreign = {.file = {tensors, 0, &(MetadataEntry){"config", config}, 1}};
    size_t *count = &foreign.file.n_tensors;
    for (char *line = config;
         *count < COUNT_OF(tensors) && (line = strchr(line, '\n')) && line[1];) {
        static const StoredTensor SHAPES[] = {
            {.rank = 1, .shape = {2}},       {.rank = 1, .shape = {6}},
            {.rank = 2, .shape = {2, 2}},    {.rank = 2, .shape = {6, 2}},
            {.rank = 2, .shape = {2, 6}},    {.rank = 2, .shape = {1, 2}},
            {.rank = 3, .shape = {1, 2, 2}}, {.rank = 0}};
        *line++ = '\0';
        StoredTensor *t = &tensors[(*count)++];
        *t = SHAPES[(unsigned char)*line % COUNT_OF(SHAPES)]; /* the line's first byte chooses */
        t->name = ++line;
        t->dtype = DTYPE_F32;
        t->data = values;
    }
    Facts facts = {.arena = arena};
    Layout layout;
    if (!foreign_from_safetensors(arena, &facts, &foreign, err) ||
        !import_facts(&foreign.file, &facts, err))
        return false;
    ModelSpec spec = spec_simplified(facts.spec);
    return foreign_configs_check(&foreign.configs, &spec, err) &&
           layout_create(arena, &spec, &layout, err) &&
           buffers_check_masks(&foreign.file, &layout, &facts, err) &&
           import_weights(arena, &foreign.file, &layout, &facts, err);
}

static bool run_tokenizer(Arena *arena, Bytes input, Error *err) {
    enum { D_VOCAB = 5 };
    const Value *root = json_parse(arena, "f", input, err);
    const char *const *names = root ? tokenizer_names(arena, root, D_VOCAB, err) : NULL;
    for (int i = 0; names && i < D_VOCAB; i++) promise(*names[i], "tokens have names");
    return names != NULL;
}

static bool run_npy(Arena *arena, Bytes input, Error *err) {
    StoredTensor tensor;
    return npy_parse(arena, input, &tensor, err) && run_tokens(arena, input, err);
}

static void check_patterns(const Rule *rule, const Rule *twin, const Mask *mask) {
    static const int32_t tokens[3] = {1, 0, 2};
    double first[3][3], second[3][3];
    bool finite = rule_pattern(rule, tokens, 3, mask, first[0], 3);
    promise(finite || !rule_is_condition(rule), "a condition has a pattern");
    promise(finite || !rule_is_surely_finite(rule, 3, 3), "a rule that is surely finite is");
    promise(finite == rule_pattern(twin, tokens, 3, mask, second[0], 3), "ids fail as names do");
    for (int d = 0; finite && d < 3; d++) {
        promise(fabs(first[d][0] + first[d][1] + first[d][2] - 1) < 1e-15, "attention sums to 1");
        for (int s = 0; s < 3; s++) promise(first[d][s] == second[d][s], "ids mean what names do");
    }
}

static bool run_rule(Arena *arena, Bytes input, Error *err) {
    static const bool visible[9] = {0, 1, 1, 1, 1, 0, 0, 0, 1};
    const char *text = arena_copy(arena, input.data, input.size);
    promise(text != NULL, "the input fits in memory");
    Text quoted = text_new(arena);
    rule_quote(&quoted, text);
    promise(quoted.size > MAX_RULE_BYTES || rule_parse(arena, quoted.data, &text, 1, err),
            "a quoted name can be read");

    static const char *const names[] = {"a", "SEP", "'\n"};
    const Rule *rule = rule_parse(arena, text, names, COUNT_OF(names), err);
    if (!rule) return false;
    const Rule *twin = rule_parse(arena, rule_with_ids(rule), NULL, 0, err);
    promise(twin != NULL, "a rule with ids can be read");
    check_patterns(rule, twin, NULL);
    check_patterns(rule, twin, &(Mask){true, visible, 3});
    return true;
}

static bool run_clamps(Arena *arena, Bytes input, Error *err) {
    ModelSpec spec = {.n_layers = 2, .n_heads = 2, .n_ctx = 3, .d_vocab = 3}, again = spec;
    const Value *list = json_parse(arena, "f", input, err);
    if (!list || !clamps_read(arena, list, NULL, &spec, err)) return false;
    Text text = text_new(arena);
    clamps_write_json(&(JsonWriter){.text = &text}, NULL, &spec);
    list = json_parse(arena, "f", (Bytes){text.data, text.size}, err);
    promise(list && clamps_read(arena, list, NULL, &again, err) &&
                strcmp(clamps_describe(arena, &spec), clamps_describe(arena, &again)) == 0,
            "written clamps are read as the same");
    return true;
}

static bool run_coefficients(Arena *arena, Bytes input, Error *err) {
    return coefficients_parse(arena, "f", input, &(Coefficients){0}, err);
}

bool fuzz_run(const char *target, Bytes input) {
    static const struct {
        const char *name;
        bool (*run)(Arena *arena, Bytes input, Error *err);
    } targets[] = {
        {"toml", run_toml},       {"json", run_json},     {"safetensors", run_safetensors},
        {"zip", run_weights},     {"npy", run_npy},       {"pickle", run_pickle},
        {"tokens", run_tokens},   {"rule", run_rule},     {"text", run_text},
        {"map", run_map},         {"module", run_module}, {"tokenizer", run_tokenizer},
        {"archive", run_archive}, {"clamps", run_clamps}, {"llc", run_coefficients},
    };
    size_t i = 0;
    while (strcmp(target, targets[i].name) != 0) promise(++i < COUNT_OF(targets), "a known target");
    Arena arena = {0};
    Error err = {0};
    bool accepted = targets[i].run(&arena, input, &err);
    promise(accepted || (err.status == STATUS_BAD_INPUT && *err.message), "a refusal says why");
    arena_free(&arena);
    return accepted;
}
