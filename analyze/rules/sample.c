#include "analyze/rules/sample.h"

#include <math.h>
#include <string.h>

#include "analyze/data/row_loop.h"
#include "analyze/linalg/matrix.h"
#include "analyze/model/backward.h"
#include "analyze/model/masked.h"

/* A fit takes time in proportion to its cells. */
enum { WANTED_CELLS = 30000, LEAST_DESTINATIONS = 400, MOST_POSITIONS = 1 << 15, LEAST_ROWS = 32 };

typedef struct {
    const Model *model;
    size_t length, n_positions; /* of the longest row, and that times the rows */
    int32_t *tokens;            /* [n_positions] */
    int *lengths;               /* [rows] */
    double *importance;         /* [total_heads, n_positions] */
    Sample *samples;
} Job;

/* ---- Importance ---- */

static void *new_gradient(Arena *arena, const void *context) {
    const Job *job = context;
    Gradient gradient = gradient_new(arena, job->model, (int)job->length);
    return arena_copy(arena, &gradient, sizeof gradient);
}

/* The standard deviation of row[length], over the sources that d sees. */
static double spread_of(Mask mask, int d, const double *row, int length) {
    double mean = visible_mean(mask, d, row, length), squares = 0;
    for (int s = 0; s < mask_end(mask, d, length); s++)
        if (mask_shows(mask, d, s)) squares += (row[s] - mean) * (row[s] - mean);
    return isfinite(squares) ? sqrt(squares / mask_count(mask, d, length)) : 0;
}

typedef struct {
    const Job *job;
    const Visit *visit;
} Weighing;

static void centred_target(void *context, int position, double *dlogits) {
    const Weighing *weighing = context;
    int n = weighing->job->model->spec.d_vocab_out;
    matrix_fill(matrix_of(dlogits, 1, n), -1.0 / n);
    dlogits[weighing->visit->row->sequence.targets[position]] += 1;
}

static void weigh_head(void *context, int h, Matrix64 dpattern) {
    const Weighing *weighing = context;
    const Job *job = weighing->job;
    double *importance = job->importance + (size_t)h * job->n_positions +
                         (size_t)weighing->visit->index * job->length;
    for (int n = dpattern.cols, first = n - dpattern.rows, d = first; d < n; d++)
        importance[d] = spread_of(head_mask(job->model, h, n), d, &AT(dpattern, d - first, 0), n);
}

static void weigh_row(void *context, const Visit *visit) {
    const Job *job = context;
    const Sequence *row = &visit->row->sequence;
    memcpy(job->tokens + (size_t)visit->index * job->length, row->tokens,
           (size_t)row->length * sizeof *row->tokens);
    job->lengths[visit->index] = row->length;
    Backward wanted = {centred_target, weigh_head, .context = &(Weighing){job, visit},
                       .targets = row->targets};
    backward(job->model, visit->cache, &wanted, visit->scratch);
}

/* ---- Drawing ---- */

/* A destination is drawn with probability min(1, rate * importance). Finds the rate that gives
 * about the size wanted, by scaling it up while the capped ones leave room. */
static double choose_rate(const Job *job, Mask mask, const double *importance) {
    int length = (int)job->length;
    double total = 0,
           wanted = fmax(WANTED_CELLS, (double)LEAST_DESTINATIONS * (double)job->length / 2);
    for (size_t i = 0; i < job->n_positions; i++)
        total += importance[i] * mask_end(mask, (int)(i % job->length), length);
    double rate = total > 0 ? wanted / total : 0;
    for (int round = 0; rate > 0 && round < 4; round++) {
        double cells = 0;
        for (size_t i = 0; i < job->n_positions; i++)
            cells += fmin(1, rate * importance[i]) * mask_end(mask, (int)(i % job->length), length);
        rate *= wanted / cells;
    }
    return rate;
}

/* Systematic sampling: one is taken each time the running sum of the probabilities passes 1. */
static void draw(Arena *arena, const Job *job, int h, Sample *sample) {
    const double *importance = job->importance + (size_t)h * job->n_positions;
    *sample = (Sample){.mask = head_mask(job->model, h, (int)job->length)};
    double rate = choose_rate(job, sample->mask, importance), due = 0.5, total = 0;
    size_t capacity = 0;

    for (size_t i = 0; i < job->n_positions; i++) {
        double chance = fmin(1, rate * importance[i]);
        due += chance;
        if (due < 1) continue;
        due -= 1;
        Query *all =
            arena_grow(arena, sample->destinations, sample->n_destinations, &capacity, sizeof *all);
        if (!all) return;
        int d = (int)(i % job->length), length = job->lengths[i / job->length];
        size_t first = sample->n_cells;
        sample->n_cells += (size_t)mask_count(sample->mask, d, length);
        sample->destinations = all;
        all[sample->n_destinations++] = (Query){job->tokens + i - d,
                                                (int64_t)(i / job->length),
                                                d,
                                                length,
                                                importance[i] / chance,
                                                first,
                                                sample->n_cells};
        total += importance[i] / chance;
    }
    for (size_t i = 0; i < sample->n_destinations; i++) sample->destinations[i].weight /= total;
    sample->sources = arena_new(arena, int, sample->n_cells);
    sample->attention = arena_new(arena, double, sample->n_cells);
    sample->scores = arena_new(arena, double, sample->n_cells);
}

static void copy_row(void *context, const Visit *visit) {
    const Job *job = context;
    for (int h = 0; h < job->model->total_heads; h++) {
        const Sample *sample = &job->samples[h];
        for (size_t i = 0; i < sample->n_destinations; i++) {
            const Query *at = &sample->destinations[i];
            if (at->row != visit->index) continue;
            const HeadCache *head = &visit->cache->heads[h];
            size_t c = at->first, from = (size_t)at->d * (size_t)at->length;
            for (int s = 0; c < at->end; s++) {
                if (!mask_shows(sample->mask, at->d, s)) continue;
                sample->sources[c] = s;
                sample->attention[c] = head->pattern[from + (size_t)s];
                sample->scores[c++] = head->scores[from + (size_t)s];
            }
        }
    }
}

bool samples_draw(Arena *arena, const Subject *subject, Sample *samples, Error *err) {
    const Data *all = &subject->data;
    Data data =
        data_slice(all, 0,
                   (int64_t)fmin((double)all->n_rows,
                                 fmax(LEAST_ROWS, (double)MOST_POSITIONS / all->max_length)));
    size_t n_heads = (size_t)subject->model.total_heads,
           n_positions = (size_t)data.n_rows * (size_t)data.max_length;
    Arena scratch = {0};
    Job job = {&subject->model,
               (size_t)data.max_length,
               n_positions,
               arena_new(arena, int32_t, n_positions),
               arena_new(arena, int, (size_t)data.n_rows),
               arena_new(&scratch, double, size_mul(n_heads, n_positions)),
               samples};
    bool ok = arena_ok(arena, err) && arena_ok(&scratch, err) &&
              for_each_row(subject, &data,
                           &(RowLoop){weigh_row, &job, .new_scratch = new_gradient,
                                      .omit = KEEP_PATTERNS, .scored_only = true},
                           err);
    for (size_t h = 0; ok && h < n_heads; h++) draw(arena, &job, (int)h, &samples[h]);
    arena_free(&scratch);
    return ok && arena_ok(arena, err) &&
           for_each_row(subject, &data,
                        &(RowLoop){.visit = copy_row,
                                   .context = &job,
                                   .omit = OMIT_LOGITS | OMIT_RESULTS,
                                   .scored_only = true},
                        err);
}

/* ---- Rules on a sample ---- */

const Rule *own_rule(Arena *arena, const char *text) {
    Error err;
    if (arena->failed) return NULL;
    const Rule *rule = rule_parse(arena, text, NULL, 0, &err);
    if (!rule && err.status == STATUS_BAD_INPUT)
        arena_fault(arena, arena_format(arena, "cannot read the rule %s", text));
    arena->failed |= !rule;
    return rule;
}

/* A rule is asked for hidden sources too, so under a mask with holes they are then packed. */
static double *values_of(Arena *arena, const Sample *sample, const Rule *rule) {
    size_t n_asked = 0;
    for (const Query *at = sample->destinations; at < sample->destinations + sample->n_destinations;
         at++)
        n_asked += (size_t)mask_end(sample->mask, at->d, at->length);
    double *values = arena_new(arena, double, n_asked), *next = values;
    RuleQuery *queries = arena_new(arena, RuleQuery, sample->n_destinations);
    if (arena->failed) return NULL;
    for (size_t i = 0; i < sample->n_destinations; next += queries[i++].length) {
        const Query *at = &sample->destinations[i];
        queries[i] =
            (RuleQuery){at->tokens, mask_end(sample->mask, at->d, at->length), at->d, next};
    }
    rule_values_of(rule, &sample->mask, queries, sample->n_destinations);
    for (size_t i = 0; n_asked > sample->n_cells && i < sample->n_destinations; i++)
        for (size_t c = sample->destinations[i].first; c < sample->destinations[i].end; c++)
            values[c] = queries[i].values[sample->sources[c]];
    return values;
}

double *sample_values(Arena *arena, const Sample *sample, const char *rule) {
    return values_of(arena, sample, own_rule(arena, rule));
}

double *sample_attention(Arena *arena, const Sample *sample, const char *text) {
    const Rule *rule = own_rule(arena, text);
    double *values = values_of(arena, sample, rule);
    for (size_t i = 0; values && i < sample->n_destinations; i++) {
        const Query *at = &sample->destinations[i];
        int n = n_sources(at);
        double *row = values + at->first;
        bool is_condition = rule_is_condition(rule), nowhere = row[arg_max(row, n)] == 0;
        for (int s = 0; is_condition && s < n; s++)
            row[s] = nowhere       ? sample->sources[at->first + (size_t)s] == at->d
                     : row[s] != 0 ? 0
                                   : -INFINITY;
        if (!is_condition || !nowhere) softmax(row, n, row);
    }
    return values;
}
