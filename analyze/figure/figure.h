/* A figure is SVG that is drawn once, and serves both the page and a file of its own. Units are
 * pixels, and y runs downwards. Like a Text, a figure leaves failure in its arena. */
#ifndef HEADLIGHT_FIGURE_FIGURE_H
#define HEADLIGHT_FIGURE_FIGURE_H

#include "analyze/figure/markup.h"
#include "analyze/figure/palette.h"
#include "analyze/findings/findings.h"

/* Starts a comment in every file that a report writes, and so marks it as ours to replace. */
#define REPORT_MARK "<!-- Made by headlight-analyze report"

typedef struct {
    Arena *arena;
    double width, height; /* may change until it is written */
    Text body;
    Text overlay; /* on the page alone: invisible marks to point at */
} Figure;

Figure figure_new(Arena *arena, double width, double height);

/* The svg element, for a page. */
void figure_inline(Text *text, const Figure *figure, const char *title);

/* A whole SVG file, on white. */
void figure_standalone(Text *text, const Figure *figure, const char *title);

/* ---- Drawing. Zero is a usable default for every field of a Pen or a Font. ---- */

typedef struct {
    double x, y, width, height;
} Box;

static inline double box_right(Box box) {
    return box.x + box.width;
}

static inline double box_bottom(Box box) {
    return box.y + box.height;
}

typedef struct {
    Ink ink;
    double width, opacity;
    const char *dash; /* "4 3" */
} Pen;

typedef enum { ANCHOR_START, ANCHOR_MIDDLE, ANCHOR_END } Anchor;

enum { FONT_SIZE = 12, SMALL_FONT_SIZE = 11 };

typedef struct {
    Ink ink;
    double size;
    Anchor anchor;
    bool bold;
    bool turned; /* reads upwards */
} Font;

void draw_line(Figure *figure, double x1, double y1, double x2, double y2, Pen pen);
void draw_path(Figure *figure, const Text *path, Pen pen);
void draw_shape(Figure *figure, const Text *outline, Ink fill, double opacity);
void draw_box(Figure *figure, Box box, Ink fill, double opacity);
void draw_card(Figure *figure, Box box, Ink fill, Pen outline); /* with round corners */
void draw_dot(Figure *figure, double x, double y, double radius, Ink fill);

/* y is the middle of the line. */
void draw_text(Figure *figure, double x, double y, const char *text, Font font);

/* An estimate, a little generous for the usual sans-serif faces. */
double text_width(const char *text, double size);

/* At most `most` characters, the last an ellipsis if it was cut; spaces at its ends show as ␣. */
const char *label_shortened(Arena *arena, const char *label, int most);

/* Three significant digits, or all of a whole number's; with a true minus sign. */
Phrase phrase_figure(double x);

/* As the text rendering shows it, but with a true minus sign. */
const char *cell_typeset(Arena *arena, Cell cell, Show show);

/* What is drawn between these shows `tip` when pointed at. Its first line is a heading, and each
 * later one is "label\tvalue". */
void tip_begin(Figure *figure, const char *tip);
void tip_end(Figure *figure);

/* The same for a region with nothing of its own to draw. */
void tip_region(Figure *figure, Box box, const char *tip);

/* ---- A legend, set in rows from left to right ---- */

typedef struct {
    double left, right; /* of its rows */
    double x, y;        /* of its next entry */
} Legend;

static inline Legend legend_at(double left, double right, double y) {
    return (Legend){left, right, left, y};
}

void legend_add(Figure *figure, Legend *legend, const char *label, Pen pen);

#endif
