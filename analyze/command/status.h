/* The one line on standard error that says a command is still at work. A thread of its own keeps it
 * up, so it also shows during work that has no units to count. A command may make several passes,
 * so an ETA is always said to be for the pass. */
#ifndef HEADLIGHT_COMMAND_STATUS_H
#define HEADLIGHT_COMMAND_STATUS_H

#include <pthread.h>

#include "analyze/data/subject.h"
#include "common/cli/progress.h"

typedef struct {
    const char *command;
    double started;
    Progress pass; /* its unit is NULL between passes */
    int64_t done, n_passes;
    bool running;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t stopped;
} StatusLine;

/* Work that ends within a moment shows nothing; nor does any, if no thread can be had. The line
 * must not move until status_end, which removes it and may be called again. */
Watcher status_begin(StatusLine *line, const char *command);
void status_end(StatusLine *line);

#endif
