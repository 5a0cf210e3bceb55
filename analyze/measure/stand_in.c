#include "analyze/measure/stand_in.h"

#include "common/base/random.h"

/* How many rows are drawn in search of a donor that is long enough. */
enum { DONOR_DRAWS = 256 };

static int longest_row(const Subject *subject) {
    int data = subject->data.max_length, reference = subject->reference.max_length;
    return data > reference ? data : reference;
}

static Donor donor_with(Arena *arena, const Subject *subject, bool runs) {
    Donor donor = {.moved_to = arena_new(arena, int, (size_t)longest_row(subject))};
    donor.scored_positions = matrix_new(arena, longest_row(subject), subject->model.spec.d_model);
    donor.scored_turns = matrix_new(arena, longest_row(subject), subject->model.spec.d_head);
    if (!runs) return donor;
    donor.row = data_new_row(arena, &subject->reference, false);
    cache_create(arena, &subject->model, longest_row(subject), &donor.cache);
    return donor;
}

Donor donor_new(Arena *arena, const StandIns *stand_ins) {
    return donor_with(arena, stand_ins->subject, stand_ins->with == ABLATE_RESAMPLE);
}

/* Positions that no other row reaches get the last one that does. */
static void extend(Matrix64 m, int filled) {
    matrix_copy(matrix_rows(m, filled, m.rows - filled), matrix_rows(m, filled - 1, 1));
}

/* ---- Means ---- */

/* The sums are [count_writers, longest_row, d_model], then the rows that reach each position. */
typedef struct {
    const StandIns *stand_ins;
    const Ablation *under; /* whose cuts are made, with the means so far; or NULL */
} Averaging;

static void *new_scratch(Arena *arena, const void *context) {
    const Averaging *job = context;
    Donor donor = donor_with(arena, job->stand_ins->subject, job->under != NULL);
    return arena_copy(arena, &donor, sizeof donor);
}

static void add_writes(void *context, const Visit *visit) {
    const Averaging *job = context;
    const Subject *subject = job->stand_ins->subject;
    const Cache *run = visit->cache;
    int length = run->length, d_model = subject->model.spec.d_model;
    if (job->under) {
        Donor *donor = visit->scratch;
        Intervention change = stand_ins_for(job->stand_ins, visit, donor);
        change.cut = job->under->cuts;
        change.held = job->under->hold ? visit->cache : NULL;

        forward(&subject->model, visit->row->sequence.tokens, length, &change, &donor->cache);
        run = &donor->cache;
    }
    double *sums = visit->sums;
    for (int w = 0; w < count_writers(&subject->model); w++) {
        matrix_add(matrix_of(sums, length, d_model), matrix_of(run->writes[w], length, d_model), 1);
        sums += (size_t)longest_row(subject) * (size_t)d_model;
    }
    for (int i = 0; i < length; i++) sums[i] += 1;
}

static void average_by_position(Matrix64 sums, const double *counts) {
    int reached = 0;
    for (; reached < sums.rows && counts[reached] > 0; reached++)
        matrix_scale(matrix_rows(sums, reached, 1), 1 / counts[reached]);
    extend(sums, reached);
}

static void average_across_positions(Matrix64 sums, const double *counts) {
    Matrix64 first = matrix_rows(sums, 0, 1);
    double total = counts[0];
    for (int i = 1; i < sums.rows; i++) {
        matrix_add(first, matrix_rows(sums, i, 1), 1);
        total += counts[i];
    }
    matrix_scale(first, 1 / total);
    extend(sums, 1);
}

/* Points `fixed` at new zeros, or at new means. */
static bool make_fixed(Arena *arena, StandIns *stand_ins, const Ablation *under, Error *err) {
    const Subject *subject = stand_ins->subject;
    int length = longest_row(subject), d_model = subject->model.spec.d_model;
    size_t each = (size_t)length * (size_t)d_model;
    size_t n_writers = (size_t)count_writers(&subject->model);
    size_t n_sums = n_writers * each + (size_t)length;
    double *sums = arena_new(arena, double, n_sums);
    double **fixed = arena_new(arena, double *, n_writers);
    RowLoop loop = {add_writes, &(Averaging){stand_ins, under}, sums, n_sums * sizeof(double),
                    .new_scratch = new_scratch};
    bool means = stand_ins->with == ABLATE_MEAN;
    if (!arena_ok(arena, err) || (means && !for_each_row(subject, &subject->reference, &loop, err)))
        return false;
    for (size_t w = 0; w < n_writers; w++) fixed[w] = sums + w * each;
    for (size_t w = 0; means && w < n_writers; w++)
        (w == WRITER_POSITIONS ? average_across_positions : average_by_position)(
            matrix_of(fixed[w], length, d_model), sums + n_writers * each);
    stand_ins->fixed = fixed;
    return true;
}

/* A pass settles the means of one more layer, so there is one for each layer that has a cut head
 * after an earlier cut writer. */
static int count_further_passes(const Model *model, const bool *cut) {
    int depths = 0, last = -1;
    for (Edge edge = {0}; edge.writer < count_writers(model); edge.writer++) {
        int depth =
            edge.writer < WRITER_HEADS ? 0 : 1 + model->heads[edge.writer - WRITER_HEADS].layer;
        for (edge.reader = 0; depth > last && edge.reader <= logits_reader(model); edge.reader++)
            if (cut[edge_place(model, edge)]) {
                depths++;
                last = depth;
            }
    }
    return depths > 0 ? depths - 1 : 0;
}

/* ---- Resampling ---- */

static int64_t draw_other_row(const Subject *subject, int64_t index, Random *random) {
    const Data *data = &subject->data, *reference = &subject->reference;
    bool same_rows = data->task == reference->task && data->dataset == reference->dataset;
    int64_t own = same_rows ? data->first + index - reference->first : -1;
    bool among_them = own >= 0 && own < reference->n_rows;
    int64_t drawn = (int64_t)(random_bits(random) % (uint64_t)(reference->n_rows - among_them));
    return drawn + (among_them && drawn >= own);
}

/* Leaves in `row` another row of at least `length` tokens, or else the longest that was drawn. */
static void draw_donor(const Subject *subject, const Visit *visit, Random *random, Row *row) {
    int64_t longest = 0;
    for (int draw = 0, most = 0; draw < DONOR_DRAWS; draw++) {
        int64_t index = draw_other_row(subject, visit->index, random);
        data_row(&subject->reference, index, row);
        if (row->sequence.length >= visit->row->sequence.length) return;
        if (row->sequence.length <= most) continue;
        most = row->sequence.length;
        longest = index;
    }
    data_row(&subject->reference, longest, row);
}

static void shuffle_positions(const Model *model, int length, Random *random, Donor *donor) {
    for (int i = 0; i < length; i++) {
        int j = random_below(random, i + 1);
        donor->moved_to[i] = donor->moved_to[j];
        donor->moved_to[j] = i;
    }
    Matrix64 W_pos = matrix_of(model->W_pos, length, model->spec.d_model);
    Matrix64 shuffled = matrix_of(donor->cache.writes[WRITER_POSITIONS], length, W_pos.cols);
    for (int i = 0; model->W_pos && i < length; i++)
        matrix_copy(matrix_rows(shuffled, i, 1), matrix_rows(W_pos, donor->moved_to[i], 1));
}

static void resample(const Subject *subject, const Visit *visit, Donor *donor) {
    const Model *model = &subject->model;
    int length = visit->row->sequence.length;
    Random random =
        random_stream(0, RANDOM_ANALYSIS, 0, (uint64_t)(subject->data.first + visit->index));
    draw_donor(subject, visit, &random, &donor->row);
    int reach = donor->row.sequence.length < length ? donor->row.sequence.length : length;
    forward(model, donor->row.sequence.tokens, reach, NULL, &donor->cache);
    for (int w = 0; w < count_writers(model); w++)
        extend(matrix_of(donor->cache.writes[w], length, model->spec.d_model), reach);
    shuffle_positions(model, length, &random, donor);
}

/* ---- The scored positions ---- */

static bool count_scored(Arena *arena, StandIns *stand_ins, Error *err) {
    const Subject *subject = stand_ins->subject;
    const Data *data = subject->data.n_rows > 1 ? &subject->data : &subject->reference;
    double *share = arena_new(arena, double, (size_t)longest_row(subject)), total = 0;
    Row row = data_new_row(arena, data, false);
    int longest = 0;
    if (!arena_ok(arena, err)) return false;
    for (int64_t r = 0; r < data->n_rows; r++) {
        data_row(data, r, &row);
        for (int i = 0; i < row.sequence.length; i++) {
            bool scored = row.sequence.targets[i] != UNSCORED;
            share[i] += scored;
            total += scored;
        }
        if (row.sequence.length > longest) longest = row.sequence.length;
    }
    bool gaps = false;
    for (int i = 0; i + 1 < longest; i++) gaps |= share[i] == 0;
    matrix_scale(matrix_of(share, 1, longest_row(subject)), 1 / total);
    stand_ins->scored_share = gaps && total > 0 ? share : NULL;
    return true;
}

/* Each row of `to` becomes the mean of the table's rows at the scored positions; or, given
 * `random`, one of them. */
static const double *among_scored(const double *table, const double *share, Random *random,
                                  int length, Matrix64 to) {
    Matrix64 rows = matrix_of(table, to.rows, to.cols);
    if (!table) return NULL;
    matrix_fill(to, 0);
    for (int p = 0; !random && p < to.rows; p++)
        matrix_add(matrix_rows(to, 0, 1), matrix_rows(rows, p, 1), share[p]);
    if (!random) extend(to, 1);
    for (int i = 0; random && i < length; i++) {
        int drawn = 0;
        double left = random_uniform(random);
        for (int p = 0; p < to.rows && left >= 0; left -= share[p++])
            if (share[p] > 0) drawn = p;
        matrix_copy(matrix_rows(to, i, 1), matrix_rows(rows, drawn, 1));
    }
    return to.data;
}

/* ---- Any of them ---- */

bool stand_ins_create(Arena *arena, const Subject *subject, const Ablation *ablation,
                      StandIns *stand_ins, Error *err) {
    AblateWith with = ablation->with;
    if (with != ABLATE_ZERO && subject->reference.n_rows < 2)
        return bad_input(err, "%s ablation draws on other rows, and there are none",
                         ABLATE_WITH_NAMES[with]) ||
               error_remedy(err, REMEDY_MORE_ROWS);
    bool in_turn = with == ABLATE_MEAN && ablation->means_in_turn;
    int further = in_turn ? count_further_passes(&subject->model, ablation->cuts) : 0;
    *stand_ins = (StandIns){.subject = subject, .with = with};
    bool ok = with == ABLATE_ZERO || !spec_has_positions(&subject->model.spec) ||
              count_scored(arena, stand_ins, err);
    for (int pass = 0; ok && with != ABLATE_RESAMPLE && pass <= further; pass++)
        ok = make_fixed(arena, stand_ins, pass > 0 ? ablation : NULL, err);
    return ok;
}

Intervention stand_ins_for(const StandIns *stand_ins, const Visit *visit, Donor *donor) {
    const Subject *subject = stand_ins->subject;
    bool resamples = stand_ins->with == ABLATE_RESAMPLE;
    /* Under ABLATE_ZERO moved_to stays zero: every position acts as position 0. */
    Intervention change = {.stand_ins = resamples ? donor->cache.writes : stand_ins->fixed,
                           .moved_to = stand_ins->with == ABLATE_MEAN ? NULL : donor->moved_to};
    if (resamples) resample(subject, visit, donor);
    if (!stand_ins->scored_share) return change;
    Random random =
        random_stream(0, RANDOM_ANALYSIS, 2, (uint64_t)(subject->data.first + visit->index));
    int length = visit->row->sequence.length;
    change.scored_positions =
        among_scored(subject->model.W_pos, stand_ins->scored_share, resamples ? &random : NULL,
                     length, donor->scored_positions);
    change.scored_turns = among_scored(subject->model.turns, stand_ins->scored_share,
                                       resamples ? &random : NULL, length, donor->scored_turns);
    return change;
}
