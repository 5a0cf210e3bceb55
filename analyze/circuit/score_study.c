#include "analyze/circuit/score_study.h"

#include <math.h>

#include "analyze/data/saved.h"
#include "analyze/model/masked.h"

/* Studies go by layer, so the last has the most parts. */
static void *new_scratch(Arena *arena, const void *context) {
    const ScoreStudies *all = context;
    size_t length = (size_t)all->max_length, square = length * length;
    size_t parts = (size_t)all->studies[all->n_studies - 1].split.n_keys * length *
                   (size_t)all->folded.model->spec.d_head;
    TermScratch scratch = {arena_new(arena, double, parts), arena_new(arena, double, parts),
                           arena_new(arena, double, square), arena_new(arena, double, square)};
    return arena_copy(arena, &scratch, sizeof scratch);
}

static void tally_term(TermSums *sums, Mask mask, Matrix64 term, Matrix64 pattern,
                       const bool *counts) {
    double lift = 0, destinations = 0;
    for (int i = !mask.sees_future; i < term.rows; i++) {
        if (!counts[i]) continue;
        const double *x = &AT(term, i, 0), *a = &AT(pattern, i, 0);
        double mean = visible_mean(mask, i, x, term.cols), squares = 0;
        for (int j = 0, end = mask_end(mask, i, term.cols); j < end; j++) {
            if (mask.visible && !mask_shows(mask, i, j)) continue;
            lift += a[j] * (x[j] - mean);
            squares += (x[j] - mean) * (x[j] - mean);
        }
        sums->squares += squares;
        sums->count += mask_count(mask, i, term.cols);
        destinations++;
    }
    tally_add(&sums->lift, lift, destinations);
}

static Matrix64 saved_square(const Array *array, int64_t row, int length) {
    return matrix_cols(saved_row(array, row, length), 0, length);
}

/* Returns the largest gap between a score and the sum of its terms. */
static double visit_head(const HeadStudy *study, TermScratch *scratch, const Visit *visit) {
    const HeadCache *head = &visit->cache->heads[study->split.head];
    int n = visit->cache->length, n_terms = count_terms(&study->split);
    Matrix64 term = matrix_of(scratch->term, n, n), rebuilt = matrix_of(scratch->rebuilt, n, n);
    Matrix64 real = matrix_of(head->scores, n, n), pattern = matrix_of(head->pattern, n, n);
    TermSums *sums = (TermSums *)visit->sums + study->first;
    Mask mask = head_mask(study->split.folded->model, study->split.head, n);
    score_parts(&study->split, visit->cache, scratch->q, scratch->k);
    matrix_fill(rebuilt, 0);
    for (int t = 0; t < n_terms; t++) {
        score_term(&study->split, scratch->q, scratch->k, t, term);
        matrix_add(rebuilt, term, 1);
        tally_term(&sums[t], mask, term, pattern, visit->row->counts);
        if (study->saved) matrix_copy(saved_square(study->saved[t], visit->index, n), term);
    }
    tally_term(&sums[n_terms], mask, real, pattern, visit->row->counts);
    if (study->saved) matrix_copy(saved_square(study->saved[n_terms], visit->index, n), real);
    return largest_gap(rebuilt, real);
}

static void visit_row(void *context, const Visit *visit) {
    const ScoreStudies *all = context;
    double *error = &all->errors[visit->thread];
    for (int s = 0; s < all->n_studies; s++)
        *error = fmax(*error, visit_head(&all->studies[s], visit->scratch, visit));
}

static bool begin_saving(ScoreStudies *all, const Data *data, size_t n_sums, Findings *out,
                         Error *err) {
    if (!saved_begin(data, size_mul(n_sums, (size_t)data->max_length), out, err)) return false;
    for (HeadStudy *study = all->studies; study < all->studies + all->n_studies; study++) {
        int n_terms = count_terms(&study->split);
        const char *whole = arena_format(all->arena, "%s.scores", head_of(study));
        study->saved = arena_new(all->arena, Array *, (size_t)n_terms + 1);
        for (int t = 0; study->saved && t <= n_terms; t++) {
            const char *name = t == n_terms
                                   ? whole
                                   : arena_format(all->arena, "%s.%s.%s", whole,
                                                  query_of(study, t)->name, key_of(study, t)->name);
            study->saved[t] = saved_by_position(data, name, data->max_length, out);
        }
    }
    return arena_ok(all->arena, err) && findings_ok(out, err);
}

static bool plan(ScoreStudies *all, const Model *model, const char *heads, Error *err) {
    if (model->total_heads == 0)
        return bad_input(err, "the model has no layers, and so no attention scores");
    bool *chosen = arena_new(all->arena, bool, (size_t)model->total_heads);
    all->studies = arena_new(all->arena, HeadStudy, (size_t)model->total_heads);
    if (!fold_heads(all->arena, model, false, &all->folded, err) ||
        !model_choose_heads(model, heads, chosen, err))
        return false;
    for (int h = 0; h < model->total_heads; h++)
        if (chosen[h] && !model->heads[h].clamp.pattern)
            all->studies[all->n_studies++].split = score_split_new(all->arena, &all->folded, h);
    if (all->n_studies == 0)
        return bad_input(err, "a head that model.clamp gives a pattern has no scores to split, and "
                              "that leaves none of these heads");
    return arena_ok(all->arena, err);
}

static bool measure(ScoreStudies *all, const Subject *subject, Findings *out, Error *err) {
    size_t n_sums = 0;
    for (HeadStudy *study = all->studies; study < all->studies + all->n_studies; study++) {
        study->first = n_sums;
        n_sums += (size_t)count_terms(&study->split) + 1;
    }
    all->sums = arena_new(all->arena, TermSums, n_sums);
    all->errors = arena_new(all->arena, double, (size_t)pool_threads(subject->pool));
    RowLoop loop = {visit_row,
                    all,
                    all->sums,
                    size_mul(n_sums, sizeof(TermSums)),
                    .new_scratch = new_scratch,
                    .omit = OMIT_LOGITS};
    if (!arena_ok(all->arena, err) ||
        (out->wants_tensors && !begin_saving(all, &subject->data, n_sums, out, err)) ||
        !for_each_row(subject, &subject->data, &loop, err))
        return false;
    if (subject->data.n_rows == 1) all->spare = new_scratch(all->arena, all);
    all->error = all->errors[arg_max(all->errors, pool_threads(subject->pool))];
    for (HeadStudy *study = all->studies; study < all->studies + all->n_studies; study++) {
        study->order = ranking_new(all->arena, count_terms(&study->split));
        for (int t = 0; t < count_terms(&study->split); t++)
            ranking_offer(&study->order,
                          (Ranked){fabs(all->sums[study->first + (size_t)t].lift.sum), {t}});
        ranking_settle(&study->order);
    }
    return arena_ok(all->arena, err);
}

bool study_scores(Arena *arena, const Subject *subject, const char *heads, ScoreStudies *all,
                  Findings *out, Error *err) {
    *all = (ScoreStudies){.arena = arena, .max_length = subject->data.max_length};
    return plan(all, &subject->model, heads, err) && measure(all, subject, out, err);
}
