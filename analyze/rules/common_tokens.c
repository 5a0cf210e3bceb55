#include "analyze/rules/common_tokens.h"

#include "analyze/linalg/ranking.h"

bool common_tokens_find(Arena *arena, const Subject *subject, bool of_targets, CommonTokens *common,
                        Error *err) {
    int size = of_targets ? subject->model.spec.d_vocab_out : subject->model.spec.d_vocab;
    double *counts = arena_new(arena, double, (size_t)size);
    Ranking top = ranking_new(arena, MOST_COMMON);
    Row row = data_new_row(arena, &subject->data, false);
    *common = (CommonTokens){.place = arena_new(arena, int, (size_t)size), .counts = counts};
    if (!arena_ok(arena, err)) return false;
    for (int64_t r = 0; r < subject->data.n_rows; r++) {
        data_row(&subject->data, r, &row);
        const int32_t *ids = of_targets ? row.sequence.targets : row.sequence.tokens;
        for (int i = 0; i < row.sequence.length; i++)
            if (ids[i] != UNSCORED) counts[ids[i]] += 1;
    }
    for (int id = 0; id < size; id++)
        if (counts[id] > 0) ranking_offer(&top, (Ranked){counts[id], {id}});
    ranking_settle(&top);
    for (int i = 0; i < top.count; i++) common->place[top.items[i].at[0]] = 1;
    for (int id = 0; id < size; id++) {
        if (common->place[id]) common->ids[common->count++] = id;
        common->place[id] = common->place[id] ? common->count - 1 : -1;
    }
    return true;
}
