#include "tests/reproduce/lab.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/format/json.h"
#include "common/format/safetensors.h"

#define TRAINER BUILD_FOLDER "/bin/headlight-train"
#define ANALYZER BUILD_FOLDER "/bin/headlight-analyze"

Arena lab_arena;
static const char *lab_folder, *lab_flags;

void lab_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("reproduce: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(STATUS_BAD_INPUT);
}

void lab_check(bool ok, const Error *err) {
    if (!ok) lab_fail("%s", err->message);
}

void *lab_alloc(size_t count, size_t size) {
    void *memory = arena_alloc(&lab_arena, count, size);
    if (!memory) lab_fail("out of memory");
    return memory;
}

void lab_open(const char *folder, const char *flags) {
    Error err;
    if (strchr(folder, '\'')) lab_fail("%s: the folder's name may not hold a quote", folder);
    lab_check(folder_create(folder, &err), &err);
    lab_folder = folder;
    lab_flags = flags;
}

static const char *in_lab(const char *name) {
    return path_join(&lab_arena, lab_folder, name);
}

static Bytes read_file(const char *path) {
    Bytes bytes;
    Error err;
    lab_check(file_read(&lab_arena, path, SIZE_MAX / 2, &bytes, &err), &err);
    return bytes;
}

/* Runs a command that prints JSON. Its standard error is shown only if it fails. */
static const Value *run_program(const char *command) {
    const char *out = in_lab("out.json"), *log = in_lab("log.txt");
    const char *line = lab_format("%s --json >'%s' 2>'%s'", command, out, log);
    Error err;
    lab_check(arena_ok(&lab_arena, &err), &err);
    if (system(line) != 0) lab_fail("this failed: %s\n%s", command, read_file(log).data);
    const Value *json = json_parse(&lab_arena, command, read_file(out), &err);
    lab_check(json != NULL, &err);
    return json;
}

static const char *train_file(const char *path, const char *name, int seed, const char *change) {
    const char *run =
        in_lab(lab_format("%s%s%s-seed%d", name, change ? "-" : "", change ? change : "", seed));
    run_program(lab_format(TRAINER " '%s' --out '%s' --quiet --set seed=%d %s %s %s", path, run,
                           seed, change ? "--set" : "", change ? change : "", lab_flags));
    return run;
}

const char *train(const char *config, int seed, const char *change) {
    return train_file(lab_format("configs/%s.toml", config), config, seed, change);
}

static const char *write_file(const char *name, const char *text) {
    Error err;
    lab_check(arena_ok(&lab_arena, &err) && file_publish(in_lab(name), text, strlen(text), &err),
              &err);
    return in_lab(name);
}

const char *train_on_rows(const char *name, const char *config, const char *rows, int seed) {
    write_file(lab_format("%s.jsonl", name), rows);
    const char *whole = lab_format("%s\n[task]\nname = 'file'\npath = '%s.jsonl'\n", config, name);
    return train_file(write_file(lab_format("%s.toml", name), whole), name, seed, NULL);
}

const RunCheckpoint *checkpoints_of(const char *run, size_t *count) {
    RunCheckpoint *checkpoints = NULL;
    Error err;
    lab_check(run_checkpoints(&lab_arena, run, &checkpoints, count, &err), &err);
    if (*count == 0) lab_fail("%s has no checkpoints", run);
    return checkpoints;
}

Metrics metrics_of(const char *run) {
    Metrics metrics;
    Error err;
    lab_check(metrics_read(&lab_arena, run, &metrics, &err), &err);
    if (metrics.n_rows == 0) lab_fail("%s has no metrics", run);
    return metrics;
}

const double *column(const Metrics *metrics, const char *name) {
    const double *values = metrics_column(metrics, name);
    if (!values) lab_fail(RUN_METRICS " has no column %s", name);
    return values;
}

double settles_under(const Metrics *metrics, const double *values, double bound) {
    size_t first = metrics->n_rows;
    while (first > 0 && values[first - 1] < bound) first--;
    return first < metrics->n_rows ? column(metrics, "step")[first] : INFINITY;
}

const double *difference(const Metrics *metrics, const char *name, const char *other_name) {
    const double *left = column(metrics, name), *right = column(metrics, other_name);
    double *result = lab_alloc(metrics->n_rows, sizeof *result);
    for (size_t i = 0; i < metrics->n_rows; i++) result[i] = left[i] - right[i];
    return result;
}

const Value *analyse(const char *command, const char *model, const char *flags) {
    return run_program(lab_format(ANALYZER " %s '%s' %s %s", command, model, flags, lab_flags));
}

const Value *estimate_llc(const char *run) {
    return run_program(lab_format(TRAINER " llc '%s' %s", run, lab_flags));
}

TensorFile analyse_and_save(const char *command, const char *model, const char *flags) {
    const char *path = in_lab("saved.safetensors");
    remove(path);
    analyse(command, model, lab_format("%s --save '%s'", flags, path));
    return read_tensors(path);
}

const char *save_sample(const char *run, int n_rows) {
    const char *path = in_lab("sample.safetensors");
    run_program(lab_format(TRAINER " sample '%s/" RUN_CONFIG "' --held-out --rows %d --save '%s'",
                           run, n_rows, path));
    return path;
}

int token_id(const char *run, const char *name) {
    const Value *sample = run_program(lab_format(TRAINER " sample '%s/" RUN_CONFIG "'", run));
    const Value *names = member(sample, "token_names");
    for (size_t id = 0; id < names->count; id++)
        if (strcmp(names->items[id]->string, name) == 0) return (int)id;
    lab_fail("%s has no token named %s", run, name);
}

TensorFile read_tensors(const char *path) {
    TensorFile file;
    Error err;
    lab_check(safetensors_parse(&lab_arena, path, read_file(path), &file, &err), &err);
    return file;
}

Rows2d tensor(const TensorFile *file, const char *name) {
    const StoredTensor *stored = tensor_file_find(file, name);
    if (!stored || stored->rank == 0 || stored_count(stored) == 0)
        lab_fail("no tensor %s was saved", name);
    size_t count = stored_count(stored), width = stored->shape[stored->rank - 1];
    Rows2d rows = {(int)(count / width), (int)width, lab_alloc(count, sizeof(double))};
    stored_to_doubles(stored, rows.values);
    return rows;
}

const Value *member(const Value *object, const char *key) {
    const Value *value = value_get(object, key);
    if (!value) lab_fail("the JSON has no field %s", key);
    return value;
}

double number(const Value *object, const char *key) {
    const Value *value = member(object, key);
    return value->type == VALUE_INTEGER || value->type == VALUE_FLOAT ? value->number : NAN;
}

const Value *row_where(const Value *json, const char *table, const char *key, const char *text) {
    const Value *rows = member(json, table);
    for (size_t i = 0; i < rows->count; i++)
        if (strcmp(member(rows->items[i], key)->string, text) == 0) return rows->items[i];
    lab_fail("the table %s has no row whose %s is %s", table, key, text);
}

const Value *best_head(const Value *json, const char *score) {
    const Value *heads = member(json, "heads");
    if (heads->count == 0) lab_fail("the model has no heads");
    const Value *best = heads->items[0];
    for (size_t i = 1; i < heads->count; i++)
        if (number(heads->items[i], score) > number(best, score)) best = heads->items[i];
    return best;
}

double excess_loss(const char *run) {
    return number(analyse("eval", run, "--rows 4096"), "excess_loss");
}
