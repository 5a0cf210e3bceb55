#include "train/step/plan.h"

/* Enough columns to fill the product's blocks, and few enough to stay in the second-level cache. */
enum { LEAST_CHUNK = 6 * TILE, LEAST_SLICE_TOKENS = 64 };

Plan plan_step(const Layout *layout, int batch_size, const Kernels *kernels) {
    const ModelSpec *spec = &layout->spec;
    int64_t tokens = (int64_t)batch_size * spec->n_ctx;
    int64_t slices = tokens / LEAST_SLICE_TOKENS;
    return (Plan){
        .layout = layout,
        .kernels = kernels,
        .spec = *spec,
        .HE = spec->n_heads * spec->d_head,
        .normed = spec->normalization != NORM_NONE,
        .centred = spec_centres(spec),
        .tables = spec->n_layers > 0 && 2 * table_rows(spec) <= tokens,
        .scored_only = SCORED_ONLY_IF_FEW,
        .chunk_columns = max_int(LEAST_CHUNK, padded(spec->n_ctx)),
        .n_slices = slices >= MAX_SLICES ? min_int(MAX_SLICES, batch_size)
                                         : max_int(1, min_int((int)slices, batch_size)),
    };
}
