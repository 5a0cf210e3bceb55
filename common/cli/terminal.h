/* The standard streams: what they are attached to, and checked writing to them. Results go to
 * standard output; progress, warnings and errors to standard error.
 *
 *     int main(int argc, char **argv) {
 *         Error err;
 *         program_begin("headlight-train");
 *         return program_end(work(argc, argv, &err), &err);
 *     } */
#ifndef HEADLIGHT_CLI_TERMINAL_H
#define HEADLIGHT_CLI_TERMINAL_H

#include "common/base/text.h"

typedef enum { STREAM_OUT = 1, STREAM_ERR = 2 } Stream;

typedef struct {
    bool interactive; /* a terminal that can redraw a line */
    bool colour;      /* interactive, and NO_COLOR is not set */
    bool unicode;     /* the locale's encoding is UTF-8 */
    int width;        /* in columns; COLUMNS or 100 where there is no terminal */
} Terminal;

Terminal terminal_of(Stream stream);

typedef enum { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_RED, STYLE_GREEN, STYLE_YELLOW } Style;

/* Appends a string that may come from a file, with control characters and bytes that are not
 * UTF-8 spelt as \xNN, so that it cannot drive the terminal or break a line. */
void text_escaped(Text *text, const char *string);
const char *string_escaped(Arena *arena, const char *string);

/* The same, in a style if `colour` is set. */
void text_styled(Text *text, const char *string, Style style, bool colour);

/* The columns that UTF-8 text takes up. */
int display_width(const char *string);

/* Writes to standard output. A failure is sticky, and program_end reports it. A closed pipe ends
 * the program quietly by SIGPIPE, as it does any Unix tool. */

void output_printf(const char *format, ...) PRINTF_LIKE(1, 2);

/* Prints nothing of a text whose arena has failed, since it may be cut short. */
bool output_if_whole(const Text *text, Error *err);

/* Before a long wait, since a pipe or a file would otherwise get nothing until the end. */
void output_flush(void);

/* A line on standard error, escaped; print_warning puts "warning: " before it. Safe from any
 * thread, and while a status line is showing. */
void print_note(const char *format, ...) PRINTF_LIKE(1, 2);
void print_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void print_each_warning(StringList warnings);

/* Replaces the line that stays at the foot of an interactive standard error; "" removes it. */
void print_status(const char *line);

/* `name` starts every error message. */
void program_begin(const char *name);

/* Flushes standard output, prints the error unless `ok`, and returns the exit status. */
int program_end(bool ok, const Error *err);

#endif
