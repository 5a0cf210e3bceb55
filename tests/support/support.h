/* What every test includes: cmocka, assertions, scratch folders and a way to run the programs.
 * These helpers fail the test instead of returning errors. */
#ifndef HEADLIGHT_TESTS_SUPPORT_H
#define HEADLIGHT_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "common/base/file.h"

#define TRAIN BUILD_FOLDER "/bin/headlight-train"
#define ANALYZE BUILD_FOLDER "/bin/headlight-analyze"

#define TEST(name) static void name(void **cmocka_state __attribute__((unused)))

/* Freed when the test program ends. */
extern Arena test_arena;
#define test_format(...) arena_format(&test_arena, __VA_ARGS__)

const char *test_repeat(const char *piece, int times);

/* For the last argument of the call inside assert_ok and assert_refused. */
extern Error test_error;

/* Unlike cmocka's own assertions, this tells compilers and linters that a failure ends the test. */
#define require(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            print_error(__VA_ARGS__);                                                              \
            print_error("\n");                                                                     \
            fail();                                                                                \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define assert_ok(call) require(call, "%s: %s", #call, test_error.message)

/* The call fails as bad input, with `words` in its message. */
#define assert_refused(call, words)                                                                \
    do {                                                                                           \
        require(!(call), "%s was accepted", #call);                                                \
        assert_contains(test_error.message, words);                                                \
        assert_int_equal(test_error.status, STATUS_BAD_INPUT);                                     \
    } while (0)

#define assert_contains(text, words) check_contains(text, words, __FILE__, __LINE__)
void check_contains(const char *text, const char *words, const char *file, int line);

/* Within an absolute tolerance. NaN is close to nothing. */
#define assert_close(actual, expected, tolerance)                                                  \
    check_close(actual, expected, tolerance, #actual, __FILE__, __LINE__)
void check_close(double actual, double expected, double tolerance, const char *what,
                 const char *file, int line);

/* A path in this program's scratch folder, which is removed when the program ends. */
const char *scratch_path(const char *name);

/* Writes a string to scratch_path(name), and returns that path. */
const char *scratch_file(const char *name, const char *contents);

Bytes read_whole(const char *path);
bool same_contents(const char *path, const char *other_path);

typedef struct {
    int status; /* the exit status, or 128 plus the signal */
    const char *out, *err;
} Outcome;

/* Runs a shell command: run_command(TRAIN " %s --quiet", config). */
Outcome run_command(const char *format, ...) PRINTF_LIKE(1, 2);

/* The same for a command that must succeed. Returns its standard output. */
const char *run_ok(const char *format, ...) PRINTF_LIKE(1, 2);

#endif
