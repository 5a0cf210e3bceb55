/* How the rows of a file are kept: whole numbers packed, and a file's arrays of real numbers where
 * they lie. Position i of row r is number starts[r] + i of each packed array. */
#ifndef HEADLIGHT_DATA_STORE_H
#define HEADLIGHT_DATA_STORE_H

#include "common/data/dataset.h"
#include "common/data/packed.h"
#include "common/format/tensor_file.h"

/* A feature's values: `numbers` if it has data, or else whole numbers by code_of_whole. */
typedef struct {
    StoredTensor numbers;
    PackedInts codes;
} StoredFeature;

typedef struct RowStore {
    PackedInts tokens;
    PackedInts targets; /* if the file gives them: one more than the id, and 0 for UNSCORED */
    bool predicts_next; /* if it does not: whether each token's successor is its target */
    PackedInts classes;
    StoredTensor true_probs;
    StoredFeature *features; /* [features.count] */
    size_t padded_length;    /* of a row in the StoredTensors; 0 if rows lie end to end there too */
} RowStore;

/* 0 is left for "undefined", and 0, -1, 1, -2, ... become 1, 2, 3, 4, ... */
static inline uint32_t code_of_whole(int32_t whole) {
    return whole < 0 ? 2 * (uint32_t)-whole : 2 * (uint32_t)whole + 1;
}

/* NaN for 0. */
double whole_of_code(uint32_t code);

/* The target at `at`, in a row that ends before `end`. */
int32_t store_target(const Dataset *dataset, size_t at, size_t end);

#endif
