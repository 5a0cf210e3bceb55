/* Weights files: ours, and other people's as safetensors or torch.save files. docs/formats.md
 * describes ours, and docs/other-tools.md the rest. */
#ifndef HEADLIGHT_MODEL_CHECKPOINT_H
#define HEADLIGHT_MODEL_CHECKPOINT_H

#include "common/base/file.h"
#include "common/format/tensor_file.h"
#include "common/model/tensors.h"

/* What one of our files says besides the model. */
typedef struct {
    int64_t step;     /* -1 in a file from elsewhere */
    const char *task; /* the task's settings as TOML text, which is not looked into; or NULL */
    const char *const *token_names;  /* [d_vocab], or NULL */
    const char *const *output_names; /* [d_vocab_out], or NULL */
} CheckpointLabels;

typedef struct {
    Layout layout;
    double *weights; /* [layout.n_params], all finite */
    CheckpointLabels labels;
    uint64_t hash; /* of the weights, whatever the file's format */

    bool foreign;             /* not written by Headlight */
    bool from_tokenizer;      /* its tokens are pieces of text, which only the tokenizer can cut */
    const char *format;       /* "headlight", "safetensors" or "torch" */
    const char **assumptions; /* a sentence for each thing that the file left to a guess */
    size_t n_assumptions;
    StringList alternatives; /* settings that would each overturn one of the guesses */
} Checkpoint;

/* A flat array of weights as a file's tensors [layout->n_tensors], which point into it; or NULL. */
StoredTensor *layout_stored(Arena *arena, const Layout *layout, Dtype dtype, const void *weights);

/* Publishes `weights` [layout->n_params] as float32. The same arguments give the same bytes.
 * A weight that is not finite fails the run, and nothing is written. */
bool checkpoint_write(const char *path, const Layout *layout, const float *weights,
                      const CheckpointLabels *labels, Error *err);

/* Opens any weights file. */
bool checkpoint_read(Arena *arena, const char *path, Checkpoint *checkpoint, Error *err);

/* The same with the user's help. The "model.KEY=VALUE" `settings` supply what the file cannot tell,
 * and one that contradicts it is refused. The TOML file at `map`, unless NULL, names its tensors.
 */
bool checkpoint_read_mapped(Arena *arena, const char *path, StringList settings, const char *map,
                            Checkpoint *checkpoint, Error *err);

/* The same for a file in memory, with no settings. `name` stands for it in messages. */
bool checkpoint_parse(Arena *arena, const char *name, Bytes bytes, Checkpoint *checkpoint,
                      Error *err);

/* Opens any weights file as the model `spec`, for init_from: the layout is that of `spec`, and a
 * file that holds a different model is refused, naming the key. The clamps are the file's. */
bool checkpoint_read_as(Arena *arena, const char *path, const ModelSpec *spec,
                        Checkpoint *checkpoint, Error *err);

#endif
