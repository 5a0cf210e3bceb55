#include "train/command/bench.h"

#include <stdlib.h>

#include "common/base/machine.h"
#include "common/base/words.h"
#include "common/cli/flags.h"
#include "common/cli/terminal.h"
#include "common/format/json.h"
#include "train/run/setup.h"
#include "train/step/plan.h"

enum { WARM_UP_STEPS = 2, LEAST_STEPS = 5, MOST_STEPS = 1 << 17, BURNS = 21, BURN_ROUNDS = 200000 };

typedef struct {
    StringList overrides;
    int threads;
    double seconds;
    bool json, with_json;
} Options;

typedef struct {
    const char *kernels;
    int threads, steps;
    double step_seconds, tokens;
    double textbook_flops, done_flops; /* of a step, with every position scored */
    double peak_flops;                 /* a second, on all the threads */
    double memory;
} Result;

static const Flag FLAGS[] = {
    {"--set", "KEY=VALUE", FLAG_TEXTS, offsetof(Options, overrides), .help = "change a setting"},
    {"--threads", "N", FLAG_INT, offsetof(Options, threads), "threads to use (default: the cores)",
     .least = 1, .most = POOL_MAX_THREADS},
    {"--seconds", "S", FLAG_REAL, offsetof(Options, seconds), "how long to measure (default: 2)",
     .least = 0, .most = 3600},
    {"--json", NULL, FLAG_SWITCH, offsetof(Options, json), .help = "print one JSON object"},
    WITH_JSON_FLAG(offsetof(Options, with_json)),
    {0},
};

static int compare_doubles(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, compare_doubles);
    return values[count / 2];
}

/* The matrix products of forward and backward, with the half of attention that is not in the
 * future, unless that is seen. */
static void count_flops(const Plan *plan, int batch_size, Result *result) {
    const ModelSpec *spec = &plan->spec;
    double D = spec->d_model, HE = plan->HE, T = spec->n_ctx;
    double per_token = spec->n_layers * (4 * D * HE + (plan->sees_future ? 2 * T : T + 1) * HE) +
                       D * spec->d_vocab_out;
    result->tokens = T * batch_size;
    result->done_flops = result->textbook_flops = 6 * per_token * result->tokens;
    if (plan->tables) result->done_flops -= 6 * 3 * D * HE * (result->tokens - table_rows(spec));
}

typedef struct {
    const Kernels *kernels;
    double flops[POOL_MAX_THREADS];
} Burn;

static void burn_one(void *context, int item, int thread) {
    (void)thread;
    Burn *burn = context;
    burn->flops[item] = burn->kernels->burn(BURN_ROUNDS);
}

static double measure_peak(const Kernels *kernels, Pool *pool) {
    Burn burn = {.kernels = kernels};
    double rates[BURNS];
    for (int i = 0; i < BURNS; i++) {
        double started = machine_seconds();
        pool_run(pool, pool_threads(pool), burn_one, &burn);
        rates[i] = burn.flops[0] * pool_threads(pool) / (machine_seconds() - started);
    }
    return median(rates, BURNS);
}

static bool time_steps(Arena *arena, const Setup *setup, Pool *pool, double seconds, Result *result,
                       Error *err) {
    const Config *config = &setup->config;
    float *weights = arena_new(arena, float, setup->layout.n_params);
    float *gradient = arena_new(arena, float, setup->layout.n_params);
    double *times = arena_new(arena, double, MOST_STEPS), total = 0;
    Stepper *stepper = stepper_create(arena, &setup->layout, config->batch_size, pool, err);
    Optimizer optimizer;
    if (!stepper || !optimizer_create(arena, setup->layout.n_params, &optimizer, err) ||
        !optimizer_configure(arena, &config->optimizer, &setup->layout, setup->rules, pool,
                             &optimizer, err))
        return false;
    setup_weights(setup, weights);
    int n = 0;
    for (int step = 0; n < LEAST_STEPS || (total < seconds && n < MOST_STEPS); step++) {
        double started = machine_seconds();
        BatchPlace place;
        stepper_gradient(stepper, weights, setup_batch(setup, step, &place), gradient);
        if (!optimizer_update(&optimizer, step < config->optimizer.steps ? step : 0, gradient,
                              weights))
            return run_failed(err, "training diverged at step %d; lower train.lr", step);
        if (step >= WARM_UP_STEPS) total += times[n++] = machine_seconds() - started;
    }
    result->steps = n;
    result->step_seconds = median(times, n);
    return true;
}

static bool measure(Arena *arena, const Setup *setup, const Options *options, Result *result,
                    Error *err) {
    const Kernels *kernels = kernels_choose(err);
    if (!kernels || !machine_fits(setup_memory(setup, options->threads), "this step", err))
        return false;
    Plan plan = plan_step(&setup->layout, setup->config.batch_size, kernels);
    *result = (Result){.kernels = kernels->name, .threads = options->threads};
    count_flops(&plan, setup->config.batch_size, result);
    Pool *pool = pool_create(arena, options->threads, err);
    bool ok = pool && time_steps(arena, setup, pool, options->seconds, result, err);
    if (ok) result->peak_flops = measure_peak(kernels, pool);
    pool_destroy(pool);
    result->memory = machine_peak_memory(false);
    return ok;
}

static void write_json(Text *text, const Result *r) {
    JsonWriter json = {.text = text};
    json_open_object(&json, NULL);
    json_string(&json, "kernels", r->kernels);
    json_integer(&json, "threads", r->threads);
    json_integer(&json, "steps", r->steps);
    json_number(&json, "ms_per_step", 1e3 * r->step_seconds);
    json_number(&json, "tokens_per_second", r->tokens / r->step_seconds);
    json_number(&json, "textbook_gflops", r->textbook_flops / r->step_seconds / 1e9);
    json_number(&json, "peak_gflops", r->peak_flops / 1e9);
    json_number(&json, "share_of_peak", r->done_flops / r->step_seconds / r->peak_flops);
    json_number(&json, "peak_memory_bytes", r->memory);
    json_close_object(&json);
    text_putc(text, '\n');
}

static void write_text(Text *text, const Result *r) {
    text_printf(text, "%.3f ms a step (median of %d), %.0f tokens a second\n",
                1e3 * r->step_seconds, r->steps, r->tokens / r->step_seconds);
    text_printf(text, "%d thread%s, %s kernels, %s of memory\n", r->threads, plural(r->threads),
                r->kernels, phrase_bytes(r->memory).text);
    text_printf(text,
                "%.0f textbook GFLOP/s; after the first-layer tables, %.0f%% of a peak of %.0f\n",
                r->textbook_flops / r->step_seconds / 1e9,
                100 * r->done_flops / r->step_seconds / r->peak_flops, r->peak_flops / 1e9);
}

bool bench_command(Arena *arena, int n_words, char *const *words, Error *err) {
    Options options = {.threads = machine_cores(), .seconds = 2};
    const Usage usage = {
        .command = "headlight-train bench",
        .operands = "CONFIG",
        .about = "Times a training step: making the batch, forward, backward and the update. It "
                 "writes nothing. Operations are counted as if every row were full and every "
                 "position scored. HEADLIGHT_KERNELS=avx2, say, forces an instruction set.",
        .examples =
            "headlight-train bench configs/induction.toml\n"
            "headlight-train bench configs/induction.toml --set model.d_model=128 --threads 1",
        .groups = {{FLAGS, &options}},
        .list_keys = config_list_keys,
    };
    Arguments arguments;
    if (!flags_parse(arena, &usage, n_words, words, &arguments, err)) return false;
    if (arguments.answered) return true;
    const char *path = arguments.operands.items[0];
    Config config;
    Setup setup;
    Result result;
    if (!config_load(arena, path, options.overrides, &config, err)) return false;
    if (!setup_open(arena, &config, &setup, err)) return error_in(err, "%s: ", path);
    if (!measure(arena, &setup, &options, &result, err)) return false;
    Text text = text_new(arena);
    if (options.json || options.with_json) write_json(&text, &result);
    if (!options.json) write_text(&text, &result);
    return output_if_whole(&text, err);
}
