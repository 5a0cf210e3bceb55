#include "analyze/data/focus.h"

#include <math.h>

#include "common/format/utf8.h"

bool focus_run(Arena *arena, const Subject *subject, const Data *data, int omit, Focus *focus,
               Error *err) {
    const Model *model = &subject->model;
    *focus = (Focus){.row = data_new_row(arena, data, false)};
    if (!arena_ok(arena, err)) return false;
    data_row(data, 0, &focus->row);
    const Sequence *row = &focus->row.sequence;
    Arena dry = arena_dry_run();
    cache_create_lean(&dry, model, row->length, omit | OMIT_LOGITS, &focus->cache);
    if (!subject_fits(subject, dry.asked, "running this row", err)) return false;
    cache_create_lean(arena, model, row->length, omit | OMIT_LOGITS, &focus->cache);
    focus->readout = readout_new(arena, model, row->length);
    if (!arena_ok(arena, err)) return false;
    forward(model, row->tokens, row->length, NULL, &focus->cache);
    return true;
}

static int default_position(const Data *data, const Row *row) {
    bool needs_target = (data->task || data->dataset->gives_targets) && row_scored(row) > 0;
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
    focus->target = row->targets[focus->position];
    if (target && !model_find_output(&subject->model, target, &focus->target, err))
        return error_in(err, "--target: ");
    readout_begin(&focus->readout, focus->cache.final, NULL, focus->position + 1);
    const double *logits = readout_at(&focus->readout, focus->position);
    focus->is_prediction = focus->target == UNSCORED;
    if (focus->is_prediction) focus->target = arg_max(logits, n_outputs);
    focus->probability = exp(-cross_entropy(logits, n_outputs, focus->target));
    return true;
}

const char **focus_token_names(Arena *arena, const Model *model, const Focus *focus) {
    const Sequence *row = &focus->row.sequence;
    const char **names = arena_new(arena, const char *, (size_t)row->length);
    for (int i = 0; names && i < row->length; i++)
        names[i] = model_token_name(arena, model, row->tokens[i]);
    return names;
}

void focus_describe(const Model *model, const Focus *focus, Findings *out) {
    const char *token =
        model_token_name(out->arena, model, focus->row.sequence.tokens[focus->position]);
    const char *target = model_output_name(out->arena, model, focus->target);
    findings_text(out, NULL, "at",
                  arena_format(out->arena, "position %d, token %s", focus->position,
                               string_visible(out->arena, token)));
    findings_integer(out, "position", NULL, focus->position);
    findings_text(out, "target", focus->is_prediction ? "prediction" : "target", target);
    findings_number(out, "probability", "its probability", focus->probability, SHOW_PERCENT);
}
