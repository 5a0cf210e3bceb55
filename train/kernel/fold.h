/* Between a linear map as it is stored and as the step multiplies by it. A square of weights is
 * transposed in registers, so that each sum can run down the rows like every other. */
#ifndef HEADLIGHT_KERNEL_FOLD_H
#define HEADLIGHT_KERNEL_FOLD_H

#include "train/kernel/move.h"

INLINE float element_or(const float *array, int i, float otherwise) {
    return array ? array[i] : otherwise;
}

/* Row i is W[d + i, o ...], and whatever lies outside `inputs` and `outputs` is zero. */
INLINE void load_weights(Vec square[LANES], const Fold *f, int d, int inputs, int o, int outputs) {
    const float *w = f->w + (size_t)d * f->stride + o;
    EACH_LANE(i) square[i] = i < inputs ? load_first(w + (size_t)i * f->stride, outputs) : splat(0);
}

/* Returns `bias` with the square's terms added. */
INLINE Vec fold_square(const Fold *f, Vec bias, int d, int inputs, int o, int outputs) {
    Vec square[LANES];
    load_weights(square, f, d, inputs, o, outputs);
    EACH_LANE(i) if (i < inputs) {
        bias += square[i] * element_or(f->shift, d + i, 0);
        square[i] *= element_or(f->gain, d + i, 1);
    }
    vec_transpose(square);
    float *folded = matrix_at(f->folded, o, d);
    EACH_LANE(i) if (i < outputs) store(folded + i * TILE, square[i]);
    return bias;
}

KERNEL void fold(const Fold *f, float *bias) {
    int D = f->folded.columns;
    for (int o = 0; o < f->folded.rows; o += LANES) {
        int outputs = min_int(LANES, f->folded.rows - o), d = 0;
        Vec sum = load_first(bias + o, outputs);
        for (; d + LANES <= D; d += LANES) sum = fold_square(f, sum, d, LANES, o, outputs);
        if (d < D) sum = fold_square(f, sum, d, D - d, o, outputs);
        store_first(bias + o, sum, outputs);
    }
}

INLINE void unfold_square(const Fold *f, const FoldGradient *g, int d, int inputs, int o,
                          int outputs) {
    Vec square[LANES], dbias = load_first(g->dbias + o, outputs);
    load_square(square, matrix_at(f->folded, o, d), outputs);
    vec_transpose(square);
    float *dw = g->dw + (size_t)d * f->stride + o;
    EACH_LANE(i) if (i < inputs) {
        float gain = element_or(f->gain, d + i, 1) * g->scale;
        Vec sum = square[i] * gain + dbias * element_or(f->shift, d + i, 0);
        store_first(dw + (size_t)i * f->stride, sum, outputs);
    }
}

INLINE void unfold_inputs(const Fold *f, const FoldGradient *g, int d, int inputs) {
    Vec dgain = {0}, dshift = {0}, w[LANES];
    for (int o = 0; o < f->folded.rows; o += LANES) {
        int outputs = min_int(LANES, f->folded.rows - o);
        unfold_square(f, g, d, inputs, o, outputs);
        if (!f->gain) continue;
        load_weights(w, f, d, inputs, o, outputs);
        vec_transpose(w);
        const float *dfolded = matrix_at(f->folded, o, d);
        EACH_LANE(i) if (i < outputs) {
            dgain += load(dfolded + i * TILE) * w[i];
            dshift += g->dbias[o + i] * w[i];
        }
    }
    if (!f->gain) return;
    store_first(g->dgain + d, dgain * g->scale, inputs);
    store_first(g->dshift + d, dshift, inputs);
}

KERNEL void unfold(const Fold *f, const FoldGradient *gradient) {
    const FoldGradient g = *gradient; /* so that no store can be taken to change its scale */
    int D = f->folded.columns, d = 0;
    for (; d + LANES <= D; d += LANES) unfold_inputs(f, &g, d, LANES);
    if (d < D) unfold_inputs(f, &g, d, D - d);
}

#endif
