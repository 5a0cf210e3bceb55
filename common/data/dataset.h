/* Users' data files: rows of tokens as text, JSON Lines, npy or safetensors. The format is told
 * from the contents. docs/formats.md describes each. */
#ifndef HEADLIGHT_DATA_DATASET_H
#define HEADLIGHT_DATA_DATASET_H

#include "common/base/file.h"
#include "common/data/sequence.h"

enum { MAX_TOKEN_NAMES = 500000 }; /* different names in one file */

/* Rows of any lengths, end to end: row r is positions starts[r] .. starts[r + 1] - 1. */
typedef struct {
    size_t n_rows, n_tokens;
    size_t *starts;     /* [n_rows + 1] */
    int32_t *tokens;    /* [n_tokens] */
    int32_t *targets;   /* [n_tokens]: the file's, or else each token's successor; or UNSCORED */
    double *true_probs; /* [n_tokens, d_vocab_out], or NULL */
    int d_vocab, d_vocab_out;
    const char *const *token_names;  /* [d_vocab], or NULL */
    const char *const *output_names; /* [d_vocab_out], or NULL */

    /* Filled in by the readers; dataset_write does not need them. */
    size_t n_scored;
    bool gives_targets; /* they are the file's own */
    int longest;        /* row */
    uint64_t hash;      /* of the rows, targets and true_probs: the same in every file format */
} Dataset;

/* What a text file may leave in doubt. With the first of each, doubt is an error that asks. */
typedef enum { ANSWER_AUTO, ANSWER_YES, ANSWER_NO } Answer;
typedef enum { CELLS_AUTO, CELLS_IDS, CELLS_NAMES } Cells;

/* The user's spellings, in the order of the enums and ending in NULL. */
extern const char *const ANSWER_CHOICES[], *const CELLS_CHOICES[];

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

    Answer header; /* is the first row pandas's header? */
    Answer index;  /* is the first column pandas's index? */
    Cells cells;   /* are the cells ids or names? */

    /* What the user types before "header=yes", "index=no" or "cells=names", for messages:
     * "--set task." or "--". */
    const char *option_prefix;
} DatasetOptions;

/* Refuses, with the file and the line or row, anything that does not fit the options. */
bool dataset_read(Arena *arena, const char *path, const DatasetOptions *options, Dataset *dataset,
                  Error *err);

/* The same for bytes in memory, such as the argument of --tokens. The Dataset does not point into
 * them. `name` stands for them in messages. */
bool dataset_parse(Arena *arena, const char *name, Bytes bytes, const DatasetOptions *options,
                   Dataset *dataset, Error *err);

/* Copies a row's number, length, tokens and targets, and its true_probs if both sides have them. */
void dataset_row(const Dataset *dataset, size_t row, Sequence *sequence);

/* Writes ids in the format that the path ends in: .safetensors, .jsonl, .npy, .txt, .csv or .tsv.
 * It replaces only a file that it could have written. */
bool dataset_write(const char *path, const Dataset *dataset, Error *err);

/* What that format cannot keep of this dataset, for a warning: "targets", "true_probs",
 * "targets or true_probs", or NULL. */
const char *dataset_write_loses(const char *path, const Dataset *dataset);

#endif
