#include "train/step/plan.h"

#include <math.h>

#include "common/model/masks.h"

/* Enough columns to fill the product's blocks, and few enough to stay in the second-level cache. */
enum { LEAST_CHUNK = 8 * TILE };

/* Each slice has a whole gradient to clear and add up, and must have the work to be worth it. */
static int count_slices(const Layout *layout, int batch_size) {
    const double least_tokens = 64, least_products = 2e6;
    double tokens = (double)batch_size * layout->spec.n_ctx;
    double most = fmin(tokens / least_tokens, tokens * (double)layout->n_params / least_products);
    int slices = 1;
    while (slices < MAX_SLICES && 2 * slices <= most) slices *= 2;
    return min_int(slices, batch_size);
}

Plan plan_step(const Layout *layout, int batch_size, const Kernels *kernels) {
    const ModelSpec *spec = &layout->spec;
    int64_t tokens = (int64_t)batch_size * spec->n_ctx;
    return (Plan){
        .layout = layout,
        .kernels = kernels,
        .spec = *spec,
        .HE = spec->n_heads * spec->d_head,
        .normed = spec->normalization != NORM_NONE,
        .centred = spec_centres(spec),
        .sees_future = masks_see_future(layout->masks, spec->n_layers),
        .tables = spec->n_layers > 0 && 2 * table_rows(spec) <= tokens,
        .scored_only = SCORED_ONLY_IF_FEW,
        .chunk_columns = max_int(LEAST_CHUNK, padded(spec->n_ctx)),
        .n_slices = count_slices(layout, batch_size),
    };
}
