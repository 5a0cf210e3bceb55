#include "tests/support/tasks.h"

#include <math.h>
#include <string.h>

#include "common/config/config.h"

bool try_task(const char *keys, int n_ctx, Task *task) {
    const char *toml = test_format("model.n_ctx = %d\ntask = {%s}\n", n_ctx, keys);
    Source source;
    Config config;
    return source_parse(&test_arena, "test", (Bytes){toml, strlen(toml)}, &source, &test_error) &&
           config_resolve(&test_arena, &source, &config, &test_error) &&
           task_open(&test_arena, &config.task, n_ctx, task, &test_error);
}

const Task *test_task(const char *keys, int n_ctx) {
    Task *task = arena_new(&test_arena, Task, 1);
    require(task && try_task(keys, n_ctx, task), "%s: %s", keys, test_error.message);
    return task;
}

bool frequency_fits(double count, double trials, double probability) {
    double variance = trials * probability * (1 - probability);
    /* The two extra counts allow for the skew of rare events. What is certain gets none. */
    double allowance = variance > 1e-9 ? 5 * sqrt(variance) + 2 : 1e-6;
    return trials > 0 && fabs(count - trials * probability) <= allowance;
}

const char *class_at(const Task *task, const Sequence *row, int i) {
    require(row->classes && row->classes[i] < task->classes.count, "position %d has no class", i);
    return task->classes.items[row->classes[i]];
}

int32_t token_named(const Task *task, const char *name) {
    int32_t id = 0;
    while (id < task->d_vocab && strcmp(task->token_names[id], name) != 0) id++;
    require(id < task->d_vocab, "no token is named %s", name);
    return id;
}
