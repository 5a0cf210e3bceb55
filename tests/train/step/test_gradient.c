/* The hand-written backward pass against central differences of the analyzer's float64 model. */
#include "tests/support/support.h"

#include <math.h>
#include <string.h>

#include "common/format/toml.h"
#include "common/model/clamp.h"
#include "tests/support/step_case.h"
#include "tests/support/wide_kernels.h"
#include "train/step/plan.h"

static float *gradient_under(Arena *arena, const StepCase *c, const Plan *plan, int threads,
                             BatchLoss *loss) {
    float *gradient = arena_new(arena, float, c->layout.n_params);
    Pool *pool = pool_create(arena, threads, &test_error);
    Stepper *stepper = stepper_from_plan(arena, plan, pool, &test_error);
    assert_ok(pool && stepper);
    /* Twice over NaNs, so that anything left unwritten or left over from a step shows. */
    for (int step = 0; step < 2; step++) {
        memset(gradient, 0xff, c->layout.n_params * sizeof(float));
        *loss = stepper_gradient(stepper, c->weights, step_case_rows(c), gradient);
    }
    pool_destroy(pool);
    return gradient;
}

/* With more slices than models this small would get. */
static Plan sliced_plan(const StepCase *c) {
    Plan plan = plan_step(&c->layout, c->n_rows, kernels_choose(&test_error));
    plan.n_slices = min_int(MAX_SLICES, (c->n_rows + 2) / 3);
    return plan;
}

/* With each fast path on and off. */
static void check_gradient(ModelSpec spec, int n_rows, double scored, size_t per_tensor) {
    static uint64_t seed;
    Arena arena = {0};
    StepCase c = step_case(&arena, spec, n_rows, scored, seed++);
    const double *expected = exact_gradient(&arena, &c, per_tensor);
    double expected_loss = exact_loss(&c, NULL, NULL);
    for (int paths = 0; paths < 4; paths++) {
        Plan plan = sliced_plan(&c);
        plan.n_slices = paths & 1 ? 1 : plan.n_slices;
        plan.tables = paths & 1 && spec.n_layers > 0;
        plan.scored_only = paths & 2 ? SCORED_ONLY_ALWAYS : SCORED_ONLY_NEVER;
        BatchLoss loss;
        const TensorInfo *wrong =
            first_mismatch(&c.layout, gradient_under(&arena, &c, &plan, 1, &loss), expected);
        require(!wrong, "%s is wrong: %d layers, d_model %d, %s, %s, smeared %d, fast paths %d",
                wrong->name, spec.n_layers, spec.d_model, NORMALIZATION_NAMES[spec.normalization],
                POSITIONS_NAMES[spec.positions], spec.smeared_keys, paths);
        assert_close(loss.loss / (double)loss.scored, expected_loss, 1e-5 * expected_loss);
    }
    arena_free(&arena);
}

static ModelSpec sizes(int layers, int heads, int d_model, int d_head, int n_ctx, int in, int out) {
    return (ModelSpec){layers, heads, d_model, d_head, n_ctx, in, out, .biases = true};
}

static ModelSpec with_options(ModelSpec spec, int normalization, int positions, bool smeared) {
    spec.normalization = (Normalization)normalization;
    spec.positions = (Positions)positions;
    spec.smeared_keys = smeared;
    if (spec.positions == POSITIONS_ROTARY) spec.d_head += spec.d_head % 2;
    return spec;
}

TEST(every_weight_under_every_option) {
    for (int layers = 0; layers <= 2; layers++)
        for (int norm = 0; NORMALIZATION_NAMES[norm]; norm++)
            for (int positions = 0; POSITIONS_NAMES[positions]; positions++)
                for (int switches = 0; switches < 4; switches++) {
                    ModelSpec spec = sizes(layers, 2, 5, 3, 4, 6, 3);
                    spec.biases = switches & 1;
                    check_gradient(with_options(spec, norm, positions, switches & 2), 3, 0.7,
                                   SIZE_MAX);
                }
}

TEST(another_scale_epsilon_and_base) {
    for (int positions = 0; POSITIONS_NAMES[positions]; positions++) {
        ModelSpec spec = with_options(sizes(2, 2, 5, 4, 5, 6, 3), 1 + positions % 3, positions, 0);
        spec.attention_scale = 0.7;
        spec.norm_epsilon = 0.3;
        spec.rotary_base = 7;
        check_gradient(spec, 3, 0.7, SIZE_MAX);
    }
}

TEST(every_kind_of_mask) {
    static const char *const masks[] = {
        "s <= d and d - s < 3", "s < d or d == 0 and s == 0", "bidirectional", "causal", "s != d",
        "s <= d or s < 20"};
    for (size_t m = 0; m + 1 < COUNT_OF(masks); m++)
        for (size_t count = 1; count <= 2; count++)
            for (int positions = 0; POSITIONS_NAMES[positions]; positions++) {
                if (positions == POSITIONS_RELATIVE && m + count > 2) continue;
                int n_ctx = (positions + (int)count) % 2 ? 5 : 37;
                ModelSpec spec =
                    with_options(sizes(2, 2, 5, 4, n_ctx, 6, 3), positions % 4, positions, m % 2);
                spec.mask = (StringList){masks + m, count};
                check_gradient(spec, 9, n_ctx > 5 ? 0.2 : 0.6, 4);
            }
}

TEST(edge_shapes) {
    const ModelSpec shapes[] = {
        sizes(2, 3, 7, 1, 5, 4, 4), /* d_head 1 */
        sizes(2, 2, 6, 3, 1, 5, 5), /* n_ctx 1 */
        sizes(1, 1, 8, 8, 6, 8, 8), /* d_model equal to d_vocab */
        sizes(3, 1, 4, 2, 3, 1, 2), /* one token */
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (int positions = 0; POSITIONS_NAMES[positions]; positions++)
            check_gradient(with_options(shapes[i], (positions + (int)i) % 4, positions, i % 2), 4,
                           0.7, SIZE_MAX);
}

/* Sizes that cross the edges of tiles, blocks, bands, chunks and slices. */
TEST(larger_shapes) {
    for (int positions = 0; POSITIONS_NAMES[positions]; positions++) {
        int norm = (positions + 3) % 4;
        check_gradient(with_options(sizes(2, 2, 35, 33, 7, 53, 37), norm, positions, false), 3, 1,
                       3);
        check_gradient(with_options(sizes(2, 2, 6, 3, 101, 7, 5), norm, positions, true), 3, 0.5,
                       3);
        check_gradient(with_options(sizes(2, 1, 5, 4, 11, 7, 5), norm, positions, true), 40, 0.2,
                       3);
    }
}

static ModelSpec with_clamps(ModelSpec spec, const char *list) {
    const Value *clamps = toml_parse_value(&test_arena, list, &test_error);
    assert_ok(clamps && clamps_read(&test_arena, clamps, NULL, &spec, &test_error));
    return spec;
}

static const char *const CLAMPS[] = {
    "[{heads = 'L0H0', pattern = 's == d - 1'}, {heads = 'L1H1', silence = true}]",
    "[{heads = 'L1H0', pattern = '2*(tok[s-1] == tok[d]) - 0.3*(d - s)'}]",
    "[{heads = 'L*H1', pattern = 'tok[s] > tok[d]'}, {heads = 'L0H0', silence = true}]",
};

TEST(clamped_heads_under_every_kind_of_positions) {
    for (size_t c = 0; c < COUNT_OF(CLAMPS); c++)
        for (int positions = 0; POSITIONS_NAMES[positions]; positions++) {
            int norm = (positions + (int)c) % 4;
            ModelSpec small = with_options(sizes(2, 2, 5, 3, 6, 4, 3), norm, positions, c == 1);
            ModelSpec large = with_options(sizes(2, 2, 6, 3, 53, 7, 5), norm, positions, c == 2);
            static const char *const masks[] = {"s != d", "s <= d and d - s < 3"};
            if (positions == POSITIONS_LEARNED) large.mask = (StringList){masks, 2};
            check_gradient(with_clamps(small, CLAMPS[c]), 5, 0.7, SIZE_MAX);
            check_gradient(with_clamps(large, CLAMPS[c]), 6, 0.3, 2);
        }
}

TEST(what_a_clamp_replaces_has_exactly_no_gradient) {
    for (int positions = 0; POSITIONS_NAMES[positions]; positions++) {
        Arena arena = {0};
        ModelSpec spec = with_options(sizes(2, 2, 9, 4, 21, 7, 5), NORM_LAYERNORM, positions, true);
        StepCase c = step_case(&arena, with_clamps(spec, CLAMPS[0]), 9, 0.5, 0);
        Plan plan = sliced_plan(&c);
        const float *gradient = gradient_under(&arena, &c, &plan, 1, &(BatchLoss){0});
        for (size_t p = 0; p < c.layout.n_portions; p++) {
            const Portion *portion = &c.layout.portions[p];
            TensorKind kind = portion->tensor->kind;
            bool moves_values = kind == TENSOR_W_V || kind == TENSOR_B_V || kind == TENSOR_W_O;
            bool idle = portion->head == portion->tensor->layer && (portion->head || !moves_values);
            size_t zeros = 0;
            for (size_t i = 0; i < portion->count; i++) zeros += gradient[portion->offset + i] == 0;
            if (idle) assert_int_equal(zeros, portion->count);
            if (!idle && kind != TENSOR_B_K) assert_true(zeros < portion->count);
        }
        arena_free(&arena);
    }
}

TEST(the_check_fails_on_planted_errors) {
    Arena arena = {0};
    ModelSpec spec =
        with_options(sizes(2, 2, 5, 4, 4, 6, 3), NORM_LAYERNORM, POSITIONS_ROTARY, true);
    StepCase c = step_case(&arena, spec, 3, 1, 0);
    const double *expected = exact_gradient(&arena, &c, SIZE_MAX);
    Plan plan = sliced_plan(&c);
    float *gradient = gradient_under(&arena, &c, &plan, 1, &(BatchLoss){0});
    const float factors[] = {-1, 0, 1.01F, NAN};
    for (const TensorInfo *t = c.layout.tensors; t < c.layout.tensors + c.layout.n_tensors; t++) {
        float *largest = gradient + t->offset;
        for (float *g = largest; g < gradient + t->offset + t->count; g++)
            if (fabsf(*g) > fabsf(*largest)) largest = g;
        float right = *largest;
        for (size_t i = 0; i < COUNT_OF(factors); i++) {
            *largest = right * factors[i];
            assert_ptr_equal(first_mismatch(&c.layout, gradient, expected), t);
        }
        *largest = right;
    }
    assert_null(first_mismatch(&c.layout, gradient, expected));
    arena_free(&arena);
}

static void check_same_bits(const StepCase *c, Arena *arena) {
    Plan plan = sliced_plan(c);
    plan.kernels = test_variants()[0];
    BatchLoss first_loss, loss;
    const float *first = gradient_under(arena, c, &plan, 1, &first_loss);
    const int threads[] = {2, 5, 1, 19};
    for (size_t v = 1; (plan.kernels = test_variants()[v]); v++) {
        if (!plan.kernels->fused) first = gradient_under(arena, c, &plan, 1, &first_loss);
        for (size_t t = 0; t < COUNT_OF(threads); t++) {
            assert_memory_equal(gradient_under(arena, c, &plan, threads[t], &loss), first,
                                c->layout.n_params * sizeof(float));
            assert_true(loss.loss == first_loss.loss);
        }
    }
}

TEST(same_bits_for_any_threads_and_any_fused_kernels) {
    for (int positions = 0; POSITIONS_NAMES[positions]; positions++) {
        Arena arena = {0};
        ModelSpec spec = with_options(sizes(2, 2, 19, 9, 21, 11, 13), (positions + 1) % 4,
                                      positions, positions % 2);
        if (positions % 2 == 0) spec = with_clamps(spec, CLAMPS[positions / 2]);
        static const char *const masks[] = {"abs(d - s) < 9", "bidirectional"};
        if (positions == POSITIONS_LEARNED) spec.mask = (StringList){masks, 2};
        StepCase c = step_case(&arena, spec, 50, positions % 2 ? 1 : 0.3, 0);
        check_same_bits(&c, &arena);
        arena_free(&arena);
    }
}

TEST(evaluation_gives_each_position_its_loss_and_prediction) {
    enum { ROWS = 37, T = 19 };
    Arena arena = {0};
    for (int sparse = 0; sparse < 2; sparse++) {
        ModelSpec spec =
            with_options(sizes(2, 2, 9, 4, T, 7, 21), NORM_RMS, POSITIONS_LEARNED, false);
        StepCase c = step_case(&arena, spec, ROWS, sparse ? 0.1 : 0.9, 0);
        double expected[ROWS * T] = {0};
        float losses[ROWS * T] = {0};
        int32_t likeliest[ROWS * T] = {0}, predictions[ROWS * T] = {0};
        exact_loss(&c, expected, likeliest);
        Stepper *stepper = stepper_create(&arena, &c.layout, 4, NULL, &test_error);
        assert_ok(stepper);
        stepper_evaluate(stepper, c.weights, step_case_rows(&c), losses, predictions);
        for (int i = 0; i < ROWS * T; i++) assert_close(losses[i], expected[i], 1e-5);
        assert_memory_equal(predictions, likeliest, sizeof likeliest);
    }
    arena_free(&arena);
}

TEST(a_batch_with_nothing_scored_has_no_gradient) {
    Arena arena = {0};
    StepCase c = step_case(&arena, sizes(1, 2, 4, 2, 3, 5, 5), 4, 0, 0);
    c.sequences[0].targets[2] = UNSCORED;
    Plan plan = sliced_plan(&c);
    BatchLoss loss;
    const float *gradient = gradient_under(&arena, &c, &plan, 1, &loss);
    assert_int_equal(loss.scored, 0);
    for (size_t i = 0; i < c.layout.n_params; i++) assert_true(gradient[i] == 0);
    arena_free(&arena);
}

/* The slices' memory is used again, and only what was written there is cleared. */
TEST(a_step_keeps_nothing_of_the_one_before) {
    for (int paths = 0; paths < 4; paths++) {
        Arena arena = {0};
        ModelSpec spec = sizes(2, 2, 19, 4, 5, 150, 7);
        StepCase before = step_case(&arena, spec, 9, 1, 1), c = step_case(&arena, spec, 9, 0.5, 2);
        for (int row = 3; row < 6; row++) /* the second slice */
            for (int i = 0; i < c.sequences[row].length; i++)
                c.sequences[row].targets[i] = UNSCORED;
        Plan plan = sliced_plan(&c);
        plan.tables = paths & 1;
        Pool *pool = pool_create(&arena, paths & 2 ? 3 : 1, &test_error);
        Stepper *stepper = stepper_from_plan(&arena, &plan, pool, &test_error);
        float *gradient = arena_new(&arena, float, c.layout.n_params);
        assert_ok(pool && stepper && gradient);
        stepper_gradient(stepper, before.weights, step_case_rows(&before), gradient);
        stepper_gradient(stepper, c.weights, step_case_rows(&c), gradient);
        pool_destroy(pool);
        assert_null(first_mismatch(&c.layout, gradient, exact_gradient(&arena, &c, 3)));
        assert_memory_equal(gradient, gradient_under(&arena, &c, &plan, 3, &(BatchLoss){0}),
                            c.layout.n_params * sizeof(float));
        arena_free(&arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_weight_under_every_option),
        cmocka_unit_test(another_scale_epsilon_and_base),
        cmocka_unit_test(every_kind_of_mask),
        cmocka_unit_test(edge_shapes),
        cmocka_unit_test(larger_shapes),
        cmocka_unit_test(clamped_heads_under_every_kind_of_positions),
        cmocka_unit_test(what_a_clamp_replaces_has_exactly_no_gradient),
        cmocka_unit_test(the_check_fails_on_planted_errors),
        cmocka_unit_test(same_bits_for_any_threads_and_any_fused_kernels),
        cmocka_unit_test(evaluation_gives_each_position_its_loss_and_prediction),
        cmocka_unit_test(a_batch_with_nothing_scored_has_no_gradient),
        cmocka_unit_test(a_step_keeps_nothing_of_the_one_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
