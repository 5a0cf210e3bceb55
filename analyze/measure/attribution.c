#include "analyze/measure/attribution.h"

#include "analyze/linalg/vector.h"
#include "analyze/measure/stand_in.h"
#include "analyze/model/backward.h"

typedef struct {
    const Model *model;
    Criterion criterion;
    int n_steps;
    StandIns stand_ins;
} Job;

typedef struct {
    const Job *job;
    const Visit *visit;
    Donor donor;
    Intervention change;
    Cache run;
    Readout readout;
    Gradient gradient;
} Scratch;

static void *new_scratch(Arena *arena, const void *context) {
    const Job *job = context;
    int length = job->stand_ins.subject->data.max_length;
    Scratch scratch = {job, .donor = donor_new(arena, &job->stand_ins),
                       .readout = readout_new(arena, job->model, length),
                       .gradient = gradient_new(arena, job->model, length)};
    cache_create_lean(arena, job->model, length, OMIT_LOGITS | OMIT_SCORES, &scratch.run);
    return arena_copy(arena, &scratch, sizeof scratch);
}

/* x . dx, over the last rows, which are all that dx has. */
static double along(const Scratch *scratch, const double *x, Matrix64 dx) {
    ptrdiff_t first = scratch->run.length - dx.rows;
    return vectors()->dot(x + first * dx.cols, dx.data, 0, dx.rows * dx.cols);
}

static void score_reader(void *context, int reader, Matrix64 dx) {
    const Scratch *scratch = context;
    const Model *model = scratch->job->model;
    double *sums = scratch->visit->sums;
    for (Edge edge = {0, reader}; edge.writer < count_writers(model); edge.writer++)
        if (edge.writer != WRITER_POSITIONS && edge_exists(model, edge))
            sums[edge_place(model, edge)] +=
                along(scratch, scratch->change.stand_ins[edge.writer], dx) -
                along(scratch, scratch->run.writes[edge.writer], dx);
}

static void start_gradient(void *context, int i, double *dlogits) {
    Scratch *scratch = context;
    const Visit *visit = scratch->visit;
    criterion_gradient(scratch->job->criterion, readout_at(&scratch->readout, i),
                       visit->readout ? readout_at(visit->readout, i) : NULL,
                       scratch->readout.logits.cols, visit->row->sequence.targets[i], dlogits);
}

/* The sums end with the number of scored positions. */
static void attribute_row(void *context, const Visit *visit) {
    const Job *job = context;
    const Model *model = job->model;
    const Sequence *row = &visit->row->sequence;
    Scratch *scratch = visit->scratch;
    if (row_scored(visit->row) == 0) return;
    ((double *)visit->sums)[edge_set_size(model)] += row_scored(visit->row);
    scratch->visit = visit;
    scratch->change = stand_ins_for(&job->stand_ins, visit, &scratch->donor);
    Backward wanted = {start_gradient, .at_reader = score_reader, .context = scratch,
                       .targets = row->targets};
    for (int step = 0; step < job->n_steps; step++) {
        scratch->change.blend = wanted.blend = (step + 0.5) / job->n_steps;
        forward(model, row->tokens, row->length, &scratch->change, &scratch->run);
        readout_begin(&scratch->readout, scratch->run.final, row->targets, row->length);
        backward(model, &scratch->run, &wanted, &scratch->gradient);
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
                    .scored_only = true,
                    .reads_logits = criterion_reads_intact(criterion)};
    bool ok = arena_ok(&arena, err) &&
              stand_ins_create(&arena, subject, &(Ablation){.with = ABLATE_RESAMPLE},
                               &job.stand_ins, err) &&
              for_each_row(subject, &subject->data, &loop, err);
    for (size_t e = 0; ok && e < size; e++) scores[e] = sums[e] / (sums[size] * n_steps);
    arena_free(&arena);
    return ok;
}
