#include "train/step/packed.h"

static void place_by_token(Packed *p, const Plan *plan, Supply *supply) {
    p->embed = supply_matrix(supply, plan->spec.d_vocab, plan->spec.d_model);
    if (plan->tables) p->token_qkv = supply_matrix(supply, plan->spec.d_vocab, 3 * plan->HE);
}

static void place_summed(Packed *p, const Plan *plan, Supply *supply) {
    const ModelSpec *spec = &plan->spec;
    int D = spec->d_model, T = spec->n_ctx, HE = plan->HE;
    bool in_stream = spec_positions_in_stream(spec);
    if (in_stream) p->positions = supply_matrix(supply, T, D);
    if (plan->tables && in_stream) p->position_qkv = supply_matrix(supply, T, 3 * HE);
    for (int l = 0; l < spec->n_layers; l++) {
        PackedLayer *layer = &p->layers[l];
        layer->qkv.b = supply_matrix(supply, 3 * HE, TILE);
        layer->out.b = supply_matrix(supply, D, TILE);
        if (spec_positions_in_qk(spec)) layer->position_qk = supply_matrix(supply, T, 2 * HE);
        if (spec_is_relative(spec))
            layer->relative = supply_matrix(supply, spec->n_heads * T, spec->d_head);
        if (spec->smeared_keys) layer->smear = supply_matrix(supply, spec->n_heads, TILE);
    }
    p->unembed.b = supply_matrix(supply, spec->d_vocab_out, TILE);
}

static void place_maps(Packed *p, const Plan *plan, Supply *supply) {
    int D = plan->spec.d_model;
    for (int l = 0; l < plan->spec.n_layers; l++) {
        if (l > 0 || !plan->tables) p->layers[l].qkv.w = supply_matrix(supply, 3 * plan->HE, D);
        p->layers[l].out.w = supply_matrix(supply, D, plan->HE);
    }
    p->unembed.w = supply_matrix(supply, plan->spec.d_vocab_out, D);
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
    place_by_token(p, plan, &flat);
    p->by_token = flat.floats;
    place_summed(p, plan, &flat);
    p->summed = flat.floats;
    place_maps(p, plan, &flat);
    p->touched = flat.floats;
    if (!touched_only) place_table_inputs(p, plan, &flat);
    p->floats = flat.floats;
}

void packed_create(Packed *packed, const Plan *plan, Supply *supply, bool touched_only) {
    place(packed, plan, NULL, touched_only);
    place(packed, plan, supply_new(supply, float, packed->floats), touched_only);
}
