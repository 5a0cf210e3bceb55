#include "analyze/command/options.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/format/tensor_file.h"
#include "common/format/utf8.h"
#include "common/model/facts.h"
#include "common/model/masks.h"
#include "common/run/folder.h"
#include "common/run/metrics.h"
#include "common/run/task_label.h"

enum { SHOWN_NAMES = 12 };

static void add_settings(const ModelSpec *spec, size_t n_params, Findings *out) {
    const struct {
        const char *name;
        int value;
    } sizes[] = {
        {"n_layers", spec->n_layers},      {"n_heads", spec->n_heads}, {"d_model", spec->d_model},
        {"d_head", spec->d_head},          {"n_ctx", spec->n_ctx},     {"d_vocab", spec->d_vocab},
        {"d_vocab_out", spec->d_vocab_out}};
    findings_heading(out, "Architecture");
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        findings_integer(out, sizes[i].name, sizes[i].name, sizes[i].value);
    findings_text(out, "normalization", "normalization", NORMALIZATION_NAMES[spec->normalization]);
    findings_text(out, "positions", "positions", POSITIONS_NAMES[spec->positions]);
    findings_bool(out, "smeared_keys", "smeared_keys", spec->smeared_keys);
    findings_bool(out, "biases", "biases", spec->biases);
    findings_text(out, "mask", spec_needs(spec, FACT_MASK) ? "mask" : NULL,
                  mask_describe(out->arena, spec));
    for (Fact option = FACT_ATTENTION_SCALE; option <= FACT_ROTARY_BASE; option++) {
        const char *name = fact_name(option);
        findings_number(out, name, spec_needs(spec, option) ? name : NULL,
                        fact_number(spec, option), SHOW_GENERAL);
    }
    findings_integer(out, "parameters", "parameters", (int64_t)n_params);
}

/* A table of all the names, and a line of text with the first few. */
static void add_names(Findings *out, const char *name, const char *const *names, int count) {
    static const Column COLUMNS[] = {{.name = "id"}, {.name = "name"}, {0}};
    if (!names) return;
    Finding *table = findings_table(out, name, NULL, COLUMNS);
    Text line = text_new(out->arena);
    for (int id = 0; id < count; id++) {
        put_row(table, cell_integer(id), cell_text(names[id]));
        if (id < SHOWN_NAMES || id == count - 1)
            text_printf(&line, "%s%s",
                        id > SHOWN_NAMES ? " ... "
                        : id             ? " "
                                         : "",
                        string_visible(out->arena, names[id]));
    }
    findings_text(out, NULL, name, text_string(&line));
}

static bool add_run(const char *folder, Findings *out, Error *err) {
    RunState state;
    RunCheckpoint *checkpoints;
    size_t n_checkpoints;
    Metrics metrics;
    if (!run_state(folder, &state, err) ||
        !run_checkpoints(out->arena, folder, &checkpoints, &n_checkpoints, err) ||
        !metrics_read(out->arena, folder, &metrics, err))
        return false;
    findings_text(out, "status", "status", RUN_STATUS_NAMES[state.status]);
    findings_integer(out, "checkpoints", "checkpoints", (int64_t)n_checkpoints);
    double loss = metrics_last(&metrics, "eval_loss"),
           optimal = metrics_last(&metrics, "optimal_loss");
    findings_number(out, "eval_loss", "last eval_loss", loss, SHOW_FIXED);
    findings_number(out, "optimal_loss", isnan(optimal) ? NULL : "optimal_loss", optimal,
                    SHOW_FIXED);
    return true;
}

static bool add_origin(const Subject *subject, Findings *out, Error *err) {
    const Checkpoint *checkpoint = &subject->checkpoint;
    const CheckpointLabels *labels = &checkpoint->labels;
    Task own, *task = NULL;
    if (labels->task && task_reopen(out->arena, labels->task, subject->weights_path,
                                    (StringList){0}, subject->model.spec.n_ctx, &own, err))
        task = &own;
    else if (labels->task && err->status != STATUS_BAD_INPUT)
        return false;
    findings_heading(out, "Origin");
    findings_text(out, "format", "format", checkpoint->format);
    findings_text(out, "weights_hash", "weights hash",
                  arena_format(out->arena, "%016" PRIx64, checkpoint->hash));
    if (labels->step >= 0) findings_integer(out, "step", "step", labels->step);
    if (subject->is_run && !add_run(subject->path, out, err)) return false;
    findings_text(out, "task", task ? "task" : NULL, task ? task->kind->name : NULL);
    findings_text(out, "task_settings", NULL, labels->task);
    add_names(out, "tokens", subject->model.token_names, subject->model.spec.d_vocab);
    if (subject->model.spec.d_vocab != subject->model.spec.d_vocab_out)
        add_names(out, "outputs", subject->model.output_names, subject->model.spec.d_vocab_out);
    if (labels->task && !task) findings_note(out, "Its task cannot be opened: %s", err->message);
    for (size_t i = 0; task && i < task->facts.count; i++)
        findings_sentence(out, "task_facts", task->facts.items[i]);
    return true;
}

static void add_tensors(const Checkpoint *checkpoint, Findings *out) {
    static const Column COLUMNS[] = {{.name = "name"}, {.name = "shape"},   {.name = "parameters"},
                                     {.name = "rms"},  {.name = "largest"}, {0}};
    Finding *table = findings_table(out, "tensors", "Tensors", COLUMNS);
    for (size_t t = 0; t < checkpoint->layout.n_tensors; t++) {
        const TensorInfo *info = &checkpoint->layout.tensors[t];
        const double *weights = checkpoint->weights + info->offset;
        double squares = 0, largest = 0;
        for (size_t i = 0; i < info->count; i++) {
            squares += weights[i] * weights[i];
            largest = fmax(largest, fabs(weights[i]));
        }
        put_row(table, cell_text(info->name), cell_text(phrase_shape(info->rank, info->shape).text),
                cell_integer((int64_t)info->count),
                cell_number(sqrt(squares / (double)info->count)), cell_number(largest));
        if (!out->wants_tensors) continue;
        double *saved = findings_tensor(out, info->name, info->rank, info->shape)->values;
        if (saved) memcpy(saved, weights, info->count * sizeof(double));
    }
    out->main_table = "tensors";
}

static bool analyse(Arena *arena, const Subject *subject, const void *options, Findings *out,
                    Error *err) {
    (void)options;
    (void)arena;
    add_settings(&subject->model.spec, subject->checkpoint.layout.n_params, out);
    if (!add_origin(subject, out, err)) return false;
    add_tensors(&subject->checkpoint, out);
    return true;
}

const Command INFO_COMMAND = {
    .name = "info",
    .summary = "what is this model?",
    .about = "Shows a model's architecture, its task and training state, and the shape and size of "
             "each tensor. For a file from elsewhere it also shows what had to be assumed.",
    .examples = "headlight-analyze info runs/induction\n"
                "headlight-analyze info model.pt --set model.normalization=layernorm_pre",
    .data = DATA_UNUSED,
    .analyse = analyse,
};
