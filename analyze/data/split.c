#include "analyze/data/split.h"

#include <inttypes.h>

enum { LEAST_ROWS = 8, FURTHER_TIMES = 4 };

static Subject on_rows(const Subject *subject, Data data) {
    Subject part = *subject;
    part.data = part.reference = data;
    part.means = NULL;
    return part;
}

Subject subject_on_first(const Subject *subject, int64_t most_rows) {
    const Data *data = &subject->data;
    return on_rows(subject,
                   data_slice(data, 0, data->n_rows < most_rows ? data->n_rows : most_rows));
}

/* The `n_after` rows that follow the data keep their order. */
static bool shuffle(Arena *arena, Data *data, int64_t n_after, Error *err) {
    int64_t *order = arena_new(arena, int64_t, (size_t)(data->n_rows + n_after));
    if (!arena_ok(arena, err)) return false;
    Random random = random_stream(0, RANDOM_ANALYSIS, 1, 0);
    for (int64_t i = 0; i < data->n_rows + n_after; i++) {
        int64_t j = i >= data->n_rows ? i : (int64_t)(random_bits(&random) % (uint64_t)(i + 1));
        order[i] = order[j];
        order[j] = data->first + i;
    }
    data->order = order;
    data->first = 0;
    return true;
}

bool subject_split(Arena *arena, const Subject *subject, int64_t most, Split *split, Error *err) {
    Data data = subject->data;
    if (data.n_rows < LEAST_ROWS)
        return bad_input(err,
                         "this searches on some rows and tests on others, so it needs at least %d; "
                         "the data has %" PRId64,
                         LEAST_ROWS, data.n_rows);
    int64_t n_search = data.n_rows / 2 < most ? data.n_rows / 2 : most,
            n_test = data.n_rows - n_search;
    int64_t n_after = data.task ? data.task->n_held_out - data.first - data.n_rows : 0;
    if (n_after > (FURTHER_TIMES - 1) * n_search) n_after = (FURTHER_TIMES - 1) * n_search;
    if ((!data.task || data.task->stored.read) && !shuffle(arena, &data, n_after, err))
        return false;
    *split = (Split){on_rows(subject, data_slice(&data, n_test, n_search)),
                     on_rows(subject, data_slice(&data, 0, n_test)),
                     on_rows(subject, data_slice(&data, n_test, n_search + n_after))};
    return true;
}
