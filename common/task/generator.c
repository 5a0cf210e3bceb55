#include "common/task/generator.h"

#include "common/base/text.h"

const char **task_vocabulary(Arena *arena, Task *task, int d_vocab) {
    const char **names = arena_new(arena, const char *, (size_t)d_vocab);
    for (int i = 0; names && i < d_vocab; i++) names[i] = arena_format(arena, "%d", i);
    task->d_vocab = task->d_vocab_out = d_vocab;
    task->token_names = task->output_names = names;
    return names;
}

void task_take_vocabulary(Task *task, const Task *other) {
    task->d_vocab = other->d_vocab;
    task->d_vocab_out = other->d_vocab_out;
    task->token_names = other->token_names;
    task->output_names = other->output_names;
}

void task_add_fact(Arena *arena, Task *task, const char *fact) {
    strings_add(arena, &task->facts, fact);
}

bool task_needs_context(const Task *task, int least, Error *err) {
    if (task->n_ctx >= least) return true;
    return bad_input(err, "the %s task needs model.n_ctx of at least %d, not %d", task->kind->name,
                     least, task->n_ctx);
}

void describe_certain(const Task *task, Sequence *row) {
    for (int i = 0; row->true_probs && i < row->length; i++)
        if (row->targets[i] != UNSCORED) row_probs(task, row, i)[row->targets[i]] = 1;
}
