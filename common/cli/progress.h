/* Progress on standard error: a bar with an ETA on a terminal, and a plain line now and then
 * elsewhere. Work that ends at once shows nothing. A Progress belongs to one thread at a time. */
#ifndef HEADLIGHT_CLI_PROGRESS_H
#define HEADLIGHT_CLI_PROGRESS_H

#include "common/cli/terminal.h"

typedef struct {
    const char *unit; /* "step" */
    int64_t first, total;
    bool quiet;
    Terminal terminal;
    double started, next_show;
} Progress;

/* `first` units of the total were done earlier, and do not count towards the speed. */
Progress progress_begin(const char *unit, int64_t first, int64_t total, bool quiet);

/* Shows that `done` units are done, if that is due. `detail` follows the count, and may be "". */
void progress_show(Progress *progress, double done, const char *detail);

/* Removes the bar. */
void progress_end(Progress *progress);

/* "0.4 s", "12 s", "3 min 20 s", "2 h 5 min" */
Phrase phrase_duration(double seconds);

#endif
