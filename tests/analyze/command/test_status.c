/* The line that says a command is at work. Its clock is wound forward, so nothing here is timed. */
#include "tests/support/support.h"

#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "analyze/command/status.h"

typedef struct {
    const char *unit;
    int64_t done, total;
} Telling;

/* The first line that a log gets from work which said these things, and has taken 100 seconds. */
static const char *first_logged(const Telling *tellings) {
    const char *path = scratch_file("log", "");
    int kept = dup(STDERR_FILENO), log = open(path, O_WRONLY);
    require(kept >= 0 && log >= 0 && dup2(log, STDERR_FILENO) >= 0, "cannot redirect");
    StatusLine line;
    Watcher watcher = status_begin(&line, "paths");
    require(line.running, "no thread");
    for (const Telling *t = tellings; t->unit; t++)
        watcher_tell(watcher, t->unit, t->done, t->total);
    pthread_mutex_lock(&line.mutex);
    line.started -= 100;
    line.pass.started -= 100;
    pthread_mutex_unlock(&line.mutex);
    for (int tries = 0; tries < 6000 && !strchr(read_whole(path).data, '\n'); tries++)
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    status_end(&line);
    dup2(kept, STDERR_FILENO);
    close(kept);
    close(log);
    return read_whole(path).data;
}

TEST(work_with_nothing_to_count_gives_its_time_and_no_eta) {
    const Telling uncounted[] = {{0}}, unstarted[] = {{"row", 0, 8}, {0}};
    const Telling between[] = {{"row", 0, 8}, {"row", 8, 8}, {0}};
    const Telling *const all[] = {uncounted, unstarted, between};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        const char *log = first_logged(all[i]);
        assert_contains(log, "paths: ");
        assert_contains(log, " s so far\n");
        assert_null(strstr(log, "ETA"));
        assert_null(strpbrk(log, "\r\033"));
    }
}

TEST(an_eta_is_said_to_be_for_its_pass) {
    const Telling two[] = {{"row", 0, 4}, {"row", 4, 4}, {"row", 0, 100}, {"row", 1, 100}, {0}};
    const char *log = first_logged(two);
    assert_contains(log, "row 1/100  ETA "); /* 99 more at 100 seconds each */
    assert_contains(log, " min  for pass 2; ");
}

TEST(work_within_work_does_not_take_over_the_line) {
    const Telling nested[] = {{"checkpoint", 0, 5}, {"row", 0, 4}, {"row", 4, 4},
                              {"checkpoint", 1, 5}, {"row", 3, 4}, {0}};
    const char *log = first_logged(nested);
    assert_contains(log, "checkpoint 1/5  ETA ");
    assert_contains(log, "for pass 1; ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_with_nothing_to_count_gives_its_time_and_no_eta),
        cmocka_unit_test(an_eta_is_said_to_be_for_its_pass),
        cmocka_unit_test(work_within_work_does_not_take_over_the_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
