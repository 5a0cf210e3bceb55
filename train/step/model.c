/* x = W_E[token] + W_pos[position];  each layer adds to x;  logits = norm(x) W_U + b_U */
#include "train/step/pass.h"

static Gather embedding(const Pass *pass, const Packed *packed, Matrix x) {
    const Chunk *chunk = &pass->chunk;
    Gather gather = {.y = used(x, chunk->length), .first = {packed->embed, chunk->tokens}};
    if (spec_positions_in_stream(&pass->plan->spec))
        gather.second = (Lookup){packed->positions, chunk->positions};
    return gather;
}

static Matrix stream_before(const Pass *pass, int l) {
    return l < pass->plan->spec.n_layers ? pass->layers[l].in.x : pass->final.x;
}

void model_forward(Pass *pass) {
    const Chunk *chunk = &pass->chunk;
    Gather embed = embedding(pass, pass->weights, stream_before(pass, 0));
    pass->kernels->gather(&embed);
    if (pass->turns.data)
        pass->kernels->gather(&(Gather){.y = used(pass->turn, chunk->length),
                                        .first = {pass->turns, chunk->positions}});
    for (int l = 0; l < pass->plan->spec.n_layers; l++)
        layer_forward(pass, l, stream_before(pass, l + 1));
    read_forward(pass, pass->weights->unembed, used(pass->logits, chunk->last->count),
                 &pass->final);
}

void model_backward(Pass *pass) {
    const Chunk *chunk = &pass->chunk;
    Matrix dlogits = used(pass->logits, chunk->last->count);
    Matrix dx = used(chunk->last == &chunk->all ? pass->dx : pass->scored_dx, dlogits.columns);
    matrix_clear(dx);
    read_backward(pass, pass->weights->unembed, pass->dweights->unembed, dlogits, &pass->final, dx);
    for (int l = pass->plan->spec.n_layers - 1; l >= 0; l--) {
        layer_backward(pass, l, dx);
        dx = used(pass->dx, chunk->length);
    }
    Gather dembed = embedding(pass, pass->dweights, dx);
    pass->kernels->scatter(&dembed);
}
