#include "analyze/data/row_loop.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "common/base/machine.h"

/* A block of rows is summed in order, and then the blocks are. Threads share out a wave of blocks
 * at a time; its size bounds the memory, and does not affect the order. Where rows are few, each is
 * a block, so that the threads all have work. */
enum { BLOCK_ROWS = 4, WAVE_BLOCKS_PER_THREAD = 32, WAVE_BYTES = 4 << 20, FEW_ROWS = 64 };

typedef struct {
    Row row;
    Cache cache;
    Readout readout;
    void *scratch;
} Worker;

typedef struct {
    const Subject *subject;
    const Data *data;
    const RowLoop *loop;
    void **workers;
    size_t n_sums;
    double *block_sums; /* [blocks in a wave, n_sums] */
    int64_t first_block;
    atomic_llong rows_done;
} Wave;

static int block_rows(const Data *data) {
    return data->n_rows < FEW_ROWS ? 1 : BLOCK_ROWS;
}

static void visit_row(Wave *wave, Worker *worker, const Visit *visit) {
    const RowLoop *loop = wave->loop;
    Sequence *row = &worker->row.sequence;
    data_row(wave->data, visit->index, &worker->row);
    if (loop->most_length && row->length > loop->most_length) row->length = loop->most_length;
    Intervention none = {.first_wanted = loop->scored_only ? first_scored(row) : 0};
    if (visit->cache)
        forward(&wave->subject->model, row->tokens, row->length, &none, &worker->cache);
    if (visit->cache && visit->readout)
        readout_begin(visit->readout, visit->cache->final, row->targets, row->length);
    loop->visit(loop->context, visit);
    int64_t done = ++wave->rows_done;
    if (visit->thread == 0 && done < wave->data->n_rows)
        watcher_tell(wave->subject->watcher, "row", done, wave->data->n_rows);
}

static void run_block(void *context, int block, int thread) {
    Wave *wave = context;
    Worker *worker = wave->workers[thread];
    int n_rows = block_rows(wave->data);
    Visit visit = {.index = (wave->first_block + block) * n_rows,
                   .thread = thread,
                   .scratch = worker->scratch,
                   .row = &worker->row,
                   .cache = wave->loop->rows_only ? NULL : &worker->cache,
                   .readout = wave->loop->reads_logits ? &worker->readout : NULL,
                   .sums = wave->block_sums + (size_t)block * wave->n_sums};
    memset(visit.sums, 0, wave->loop->sums_size);
    for (int i = 0; i < n_rows && visit.index < wave->data->n_rows; i++, visit.index++)
        visit_row(wave, worker, &visit);
}

static int64_t count_blocks(const Data *data) {
    return (data->n_rows + block_rows(data) - 1) / block_rows(data);
}

static void run_waves(const Subject *subject, Wave *wave, int wave_blocks) {
    double *totals = wave->loop->sums;
    for (size_t i = 0; i < wave->n_sums; i++) totals[i] = 0;
    int64_t n_blocks = count_blocks(wave->data);
    watcher_tell(subject->watcher, "row", 0, wave->data->n_rows);
    for (; wave->first_block < n_blocks; wave->first_block += wave_blocks) {
        int64_t left = n_blocks - wave->first_block;
        int count = left < wave_blocks ? (int)left : wave_blocks;
        pool_run(count > 1 ? subject->pool : NULL, count, run_block, wave);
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
    const Model *model = &wave->subject->model;
    int length = loop->most_length ? loop->most_length : wave->data->max_length;
    if (!loop->rows_only) cache_create_lean(arena, model, length, loop->omit, &worker.cache);
    if (loop->reads_logits) worker.readout = readout_new(arena, model, length);
    return arena_copy(arena, &worker, sizeof worker);
}

/* One row needs one thread's memory. */
static Pool *pool_for(const Subject *subject, const Data *data) {
    return data->n_rows > 1 ? subject->pool : NULL;
}

static size_t blocks_in_wave(const Subject *subject, const Data *data, const RowLoop *loop) {
    size_t threads = (size_t)pool_threads(pool_for(subject, data));
    size_t blocks = threads * WAVE_BLOCKS_PER_THREAD;
    while (blocks > threads && size_mul(blocks, loop->sums_size) > WAVE_BYTES) blocks /= 2;
    return blocks;
}

bool row_loop_fits(const Subject *subject, const Data *data, const RowLoop *loop, size_t besides,
                   Error *err) {
    size_t threads = (size_t)pool_threads(pool_for(subject, data));
    Arena dry = arena_dry_run();
    new_worker(&dry, &(Wave){.subject = subject, .data = data, .loop = loop});
    size_t sums = size_mul(blocks_in_wave(subject, data, loop) + 1, loop->sums_size);
    size_t bytes = size_add(size_add(size_mul(dry.asked, threads), sums), besides);
    return subject_fits(subject, bytes, "this analysis", err) ||
           error_remedy(err, threads > 1 ? REMEDY_FEWER_THREADS : REMEDY_NONE);
}

bool for_each_row(const Subject *subject, const Data *data, const RowLoop *loop, Error *err) {
    if (!row_loop_fits(subject, data, loop, 0, err)) return false;
    Arena scratch = {0};
    Wave wave = {subject, data, loop, .n_sums = loop->sums_size / sizeof(double)};
    size_t wave_blocks = blocks_in_wave(subject, data, loop);
    wave.workers = scratch_for_threads(&scratch, pool_for(subject, data), new_worker, &wave, err);
    wave.block_sums = arena_alloc(&scratch, wave_blocks, loop->sums_size);
    bool ok = wave.workers && arena_ok(&scratch, err);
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

double row_loss(const Row *row, Readout *readout) {
    double sum = 0;
    for (int i = 0; i < row->sequence.length; i++)
        if (row->sequence.targets[i] != UNSCORED)
            sum += cross_entropy(readout_at(readout, i), readout->logits.cols,
                                 row->sequence.targets[i]);
    return sum;
}

static void add_loss(void *context, const Visit *visit) {
    (void)context;
    tally_add(visit->sums, row_loss(visit->row, visit->readout), row_scored(visit->row));
}

bool loss_measure(const Subject *subject, const Data *data, Tally *loss, Error *err) {
    RowLoop loop = {
        add_loss,           NULL, loss, sizeof *loss, .omit = KEEP_STREAM, .reads_logits = true,
        .scored_only = true};
    return for_each_row(subject, data, &loop, err);
}

int row_scored(const Row *row) {
    int count = 0;
    for (int i = 0; i < row->sequence.length; i++) count += row->sequence.targets[i] != UNSCORED;
    return count;
}

int first_scored(const Sequence *row) {
    int first = 0;
    while (first + 1 < row->length && row->targets[first] == UNSCORED) first++;
    return first;
}
