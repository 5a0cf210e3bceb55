/* How many held-out rows are training rows too. Rows are the same if their tokens are. */
#include "common/base/hash.h"
#include "common/task/task.h"

enum { MOST_TOKENS_REPLAYED = 1 << 22 };

/* An open-addressed table of how often each row is held out. */
typedef struct {
    struct Slot {
        uint64_t hash; /* 0 while empty */
        int64_t count;
    } * slots;
    size_t mask;
} RowCounts;

static struct Slot *slot_of(const RowCounts *counts, const Sequence *row, uint64_t *hash) {
    *hash = hash_bytes(row->tokens, (size_t)row->length * sizeof *row->tokens, 0) | 1;
    size_t at = (size_t)(*hash >> 1) & counts->mask;
    while (counts->slots[at].hash && counts->slots[at].hash != *hash) at = (at + 1) & counts->mask;
    return &counts->slots[at];
}

static void count_held_out(const Task *task, int64_t n_rows, const RowCounts *counts,
                           Sequence *row) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < n_rows; i++) {
        task_held_out_row(task, i, row);
        struct Slot *slot = slot_of(counts, row, &hash);
        *slot = (struct Slot){hash, slot->count + 1};
    }
}

/* Takes the rows that the training saw out of `counts` and off `unseen`. Returns whether it was
 * replayed in full. */
static bool replay(Training training, const RowCounts *counts, Sequence *row, int64_t *unseen) {
    const Task *task = training.task;
    Batch next = training.next;
    double seen = (double)(next.step - training.first) * next.size;
    int64_t epochs = training.first ? 2 : 1; /* a later start may fall within one */
    int64_t limit = task->n_train ? epochs * task->n_train : MOST_TOKENS_REPLAYED / task->n_ctx;
    int64_t n_replayed = seen < (double)limit ? (int64_t)seen : limit;
    uint64_t hash = 0;
    for (int64_t i = 0; *unseen > 0 && i < n_replayed; i++) {
        Batch batch = {next.seed, training.first + i / next.size, next.size};
        task_train_row(task, batch, (int)(i % next.size), row);
        struct Slot *slot = slot_of(counts, row, &hash);
        *unseen -= slot->count;
        slot->count = 0;
    }
    return task->n_train || seen <= (double)limit;
}

bool task_overlap(const Task *task, int64_t n_rows, const Training *trainings, size_t n_trainings,
                  Overlap *overlap, Error *err) {
    size_t capacity = 1024;
    while (capacity / 4 < (size_t)n_rows && capacity < SIZE_MAX / 2) capacity *= 2;
    Arena scratch = {0};
    RowCounts counts = {arena_new(&scratch, struct Slot, capacity), capacity - 1};
    Sequence row = task_new_row(&scratch, task, false);
    if (!scratch.failed) count_held_out(task, n_rows, &counts, &row);
    int64_t unseen = n_rows;
    bool complete = true;
    for (size_t t = 0; t < n_trainings; t++) {
        row = task_new_row(&scratch, trainings[t].task, false);
        if (!scratch.failed) complete &= replay(trainings[t], &counts, &row, &unseen);
    }
    *overlap = (Overlap){.share = n_rows ? (double)(n_rows - unseen) / (double)n_rows : 0,
                         .complete = complete || unseen == 0};
    bool ok = arena_ok(&scratch, err);
    arena_free(&scratch);
    return ok;
}
