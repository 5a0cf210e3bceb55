/* Counts the gradients that any number of threads take, for whoever shows progress. */
#ifndef HEADLIGHT_LLC_ODOMETER_H
#define HEADLIGHT_LLC_ODOMETER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    /* Called from any of the threads, but from one at a time. */
    void (*show)(void *context, int64_t done, int64_t total);
    void *context;
    int64_t total; /* set only while one thread is counting */
    _Atomic int64_t done;
    atomic_bool showing;
} Odometer;

static inline void odometer_add(Odometer *odometer, int64_t steps) {
    odometer->done += steps;
    if (atomic_exchange(&odometer->showing, true)) return;
    odometer->show(odometer->context, odometer->done, odometer->total);
    odometer->showing = false;
}

#endif
