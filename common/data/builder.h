/* Builds a Dataset a token at a time, checking each against the model. Every data format's reader
 * feeds one, so that all accept and refuse the same rows. */
#ifndef HEADLIGHT_DATA_BUILDER_H
#define HEADLIGHT_DATA_BUILDER_H

#include "common/data/dataset.h"
#include "common/format/name_index.h"
#include "common/format/tensor_file.h"

/* A name if `name` is set, and otherwise an id. */
typedef struct {
    const char *name;
    size_t size;
    double id;
} Token;

/* The names of inputs or of outputs: given, or learnt in order of appearance. */
typedef struct {
    NameIndex index;
    const char *const *given;
    const char **learnt;
    size_t count, capacity;
} Vocabulary;

/* The tokens or the targets. */
typedef struct {
    const char *noun, *size_key; /* "token", "d_vocab" */
    Vocabulary *vocabulary;
    int32_t *ids;
    size_t count;
    int size, largest; /* the size is 0 if it is to come from the data */
    bool has_ids, has_names;
} IdList;

typedef struct {
    Arena *arena, *scratch; /* for the Dataset, and for all else */
    const char *name;       /* of the file */
    const DatasetOptions *options;
    Dataset *dataset;
    Vocabulary inputs, outputs;
    IdList tokens, targets;
    size_t excess; /* tokens of this row past n_ctx, which are only counted */
    bool in_padding;
} Builder;

/* Set the first five fields, then call this. */
bool builder_begin(Builder *builder, Error *err);

/* Makes room. The bounds may be generous, since untouched memory costs nothing. */
bool builder_reserve(Builder *builder, size_t most_rows, size_t most_tokens, Error *err);

/* These leave the file and the line to the caller. A row's tokens may end in UNSCORED as padding.
 * Either every row has a target for each token, or none has any. */
bool builder_add_token(Builder *builder, Token token, Error *err);
bool builder_add_target(Builder *builder, Token token, Error *err);
bool builder_end_row(Builder *builder, Error *err);

/* Numbers the names, fills in the targets and sizes, and takes the hash. */
bool builder_finish(Builder *builder, Error *err);

/* Refuses a field or tensor that we do not read but that was probably meant to matter. */
bool builder_check_unread(const char *field, Error *err);

/* The readers, whose errors name the file. */
bool builder_from_text(Builder *builder, Bytes text, Error *err);
bool builder_from_json_lines(Builder *builder, Bytes text, Error *err);
bool builder_from_tensors(Builder *builder, const TensorFile *file, Error *err);

/* Takes the next line off `text`, whether lines end in LF, CRLF or CR. False at the end. */
bool take_line(Bytes *text, Bytes *line);

#endif
