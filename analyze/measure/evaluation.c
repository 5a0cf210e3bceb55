#include "analyze/measure/evaluation.h"

#include <math.h>
#include <string.h>

#include "analyze/linalg/matrix.h"

/* Sums over some of a row's scored positions. */
typedef struct {
    double count, loss, correct, optimal;
} Part;

/* Where each kind of group starts in the sums. The whole of the data is group 0. */
typedef struct {
    size_t positions, classes, references, depths, end;
} Groups;

typedef struct {
    Part *parts;            /* [groups.end] */
    double *scale, *normed; /* for the logit lens */
} Scratch;

typedef struct {
    const Subject *subject;
    Groups groups;

    Hooks hooks;
    Worst worst;
} Job;

static void *new_scratch(Arena *arena, const void *context) {
    const Job *job = context;
    const ModelSpec *spec = &job->subject->model.spec;
    int length = job->subject->data.max_length;
    Scratch scratch = {arena_new(arena, Part, job->groups.end), matrix_new(arena, length, 1).data,
                       matrix_new(arena, length, spec->d_model).data};
    return arena_copy(arena, &scratch, sizeof scratch);
}

static void add_part(Part *to, Part part) {
    *to = (Part){to->count + part.count, to->loss + part.loss, to->correct + part.correct,
                 to->optimal + part.optimal};
}

static void score_position(const Job *job, const Visit *visit, size_t i, Part *parts) {
    const Sequence *row = &visit->row->sequence;
    int n_outputs = job->subject->model.spec.d_vocab_out, target = row->targets[i];
    Prediction made = prediction_from(readout_at(visit->readout, (int)i), n_outputs, target);
    Part part = {1, made.loss, made.best == target, NAN};
    if (row->true_probs)
        part.optimal =
            -log(row->true_probs[i * (size_t)job->subject->data.d_vocab_out + (size_t)target]);
    add_part(&parts[0], part);
    add_part(&parts[job->groups.positions + i], part);
    if (row->classes) add_part(&parts[job->groups.classes + row->classes[i]], part);
    size_t n_references = job->groups.depths - job->groups.references;
    for (size_t r = 0; r < n_references; r++)
        add_part(&parts[job->groups.references + r],
                 (Part){1, -log(row->references[i * n_references + r]), NAN, part.optimal});
    worst_offer(&job->worst, visit, (int)i, made);
}

/* The logit lens: the stream at that depth, through the final norm with a scale of its own. */
static Part look_through_lens(const Model *model, const Visit *visit, int depth, Scratch *scratch) {
    int length = visit->cache->length, n_outputs = model->spec.d_vocab_out;
    const double *x = visit->cache->resids[depth].x;
    norm_scale(model, x, length, scratch->scale);
    norm_linear(model, &model->ln_final, x, scratch->scale, length, scratch->normed);
    add_bias(scratch->normed, model->ln_final.b, length, model->spec.d_model);
    const int32_t *targets = visit->row->sequence.targets;
    Part part = {.count = scratch->parts[0].count, .optimal = scratch->parts[0].optimal};
    readout_begin(visit->readout, scratch->normed, targets, length);
    for (int i = 0; i < length; i++) {
        if (targets[i] == UNSCORED) continue;
        Prediction made = prediction_from(readout_at(visit->readout, i), n_outputs, targets[i]);
        part.loss += made.loss;
        part.correct += made.best == targets[i];
    }
    return part;
}

static void score_row(void *context, const Visit *visit) {
    const Job *job = context;
    const Model *model = &job->subject->model;
    Scratch *scratch = visit->scratch;
    Part *parts = memset(scratch->parts, 0, job->groups.end * sizeof *parts);
    hooks_fill(&job->hooks, visit);
    for (int i = 0; i < visit->cache->length; i++)
        if (visit->row->sequence.targets[i] != UNSCORED)
            score_position(job, visit, (size_t)i, parts);
    for (int depth = 0; depth < model->spec.n_layers; depth++)
        parts[job->groups.depths + (size_t)depth] = look_through_lens(model, visit, depth, scratch);
    parts[job->groups.end - 1] = parts[0];

    Performance *groups = visit->sums;
    for (size_t g = 0; g < job->groups.end; g++) {
        tally_add(&groups[g].loss, parts[g].loss, parts[g].count);
        tally_add(&groups[g].correct, parts[g].correct, parts[g].count);
        tally_add(&groups[g].optimal, parts[g].optimal, parts[g].count);
        tally_add(&groups[g].excess, parts[g].loss - parts[g].optimal, parts[g].count);
    }
}

bool evaluation_measure(Arena *arena, const Subject *subject, const Hooks *hooks, int n_worst,
                        Evaluation *result, Error *err) {
    const Task *task = subject->data.task;
    StringList none = {0}, classes = data_classes(&subject->data),
               references = task ? task->references : none;
    Groups at = {.positions = 1, .classes = 1 + (size_t)subject->data.max_length};
    at.references = at.classes + classes.count;
    at.depths = at.references + references.count;
    at.end = at.depths + (size_t)subject->model.spec.n_layers + 1;
    Job job = {subject, at, *hooks, worst_new(arena, subject, n_worst)};
    Performance *sums = arena_new(arena, Performance, at.end);
    RowLoop loop = {score_row,
                    &job,
                    sums,
                    at.end * sizeof *sums,
                    .described = true,
                    .new_scratch = new_scratch,
                    .omit = hooks->count ? OMIT_LOGITS : KEEP_STREAM,
                    .reads_logits = true};
    if (!arena_ok(arena, err) || !for_each_row(subject, &subject->data, &loop, err)) return false;
    *result = (Evaluation){
        sums,    sums + at.positions, sums + at.classes, sums + at.references, sums + at.depths,
        classes, references,          job.worst};
    return true;
}
