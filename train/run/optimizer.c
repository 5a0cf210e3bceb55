#include "train/run/optimizer.h"

#include <math.h>
#include <stdatomic.h>

#include "common/base/portable_math.h"
#include "train/kernel/kernel.h"

enum { SPAN = 8192 };

/* Up to SPAN neighbouring weights that train under one rule. */
typedef struct {
    size_t offset, count;
    bool decays;
    double square_sum; /* of their gradients */
} Span;

struct OptimizerPlan {
    OptimizerOptions options;
    const Kernels *kernels;
    Pool *pool;
    Span *spans;
    int n_spans;
};

typedef struct {
    const struct OptimizerPlan *plan;
    Update whole; /* for all weights, as if they decayed */
    atomic_bool broken;
} Job;

static void add_spans(struct OptimizerPlan *plan, const Portion *portion, bool decays) {
    for (size_t at = portion->offset, end = at + portion->count; at < end;) {
        Span *span = plan->spans + max_int(plan->n_spans - 1, 0);
        if (!plan->n_spans || span->offset + span->count != at || span->decays != decays ||
            span->count == SPAN) {
            span = &plan->spans[plan->n_spans++];
            *span = (Span){.offset = at, .decays = decays};
        }
        size_t taken = end - at < SPAN - span->count ? end - at : SPAN - span->count;
        span->count += taken;
        at += taken;
    }
}

bool optimizer_create(Arena *arena, size_t n_params, Optimizer *optimizer, Error *err) {
    *optimizer = (Optimizer){.first_moment = arena_new(arena, float, n_params),
                             .second_moment = arena_new(arena, float, n_params)};
    return arena_ok(arena, err);
}

bool optimizer_configure(Arena *arena, const OptimizerOptions *options, const Layout *layout,
                         const TensorRule *rules, Pool *pool, Optimizer *optimizer, Error *err) {
    const Kernels *kernels = kernels_choose(err);
    if (!kernels) return false;
    optimizer->plan = arena_new(arena, struct OptimizerPlan, 1);
    Span *spans = arena_new(arena, Span, layout->n_params / SPAN + layout->n_portions);
    if (!arena_ok(arena, err)) return false;
    *optimizer->plan = (struct OptimizerPlan){*options, kernels, pool, spans, 0};
    for (size_t p = 0; p < layout->n_portions; p++)
        if (!rules[p].frozen) add_spans(optimizer->plan, &layout->portions[p], rules[p].decays);
    return true;
}

double optimizer_rate(const OptimizerOptions *options, int64_t step) {
    int64_t warmup = options->warmup_steps;
    if (step < warmup) return options->lr * (double)(step + 1) / (double)warmup;
    if (options->schedule == SCHEDULE_CONSTANT || step == warmup) return options->lr;
    double done = (double)(step - warmup) / (double)(options->steps - warmup);
    double left =
        options->schedule == SCHEDULE_LINEAR ? 1 - done : (1 + portable_cos(PI * done)) / 2;
    return options->lr_final + (options->lr - options->lr_final) * left;
}

static void sum_squares(void *context, int item, int thread) {
    (void)thread;
    const Job *job = context;
    Span *span = &job->plan->spans[item];
    const float *g = job->whole.gradient + span->offset;
    double sums[4] = {0};
    size_t at = 0;
    for (; at + 4 <= span->count; at += 4)
        for (size_t i = 0; i < 4; i++) sums[i] += (double)g[at + i] * g[at + i];
    for (; at < span->count; at++) sums[0] += (double)g[at] * g[at];
    span->square_sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

double optimizer_norm(const Optimizer *optimizer, const float *gradient) {
    const struct OptimizerPlan *plan = optimizer->plan;
    pool_split(plan->pool, plan->n_spans, sum_squares, &(Job){plan, .whole.gradient = gradient});
    double sum = 0;
    for (int i = 0; i < plan->n_spans; i++) sum += plan->spans[i].square_sum;
    return sqrt(sum);
}

/* As torch.nn.utils.clip_grad_norm_. */
static float clipping_scale(const Optimizer *optimizer, const float *gradient) {
    double most = optimizer->plan->options.grad_clip;
    if (most <= 0) return 1;
    double scale = most / (optimizer_norm(optimizer, gradient) + 1e-6);
    return scale >= 1 ? 1 : (float)scale;
}

/* The constants of update number t, counted from 1. */
static Update coefficients(const OptimizerOptions *o, double rate, double t) {
    bool decoupled = o->kind == OPTIMIZER_ADAMW;
    Update u = {.shrink = decoupled ? (float)(1 - rate * o->weight_decay) : 1,
                .coupled_decay = decoupled ? 0 : (float)o->weight_decay,
                .beta1 = (float)o->momentum,
                .gain1 = 1,
                .rate = (float)rate};
    if (o->kind == OPTIMIZER_SGD) return u;
    u.adaptive = true;
    u.beta1 = (float)o->betas[0];
    u.gain1 = (float)(1 - o->betas[0]);
    u.beta2 = (float)o->betas[1];
    u.gain2 = (float)(1 - o->betas[1]);
    u.rate = (float)(rate / (1 - portable_pow(o->betas[0], t)));
    u.root_scale = (float)(1 / sqrt(1 - portable_pow(o->betas[1], t)));
    u.eps = (float)o->eps;
    return u;
}

static void update_span(void *context, int item, int thread) {
    (void)thread;
    Job *job = context;
    const Span *span = &job->plan->spans[item];
    Update u = job->whole;
    u.w += span->offset;
    u.m += span->offset;
    u.v += span->offset;
    u.gradient += span->offset;
    u.count = span->count;
    if (!span->decays) {
        u.shrink = 1;
        u.coupled_decay = 0;
    }
    if (!job->plan->kernels->update(&u)) job->broken = true;
}

bool optimizer_update(Optimizer *optimizer, int64_t step, const float *gradient, float *weights) {
    const struct OptimizerPlan *plan = optimizer->plan;
    double rate = optimizer_rate(&plan->options, step);
    Job job = {plan, .whole = coefficients(&plan->options, rate, (double)++optimizer->updates)};
    job.whole.w = weights;
    job.whole.m = optimizer->first_moment;
    job.whole.v = optimizer->second_moment;
    job.whole.gradient = gradient;
    job.whole.gradient_scale = clipping_scale(optimizer, gradient);
    pool_split(plan->pool, plan->n_spans, update_span, &job);
    return !job.broken;
}
