#define _DARWIN_C_SOURCE /* mkdtemp */
#include "tests/support/support.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/text.h"

Arena test_arena;
Error test_error;

static const char *scratch_folder;
static pid_t scratch_owner; /* a forked child must not remove its parent's folder */

__attribute__((destructor)) static void clean_up(void) {
    if (scratch_folder && getpid() == scratch_owner &&
        system(test_format("chmod -R u+w '%s' && rm -rf '%s'", scratch_folder, scratch_folder)))
        fprintf(stderr, "could not remove %s\n", scratch_folder);
    arena_free(&test_arena);
}

void check_contains(const char *text, const char *words, const char *file, int line) {
    require(strstr(text, words), "%s:%d: expected \"%s\" in:\n%.900s", file, line, words, text);
}

void check_close(double actual, double expected, double tolerance, const char *what,
                 const char *file, int line) {
    require(actual == expected || fabs(actual - expected) <= tolerance,
            "%s:%d: %s is %.17g, not %.17g within %g", file, line, what, actual, expected,
            tolerance);
}

const char *test_repeat(const char *piece, int times) {
    Text text = text_new(&test_arena);
    for (int i = 0; i < times; i++) text_puts(&text, piece);
    return text_string(&text);
}

const char *scratch_path(const char *name) {
    if (!scratch_folder) {
        const char *parent = getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
        const char *pattern = path_join(&test_arena, parent, "headlight-test-XXXXXX");
        scratch_folder = mkdtemp(arena_copy(&test_arena, pattern, strlen(pattern)));
        scratch_owner = getpid();
        require(scratch_folder, "cannot create %s", pattern);
    }
    return path_join(&test_arena, scratch_folder, name);
}

const char *scratch_file(const char *name, const char *contents) {
    const char *path = scratch_path(name);
    assert_ok(file_publish(path, contents, strlen(contents), &test_error));
    return path;
}

Bytes read_whole(const char *path) {
    Bytes bytes;
    assert_ok(file_read(&test_arena, path, SIZE_MAX, &bytes, &test_error));
    return bytes;
}

bool same_contents(const char *path, const char *other_path) {
    Bytes a = read_whole(path), b = read_whole(other_path);
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

enum { LONGEST_COMMAND = 8192 };

static Outcome run_formatted(char *command, const char *format, va_list arguments) {
    require(vsnprintf(command, LONGEST_COMMAND, format, arguments) < LONGEST_COMMAND, "too long");
    const char *out = scratch_path(".stdout"), *err = scratch_path(".stderr");
    int status = system(test_format("(%s) </dev/null >'%s' 2>'%s'", command, out, err));
    return (Outcome){WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
                     read_whole(out).data, read_whole(err).data};
}

Outcome run_command(const char *format, ...) {
    char command[LONGEST_COMMAND];
    va_list arguments;
    va_start(arguments, format);
    Outcome outcome = run_formatted(command, format, arguments);
    va_end(arguments);
    return outcome;
}

const char *run_ok(const char *format, ...) {
    char command[LONGEST_COMMAND];
    va_list arguments;
    va_start(arguments, format);
    Outcome outcome = run_formatted(command, format, arguments);
    va_end(arguments);
    require(outcome.status == 0, "%s\nexited with %d:\n%s", command, outcome.status, outcome.err);
    return outcome.out;
}
