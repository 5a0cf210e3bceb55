#include "analyze/measure/patching.h"

#include <math.h>

#include "analyze/linalg/matrix.h"
#include "analyze/model/graph.h"

/* Below this gap between the two inputs' measures, a share of it is rounding noise. */
static const double LEAST_GAP = 1e-9;

typedef struct {
    Cache cache;
    bool *cut, *is_known;
    double **stand_ins, *mixed;
} Scratch;

typedef struct {
    const Model *model;
    const InputPair *pair;
    Site *sites;
    Cache host, donor;
    void **scratch; /* one per thread */
} Job;

static void *new_scratch(Arena *arena, const void *context) {
    const Job *job = context;
    const Model *model = job->model;
    Scratch scratch = {.cut = arena_new(arena, bool, edge_set_size(model)),
                       .is_known = arena_new(arena, bool, (size_t)model->total_heads),
                       .stand_ins = arena_new(arena, double *, (size_t)count_writers(model)),
                       .mixed = matrix_new(arena, job->pair->length, model->spec.d_model).data};
    cache_create(arena, model, job->pair->length, &scratch.cache);
    return arena_copy(arena, &scratch, sizeof scratch);
}

static double measure(const Job *job, const Cache *run) {
    int n_outputs = job->model->spec.d_vocab_out;
    const double *logits = run->logits + (size_t)job->pair->position * (size_t)n_outputs;
    return job->pair->versus < 0 ? cross_entropy(logits, n_outputs, job->pair->target)
                                 : logits[job->pair->target] - logits[job->pair->versus];
}

static void patch_site(void *context, int item, int thread) {
    const Job *job = context;
    const Model *model = job->model;
    Site *site = &job->sites[item];
    Scratch *scratch = job->scratch[thread];
    int length = job->host.length, d_model = model->spec.d_model;

    /* Nothing upstream of the writer changes, so elsewhere its live output is the host's. */
    Matrix64 mixed = matrix_of(scratch->mixed, length, d_model);
    Matrix64 donated = matrix_of(job->donor.writes[site->writer], length, d_model);
    int first = site->position == EVERY ? 0 : site->position,
        count = site->position == EVERY ? length : 1;
    matrix_copy(mixed, matrix_of(job->host.writes[site->writer], length, d_model));
    matrix_copy(matrix_rows(mixed, first, count), matrix_rows(donated, first, count));
    scratch->stand_ins[site->writer] = mixed.data;

    for (size_t i = 0; i < edge_set_size(model); i++) scratch->cut[i] = false;
    if (site->reader == EVERY)
        edge_set_add_writer(model, scratch->cut, site->writer);
    else
        scratch->cut[edge_place(model, (Edge){site->writer, site->reader})] = true;
    find_untouched_heads(model, NULL, scratch->cut, scratch->is_known);
    Intervention change = {.cut = scratch->cut,
                           .stand_ins = scratch->stand_ins,
                           .known = &job->host,
                           .is_known = scratch->is_known};
    forward(model, job->pair->host, length, &change, &scratch->cache);
    site->measure = measure(job, &scratch->cache);
}

/* The two inputs have the same positions, and the same activations before they first differ, unless
 * the model sees the future. */
static bool list_sites(Arena *arena, const Model *model, const InputPair *pair, Patching *result,
                       Error *err) {
    int n_edges, n_writers = count_writers(model), length = pair->length, first_difference = 0;
    while (!model_sees_future(model) &&
           pair->host[first_difference] == pair->donor[first_difference])
        first_difference++;
    const Edge *edges = graph_edges(arena, model, &n_edges);
    size_t room = (size_t)n_writers * ((size_t)length + 1) + (size_t)n_edges;
    Site *sites = result->sites = arena_new(arena, Site, room > INT32_MAX ? SIZE_MAX : room);
    if (!arena_ok(arena, err)) return false;
    size_t n = 0;
    for (int w = 0; w < n_writers; w++)
        if (w != WRITER_POSITIONS) sites[n++] = (Site){w, EVERY, EVERY, 0};
    result->n_writers = n;
    for (size_t w = 0; w < result->n_writers; w++)
        for (int i = first_difference; i < length; i++)
            sites[n++] = (Site){sites[w].writer, EVERY, i, 0};
    result->n_placed = n - result->n_writers;
    for (int e = 0; e < n_edges; e++)
        if (edges[e].writer != WRITER_POSITIONS)
            sites[n++] = (Site){edges[e].writer, edges[e].reader, EVERY, 0};
    result->n_sites = n;
    return true;
}

bool patching_measure(Arena *arena, const Subject *subject, const InputPair *pair, Patching *result,
                      Error *err) {
    Job job = {.model = &subject->model, .pair = pair};
    job.scratch = scratch_for_threads(arena, subject->pool, new_scratch, &job, err);
    if (!job.scratch) return false;
    cache_create(arena, job.model, pair->length, &job.host);
    cache_create(arena, job.model, pair->length, &job.donor);
    if (!list_sites(arena, job.model, pair, result, err)) return false;
    forward(job.model, pair->host, pair->length, NULL, &job.host);
    forward(job.model, pair->donor, pair->length, NULL, &job.donor);
    result->host = measure(&job, &job.host);
    result->donor = measure(&job, &job.donor);
    job.sites = result->sites;
    pool_run(subject->pool, (int)result->n_sites, patch_site, &job);
    return true;
}

double patching_effect(const Patching *patching, double measure) {
    double gap = patching->donor - patching->host;
    return fabs(gap) < LEAST_GAP ? NAN : (measure - patching->host) / gap + 0.0;
}
