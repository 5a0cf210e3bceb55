/* Every colour of the figures and the page, in a light and a dark theme. Figures are drawn in the
 * light colours as plain attributes, which any SVG tool reads; the page maps them to its theme. */
#ifndef HEADLIGHT_FIGURE_PALETTE_H
#define HEADLIGHT_FIGURE_PALETTE_H

#include "common/base/text.h"

enum { N_SERIES_INKS = 8, N_ORDERED_INKS = 25, RAMP_STEPS = 24 };

typedef enum {
    INK_TEXT,
    INK_MUTED,
    INK_AXIS,
    INK_GRID,
    INK_PANEL,
    INK_PAPER,
    /* For series. The hues are Okabe and Ito's, which colour-blind readers can tell apart. */
    INK_BLUE,
    INK_ORANGE,
    INK_GREEN,
    INK_PINK,
    INK_SKY,
    INK_RED,
    INK_OLIVE,
    INK_SLATE,
    /* For lines whose order matters: from purple through blue and green to gold, ever lighter. */
    INK_ORDERED,
    /* The diverging ramp: from red through the paper's grey, at INK_ZERO, to blue. */
    INK_RAMP = INK_ORDERED + N_ORDERED_INKS,
    INK_ZERO = INK_RAMP + RAMP_STEPS,
    N_INKS = INK_ZERO + RAMP_STEPS + 1,
} Ink;

static inline Ink series_ink(size_t index) {
    return (Ink)(INK_BLUE + index % N_SERIES_INKS);
}

/* For a share from -1 to 1; beyond that, the end of the ramp. */
Ink ramp_ink(double share);

/* For a share from 0 to 1: the colour of a line, and that of a cell, which is never the paper's. */
Ink ordered_ink(double share);
Ink shade_ink(double share);

/* "#1b2430" */
Phrase ink_colour(Ink ink, bool dark);

/* Defines a CSS variable for each ink (--text, --blue, --ramp-24 to --ramp24), and applies the
 * variables to the figures. */
void palette_css(Text *css);

#endif
