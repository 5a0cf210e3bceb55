/* Files that are not read here: what each is, and the line that converts it. */
#include <string.h>

#include "common/data/builder.h"

enum { SAMPLE = 4096 };

static bool has_signature(Bytes bytes, const char *start) {
    return bytes.size >= strlen(start) && memcmp(bytes.data, start, strlen(start)) == 0;
}

static bool refuse_with_command(Arena *scratch, const char *name, const char *cause,
                                const char *command, Error *err) {
    Text line = text_new(scratch);
    text_shell_word(&line, strcmp(name, STANDARD_INPUT) == 0 ? "FILE" : name);
    return arena_ok(scratch, err) &&
           bad_input(err, "%s: %s; convert it with: %s %s", name, cause, command, line.data);
}

bool refuse_with_python(const Builder *builder, const char *cause, const char *statement,
                        Error *err) {
    const char *command =
        arena_format(builder->scratch, "python -c 'import sys%s%s%s%s; f = sys.argv[1]; %s'",
                     strstr(statement, "np.") ? ", numpy as np" : "",
                     strstr(statement, "pd.") ? ", pandas as pd" : "",
                     strstr(statement, "pickle.") ? ", pickle" : "",
                     strstr(statement, "torch.") ? ", torch" : "", statement);
    return refuse_with_command(builder->scratch, builder->name, cause, command, err);
}

bool check_uncompressed(Arena *scratch, const char *name, Bytes bytes, Error *err) {
    static const char *const kinds[][2] = {{"\x1f\x8b", "gzip"},
                                           {"\x28\xb5\x2f\xfd", "zstd"},
                                           {"\xfd\x37zXZ", "xz"},
                                           {"BZh91AY&SY", "bzip2"}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (has_signature(bytes, kinds[i][0]))
            return refuse_with_command(
                scratch, name, phrase_format("this is compressed with %s", kinds[i][1]).text,
                phrase_format("%s -dk", kinds[i][1]).text, err);
    return true;
}

/* Raw ids have no signature. Unlike text, even UTF-16, they are full of control characters. */
static bool is_raw(const char *name, Bytes bytes) {
    if (has_signature(bytes, "\xff\xfe") || has_signature(bytes, "\xfe\xff")) return false;
    size_t size = bytes.size < SAMPLE ? bytes.size : SAMPLE, n_zeros = 0, n_controls = 0;
    for (size_t i = 0; i < size; i++) {
        unsigned char c = (unsigned char)bytes.data[i];
        n_zeros += c == 0;
        n_controls += c > 0 && c < ' ' && (c < '\t' || c > '\r');
    }
    return n_controls > 1 + size / 32 || (path_ends_in(name, ".bin") && n_zeros + n_controls > 0);
}

static bool is_pickle(Bytes bytes) {
    return bytes.size > 2 && has_signature(bytes, "\x80") && bytes.data[1] >= 2 &&
           bytes.data[1] <= 5 && bytes.data[bytes.size - 1] == '.';
}

bool builder_check_readable(const Builder *builder, Bytes bytes, Error *err) {
    if (!check_uncompressed(builder->scratch, builder->name, bytes, err)) return false;
    if (has_signature(bytes, "\x80\x02\x8a\x0a\x6c\xfc"))
        return refuse_with_python(builder,
                                  "this is torch.save's format from before PyTorch 1.6, whose "
                                  "loading runs any code in it",
                                  "torch.save(torch.load(f, weights_only=False), f + \".pt\")",
                                  err);
    if (is_pickle(bytes))
        return refuse_with_python(builder,
                                  "this is a plain pickle, whose loading runs any code in it",
                                  "np.save(f + \".npy\", pickle.load(open(f, \"rb\")))", err);
    if (has_signature(bytes, "PAR1\x15"))
        return refuse_with_python(
            builder, "this is a Parquet table",
            "pd.read_parquet(f).to_json(f + \".jsonl\", orient=\"records\", lines=True)", err);
    if (!is_raw(builder->name, bytes)) return true;
    int n = builder->options->n_ctx;
    return refuse_with_python(
        builder,
        "this is binary, in no format that Headlight reads. Raw ids, as in a .bin, do not say "
        "their type or the length of a row, so change those below if they are wrong",
        arena_format(builder->scratch,
                     "a = np.fromfile(f, \"uint16\"); "
                     "np.save(f + \".npy\", a[:a.size // %d * %d].reshape(-1, %d))",
                     n, n, n),
        err);
}
