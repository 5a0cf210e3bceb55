/* What happens to Q and K between projecting and attending: smearing, then rotation. */
#include "common/base/portable_math.h"
#include "train/step/pass.h"

/* Smearing: k_j <- k_j + (1 - s) (k_(j-1) - k_j), except at the start of a sequence. */

/* k_(j-1) - k_j along one row of a tile; zero at the start of a sequence. */
static void steps_back(float step[TILE], Matrix k, int row, int column, const int32_t *positions) {
    float window[1 + TILE];
    window[0] = column ? *matrix_at(k, row, column - 1) : 0;
    memcpy(window + 1, matrix_at(k, row, column), TILE * sizeof(float));
    for (int i = 0; i < TILE; i++) {
        float difference = window[i] - window[i + 1];
        step[i] = positions[column + i] ? difference : 0;
    }
}

static void smear_forward(const Pass *pass, Matrix smeared, Matrix k, Matrix s) {
    for (int row = 0; row < k.rows; row++) {
        float share = 1 - *matrix_at(s, row / pass->plan->spec.d_head, 0), step[TILE];
        for (int column = 0; column < k.columns; column += TILE) {
            steps_back(step, k, row, column, pass->chunk.positions);
            float *out = matrix_at(smeared, row, column);
            for (int i = 0; i < TILE; i++) out[i] += share * step[i];
        }
    }
}

/* With k'_j = k_j + r_j (k_(j-1) - k_j), where r_j is 1 - s, or 0 at the start of a sequence:
 *     dk_j = dk'_j - r_j dk'_j + r_(j+1) dk'_(j+1)
 *     ds  -= dk'_j . (k_(j-1) - k_j), for each j that starts no sequence.
 * Column j hands r_j dk'_j back to the one before it, so the tiles go from last to first. */
static void smear_backward(const Pass *pass, Matrix dk, Matrix k, Matrix s, Matrix ds) {
    for (int row = 0; row < k.rows; row++) {
        int head = row / pass->plan->spec.d_head;
        float share = 1 - *matrix_at(s, head, 0), *ds_lanes = matrix_at(ds, head, 0);
        float step[TILE], handed_back[TILE + 1] = {0};
        for (int column = k.columns - TILE; column >= 0; column -= TILE) {
            float *d = matrix_at(dk, row, column);
            const int32_t *positions = pass->chunk.positions + column;
            steps_back(step, k, row, column, pass->chunk.positions);
            handed_back[TILE] = handed_back[0];
            for (int i = 0; i < TILE; i++) handed_back[i] = d[i] * (positions[i] ? share : 0);
            for (int i = 0; i < TILE; i++) step[i] *= d[i];
            for (int i = 0; i < TILE; i++) ds_lanes[i] -= step[i];
            for (int i = 0; i < TILE; i++) d[i] += handed_back[i + 1] - handed_back[i];
        }
    }
}

/* Rotation: (a, b) <- (a cos - b sin, b cos + a sin). Its backward pass turns the other way. */

/* Pair j turns by position * base^(-2j / E). */
void fill_turns(Matrix turns, double base) {
    int half = turns.columns / 2;
    for (int j = 0; j < half; j++) {
        double frequency = portable_pow(base, -(double)j / half);
        for (int position = 0; position < turns.rows; position++) {
            *matrix_at(turns, position, j) = (float)portable_cos(position * frequency);
            *matrix_at(turns, position, half + j) = (float)portable_sin(position * frequency);
        }
    }
}

static void rotate_pair(float *restrict a, float *restrict b, const float *restrict cos,
                        const float *restrict sin, float direction) {
    for (int i = 0; i < TILE; i++) {
        float s = direction * sin[i], turned = a[i] * cos[i] - b[i] * s;
        b[i] = b[i] * cos[i] + a[i] * s;
        a[i] = turned;
    }
}

static void rotate(Matrix qk, Matrix turn, float direction) {
    int E = turn.rows, half = E / 2;
    for (int column = 0; column < qk.columns; column += TILE)
        for (int head = 0; head < qk.rows; head += E)
            for (int j = 0; j < half; j++)
                rotate_pair(matrix_at(qk, head + j, column), matrix_at(qk, head + half + j, column),
                            matrix_at(turn, j, column), matrix_at(turn, half + j, column),
                            direction);
}

static Matrix rows_of_heads(const Pass *pass, Matrix m, int first_part, int parts) {
    int HE = pass->plan->HE;
    return matrix_rows(used(m, pass->chunk.length), first_part * HE, parts * HE);
}

void adjust_forward(const Pass *pass, int l) {
    if (!adjusts(&pass->plan->spec)) return;
    const LayerCache *cache = &pass->layers[l];
    Matrix qk = rows_of_heads(pass, cache->qk, 0, 2);
    for (int column = 0; column < qk.columns; column += TILE)
        memcpy(matrix_at(qk, 0, column), matrix_at(cache->qkv, 0, column),
               (size_t)qk.rows * TILE * sizeof(float));
    if (pass->plan->spec.smeared_keys)
        smear_forward(pass, rows_of_heads(pass, qk, 1, 1), rows_of_heads(pass, cache->qkv, 1, 1),
                      pass->weights->layers[l].smear);
    if (pass->turn.data) rotate(qk, pass->turn, 1);
}

void adjust_backward(const Pass *pass, int l) {
    if (pass->turn.data) rotate(rows_of_heads(pass, pass->dqkv, 0, 2), pass->turn, -1);
    if (pass->plan->spec.smeared_keys)
        smear_backward(pass, rows_of_heads(pass, pass->dqkv, 1, 1),
                       rows_of_heads(pass, pass->layers[l].qkv, 1, 1),
                       pass->weights->layers[l].smear, pass->dweights->layers[l].smear);
}
