/* Builds a Dataset a token at a time, checking each against the model. Every data format's reader
 * feeds one, so that all accept and refuse the same rows. */
#ifndef HEADLIGHT_DATA_BUILDER_H
#define HEADLIGHT_DATA_BUILDER_H

#include "common/base/mapping.h"
#include "common/data/store.h"
#include "common/data/vocabulary.h"
#include "common/format/value.h"

/* A name if `name` is set, and otherwise an id. */
typedef struct {
    const char *name;
    size_t size;
    double id;
} Token;

bool token_is_unscored(Token token);

/* The positions of a padded row that hold tokens. */
typedef struct {
    size_t start, length;
} Span;

/* Grows a span, from {0}, by each entry of a row's attention_mask in turn. */
bool span_take_mask(Span *span, size_t position, double mask, Error *err);

/* The tokens or the targets. */
typedef struct {
    const char *noun, *size_key; /* "token", "d_vocab" */
    Vocabulary *vocabulary;
    int size, largest; /* the size is 0 if it is to come from the data */
    bool has_ids, has_names;
    StringList listed;  /* the file's own names for its ids, if those are to be looked up */
    size_t *translated; /* [listed.count]: one more than the model's id, or 0 until it is met */
} IdList;

typedef struct {
    Feature feature;
    StoredFeature stored;
    Vocabulary categories;
    double *numbers;
    size_t n_numbers, capacity;
} FeatureBuilder;

typedef struct {
    Arena *arena, *scratch; /* for the Dataset, and for all else */
    const char *name;       /* of the file */
    const DatasetOptions *options;
    Dataset *dataset;
    Mapping *file;

    RowStore *store;
    size_t most_tokens;
    Vocabulary inputs, outputs;
    IdList tokens, targets;
    size_t excess; /* tokens of this row past n_ctx, which are only counted */
    bool in_padding;
    Vocabulary ignored;   /* fields */
    uint64_t listed_hash; /* of the first row's lists of names */

    Vocabulary classes, feature_names;
    size_t n_class_names;                /* that the file lists */
    size_t class_of_number[MAX_CLASSES]; /* one more than its id in `classes`, or 0 */
    FeatureBuilder *features;            /* [feature_names.count] */
} Builder;

/* Set the first six fields, then call this. */
bool builder_begin(Builder *builder, Error *err);

/* Makes room. The bounds may be generous, since untouched memory costs nothing. */
bool builder_reserve(Builder *builder, size_t most_rows, size_t most_tokens, Error *err);

/* Before any row: the file's lists of names, each of which may be NULL. */
enum { LIST_TOKENS, LIST_OUTPUTS, LIST_CLASSES, N_NAME_LISTS };
extern const char *const NAME_LISTS[N_NAME_LISTS];
bool builder_take_names(Builder *builder, const Value *const lists[N_NAME_LISTS], Error *err);
bool builder_name_classes(Builder *builder, StringList names, Error *err);

/* These leave the file and the line to the caller. A row's tokens come first, and may end in
 * UNSCORED as padding. Either every row has a target for each token, or none has any; so too for
 * classes, among which UNSCORED is the class "none". */
bool builder_add_token(Builder *builder, Token token, Error *err);
bool builder_add_target(Builder *builder, Token token, Error *err);
bool builder_add_class(Builder *builder, Token token, Error *err);
bool builder_end_row(Builder *builder, Error *err);

/* Hugging Face's label for the token at a position, as the target of the position before. */
bool builder_add_label(Builder *builder, Token label, Token token, size_t position, Error *err);

/* The feature of that name, new or not; NULL on failure. Give it a whole array, or else values at
 * rising positions of each row; where it gets none it is undefined. */
FeatureBuilder *builder_feature(Builder *builder, Bytes name, Error *err);
bool builder_set_feature(Builder *builder, FeatureBuilder *f, size_t position, const Value *value,
                         Error *err);

/* Numbers the names, fills in the sizes, and takes the hashes. The first calls the second. */
bool builder_finish(Builder *builder, Error *err);
bool builder_finish_annotations(Builder *builder, Error *err);

/* Notes a field or tensor that is not read, or refuses it if it was probably meant to matter. Those
 * noted can be listed, and builder_finish warns of them. */
bool builder_ignore(Builder *builder, const char *field, Error *err);
const char *builder_list_ignored(const Builder *builder);
void builder_warn_of_ignored(Builder *builder);

static inline const char *builder_option_prefix(const Builder *builder) {
    return builder->options->option_prefix ? builder->options->option_prefix : "";
}

/* The readers, whose errors name the file. An array may lie column by column. */
bool builder_from_text(Builder *builder, Bytes text, Error *err);
bool builder_from_json_lines(Builder *builder, Bytes text, Error *err);
bool builder_from_tensors(Builder *builder, const TensorFile *file, bool by_columns, Error *err);
bool builder_from_archive(Builder *builder, Bytes bytes, Error *err);

/* Whether builder_from_tensors looks at more of a tensor than its name, and whether the Dataset
 * then points to its data. */
bool tensor_is_read(const char *name);
bool tensor_stays_in_file(const char *name);

/* These refuse a file by what it is, with the line that converts it. In a statement, f is its path,
 * and np, pd, pickle and torch are imported. */
bool builder_check_readable(const Builder *builder, Bytes bytes, Error *err);
bool check_uncompressed(Arena *scratch, const char *name, Bytes bytes, Error *err);
bool refuse_with_python(const Builder *builder, const char *cause, const char *statement,
                        Error *err);

/* Refuses, with its line, a part of the file that is not UTF-8. */
bool check_encoding(Mapping *file, const char *name, Bytes text, Error *err);

/* take_line, for a part of the builder's file. */
bool builder_take_line(Builder *builder, Bytes *text, Bytes *line);

/* Takes the next line off `text`, whether lines end in LF, CRLF or CR. False at the end. */
bool take_line(Bytes *text, Bytes *line);

#endif
