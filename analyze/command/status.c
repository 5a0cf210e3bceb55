#include "analyze/command/status.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>

#include "common/base/machine.h"

/* In seconds. A log gets a line each time that the wait has doubled, and then one a minute. */
static const double FIRST_DRAWN = 0.5, FIRST_LOGGED = 1.8, MOST_BETWEEN_LOGGED = 60;
static const double LEAST_PASS = 0.5; /* that can give an ETA */
enum { TICK_NANOSECONDS = 100000000, STACK_BYTES = 1 << 20 };

/* Work may go through other work, as a timeline through rows: the outermost is the pass. */
static void hear(void *context, const char *unit, int64_t done, int64_t total) {
    StatusLine *line = context;
    pthread_mutex_lock(&line->mutex);
    if (!line->pass.unit && done < total) {
        line->pass = progress_begin(unit, done, total, false);
        line->n_passes++;
    }
    if (line->pass.unit && strcmp(unit, line->pass.unit) == 0) {
        line->done = done;
        if (done >= total) line->pass.unit = NULL;
    }
    pthread_mutex_unlock(&line->mutex);
}

static void show(StatusLine *line, double now, bool interactive) {
    Phrase so_far = phrase_duration(now - line->started);
    Progress pass = line->pass;
    if (pass.unit && line->done > pass.first && now - pass.started >= LEAST_PASS) {
        pass.next_show = 0;
        progress_show(
            &pass, (double)line->done,
            phrase_format("for pass %" PRId64 "; %s so far", line->n_passes, so_far.text).text);
        return;
    }
    Phrase words = phrase_format("%s: %s so far", line->command, so_far.text);
    if (interactive)
        print_status(words.text);
    else
        print_note("%s", words.text);
}

static void wait_a_tick(StatusLine *line) {
    struct timespec until = {0};
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += TICK_NANOSECONDS;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    pthread_cond_timedwait(&line->stopped, &line->mutex, &until);
}

static void *keep_up(void *context) {
    StatusLine *line = context;
    bool interactive = terminal_of(STREAM_ERR).interactive;
    double due = interactive ? FIRST_DRAWN : FIRST_LOGGED;
    pthread_mutex_lock(&line->mutex);
    while (line->running) {
        double now = machine_seconds(), waited = now - line->started;
        if (waited >= due) {
            show(line, now, interactive);
            if (!interactive) due = waited + fmin(waited, MOST_BETWEEN_LOGGED);
        }
        wait_a_tick(line);
    }
    pthread_mutex_unlock(&line->mutex);
    return NULL;
}

Watcher status_begin(StatusLine *line, const char *command) {
    *line = (StatusLine){command, machine_seconds(), .running = true,
                         .mutex = PTHREAD_MUTEX_INITIALIZER, .stopped = PTHREAD_COND_INITIALIZER};
    pthread_attr_t attributes;
    bool ready = pthread_attr_init(&attributes) == 0;
    if (!ready || pthread_attr_setstacksize(&attributes, STACK_BYTES) != 0 ||
        pthread_create(&line->thread, &attributes, keep_up, line) != 0)
        line->running = false;
    if (ready) pthread_attr_destroy(&attributes);
    return (Watcher){hear, line};
}

void status_end(StatusLine *line) {
    pthread_mutex_lock(&line->mutex);
    bool was_running = line->running;
    line->running = false;
    pthread_cond_signal(&line->stopped);
    pthread_mutex_unlock(&line->mutex);
    if (was_running) pthread_join(line->thread, NULL);
    print_status("");
}
