#include "analyze/data/row_loop.h"

#include <math.h>
#include <string.h>

#include "common/base/machine.h"

/* A block of rows is summed in order, and then the blocks are. Threads share out a wave of blocks
 * at a time; its size bounds the memory and the wait for a sign of progress, and does not affect
 * the order. The activations that a wave computes stand for its time. */
enum {
    BLOCK_ROWS = 4,
    WAVE_BLOCKS_PER_THREAD = 32,
    WAVE_BYTES = 4 << 20,
    WAVE_ACTIVATIONS = 256 << 20
};

typedef struct {
    Row row;
    Cache cache;
    void *scratch;
} Worker;

typedef struct {
    const Model *model;
    const Data *data;
    const RowLoop *loop;
    void **workers;
    size_t n_sums;
    double *block_sums; /* [blocks in a wave, n_sums] */
    int64_t first_block;
} Wave;

static void run_block(void *context, int block, int thread) {
    const Wave *wave = context;
    Worker *worker = wave->workers[thread];
    const Sequence *sequence = &worker->row.sequence;
    Visit visit = {.index = (wave->first_block + block) * BLOCK_ROWS,
                   .thread = thread,
                   .scratch = worker->scratch,
                   .row = &worker->row,
                   .cache = wave->loop->rows_only ? NULL : &worker->cache,
                   .sums = wave->block_sums + (size_t)block * wave->n_sums};
    memset(visit.sums, 0, wave->loop->sums_size);
    for (int i = 0; i < BLOCK_ROWS && visit.index < wave->data->n_rows; i++, visit.index++) {
        data_row(wave->data, visit.index, &worker->row);
        if (!wave->loop->rows_only)
            forward(wave->model, sequence->tokens, sequence->length, NULL, &worker->cache);
        wave->loop->visit(wave->loop->context, &visit);
    }
}

static void run_waves(const Subject *subject, Wave *wave, int wave_blocks) {
    double *totals = wave->loop->sums;
    for (size_t i = 0; i < wave->n_sums; i++) totals[i] = 0;
    int64_t n_blocks = (wave->data->n_rows + BLOCK_ROWS - 1) / BLOCK_ROWS;
    for (; wave->first_block < n_blocks; wave->first_block += wave_blocks) {
        int64_t left = n_blocks - wave->first_block;
        int count = left < wave_blocks ? (int)left : wave_blocks;
        watcher_tell(subject->watcher, "row", wave->first_block * BLOCK_ROWS, wave->data->n_rows);
        pool_run(subject->pool, count, run_block, wave);
        for (size_t block = 0; block < (size_t)count; block++)
            for (size_t i = 0; i < wave->n_sums; i++)
                totals[i] += wave->block_sums[block * wave->n_sums + i];
    }
    watcher_tell(subject->watcher, "row", wave->data->n_rows, wave->data->n_rows);
}

void **scratch_for_threads(Arena *arena, const Pool *pool, NewScratch *new_scratch,
                           const void *context, Error *err) {
    size_t threads = (size_t)pool_threads(pool);
    Arena dry = arena_dry_run();
    new_scratch(&dry, context);
    if (!machine_fits(size_mul(dry.asked, threads), "this analysis", err)) {
        error_remedy(err, threads > 1 ? REMEDY_FEWER_THREADS : REMEDY_NONE);
        return NULL;
    }
    void **each = arena_new(arena, void *, threads);
    for (size_t t = 0; each && t < threads; t++) each[t] = new_scratch(arena, context);
    return arena_ok(arena, err) ? each : NULL;
}

static void *new_worker(Arena *arena, const void *context) {
    const Wave *wave = context;
    const RowLoop *loop = wave->loop;
    Worker worker = {.row = data_new_row(arena, wave->data, loop->described),
                     .scratch = loop->new_scratch ? loop->new_scratch(arena, loop->context) : NULL};
    if (!loop->rows_only) cache_create(arena, wave->model, wave->data->max_length, &worker.cache);
    return arena_copy(arena, &worker, sizeof worker);
}

bool for_each_row(const Subject *subject, const Data *data, const RowLoop *loop, Error *err) {
    Arena scratch = {0};
    Wave wave = {&subject->model, data, loop, .n_sums = loop->sums_size / sizeof(double)};
    wave.workers = scratch_for_threads(&scratch, subject->pool, new_worker, &wave, err);
    size_t threads = (size_t)pool_threads(subject->pool),
           wave_blocks = threads * WAVE_BLOCKS_PER_THREAD;
    while (wave_blocks > threads &&
           (size_mul(wave_blocks, loop->sums_size) > WAVE_BYTES ||
            size_mul(wave_blocks, scratch.asked / threads) > WAVE_ACTIVATIONS))
        wave_blocks /= 2;
    wave.block_sums = arena_alloc(&scratch, wave_blocks, loop->sums_size);
    bool ok = wave.workers &&
              machine_fits(size_add(scratch.asked, loop->sums_size), "this analysis", err) &&
              arena_ok(&scratch, err);
    if (ok) run_waves(subject, &wave, (int)wave_blocks);
    arena_free(&scratch);
    return ok;
}

void tally_add(Tally *tally, double sum, double count) {
    if (count != 0) tally_add_ratio(tally, sum, count);
}

void tally_add_ratio(Tally *tally, double sum, double count) {
    tally->rows += 1;
    tally->count += count;
    tally->sum += sum;
    tally->count_squares += count * count;
    tally->products += count * sum;
    tally->sum_squares += sum * sum;
}

double tally_mean(const Tally *tally) {
    return tally->count > 0 ? tally->sum / tally->count : NAN;
}

/* Of a ratio of sums: the spread over rows of (sum - mean * count), over the total count. */
double tally_error(const Tally *tally) {
    if (tally->rows < 2) return NAN;
    double mean = tally->sum / tally->count;
    double spread =
        tally->sum_squares - 2 * mean * tally->products + mean * mean * tally->count_squares;
    return sqrt((spread < 0 ? 0 : spread) * tally->rows / (tally->rows - 1)) / fabs(tally->count);
}

bool check_loss(const Tally *loss, Error *err) {
    if (loss->count == 0)
        return bad_input(err, "none of the chosen positions has a target") ||
               error_remedy(err, REMEDY_MORE_POSITIONS);
    return isfinite(loss->sum) ||
           bad_input(err, "the model's logits overflow: its weights are too large");
}

double row_loss(const Row *row, const double *logits, int n_outputs) {
    double sum = 0;
    for (int i = 0; i < row->sequence.length; i++, logits += n_outputs)
        if (row->sequence.targets[i] != UNSCORED)
            sum += cross_entropy(logits, n_outputs, row->sequence.targets[i]);
    return sum;
}

int row_correct(const Row *row, const double *logits, int n_outputs) {
    int count = 0;
    for (int i = 0; i < row->sequence.length; i++, logits += n_outputs)
        if (row->sequence.targets[i] != UNSCORED)
            count += arg_max(logits, n_outputs) == row->sequence.targets[i];
    return count;
}

int row_scored(const Row *row) {
    int count = 0;
    for (int i = 0; i < row->sequence.length; i++) count += row->sequence.targets[i] != UNSCORED;
    return count;
}
