#include "analyze/measure/patching.h"

#include <math.h>
#include <stdatomic.h>

#include "analyze/linalg/matrix.h"
#include "analyze/model/graph.h"

/* Below this gap between the two inputs' measures, a share of it is rounding noise. */
static const double LEAST_GAP = 1e-9;

typedef struct {
    Cache cache;
    Readout readout, clean;
    bool *cut, *is_known;
    double **stand_ins, *mixed;
} Scratch;

typedef struct PatchJob {
    Patching *patching;
    Pool *pool;
    void **scratch; /* one per thread */
    Watcher watcher;
    int64_t n_pairs;
    atomic_llong sites_done; /* over all the pairs */
    int max_length;
    Cache clean, corrupt;
    const InputPair *pair;
    int first_difference;
    double unpatched, gap,
        scored; /* of this pair: the host's value, the donor's less that, and its targets */
} Job;

static void *new_scratch(Arena *arena, const void *context) {
    const Job *job = context;
    const Model *model = job->patching->model;
    Scratch scratch = {.cut = arena_new(arena, bool, edge_set_size(model)),
                       .is_known = arena_new(arena, bool, (size_t)model->total_heads),
                       .stand_ins = arena_new(arena, double *, (size_t)count_writers(model)),
                       .mixed = matrix_new(arena, job->max_length, model->spec.d_model).data};
    cache_create_lean(arena, model, job->max_length, KEEP_WRITES, &scratch.cache);
    scratch.readout = readout_new(arena, model, job->max_length);
    scratch.clean = readout_new(arena, model, job->max_length);
    return arena_copy(arena, &scratch, sizeof scratch);
}

/* The sum over the scored positions. */
static double measure(const Job *job, const Cache *run, Scratch *scratch) {
    const InputPair *pair = job->pair;
    int n = job->patching->model->spec.d_vocab_out;
    double sum = 0;
    readout_begin(&scratch->readout, run->final, pair->targets, pair->length);
    for (int i = 0; i < pair->length; i++) {
        if (pair->targets[i] == UNSCORED) continue;
        Criterion criterion = job->patching->criterion;
        if (!criterion.has_rival && pair->rivals && pair->rivals[i] != UNSCORED &&
            pair->rivals[i] != pair->targets[i])
            criterion = (Criterion){criterion.kind, true, pair->rivals[i]};
        const double *logits = readout_at(&scratch->readout, i);
        const double *clean =
            criterion_reads_intact(criterion) ? readout_at(&scratch->clean, i) : NULL;
        sum += criterion_value(criterion,
                               criterion_cost(criterion, logits, clean, n, pair->targets[i]));
    }
    return sum;
}

static double patch(const Job *job, const Site *site, Scratch *scratch) {
    const Model *model = job->patching->model;
    bool reverse = job->patching->reverse;
    const Cache *host = reverse ? &job->clean : &job->corrupt,
                *donor = reverse ? &job->corrupt : &job->clean;
    int length = host->length, d_model = model->spec.d_model;

    /* Nothing upstream of the writer changes, so elsewhere its live output is the host's. */
    Matrix64 mixed = matrix_of(scratch->mixed, length, d_model);
    Matrix64 donated = matrix_of(donor->writes[site->writer], length, d_model);
    int first = site->position == EVERY ? 0 : site->position,
        count = site->position == EVERY ? length : 1;
    matrix_copy(mixed, matrix_of(host->writes[site->writer], length, d_model));
    matrix_copy(matrix_rows(mixed, first, count), matrix_rows(donated, first, count));
    scratch->stand_ins[site->writer] = mixed.data;

    for (size_t i = 0; i < edge_set_size(model); i++) scratch->cut[i] = false;
    if (site->reader == EVERY)
        edge_set_add_writer(model, scratch->cut, site->writer);
    else
        scratch->cut[edge_place(model, (Edge){site->writer, site->reader})] = true;
    find_untouched_heads(model, NULL, scratch->cut, scratch->is_known, NULL);
    Intervention change = {.cut = scratch->cut,
                           .stand_ins = scratch->stand_ins,
                           .known = host,
                           .is_known = scratch->is_known,
                           .only_final = true};
    forward(model, reverse ? job->pair->clean : job->pair->corrupt, length, &change,
            &scratch->cache);
    return measure(job, &scratch->cache, scratch);
}

/* The two runs are the same before the inputs first differ, unless the model sees the future. And
 * what the last layer writes is read only where it is scored. */
static bool can_matter(const Job *job, const Site *site) {
    const Model *model = job->patching->model;
    if (site->position == EVERY) return true;
    if (site->position < job->first_difference || site->position >= job->pair->length) return false;
    bool is_last =
        site->writer >= count_writers(model) - model->spec.n_heads && site->writer >= WRITER_HEADS;
    return !is_last || job->pair->targets[site->position] != UNSCORED;
}

static void tell_progress(const Job *job, int64_t done) {
    watcher_tell(job->watcher, "patch", done, job->n_pairs * (int64_t)job->patching->n_sites);
}

static void patch_site(void *context, int item, int thread) {
    Job *job = context;
    Site *site = &job->patching->sites[item];
    double value = can_matter(job, site) ? patch(job, site, job->scratch[thread]) : job->unpatched;
    tally_add(&site->value, value, job->scored);
    tally_add_ratio(&site->effect, value - job->unpatched, job->gap);
    int64_t done = ++job->sites_done;
    if (thread == 0) tell_progress(job, done);
}

static bool list_sites(Arena *arena, int first, int length, Patching *patching, Error *err) {
    int n_edges, n_writers = count_writers(patching->model);
    const Edge *edges = graph_edges(arena, patching->model, &n_edges);
    size_t room = (size_t)n_writers * ((size_t)length + 1) + (size_t)n_edges, n = 0;
    Site *sites = patching->sites = arena_new(arena, Site, room > INT32_MAX ? SIZE_MAX : room);
    if (!arena_ok(arena, err)) return false;
    for (int w = 0; w < n_writers; w++)
        if (w != WRITER_POSITIONS) sites[n++] = (Site){w, EVERY, .position = EVERY};
    patching->n_writers = n;
    for (size_t w = 0; w < patching->n_writers; w++)
        for (int i = first; i < length; i++)
            sites[n++] = (Site){sites[w].writer, EVERY, .position = i};
    patching->n_placed = n - patching->n_writers;
    for (int e = 0; e < n_edges; e++)
        if (edges[e].writer != WRITER_POSITIONS)
            sites[n++] = (Site){edges[e].writer, edges[e].reader, .position = EVERY};
    patching->n_sites = n;
    return true;
}

bool patching_begin(Arena *arena, const Subject *subject, int64_t n_pairs, int first, int length,
                    Patching *patching, Error *err) {
    Job *job = patching->job = arena_new(arena, Job, 1);
    if (!arena_ok(arena, err)) return false;
    patching->model = &subject->model;
    *job = (Job){patching, subject->pool, .watcher = subject->watcher, .n_pairs = n_pairs,
                 .max_length = length};
    job->scratch = scratch_for_threads(arena, subject->pool, new_scratch, job, err);
    if (!job->scratch) return false;
    cache_create_lean(arena, patching->model, length, KEEP_WRITES, &job->clean);
    cache_create_lean(arena, patching->model, length, KEEP_WRITES, &job->corrupt);
    return list_sites(arena, model_sees_future(&subject->model) ? 0 : first, length, patching, err);
}

void patching_add(Patching *patching, const InputPair *pair) {
    Job *job = patching->job;
    job->pair = pair;
    job->scored = job->first_difference = 0;
    for (int i = 0; i < pair->length; i++) {
        job->scored += pair->targets[i] != UNSCORED;
        job->first_difference += job->first_difference == i && pair->clean[i] == pair->corrupt[i];
    }
    if (model_sees_future(patching->model)) job->first_difference = 0;
    if (job->scored == 0) job->sites_done += (int64_t)patching->n_sites;
    tell_progress(job, job->sites_done);
    if (job->scored == 0) return;
    forward(patching->model, pair->clean, pair->length, NULL, &job->clean);
    forward(patching->model, pair->corrupt, pair->length, NULL, &job->corrupt);
    for (int t = 0; t < pool_threads(job->pool); t++)
        readout_begin(&((Scratch *)job->scratch[t])->clean, job->clean.final, pair->targets,
                      pair->length);
    double clean = measure(job, &job->clean, job->scratch[0]);
    double corrupt = measure(job, &job->corrupt, job->scratch[0]);
    tally_add(&patching->clean, clean, job->scored);
    tally_add(&patching->corrupt, corrupt, job->scored);
    job->unpatched = patching->reverse ? clean : corrupt;
    job->gap = (patching->reverse ? corrupt : clean) - job->unpatched;
    pool_run(job->pool, (int)patching->n_sites, patch_site, job);
    tell_progress(job, job->sites_done);
}

Estimate patching_effect(const Site *site) {
    const Tally *ratio = &site->effect;
    if (fabs(ratio->count) < LEAST_GAP) return (Estimate){NAN, NAN, ratio->rows};
    return (Estimate){ratio->sum / ratio->count + 0.0, tally_error(ratio), ratio->rows};
}
