#include "train/step/slices.h"

enum { BAND = 8192, TOKEN_BAND = 64 }; /* floats, and tokens, to an item of work */

typedef struct {
    const Plan *plan;
    const Slice *slices;
    int count, token_bands;
    bool afresh;
    const Packed *total;
} Sum;

void slices_create(Slice *slices, int count, const Plan *plan, size_t floats, Supply *supply) {
    Supply flat = {.flat = supply_new(supply, float, size_mul(floats, (size_t)count))};
    for (int i = 0; i < count; i++) {
        packed_create(&slices[i].dweights, plan, &flat, true);
        slices[i].seen = supply_new(supply, bool, plan->spec.d_vocab);
    }
}

static void clear_floats(const Packed *packed, size_t from, size_t to) {
    memset(packed->data + from, 0, (to - from) * sizeof(float));
}

/* Lists the tokens that the slice saw in the band from `first`, and returns their number. */
static int list_seen(const Slice *slice, int first, int tokens[TOKEN_BAND]) {
    int count = 0, end = min_int(first + TOKEN_BAND, slice->dweights.embed.rows);
    for (int token = first; token < end; token++) {
        tokens[count] = token;
        count += slice->seen[token];
    }
    return count;
}

static void clear_rows(Matrix table, const int *rows, int count) {
    for (int column = 0; column < table.columns; column += TILE)
        for (int i = 0; i < count; i++)
            memset(matrix_at(table, rows[i], column), 0, TILE * sizeof(float));
}

void slice_begin(Slice *slice, Pass *pass) {
    const Packed *d = &slice->dweights;
    for (int first = 0; first < d->embed.rows; first += TOKEN_BAND) {
        int tokens[TOKEN_BAND], count = list_seen(slice, first, tokens);
        clear_rows(d->embed, tokens, count);
        clear_rows(d->token_qkv, tokens, count);
    }
    memset(slice->seen, 0, (size_t)d->embed.rows * sizeof(bool));
    clear_floats(d, d->by_token, d->summed);
    pass->dweights = d;
    pass->first_chunk = true;
}

void slice_backward(Slice *slice, Pass *pass) {
    for (int i = 0; i < pass->chunk.length; i++) slice->seen[pass->chunk.tokens[i]] = true;
    model_backward(pass);
    pass->first_chunk = false;
}

void slice_end(const Slice *slice, const Pass *pass) {
    const Packed *d = &slice->dweights;
    if (pass->first_chunk) clear_floats(d, d->summed, d->touched); /* nothing was scored */
}

static void add_token_band(const Sum *sum, int first) {
    const Packed *total = sum->total;
    if (sum->afresh) {
        int rows = min_int(TOKEN_BAND, total->embed.rows - first);
        matrix_clear(matrix_rows(total->embed, first, rows));
        if (total->token_qkv.data) matrix_clear(matrix_rows(total->token_qkv, first, rows));
    }
    for (const Slice *slice = sum->slices; slice < sum->slices + sum->count; slice++) {
        int tokens[TOKEN_BAND], count = list_seen(slice, first, tokens);
        sum->plan->kernels->add_rows(total->embed, slice->dweights.embed, tokens, count);
        sum->plan->kernels->add_rows(total->token_qkv, slice->dweights.token_qkv, tokens, count);
    }
}

/* Past `touched` there is nothing to add, but the tables' backward pass starts from zero. */
static void add_band(const Sum *sum, size_t at) {
    const Packed *total = sum->total;
    size_t touched = total->touched, end = at + BAND < total->floats ? at + BAND : total->floats;
    size_t split = touched < at ? at : touched < end ? touched : end;
    if (at < split)
        sum->plan->kernels->add_parts(total->data + at, sum->afresh ? NULL : total->data + at,
                                      sum->slices->dweights.data + at, sum->count, touched,
                                      split - at);
    if (sum->afresh) clear_floats(total, split, end);
}

static void add_item(void *context, int item, int thread) {
    (void)thread;
    const Sum *sum = context;
    if (item < sum->token_bands)
        add_token_band(sum, item * TOKEN_BAND);
    else
        add_band(sum, sum->total->by_token + (size_t)(item - sum->token_bands) * BAND);
}

void slices_add(const Plan *plan, Pool *pool, const Slice *slices, int count, bool afresh,
                const Packed *total) {
    int token_bands = (plan->spec.d_vocab + TOKEN_BAND - 1) / TOKEN_BAND;
    int bands = (int)((total->floats - total->by_token + BAND - 1) / BAND);
    pool_split(pool, token_bands + bands, add_item,
               &(Sum){plan, slices, count, token_bands, afresh, total});
}
