#include "analyze/data/row_loop.h"

#include <math.h>
#include <stdio.h>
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
} Worker;

typedef struct {
    const Model *model;
    const Data *data;
    const RowLoop *loop;
    Worker *workers;
    size_t n_sums;
    double *block_sums; /* [blocks in a wave, n_sums] */
    int64_t first_block;
} Wave;

static void run_block(void *context, int block, int thread) {
    const Wave *wave = context;
    Worker *worker = &wave->workers[thread];
    const Sequence *sequence = &worker->row.sequence;
    Visit visit = {.index = (wave->first_block + block) * BLOCK_ROWS,
                   .thread = thread,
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

bool threads_fit(const Subject *subject, size_t bytes_each, Error *err) {
    int threads = pool_threads(subject->pool);
    Phrase what;
    snprintf(what.text, sizeof what.text, "this analysis with --threads %d", threads);
    return machine_fits(size_mul(bytes_each, (size_t)threads), what.text, err);
}

bool for_each_row(const Subject *subject, const Data *data, const RowLoop *loop, Error *err) {
    size_t each = size_add(cache_bytes(&subject->model, data->max_length), loop->sums_size);
    if (!threads_fit(subject, size_add(each, loop->thread_memory), err)) return false;

    size_t threads = (size_t)pool_threads(subject->pool);
    size_t wave_blocks = threads * WAVE_BLOCKS_PER_THREAD;
    while (wave_blocks > threads && (size_mul(wave_blocks, loop->sums_size) > WAVE_BYTES ||
                                     size_mul(wave_blocks, each) > WAVE_ACTIVATIONS))
        wave_blocks /= 2;
    Arena scratch = {0};
    Wave wave = {.model = &subject->model,
                 .data = data,
                 .loop = loop,
                 .workers = arena_new(&scratch, Worker, threads),
                 .n_sums = loop->sums_size / sizeof(double),
                 .block_sums = arena_alloc(&scratch, wave_blocks, loop->sums_size)};
    for (size_t t = 0; wave.workers && t < threads; t++) {
        wave.workers[t].row = data_new_row(&scratch, data, loop->described);
        if (!loop->rows_only)
            cache_create(&scratch, &subject->model, data->max_length, &wave.workers[t].cache);
    }
    bool ok = arena_ok(&scratch, err);
    if (ok) run_waves(subject, &wave, (int)wave_blocks);
    arena_free(&scratch);
    return ok;
}

void tally_add(Tally *tally, double sum, double count) {
    if (count == 0) return;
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
    double mean = tally_mean(tally);
    double spread =
        tally->sum_squares - 2 * mean * tally->products + mean * mean * tally->count_squares;
    return sqrt((spread < 0 ? 0 : spread) * tally->rows / (tally->rows - 1)) / tally->count;
}

bool check_loss(const Tally *loss, Error *err) {
    if (loss->count == 0)
        return bad_input(err, "none of the chosen positions has a target: widen --positions or "
                              "--class, or pass data with targets");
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
