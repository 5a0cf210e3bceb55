#include "train/llc/survey.h"

#include <math.h>

#include "train/llc/site.h"
#include "train/llc/terrain.h"

/* ---- Settings ---- */

enum { TRIAL_PLACES = 5, MOST_PULL = 1 << 16, MOST_STIFFENING = 16 };
static const double MOST_RISE = 0.25; /* in nats: beyond it a chain is no longer local */

/* Of one item of the pool's work. */
typedef struct {
    bool failed;
    Error error;
} Outcome;

static bool all_succeeded(const Outcome *outcomes, size_t count, Error *err) {
    for (size_t i = 0; i < count; i++) {
        if (outcomes[i].failed) *err = outcomes[i].error;
        if (outcomes[i].failed) return false;
    }
    return true;
}

typedef struct {
    const Survey *survey;
    Terrain *terrains;
    Outcome *outcomes;
    atomic_size_t n_results;
} Scouting;

/* Steps that a visit was to take and did not are done too. */
static void count_the_rest(const Visit *visit, int64_t planned) {
    odometer_add(visit->site->odometer, planned - visit->gradients);
}

static int64_t steps_of(const Sampling *sampling) {
    return (int64_t)sampling->burn_in + sampling->draws;
}

static int heads_to_measure(const Survey *survey, const ModelSpec *spec) {
    return survey->by_head ? spec->n_layers * spec->n_heads : 0;
}

/* The multiply-adds of a forward pass. A token also has a fixed cost, for being drawn. */
static double forward_cost(const ModelSpec *spec) {
    double D = spec->d_model, HE = spec->n_heads * spec->d_head, T = spec->n_ctx;
    return T * (spec->n_layers * (4 * D + T) * HE + D * spec->d_vocab_out + 256);
}

/* The settings suit the whole model whatever is to move, so that its parts compare with it. */
static bool scout(Arena *arena, Scouting *job, int place, Error *err) {
    const Survey *survey = job->survey;
    const char *path = survey->places[place].path;
    Terrain *terrain = &job->terrains[place];
    Site site;
    Visit visit;
    if (!site_open(arena, path, survey->class_name, survey->odometer, &site, err)) return false;
    const ModelSpec *spec = &site.checkpoint.layout.spec;
    int rows = (SURVEY_TOKENS + spec->n_ctx - 1) / spec->n_ctx;
    if (!visit_open(arena, &site, survey->tensors, rows, 0, NULL, &visit, err) ||
        !visit_open(arena, &site, "", rows, 0, NULL, &visit, err) ||
        !terrain_survey(&visit.land, rows, terrain, err))
        return false;
    count_the_rest(&visit, TERRAIN_GRADIENTS);
    job->n_results += 1 + (size_t)heads_to_measure(survey, spec);
    terrain->targets = (double)visit.targets / (double)visit.gradients / rows;
    terrain->length = spec->n_ctx;
    terrain->cost = forward_cost(spec);
    if (visit.targets == 0)
        return bad_input(err, "%s: its training rows have no target%s", path,
                         survey->class_name ? " in that class" : "");
    return isfinite(terrain->curvature) ||
           bad_input(err, "%s: the gradient of its loss is not finite", path);
}

static void scout_place(void *context, int item, int thread) {
    (void)thread;
    Scouting *job = context;
    Outcome *outcome = &job->outcomes[item];
    Arena scratch = {0};
    outcome->failed = !scout(&scratch, job, item, &outcome->error);
    arena_free(&scratch);
}

typedef struct {
    bool suits;       /* it levelled off close to its start */
    double curvature; /* where it ended */
} Trial;

/* One chain of half the length. `left` trials are still needed, if this one and the others pass. */
static bool run_trial(Arena *arena, const Survey *survey, const char *path, Sampling sampling,
                      size_t left, Trial *trial, Error *err) {
    Site site;
    Visit visit;
    Chain chain;
    sampling.burn_in /= 2;
    sampling.draws = (sampling.draws + CHAIN_BLOCKS) / 2;
    int64_t steps = steps_of(&sampling) + TERRAIN_GRADIENTS;
    survey->odometer->total = survey->odometer->done + (int64_t)left * steps;
    if (!site_open(arena, path, survey->class_name, survey->odometer, &site, err) ||
        !visit_open(arena, &site, "", sampling.batch_size, 0, survey->pool, &visit, err))
        return false;
    float *end = arena_new(arena, float, visit.land.n_params);
    if (!arena_ok(arena, err) || !chain_run(&visit.land, &sampling, 0, &chain, end, err))
        return false;
    LlcEstimate estimate = estimate_from(&chain, 1, visit.n_weights);
    trial->suits = !is_doubted(&estimate) && estimate.llc <= MOST_RISE * sampling.nbeta;
    Terrain there;
    visit.land.centre = end;
    if (!terrain_survey(&visit.land, sampling.batch_size, &there, err)) return false;
    count_the_rest(&visit, steps);
    trial->curvature = there.curvature;
    return true;
}

/* Finds the weakest localization that passes a trial at a few places, from the last to the first.
 * As weights wander the loss can grow stiffer, so the step size must suit where trials end too. */
static bool settle(Survey *survey, Terrain terrain, Error *err) {
    Sampling given = survey->sampling;
    size_t n = survey->n_places, places = n < TRIAL_PLACES ? n : TRIAL_PLACES;
    double pull = 1, stiffest = MOST_STIFFENING * terrain.curvature;
    if (given.localization >= 0 && given.step_size >= 0) places = 0;
    for (size_t i = 0; i < places && pull < MOST_PULL;) {
        const char *path = survey->places[n - 1 - (i ? i * (n - 1) / (places - 1) : 0)].path;
        Arena scratch = {0};
        Trial trial;
        bool ok = run_trial(&scratch, survey, path, sampling_choose(&terrain, given, pull),
                            places - i, &trial, err);
        arena_free(&scratch);
        if (!ok) return false;
        if (trial.suits || given.localization >= 0) {
            terrain.curvature = fmin(stiffest, fmax(terrain.curvature, trial.curvature));
            i++;
        } else {
            pull *= 4;
        }
    }
    survey->sampling = sampling_choose(&terrain, given, pull);
    return true;
}

static bool prepare(Arena *arena, Survey *survey, Error *err) {
    Scouting job = {survey, arena_new(arena, Terrain, survey->n_places),
                    .outcomes = arena_new(arena, Outcome, survey->n_places)};
    if (!arena_ok(arena, err)) return false;
    survey->odometer->total = (int64_t)survey->n_places * TERRAIN_GRADIENTS;
    pool_run(survey->pool, (int)survey->n_places, scout_place, &job);
    if (!all_succeeded(job.outcomes, survey->n_places, err)) return false;
    survey->n_planned = job.n_results;
    return settle(survey, terrain_hardest(job.terrains, survey->n_places), err);
}

bool survey_prepare(Survey *survey, Error *err) {
    Arena scratch = {0};
    bool ok = prepare(&scratch, survey, err);
    arena_free(&scratch);
    return ok;
}

/* ---- Chains ---- */

/* As many places as keep the threads busy. Item i is chain i % chains of result i / chains. */
typedef struct {
    const Survey *survey;
    Measurement *results;
    size_t n_results;
    const Site *sites; /* [places from first_place] */
    size_t first_place, n_places;
    Outcome *outcomes;
} Wave;

static void run_chain(void *context, int item, int thread) {
    (void)thread;
    const Wave *wave = context;
    const Survey *survey = wave->survey;
    const Sampling *sampling = &survey->sampling;
    Measurement *result = &wave->results[item / sampling->chains];
    const Site *site = &wave->sites[result->place - survey->places - (ptrdiff_t)wave->first_place];
    int chain = item % sampling->chains;
    Random random = random_stream(survey->seed, RANDOM_LANGEVIN, 3, (uint64_t)chain);
    uint64_t seed = random_bits(&random);
    Outcome *outcome = &wave->outcomes[item];
    Arena scratch = {0};
    Visit visit;
    outcome->failed =
        !visit_open(&scratch, site, result->tensors, sampling->batch_size, seed, NULL, &visit,
                    &outcome->error) ||
        !chain_run(&visit.land, sampling, seed, &result->chains[chain], NULL, &outcome->error);
    if (chain == 0) result->n_weights = visit.n_weights;
    count_the_rest(&visit, steps_of(sampling));
    arena_free(&scratch);
}

static void add_result(Arena *arena, Survey *survey, Measurement result) {
    result.chains = arena_new(arena, Chain, (size_t)survey->sampling.chains);
    Measurement *results =
        arena_grow(arena, survey->results, survey->n_results, &survey->capacity, sizeof result);
    if (!results) return;
    results[survey->n_results++] = result;
    survey->results = results;
}

static void add_results(Arena *arena, Survey *survey, const Place *place, const Site *site) {
    const ModelSpec *spec = &site->checkpoint.layout.spec;
    Measurement result = {place, site->checkpoint.labels.step, .tensors = survey->tensors};
    add_result(arena, survey, result);
    for (int h = 0; h < heads_to_measure(survey, spec); h++) {
        result.tensors = arena_format(arena, "L%dH%d", h / spec->n_heads, h % spec->n_heads);
        add_result(arena, survey, result);
    }
}

static bool keep(Arena *scratch, const Wave *wave, const Place *place, Error *err) {
    const Survey *survey = wave->survey;
    Coefficients kept = {arena_new(scratch, Coefficient, wave->n_results), 0};
    if (!arena_ok(scratch, err)) return false;
    for (const Measurement *m = wave->results; m < wave->results + wave->n_results; m++) {
        if (m->place == place)
            kept.items[kept.count++] = (Coefficient){
                m->step,         m->tensors,        survey->class_name ? survey->class_name : "",
                m->estimate.llc, m->estimate.error, is_doubted(&m->estimate),
                survey->sampling};
    }
    return !place->folder || coefficients_add(place->folder, kept, err);
}

static bool run_wave(Arena *arena, Arena *scratch, Survey *survey, Wave *wave, Error *err) {
    size_t first = survey->n_results, chains = (size_t)survey->sampling.chains;
    const Place *places = survey->places + wave->first_place;
    Site *sites = arena_new(scratch, Site, wave->n_places);
    if (!arena_ok(scratch, err)) return false;
    for (size_t p = 0; p < wave->n_places; p++) {
        if (!site_open(scratch, places[p].path, survey->class_name, survey->odometer, &sites[p],
                       err))
            return false;
        add_results(arena, survey, &places[p], &sites[p]);
    }
    wave->sites = sites;
    wave->results = survey->results + first;
    wave->n_results = survey->n_results - first;
    wave->outcomes = arena_new(scratch, Outcome, wave->n_results * chains);
    if (!arena_ok(arena, err) || !arena_ok(scratch, err)) return false;
    pool_run(survey->pool, (int)(wave->n_results * chains), run_chain, wave);
    if (!all_succeeded(wave->outcomes, wave->n_results * chains, err)) return false;
    for (Measurement *m = wave->results; m < wave->results + wave->n_results; m++)
        m->estimate = estimate_from(m->chains, (int)chains, m->n_weights);
    for (size_t p = 0; p < wave->n_places; p++)
        if (!keep(scratch, wave, &places[p], err)) return false;
    return true;
}

bool survey_run(Arena *arena, Survey *survey, Error *err) {
    int chains = survey->sampling.chains;
    size_t at_once = (size_t)((pool_threads(survey->pool) + chains - 1) / chains);
    double steps = (double)survey->n_planned * chains * (double)steps_of(&survey->sampling);
    survey->odometer->total = (int64_t)fmin(steps, 0x1p62);
    bool ok = true;
    for (size_t first = 0; ok && first < survey->n_places; first += at_once) {
        Arena scratch = {0};
        size_t left = survey->n_places - first;
        Wave wave = {survey, .first_place = first, .n_places = left < at_once ? left : at_once};
        ok = run_wave(arena, &scratch, survey, &wave, err);
        arena_free(&scratch);
    }
    return ok;
}
