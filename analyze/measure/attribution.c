#include "analyze/measure/attribution.h"

#include "analyze/measure/stand_in.h"
#include "analyze/model/backward.h"

typedef struct {
    const Model *model;
    Criterion criterion;
    int n_steps;
    StandIns stand_ins;
} Job;

typedef struct {
    const Model *model;
    Donor donor;
    Cache run;
    Readout readout;
    Gradient gradient;
    double **moves; /* [count_writers][length, d_model]: each stand-in less its writer's output */
    double *sums;   /* [edge_set_size] */
} Scratch;

static void *new_scratch(Arena *arena, const void *context) {
    const Job *job = context;
    const Model *model = job->model;
    int length = job->stand_ins.subject->data.max_length;
    Scratch scratch = {model, donor_new(arena, &job->stand_ins),
                       .gradient = gradient_new(arena, model, length),
                       .moves = arena_new(arena, double *, (size_t)count_writers(model))};
    cache_create_lean(arena, model, length, OMIT_LOGITS | OMIT_SCORES, &scratch.run);
    scratch.readout = readout_new(arena, model, length);
    for (int w = 0; w < count_writers(model); w++) {
        double *move = matrix_new(arena, length, model->spec.d_model).data;
        if (scratch.moves) scratch.moves[w] = move;
    }
    return arena_copy(arena, &scratch, sizeof scratch);
}

static Matrix64 as_stream(const Scratch *scratch, const double *x) {
    return matrix_of(x, scratch->run.length, scratch->model->spec.d_model);
}

static void score_reader(void *context, int reader, const double *dx) {
    const Scratch *scratch = context;
    for (Edge edge = {0, reader}; edge.writer < count_writers(scratch->model); edge.writer++)
        if (edge.writer != WRITER_POSITIONS && edge_exists(scratch->model, edge))
            scratch->sums[edge_place(scratch->model, edge)] +=
                matrix_dot(as_stream(scratch, scratch->moves[edge.writer]), as_stream(scratch, dx));
}

static void start_gradient(const Job *job, const Visit *visit, Scratch *scratch) {
    const Sequence *row = &visit->row->sequence;
    Matrix64 dlogits =
        matrix_of(scratch->gradient.logits, row->length, job->model->spec.d_vocab_out);
    matrix_fill(dlogits, 0);
    readout_begin(&scratch->readout, scratch->run.final, row->targets, row->length);
    for (int i = 0; i < row->length; i++)
        if (row->targets[i] != UNSCORED)
            criterion_gradient(job->criterion, readout_at(&scratch->readout, i),
                               visit->readout ? readout_at(visit->readout, i) : NULL, dlogits.cols,
                               row->targets[i], &AT(dlogits, i, 0));
}

/* The sums end with the number of scored positions. */
static void attribute_row(void *context, const Visit *visit) {
    const Job *job = context;
    const Model *model = job->model;
    const Sequence *row = &visit->row->sequence;
    Scratch *scratch = visit->scratch;
    if (row_scored(visit->row) == 0) return;
    scratch->sums = visit->sums;
    scratch->sums[edge_set_size(model)] += row_scored(visit->row);
    scratch->gradient.at_reader = score_reader;
    scratch->gradient.context = scratch;
    Intervention change = stand_ins_for(&job->stand_ins, visit, &scratch->donor);
    for (int step = 0; step < job->n_steps; step++) {
        change.blend = scratch->gradient.blend = (step + 0.5) / job->n_steps;
        forward(model, row->tokens, row->length, &change, &scratch->run);
        for (int w = 0; w < count_writers(model); w++) {
            Matrix64 move = as_stream(scratch, scratch->moves[w]);
            matrix_copy(move, as_stream(scratch, change.stand_ins[w]));
            matrix_add(move, as_stream(scratch, scratch->run.writes[w]), -1);
        }
        start_gradient(job, visit, scratch);
        backward(model, &scratch->run, &scratch->gradient);
    }
}

bool attribute_edges(const Subject *subject, Criterion criterion, int n_steps, double *scores,
                     Error *err) {
    Arena arena = {0};
    size_t size = edge_set_size(&subject->model);
    Job job = {&subject->model, criterion, .n_steps = n_steps};
    double *sums = arena_new(&arena, double, size + 1);
    RowLoop loop = {attribute_row,
                    &job,
                    sums,
                    (size + 1) * sizeof *sums,
                    .rows_only = !criterion_reads_intact(criterion),
                    .new_scratch = new_scratch,
                    .omit = KEEP_STREAM,
                    .reads_logits = criterion_reads_intact(criterion)};
    bool ok = arena_ok(&arena, err) &&
              stand_ins_create(&arena, subject, &(Ablation){.with = ABLATE_RESAMPLE},
                               &job.stand_ins, err) &&
              for_each_row(subject, &subject->data, &loop, err);
    for (size_t e = 0; ok && e < size; e++) scores[e] = sums[e] / (sums[size] * n_steps);
    arena_free(&arena);
    return ok;
}
