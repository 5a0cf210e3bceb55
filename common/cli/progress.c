#include "common/cli/progress.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/machine.h"

enum { WIDEST_BAR = 30, NARROWEST_BAR = 8, LONGEST_LINE = 256 };

static const double REDRAW_SECONDS = 0.1, FIRST_LINE_SECONDS = 1, LAST_LINE_SECONDS = 60;

Progress progress_begin(const char *unit, int64_t first, int64_t total, bool quiet) {
    Terminal terminal = terminal_of(STREAM_ERR);
    double now = machine_seconds();
    double wait = terminal.interactive ? REDRAW_SECONDS : FIRST_LINE_SECONDS;
    return (Progress){unit, first, total, quiet, terminal, now, now + wait};
}

static bool progress_due(const Progress *progress) {
    return !progress->quiet && machine_seconds() >= progress->next_show;
}

/* The words are cut short of the terminal's edge: a line that wrapped could not be redrawn. */
static void draw_bar(const Terminal *terminal, double share, const char *words) {
    int room = terminal->width - 1, cells = room - 1 - display_width(words);
    cells = cells > WIDEST_BAR ? WIDEST_BAR : cells < NARROWEST_BAR ? NARROWEST_BAR : cells;
    const char *full = terminal->unicode ? "━" : "#", *empty = terminal->unicode ? "─" : "-";
    char line[LONGEST_LINE + 4 * WIDEST_BAR + 32];
    int filled = (int)(share * cells);
    int size = sprintf(line, "%s", terminal->colour ? "\033[32m" : "");
    for (int i = 0; i < cells; i++)
        size += sprintf(line + size, "%s%s", terminal->colour && i == filled ? "\033[0;2m" : "",
                        i < filled ? full : empty);
    sprintf(line + size, "%s %.*s", terminal->colour ? "\033[0m" : "", room - 1 - cells, words);
    print_status(line);
}

void progress_show(Progress *progress, double done, const char *detail) {
    if (!progress_due(progress)) return;
    double now = machine_seconds(), elapsed = now - progress->started;
    double total = (double)progress->total, gained = done - (double)progress->first;
    Phrase left = gained > 0 ? phrase_duration(elapsed * (total - done) / gained) : (Phrase){"?"};
    char words[LONGEST_LINE];
    snprintf(words, sizeof words, "%s %" PRId64 "/%" PRId64 "  ETA %s%s%s", progress->unit,
             (int64_t)done, progress->total, left.text, *detail ? "  " : "", detail);
    if (progress->terminal.interactive) {
        progress->terminal.width = terminal_of(STREAM_ERR).width;
        draw_bar(&progress->terminal, total > 0 ? done / total : 1, words);
        progress->next_show = now + REDRAW_SECONDS;
    } else { /* a log gets lines at 1, 2, 4, ... seconds, and then one a minute */
        print_note("%s", words);
        progress->next_show = now + (elapsed < LAST_LINE_SECONDS ? elapsed : LAST_LINE_SECONDS);
    }
}

void progress_end(Progress *progress) {
    progress->quiet = true;
    print_status("");
}

Phrase phrase_duration(double seconds) {
    long long whole = seconds < 1e15 ? (long long)(seconds + 0.5) : (long long)1e15;
    if (seconds < 9.95) return phrase_format("%.1f s", seconds);
    if (whole < 60) return phrase_format("%lld s", whole);
    if (whole < 3600) return phrase_format("%lld min %lld s", whole / 60, whole % 60);
    if (whole < 2LL * 86400) return phrase_format("%lld h %lld min", whole / 3600, whole / 60 % 60);
    return phrase_format("%lld days", whole / 86400);
}
