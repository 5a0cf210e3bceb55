/* Users' data files: rows of tokens as text, JSON Lines, npy, npz, safetensors or torch.save's
 * tensors. The format is told from the contents. docs/formats.md describes each. */
#ifndef HEADLIGHT_DATA_DATASET_H
#define HEADLIGHT_DATA_DATASET_H

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/data/sequence.h"
#include "common/format/json.h"

/* Rows of any lengths, end to end: row r is positions starts[r] .. starts[r + 1] - 1. */
typedef struct {
    size_t n_rows, n_tokens;
    size_t *starts; /* [n_rows + 1] */

    /* dataset_read keeps a file's rows compactly, in `store`, and leaves the plain arrays NULL.
     * dataset_row reads either form. */
    const struct RowStore *store;
    int32_t *tokens;    /* [n_tokens] */
    int32_t *targets;   /* [n_tokens]: the file's, or else each token's successor; or UNSCORED */
    double *true_probs; /* [n_tokens, d_vocab_out], or NULL */
    uint8_t *classes;   /* [n_tokens], or NULL */
    double *feature_values; /* [n_tokens, features_width], or NULL */

    int d_vocab, d_vocab_out;
    const char *const *token_names;  /* [d_vocab], or NULL */
    const char *const *output_names; /* [d_vocab_out], or NULL */
    StringList class_names;
    FeatureList features;

    /* Filled in by the readers; dataset_write does not need them. */
    size_t n_scored;
    bool gives_targets;  /* they are the file's own */
    bool targets_follow; /* even so, each is the next token or UNSCORED */
    const char *warning; /* of fields that were ignored, or columns in doubt; or NULL */
    int longest;         /* row */
    uint64_t hash;       /* of the rows, targets and true_probs: the same in every file format */
    uint64_t class_hash; /* of the classes, which change no weight; 0 if there are none */
} Dataset;

/* What a text file may leave in doubt. With the first of each, doubt is an error that asks. */
typedef enum { ANSWER_AUTO, ANSWER_YES, ANSWER_NO } Answer;
typedef enum { CELLS_AUTO, CELLS_IDS, CELLS_NAMES, CELLS_CHARACTERS } Cells;
typedef enum {
    SEPARATOR_AUTO,
    SEPARATOR_ANY,
    SEPARATOR_COMMA,
    SEPARATOR_SEMICOLON,
    SEPARATOR_TAB,
    SEPARATOR_SPACE, /* any run of spaces and tabs */
} Separator;

/* The user's spellings, in the order of the enums and ending in NULL. */
extern const char *const ANSWER_CHOICES[], *const CELLS_CHOICES[], *const SEPARATOR_CHOICES[];

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): grouped by meaning */
typedef struct {
    /* The model's sizes, which rows and ids must fit. A d_vocab of 0 is taken from the data. So is
     * a d_vocab_out of 0: the width of true_probs, or else d_vocab, raised to fit the targets. */
    int n_ctx, d_vocab, d_vocab_out;

    /* The tables in which names are looked up. Without one, a file of names is refused, unless
     * `learn_names` is set: then its names are sorted, numbered and returned in the Dataset. */
    const char *const *token_names;  /* [d_vocab], or NULL */
    const char *const *output_names; /* [d_vocab_out], or NULL */
    bool learn_names;

    /* Accept data in which no position is scored. So are rows without targets, if the outputs
     * cannot be their next tokens. */
    bool allow_unscored;

    Answer header; /* is the first row a header? */
    Answer index;  /* does the first column number the rows? */
    Cells cells;   /* is a cell an id, a name, or a token for each of its characters? */
    Separator separator;
    bool settled; /* ask nothing, and take what is in doubt for plain data */

    /* What the user types before "header=yes", "index=no" or "cells=names", for messages:
     * "--set task." or "--". */
    const char *option_prefix;
} DatasetOptions;

/* Refuses, with the file and the line or row, anything that does not fit the options. */
bool dataset_read(Arena *arena, const char *path, const DatasetOptions *options, Dataset *dataset,
                  Error *err);

/* The same for bytes in memory, such as the argument of --tokens. The Dataset is plain, and does
 * not point into them. `name` stands for them in messages. */
bool dataset_parse(Arena *arena, const char *name, Bytes bytes, const DatasetOptions *options,
                   Dataset *dataset, Error *err);

/* Copies a row's number, length, tokens and targets, and whatever else both sides have. */
void dataset_row(const Dataset *dataset, size_t row, Sequence *sequence);

/* Whether the targets are other than next tokens, as far as the file tells. */
static inline bool dataset_has_own_targets(const Dataset *dataset) {
    return dataset->gives_targets && !dataset->targets_follow;
}

bool dataset_knows_true_probs(const Dataset *dataset);

/* Gives a dataset plain arrays for `n_tokens` positions, with its classes and features. Check the
 * arena afterwards. */
void dataset_make_room(Arena *arena, Dataset *d, size_t n_tokens, bool with_probs);

/* A row of a plain dataset, in place. The one after the last that has an end is empty. */
Sequence dataset_plain_row(const Dataset *d, size_t row);

/* Turns a file's rows into plain arrays. */
bool dataset_unpack(Arena *arena, Dataset *dataset, Error *err);

/* In the metadata, or in the first row, of a written file that has more than ids. */
#define MARK_KEY "written_by"

/* Writes ids in the format that the path ends in: .safetensors, .jsonl, .npy, .txt, .csv or .tsv.
 * It replaces only a file that it could have written. */
bool dataset_write(const char *path, const Dataset *dataset, Error *err);

/* Adds a row's features as the member "features", in the form that JSON Lines has them. */
void json_features(JsonWriter *json, FeatureList features, const Sequence *row);

/* What a dataset has beside its tokens, as bits. */
enum {
    EXTRA_TARGETS = 1, /* other than each token's successor */
    EXTRA_TRUE_PROBS = 2,
    EXTRA_CLASSES = 4,
    EXTRA_FEATURES = 8,
    EXTRA_NAMES = 16,
};

/* Those that the path's format keeps. */
unsigned format_extras(const char *path);

/* Those of a plain dataset, whose classes and features need only be named. */
unsigned dataset_extras(const Dataset *dataset);

/* "targets, classes or token names" */
Phrase phrase_extras(unsigned extras);

#endif
