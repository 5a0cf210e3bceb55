/* A loss curve in a few lines of text. */
#ifndef HEADLIGHT_CLI_LOSS_CURVE_H
#define HEADLIGHT_CLI_LOSS_CURVE_H

#include "common/cli/terminal.h"

/* Draws losses [count] against rising steps, with a dashed line at `optimal` unless that is NaN.
 * Losses that are not finite are skipped, and fewer than two draw nothing. */
void loss_curve_draw(Text *text, const double *steps, const double *losses, size_t count,
                     double optimal, Terminal terminal);

#endif
