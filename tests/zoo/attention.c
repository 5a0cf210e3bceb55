#include "tests/zoo/attention.h"

#include <math.h>
#include <string.h>

#include "common/base/random.h"

enum { SHUFFLED_ROWS = 512, THEIR_SHUFFLED_ROWS = 128 };

static double attention_at(const Witness *w, int head, int r, int d, int s) {
    return AT(w->runs[r].patterns[head], d, s);
}

static bool sees(const Witness *w, int head, int d, int s) {
    return mask_shows(head_mask(w->model, head, w->length), d, s);
}

static double even_at(const Witness *w, int head, int d, int s) {
    return sees(w, head, d, s) /
           (double)mask_count(head_mask(w->model, head, w->length), d, w->length);
}

/* ---- At every destination alike ---- */

static bool is_in_role(const int32_t *tokens, int d, int s, Role role) {
    if (role == ROLE_INDUCTION) return s > 0 && s <= d && tokens[s - 1] == tokens[d];
    if (role == ROLE_DUPLICATE_TOKEN) return s < d && tokens[s] == tokens[d];
    return s == (role == ROLE_PREVIOUS_TOKEN ? d - 1 : role == ROLE_SELF ? d : 0);
}

static int first_query(const Witness *w, int head) {
    return head_mask(w->model, head, w->length).sees_future ? 0 : 1;
}

static Estimate score_of(const Witness *w, int head, Role role, bool evenly) {
    Cellwise scores = cellwise_new(w);
    for (int r = 0; r < w->n_rows; r++)
        for (int d = first_query(w, head); d < w->length; d++)
            for (int s = 0; w->rows[r].counts[d] && s < w->length; s++) {
                double even = even_at(w, head, d, s), *score = &scores[r * w->length + d];
                double a = evenly ? even : attention_at(w, head, r, d, s);
                if (role == ROLE_UNIFORM)
                    *score = fmax(*score, 0) + fmin(a, even);
                else if (is_in_role(w->rows[r].sequence.tokens, d, s, role))
                    *score = fmax(*score, 0) + a;
            }
    return mean_of(w, scores);
}

Estimate role_score(const Witness *w, int head, Role role) {
    return score_of(w, head, role, false);
}

Estimate chance_score(const Witness *w, int head, Role role) {
    return score_of(w, head, role, true);
}

Estimate lag_score(const Witness *w, int head, int lag) {
    Cellwise scores = cellwise_new(w);
    for (int r = 0; r < w->n_rows; r++)
        for (int d = lag > 0 ? lag : first_query(w, head); d < w->length && d - lag < w->length;
             d++)
            if (w->rows[r].counts[d])
                scores[r * w->length + d] = attention_at(w, head, r, d, d - lag);
    return mean_of(w, scores);
}

Estimate fixed_places_score(const Witness *w) {
    Cellwise found = cellwise_new(w);
    for (int d = 1; d < w->length; d++) {
        int *hits = zoo_new(int, d), best = 0;
        for (int pass = 0; pass < 2; pass++)
            for (int r = 0; r < w->n_rows; r++)
                for (int s = 0; w->rows[r].counts[d] && s < d; s++) {
                    const int32_t *tokens = w->rows[r].sequence.tokens;
                    if (tokens[s] != tokens[d]) continue;
                    if (pass == 0 && ++hits[s] > hits[best]) best = s;
                    found[r * w->length + d] = tokens[best] == tokens[d];
                }
    }
    return mean_of(w, found);
}

bool needs_shuffling(const Witness *w) {
    return fixed_places_score(w).mean > FIXED_PLACES;
}

const Witness *shuffled_witness(const Witness *w) {
    Row *rows = zoo_new(Row, SHUFFLED_ROWS);
    bool *counts = memset(zoo_new(bool, w->length), true, (size_t)w->length);
    Random random = random_stream(0, RANDOM_TEST, 1, 0);
    for (int r = 0; r < SHUFFLED_ROWS; r++) {
        rows[r] = (Row){w->rows[r % w->n_rows].sequence, counts};
        int32_t *tokens = zoo_new(int32_t, w->length);
        for (int i = 0; i < w->length; i++) {
            int j = i ? 1 + random_below(&random, i) : 0;
            tokens[i] = tokens[j];
            tokens[j] = rows[r].sequence.tokens[i];
        }
        rows[r].sequence.tokens = tokens;
    }
    return witness_of_rows(w->model, rows, SHUFFLED_ROWS);
}

/* Five errors of the difference between the two samples. */
double shuffling_slack(Estimate score) {
    return 5 * score.error * sqrt(1 + (double)SHUFFLED_ROWS / THEIR_SHUFFLED_ROWS);
}

Standing role_standing(const Witness *w, const Witness *shuffled, int head, Role role) {
    bool matches = role == ROLE_INDUCTION || role == ROLE_DUPLICATE_TOKEN;
    const Witness *on = matches && shuffled ? shuffled : w;
    Estimate chance = score_of(on, head, role, true);
    Standing standing = {role_score(on, head, role),
                         .bar = chance.mean + ROLE_SHARE * (1 - chance.mean)};
    if (role == ROLE_UNIFORM) standing.bar = UNIFORM_SCORE;
    if (matches) standing.bar = fmax(standing.bar, fixed_places_score(on).mean + BEYOND_POSITIONS);
    if (on == w) return standing;
    standing.slack = shuffling_slack(standing.score);
    standing.bar_slack = fmax(shuffling_slack(chance), shuffling_slack(fixed_places_score(on)));
    return standing;
}

bool surely_has_role(Standing standing) {
    return standing.bar < 1 &&
           is_yes(
               judge_above(standing.score, standing.bar + 2 * standing.slack + standing.bar_slack));
}

/* ---- Where it matters ---- */

/* Runs a row again from the head's layer on, with `write` in place of the head's on the cut edges.
 */
static Matrix64 run_with_write(Arena *scratch, const Witness *w, int head, int r, const bool *cut,
                               double *write, int n_known) {
    double **stand_ins = arena_new(scratch, double *, (size_t)count_writers(w->model));
    require(stand_ins, "out of memory");
    stand_ins[WRITER_HEADS + head] = write;
    PlainChange change = {cut, stand_ins, .known = &w->runs[r], .n_known = n_known};
    return plain_run(scratch, w->model, w->rows[r].sequence.tokens, w->length, change).logits;
}

/* Adds `share` of what source s would write to write[d_model]. */
static void add_source(const Witness *w, int head, int r, int s, double share, double *write) {
    const ModelSpec *spec = &w->model->spec;
    for (int e = 0; e < spec->d_head; e++)
        for (int i = 0; i < spec->d_model; i++)
            write[i] += share * AT(w->runs[r].values[head], s, e) *
                        w->model->heads[head].W_O[e * spec->d_model + i];
}

/* Over the positions from `first` to before `end`: what the targets' logits gained, above the mean.
 */
static double target_gain(const Witness *w, int r, Matrix64 logits, int first, int end) {
    double gain = 0;
    for (int i = first; i < end; i++) {
        int target = w->rows[r].sequence.targets[i];
        for (int o = 0; target != UNSCORED && o < logits.cols; o++)
            gain += ((o == target) - 1.0 / logits.cols) *
                    (AT(logits, i, o) - AT(w->runs[r].logits, i, o));
    }
    return gain;
}

/* Fills slopes[first .. end - 1] for source s. In the last layer each destination moves only its
 * own logits, so all can be nudged in one run. */
static void nudge(const Witness *w, int head, int r, int s, int first, int end, const bool *cut,
                  double *slopes) {
    static const double NUDGE = 1e-7;
    const Model *model = w->model;
    int n_known = (model->heads[head].layer + 1) * model->spec.n_heads;
    bool is_last = n_known == model->total_heads;
    Arena scratch = {0};
    Matrix64 write = matrix_clone(&scratch, w->runs[r].writes[WRITER_HEADS + head]);
    require(write.data, "out of memory");
    for (int d = first; d < end; d++) add_source(w, head, r, s, NUDGE, &AT(write, d, 0));
    Matrix64 logits = run_with_write(&scratch, w, head, r, cut, write.data, n_known);
    for (int d = first; d < end; d++)
        slopes[d] = target_gain(w, r, logits, is_last ? d : 0, is_last ? d + 1 : w->length) / NUDGE;
    arena_free(&scratch);
}

const double *importance_of(const Witness *w, int head) {
    if (w->importance[head]) return w->importance[head];
    int n = w->length;
    bool is_last = w->model->heads[head].layer + 1 == w->model->spec.n_layers;
    double *importance = w->importance[head] = zoo_new(double, w->n_rows *n);
    double *slopes = zoo_new(double, n *n); /* [source, destination] */
    bool *cut = no_edges(w->model);
    add_writer_edges(w->model, cut, WRITER_HEADS + head);
    for (int r = 0; r < w->n_rows; r++) {
        for (int s = 0; s < n; s++) {
            if (is_last) nudge(w, head, r, s, 0, n, cut, slopes + s * n);
            for (int d = 0; !is_last && d < n; d++)
                if (sees(w, head, d, s)) nudge(w, head, r, s, d, d + 1, cut, slopes + s * n);
        }
        for (int d = 0; d < n; d++) {
            double mean = 0, variance = 0;
            for (int s = 0; s < n; s++) mean += even_at(w, head, d, s) * slopes[s * n + d];
            for (int s = 0; s < n; s++)
                variance += even_at(w, head, d, s) * pow(slopes[s * n + d] - mean, 2);
            importance[r * n + d] = sqrt(variance);
        }
    }
    return importance;
}

/* What one destination gives to the sources of a place. */
typedef struct {
    double n_in, to_in, n_top, to_top;
    double top, plain_sum, attended_sum; /* of the order */
} Glance;

static Glance glance(const Witness *w, int head, int at, const Rule *in, const Rule *order) {
    int r = at / w->length, d = at % w->length;
    Mask mask = head_mask(w->model, head, w->length);
    double *is_in = zoo_new(double, 2 * w->length), *rank = is_in + w->length;
    rule_values(in, w->rows[r].sequence.tokens, w->length, &mask, d, is_in);
    rule_values(order, w->rows[r].sequence.tokens, w->length, &mask, d, rank);
    Glance g = {.top = -INFINITY};
    for (int s = 0; s < w->length; s++)
        if (sees(w, head, d, s) && is_in[s] != 0) g.top = fmax(g.top, rank[s]);
    for (int s = 0; s < w->length; s++) {
        if (!sees(w, head, d, s) || is_in[s] == 0) continue;
        double a = attention_at(w, head, r, d, s);
        g.n_in += 1;
        g.to_in += a;
        g.n_top += rank[s] == g.top;
        g.to_top += rank[s] == g.top ? a : 0;
        g.plain_sum += rank[s];
        g.attended_sum += a * rank[s];
    }
    return g;
}

/* A destination with no such source, or with no other, has no choice to make. */
Share share_at(const Witness *w, int head, Place place) {
    const Rule *in = pattern_of_rule(place.in).context;
    const Rule *order = pattern_of_rule(place.order ? place.order : "0").context;
    const double *weight = importance_of(w, head);
    double real = 0, even = 0, total = 0;
    for (int at = 0; at < w->n_rows * w->length; at++) {
        Glance g = glance(w, head, at, in, order);
        double seen = mask_count(head_mask(w->model, head, w->length), at % w->length, w->length);
        double choices = place.among ? g.n_in : seen, whole = place.among ? g.to_in : 1;
        if (g.n_top == 0 || g.n_top == choices) continue;
        real += weight[at] * g.to_top;
        even += weight[at] * whole * g.n_top / choices;
        total += weight[at] * whole;
    }
    return (Share){real / total, (real - even) / (real > even ? total - even : even)};
}

double lean_along(const Witness *w, int head, Place place) {
    const Rule *in = pattern_of_rule(place.in).context,
               *order = pattern_of_rule(place.order).context;
    const double *weight = importance_of(w, head);
    double lift = 0, most = 0;
    for (int at = 0; at < w->n_rows * w->length; at++) {
        Glance g = glance(w, head, at, in, order);
        if (g.n_in == 0) continue;
        lift += weight[at] * (g.attended_sum - g.to_in * g.plain_sum / g.n_in);
        most += weight[at] * g.to_in * (g.top - g.plain_sum / g.n_in);
    }
    return lift / most;
}

double overlap_with(const Witness *w, int head, Pattern pattern) {
    const double *weight = importance_of(w, head);
    double *other = zoo_new(double, w->length * w->length), shared = 0, total = 0;
    for (int r = 0; r < w->n_rows; r++) {
        pattern.fill(pattern.context, w, head, r, other);
        for (int d = 0; d < w->length; d++, total += *weight++)
            for (int s = 0; s < w->length; s++)
                shared += *weight * fmin(other[d * w->length + s], attention_at(w, head, r, d, s));
    }
    return shared / total;
}

/* ---- Averages ---- */

static void normalise_rows(const Witness *w, int head, double *pattern) {
    for (int d = 0; d < w->length; d++, pattern += w->length) {
        double total = 0;
        for (int s = 0; s < w->length; s++) total += pattern[s];
        for (int s = 0; s < w->length; s++)
            pattern[s] = total > 0 ? pattern[s] / total : even_at(w, head, d, s);
    }
}

static void fill_by_position(const void *mean, const Witness *w, int head, int row,
                             double *pattern) {
    (void)head, (void)row;
    memcpy(pattern, mean, sizeof(double) * (size_t)w->length * (size_t)w->length);
}

Pattern average_over_positions(const Witness *w, int head) {
    const double *weight = importance_of(w, head);
    double *mean = zoo_new(double, w->length * w->length);
    for (int r = 0; r < w->n_rows; r++)
        for (int at = 0; at < w->length * w->length; at++)
            mean[at] += weight[r * w->length + at / w->length] * w->runs[r].patterns[head].data[at];
    normalise_rows(w, head, mean);
    return (Pattern){fill_by_position, mean};
}

static void fill_by_tokens(const void *table, const Witness *w, int head, int row,
                           double *pattern) {
    Matrix64 scores = matrix_of(table, w->model->spec.d_vocab, w->model->spec.d_vocab);
    const int32_t *tokens = w->rows[row].sequence.tokens;
    for (int d = 0; d < w->length; d++) {
        double top = -INFINITY;
        for (int s = 0; s < w->length; s++)
            if (sees(w, head, d, s)) top = fmax(top, AT(scores, tokens[d], tokens[s]));
        for (int s = 0; s < w->length; s++)
            pattern[d * w->length + s] =
                sees(w, head, d, s) ? exp(AT(scores, tokens[d], tokens[s]) - top) : 0;
    }
    normalise_rows(w, head, pattern);
}

/* One round of least squares on the log of the attention, whose offset at a destination is free. */
static void refit(const Witness *w, int head, bool by_source, Matrix64 scores) {
    int size = scores.rows, n = w->length;
    const double *weight = importance_of(w, head);
    double *sums = zoo_new(double, 2 * size * size + n), *counts = sums + size * size;
    double *miss = counts + size * size;
    for (int at = 0; at < w->n_rows * n; at++) {
        const int32_t *tokens = w->rows[at / n].sequence.tokens;
        int d = at % n;
        double offset = 0;
        for (int s = 0; s < n; s++) {
            miss[s] = log(attention_at(w, head, at / n, d, s) + 1e-300) -
                      AT(scores, tokens[d], tokens[s]);
            offset += even_at(w, head, d, s) * miss[s];
        }
        for (int s = 0; weight[at] > 0 && s < n; s++) {
            int entry = (by_source ? 0 : tokens[d] * size) + tokens[s];
            sums[entry] += sees(w, head, d, s) * (miss[s] - offset);
            counts[entry] += sees(w, head, d, s);
        }
    }
    for (int at = 0; at < size * size; at++) {
        int entry = by_source ? at % size : at;
        if (counts[entry] > 0) scores.data[at] += sums[entry] / counts[entry];
    }
}

Pattern average_over_tokens(const Witness *w, int head) {
    enum { ROUNDS = 8 };
    int size = w->model->spec.d_vocab;
    Matrix64 scores = matrix_of(zoo_new(double, size *size), size, size);
    for (int round = 0; round < 2 * ROUNDS; round++) refit(w, head, round < ROUNDS, scores);
    return (Pattern){fill_by_tokens, scores.data};
}

/* ---- What a source does ---- */

static void add_effects(const Witness *w, int head, int r, const bool *cut, Matrix64 effects,
                        double *attention) {
    const Sequence *row = &w->rows[r].sequence;
    int n_heads = w->model->total_heads;
    Arena scratch = {0};
    Matrix64 write = matrix_new(&scratch, w->length, w->model->spec.d_model);
    require(write.data, "out of memory");
    Matrix64 usual =
        run_with_write(&scratch, w, head, r, cut, w->means[WRITER_HEADS + head], n_heads);
    for (int s = 0; s < w->length; s++) {
        matrix_fill(write, 0);
        for (int d = 0; d < w->length; d++) add_source(w, head, r, s, 1, &AT(write, d, 0));
        Matrix64 logits = run_with_write(&scratch, w, head, r, cut, write.data, n_heads);
        for (int d = 0; d < w->length; d++) {
            double a = row->targets[d] == UNSCORED ? 0 : attention_at(w, head, r, d, s);
            attention[row->tokens[s]] += a;
            for (int o = 0; o < logits.cols; o++)
                AT(effects, row->tokens[s], o) += a * (AT(logits, d, o) - AT(usual, d, o));
        }
    }
    arena_free(&scratch);
}

Matrix64 effects_of_sources(const Witness *w, int head, double *attention) {
    const Model *model = w->model;
    int n_tokens = model->spec.d_vocab, n_outputs = model->spec.d_vocab_out;
    Matrix64 effects = matrix_of(zoo_new(double, n_tokens *n_outputs), n_tokens, n_outputs);
    bool *cut = no_edges(model);
    cut[edge_place(model, (Edge){WRITER_HEADS + head, logits_reader(model)})] = true;
    for (int r = 0; r < w->n_rows; r++) add_effects(w, head, r, cut, effects, attention);
    for (int o = 0; o < n_outputs; o++) {
        double sum = 0, count = 0;
        for (int t = 0; t < n_tokens; t++) {
            if (attention[t] == 0) continue;
            sum += AT(effects, t, o) /= attention[t];
            count++;
        }
        for (int t = 0; t < n_tokens; t++) AT(effects, t, o) -= attention[t] == 0 ? 0 : sum / count;
    }
    centre_rows(effects);
    return effects;
}
