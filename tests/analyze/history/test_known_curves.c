/* The rule for transitions, scored on curves whose truth is known. It was settled on the first half
 * of them. The second half only measures it: docs/timeline.md reports the counts that this prints.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "analyze/history/transition.h"
#include "common/base/portable_math.h"
#include "common/base/random.h"
#include "tests/support/support.h"

enum { MOST_POINTS = 401, PER_FAMILY = 100 };
enum { SETTLED_ON, HELD_OUT, N_HALVES };

typedef struct {
    char name[64];
    double steps[MOST_POINTS], losses[MOST_POINTS], rates[MOST_POINTS];
    size_t count;
    int n_drops;
    double windows[2][2]; /* the steps between which each drop's midpoint lies */
} Known;

typedef struct {
    int curves, drops, misses, false_alarms;
} Score;

static Transitions find(const Known *known, const double *losses) {
    Transitions found;
    assert_ok(find_transitions(&test_arena,
                               (Losses){known->steps, losses, known->rates, known->count}, 0,
                               &found, &test_error));
    return found;
}

static void assert_scale_is_no_matter(const Known *known, const Transitions *found) {
    static const double SCALES[] = {10, 0.1};
    for (size_t s = 0; s < COUNT_OF(SCALES); s++) {
        double losses[MOST_POINTS];
        for (size_t i = 0; i < known->count; i++) losses[i] = SCALES[s] * known->losses[i];
        Transitions scaled = find(known, losses);
        require(scaled.count == found->count && scaled.rose == found->rose &&
                    scaled.coarse_until == found->coarse_until &&
                    transitions_are_settled(&scaled) == transitions_are_settled(found),
                "%s times %g has another verdict", known->name, SCALES[s]);
        for (int t = 0; t < found->count; t++)
            assert_close(scaled.items[t].midpoint, found->items[t].midpoint, 1e-6);
    }
}

static void score_curve(const Known *known, Score *score) {
    Transitions found = find(known, known->losses);
    assert_scale_is_no_matter(known, &found);
    int hits = 0;
    for (int d = 0; d < known->n_drops; d++) {
        bool hit = false;
        for (const Transition *t = found.items; t < found.items + found.count; t++)
            hit |= t->midpoint >= known->windows[d][0] && t->midpoint <= known->windows[d][1];
        hits += hit;
    }
    if (hits < known->n_drops || hits < found.count)
        print_message("%s: %d of %d found, and %d others\n", known->name, hits, known->n_drops,
                      found.count - hits);
    score->curves++;
    score->drops += known->n_drops;
    score->misses += known->n_drops - hits;
    score->false_alarms += found.count - hits;
}

static void print_score(const char *what, int half, Score score) {
    print_message("%s, %s: %d curves, %d drops, %d missed, %d false alarms\n", what,
                  half == HELD_OUT ? "held out" : "settled on", score.curves, score.drops,
                  score.misses, score.false_alarms);
}

/* ---- Drawn curves, over t from 0 to 1 ---- */

typedef enum { DECAY, POWER_LAW, FLAT, TO_ZERO, OVERFIT, DROP, DOUBLE_DROP, GROKKING } Family;
static const char *const FAMILY_NAMES[] = {"decay",   "power law", "flat",        "to zero",
                                           "overfit", "drop",      "double drop", "grokking"};

typedef struct {
    Family family;
    double fall, time;                     /* of the initial decay */
    double size[2], middle[2], breadth[2]; /* of logistic drops */
    double slope, hump;
} Shape;

static double between(Random *random, double low, double high) {
    return low * pow(high / low, random_uniform(random));
}

static Shape draw_shape(Family family, Random *random) {
    Shape shape = {family, .fall = between(random, 0.1, 3)};
    shape.time = family >= DROP ? between(random, 0.003, 0.02) : between(random, 0.01, 0.4);
    shape.middle[0] =
        family == DOUBLE_DROP ? between(random, 0.25, 0.4) : between(random, 0.3, 0.8);
    shape.middle[1] = between(random, 0.7, 0.85);
    for (int d = 0; d < 2; d++) {
        shape.size[d] = between(random, 0.06, 1.5);
        shape.breadth[d] = shape.middle[0] * between(random, 0.01, 0.06);
    }
    shape.slope = fmin(shape.size[0], shape.size[1]) * between(random, 0.01, 0.4);
    shape.hump = between(random, 0.3, 3);
    return shape;
}

static double drop_left(const Shape *s, int d, double t) {
    return 1 / (1 + exp((t - s->middle[d]) / s->breadth[d]));
}

static double loss_of(const Shape *s, double t) {
    double decay = s->fall * exp(-t / s->time), slope = s->slope * (1 - t);
    switch (s->family) {
    case DECAY: return 1 + decay + slope;
    case POWER_LAW: return 1 + s->fall / sqrt(1 + 10 * t / s->time);
    case FLAT: return 1;
    case TO_ZERO: return 1e-3 + s->fall * exp(-5 * t / s->time);
    case OVERFIT: return 1 + decay + s->hump * t;
    case DROP: return 1 + decay + slope + s->size[0] * drop_left(s, 0, t);
    case DOUBLE_DROP:
        return 1 + decay + slope + s->size[0] * drop_left(s, 0, t) +
               s->size[1] * drop_left(s, 1, t);
    case GROKKING: return 1 + (s->size[0] + s->hump * (1 - exp(-10 * t))) * drop_left(s, 0, t);
    }
    return NAN;
}

/* Noise is a share of the loss, white or in waves; a third of the curves have a spike. */
static void disturb(Known *known, double noise, Random *random) {
    double memory = random_uniform(random) < 0.5 ? 0 : 0.8, wave = 0, spike = 0;
    size_t spike_at = (size_t)(random_uniform(random) * 3 * (double)known->count);
    double height = between(random, 0.1, 2);
    for (size_t i = 1; i < known->count; i++) {
        wave = memory * wave + sqrt(1 - memory * memory) * random_normal(random);
        spike = i == spike_at ? height : spike * 0.4;
        known->losses[i] *= 1 + noise * wave + spike;
    }
}

/* A third of the curves warm up, and a third start from a loss up to 50 times too high. */
static void draw_curve(Family family, uint64_t seed, Known *known) {
    Random random = random_stream(seed, RANDOM_TEST, family, 0);
    Shape shape = draw_shape(family, &random);
    double warm_up = random_uniform(&random) < 1.0 / 3 ? between(&random, 0.03, 0.3) : 0;
    *known = (Known){.count = (size_t)between(&random, 50, MOST_POINTS),
                     .n_drops = family == DOUBLE_DROP ? 2 : family >= DROP};
    snprintf(known->name, sizeof known->name, "%s %d", FAMILY_NAMES[family], (int)seed);
    for (size_t i = 0; i < known->count; i++) {
        double t = (double)i / (double)(known->count - 1);
        known->steps[i] = 1000 * t;
        known->rates[i] = t < warm_up ? (t + 1e-3) / (warm_up + 1e-3) : 1;
        double learnt = t < warm_up ? t * t / (2 * warm_up) : t - warm_up / 2;
        known->losses[i] = loss_of(&shape, learnt / (1 - warm_up / 2));
    }
    for (int d = 0; d < known->n_drops; d++) {
        double middle = warm_up / 2 + shape.middle[d] * (1 - warm_up / 2);
        double margin = 3 * shape.breadth[d] + 2.0 / (double)known->count;
        known->windows[d][0] = 1000 * (middle - margin);
        known->windows[d][1] = 1000 * (middle + margin);
    }
    double smallest = family == DOUBLE_DROP ? fmin(shape.size[0], shape.size[1]) : shape.size[0];
    double noise = family == TO_ZERO ? 0.2
                   : family >= DROP  ? smallest / (20 + 20 * smallest)
                                     : 0.02;
    disturb(known, noise * between(&random, 0.02, 1), &random);
    if (random_uniform(&random) < 1.0 / 3) known->losses[0] *= between(&random, 2, 50);
}

TEST(drawn_curves_have_few_misses_and_false_alarms) {
    for (int half = 0; half < N_HALVES; half++) {
        Score score = {0};
        for (Family family = 0; family < COUNT_OF(FAMILY_NAMES); family++)
            for (int c = 0; c < PER_FAMILY; c++) {
                Known known;
                draw_curve(family, 2 * (uint64_t)c + (uint64_t)half, &known);
                score_curve(&known, &score);
            }
        print_score("drawn", half, score);
        assert_true(score.misses <= score.drops / 50 && score.false_alarms <= score.curves / 100);
    }
}

/* ---- Real runs ---- */

static double next_number(const char **at) {
    char *end;
    double number = strtod(*at, &end);
    require(end != *at, "no number at %.20s", *at);
    *at = end;
    return number;
}

/* The file's first lines give its layout. Returns the curve's half. */
static int read_curve(const char *line, Known *known) {
    size_t length = strcspn(line, " ");
    *known = (Known){0};
    snprintf(known->name, sizeof known->name, "%.*s", (int)length, line);
    line += length;
    int half = (int)next_number(&line);
    double every = next_number(&line), warm_up = next_number(&line);
    known->windows[0][0] = next_number(&line);
    known->windows[0][1] = next_number(&line);
    known->n_drops = known->windows[0][1] > 0;
    for (size_t i = 0; *line != '\n' && i < MOST_POINTS; known->count = ++i) {
        known->steps[i] = every * (double)i;
        known->rates[i] = fmin(1, (known->steps[i] + 1) / fmax(warm_up, 1));
        known->losses[i] = next_number(&line);
    }
    return half;
}

static const char *next_curve(const char *line) {
    do line = strchr(line, '\n') + 1;
    while (*line == '#');
    return *line ? line : NULL;
}

#define REAL_CURVES "tests/analyze/history/curves.txt"

TEST(real_curves_have_few_misses_and_false_alarms) {
    Score scores[N_HALVES] = {{0}};
    for (const char *line = read_whole(REAL_CURVES).data; (line = next_curve(line));) {
        Known known;
        int half = read_curve(line, &known);
        score_curve(&known, &scores[half]);
    }
    for (int half = 0; half < N_HALVES; half++) {
        print_score("real", half, scores[half]);
        assert_true(scores[half].drops >= 15);
        assert_true(scores[half].misses <= 1 && scores[half].false_alarms == 0);
    }
}

static Transitions of_real_curve(const char *name, double first_loss) {
    const char *line = strstr(read_whole(REAL_CURVES).data, test_format("\n%s ", name));
    require(line, "there is no curve %s", name);
    Known known;
    read_curve(line + 1, &known);
    if (first_loss > 0) known.losses[0] = first_loss;
    return find(&known, known.losses);
}

TEST(a_drop_of_four_hundredths_counts_where_the_loss_is_small) {
    Transitions found = of_real_curve("markov,seed=0", 0);
    require(found.count == 1, "there are %d transitions", found.count);
    assert_close(found.largest->midpoint, 1013, 25);
    assert_close(found.largest->loss_before, 0.563, 0.005);
    assert_close(found.largest->loss_after, 0.527, 0.005);
}

TEST(a_huge_first_loss_hides_nothing) {
    static const double FIRST_LOSSES[] = {0, 30, 1e4};
    for (size_t i = 0; i < COUNT_OF(FIRST_LOSSES); i++) {
        Transitions found = of_real_curve("induction,init_scale=2.5,seed=0", FIRST_LOSSES[i]);
        require(found.count == 1, "there are %d transitions", found.count);
        assert_close(found.largest->midpoint, 790, 20);
        assert_close(found.largest->loss_before - found.largest->loss_after, 3.16 - 2.54, 0.1);
    }
}

TEST(a_rise_is_described_and_is_no_plateau) {
    Transitions found = of_real_curve("grokking,seed=0", 0);
    require(found.rose && found.largest, "the rise or the drop was missed");
    assert_close(found.rise.loss_before, 3.188, 0.001);
    assert_close(found.rise.loss_at_peak, 6.3, 0.2);
    assert_true(found.rise.fall_end - found.rise.fall_onset > 2000);
    assert_true(found.largest->loss_before > 5 && found.largest->end - found.largest->onset > 1000);
}

TEST(warming_up_is_no_plateau) {
    Transitions found = of_real_curve("bigram,warmup=200,seed=0", 0);
    assert_true(found.count == 0 && transitions_are_settled(&found));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(drawn_curves_have_few_misses_and_false_alarms),
        cmocka_unit_test(real_curves_have_few_misses_and_false_alarms),
        cmocka_unit_test(a_drop_of_four_hundredths_counts_where_the_loss_is_small),
        cmocka_unit_test(a_huge_first_loss_hides_nothing),
        cmocka_unit_test(a_rise_is_described_and_is_no_plateau),
        cmocka_unit_test(warming_up_is_no_plateau),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
