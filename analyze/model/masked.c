#include "analyze/model/masked.h"

void fill_hidden(Mask mask, Matrix64 square, double value) {
    for (int first = square.cols - square.rows, d = first; d < square.cols; d++)
        for (int s = mask.visible ? 0 : mask_end(mask, d, square.cols); s < square.cols; s++)
            if (!mask_shows(mask, d, s)) AT(square, d - first, s) = value;
}

void multiply_masked(Mask mask, Matrix64 c, Matrix64 square, Matrix64 b) {
    (mask.sees_future ? multiply : multiply_causal)(c, square, b);
}

void multiply_into_masked(Mask mask, Matrix64 square, Matrix64 a, Matrix64 b) {
    (mask.sees_future ? multiply : multiply_into_causal)(square, a, b);
    if (mask.visible) fill_hidden(mask, square, 0);
}

double visible_mean(Mask mask, int d, const double *row, int length) {
    double sum = 0;
    for (int s = 0, end = mask_end(mask, d, length); s < end; s++)
        if (!mask.visible || mask_shows(mask, d, s)) sum += row[s];
    return sum / mask_count(mask, d, length);
}

int visible_arg_max(Mask mask, int d, const double *row, int length) {
    int best = -1;
    for (int s = 0, end = mask_end(mask, d, length); s < end; s++)
        if (mask_shows(mask, d, s) && (best < 0 || row[s] > row[best])) best = s;
    return best;
}
