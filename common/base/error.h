/* Errors as values. A function that can fail takes an Error last and returns false (or NULL)
 * after filling it in. Only the two programs print one. */
#ifndef HEADLIGHT_BASE_ERROR_H
#define HEADLIGHT_BASE_ERROR_H

#include <stdbool.h>

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The values are the programs' exit statuses. */
typedef enum {
    STATUS_OK = 0,
    STATUS_FAILED = 1,    /* the machine or the run failed: disk full, training diverged */
    STATUS_BAD_INPUT = 2, /* bad flags, config or input */
    STATUS_STOPPED = 75,  /* stopped by a signal, with the state saved */
} Status;

/* A way out that computation knows of, and that only a program can spell with its flags. */
typedef enum {
    REMEDY_NONE,
    REMEDY_FEWER_THREADS,
    REMEDY_SAVE_LESS,
    REMEDY_MORE_ROWS,
    REMEDY_MORE_POSITIONS,
} Remedy;

/* A message names the file, the line where there is one, the cause and the way out. */
typedef struct {
    Status status;
    Remedy remedy;
    char message[4096]; /* one line: a newline in it is from the user's input, and is escaped */
    char form[4096];    /* lines for the user to fill in, printed below it; mostly empty */
} Error;

void error_set(Error *err, Status status, const char *format, ...) PRINTF_LIKE(3, 4);
void error_prepend(Error *err, const char *format, ...) PRINTF_LIKE(2, 3);

static inline bool error_result(void) {
    return false;
}

/* Each is false, for `return bad_input(err, ...)`. They are macros so that compilers see that. */
#define bad_input(err, ...) (error_set(err, STATUS_BAD_INPUT, __VA_ARGS__), error_result())
#define run_failed(err, ...) (error_set(err, STATUS_FAILED, __VA_ARGS__), error_result())
#define out_of_memory(err) run_failed(err, "out of memory")

/* Names the way out of an error on its way up. Also false. */
static inline bool error_remedy(Error *err, Remedy remedy) {
    err->remedy = remedy;
    return false;
}

/* Adds a form to an error. Its author must escape any newline that is not its own. Also false. */
bool error_form(Error *err, const char *form);

/* Puts context before an error on its way up: `return error_in(err, "%s: ", path)`. */
#define error_in(err, ...) (error_prepend(err, __VA_ARGS__), error_result())

#endif
