/* A model that sees the future can read a next-token target off its input. */
#ifndef HEADLIGHT_TASK_LEAK_H
#define HEADLIGHT_TASK_LEAK_H

#include "common/model/tensors.h"
#include "common/task/task.h"

/* Refuses a row of next-token targets if one is scored where `hears_future` [n_ctx] holds. */
bool row_check_leak(const Sequence *row, const bool *hears_future, Error *err);

/* The same for a sample of the task's rows, unless it has targets of its own. */
bool task_check_leak(const Task *task, const Layout *layout, Error *err);

#endif
