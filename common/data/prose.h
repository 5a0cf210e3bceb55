/* Running text, cut into tokens. A token's name is its own text, except that a byte which is not
 * ASCII, or is NUL, is named as in <0xC3>. */
#ifndef HEADLIGHT_DATA_PROSE_H
#define HEADLIGHT_DATA_PROSE_H

#include "common/data/dataset.h"
#include "common/data/packed.h"

/* The token that stands for all those outside a vocabulary. */
#define UNKNOWN_TOKEN "<unknown>"

/* A word is what lies between spaces, tabs and line ends. */
typedef enum { UNIT_CHARACTERS, UNIT_BYTES, UNIT_WORDS } TextUnit;

/* The user's spellings, in the order of the enum and ending in NULL. */
extern const char *const UNIT_CHOICES[];

typedef struct {
    TextUnit unit;

    /* With `names` [d_vocab], tokens are looked up there. Without, the names are learnt: all of
     * them if d_vocab is 0, and otherwise the commonest, with <unknown> for the rest. */
    int d_vocab;
    const char *const *names;
} ProseOptions;

typedef struct {
    PackedInts tokens;
    int d_vocab;
    const char *const *names; /* [d_vocab] */
    size_t n_unknown;         /* tokens that became <unknown> */
    uint64_t hash;            /* of the tokens and their names */
} Prose;

/* Characters and words need UTF-8, skip its byte-order mark, and take any line end for \n. */
bool prose_read(Arena *arena, const char *path, ProseOptions options, Prose *prose, Error *err);

/* The same for bytes in memory. `name` stands for them in messages. */
bool prose_parse(Arena *arena, const char *name, Bytes text, ProseOptions options, Prose *prose,
                 Error *err);

/* One row of typed text, in which each token predicts the next. It is cut into the unit that the
 * options' token_names are made of. `name` stands for it in messages. */
bool prose_parse_row(Arena *arena, const char *name, const char *text,
                     const DatasetOptions *options, Dataset *row, Error *err);

#endif
