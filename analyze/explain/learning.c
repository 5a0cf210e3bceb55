#include "analyze/explain/learning.h"

#include <math.h>

#include "analyze/linalg/matrix.h"

bool measure_floor(Arena *arena, const Subject *subject, Criterion criterion, Effect *floor,
                   Error *err) {
    bool *all = ablation_new_cuts(arena, &subject->model, 1, err);
    if (all) edge_set_invert(&subject->model, all);
    return all &&
           ablation_measure(
               subject,
               &(Ablation){.with = ABLATE_MEAN, .n_trials = 1, .cuts = all, .criterion = criterion},
               floor, err);
}

static void count_targets(void *context, const Visit *visit) {
    (void)context;
    const Sequence *row = &visit->row->sequence;
    for (int i = 0; i < row->length; i++)
        if (row->targets[i] != UNSCORED) ((double *)visit->sums)[row->targets[i]] += 1;
}

/* Fills losses[n_outputs] with each target's loss under the better of two guesses: a uniform one,
 * and the other targets' frequencies with one added to each. */
static bool choose_guess(const Subject *subject, double *losses, Error *err) {
    int n_outputs = subject->model.spec.d_vocab_out;
    double total = 0, sum = 0;
    RowLoop loop = {.visit = count_targets,
                    .sums = losses,
                    .sums_size = sizeof(double) * (size_t)n_outputs,
                    .rows_only = true};
    if (!for_each_row(subject, &subject->data, &loop, err)) return false;
    for (int o = 0; o < n_outputs; o++) total += losses[o];
    for (int o = 0; o < n_outputs; o++) {
        double count = losses[o];
        if (count > 0) losses[o] = -log(count / (total - 1 + n_outputs));
        sum += count * losses[o];
    }
    if (sum / total >= log(n_outputs)) matrix_fill(matrix_of(losses, 1, n_outputs), log(n_outputs));
    return true;
}

/* Tallies the guess's loss less the model's. */
static void compare_with_guess(void *context, const Visit *visit) {
    const Matrix64 *losses = context;
    const Sequence *row = &visit->row->sequence;
    double gain = -row_loss(visit->row, visit->readout);
    for (int i = 0; i < row->length; i++)
        if (row->targets[i] != UNSCORED) gain += losses->data[row->targets[i]];
    tally_add(visit->sums, gain, row_scored(visit->row));
}

/* Each gain is held against its own noise: a floor far above guessing is also far noisier. */
bool learning_measure(Arena *arena, const Subject *subject, Learning *learning, Error *err) {
    Matrix64 losses = matrix_new(arena, 1, subject->model.spec.d_vocab_out);
    Effect floor;
    Tally over_guess;
    RowLoop loop = {.visit = compare_with_guess,
                    .context = &losses,
                    .sums = &over_guess,
                    .sums_size = sizeof over_guess,
                    .omit = KEEP_STREAM,
                    .reads_logits = true,
                    .scored_only = true};
    if (!arena_ok(arena, err) || !measure_floor(arena, subject, (Criterion){0}, &floor, err) ||
        !choose_guess(subject, losses.data, err) ||
        !for_each_row(subject, &subject->data, &loop, err))
        return false;
    Estimate gains[] = {effect_change(&floor), tally_estimate(&over_guess)};
    *learning = (Learning){
        floor.baseline_loss, floor, floor.baseline_loss + gains[1].mean,
        gains[gains[1].mean < gains[0].mean],
        judge_both(judge_above(gains[0], LEAST_GAIN), judge_above(gains[1], LEAST_GAIN))};
    return true;
}
