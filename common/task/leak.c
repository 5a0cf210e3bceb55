#include "common/task/leak.h"

#include "common/model/masks.h"

enum { ROWS_CHECKED = 256 };

bool row_check_leak(const Sequence *row, const bool *hears_future, Error *err) {
    for (int d = 0; d + 1 < row->length; d++)
        if (hears_future[d] && row->targets[d] != UNSCORED)
            return bad_input(err,
                             "the target of position %d is the next token, and model.mask lets it "
                             "see later tokens; use data that gives its own targets (JSON Lines or "
                             "safetensors with `targets`)",
                             d);
    return true;
}

static bool check_rows(Arena *arena, const Task *task, const Layout *layout, Error *err) {
    const bool *hears_future = masks_hear_future(arena, layout->masks, &layout->spec);
    Sequence row = task_new_row(arena, task, false);
    if (!arena_ok(arena, err)) return false;
    for (int r = 0; r < ROWS_CHECKED; r++) {
        task_train_row(task, (Batch){.size = ROWS_CHECKED}, r, &row);
        if (!row_check_leak(&row, hears_future, err))
            return error_in(err, "in the %s task ", task->kind->name);
    }
    return true;
}

bool task_check_leak(const Task *task, const Layout *layout, Error *err) {
    if (task->own_targets || !masks_see_future(layout->masks, layout->spec.n_layers)) return true;
    Arena scratch = {0};
    bool ok = check_rows(&scratch, task, layout, err);
    arena_free(&scratch);
    return ok;
}
