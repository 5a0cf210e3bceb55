/* llc.json: the local learning coefficients that have been measured on a run's weights. */
#ifndef HEADLIGHT_RUN_COEFFICIENTS_H
#define HEADLIGHT_RUN_COEFFICIENTS_H

#include "common/format/json.h"

#define RUN_COEFFICIENTS "llc.json"

/* The first two say what is measured, and the rest how well. */
typedef struct {
    double nbeta, localization, step_size;
    int chains, draws, burn_in, batch_size;
} Sampling;

typedef struct {
    int64_t step;
    const char *tensors, *class_name; /* "" for all weights, and for all positions */
    double llc, error;                /* NaN where there is none */
    bool doubted;                     /* it came with a warning */
    Sampling sampling;
} Coefficient;

typedef struct {
    Coefficient *items;
    size_t count;
} Coefficients;

/* As members of an open object. */
void sampling_write_json(JsonWriter *json, const Sampling *sampling);

/* In the order of measurement. A run with no such file has none. */
bool coefficients_read(Arena *arena, const char *folder, Coefficients *all, Error *err);

/* The same for text in memory. `name` stands for it in messages. */
bool coefficients_parse(Arena *arena, const char *name, Bytes text, Coefficients *all, Error *err);

/* Adds to the file. An old entry goes only where a new one measures the same thing. */
bool coefficients_add(const char *folder, Coefficients more, Error *err);

/* Whether two lie on one curve: they differ in no more than their step and their precision. */
bool coefficients_compare(const Coefficient *a, const Coefficient *b);

#endif
