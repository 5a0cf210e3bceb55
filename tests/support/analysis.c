#include "tests/support/analysis.h"

#include <math.h>
#include <string.h>

#include "common/format/json.h"

static void *allocate(size_t count, size_t size) {
    void *memory = arena_alloc(&test_arena, count, size);
    require(memory, "out of memory");
    return memory;
}

/* Any 40 seeds in a row have every norm with every kind of positions, smeared and not. */
ModelSpec random_spec(uint64_t seed) {
    Random random = random_stream(seed, RANDOM_TEST, 0, 0);
    ModelSpec spec = {.normalization = (Normalization)(seed % 4),
                      .positions = (Positions)(seed % 5),
                      .smeared_keys = seed / 20 % 2};
    spec.n_layers = seed % 13 ? 1 + random_below(&random, 3) : 0;
    spec.n_heads = 1 + random_below(&random, 3);
    spec.d_model = 1 + random_below(&random, 18);
    spec.d_head = (1 + random_below(&random, 4)) * (spec.positions == POSITIONS_ROTARY ? 2 : 1);
    spec.n_ctx = 1 + random_below(&random, 9);
    spec.d_vocab = seed % 7 ? 2 + random_below(&random, 10) : spec.d_model;
    spec.d_vocab_out = seed % 3 ? spec.d_vocab : 1 + random_below(&random, 10);
    spec.biases = random_below(&random, 4) > 0;
    if (random_below(&random, 3) == 0) {
        spec.attention_scale = 0.8 + 3 * random_uniform(&random);
        spec.norm_epsilon = 0.3;
        spec.rotary_base = 7;
    }
    /* The first two show no future, which relative positions could not take. */
    static const char *const masks[] = {
        "s <= d and d - s < 2", "s < d or d == 0 and s == 0", "bidirectional", "s != d", "causal",
        "abs(d - s) < 2"};
    int first = random_below(&random, 10);
    size_t n_masks = spec_is_relative(&spec) || first > 3 ? 1 : (size_t)spec.n_layers;
    if (first < (spec_is_relative(&spec) ? 2 : 6) && spec.n_ctx > 1)
        spec.mask = (StringList){masks + first, n_masks};
    return spec;
}

TestModel *blank_model(ModelSpec spec) {
    TestModel *made = allocate(1, sizeof *made);
    assert_ok(layout_create(&test_arena, &spec, &made->layout, &test_error));
    made->weights = allocate(made->layout.n_params, sizeof(double));
    for (size_t t = 0; t < made->layout.n_tensors; t++) {
        const TensorInfo *info = &made->layout.tensors[t];
        for (size_t i = 0; i < info->count; i++)
            made->weights[info->offset + i] = info->start == STARTS_ONE;
    }
    assert_ok(model_create(&test_arena, &made->layout, made->weights, &made->model, &test_error));
    return made;
}

TestModel *random_model(ModelSpec spec, uint64_t seed) {
    TestModel *made = blank_model(spec);
    Random random = random_stream(seed, RANDOM_TEST, 1, 0);
    for (size_t t = 0; t < made->layout.n_tensors; t++) {
        const TensorInfo *info = &made->layout.tensors[t];
        bool large = info->kind <= TENSOR_W_POS || info->kind == TENSOR_SMEAR;
        for (size_t i = 0; i < info->count; i++)
            made->weights[info->offset + i] +=
                random_normal(&random) * (large ? 0.8 : 1 / sqrt(spec.d_model));
    }
    return made;
}

Matrix64 weights_of(const TestModel *model, TensorKind kind, int layer, int head) {
    const TensorInfo *info = layout_find(&model->layout, kind, layer);
    require(info, "the model has no tensor of kind %d in layer %d", kind, layer);
    size_t cols = info->shape[info->rank - 1],
           rows = info->rank > 1 ? info->shape[info->rank - 2] : 1;
    return matrix_of(model->weights + info->offset + (size_t)head * rows * cols, (int)rows,
                     (int)cols);
}

const char *write_model(const TestModel *model, const char *name, const char *task) {
    float *weights = allocate(model->layout.n_params, sizeof(float));
    for (size_t i = 0; i < model->layout.n_params; i++) weights[i] = (float)model->weights[i];
    CheckpointLabels labels = {0, task, model->model.token_names, model->model.output_names};
    const char *path = scratch_path(name);
    assert_ok(checkpoint_write(path, &model->layout, weights, &labels, &test_error));
    return path;
}

Dataset *random_rows(const ModelSpec *spec, int n_rows, bool ragged, uint64_t seed) {
    size_t room = (size_t)n_rows * (size_t)spec->n_ctx;
    Dataset *rows = allocate(1, sizeof *rows);
    *rows = (Dataset){.n_rows = (size_t)n_rows,
                      .starts = allocate((size_t)n_rows + 1, sizeof(size_t)),
                      .tokens = allocate(room, sizeof(int32_t)),
                      .targets = allocate(room, sizeof(int32_t)),
                      .d_vocab = spec->d_vocab,
                      .d_vocab_out = spec->d_vocab_out,
                      .longest = spec->n_ctx};
    Random random = random_stream(seed, RANDOM_TEST, 2, 0);
    for (int r = 0; r < n_rows; r++) {
        int length = ragged && r > 0 ? 1 + random_below(&random, spec->n_ctx) : spec->n_ctx;
        for (int i = 0; i < length; i++, rows->n_tokens++) {
            bool scored = i == length - 1 || random_below(&random, 4) > 0;
            rows->tokens[rows->n_tokens] = random_below(&random, spec->d_vocab);
            rows->targets[rows->n_tokens] =
                scored ? random_below(&random, spec->d_vocab_out) : UNSCORED;
        }
        rows->starts[r + 1] = rows->n_tokens;
    }
    return rows;
}

Dataset *typed_rows(const ModelSpec *spec, const char *text) {
    Dataset *rows = allocate(1, sizeof *rows);
    Subject subject = {.model.spec = *spec};
    assert_ok(parse_typed_tokens(&test_arena, &subject, "rows", text, rows, &test_error));
    return rows;
}

Subject subject_on_rows(const TestModel *model, const Dataset *rows) {
    return (Subject){
        .model = model->model, .data = data_of_dataset(rows), .reference = data_of_dataset(rows)};
}

Subject subject_on_task(const TestModel *model, const Task *task, int n_rows) {
    Data data = data_of_task(task, n_rows);
    return (Subject){.model = model->model, .data = data, .reference = data};
}

Cache *run_row(const Model *model, const int32_t *tokens, int length) {
    Cache *cache = allocate(1, sizeof *cache);
    cache_create(&test_arena, model, length, cache);
    assert_ok(arena_ok(&test_arena, &test_error));
    forward(model, tokens, length, NULL, cache);
    return cache;
}

Findings *new_findings(bool wants_tensors) {
    Findings *findings = allocate(1, sizeof *findings);
    *findings = findings_new(&test_arena);
    findings->wants_tensors = wants_tensors;
    return findings;
}

static const Finding *must_find(const Findings *findings, FindingKind kind, const char *name) {
    const Finding *finding = findings_find(findings, kind, name);
    require(finding, "there is no finding %s", name);
    return finding;
}

const Finding *table_of(const Findings *findings, const char *name) {
    return must_find(findings, FINDING_TABLE, name);
}

const Array *tensor_of(const Findings *findings, const char *name) {
    return &must_find(findings, FINDING_TENSOR, name)->array;
}

const char *text_of(const Findings *findings, const char *name) {
    const char *text = must_find(findings, FINDING_SCALAR, name)->value.text;
    require(text, "%s is not text", name);
    return text;
}

Cell cell_of(const Findings *findings, const char *table, const char *key, const char *column) {
    const Finding *found = table_of(findings, table);
    for (size_t r = 0; r < finding_rows(found); r++) {
        Cell first = found->cells[r * found->n_columns];
        if (strcmp(first.text ? first.text : test_format("%g", first.number), key) == 0)
            return finding_cell(found, r, column);
    }
    require(false, "%s has no row %s", table, key);
}

const char *sentences_of(const Findings *findings, const char *list) {
    Text all = text_new(&test_arena);
    for (const Finding *f = findings->first; f; f = f->next)
        if (f->kind == FINDING_SENTENCE && strcmp(f->name, list) == 0)
            text_printf(&all, "%s\n", f->title);
    return text_string(&all);
}

const Value *analyze_json(const char *arguments) {
    const char *printed = run_ok(ANALYZE " %s --json", arguments);
    const Value *value =
        json_parse(&test_arena, arguments, (Bytes){printed, strlen(printed)}, &test_error);
    require(value, "%s", test_error.message);
    return value;
}

double json_field(const Value *object, const char *key) {
    const Value *field = value_get(object, key);
    require(field, "the JSON has no %s", key);
    return field->type == VALUE_NULL ? NAN : field->number;
}
