/* Opening tasks from a few lines of TOML, and checking frequencies. */
#ifndef HEADLIGHT_TESTS_TASKS_H
#define HEADLIGHT_TESTS_TASKS_H

#include "common/task/task.h"
#include "tests/support/support.h"

/* `keys` are the members of an inline table: "name = 'max', d_vocab = 8". Errors go to test_error.
 */
bool try_task(const char *keys, int n_ctx, Task *task);

/* The same for a task that must open. */
const Task *test_task(const char *keys, int n_ctx);

/* `count` of `trials` is within five standard deviations of a binomial's mean. */
bool frequency_fits(double count, double trials, double probability);
#define assert_frequency(count, trials, probability)                                               \
    require(frequency_fits(count, trials, probability), "%s: %g of %g, but the probability is %g", \
            #count, (double)(count), (double)(trials), (double)(probability))

/* Runs its body with `row` as each of the first `n` held-out rows, described. */
#define FOR_ROWS(row, task, n)                                                                     \
    for (Sequence row = task_new_row(&test_arena, task, true); (row).tokens; (row).tokens = NULL)  \
        for (int row##_index = 0;                                                                  \
             row##_index < (n) && (task_held_out_row(task, row##_index, &(row)), true);            \
             row##_index++)

/* The name of position i's class. */
const char *class_at(const Task *task, const Sequence *row, int i);

/* The id of the token with this name, which must exist. */
int32_t token_named(const Task *task, const char *name);

#endif
