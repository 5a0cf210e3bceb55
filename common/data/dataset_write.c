#include <string.h>
#include <strings.h>

#include "common/base/machine.h"
#include "common/data/dataset.h"
#include "common/format/npy.h"
#include "common/format/safetensors.h"

typedef enum { AS_SAFETENSORS, AS_NPY, AS_JSON_LINES, AS_TEXT } Form;

typedef struct {
    const char *ending;
    Form form;
    const char *separator;
} Format;

/* What stands around a row's tokens and targets in JSON Lines. */
static const char *const JSON_PARTS[] = {"{\"tokens\":[", "],\"targets\":[", "]}\n"};

static const Format *format_of(const char *path) {
    static const Format formats[] = {
        {".safetensors", AS_SAFETENSORS, NULL},
        {".npy", AS_NPY, NULL},
        {".jsonl", AS_JSON_LINES, ","},
        {".txt", AS_TEXT, " "},
        {".csv", AS_TEXT, ","},
        {".tsv", AS_TEXT, "\t"},
    };
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < COUNT_OF(formats); i++)
        if (strcasecmp(ending, formats[i].ending) == 0) return &formats[i];
    return NULL;
}

static size_t row_length(const Dataset *d, size_t row) {
    return d->starts[row + 1] - d->starts[row];
}

static void write_ids(Text *text, const Dataset *d, const int32_t *ids, size_t row,
                      const char *separator) {
    for (size_t i = d->starts[row]; i < d->starts[row + 1]; i++)
        text_printf(text, "%s%d", i > d->starts[row] ? separator : "", ids[i]);
}

static bool write_lines(Arena *arena, const char *path, const Dataset *d, const Format *format,
                        Error *err) {
    enum { FLUSH_AT = 1 << 16 };
    Writer writer;
    if (!writer_open(arena, path, &writer, err)) return false;
    Text text = text_new(arena);
    for (size_t row = 0; row < d->n_rows; row++) {
        if (format->form == AS_JSON_LINES) text_puts(&text, JSON_PARTS[0]);
        write_ids(&text, d, d->tokens, row, format->separator);
        if (format->form == AS_JSON_LINES) {
            text_puts(&text, JSON_PARTS[1]);
            write_ids(&text, d, d->targets, row, format->separator);
        }
        text_puts(&text, format->form == AS_JSON_LINES ? JSON_PARTS[2] : "\n");
        if (text.size < FLUSH_AT && row + 1 < d->n_rows) continue;
        writer_put(&writer, text.data, text.size);
        text.size = 0;
    }
    if (arena_ok(arena, err)) return writer_commit(&writer, err);
    writer_abandon(&writer);
    return false;
}

/* [n_rows, width] as int64, which PyTorch's losses want. */
static StoredTensor padded_ids(Arena *arena, const char *name, const Dataset *d, const int32_t *ids,
                               size_t width, int64_t padding) {
    int64_t *grid = arena_new(arena, int64_t, size_mul(d->n_rows, width));
    for (size_t row = 0; grid && row < d->n_rows; row++)
        for (size_t i = 0; i < width; i++)
            grid[row * width + i] = i < row_length(d, row) ? ids[d->starts[row] + i] : padding;
    return (StoredTensor){name, DTYPE_I64, 2, {d->n_rows, width}, grid};
}

static StoredTensor padded_probs(Arena *arena, const Dataset *d, size_t width) {
    size_t n_outputs = (size_t)d->d_vocab_out;
    StoredTensor probs = {"true_probs", DTYPE_F64, 3, {d->n_rows, width, n_outputs}, d->true_probs};
    if (d->starts[d->n_rows] == d->n_rows * width) return probs;
    double *grid = arena_new(arena, double, stored_count(&probs));
    for (size_t row = 0; grid && row < d->n_rows; row++)
        memcpy(grid + row * width * n_outputs, d->true_probs + d->starts[row] * n_outputs,
               row_length(d, row) * n_outputs * sizeof(double));
    probs.data = grid;
    return probs;
}

static bool write_tensors(Arena *arena, const char *path, const Dataset *d, Form form, Error *err) {
    size_t width = 0;
    int64_t *lengths = arena_new(arena, int64_t, d->n_rows);
    for (size_t row = 0; lengths && row < d->n_rows; row++) {
        lengths[row] = (int64_t)row_length(d, row);
        if (row_length(d, row) > width) width = row_length(d, row);
    }
    if (!machine_fits(size_mul(size_mul(d->n_rows, width), 2 * sizeof(int64_t)), path, err))
        return false;
    StoredTensor tensors[4] = {
        padded_ids(arena, "tokens", d, d->tokens, width, form == AS_NPY ? UNSCORED : 0)};
    if (form == AS_NPY) return arena_ok(arena, err) && npy_write(path, tensors, err);
    TensorFile file = {.tensors = tensors, .n_tensors = 1};
    tensors[file.n_tensors++] = padded_ids(arena, "targets", d, d->targets, width, UNSCORED);
    if (d->true_probs) tensors[file.n_tensors++] = padded_probs(arena, d, width);
    if (d->starts[d->n_rows] != d->n_rows * width)
        tensors[file.n_tensors++] = (StoredTensor){"lengths", DTYPE_I64, 1, {d->n_rows}, lengths};
    return arena_ok(arena, err) && safetensors_write(path, &file, err);
}

/* Data files have no room for a mark, so ours are known by their form: nothing but ids, laid out as
 * one of the writers above does. */
static bool is_written(Arena *arena, Bytes old) {
    static const char *const NAMES[] = {"tokens", "targets", "true_probs", "lengths"};
    Error ignored;
    StoredTensor ids;
    TensorFile file;
    if (npy_recognise(old))
        return npy_parse(arena, old, &ids, &ignored) && ids.dtype == DTYPE_I64 && ids.rank == 2;
    if (safetensors_recognise(old) && safetensors_parse(arena, "", old, &file, &ignored)) {
        size_t known = 0;
        for (size_t t = 0; t < file.n_tensors; t++)
            for (size_t n = 0; n < COUNT_OF(NAMES); n++)
                known += strcmp(file.tensors[t].name, NAMES[n]) == 0;
        return file.n_metadata == 0 && known == file.n_tensors;
    }
    const char *at = old.data;
    if (*at != '{') return strspn(at, "0123456789 ,\t\n") == old.size;
    for (size_t part = 0; at < old.data + old.size; part = (part + 1) % COUNT_OF(JSON_PARTS)) {
        if (strncmp(at, JSON_PARTS[part], strlen(JSON_PARTS[part])) != 0) return false;
        at += strlen(JSON_PARTS[part]);
        at += strspn(at, "0123456789,-");
    }
    return true;
}

bool dataset_write(const char *path, const Dataset *dataset, Error *err) {
    const Format *format = format_of(path);
    if (!format)
        return bad_input(err,
                         "%s: the name must end in .safetensors, .jsonl, .npy, .txt, .csv or "
                         ".tsv, which picks the format",
                         path);
    if (!file_check_writable(path, &(Author){"sample", is_written}, err)) return false;
    Arena scratch = {0};
    bool ok = format->separator ? write_lines(&scratch, path, dataset, format, err)
                                : write_tensors(&scratch, path, dataset, format->form, err);
    arena_free(&scratch);
    return ok;
}

static bool predicts_next_tokens(const Dataset *d) {
    for (size_t row = 0; row < d->n_rows; row++)
        for (size_t i = d->starts[row], end = d->starts[row + 1]; i < end; i++)
            if (d->targets[i] != (i + 1 < end ? d->tokens[i + 1] : UNSCORED)) return false;
    return true;
}

const char *dataset_write_loses(const char *path, const Dataset *dataset) {
    const Format *format = format_of(path);
    if (!format || format->form == AS_SAFETENSORS) return NULL;
    if (format->form == AS_JSON_LINES || predicts_next_tokens(dataset))
        return dataset->true_probs ? "true_probs" : NULL;
    return dataset->true_probs ? "targets or true_probs" : "targets";
}
