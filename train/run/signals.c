#include "train/run/signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

#include "common/base/error.h"

static const struct {
    int number;
    const char *name;
} STOPPERS[] = {{SIGINT, "SIGINT"}, {SIGTERM, "SIGTERM"}, {SIGUSR1, "SIGUSR1"}, {SIGHUP, "SIGHUP"}};

static atomic_int received;

static void note_signal(int number) {
    received = number;
}

void signals_catch(void) {
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART}, before;
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(STOPPERS); i++) {
        int number = STOPPERS[i].number;
        sigaction(number, NULL, &before);
        if (number != SIGHUP || before.sa_handler != SIG_IGN) sigaction(number, &action, NULL);
    }
}

const char *signals_stop(void) {
    int number = received;
    for (size_t i = 0; number && i < COUNT_OF(STOPPERS); i++)
        if (STOPPERS[i].number == number) return STOPPERS[i].name;
    return NULL;
}
