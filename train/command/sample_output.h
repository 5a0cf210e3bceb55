/* The rows that `sample` is asked for, on standard output and in a data file. */
#ifndef HEADLIGHT_COMMAND_SAMPLE_OUTPUT_H
#define HEADLIGHT_COMMAND_SAMPLE_OUTPUT_H

#include "common/config/phases.h"

typedef struct {
    StringList overrides;
    const char *save;
    int n_rows;
    bool held_out, json, with_json;

    Config config;
    const Config *first; /* the settings in force at step 0 */
    Task task;           /* theirs */
} Sample;

static inline void sample_row(const Sample *sample, int index, Sequence *row) {
    int size = sample->first->batch_size;
    Batch batch = {(uint64_t)sample->first->seed, index / size, size};
    if (sample->held_out)
        task_held_out_row(&sample->task, index, row);
    else
        task_train_row(&sample->task, batch, index % size, row);
}

/* Prints the task, and its rows unless they are saved. */
bool sample_show(Arena *arena, const Sample *sample, bool as_json, Error *err);

bool sample_save(Arena *arena, const Sample *sample, Error *err);

#endif
