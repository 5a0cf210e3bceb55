/* Runs a command with its output discarded, and prints its seconds on the clock, its seconds of CPU
 * and its peak memory in MB. time(1) has no portable way to print the last.
 * usage: measure COMMAND [ARGUMENT]... */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/machine.h"

static double seconds_in(struct timeval time) {
    return (double)time.tv_sec + 1e-6 * (double)time.tv_usec;
}

int main(int argc, char **argv) {
    if (argc < 2) return STATUS_BAD_INPUT;
    double started = machine_seconds();
    pid_t child = fork();
    if (child == 0) {
        if (freopen("/dev/null", "w", stdout)) execvp(argv[1], argv + 1);
        perror(argv[1]);
        _exit(STATUS_FAILED);
    }
    int status;
    struct rusage usage;
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0 ||
        getrusage(RUSAGE_CHILDREN, &usage) != 0)
        return STATUS_FAILED;
    printf("%.3f %.3f %.1f\n", machine_seconds() - started,
           seconds_in(usage.ru_utime) + seconds_in(usage.ru_stime),
           machine_peak_memory(true) / 1e6);
    return STATUS_OK;
}
