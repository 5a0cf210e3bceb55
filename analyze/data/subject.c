#include "analyze/data/subject.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analyze/data/repeated.h"
#include "analyze/data/row_loop.h"
#include "common/base/machine.h"
#include "common/base/words.h"
#include "common/config/config.h"
#include "common/data/prose.h"
#include "common/model/clamp.h"
#include "common/model/masks.h"
#include "common/run/folder.h"
#include "common/run/lineage.h"
#include "common/run/sweep_folder.h"
#include "common/run/task_label.h"
#include "common/task/leak.h"

enum { MOST_ROWS_COMPARED = 1 << 18 };
static const double REFERENCE_WORK = 1e10; /* multiply-adds: under a second */

/* ---- The model ---- */

static bool find_weights(Arena *arena, Subject *subject, Error *err) {
    const char *path = subject->weights_path = subject->path;
    if (!path_is_folder(path)) return true;
    if (sweep_is_folder(path))
        return bad_input(err, "%s is a sweep: name one of its runs, or use the sweep command",
                         path);
    subject->weights_path = path_join(arena, path, RUN_MODEL);
    bool has_model = path_exists(subject->weights_path);
    Numbered *numbered = &subject->numbered;
    if (!numbered_list(arena, path, numbered, err)) {
        if (!has_model || err->status != STATUS_BAD_INPUT) return false;
        *numbered = (Numbered){0};
    }
    subject->is_run = has_model && numbered->count == 0;
    if (has_model) return true;
    if (!numbered->final && numbered->count == 0)
        return bad_input(err,
                         "%s has no " RUN_MODEL ": name a run folder, a folder of numbered "
                         "checkpoints or a weights file",
                         path);
    subject->weights_path =
        numbered->final ? numbered->final : numbered->items[numbered->count - 1].path;
    return true;
}

bool is_task_setting(const char *setting) {
    return strncmp(setting, "task.", 5) == 0;
}

static StringList settings_for(Arena *arena, StringList all, bool for_task) {
    const char **items = arena_new(arena, const char *, all.count);
    size_t count = 0;
    for (size_t i = 0; items && i < all.count; i++)
        if (is_task_setting(all.items[i]) == for_task) items[count++] = all.items[i];
    return (StringList){items, count};
}

static bool open_model(Arena *arena, const char *path, Subject *subject, Error *err) {
    Checkpoint *checkpoint = &subject->checkpoint;
    subject->weights_path = path;
    if (!checkpoint_read_mapped(arena, path, subject->settings, subject->map, checkpoint, err) ||
        !model_create(arena, &checkpoint->layout, checkpoint->weights, &subject->model, err))
        return false;
    subject->model.token_names = checkpoint->labels.token_names;
    subject->model.output_names = checkpoint->labels.output_names;
    return true;
}

bool subject_fits(const Subject *subject, size_t bytes, const char *what, Error *err) {
    size_t weights = size_mul(subject->checkpoint.layout.n_params, sizeof(double));
    return machine_fits(size_add(bytes, weights), what, err);
}

/* ---- Tasks ---- */

/* The model's tokens and outputs, as a task would have them. */
static Task vocabulary_of(const Model *model) {
    return (Task){.d_vocab = model->spec.d_vocab,
                  .d_vocab_out = model->spec.d_vocab_out,
                  .token_names = model->token_names,
                  .output_names = model->output_names};
}

static bool check_vocabulary(const Model *model, const Task *task, Error *err) {
    Task vocabulary = vocabulary_of(model);
    return task_check_vocabulary(task, &vocabulary, err);
}

/* A run's own tasks are held to the trainer's rule, so that whatever trained can be analysed. */
static bool fit_as_trained(const Model *model, Task *task, Error *err) {
    Task vocabulary = vocabulary_of(model);
    return task_fit_names(task, &vocabulary, err);
}

/* Files number their own names, so those that differ from the model's are read again, in its. */
static bool fit_vocabulary(Arena *arena, const Model *model, Task *task, Error *err) {
    if (check_vocabulary(model, task, err)) return true;
    if (!task->content_hash || !task->token_names || !model->token_names) return false;
    Task vocabulary = vocabulary_of(model);
    TaskSettings settings = task->settings;
    return task_open_within(arena, &settings, task->n_ctx, &vocabulary, task, err) &&
           check_vocabulary(model, task, err);
}

static bool open_own_task(Arena *arena, Subject *subject, Error *err) {
    Task *task = arena_new(arena, Task, 1);
    if (!arena_ok(arena, err) ||
        !task_reopen(arena, subject->checkpoint.labels.task, subject->weights_path, (StringList){0},
                     subject->model.spec.n_ctx, task, err))
        return false;
    if (!fit_as_trained(&subject->model, task, err))
        return error_in(err, "%s: ", subject->weights_path);
    subject->own_task = task;
    return true;
}

static bool open_changed_task(Arena *arena, StringList settings, const Subject *subject, Task *task,
                              Error *err) {
    const char *label = subject->checkpoint.labels.task;
    if (!label)
        return bad_input(err, "%s names no task for --set task.KEY to change: pass --task CONFIG",
                         subject->weights_path);
    return task_reopen(arena, label, subject->weights_path, settings, subject->model.spec.n_ctx,
                       task, err) &&
           (task->content_hash ? fit_vocabulary(arena, &subject->model, task, err)
                               : fit_as_trained(&subject->model, task, err));
}

/* Rows are as long as the model's context, unless the config sets a shorter one. */
static bool open_other_task(Arena *arena, const Request *request, Model *model, Task *task,
                            Error *err) {
    Source source;
    Config *config = arena_new(arena, Config, 1);
    StringList settings = settings_for(arena, request->settings, true);
    if (!arena_ok(arena, err) || !source_read(arena, request->task, settings, &source, err) ||
        !config_resolve(arena, &source, config, err))
        return false;
    int n_ctx = model->spec.n_ctx;
    if (settings_find(&source.settings, "model.n_ctx") && config->model.n_ctx < n_ctx)
        n_ctx = config->model.n_ctx;
    if (!task_open(arena, &config->task, n_ctx, task, err) ||
        !fit_vocabulary(arena, model, task, err))
        return error_in(err, "--task %s: ", request->task);
    if (!model->token_names && task->d_vocab == model->spec.d_vocab)
        model->token_names = task->token_names;
    if (!model->output_names && task->d_vocab_out == model->spec.d_vocab_out)
        model->output_names = task->output_names;
    return true;
}

static int64_t rows_to_draw(const Request *request) {
    if (request->rows) return request->rows;
    return request->one_row && request->row >= DEFAULT_TASK_ROWS ? request->row + 1LL
                                                                 : DEFAULT_TASK_ROWS;
}

static Data sample_task(Arena *arena, const Task *task, const Request *request) {
    Data data = data_of_task(task, rows_to_draw(request));
    StringList settings = settings_for(arena, request->settings, true);
    Text text = text_new(arena);
    text_printf(&text, "the %s task", task->kind->name);
    if (request->task) text_printf(&text, " of %s", request->task);
    for (size_t i = 0; i < settings.count; i++)
        text_printf(&text, " %s %s", i ? "and" : "with", settings.items[i]);
    data.description = text_string(&text);
    return data;
}

/* ---- Files ---- */

static DatasetOptions options_for(const Model *model) {
    return (DatasetOptions){.n_ctx = model->spec.n_ctx,
                            .d_vocab = model->spec.d_vocab,
                            .d_vocab_out = model->spec.d_vocab_out,
                            .token_names = model->token_names,
                            .output_names = model->output_names,
                            .allow_unscored = true,
                            .header = ANSWER_NO,
                            .index = ANSWER_NO,
                            .option_prefix = "--"};
}

bool parse_typed_tokens(Arena *arena, const Subject *subject, const char *flag, const char *typed,
                        Dataset *rows, Error *err) {
    DatasetOptions options = options_for(&subject->model);
    if (subject->types_text && subject->checkpoint.from_tokenizer)
        return bad_input(err,
                         "%s: only the model's tokenizer can cut text into its tokens, and "
                         "Headlight reads just their names; pass ids or names to --tokens",
                         flag);
    if (subject->types_text) return prose_parse_row(arena, flag, typed, &options, rows, err);
    options.cells = subject->cells;
    options.separator = subject->separator;
    if (!options.separator && options.cells != CELLS_CHARACTERS) options.separator = SEPARATOR_ANY;
    return dataset_parse(arena, flag, (Bytes){typed, strlen(typed)}, &options, rows, err);
}

static DatasetOptions options_for_files(const Subject *subject) {
    DatasetOptions options = options_for(&subject->model);
    options.header = subject->header;
    options.index = subject->index;
    options.cells = subject->cells;
    options.separator = subject->separator;
    return options;
}

bool subject_read_rows(Arena *arena, const Subject *subject, const char *path, Dataset *rows,
                       Error *err) {
    DatasetOptions options = options_for_files(subject);
    return dataset_read(arena, path, &options, rows, err);
}

bool request_drain_pipe(Arena *arena, Request *request, Error *err) {
    size_t limit = machine_memory() / 2;
    if (!request->data) return true;
    if (strcmp(request->data, "-") == 0) {
        request->data = STANDARD_INPUT;
        return file_read_input(arena, limit, &request->piped, err);
    }
    return !path_is_stream(request->data) ||
           file_read(arena, request->data, limit, &request->piped, err);
}

static bool read_given(Arena *arena, const Request *request, const Subject *subject, Dataset *rows,
                       Error *err) {
    DatasetOptions options = options_for_files(subject);
    if (request->text)
        return parse_typed_tokens(arena, subject, "--text", request->text, rows, err);
    if (request->tokens)
        return parse_typed_tokens(arena, subject, "--tokens", request->tokens, rows, err);
    return request->piped.data
               ? dataset_parse(arena, request->data, request->piped, &options, rows, err)
               : dataset_read(arena, request->data, &options, rows, err);
}

static bool read_rows(Arena *arena, const Request *request, Subject *subject, Error *err) {
    Dataset *rows = arena_new(arena, Dataset, 1);
    if (!arena_ok(arena, err)) return false;
    if (!read_given(arena, request, subject, rows, err)) return false;
    Data *data = &subject->data;
    *data = data_of_dataset(rows);
    if (request->rows && request->rows < data->n_rows) data->n_rows = request->rows;
    data->description = arena_format(arena, "%s (%zu row%s, %zu token%s)",
                                     request->data   ? request->data
                                     : request->text ? "--text"
                                                     : "--tokens",
                                     rows->n_rows, plural((int64_t)rows->n_rows), rows->n_tokens,
                                     plural((int64_t)rows->n_tokens));
    return true;
}

/* ---- Choosing the data ---- */

/* The model's own task may be out of reach, its data file moved; that stops only what needs it. */
static bool try_own_task(Arena *arena, Subject *subject, Error *err) {
    if (!subject->checkpoint.labels.task || open_own_task(arena, subject, err)) return true;
    if (err->status != STATUS_BAD_INPUT) return false;
    subject->task_problem = arena_format(arena, "%s", err->message);
    return arena_ok(arena, err);
}

static bool open_source(Arena *arena, const Request *request, DataNeed need, Subject *subject,
                        Error *err) {
    if (request_gives_rows(request)) return read_rows(arena, request, subject, err);
    StringList settings = settings_for(arena, request->settings, true);
    if (request->task || settings.count > 0) {
        Task *task = arena_new(arena, Task, 1);
        if (!arena_ok(arena, err) ||
            !(request->task ? open_other_task(arena, request, &subject->model, task, err)
                            : open_changed_task(arena, settings, subject, task, err)))
            return false;
        subject->data = sample_task(arena, task, request);
        return true;
    }
    if (need == DATA_REQUIRED && !subject->checkpoint.labels.task)
        return bad_input(err,
                         "%s names no task to draw rows from: pass --data FILE, --task CONFIG or "
                         "--tokens \"3 7 3\"",
                         subject->weights_path);
    if (!(need == DATA_REQUIRED ? open_own_task : try_own_task)(arena, subject, err)) return false;
    if (subject->own_task) subject->data = sample_task(arena, subject->own_task, request);
    return true;
}

/* The means for one input come from fewer rows where the model is large. */
static int64_t count_reference_rows(const Subject *subject) {
    enum { LEAST = 16 };
    double each = layers_cost(&subject->model.spec, subject->data.max_length);
    return (int64_t)fmax(LEAST, fmin(DEFAULT_TASK_ROWS, REFERENCE_WORK / (each + 1)));
}

static bool choose_reference(Arena *arena, Subject *subject, Error *err) {
    subject->reference = subject->data;
    if (subject->data.n_rows > 1) return true;
    const Task *task = subject->data.task;
    if (!task && !try_own_task(arena, subject, err)) return false;
    if (!task) task = subject->own_task;
    subject->reference = task ? data_of_task(task, count_reference_rows(subject)) : (Data){0};
    return true;
}

/* Looks no further than the first target. */
static bool find_targets(Arena *arena, Data *data, Error *err) {
    Row row = data_new_row(arena, data, false);
    if (!arena_ok(arena, err)) return false;
    bool any_counts = false;
    data->unscored = true;
    for (int64_t r = 0; r < data->n_rows && data->unscored; r++) {
        data_row(data, r, &row);
        for (int i = 0; i < row.sequence.length; i++) any_counts |= row.counts[i];
        data->unscored = row_scored(&row) == 0;
    }
    return any_counts ||
           bad_input(err, "no position of the data matches --positions, --class and --where");
}

static bool narrow(Arena *arena, const Request *request, const Model *model, Data *data,
                   Error *err) {
    int n_ctx = model->spec.n_ctx;
    if (request->one_row && request->row >= data->n_rows)
        return bad_input(err, "--row %d: the data's rows are 0 to %" PRId64, request->row,
                         data->n_rows - 1);
    if (request->one_row) *data = data_slice(data, request->row, 1);
    if (request->positions && !data_limit_positions(arena, data, request->positions, n_ctx, err))
        return error_in(err, "--positions: ");
    if (request->class_name && !data_limit_class(data, request->class_name, err))
        return error_in(err, "--class: ");
    if (request->where && !data_limit_where(arena, model, data, request->where, err))
        return error_in(err, "--where: ");

    Text text = text_new(arena);
    if (request->one_row)
        text_printf(&text, "row %d of ", request->row);
    else if (data->task || data->is_repeated || (size_t)data->n_rows < data->dataset->n_rows)
        text_printf(&text, "%" PRId64 " row%s of ", data->n_rows, plural(data->n_rows));
    text_puts(&text, data->description);
    if (request->positions) text_printf(&text, ", positions %s", request->positions);
    if (request->class_name) text_printf(&text, ", class %s", request->class_name);
    if (request->where) text_printf(&text, ", where %s", request->where);
    data->description = text_string(&text);
    return find_targets(arena, data, err);
}

/* Typed tokens are there to be looked at, so they merely go without targets. */
static bool guard_targets(Arena *arena, const Request *request, Subject *subject, Error *err) {
    Data *data = &subject->data;
    data->sees_future = model_sees_future(&subject->model);
    if (data->task) return task_check_leak(data->task, &subject->checkpoint.layout, err);
    if (!data->sees_future || dataset_has_own_targets(data->dataset)) return true;
    const bool *hears_future = masks_hear_future(arena, subject->model.masks, &subject->model.spec);
    Row row = data_new_row(arena, data, false);
    if (!arena_ok(arena, err)) return false;
    for (int64_t r = 0; r < data->n_rows; r++) {
        data_row(data, r, &row);
        if (row_check_leak(&row.sequence, hears_future, err)) continue;
        if (request->data && !request->repeated) return error_in(err, "%s: ", request->data);
        for (size_t i = 0; i < data->dataset->n_tokens; i++) data->dataset->targets[i] = UNSCORED;
        data->leaked = true;
        data->description = arena_format(
            arena, "%s, without targets, since the model sees the next token", data->description);
        break;
    }
    return true;
}

static bool open_data(Arena *arena, const Request *request, DataNeed need, Subject *subject,
                      Error *err) {
    if (!open_source(arena, request, request->repeated ? DATA_OPTIONAL : need, subject, err))
        return false;
    if (request->repeated &&
        !data_repeat_random(arena, &subject->model, rows_to_draw(request), &subject->data, err))
        return error_in(err, "--repeated: ");
    if (subject->data.n_rows > 0)
        return guard_targets(arena, request, subject, err) &&
               choose_reference(arena, subject, err) &&
               narrow(arena, request, &subject->model, &subject->data, err);
    return !(request->positions || request->class_name || request->where || request->one_row) ||
           bad_input(err,
                     "--row, --positions, --class and --where narrow the data, and there is none: "
                     "pass --data FILE or --task CONFIG");
}

bool subject_open(Arena *arena, const Request *request, DataNeed need, Subject *subject,
                  Error *err) {
    if (!!request->data + !!request->task + !!request->tokens + !!request->text > 1)
        return bad_input(err, "--data, --task, --tokens and --text each choose the data; keep one");
    StringList settings = settings_for(arena, request->settings, false);
    if (!arena_ok(arena, err)) return false;
    if (settings.count < request->settings.count && !request->task &&
        (request_gives_rows(request) || need == DATA_UNUSED))
        return bad_input(err, "--set task.KEY changes the task that rows are drawn from, and here "
                              "none are; leave it out");
    *subject = (Subject){.pool = request->pool,
                         .watcher = request->watcher,
                         .path = request->path,
                         .settings = settings,
                         .map = request->map,
                         .header = request->header,
                         .index = request->index,
                         .cells = request->cells,
                         .separator = request->separator,
                         .types_text = request->text != NULL};
    return find_weights(arena, subject, err) &&
           open_model(arena, subject->weights_path, subject, err) &&
           (need == DATA_UNUSED || open_data(arena, request, need, subject, err)) &&
           arena_ok(arena, err);
}

bool subject_reopen_data(Arena *arena, const Request *request, Subject *subject, Error *err) {
    return open_data(arena, request, DATA_OPTIONAL, subject, err) && arena_ok(arena, err);
}

bool subject_with_weights(Arena *arena, const Subject *subject, const char *weights_path,
                          Subject *other, Error *err) {
    *other = *subject;
    if (!open_model(arena, weights_path, other, err)) return false;
    const ModelSpec *ours = &subject->model.spec, *theirs = &other->model.spec;
    if (ours->n_layers != theirs->n_layers || ours->n_heads != theirs->n_heads ||
        ours->n_ctx != theirs->n_ctx || ours->d_vocab != theirs->d_vocab ||
        ours->d_vocab_out != theirs->d_vocab_out)
        return bad_input(err, "%s holds a model of another shape than %s; move it out of the run",
                         weights_path, subject->weights_path);
    return true;
}

/* ---- Saying what it is ---- */

bool subject_check_held_out(Arena *arena, Subject *subject, Error *err) {
    Data *data = &subject->data;
    if (!data->task || data->task != subject->own_task || data->n_rows == 1) return true;
    const char *folder = run_folder_of(arena, subject->weights_path);
    if (!arena_ok(arena, err)) return false;
    if (!folder || data->n_rows > MOST_ROWS_COMPARED) return true;

    Overlap overlap;
    if (!run_overlap(folder, data->task, subject->checkpoint.labels.step, data->n_rows, &overlap,
                     err))
        return false;
    if (is_held_out(overlap))
        data->description = arena_format(arena, "%s, held-out", data->description);
    else if (overlap.share > 0)
        data->description =
            arena_format(arena, "%s; %s%.3g%% of them are also training rows", data->description,
                         overlap.complete ? "" : "at least ", 100 * overlap.share);
    return arena_ok(arena, err);
}

static void describe_clamps(const Model *model, Findings *out) {
    bool reads_tokens = false;
    for (const Head *head = model->heads; head < model->heads + model->total_heads; head++)
        reads_tokens |= head->clamp.pattern && rule_reads_tokens(head->clamp.pattern);
    findings_text(out, "clamps", "clamps", clamps_describe(out->arena, &model->spec));
    findings_note(out,
                  "A clamp takes the place of a head's queries, or of a silent head's values, "
                  "so their weights count as zero.%s",
                  reads_tokens ? " A rule reads the row's own tokens, by no edge that could be cut "
                                 "or patched."
                               : "");
}

StringList subject_warnings(const Subject *subject) {
    const Data *data = &subject->data;
    if (data->task) return data->task->warnings;
    return data->dataset && data->dataset->warning ? (StringList){&data->dataset->warning, 1}
                                                   : (StringList){0};
}

void subject_describe(const Subject *subject, Findings *out) {
    const ModelSpec *spec = &subject->model.spec;
    const Checkpoint *checkpoint = &subject->checkpoint;
    Text line = text_new(out->arena);
    text_printf(&line, "%s: %d layer%s", subject->path, spec->n_layers, plural(spec->n_layers));
    if (spec->n_layers) text_printf(&line, " of %d head%s", spec->n_heads, plural(spec->n_heads));
    if (!model_is_causal(&subject->model))
        text_printf(&line, ", mask %s", mask_describe(out->arena, spec));
    if (checkpoint->labels.step >= 0)
        text_printf(&line, ", step %" PRId64, checkpoint->labels.step);
    findings_text(out, NULL, "model", text_string(&line));
    findings_text(out, "model", NULL, subject->path);
    if (subject->data.n_rows > 0) {
        findings_text(out, "data", "data", subject->data.description);
        findings_integer(out, "rows", NULL, subject->data.n_rows);
        StringList warnings = subject_warnings(subject);
        for (size_t i = 0; i < warnings.count; i++) findings_warn(out, "%s", warnings.items[i]);
    } else if (subject->task_problem) {
        findings_warn(out, "Only the weights were analysed. %s", subject->task_problem);
    }
    if (spec->clamps) describe_clamps(&subject->model, out);
    if (!subject->is_run && subject->weights_path != subject->path)
        findings_sentence(
            out, "assumptions",
            arena_format(out->arena, "the folder's model is %s", subject->weights_path));
    for (size_t i = 0; i < checkpoint->n_assumptions; i++)
        findings_sentence(out, "assumptions", checkpoint->assumptions[i]);
    if (subject->better_reading) findings_warn(out, "%s", subject->better_reading);
    findings_heading(out, "");
}
