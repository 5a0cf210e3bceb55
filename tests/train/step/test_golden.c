/* Gradients and ten AdamW steps against TransformerLens under PyTorch. */
#include "tests/support/support.h"

#include <math.h>

#include "common/config/config.h"
#include "common/format/safetensors.h"
#include "common/model/checkpoint.h"
#include "tests/support/step_case.h"

static const char *const CASES[] = {"one-layer-plain", "one-layer-classifier",
                                    "two-layer-layernorm", "two-layer-shortformer",
                                    "two-layer-rotary"};

typedef struct {
    Config config;
    Task task;
    Checkpoint start;
    TensorFile expected;
} Golden;

static void open_golden(const char *name, Golden *g) {
    const char *config = test_format("tests/golden/%s/train.toml", name);
    assert_ok(config_load(&test_arena, config, (StringList){0}, &g->config, &test_error));
    assert_ok(
        task_open(&test_arena, &g->config.task, g->config.model.n_ctx, &g->task, &test_error));
    ModelSpec spec = g->config.model;
    spec.d_vocab = g->task.d_vocab;
    spec.d_vocab_out = g->task.d_vocab_out;
    assert_ok(checkpoint_read_as(&test_arena, g->config.init_from, &spec, &g->start, &test_error));
    assert_ok(safetensors_read(&test_arena,
                               test_format("tests/golden/%s/expected.safetensors", name),
                               &g->expected, &test_error));
}

static float *as_floats(const Checkpoint *checkpoint) {
    float *weights = arena_new(&test_arena, float, checkpoint->layout.n_params);
    assert_ok(arena_ok(&test_arena, &test_error));
    for (size_t i = 0; i < checkpoint->layout.n_params; i++)
        weights[i] = (float)checkpoint->weights[i];
    return weights;
}

static double *expected_flat(const Golden *g, const char *prefix) {
    const Layout *layout = &g->start.layout;
    double *flat = arena_new(&test_arena, double, layout->n_params);
    assert_ok(arena_ok(&test_arena, &test_error));
    for (const TensorInfo *t = layout->tensors; t < layout->tensors + layout->n_tensors; t++) {
        const StoredTensor *stored =
            tensor_file_find(&g->expected, test_format("%s.%s", prefix, t->name));
        require(stored && stored_count(stored) == t->count, "no %s.%s", prefix, t->name);
        stored_to_doubles(stored, flat + t->offset);
    }
    return flat;
}

static void golden_row(const void *task, int row, Sequence *sequence) {
    task_train_row(task, (Batch){.size = 3}, row, sequence);
}

TEST(gradients) {
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Golden g;
        open_golden(CASES[i], &g);
        float *weights = as_floats(&g.start), *gradient = as_floats(&g.start);
        Stepper *stepper = stepper_create(&test_arena, &g.start.layout, 3, NULL, &test_error);
        assert_ok(stepper);
        BatchLoss loss =
            stepper_gradient(stepper, weights, (Rows){golden_row, &g.task, 3}, gradient);
        assert_close(loss.loss / (double)loss.scored,
                     stored_at(tensor_file_find(&g.expected, "adamw.losses"), 0), 1e-5);
        const TensorInfo *wrong =
            first_mismatch(&g.start.layout, gradient, expected_flat(&g, "grad"));
        require(!wrong, "%s: the gradient of %s is wrong", CASES[i], wrong->name);
    }
}

TEST(ten_adamw_steps_through_the_program) {
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Golden g;
        Checkpoint end;
        open_golden(CASES[i], &g);
        const char *out = scratch_path(CASES[i]);
        run_ok(TRAIN " tests/golden/%s/train.toml --out '%s'", CASES[i], out);
        assert_ok(checkpoint_read(&test_arena, test_format("%s/model.safetensors", out), &end,
                                  &test_error));
        double *expected = expected_flat(&g, "adamw");
        for (int l = 0; l < end.layout.spec.n_layers; l++) {
            const TensorInfo *b_K = layout_find(&end.layout, TENSOR_B_K, l);
            for (size_t at = 0; end.layout.spec.positions != POSITIONS_ROTARY && at < b_K->count;
                 at++)
                expected[b_K->offset + at] = NAN; /* see tests/golden/README.md */
        }
        const TensorInfo *wrong = first_mismatch(&end.layout, as_floats(&end), expected);
        require(!wrong, "%s: %s is wrong after ten steps", CASES[i], wrong->name);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients),
        cmocka_unit_test(ten_adamw_steps_through_the_program),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
