#include "analyze/command/options.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "analyze/circuit/fold.h"
#include "common/base/machine.h"
#include "common/format/safetensors.h"
#include "common/model/bridge.h"
#include "common/model/labels.h"
#include "common/model/lens_config.h"
#include "common/model/masks.h"

typedef enum { TARGET_HOOKED, TARGET_BRIDGE } Target;

typedef struct {
    const char *out;
    Target target;
    bool fold, float64;
} Options;

static const char *const TARGET_NAMES[] = {"3", "4", NULL};
static const char *const TARGETS[] = {"TransformerLens 3.5.1 (HookedTransformer)",
                                      "TransformerLens 4.5 (TransformerBridge)"};

/* The metadata entry that names the target, and marks a file as ours to replace. */
static const char MARK[] = "headlight_export";

enum { BUFFERS_PER_LAYER = 4, LONGEST_SINE_TABLE = 2048 };

typedef struct {
    Layout layout;
    double *weights;
} Weights;

static bool check_expressible(const ModelSpec *spec, Error *err) {
    const char *lacking = spec_is_relative(spec) ? "relative positions"
                          : spec->smeared_keys   ? "smeared keys"
                          : spec->clamps         ? "clamps (model.clamp)"
                                                 : NULL;
    return !lacking || bad_input(err,
                                 "TransformerLens has no %s, so it cannot run this model; the "
                                 "weights file itself opens with the safetensors library",
                                 lacking);
}

static bool check_mask(Arena *arena, const Layout *layout, Target target, Error *err) {
    LensMask kind = lens_mask(layout, &(int){0});
    return (kind != LENS_INEXPRESSIBLE && (kind != LENS_LOCAL || target == TARGET_HOOKED)) ||
           bad_input(err,
                     "model.mask is \"%s\", and TransformerLens has only causal and bidirectional "
                     "attention, and in version 3 one size of window",
                     mask_describe(arena, &layout->spec));
}

/* Version 4 refuses to divide scores by 1, so the queries make up for its sqrt(d_head). */
static bool needs_larger_queries(const ModelSpec *spec, Target target) {
    return target == TARGET_BRIDGE && spec_needs(spec, FACT_ATTENTION_SCALE) &&
           fabs(spec->attention_scale - 1) < 1e-6;
}

static void enlarge_queries(Weights *w) {
    Layout *layout = &w->layout;
    double factor = sqrt(layout->spec.d_head) / layout->spec.attention_scale;
    for (const TensorInfo *t = layout->tensors; t < layout->tensors + layout->n_tensors; t++)
        for (size_t i = 0; (t->kind == TENSOR_W_Q || t->kind == TENSOR_B_Q) && i < t->count; i++)
            w->weights[t->offset + i] *= factor;
    layout->spec.attention_scale = 0;
}

/* TransformerLens always has biases and some kind of positions, so zeros stand in for ours. */
static bool fill_out(Arena *arena, const Weights *ours, Weights *full, Error *err) {
    ModelSpec spec = ours->layout.spec;
    spec.biases = true;
    if (!spec_has_positions(&spec)) spec.positions = POSITIONS_LEARNED;
    if (!layout_create(arena, &spec, &full->layout, err)) return false;
    full->weights = arena_new(arena, double, full->layout.n_params);
    if (!full->weights) return out_of_memory(err);
    for (size_t i = 0; i < ours->layout.n_tensors; i++) {
        const TensorInfo *t = &ours->layout.tensors[i];
        memcpy(full->weights + layout_named(&full->layout, t->name)->offset,
               ours->weights + t->offset, t->count * sizeof(double));
    }
    return true;
}

static const float *to_floats(Arena *arena, const double *values, size_t count, Error *err) {
    float *floats = arena_new(arena, float, count);
    if (!arena_ok(arena, err)) return NULL;
    for (size_t i = 0; i < count; i++) {
        floats[i] = (float)values[i];
        if (fabs(values[i]) <= FLT_MAX) continue;
        error_set(err, STATUS_BAD_INPUT, "a weight is too large for float32; pass --float64");
        return NULL;
    }
    return floats;
}

/* [rows, d_head]: each position's cosines or sines, once for each half of a pair. */
static StoredTensor rotation_table(Arena *arena, const Model *model, const char *name, bool sines) {
    size_t d_head = (size_t)model->spec.d_head, half = d_head / 2, rows = (size_t)model->spec.n_ctx;
    if (rows > LONGEST_SINE_TABLE) rows = LONGEST_SINE_TABLE;
    double *table = arena_new(arena, double, rows *d_head);
    for (size_t i = 0; table && i < rows * d_head; i++)
        table[i] = model->turns[i - i % d_head + (sines ? half : 0) + i % half];
    return (StoredTensor){name, DTYPE_F64, 2, {rows, d_head}, table};
}

static uint8_t *mask_table(Arena *arena, Mask mask, size_t n_ctx) {
    uint8_t *table = arena_new(arena, uint8_t, n_ctx * n_ctx);
    for (size_t i = 0; table && i < n_ctx * n_ctx; i++)
        table[i] = mask_shows(mask, (int)(i / n_ctx), (int)(i % n_ctx));
    return table;
}

/* HookedTransformer's load_state_dict insists on these, though its config determines them. */
static bool add_buffers(Arena *arena, const Model *model, StoredTensor *tensors, size_t *count,
                        Error *err) {
    static const float minus_infinity = -INFINITY;
    size_t n_ctx = (size_t)model->spec.n_ctx, n_buffers = 2;
    if (!machine_fits(2 * n_ctx * n_ctx, "the masks", err)) return false;
    uint8_t *tables[2] = {0}; /* of the layers without a window, and of those with one */
    StoredTensor buffers[BUFFERS_PER_LAYER] = {{"mask", DTYPE_BOOL, 2, {n_ctx, n_ctx}, NULL},
                                               {"IGNORE", DTYPE_F32, 0, {0}, &minus_infinity}};
    if (spec_rotates(&model->spec)) {
        buffers[n_buffers++] = rotation_table(arena, model, "rotary_sin", true);
        buffers[n_buffers++] = rotation_table(arena, model, "rotary_cos", false);
    }
    for (int layer = 0; layer < model->spec.n_layers; layer++) {
        Mask mask = model->masks[layer].visible ? model->masks[layer] : (Mask){0};
        uint8_t **table = &tables[mask.visible != NULL];
        if (!*table) *table = mask_table(arena, mask, n_ctx);
        buffers[0].data = *table;
        for (size_t i = 0; i < n_buffers; i++) {
            tensors[*count] = buffers[i];
            tensors[(*count)++].name =
                arena_format(arena, "blocks.%d.attn.%s", layer, buffers[i].name);
        }
    }
    return arena_ok(arena, err);
}

static bool list_tensors(Arena *arena, const Model *model, const Weights *w, const Options *options,
                         TensorFile *file, Error *err) {
    const Layout *layout = &w->layout;
    const void *data = w->weights;
    if (!options->float64 && !(data = to_floats(arena, w->weights, layout->n_params, err)))
        return false;
    const StoredTensor *plain =
        layout_stored(arena, layout, options->float64 ? DTYPE_F64 : DTYPE_F32, data);
    StoredTensor *tensors = arena_new(
        arena, StoredTensor, layout->n_tensors + BUFFERS_PER_LAYER * (size_t)layout->spec.n_layers);
    if (!arena_ok(arena, err)) return false;
    memcpy(tensors, plain, layout->n_tensors * sizeof *tensors);
    file->tensors = tensors;
    file->n_tensors = layout->n_tensors;
    if (options->target == TARGET_HOOKED)
        return add_buffers(arena, model, tensors, &file->n_tensors, err);
    for (size_t i = 0; i < file->n_tensors; i++)
        if (!bridge_from_ours(arena, &tensors[i], err)) return false;
    return arena_ok(arena, err);
}

static void describe(const ModelSpec *spec, const Options *options, const char *config,
                     Findings *out) {
    findings_text(out, "file", "wrote", options->out);
    findings_text(out, "target", "for", TARGETS[options->target]);
    findings_bool(out, "folded", "folded", options->fold);
    findings_text(out, "config", NULL, config);
    if (!spec_has_positions(spec))
        findings_note(out, "The model has no positions, so W_pos is all zeros.");
    if (spec_rotates(spec) && options->target == TARGET_BRIDGE)
        findings_note(out, "Version 4 pairs rotary coordinates differently, so those of queries "
                           "and keys are reordered. No score changes.");
    if (needs_larger_queries(spec, options->target))
        findings_note(out, "Version 4 takes no attention_scale of 1, so the queries are multiplied "
                           "by sqrt(d_head) instead. No score changes.");
    if (spec_positions_in_qk(spec) && options->target == TARGET_BRIDGE)
        findings_note(out, "Releases of version 4 before 4.5 have no shortformer positions, and "
                           "refuse this config.");
    if (spec_positions_in_qk(spec) && spec->normalization != NORM_NONE && options->fold)
        findings_note(out, "Only the final norm is folded: shortformer positions come after the "
                           "others, and one W_pos cannot serve several folded layers.");
    findings_note(out, "The config is in the file's metadata, under \"config\". "
                       "docs/other-tools.md has the lines of Python that load both.");
}

static bool is_exported(Arena *arena, Bytes old) {
    return safetensors_has_mark(arena, old, MARK);
}

static bool export_weights(Arena *arena, const Subject *subject, const void *fields, Findings *out,
                           Error *err) {
    const Options *options = fields;
    Weights ours = {subject->checkpoint.layout, subject->checkpoint.weights}, full;
    if (!options->out) return bad_input(err, "say where to write, with -o FILE.safetensors");
    if (!check_expressible(&ours.layout.spec, err) ||
        !check_mask(arena, &ours.layout, options->target, err) ||
        !file_check_writable(options->out, &(Author){"export", is_exported}, err))
        return false;
    if (options->fold &&
        !fold_weights(arena, &subject->checkpoint.layout, subject->checkpoint.weights, &ours.layout,
                      &ours.weights, err))
        return false;
    bool adjacent = spec_rotates(&ours.layout.spec) && options->target == TARGET_BRIDGE;
    if (!fill_out(arena, &ours, &full, err) ||
        (adjacent && !reorder_rotary_pairs(&full.layout, full.weights, true, err)))
        return false;
    if (needs_larger_queries(&full.layout.spec, options->target)) enlarge_queries(&full);

    Text config = text_new(arena);
    lens_config_write(&config, &full.layout, adjacent);
    const Model *model = &subject->model;
    MetadataEntry metadata[] = {
        {MARK, TARGETS[options->target]},
        {"config", text_string(&config)},
        {"format", "pt"},
        {FROM_TOKENIZER, subject->checkpoint.from_tokenizer ? "true" : NULL},
        {"token_names", labels_names_json(arena, model->token_names, model->spec.d_vocab)},
        {"output_names", labels_names_json(arena, model->output_names, model->spec.d_vocab_out)}};
    TensorFile file = {.metadata = metadata};
    for (size_t i = 0; i < COUNT_OF(metadata); i++)
        if (metadata[i].value) metadata[file.n_metadata++] = metadata[i];
    describe(&subject->model.spec, options, text_string(&config), out);
    return list_tensors(arena, &subject->model, &full, options, &file, err) &&
           safetensors_write(options->out, &file, err);
}

static const Flag FLAGS[] = {
    {"--out", "FILE", FLAG_TEXT, offsetof(Options, out), "the safetensors file to write",
     .alias = "-o"},
    {"--target", "VERSION", FLAG_CHOICE, offsetof(Options, target),
     "TransformerLens's major version (default 3)", .choices = TARGET_NAMES},
    {"--fold", NULL, FLAG_SWITCH, offsetof(Options, fold),
     .help = "fold the norms' gains, biases and centring into the weights"},
    {"--float64", NULL, FLAG_SWITCH, offsetof(Options, float64),
     .help = "write float64, which keeps folding exact, instead of float32"},
    {0},
};

const Command EXPORT_COMMAND = {
    .name = "export",
    .summary = "the weights for TransformerLens, optionally folded",
    .about = "Writes a state dict that TransformerLens loads as it is, with the matching config in "
             "the file's metadata. Version 3 means HookedTransformer, and version 4 "
             "TransformerBridge. A model that the target cannot express is refused.",
    .examples = "headlight-analyze export runs/demo -o demo.safetensors\n"
                "headlight-analyze export runs/demo -o folded.safetensors --fold --target 4",
    .flags = FLAGS,
    .options_size = sizeof(Options),
    .data = DATA_UNUSED,
    .analyse = export_weights,
};
