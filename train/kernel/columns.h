/* Kernels that treat each column, a token, on its own: the norm and the loss. */
#ifndef HEADLIGHT_KERNEL_COLUMNS_H
#define HEADLIGHT_KERNEL_COLUMNS_H

#include "train/kernel/vector.h"

KERNEL void norm(Matrix n, float *inverse_sigma, Matrix x, bool centre, float eps) {
    int D = x.rows;
    for (int column = 0; column < padded(x.columns); column += LANES) {
        const float *c = matrix_at(x, 0, column);
        float *out = matrix_at(n, 0, column);
        if (centre) {
            Vec mean = column_sum(c, D) / (float)D;
            for (int d = 0; d < D; d++) store(out + d * TILE, load(c + d * TILE) - mean);
            c = out;
        }
        Vec inverse = 1.0F / vec_sqrt(column_dot(c, c, NULL, D) / (float)D + eps);
        store(inverse_sigma + column, inverse);
        column_scale(out, c, D, inverse);
    }
}

KERNEL void column_dots(float *dots, Matrix a, Matrix b, Matrix shift) {
    for (int column = 0; column < padded(a.columns); column += LANES) {
        const float *from_a = matrix_at(a, 0, column), *from_b = matrix_at(b, 0, column);
        if (shift.data)
            store(dots + column, column_dot(from_a, from_b, shift.data + column % TILE, a.rows));
        else
            store(dots + column, column_dot(from_a, from_b, NULL, a.rows));
    }
}

KERNEL void norm_backward(Matrix dx, Matrix dn, Matrix n, const float *inverse_sigma,
                          const float *dots, bool centre) {
    int D = n.rows;
    for (int column = 0; column < padded(n.columns); column += LANES) {
        const float *normed = matrix_at(n, 0, column);
        const float *direct = dn.data ? matrix_at(dn, 0, column) : NULL;
        float *out = matrix_at(dx, 0, column);
        Vec mean = direct && centre ? column_sum(direct, D) / (float)D : splat(0);
        Vec along_n = -load(dots + column) / (float)D, inverse = load(inverse_sigma + column);
        for (int at = 0; at < D * TILE; at += TILE) {
            Vec sum = vec_fma(load(normed + at), along_n, direct ? load(direct + at) - mean : mean);
            store(out + at, vec_fma(sum, inverse, load(out + at)));
        }
    }
}

/* The target is kept apart from the other outputs. The loss and gradient of a confident, right
 * answer are then their small sum itself, where 1 - p would round to zero. */
KERNEL void cross_entropy(Matrix logits, const int32_t *targets, float *losses) {
    for (int column = 0; column < padded(logits.columns); column += LANES) {
        float *out = matrix_at(logits, 0, column), own[LANES];
        const int32_t *target = targets + column;
        Vec most = column_max(out, logits.rows);
        for (int i = 0; i < LANES; i++) {
            float *logit = out + max_int(target[i], 0) * TILE + i;
            own[i] = *logit;
            *logit = -INFINITY;
        }
        Vec others = column_exp2(out, logits.rows, most, LOG2_E);
        Vec shortfall = most - load(own), own_exp = vec_exp2(-shortfall, LOG2_E);
        IntVec unscored = load_ints(target) < 0;
        Vec loss = shortfall + vec_log1p(others + (own_exp - 1.0F));
        store(losses + column, zero_where(unscored, loss));

        Vec inverse_sum = zero_where(unscored, 1.0F / (others + own_exp));
        column_scale(out, out, logits.rows, inverse_sum);
        store(own, -others * inverse_sum);
        for (int i = 0; i < LANES; i++) out[max_int(target[i], 0) * TILE + i] = own[i];
    }
}

#endif
