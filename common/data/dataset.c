#include "common/data/dataset.h"

#include <string.h>

#include "common/data/builder.h"
#include "common/format/npy.h"
#include "common/format/safetensors.h"
#include "common/format/scanner.h"
#include "common/format/zip.h"

const char *const ANSWER_CHOICES[] = {"auto", "yes", "no", NULL};
const char *const CELLS_CHOICES[] = {"auto", "ids", "names", "characters", NULL};
const char *const SEPARATOR_CHOICES[] = {"auto", "any", "comma", "semicolon", "tab", "space", NULL};

/* Brackets alone do not make JSON: "[BOS] a b" and "{ [ ] }" are rows of names. */
static bool is_json(const char *name, Bytes text) {
    if (path_ends_in(name, ".jsonl") || path_ends_in(name, ".json")) return true;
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

bool check_encoding(Mapping *file, const char *name, Bytes text, Error *err) {
    enum { PIECE = 1 << 20, LONGEST_CHARACTER = 4 };
    for (size_t start = 0, end, offset; start < text.size; start = end) {
        end = text.size - start > PIECE ? start + PIECE : text.size;
        for (int i = 1; i < LONGEST_CHARACTER && end < text.size; i++)
            end += (text.data[end] & 0xc0) == 0x80; /* not inside a character */
        mapping_advance(file, end - start);
        if (utf8_check((Bytes){text.data + start, end - start}, &offset, err)) continue;
        size_t number = 0;
        for (Bytes before = {text.data, start + offset + 1}, line; take_line(&before, &line);)
            number++;
        return error_in(err, "%s:%zu: ", name, number);
    }
    return true;
}

static bool read_text(Builder *builder, Bytes text, Error *err) {
    text = utf8_without_mark(text);
    if (!check_encoding(builder->file, builder->name, text, err)) return false;
    /* Among characters, "[[][]] 1" is a row. */
    bool is_text = builder->options->cells == CELLS_CHARACTERS && text.size > 0 &&
                   *text.data == '[' && !path_ends_in(builder->name, ".jsonl");
    return !is_text && is_json(builder->name, text) ? builder_from_json_lines(builder, text, err)
                                                    : builder_from_text(builder, text, err);
}

static bool read_any(Builder *builder, Bytes bytes, Error *err) {
    StoredTensor array;
    TensorFile file = {.tensors = &array, .n_tensors = 1};
    if (npy_recognise(bytes)) {
        bool by_columns;
        if (!npy_parse_matrix(builder->scratch, bytes, &array, &by_columns, err))
            return error_in(err, "%s: ", builder->name);
        array.name = "tokens";
        return builder_from_tensors(builder, &file, by_columns, err);
    }
    if (safetensors_recognise(bytes))
        return safetensors_parse(builder->scratch, builder->name, bytes, &file, err) &&
               builder_from_tensors(builder, &file, false, err);
    if (zip_recognise(bytes)) return builder_from_archive(builder, bytes, err);
    return builder_check_readable(builder, bytes, err) && read_text(builder, bytes, err);
}

static bool build(Arena *arena, const char *name, Mapping *file, const DatasetOptions *options,
                  Dataset *dataset, Error *err) {
    Arena scratch = {0};
    Builder builder = {.arena = arena,
                       .scratch = &scratch,
                       .name = name,
                       .options = options,
                       .dataset = dataset,
                       .file = file};
    bool ok = builder_begin(&builder, err) && read_any(&builder, file->bytes, err) &&
              arena_ok(&scratch, err);
    arena_free(&scratch);
    mapping_advance(file, SIZE_MAX);
    /* The store may point into the bytes, and only those of a mapped file will stay. */
    return ok && (file->mapped || dataset_unpack(arena, dataset, err));
}

bool dataset_parse(Arena *arena, const char *name, Bytes bytes, const DatasetOptions *options,
                   Dataset *dataset, Error *err) {
    return build(arena, name, &(Mapping){.bytes = bytes}, options, dataset, err);
}

bool dataset_read(Arena *arena, const char *path, const DatasetOptions *options, Dataset *dataset,
                  Error *err) {
    Arena scratch = {0};
    Mapping file;
    bool ok = mapping_open(arena, &scratch, path, &file, err) &&
              build(arena, path, &file, options, dataset, err);
    arena_free(&scratch);
    return ok;
}
