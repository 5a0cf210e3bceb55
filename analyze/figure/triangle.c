#include "analyze/figure/triangle.h"

#include <math.h>

enum { MARGIN = 26, TITLE_HEIGHT = 44 };

/* Each corner's place in a box of side 1, and its colour: vermilion, green and blue. */
static const double CORNER_X[3] = {0, 1, 0.5}, CORNER_Y[3] = {1, 1, 0};
static const double CORNER_RGB[3][3] = {{225, 80, 0}, {0, 170, 90}, {0, 100, 220}};

static double mean_of(const double *weights, const double *values) {
    return weights[0] * values[0] + weights[1] * values[1] + weights[2] * values[2];
}

static Phrase colour_of(const double *shares) {
    unsigned rgb = 0;
    for (int channel = 0; channel < 3; channel++) {
        double values[] = {CORNER_RGB[0][channel], CORNER_RGB[1][channel], CORNER_RGB[2][channel]};
        rgb = rgb << 8 | (unsigned)fmin(255, fmax(0, round(mean_of(shares, values))));
    }
    return phrase_format("#%06x", rgb);
}

static void draw_frame(Figure *figure, Box box, const char *title) {
    for (int k = 0; k < 3; k++) {
        double x = box.x + box.width * CORNER_X[k], y = box.y + box.height * CORNER_Y[k];
        draw_line(figure, x, y, box.x + box.width * CORNER_X[(k + 1) % 3],
                  box.y + box.height * CORNER_Y[(k + 1) % 3], (Pen){.ink = INK_AXIS});
        draw_text(figure,
                  x + (k == 0   ? -14
                       : k == 1 ? 14
                                : 12),
                  y + (k == 2 ? -4 : 4), phrase_format("%d", k).text,
                  (Font){INK_MUTED, SMALL_FONT_SIZE, .anchor = ANCHOR_MIDDLE});
    }
    draw_text(figure, box.x + box.width / 2, 10, title, (Font){.anchor = ANCHOR_MIDDLE});
}

/* One far outside stays at the edge of its own half of the figure. */
static void draw_point(Figure *figure, Box box, const double *shares, const double *colour) {
    double x =
        fmin(fmax(box.width * mean_of(shares, CORNER_X), 2 - MARGIN), box.width + MARGIN - 2);
    double y =
        fmin(fmax(box.height * mean_of(shares, CORNER_Y), 2 - MARGIN), box.height + MARGIN - 2);
    markup(&figure->body, "<circle cx=\"%g\" cy=\"%g\" r=\"1.2\" fill=\"%s\"/>\n", box.x + x,
           box.y + y, colour_of(colour).text);
}

Figure triangles_figure(Arena *arena, const TrianglePoint *points, size_t count, double width) {
    double side = width / 2 - 2 * MARGIN;
    Box left = {MARGIN, TITLE_HEIGHT, side, side * sqrt(3) / 2}, right = left;
    right.x += width / 2;
    Figure figure = figure_new(arena, width, box_bottom(left) + (double)MARGIN);
    draw_frame(&figure, left, "true");
    draw_frame(&figure, right, "read by the probe");
    for (const TrianglePoint *p = points; p < points + count; p++) {
        draw_point(&figure, left, p->truth, p->truth);
        draw_point(&figure, right, p->read, p->truth);
    }
    return figure;
}
