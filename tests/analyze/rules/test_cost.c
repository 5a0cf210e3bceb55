/* The cost of rules, against plain ablations and central differences. */
#include <math.h>

#include "analyze/measure/ablation.h"
#include "analyze/rules/cost.h"
#include "analyze/rules/sample.h"
#include "tests/support/analysis.h"

enum { N_MODELS = 40, N_ROWS = 5, MOST_HEADS = 9 };

typedef struct {
    Subject subject;
    Formula formulas[MOST_HEADS];
    bool fitted[MOST_HEADS];
    Coster *coster;
} Case;

/* Two slopes a head. Of the rows, none, some or all are kept. */
static Case *random_case(uint64_t seed) {
    static const Quantity LAG = {OF_SLOPE, .text = "(d - s)"}, TOKEN = {OF_SLOPE, .text = "tok[s]"};
    static const size_t KEPT[] = {0, 1 << 14, 1 << 16, 1 << 24};
    ModelSpec spec = random_spec(seed);
    Case *c = arena_new(&test_arena, Case, 1);
    c->subject = subject_on_rows(random_model(spec, seed), random_rows(&spec, N_ROWS, true, seed));
    for (int h = 0; h < c->subject.model.total_heads; h++) {
        c->fitted[h] = (seed + (uint64_t)h) % 3 > 0;
        if (c->fitted[h])
            c->formulas[h] = (Formula){
                2,
                {{sin(h + 1), .feature.quantity = &LAG}, {cos(h) / 4, .feature.quantity = &TOKEN}}};
    }
    c->coster = coster_new(&test_arena, &c->subject, c->fitted, KEPT[seed % 4], &test_error);
    assert_non_null(c->coster);
    return c;
}

static double plain_stage(const Case *c, int stage) {
    const Model *model = &c->subject.model;
    Guide guides[MOST_HEADS] = {0};
    for (int h = 0; h < model->total_heads; h++)
        if (c->fitted[h] && (stage == model->spec.n_layers || stage == model->heads[h].layer))
            guides[h] = guide_of_rule(
                own_rule(&test_arena, formula_text(&test_arena, &c->formulas[h], NULL)));
    Ablation ablation = {
        .with = ABLATE_ZERO, .n_trials = 1, .guides = guides, .criterion.kind = CRITERION_KL};
    Effect effect;
    assert_ok(ablation_measure(&c->subject, &ablation, &effect, &test_error));
    return effect.cost;
}

static double measured(Case *c, int layer, int64_t n_rows, Cost *cost, double *gradient) {
    assert_ok(cost_measure(c->coster, (CostRequest){c->formulas, layer, n_rows, gradient}, cost,
                           &test_error));
    return cost->total;
}

/* Each change is first glanced at, so that some rows have seen it and others have not. */
TEST(the_cost_follows_each_change_of_a_rule) {
    int n_large = 0;
    for (uint64_t seed = 0; seed < N_MODELS; seed++) {
        Case *c = random_case(seed);
        const Model *model = &c->subject.model;
        Cost cost = {0}, glance = {0};
        measured(c, EVERY_LAYER, N_ROWS, &cost, NULL);
        for (int h = 0; h < model->total_heads; h++) {
            c->formulas[h].terms[0].weight *= -2;
            measured(c, model->heads[h].layer, 2, &glance, NULL);
            double plain = model->spec.n_layers > 1 ? plain_stage(c, model->spec.n_layers) : 0;
            for (int l = 0; l < model->spec.n_layers; l++) plain += plain_stage(c, l);
            assert_close(measured(c, model->heads[h].layer, N_ROWS, &cost, NULL), plain, 1e-10);
            n_large += plain > 0.01;
        }
    }
    assert_true(n_large > N_MODELS);
}

TEST(its_gradient_agrees_with_central_differences) {
    int n_large = 0;
    for (uint64_t seed = 0; seed < N_MODELS; seed++) {
        Case *c = random_case(seed);
        Cost cost = {0};
        double gradient[MOST_HEADS * MAX_TERMS];
        measured(c, EVERY_LAYER, N_ROWS, &cost, gradient);
        for (int h = 0; h < c->subject.model.total_heads; h++)
            for (int t = 0; t < c->formulas[h].n_terms; t++) {
                double *weight = &c->formulas[h].terms[t].weight;
                *weight += 1e-5;
                double up = measured(c, EVERY_LAYER, N_ROWS, &cost, NULL);
                *weight -= 2e-5;
                double slope = (up - measured(c, EVERY_LAYER, N_ROWS, &cost, NULL)) / 2e-5;
                *weight += 1e-5;
                assert_close(gradient[h * MAX_TERMS + t], slope, 1e-5 * (1 + fabs(slope)));
                n_large += fabs(slope) > 0.01;
            }
    }
    assert_true(n_large > N_MODELS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cost_follows_each_change_of_a_rule),
        cmocka_unit_test(its_gradient_agrees_with_central_differences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
