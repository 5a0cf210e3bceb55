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
    cache_create_lean(arena, &subject->model, longest_row(subject), KEEP_WRITES, &donor.cache);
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

/* Means are wanted no further than the data's rows go, and what comes later does not reach back. */
static int averaged_length(const Subject *subject) {
    return model_sees_future(&subject->model) ? longest_row(subject) : subject->data.max_length;
}

/* The sums are by position: of the tokens' embeddings, of each head's z, and of 1 for each row that
 * reaches it. */
static int sums_width(const Model *model) {
    return model->spec.d_model + model->total_heads * model->spec.d_head + 1;
}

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
    int d_head = subject->model.spec.d_head;
    if (job->under) {
        Donor *donor = visit->scratch;
        Intervention change = stand_ins_for(job->stand_ins, visit, donor);
        change.first_wanted = 0;
        change.cut = job->under->cuts;
        change.held = job->under->hold ? visit->cache : NULL;

        forward(&subject->model, visit->row->sequence.tokens, length, &change, &donor->cache);
        run = &donor->cache;
    }
    Matrix64 sums = matrix_of(visit->sums, length, sums_width(&subject->model));
    matrix_add(matrix_cols(sums, 0, d_model),
               matrix_of(run->writes[WRITER_TOKENS], length, d_model), 1);
    for (int h = 0; h < subject->model.total_heads; h++)
        matrix_add(matrix_cols(sums, d_model + h * d_head, d_head),
                   matrix_of(run->heads[h].z, length, d_head), 1);
    for (int i = 0; i < length; i++) AT(sums, i, sums.cols - 1) += 1;
}

static void average_by_position(Matrix64 sums) {
    int reached = 0;
    for (; reached < sums.rows && AT(sums, reached, sums.cols - 1) > 0; reached++)
        matrix_scale(matrix_rows(sums, reached, 1), 1 / AT(sums, reached, sums.cols - 1));
    extend(sums, reached);
}

/* Every row of `to` becomes the mean of W_pos over all the positions of the reference rows. */
static bool average_positions(Arena *arena, const Subject *subject, Matrix64 to, Error *err) {
    const Data *reference = &subject->reference;
    double *counts = arena_new(arena, double, (size_t)reference->max_length), total = 0;
    Row row = data_new_row(arena, reference, false);
    if (!arena_ok(arena, err)) return false;
    for (int64_t r = 0; r < reference->n_rows; r++) {
        data_row(reference, r, &row);
        for (int i = 0; i < row.sequence.length; i++) counts[i]++;
        total += row.sequence.length;
    }
    multiply(matrix_rows(to, 0, 1), matrix_of(counts, 1, reference->max_length),
             matrix_of(subject->model.W_pos, reference->max_length, to.cols));
    matrix_scale(matrix_rows(to, 0, 1), 1 / total);
    extend(to, 1);
    return true;
}

static bool make_zeros(Arena *arena, StandIns *stand_ins, Error *err) {
    const Model *model = &stand_ins->subject->model;
    int length = averaged_length(stand_ins->subject);
    stand_ins->fixed = arena_new(arena, double *, (size_t)count_writers(model));
    stand_ins->fixed_z = arena_new(arena, double *, (size_t)model->total_heads);
    for (int w = 0; !arena->failed && w < count_writers(model); w++)
        stand_ins->fixed[w] = matrix_new(arena, length, model->spec.d_model).data;
    for (int h = 0; !arena->failed && h < model->total_heads; h++)
        stand_ins->fixed_z[h] = matrix_new(arena, length, model->spec.d_head).data;
    return arena_ok(arena, err);
}

static void keep_means(const StandIns *stand_ins, Matrix64 means) {
    const Model *model = &stand_ins->subject->model;
    int length = means.rows, d_model = model->spec.d_model, d_head = model->spec.d_head;
    matrix_copy(matrix_of(stand_ins->fixed[WRITER_TOKENS], length, d_model), means);
    for (int h = 0; h < model->total_heads; h++) {
        Matrix64 z = matrix_of(stand_ins->fixed_z[h], length, d_head);
        matrix_copy(z, matrix_cols(means, d_model + h * d_head, d_head));
        multiply(matrix_of(stand_ins->fixed[WRITER_HEADS + h], length, d_model), z,
                 matrix_of(model->heads[h].W_O, d_head, d_model));
    }
}

static Matrix64 as_sums(const Subject *subject, const double *sums) {
    return matrix_of(sums, averaged_length(subject), sums_width(&subject->model));
}

/* NULL on failure. */
static const double *measure_means(Arena *arena, const StandIns *stand_ins, const Ablation *under,
                                   Error *err) {
    const Subject *subject = stand_ins->subject;
    Matrix64 sums = matrix_new(arena, averaged_length(subject), sums_width(&subject->model));
    RowLoop loop = {add_writes,
                    &(Averaging){stand_ins, under},
                    sums.data,
                    sizeof(double) * (size_t)sums.rows * (size_t)sums.cols,
                    .new_scratch = new_scratch,
                    .omit = under && under->hold ? KEEP_PATTERNS : KEEP_STREAM,
                    .most_length = sums.rows};
    if (!arena_ok(arena, err) || !for_each_row(subject, &subject->reference, &loop, err))
        return NULL;
    average_by_position(sums);
    return sums.data;
}

static bool take_means(const StandIns *stand_ins, const Ablation *under, Error *err) {
    const Subject *subject = stand_ins->subject;
    Arena scratch = {0};
    const double *means =
        subject->means && !under ? subject->means : measure_means(&scratch, stand_ins, under, err);
    bool ok = means != NULL;
    if (ok) keep_means(stand_ins, as_sums(subject, means));
    arena_free(&scratch);
    return ok;
}

bool subject_keep_means(Arena *arena, Subject *subject, Error *err) {
    if (!subject->means)
        subject->means = measure_means(arena, &(StandIns){.subject = subject}, NULL, err);
    return subject->means != NULL;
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
    int whole = donor->row.sequence.length, reach = whole < length ? whole : length;
    int first = first_scored(&visit->row->sequence);
    Intervention none = {.first_wanted = first < reach ? first : reach - 1};
    forward(model, donor->row.sequence.tokens, model_sees_future(model) ? whole : reach, &none,
            &donor->cache);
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
    ok = ok && (with == ABLATE_RESAMPLE || make_zeros(arena, stand_ins, err));
    if (ok && with == ABLATE_MEAN && subject->model.W_pos)
        ok = average_positions(arena, subject,
                               matrix_of(stand_ins->fixed[WRITER_POSITIONS],
                                         averaged_length(subject), subject->model.spec.d_model),
                               err);
    for (int pass = 0; ok && with == ABLATE_MEAN && pass <= further; pass++)
        ok = take_means(stand_ins, pass > 0 ? ablation : NULL, err);
    return ok;
}

Intervention stand_ins_for(const StandIns *stand_ins, const Visit *visit, Donor *donor) {
    const Subject *subject = stand_ins->subject;
    bool resamples = stand_ins->with == ABLATE_RESAMPLE;
    /* Under ABLATE_ZERO moved_to stays zero: every position acts as position 0. */
    Intervention change = {.stand_ins = resamples ? donor->cache.writes : stand_ins->fixed,
                           .moved_to = stand_ins->with == ABLATE_MEAN ? NULL : donor->moved_to,
                           .first_wanted = first_scored(&visit->row->sequence)};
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
