#include "common/task/chain.h"

#include <math.h>
#include <string.h>

double chain_step(const double *from, const double *table, int n, double *to) {
    double total = 0;
    for (int j = 0; j < n; j++) to[j] = 0;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) to[j] += from[i] * table[i * n + j];
    for (int j = 0; j < n; j++) total += to[j];
    return total;
}

static bool rows_agree(const double *table, int n) {
    for (int k = n; k < n * n; k++)
        if (fabs(table[k] - table[k % n]) > 1e-14) return false;
    return true;
}

/* (I + table) / 2 has the same stationary distributions and no period, so its powers converge to
 * them. Each squaring doubles the steps taken. */
bool chain_stationary(const double *table, int n, double *work, double *stationary) {
    enum { MOST_SQUARINGS = 64 };
    double *power = work, *square = work + n * n;
    for (int k = 0; k < n * n; k++) power[k] = (table[k] + (k / n == k % n)) / 2;
    for (int round = 0; round < MOST_SQUARINGS && !rows_agree(power, n); round++) {
        for (int i = 0; i < n; i++) {
            double total = chain_step(power + i * n, power, n, square + i * n);
            for (int j = 0; j < n; j++) square[i * n + j] /= total;
        }
        memcpy(power, square, (size_t)(n * n) * sizeof *power);
    }
    for (int j = 0; j < n; j++) stationary[j] = 0;
    for (int k = 0; k < n * n; k++) stationary[k % n] += power[k] / n;
    return rows_agree(power, n);
}
