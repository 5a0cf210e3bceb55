#include "common/data/dataset.h"

#include <string.h>
#include <strings.h>

#include "common/base/machine.h"
#include "common/data/builder.h"
#include "common/format/npy.h"
#include "common/format/safetensors.h"
#include "common/format/scanner.h"

const char *const ANSWER_CHOICES[] = {"auto", "yes", "no", NULL};
const char *const CELLS_CHOICES[] = {"auto", "ids", "names", NULL};

/* Brackets alone do not make JSON: "[BOS] a b" and "{ [ ] }" are rows of names. */
static bool is_json(const char *name, Bytes text) {
    const char *ending = strrchr(name, '.');
    if (ending && (strcasecmp(ending, ".jsonl") == 0 || strcasecmp(ending, ".json") == 0))
        return true;
    for (Bytes line; take_line(&text, &line);) {
        Scanner s = {.at = line.data, .end = line.data + line.size};
        while (scan_take(&s, " ") || scan_take(&s, "\t")) continue;
        if (s.at == s.end || scan_sees(&s, "#")) continue;
        const char *start = s.at;
        bool is_list = scan_sees(&s, "[");
        while (scan_peek(&s) && strchr("[{ \t", scan_peek(&s))) s.at++;
        if (s.at == start) return false;
        if (s.at == s.end) return s.at == start + 1;
        return scan_sees(&s, "\"") || scan_sees(&s, "'") || (is_list && is_digit(scan_peek(&s)));
    }
    return false;
}

static bool read_text(Builder *builder, Bytes text, Error *err) {
    size_t offset, number = 0;
    text = utf8_without_mark(text);
    if (utf8_check(text, &offset, err))
        return is_json(builder->name, text) ? builder_from_json_lines(builder, text, err)
                                            : builder_from_text(builder, text, err);
    for (Bytes before = {text.data, offset + 1}, line; take_line(&before, &line);) number++;
    return error_in(err, "%s:%zu: ", builder->name, number);
}

static bool read_any(Builder *builder, Bytes bytes, Error *err) {
    StoredTensor array;
    TensorFile file = {.tensors = &array, .n_tensors = 1};
    Scanner s = {.at = bytes.data, .end = bytes.data + bytes.size};
    if (npy_recognise(bytes)) {
        if (!npy_parse(builder->scratch, bytes, &array, err))
            return error_in(err, "%s: ", builder->name);
        array.name = "tokens";
        return builder_from_tensors(builder, &file, err);
    }
    if (safetensors_recognise(bytes))
        return safetensors_parse(builder->scratch, builder->name, bytes, &file, err) &&
               builder_from_tensors(builder, &file, err);
    if (scan_sees(&s, "PK\3\4"))
        return bad_input(err,
                         "%s: this is a zip archive, such as .npz, .pt or .xlsx; save the "
                         "rows as text, JSON Lines, .npy or safetensors",
                         builder->name);
    if (scan_sees(&s, "\x1f\x8b"))
        return bad_input(err, "%s: this is compressed with gzip; decompress it first",
                         builder->name);
    return read_text(builder, bytes, err);
}

bool dataset_parse(Arena *arena, const char *name, Bytes bytes, const DatasetOptions *options,
                   Dataset *dataset, Error *err) {
    Arena scratch = {0};
    Builder builder = {
        .arena = arena, .scratch = &scratch, .name = name, .options = options, .dataset = dataset};
    bool ok =
        builder_begin(&builder, err) && read_any(&builder, bytes, err) && arena_ok(&scratch, err);
    arena_free(&scratch);
    return ok;
}

bool dataset_read(Arena *arena, const char *path, const DatasetOptions *options, Dataset *dataset,
                  Error *err) {
    Arena scratch = {0};
    Bytes bytes;
    bool ok = arena_ok(arena, err) &&
              file_read(&scratch, path, machine_memory() / 2, &bytes, err) &&
              dataset_parse(arena, path, bytes, options, dataset, err);
    arena_free(&scratch);
    return ok;
}

void dataset_row(const Dataset *dataset, size_t row, Sequence *sequence) {
    size_t start = dataset->starts[row], length = dataset->starts[row + 1] - start;
    size_t n_outputs = (size_t)dataset->d_vocab_out;
    sequence->length = (int)length;
    sequence->file_row = (int64_t)row;
    memcpy(sequence->tokens, dataset->tokens + start, length * sizeof(int32_t));
    memcpy(sequence->targets, dataset->targets + start, length * sizeof(int32_t));
    if (sequence->true_probs && dataset->true_probs)
        memcpy(sequence->true_probs, dataset->true_probs + start * n_outputs,
               length * n_outputs * sizeof(double));
}
