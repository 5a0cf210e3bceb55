#include "analyze/focus.h"

#include "common/base/machine.h"

bool focus_run(Arena *arena, const Subject *subject, const Data *data, Focus *focus, Error *err) {
    const Model *model = &subject->model;
    *focus = (Focus){.row = data_new_row(arena, data, false)};
    if (!arena_ok(arena, err)) return false;
    data_row(data, 0, &focus->row);
    const Sequence *row = &focus->row.sequence;
    if (!machine_fits(cache_bytes(model, row->length), "running this row", err)) return false;
    cache_create(arena, model, row->length, &focus->cache);
    if (!arena_ok(arena, err)) return false;
    forward(model, row->tokens, row->length, NULL, &focus->cache);
    return true;
}

static int default_position(const Data *data, const Row *row) {
    bool needs_target = data->task && row_scored(row) > 0;
    int i = row->sequence.length - 1;
    while (i > 0 && (needs_target ? row->sequence.targets[i] == UNSCORED : !row->counts[i])) i--;
    return i;
}

bool focus_choose(const Subject *subject, int position, const char *target, Focus *focus,
                  Error *err) {
    const Sequence *row = &focus->row.sequence;
    int n_outputs = subject->model.spec.d_vocab_out;
    if (position >= row->length)
        return bad_input(err, "--position %d: the input's positions are 0 to %d", position,
                         row->length - 1);
    focus->position = position < 0 ? default_position(&subject->data, &focus->row) : position;
    if (target)
        return model_find_output(&subject->model, target, &focus->target, err) ||
               error_in(err, "--target: ");
    focus->target = row->targets[focus->position];
    focus->is_prediction = focus->target == UNSCORED;
    if (focus->is_prediction)
        focus->target =
            arg_max(focus->cache.logits + (size_t)focus->position * (size_t)n_outputs, n_outputs);
    return true;
}

const char **focus_token_names(Arena *arena, const Model *model, const Focus *focus) {
    const Sequence *row = &focus->row.sequence;
    const char **names = arena_new(arena, const char *, (size_t)row->length);
    for (int i = 0; names && i < row->length; i++)
        names[i] = model_token_name(arena, model, row->tokens[i]);
    return names;
}
