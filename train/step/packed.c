#include "train/step/packed.h"

static Linear supply_linear(Supply *supply, int outputs, int inputs) {
    Matrix w = supply_matrix(supply, outputs, inputs);
    return (Linear){w, supply_matrix(supply, outputs, TILE)};
}

static void place_touched(Packed *p, const Plan *plan, Supply *supply) {
    const ModelSpec *spec = &plan->spec;
    int D = spec->d_model, T = spec->n_ctx, HE = plan->HE;
    bool in_stream = spec_positions_in_stream(spec);
    p->embed = supply_matrix(supply, spec->d_vocab, D);
    if (in_stream) p->positions = supply_matrix(supply, T, D);
    if (plan->tables) p->token_qkv = supply_matrix(supply, spec->d_vocab, 3 * HE);
    if (plan->tables && in_stream) p->position_qkv = supply_matrix(supply, T, 3 * HE);
    for (int l = 0; l < spec->n_layers; l++) {
        PackedLayer *layer = &p->layers[l];
        if (l > 0 || !plan->tables) layer->qkv.w = supply_matrix(supply, 3 * HE, D);
        layer->qkv.b = supply_matrix(supply, 3 * HE, TILE);
        layer->out = supply_linear(supply, D, HE);
        if (spec_positions_in_qk(spec)) layer->position_qk = supply_matrix(supply, T, 2 * HE);
        if (spec_is_relative(spec))
            layer->relative = supply_matrix(supply, spec->n_heads * T, spec->d_head);
        if (spec->smeared_keys) layer->smear = supply_matrix(supply, spec->n_heads, TILE);
    }
    p->unembed = supply_linear(supply, spec->d_vocab_out, D);
}

static void place_table_inputs(Packed *p, const Plan *plan, Supply *supply) {
    int D = plan->spec.d_model;
    if (plan->tables) p->layers[0].qkv.w = supply_matrix(supply, 3 * plan->HE, D);
    if (!spec_positions_in_qk(&plan->spec)) return;
    p->positions = supply_matrix(supply, plan->spec.n_ctx, D);
    for (int l = 0; l < plan->spec.n_layers; l++)
        p->layers[l].raw_qk = supply_matrix(supply, 2 * plan->HE, D);
}

static void place(Packed *p, const Plan *plan, float *data, bool touched_only) {
    Supply flat = {.flat = data};
    *p = (Packed){.data = data};
    place_touched(p, plan, &flat);
    p->touched = flat.floats;
    if (!touched_only) place_table_inputs(p, plan, &flat);
    p->floats = flat.floats;
}

void packed_create(Packed *packed, const Plan *plan, Supply *supply, bool touched_only) {
    place(packed, plan, NULL, touched_only);
    place(packed, plan, supply_new(supply, float, packed->floats), touched_only);
}
