#include "train/step/pass.h"

/* With a norm, the backward pass needs only n, so every layer can add to the same x. The last one
 * cannot: it may write fewer columns than it reads. */
static Stream supply_stream(const Plan *plan, Supply *supply, const Stream *shared) {
    int D = plan->spec.d_model, N = plan->chunk_columns;
    Stream stream = {.x = plan->normed && shared ? shared->x : supply_matrix(supply, D, N)};
    stream.n = plan->normed ? supply_matrix(supply, D, N) : stream.x;
    stream.inverse_sigma = supply_new(supply, float, N);
    return stream;
}

static LayerCache supply_layer(const Plan *plan, Supply *supply, const LayerCache *previous) {
    int N = plan->chunk_columns, H = plan->spec.n_heads;
    LayerCache cache = {.in = supply_stream(plan, supply, previous ? &previous->in : NULL)};
    cache.qk = cache.qkv = supply_matrix(supply, 3 * plan->HE, N);
    if (adjusts(&plan->spec)) cache.qk = supply_matrix(supply, 2 * plan->HE, N);
    cache.z = supply_matrix(supply, plan->HE, N);
    cache.pattern = supply_new(supply, float, (size_t)H *chunk_pattern_limit(plan));
    cache.inverse_sum = supply_new(supply, float, H *N);
    return cache;
}

void pass_create(Pass *pass, const Plan *plan, const Packed *weights, Supply *supply) {
    const ModelSpec *spec = &plan->spec;
    int D = spec->d_model, E = spec->d_head, HE = plan->HE, N = plan->chunk_columns;
    *pass = (Pass){.plan = plan, .kernels = plan->kernels, .weights = weights};
    chunk_create(&pass->chunk, plan, supply);
    for (int l = 0; l < spec->n_layers; l++)
        pass->layers[l] = supply_layer(plan, supply, l ? &pass->layers[l - 1] : NULL);
    pass->final = supply_stream(plan, supply, NULL);
    pass->logits = supply_matrix(supply, spec->d_vocab_out, N);
    pass->losses = supply_new(supply, float, N);

    pass->dx = supply_matrix(supply, D, N);
    pass->dn = supply_matrix(supply, D, N);
    pass->dz = supply_matrix(supply, HE, N);
    pass->dqkv = supply_matrix(supply, 3 * HE, N);
    pass->scored_q = supply_matrix(supply, HE, N);
    pass->scored_dq = supply_matrix(supply, HE, N);
    pass->scored_dx = supply_matrix(supply, D, N);
    pass->input_t = supply_matrix(supply, N, max_int(D, HE));
    pass->dots = supply_new(supply, float, N);
    pass->attention_scratch = supply_new(supply, float, attention_scratch(E));

    if (spec_is_relative(spec)) pass->distances = supply_matrix(supply, spec->n_ctx, TILE);
    if (spec->clamps) pass->ruled = supply_new(supply, double, spec->n_ctx * spec->n_ctx);
    if (spec_rotates(spec)) {
        pass->turn = supply_matrix(supply, E, N);
        pass->turns = supply_matrix(supply, spec->n_ctx, E);
        if (pass->turns.data) fill_turns(pass->turns, spec_rotary_base(&plan->spec));
    }
}
