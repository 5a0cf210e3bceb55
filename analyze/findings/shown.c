#include "analyze/findings/shown.h"

#include <math.h>

#include "common/format/utf8.h"

/* Fixed-point, without the sign of a zero, and with an exponent where digits would run on. */
static const char *decimal(Arena *arena, double x, int digits, bool with_sign) {
    if (fabs(x) >= 1e7) return arena_format(arena, with_sign ? "%+.2e" : "%.2e", x);
    if (fabs(x) < 0.5 * pow(10, -digits)) return arena_format(arena, "%.*f", digits, 0.0);
    return arena_format(arena, with_sign ? "%+.*f" : "%.*f", digits, x);
}

const char *cell_shown(Arena *arena, Cell cell, Show show, bool unicode) {
    double x = cell.number;
    switch (cell.kind) {
    case CELL_UNDEFINED: return "";
    case CELL_TEXT: return string_visible(arena, cell.text);
    case CELL_BOOL: return x != 0 ? "yes" : "no";
    case CELL_INTEGER: return arena_format(arena, "%.0f", x);
    case CELL_NUMBER: break;
    }
    switch (show) {
    case SHOW_SHORT: return decimal(arena, x, 2, false);
    case SHOW_SIGNED:
    case SHOW_BAR: return decimal(arena, x, 3, true);
    case SHOW_ERROR:
        return arena_format(arena, "%s%s", unicode ? "±" : "+-", decimal(arena, x, 3, false));
    case SHOW_PERCENT:
        /* 99.97% is not 100%. */
        return arena_format(arena, "%s%%",
                            decimal(arena, 100 * x, x > 0.999 && x < 1 ? 2 : 1, false));
    case SHOW_SCIENTIFIC: return x == 0 ? "0" : arena_format(arena, "%.1e", x);
    case SHOW_GENERAL: return arena_format(arena, "%.4g", x);
    default: return decimal(arena, x, 3, false);
    }
}

double heat_map_limit(const HeatMap *map) {
    double largest = 0;
    for (size_t i = 0; i < (size_t)map->n_rows * (size_t)map->n_columns; i++)
        if (isfinite(map->values[i])) largest = fmax(largest, fabs(map->values[i]));
    if (largest < 1e-300 || (!map->is_signed && largest < 1 + 1e-9)) return 1;
    double unit = pow(10, floor(log10(largest)) - 1);
    return ceil(largest / unit) * unit;
}
