/* The forward pass in float64, one row at a time, keeping every activation; and the one
 * intervention on which `ablate`, `patch` and `explain` are built.
 *
 * The model is a graph. Its writers (the tokens, the positions, each head) add to the residual
 * stream; its readers (each head's q, k and v, and the logits) each sum the writers before them.
 * An intervention cuts edges: the reader then gets a stand-in for that writer's output. */
#ifndef HEADLIGHT_MODEL_FORWARD_H
#define HEADLIGHT_MODEL_FORWARD_H

#include "analyze/linalg/matrix.h"
#include "analyze/model/model.h"

/* Head h is writer WRITER_HEADS + h. */
enum { WRITER_TOKENS, WRITER_POSITIONS, WRITER_HEADS };

/* Head h's readers are 3 h + INTO_Q, and so on. The logits are reader 3 * total_heads. */
enum { INTO_Q, INTO_K, INTO_V, READERS_PER_HEAD };

static inline int count_writers(const Model *model) {
    return WRITER_HEADS + model->total_heads;
}

static inline int logits_reader(const Model *model) {
    return READERS_PER_HEAD * model->total_heads;
}

/* Positions reach the residual stream only where they are learned. */
static inline bool writes_to_stream(const Model *model, int writer) {
    return writer != WRITER_POSITIONS || spec_positions_in_stream(&model->spec);
}

/* The norm before layer `depth`; at n_layers, the final one. */
static inline const Norm *norm_at(const Model *model, int depth) {
    return depth < model->spec.n_layers ? &model->layers[depth].ln1 : &model->ln_final;
}

/* Every array of a cache is packed for the length of the row that was run last. */
typedef struct {
    double *q, *k, *v;     /* [length, d_head]: as projected, with their biases */
    double *rot_q, *rot_k; /* [length, d_head]: after smearing and rotation, or else q and k */
    double *scores;        /* [length, length]: over attention_scale; 0 where hidden */
    double *pattern;       /* [length, length]: [destination, source] */
    double *z;             /* [length, d_head]: pattern v */
    double *result;        /* [length, d_model]: z W_O */
    bool attended;         /* by its own queries and keys; if not, those and the scores are stale */
} HeadCache;

/* The residual stream where a norm reads it. */
typedef struct {
    double *x;      /* [length, d_model] */
    double *scale;  /* [length]: the norm's divisor; 1 without a norm */
    double *normed; /* [length, d_model]: with gain and bias */
} Residual;

typedef struct {
    int length;
    /* [count_writers][length, d_model]: W_E[token], W_pos[position] (zeros without W_pos; in the
     * stream only if positions are learned), then each head's result. */
    double **writes;
    Residual *resids;    /* [n_layers + 1]: before each layer, and before the unembedding */
    HeadCache *heads;    /* [total_heads] */
    double *logits;      /* [length, d_vocab_out] */
    const double *final; /* [length, d_model]: what the unembedding read */
    int first_wanted;    /* the run's: see Intervention */

    Residual own;   /* scratch, for a reader that has a cut edge: */
    int own_reader; /* the last such, or -1 */
    double *work;   /* scratch */
    double *square; /* scratch, for patterns that are not kept */
} Cache;

typedef struct {
    /* [logits_reader + 1, count_writers]: which edges are cut; NULL for none. See graph.h. */
    const bool *cut;

    /* [count_writers][length, d_model]: what each writer's cut edges carry. */
    double *const *stand_ins;

    /* Cuts every edge but the positions' in part: a writer adds (1 - blend) of its output to the
     * stream, and `blend` of its stand-in. It does not go with `cut`. */
    double blend;

    /* Rotary and relative positions are not vectors. Where their edge is cut, position (or
     * distance) i acts as moved_to[i], which is below the length; NULL averages over them all. */
    const int *moved_to;

    /* The logits and the last layer's queries matter only at scored positions, so a position tells
     * them only which of those it is. If not NULL, these stand in on their cut edges: as vectors
     * [length, d_model], and as turns [length, d_head]. */
    const double *scored_positions, *scored_turns;

    /* If not NULL, attention patterns and norm scales are taken from this run of the same row. */
    const Cache *held;

    /* [total_heads][length, length], or NULL: a head that has one attends by it, and not by its own
     * queries and keys. */
    const double *const *patterns;

    /* If it has data, this layer's q, k and v are given, and not read from the stream: d_head
     * columns for each of its readers in turn. */
    Matrix64 projected;
    int projected_layer;

    /* A shortcut: heads marked in is_known [total_heads] are not run, and only their results are
     * copied from `known`. */
    const Cache *known;
    const bool *is_known;
    const bool *known_readers; /* [logits_reader], or NULL: as are these q, k and v of the others */

    /* Another: nothing is wanted but `final` and the logits. The residual streams are then stale,
     * and `writes` points into `known`, which must stay as it is. */
    bool only_final;

    /* And another: nothing is wanted of the last layer's heads, or of what follows them, before
     * this position. Those rows are stale, but for the keys and values. */
    int first_wanted;
} Intervention;

/* The first destination that a run computed in a layer; at n_layers, for the logits. */
static inline int first_destination(const Model *model, const Cache *cache, int layer) {
    return layer + 1 >= model->spec.n_layers ? cache->first_wanted : 0;
}

/* What a cache can do without, to save time and memory. Those arrays are then NULL. */
enum {
    OMIT_LOGITS = 1, /* see readout.h */
    OMIT_SCORES = 2,
    OMIT_PATTERNS = 4,     /* the scores go too */
    OMIT_RESULTS = 8,      /* such a cache takes no intervention, and gives none its stand-ins */
    OMIT_PROJECTIONS = 16, /* all heads share one q, k and v */
    KEEP_PROJECTIONS = OMIT_LOGITS | OMIT_PATTERNS,
    KEEP_WRITES = KEEP_PROJECTIONS | OMIT_PROJECTIONS,
    KEEP_STREAM = KEEP_WRITES | OMIT_RESULTS,
    KEEP_PATTERNS = OMIT_LOGITS | OMIT_SCORES | OMIT_RESULTS,
};

/* For rows of up to max_length tokens. Check the arena afterwards. */
void cache_create(Arena *arena, const Model *model, int max_length, Cache *cache);
void cache_create_lean(Arena *arena, const Model *model, int max_length, int omit, Cache *cache);

/* The multiply-adds of one forward pass, roughly: of its layers, and with the logits too. */
double layers_cost(const ModelSpec *spec, int length);
double pass_cost(const ModelSpec *spec, int length);

/* Runs one row of valid tokens, 1 <= length <= max_length. `intervention` may be NULL. */
void forward(const Model *model, const int32_t *tokens, int length,
             const Intervention *intervention, Cache *cache);

/* ---- The steps, for analyses that follow a route of their own ---- */

/* scale[i] = sqrt(mean(centred x[i]^2) + epsilon), or 1 without a norm. x is [length, d_model]. */
void norm_scale(const Model *model, const double *x, int length, double *scale);

/* The linear part of a norm whose scale is held: out = centred x / scale * gain. May be in place.
 */
void norm_linear(const Model *model, const Norm *norm, const double *x, const double *scale,
                 int length, double *out);

/* x[i] += bias for each of `length` rows. A NULL bias is zero. */
void add_bias(double *x, const double *bias, int length, int width);

/* Turns each row i of x [length, d_head] to position i, in place, if the model rotates. */
void rotate(const Model *model, double *x, int length);

/* Mixes each of a head's keys [length, d_head] with the one before it, if the model smears them. */
void smear(const Model *model, int head, double *k, int length);

/* logits = normed W_U + b_U. */
void unembed(const Model *model, const double *normed, int length, double *logits);

/* ---- From logits [n] to predictions ---- */

typedef struct {
    double loss; /* as cross_entropy gives it */
    int best;    /* as arg_max does */
} Prediction;

Prediction prediction_from(const double *logits, int n, int target);

/* -log softmax(logits)[target], exact even where it is tiny. */
double cross_entropy(const double *logits, int n, int target);

/* May be in place. */
void softmax(const double *logits, int n, double *probs);

/* The first of the largest. */
int arg_max(const double *x, int n);

#endif
