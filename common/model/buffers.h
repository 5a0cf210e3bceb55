/* Tensors that are no weights, but tell of the model: masks, and a rotation's sines and cosines. */
#ifndef HEADLIGHT_MODEL_BUFFERS_H
#define HEADLIGHT_MODEL_BUFFERS_H

#include "common/format/tensor_file.h"
#include "common/model/facts.h"
#include "common/model/tensors.h"

bool is_buffer(const StoredTensor *tensor);

/* Of the last part of a name. "bias" is GPT-2's word for one. */
bool names_a_mask(const char *word);

/* The side of the first stored mask or table of sines, or 0. */
size_t buffers_context(const TensorFile *file);

/* Each adds to the facts, once the sizes and the kind of positions are known. */
bool buffers_learn_mask(const TensorFile *file, Facts *facts, Error *err);
bool buffers_learn_rotation(const TensorFile *file, Facts *facts, Error *err);

/* Refuses a stored mask that the model does not have. */
bool buffers_check_masks(const TensorFile *file, const Layout *layout, Facts *facts, Error *err);

#endif
