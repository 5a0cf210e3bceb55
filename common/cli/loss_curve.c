#include "common/cli/loss_curve.h"

#include <math.h>

#include "common/format/utf8.h"

/* A character is a Braille cell of dots, two across and four down. */
enum { LINES = 8, MOST_COLUMNS = 56, ACROSS = 2, DOWN = 4, LABEL_WIDTH = 8, NOTE_WIDTH = 10 };

typedef struct {
    unsigned char cells[LINES][MOST_COLUMNS];
    int columns;
    double low, high;
} Canvas;

/* In dots from the top. */
static double height_of(const Canvas *canvas, double loss) {
    double range = canvas->high - canvas->low;
    return range > 0 ? (canvas->high - loss) / range * (LINES * DOWN - 1) : 0;
}

static void join(Canvas *canvas, double x0, double y0, double x1, double y1) {
    static const unsigned char BITS[DOWN][ACROSS] = {{1, 8}, {2, 16}, {4, 32}, {64, 128}};
    int parts = 1 + (int)fmax(fabs(x1 - x0), fabs(y1 - y0));
    for (int i = 0; i <= parts; i++) {
        long x = lround(x0 + (x1 - x0) * i / parts), y = lround(y0 + (y1 - y0) * i / parts);
        canvas->cells[y / DOWN][x / ACROSS] |= BITS[y % DOWN][x % ACROSS];
    }
}

static void put_line(Text *text, const Canvas *canvas, int line, bool is_optimal,
                     Terminal terminal) {
    const char *label = line == 0           ? arena_format(text->arena, "%#.4g", canvas->high)
                        : line == LINES - 1 ? arena_format(text->arena, "%#.4g", canvas->low)
                                            : "";
    text_styled(
        text, arena_format(text->arena, "%*s %s", LABEL_WIDTH, label, terminal.unicode ? "│" : "|"),
        STYLE_DIM, terminal.colour);
    const unsigned char *cells = canvas->cells[line];
    int end = canvas->columns;
    while (!is_optimal && end > 0 && !cells[end - 1]) end--;
    for (int c = 0; c < end; c++) {
        if (cells[c] && terminal.unicode)
            utf8_append(text, 0x2800U + cells[c]);
        else if (cells[c])
            text_putc(text, '*');
        else if (is_optimal && c % 2 == 0)
            text_styled(text, "-", STYLE_DIM, terminal.colour);
        else
            text_putc(text, ' ');
    }
    if (is_optimal) text_styled(text, " optimal", STYLE_DIM, terminal.colour);
    text_putc(text, '\n');
}

void loss_curve_draw(Text *text, const double *steps, const double *losses, size_t count,
                     double optimal, Terminal terminal) {
    Canvas canvas = {.columns =
                         (int)fmin(MOST_COLUMNS, terminal.width - LABEL_WIDTH - 2 - NOTE_WIDTH),
                     .low = isfinite(optimal) ? optimal : NAN};
    canvas.high = canvas.low;
    size_t n_finite = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(losses[i])) continue;
        canvas.low = fmin(canvas.low, losses[i]);
        canvas.high = fmax(canvas.high, losses[i]);
        n_finite++;
    }
    if (n_finite < 2 || canvas.columns < 2 * NOTE_WIDTH || !(steps[count - 1] > steps[0])) return;
    double x = NAN, y = NAN;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(losses[i])) continue;
        double along = fmin(1, fmax(0, (steps[i] - steps[0]) / (steps[count - 1] - steps[0])));
        double next_x = along * (canvas.columns * ACROSS - 1),
               next_y = height_of(&canvas, losses[i]);
        if (!isnan(x)) join(&canvas, x, y, next_x, next_y);
        x = next_x;
        y = next_y;
    }
    long optimal_line = isfinite(optimal) ? lround(height_of(&canvas, optimal)) / DOWN : -1;
    for (int line = 0; line < LINES; line++)
        put_line(text, &canvas, line, line == optimal_line, terminal);
    text_styled(text,
                arena_format(text->arena, "%*s  step %-*.0f%*.0f", LABEL_WIDTH, "", NOTE_WIDTH,
                             steps[0], canvas.columns - NOTE_WIDTH - 5, steps[count - 1]),
                STYLE_DIM, terminal.colour);
    text_putc(text, '\n');
}
