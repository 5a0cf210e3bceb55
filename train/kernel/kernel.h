/* The float32 building blocks. They are written once, over the vector operations of vector.h, and
 * compiled for each instruction set; this table is all that the rest of the trainer sees.
 *
 * Every variant performs the same operations in the same order on each element, so all that have
 * a fused multiply-add give the same bits. No kernel allocates, fails or knows a model option. */
#ifndef HEADLIGHT_KERNEL_KERNEL_H
#define HEADLIGHT_KERNEL_KERNEL_H

#include <stdint.h>

#include "common/base/error.h"
#include "train/kernel/matrix.h"

/* c = start + bias + a b, each element adding its terms in the order of b's rows. */
typedef struct {
    Matrix c;     /* [M, N] */
    Matrix a;     /* [M, K], or [K, M] if transposed */
    Matrix b;     /* [K, N], K > 0 */
    Matrix start; /* optional [M, N], and may be c */
    Matrix bias;  /* optional [M, TILE], added to every tile */
    bool transposed;
} Product;

/* A linear map that reads gain n + shift, as one that reads n:
 *     W'[o, d] = gain[d] W[d, o]        b'[o] = b[o] + sum_d shift[d] W[d, o] */
typedef struct {
    Matrix folded;  /* W' [outputs, inputs]; for the backward pass, its gradient */
    const float *w; /* W[d, o] is w[d * stride + o] */
    size_t stride;
    const float *gain, *shift; /* [inputs], each optional */
} Fold;

/* The chain rule through a Fold, times `scale`:
 *     dW[d, o]  = scale gain[d] dW'[o, d] + shift[d] dbias[o]
 *     dgain[d]  = scale sum_o W[d, o] dW'[o, d]
 *     dshift[d] = sum_o W[d, o] dbias[o] */
typedef struct {
    float scale;
    const float *dbias;    /* [outputs]: scale db' */
    float *dw;             /* laid out like w */
    float *dgain, *dshift; /* [inputs]; written only if there is a gain */
} FoldGradient;

/* Column n of a [F, N] matrix stands for row `row[n]` of the table. */
typedef struct {
    Matrix table;       /* [any, F] */
    const int32_t *row; /* for every column, the spare ones too */
} Lookup;

/* y = (one or two looked-up rows, summed) * scale + start. */
typedef struct {
    Matrix y;             /* [F, N] */
    Lookup first, second; /* the second is optional */
    const float *scale;   /* optional [N] */
    Matrix start;         /* optional [F, N], and may be y; with stride 0 it is a bias */
} Gather;

/* Which keys the 16 queries of a tile see. Several sequences may share a tile. */
typedef struct {
    int32_t first[TILE], last[TILE]; /* the key columns of each query, inclusive; both rising */
    int begin, end;                  /* those of any query, widened to whole tiles */
    size_t offset;                   /* of its [end - begin, TILE] part of a pattern */
} QueryTile;

/* One head. With P the softmax of scale * (k^T q + bias) over the keys that each query sees,
 * z = v P. */
typedef struct {
    Matrix q, z; /* [E, queries] */
    Matrix k, v; /* [E, keys] */
    const QueryTile *tiles;
    float scale;
    bool biased;        /* `pattern` holds a bias on entry */
    float *pattern;     /* forward leaves P here, unnormalised; backward, the bias's gradient */
    float *inverse_sum; /* [queries]: what normalises it */
} Attention;

/* [the tile's keys, TILE] */
static inline Matrix pattern_of(const Attention *head, const QueryTile *tile) {
    return matrix_on(head->pattern + tile->offset, tile->end - tile->begin, TILE);
}

typedef struct {
    Matrix dz;
    Matrix dq, dk, dv; /* written, not added to */
    float *scratch;    /* attention_scratch(E) floats */
} AttentionGradient;

enum { KEY_BLOCK = 4 * TILE }; /* keys that the backward pass takes at once */

static inline size_t attention_scratch(int d_head) {
    return ((size_t)d_head + (size_t)2 * KEY_BLOCK) * TILE;
}

/* One optimizer step on a run of weights. With g = gradient * gradient_scale + coupled_decay * w:
 *     m = beta1 m + gain1 g
 *     v = beta2 v + gain2 g^2                                     (if adaptive)
 *     w = shrink w - rate m / (sqrt(v) * root_scale + eps)        (the divisor is 1 otherwise) */
typedef struct {
    float *w, *m, *v;
    const float *gradient;
    size_t count;
    float gradient_scale, coupled_decay, beta1, gain1, beta2, gain2, shrink, rate, root_scale, eps;
    bool adaptive;
} Update;

typedef struct {
    const char *name;
    bool fused; /* has a fused multiply-add */

    void (*multiply)(const Product *product);

    /* out [N, M] = in [M, N]^T. */
    void (*transpose)(Matrix out, Matrix in);

    /* Writes W', and turns `bias` from b into b'. */
    void (*fold)(const Fold *map, float *bias);
    void (*unfold)(const Fold *map, const FoldGradient *gradient);

    void (*gather)(const Gather *gather);

    /* The reverse: adds each column of y, times its scale, to its rows of the tables. */
    void (*scatter)(const Gather *gather);

    /* sums [M, TILE] += every tile of x [M, N]. */
    void (*add_tiles)(Matrix sums, Matrix x);

    /* total += part, in the `count` rows that are listed. */
    void (*add_rows)(Matrix total, Matrix part, const int *rows, int count);

    /* total = (start + parts[0]) + parts[1] ..., over `count` floats. The parts lie
     * `stride` apart. `start` may be total, or NULL for zero. */
    void (*add_parts)(float *total, const float *start, const float *parts, int n_parts,
                      size_t stride, size_t count);

    /* Per column: n = c / sigma, where c is x, centred if asked, and sigma^2 = mean(c^2) + eps. */
    void (*norm)(Matrix n, float *inverse_sigma, Matrix x, bool centre, float eps);

    /* dots[column] = a . (b - shift), down the rows. `shift` is an optional [M, TILE]. */
    void (*column_dots)(float *dots, Matrix a, Matrix b, Matrix shift);

    /* dx += (dn - mean(dn) - n dots / D) / sigma, where dots = dn . n. The mean is left out unless
     * `centre`; with no dn, only the last term is added. */
    void (*norm_backward)(Matrix dx, Matrix dn, Matrix n, const float *inverse_sigma,
                          const float *dots, bool centre);

    void (*attention)(const Attention *head);
    void (*attention_backward)(const Attention *head, const AttentionGradient *gradient);

    /* Turns logits [outputs, N] into the gradient of the summed loss, and writes each column's
     * loss. Both are zero where the target is negative. */
    void (*cross_entropy)(Matrix logits, const int32_t *targets, float *losses);

    /* Returns false if any result is not finite. */
    bool (*update)(const Update *update);

    /* Runs multiply-adds as fast as the core can, and returns how many operations that was. */
    double (*burn)(int rounds);
} Kernels;

/* The variants that this machine can run, best first and ending in NULL. */
enum { MAX_VARIANTS = 4 };
void kernels_available(const Kernels *variants[MAX_VARIANTS]);

/* The best of them, or the one that HEADLIGHT_KERNELS names. NULL if it names none of them. */
const Kernels *kernels_choose(Error *err);

#endif
