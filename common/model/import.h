/* From a file's named tensors to a model: what the tensors tell of it, then their values. */
#ifndef HEADLIGHT_MODEL_IMPORT_H
#define HEADLIGHT_MODEL_IMPORT_H

#include "common/format/tensor_file.h"
#include "common/model/facts.h"
#include "common/model/tensors.h"

/* Whether the name is `ending`, or ends in a dot and that. */
bool name_ends_in(const char *name, const char *ending);

/* The first tensor with such a name, or NULL. */
const StoredTensor *import_find(const TensorFile *file, const char *ending);

/* Whether some weight has a row for each position, which fixes n_ctx. */
bool import_has_position_table(const TensorFile *file);

/* Adds the sizes that the tensors show. */
bool import_sizes(const TensorFile *file, Facts *facts, Error *err);

/* Settles every fact that is still open, from the tensors or by a recorded guess. */
bool import_facts(const TensorFile *file, Facts *facts, Error *err);

/* Returns the weights [layout->n_params], or NULL. It refuses, by name, a tensor that is missing,
 * has the wrong shape, is not finite or would be ignored. Missing biases are zero, and are
 * recorded among the assumptions. */
double *import_weights(Arena *arena, const TensorFile *file, const Layout *layout, Facts *facts,
                       Error *err);

#endif
