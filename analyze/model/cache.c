/* The memory and the work of a forward pass. */
#include "analyze/model/forward.h"

/* Numbers in each kind of array. With the spec's limits none overflows. */
typedef struct {
    size_t scale, stream, head, square, logits, work;
} Sizes;

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

static Sizes sizes_for(const ModelSpec *spec, int max_length) {
    size_t length = (size_t)max_length;
    Sizes n = {.scale = length,
               .stream = length * (size_t)spec->d_model,
               .head = length * (size_t)spec->d_head,
               .square = length * length,
               .logits = length * (size_t)spec->d_vocab_out};
    n.work = larger(larger(n.stream, n.head), spec_is_relative(spec) ? n.square : 0);
    return n;
}

static Residual new_residual(Arena *arena, const ModelSpec *spec, Sizes n) {
    Residual resid = {.x = arena_new(arena, double, n.stream),
                      .scale = arena_new(arena, double, n.scale)};
    resid.normed = spec->normalization == NORM_NONE ? resid.x : arena_new(arena, double, n.stream);
    return resid;
}

static double *unless(Arena *arena, int omitted, size_t count) {
    return omitted ? NULL : arena_new(arena, double, count);
}

static HeadCache new_projections(Arena *arena, const ModelSpec *spec, Sizes n) {
    HeadCache head = {.q = arena_new(arena, double, n.head),
                      .k = arena_new(arena, double, n.head),
                      .v = arena_new(arena, double, n.head)};
    bool rotary = spec_rotates(spec);
    head.rot_q = rotary ? arena_new(arena, double, n.head) : head.q;
    head.rot_k = rotary || spec->smeared_keys ? arena_new(arena, double, n.head) : head.k;
    return head;
}

void cache_create(Arena *arena, const Model *model, int max_length, Cache *cache) {
    cache_create_lean(arena, model, max_length, 0, cache);
}

void cache_create_lean(Arena *arena, const Model *model, int max_length, int omit, Cache *cache) {
    const ModelSpec *spec = &model->spec;
    Sizes n = sizes_for(spec, max_length);
    *cache = (Cache){.writes = arena_new(arena, double *, (size_t)count_writers(model)),
                     .resids = arena_new(arena, Residual, (size_t)spec->n_layers + 1),
                     .heads = arena_new(arena, HeadCache, (size_t)model->total_heads),
                     .logits = unless(arena, omit & OMIT_LOGITS, n.logits),
                     .square = unless(arena, !(omit & OMIT_PATTERNS), n.square),
                     .own = new_residual(arena, spec, n),
                     .work = arena_new(arena, double, n.work)};
    for (int l = 0; l <= spec->n_layers; l++) {
        Residual resid = new_residual(arena, spec, n);
        if (!arena->failed) cache->resids[l] = resid;
    }
    for (int w = 0; w < WRITER_HEADS; w++) {
        double *write = arena_new(arena, double, n.stream);
        if (!arena->failed) cache->writes[w] = write;
    }
    HeadCache head = {0};
    for (int h = 0; h < model->total_heads; h++) {
        if (h == 0 || !(omit & OMIT_PROJECTIONS)) head = new_projections(arena, spec, n);
        head.scores = unless(arena, omit & (OMIT_SCORES | OMIT_PATTERNS), n.square);
        head.pattern = unless(arena, omit & OMIT_PATTERNS, n.square);
        head.z = arena_new(arena, double, n.head);
        head.result = unless(arena, omit & OMIT_RESULTS, n.stream);
        if (arena->failed) continue; /* a dry run counts them all */
        cache->heads[h] = head;
        cache->writes[WRITER_HEADS + h] = head.result;
    }
}

double layers_cost(const ModelSpec *spec, int length) {
    double head = (4.0 * spec->d_model + length) * spec->d_head + 10.0 * length;
    return length * (spec->n_layers * spec->n_heads * head);
}

double pass_cost(const ModelSpec *spec, int length) {
    return layers_cost(spec, length) + length * (spec->d_vocab_out * (spec->d_model + 20.0));
}
