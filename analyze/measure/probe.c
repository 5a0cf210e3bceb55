#include "analyze/measure/probe.h"

#include <math.h>

#include "common/base/machine.h"

enum { CHUNK_POSITIONS = 2048, LEAST_CHUNK_ROWS = 8 };

typedef struct {
    const Subject *subject;
    const ProbeTarget *target;
    Sites sites;
    size_t length; /* of the longest row */
    int widest;    /* site */
    Probe *probes;

    /* While fitting: threads run a chunk of rows, and then each takes a site through it in order.
     */
    LeastSquares *problems; /* [sites.count] */
    double **chunk;         /* [sites.count][rows, length, width] */
    double **outputs;       /* [sites.count][2 n_outputs] */
    size_t first_row, n_rows;

    double *mean; /* [n_outputs]: over the positions tested */
} Job;

typedef struct {
    Cache cache;
    double *activations, *read, *outputs;
} Scratch;

static void *new_scratch(Arena *arena, const void *context) {
    const Job *job = context;
    int length = (int)job->length, both = 2 * job->target->n_outputs;
    Scratch scratch = {.activations = matrix_new(arena, length, job->widest).data,
                       .read = matrix_new(arena, length, both).data,
                       .outputs = matrix_new(arena, 1, both).data};
    cache_create_lean(arena, &job->subject->model, length, KEEP_WRITES, &scratch.cache);
    return arena_copy(arena, &scratch, sizeof scratch);
}

/* Runs the model, if the row is in that half. */
static bool run_row(const Job *job, const Visit *visit, size_t row, bool test) {
    const Sequence *sequence = &visit->row->sequence;
    if (job->target->is_test[row] != test) return false;
    Scratch *scratch = visit->scratch;
    forward(&job->subject->model, sequence->tokens, sequence->length, NULL, &scratch->cache);
    return true;
}

static RowLoop loop_of(Job *job, void (*visit)(void *, const Visit *), void *sums, size_t size) {
    return (RowLoop){visit,
                     job,
                     sums,
                     size,
                     .described = job->sites.items[job->sites.count - 1].kind == SITE_OPTIMAL,
                     .rows_only = true,
                     .new_scratch = new_scratch};
}

/* The feature's outputs at a place, and after them the control's. */
static void both_outputs(const ProbeTarget *target, size_t place, double *outputs) {
    target_outputs(target, place, outputs);
    target_outputs(target, target->shuffled[place], outputs + target->n_outputs);
}

/* ---- Fitting ---- */

static void keep_row(void *context, const Visit *visit) {
    const Job *job = context;
    const Scratch *scratch = visit->scratch;
    size_t row = (size_t)visit->index;
    if (!run_row(job, visit, job->first_row + row, false)) return;
    for (size_t s = 0; s < job->sites.count; s++) {
        const Site *site = &job->sites.items[s];
        site_read(&job->subject->model, site, &visit->row->sequence, &scratch->cache,
                  job->chunk[s] + row * job->length * (size_t)site->width);
    }
}

static void add_chunk(void *context, int site, int thread) {
    (void)thread;
    const Job *job = context;
    size_t width = (size_t)job->sites.items[site].width;
    for (size_t i = 0; i < job->n_rows * job->length; i++) {
        size_t place = job->first_row * job->length + i;
        if (job->target->is_test[place / job->length] || !target_is_defined(job->target, place))
            continue;
        both_outputs(job->target, place, job->outputs[site]);
        least_squares_add(&job->problems[site], job->chunk[site] + i * width, job->outputs[site]);
    }
}

/* Also run on a dry arena, to count the memory. */
static void make_room(Arena *arena, Job *job, size_t chunk_rows) {
    int both = 2 * job->target->n_outputs;
    job->problems = arena_new(arena, LeastSquares, job->sites.count);
    job->chunk = arena_new(arena, double *, job->sites.count);
    job->outputs = arena_new(arena, double *, job->sites.count);
    for (size_t s = 0; s < job->sites.count; s++) {
        int width = job->sites.items[s].width;
        LeastSquares problem = least_squares_new(arena, width, both);
        double *chunk = arena_new(arena, double, chunk_rows * job->length * (size_t)width);
        double *outputs = arena_new(arena, double, (size_t)both);
        if (arena->failed) continue;
        job->problems[s] = problem;
        job->chunk[s] = chunk;
        job->outputs[s] = outputs;
    }
}

static bool fit(Arena *arena, Job *job, Error *err) {
    const Subject *subject = job->subject;
    size_t total = (size_t)subject->data.n_rows;
    size_t chunk_rows = CHUNK_POSITIONS / job->length + LEAST_CHUNK_ROWS;
    Arena dry = arena_dry_run();
    make_room(&dry, job, chunk_rows);
    if (!machine_fits(dry.asked, "probing this many places", err)) return false;
    make_room(arena, job, chunk_rows);
    if (!arena_ok(arena, err)) return false;
    Subject unwatched = *subject;
    unwatched.watcher = (Watcher){0};
    double nothing;
    RowLoop loop = loop_of(job, keep_row, &nothing, sizeof nothing);
    for (job->first_row = 0; job->first_row < total; job->first_row += job->n_rows) {
        watcher_tell(subject->watcher, "row", (int64_t)job->first_row, (int64_t)total);
        job->n_rows = total - job->first_row < chunk_rows ? total - job->first_row : chunk_rows;
        Data rows = data_slice(&subject->data, (int64_t)job->first_row, (int64_t)job->n_rows);
        if (!for_each_row(&unwatched, &rows, &loop, err)) return false;
        pool_run(subject->pool, (int)job->sites.count, add_chunk, job);
    }
    watcher_tell(subject->watcher, "row", (int64_t)total, (int64_t)total);
    for (size_t s = 0; s < job->sites.count; s++) {
        if (!isfinite(matrix_norm(job->problems[s].work)))
            return bad_input(err,
                             "the activations at %s overflow: the model's weights are too large",
                             job->sites.items[s].name);
        if (!least_squares_solve(arena, &job->problems[s], &job->probes[s].fit, err)) return false;
    }
    return true;
}

/* ---- Testing ---- */

void probe_read(const Probe *probe, const double *activations, int length, double *read) {
    Matrix64 weights = probe->fit.weights, to = matrix_of(read, length, weights.cols);
    matrix_copy(to, probe->fit.bias);
    multiply_add(to, matrix_of(activations, length, weights.rows), weights);
}

/* Either score is 1 - (the sum of the misses) / (the sum of what was at stake). */
typedef struct {
    Tally misses, control_misses, gain;
} Tallies;

typedef struct {
    double miss, stake;
} Outcome;

static void add_outcome(const Job *job, const double *read, const double *truth, Outcome *sum) {
    int n = job->target->n_outputs;
    if (job->target->feature.is_category) {
        sum->miss += truth[arg_max(read, n)] == 0;
        sum->stake += 1;
        return;
    }
    for (int k = 0; k < n; k++) {
        sum->miss += (truth[k] - read[k]) * (truth[k] - read[k]);
        sum->stake += (truth[k] - job->mean[k]) * (truth[k] - job->mean[k]);
    }
}

static void test_row(void *context, const Visit *visit) {
    const Job *job = context;
    const Scratch *scratch = visit->scratch;
    const Sequence *row = &visit->row->sequence;
    size_t n = (size_t)job->target->n_outputs;
    if (!run_row(job, visit, (size_t)visit->index, true)) return;
    for (size_t s = 0; s < job->sites.count; s++) {
        site_read(&job->subject->model, &job->sites.items[s], row, &scratch->cache,
                  scratch->activations);
        probe_read(&job->probes[s], scratch->activations, row->length, scratch->read);
        Outcome real = {0}, control = {0};
        for (size_t i = 0; i < (size_t)row->length; i++) {
            size_t place = (size_t)visit->index * job->length + i;
            if (!target_is_defined(job->target, place)) continue;
            both_outputs(job->target, place, scratch->outputs);
            add_outcome(job, scratch->read + 2 * n * i, scratch->outputs, &real);
            add_outcome(job, scratch->read + 2 * n * i + n, scratch->outputs + n, &control);
            /* A tally passes over a row with nothing at stake, which may still have missed. */
            real.stake = fmax(real.stake, 1e-300);
            control.stake = fmax(control.stake, 1e-300);
        }
        Tallies *tallies = (Tallies *)visit->sums + s;
        tally_add(&tallies->misses, real.miss, real.stake);
        tally_add(&tallies->control_misses, control.miss, control.stake);
        tally_add(&tallies->gain, control.miss - real.miss, real.stake);
    }
}

static Estimate score_of(const Tally *misses) {
    return (Estimate){1 - tally_mean(misses), tally_error(misses), misses->rows};
}

static bool test(Arena *arena, Job *job, Error *err) {
    const ProbeTarget *target = job->target;
    const Data *data = &job->subject->data;
    size_t width = (size_t)target->feature.width;
    Tallies *tallies = arena_new(arena, Tallies, job->sites.count);
    job->mean = arena_new(arena, double, width);
    if (!arena_ok(arena, err)) return false;
    for (size_t place = 0; place < (size_t)data->n_rows * job->length; place++)
        if (target->is_test[place / job->length] && target_is_defined(target, place))
            for (size_t k = 0; k < width; k++)
                job->mean[k] += target->values[place * width + k] / (double)target->n_test;
    RowLoop loop = loop_of(job, test_row, tallies, job->sites.count * sizeof *tallies);
    if (!for_each_row(job->subject, data, &loop, err)) return false;
    for (size_t s = 0; s < job->sites.count; s++) {
        job->probes[s].score = score_of(&tallies[s].misses);
        job->probes[s].control = score_of(&tallies[s].control_misses);
        job->probes[s].gain = tally_estimate(&tallies[s].gain);
    }
    return true;
}

Judgement probe_judge(const Probe *probe, int64_t n_rows) {
    return judge_both(judge_above_among(probe->gain, PROBE_GAIN, (double)n_rows),
                      judge_above_among(probe->score, PROBE_GAIN, (double)n_rows));
}

bool probes_measure(Arena *arena, const Subject *subject, const ProbeTarget *target, Sites sites,
                    Probe *probes, Error *err) {
    Job job = {subject, target, sites, (size_t)subject->data.max_length, .probes = probes};
    for (size_t s = 0; s < sites.count; s++)
        if (sites.items[s].width > job.widest) job.widest = sites.items[s].width;
    return fit(arena, &job, err) && test(arena, &job, err);
}
