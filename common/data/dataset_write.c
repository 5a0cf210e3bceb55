#include <math.h>
#include <string.h>
#include <strings.h>

#include "common/base/machine.h"
#include "common/base/words.h"
#include "common/data/builder.h"
#include "common/format/json.h"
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

#define MARK_VALUE "headlight-train sample"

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

/* The lists of NAME_LISTS; an empty one is left out. Too many names for the JSON reader are too. */
static void list_names(Arena *arena, const Dataset *d, StringList lists[N_NAME_LISTS]) {
    size_t n_tokens = (size_t)d->d_vocab, n_outputs = (size_t)d->d_vocab_out;
    bool named = d->token_names && n_tokens + n_outputs < MAX_JSON_VALUES / 2;
    lists[LIST_TOKENS] = (StringList){d->token_names, named ? n_tokens : 0};
    lists[LIST_OUTPUTS] = (StringList){d->output_names, named ? n_outputs : 0};
    lists[LIST_CLASSES] = d->classes ? d->class_names : (StringList){0};
    if (d->output_names == d->token_names) lists[LIST_OUTPUTS].count = 0;
    if (!named || d->output_names) return;
    const char **ids = arena_new(arena, const char *, n_outputs);
    for (size_t id = 0; ids && id < n_outputs; id++) ids[id] = arena_format(arena, "%zu", id);
    lists[LIST_OUTPUTS] = (StringList){ids, ids ? n_outputs : 0};
}

/* A number keeps its decimal point, which is what tells it from a category. */
static void json_feature_value(JsonWriter *json, const Feature *feature, const double *value) {
    if (!isfinite(*value)) {
        json_null(json, NULL);
    } else if (feature->categories.count) {
        json_string(json, NULL, feature->categories.items[(size_t)*value]);
    } else {
        if (feature->width > 1) json_open_array(json, NULL);
        for (int k = 0; k < feature->width; k++) {
            size_t start = json->text->size;
            json_number(json, NULL, value[k]);
            if (!feature->is_category && isfinite(value[k]) &&
                !strpbrk(text_string(json->text) + start, ".e"))
                text_puts(json->text, ".0");
        }
        if (feature->width > 1) json_close_array(json);
    }
}

void json_features(JsonWriter *json, FeatureList features, const Sequence *row) {
    const double *values = row->features;
    size_t width = features_width(features);
    json_open_object(json, "features");
    for (const Feature *f = features.items; f < features.items + features.count; f++) {
        json_open_array(json, f->name);
        for (size_t i = 0; i < (size_t)row->length; i++)
            json_feature_value(json, f, values + i * width);
        json_close_array(json);
        values += f->width;
    }
    json_close_object(json);
}

/* What follows a row's targets. */
static void write_json_extras(Text *text, const Dataset *d, size_t index) {
    JsonWriter json = {.text = text, .needs_comma = true};
    Sequence row = dataset_plain_row(d, index);
    if (row.classes) {
        json_open_array(&json, "classes");
        for (int i = 0; i < row.length; i++)
            json_string(&json, NULL, d->class_names.items[row.classes[i]]);
        json_close_array(&json);
    }
    if (row.features) json_features(&json, d->features, &row);
    if (index > 0) return;
    StringList lists[N_NAME_LISTS];
    list_names(text->arena, d, lists);
    for (int i = 0; i < N_NAME_LISTS; i++)
        if (lists[i].count) json_strings(&json, NAME_LISTS[i], lists[i]);
    json_string(&json, MARK_KEY, MARK_VALUE);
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
            text_putc(&text, ']');
            write_json_extras(&text, d, row);
        }
        text_puts(&text, format->form == AS_JSON_LINES ? "}\n" : "\n");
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

static StoredTensor padded_classes(Arena *arena, const Dataset *d, size_t width) {
    uint8_t *grid = arena_new(arena, uint8_t, size_mul(d->n_rows, width));
    for (size_t row = 0; grid && row < d->n_rows; row++)
        memcpy(grid + row * width, d->classes + d->starts[row], row_length(d, row));
    return (StoredTensor){"classes", DTYPE_U8, 2, {d->n_rows, width}, grid};
}

/* Where it is undefined, a category is UNSCORED and a number NaN. */
static StoredTensor padded_feature(Arena *arena, const Dataset *d, size_t index, size_t width) {
    const Feature *feature = &d->features.items[index];
    size_t n = (size_t)feature->width, stride = features_width(d->features);
    const double *values =
        d->feature_values + features_width((FeatureList){d->features.items, index});
    StoredTensor tensor = {arena_format(arena, "feature.%s", feature->name),
                           feature->is_category ? DTYPE_I64 : DTYPE_F64, n > 1 ? 3 : 2,
                           .shape = {d->n_rows, width, n}};
    void *grid = arena_alloc(arena, stored_count(&tensor), sizeof(double));
    for (size_t at = 0; grid && at < d->n_rows * width * n; at++) {
        size_t row = at / n / width, i = at / n % width;
        double x = i < row_length(d, row) ? values[(d->starts[row] + i) * stride + at % n] : NAN;
        if (feature->is_category)
            ((int64_t *)grid)[at] = isnan(x) ? UNSCORED : (int64_t)x;
        else
            ((double *)grid)[at] = x;
    }
    tensor.data = grid;
    return tensor;
}

static size_t list_metadata(Arena *arena, const Dataset *d, MetadataEntry *entries) {
    StringList lists[N_NAME_LISTS];
    size_t count = 0;
    list_names(arena, d, lists);
    for (int i = 0; i < N_NAME_LISTS; i++) {
        Text text = text_new(arena);
        json_strings(&(JsonWriter){.text = &text}, NULL, lists[i]);
        if (lists[i].count) entries[count++] = (MetadataEntry){NAME_LISTS[i], text_string(&text)};
    }
    entries[count++] = (MetadataEntry){MARK_KEY, MARK_VALUE};
    return count;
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
    StoredTensor tensors[5 + MAX_FEATURES] = {
        padded_ids(arena, "tokens", d, d->tokens, width, form == AS_NPY ? UNSCORED : 0)};
    if (form == AS_NPY) return arena_ok(arena, err) && npy_write(path, tensors, err);
    MetadataEntry metadata[N_NAME_LISTS + 1];
    TensorFile file = {tensors, 1, metadata, list_metadata(arena, d, metadata)};
    if (d->classes) tensors[file.n_tensors++] = padded_classes(arena, d, width);
    for (size_t f = 0; d->feature_values && f < d->features.count; f++)
        tensors[file.n_tensors++] = padded_feature(arena, d, f, width);
    tensors[file.n_tensors++] = padded_ids(arena, "targets", d, d->targets, width, UNSCORED);
    if (d->true_probs) tensors[file.n_tensors++] = padded_probs(arena, d, width);
    if (d->starts[d->n_rows] != d->n_rows * width)
        tensors[file.n_tensors++] = (StoredTensor){"lengths", DTYPE_I64, 1, {d->n_rows}, lengths};
    return arena_ok(arena, err) && safetensors_write(path, &file, err);
}

/* Ours have the mark, where the format has room for one. Others, and those of 0.1.0, are known by
 * their form: nothing but ids, laid out as one of the writers above does. */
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
        const char *mark = tensor_file_metadata(&file, MARK_KEY);
        return mark ? !strcmp(mark, MARK_VALUE) : file.n_metadata == 0 && known == file.n_tensors;
    }
    const char *at = old.data;
    if (*at != '{') return strspn(at, "0123456789 ,\t\n") == old.size;
    const char *mark = strstr(at, ",\"" MARK_KEY "\":\"" MARK_VALUE "\"}\n");
    if (mark && mark < strchr(at, '\n')) return true;
    for (size_t part = 0; at < old.data + old.size; part = (part + 1) % COUNT_OF(JSON_PARTS)) {
        if (!starts_with(at, JSON_PARTS[part])) return false;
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
    Dataset plain = *dataset;
    bool ok = dataset_unpack(&scratch, &plain, err) &&
              (format->separator ? write_lines(&scratch, path, &plain, format, err)
                                 : write_tensors(&scratch, path, &plain, format->form, err));
    arena_free(&scratch);
    return ok;
}

static bool predicts_next_tokens(const Dataset *d) {
    for (size_t row = 0; row < d->n_rows; row++)
        for (size_t i = d->starts[row], end = d->starts[row + 1]; i < end; i++)
            if (d->targets[i] != (i + 1 < end ? d->tokens[i + 1] : UNSCORED)) return false;
    return true;
}

unsigned format_extras(const char *path) {
    const Format *format = format_of(path);
    if (format && format->form == AS_SAFETENSORS) return ~0U;
    return format && format->form == AS_JSON_LINES ? ~(unsigned)EXTRA_TRUE_PROBS : 0;
}

unsigned dataset_extras(const Dataset *d) {
    return (predicts_next_tokens(d) ? 0U : EXTRA_TARGETS) |
           (d->true_probs ? EXTRA_TRUE_PROBS : 0U) | (d->class_names.count ? EXTRA_CLASSES : 0U) |
           (d->features.count ? EXTRA_FEATURES : 0U) |
           (names_are_ids(d->token_names, (size_t)d->d_vocab) ? 0U : EXTRA_NAMES);
}

Phrase phrase_extras(unsigned extras) {
    static const char *const NAMES[] = {"targets", "true_probs", "classes", "features",
                                        "token names"};
    Phrase phrase = {""};
    for (size_t bit = 0; bit < COUNT_OF(NAMES); bit++) {
        if (!(extras >> bit & 1)) continue;
        const char *joint = !*phrase.text ? "" : extras >> (bit + 1) ? ", " : " or ";
        phrase = phrase_format("%s%s%s", phrase.text, joint, NAMES[bit]);
    }
    return phrase;
}
