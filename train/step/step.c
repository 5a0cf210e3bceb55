/* A step cuts the batch into slices by the plan alone. Each slice sums its rows' gradients in
 * order, and the slices are summed in order, so threads decide only when things happen. */
#include "train/step/step.h"

#include "common/base/machine.h"
#include "train/step/pass.h"
#include "train/step/slices.h"
#include "train/step/tables.h"

/* Slices run in waves, each added to the total before the next, so that a large model does not keep
 * 16 gradients. Threads wait for each other between waves, so each is as long as memory allows. */
enum { WAVE_FLOATS = 1 << 25 };

typedef struct {
    Pass pass;
    Sequence sequence;
} Worker;

struct Stepper {
    Plan plan;
    Pool *pool;
    Packer *packer;
    Packed weights, dweights;
    Slice slices[MAX_SLICES]; /* of one wave */
    int wave;
    Worker *workers;
    float *table_scratch;
};

typedef struct {
    Stepper *stepper;
    Rows rows;
    int n_slices, first_slice;
    int added; /* slices that are in the total */
    bool backward;
    float *losses;
    int32_t *predictions;
    BatchLoss totals[MAX_SLICES];
} Job;

static int wave_size(const Plan *plan, size_t slice_floats, int threads) {
    if (threads == 1) return 1; /* nobody waits, and the one gradient stays in cache */
    size_t rounds = WAVE_FLOATS / size_mul(slice_floats, (size_t)threads);
    return min_int(plan->n_slices, threads * max_int(1, (int)rounds));
}

static void supply_worker(Worker *worker, const Stepper *stepper, Supply *supply) {
    pass_create(&worker->pass, &stepper->plan, &stepper->weights, supply);
    worker->sequence = (Sequence){0};
    worker->sequence.tokens = supply_new(supply, int32_t, stepper->plan.spec.n_ctx);
    worker->sequence.targets = supply_new(supply, int32_t, stepper->plan.spec.n_ctx);
}

static void supply_stepper(Stepper *s, int threads, Supply *supply) {
    s->packer = packer_create(&s->plan, supply);
    packed_create(&s->weights, &s->plan, supply, false);
    packed_create(&s->dweights, &s->plan, supply, false);
    s->wave = wave_size(&s->plan, s->dweights.touched, threads);
    slices_create(s->slices, s->wave, &s->plan, s->dweights.touched, supply);
    s->table_scratch = supply_new(supply, float, tables_scratch(&s->plan) * (size_t)threads);
    s->workers = supply_new(supply, Worker, threads);
    Worker counted;
    for (int t = 0; t < threads; t++)
        supply_worker(s->workers ? &s->workers[t] : &counted, s, supply);
}

static size_t floats_needed(const Plan *plan, int threads) {
    Supply counter = {0};
    supply_stepper(&(Stepper){.plan = *plan}, threads, &counter);
    return counter.floats;
}

size_t stepper_memory(const Layout *layout, int batch_size, int threads) {
    Plan plan = plan_step(layout, batch_size, NULL);
    return size_add(sizeof(Stepper), size_mul(floats_needed(&plan, threads), sizeof(float)));
}

/* A step sweeps over all its memory, so one that needs several large pages gets them: that saves a
 * twentieth of its time. A smaller one gets separate pieces, whose ends a sanitizer can see. */
static Supply choose_supply(Arena *arena, size_t floats) {
    size_t bytes = size_mul(floats, sizeof(float));
    char *block =
        bytes / LARGE_PAGE < 2 ? NULL : arena_alloc(arena, size_add(bytes, LARGE_PAGE), 1);
    if (!block) return (Supply){.arena = arena};
    block += LARGE_PAGE - (uintptr_t)block % LARGE_PAGE;
    machine_prefer_large_pages(block, bytes);
    return (Supply){.flat = (float *)(void *)block};
}

Stepper *stepper_from_plan(Arena *arena, const Plan *plan, Pool *pool, Error *err) {
    Stepper *stepper = arena_new(arena, Stepper, 1);
    Supply supply = choose_supply(arena, floats_needed(plan, pool_threads(pool)));
    if (!arena_ok(arena, err)) return NULL;
    stepper->plan = *plan;
    stepper->pool = pool;
    supply_stepper(stepper, pool_threads(pool), &supply);
    return arena_ok(arena, err) ? stepper : NULL;
}

Stepper *stepper_create(Arena *arena, const Layout *layout, int batch_size, Pool *pool,
                        Error *err) {
    const Kernels *kernels = kernels_choose(err);
    if (!kernels) return NULL;
    Plan plan = plan_step(layout, batch_size, kernels);
    return stepper_from_plan(arena, &plan, pool, err);
}

/* Where a query's results go in the caller's [n_rows, n_ctx] arrays. */
static size_t place_of(const Pass *pass, int query) {
    int column = pass->chunk.last->column[query];
    return (size_t)pass->chunk.rows[column] * (size_t)pass->plan->spec.n_ctx +
           (size_t)pass->chunk.positions[column];
}

static void record_predictions(const Pass *pass, int32_t *predictions) {
    const Queries *queries = pass->chunk.last;
    for (int first = 0; first < queries->count; first += TILE) {
        const float *logits = matrix_at(pass->logits, 0, first);
        float most[TILE];
        int32_t best[TILE] = {0};
        memcpy(most, logits, sizeof most);
        for (int output = 1; output < pass->logits.rows; output++) {
            for (int i = 0; i < TILE; i++) {
                float logit = logits[output * TILE + i];
                best[i] += (output - best[i]) & -(logit > most[i]); /* no branch, to vectorise */
                most[i] = logit > most[i] ? logit : most[i];
            }
        }
        for (int i = 0; i < TILE; i++)
            if (queries->targets[first + i] >= 0) predictions[place_of(pass, first + i)] = best[i];
    }
}

static void run_chunk(const Job *job, Pass *pass, Slice *slice, BatchLoss *total) {
    if (pass->chunk.length == 0) return;
    chunk_close(&pass->chunk, pass->plan);
    const Queries *queries = pass->chunk.last;
    model_forward(pass);
    if (job->predictions) record_predictions(pass, job->predictions);
    pass->kernels->cross_entropy(used(pass->logits, queries->count), queries->targets,
                                 pass->losses);
    for (int i = 0; i < queries->count; i++) {
        if (queries->targets[i] < 0) continue;
        total->loss += pass->losses[i];
        total->scored++;
        if (job->losses) job->losses[place_of(pass, i)] = pass->losses[i];
    }
    if (slice) slice_backward(slice, pass);
    pass->chunk.length = 0;
}

static void add_slices(Job *job, Pool *pool, const Slice *slices, int count) {
    const Stepper *s = job->stepper;
    if (count > 0) slices_add(&s->plan, pool, slices, count, job->added == 0, &s->dweights);
    job->added += count;
}

/* Thread 0 gets the first slices of a wave, in order. So it adds each to the total at once, while
 * it is in cache, and needs only one gradient. */
static void run_slice(void *context, int item, int thread) {
    Job *job = context;
    Worker *worker = &job->stepper->workers[thread];
    Pass *pass = &worker->pass;
    Slice *slice = job->backward ? &job->stepper->slices[thread ? item : 0] : NULL;
    if (slice) slice_begin(slice, pass);

    int64_t index = job->first_slice + item, n_rows = job->rows.n_rows;
    int first = (int)(n_rows * index / job->n_slices),
        end = (int)(n_rows * (index + 1) / job->n_slices);
    BatchLoss total = {0};
    for (int row = first; row < end; row++) {
        job->rows.fill(job->rows.context, row, &worker->sequence);
        while (!chunk_add(&pass->chunk, pass->plan, &worker->sequence, row))
            run_chunk(job, pass, slice, &total);
    }
    run_chunk(job, pass, slice, &total);
    if (slice) slice_end(slice, pass);
    job->totals[index] = total;
    if (slice && thread == 0) add_slices(job, NULL, slice, 1);
}

static void prepare(Stepper *s, const float *weights) {
    pack_weights(s->packer, s->pool, weights, &s->weights);
    tables_forward(&s->plan, s->pool, &s->weights, s->table_scratch);
}

static BatchLoss sum_totals(const Job *job) {
    BatchLoss sum = {0};
    for (int slice = 0; slice < job->n_slices; slice++) {
        sum.loss += job->totals[slice].loss;
        sum.scored += job->totals[slice].scored;
    }
    return sum;
}

BatchLoss stepper_gradient(Stepper *stepper, const float *weights, Rows batch, float *gradient) {
    Job job = {stepper, batch, .n_slices = stepper->plan.n_slices, .backward = true};
    prepare(stepper, weights);
    for (; job.added < job.n_slices; job.first_slice = job.added) {
        int wave = min_int(stepper->wave, job.n_slices - job.first_slice);
        pool_split(stepper->pool, wave, run_slice, &job);
        int done = job.added - job.first_slice;
        add_slices(&job, stepper->pool, stepper->slices + done, wave - done);
    }
    tables_backward(&stepper->plan, stepper->pool, &stepper->weights, &stepper->dweights);
    BatchLoss total = sum_totals(&job);
    float scale = total.scored ? (float)(1 / (double)total.scored) : 0;
    unpack_gradient(stepper->packer, stepper->pool, weights, &stepper->dweights, scale, gradient);
    return total;
}

BatchLoss stepper_evaluate(Stepper *stepper, const float *weights, Rows rows, float *losses,
                           int32_t *predictions) {
    Job job = {stepper, rows, .n_slices = min_int(MAX_SLICES, rows.n_rows), .losses = losses,
               .predictions = predictions};
    prepare(stepper, weights);
    pool_run(stepper->pool, job.n_slices, run_slice, &job);
    return sum_totals(&job);
}
