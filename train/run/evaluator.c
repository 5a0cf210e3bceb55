#include "train/run/evaluator.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/base/portable_math.h"
#include "common/format/name_index.h"

/* Sums over the scored positions of one class, or of all. */
typedef struct {
    double scored, optimal_loss; /* fixed */
    double loss, correct;
} Tally;

/* The fixed rows of one task. */
typedef struct {
    const Task *task;
    int n_rows;
    size_t n_classes, n_references;          /* that get columns */
    int *lengths;                            /* [n_rows] */
    int32_t *tokens, *targets, *predictions; /* [n_rows, n_ctx] */
    uint8_t *classes;                        /* [n_rows, n_ctx] */
    float *losses;                           /* [n_rows, n_ctx] */
    Tally all, *by_class;                    /* [classes.count] */
    double *reference_losses;                /* [references.count], summed */
} Sample;

struct Evaluator {
    Sample own, *sets; /* [config->n_evals] */
    const Config *config;
    double *values; /* of one row, in the order of list_columns */
    size_t *places; /* [n_columns]: where each of the file's columns is in those, or NAME_ABSENT */
    size_t n_columns;
};

int evaluator_rows(const Task *task, int wanted) {
    return task->n_held_out < wanted ? (int)task->n_held_out : wanted;
}

size_t evaluator_memory(const Task *task, int wanted_rows) {
    size_t per_position = 3 * sizeof(int32_t) + sizeof(uint8_t) + sizeof(float);
    size_t described = task->references.count + features_width(task->features) +
                       (task->knows_true_probs ? (size_t)task->d_vocab_out : 0);
    return size_add(
        size_mul((size_t)task->n_ctx, (size_t)evaluator_rows(task, wanted_rows) * per_position +
                                          described * sizeof(double)),
        task->scratch_size * sizeof(double));
}

static void keep_row(Sample *e, int index, const Sequence *row) {
    const Task *task = e->task;
    size_t start = (size_t)index * (size_t)task->n_ctx, n_references = e->n_references;
    e->lengths[index] = row->length;
    for (size_t i = 0; i < (size_t)row->length; i++) {
        e->tokens[start + i] = row->tokens[i];
        e->targets[start + i] = row->targets[i];
        if (row->targets[i] == UNSCORED) continue;
        size_t at = i * (size_t)task->d_vocab_out + (size_t)row->targets[i];
        double optimal = row->true_probs ? -portable_log(row->true_probs[at]) : NAN;
        e->all.scored++;
        e->all.optimal_loss += optimal;
        for (size_t r = 0; r < n_references; r++)
            e->reference_losses[r] -= portable_log(row->references[i * n_references + r]);
        if (!row->classes) continue;
        e->classes[start + i] = row->classes[i];
        e->by_class[row->classes[i]].scored++;
        e->by_class[row->classes[i]].optimal_loss += optimal;
    }
}

/* A sample that is not `detailed` has no columns for classes and references. */
static bool draw_sample(Arena *arena, const Task *task, int wanted_rows, bool detailed,
                        Sample *sample, Error *err) {
    int n_rows = evaluator_rows(task, wanted_rows);
    size_t positions = size_mul((size_t)n_rows, (size_t)task->n_ctx);
    *sample = (Sample){.task = task,
                       .n_rows = n_rows,
                       .n_classes = detailed ? task->classes.count : 0,
                       .n_references = detailed ? task->references.count : 0,
                       .lengths = arena_new(arena, int, (size_t)n_rows),
                       .tokens = arena_new(arena, int32_t, positions),
                       .targets = arena_new(arena, int32_t, positions),
                       .predictions = arena_new(arena, int32_t, positions),
                       .classes = arena_new(arena, uint8_t, positions),
                       .losses = arena_new(arena, float, positions),
                       .by_class = arena_new(arena, Tally, task->classes.count),
                       .reference_losses = arena_new(arena, double, task->references.count)};
    Sequence row = task_new_row(arena, task, true);
    if (!arena_ok(arena, err)) return false;
    row.features = NULL;
    for (int index = 0; index < n_rows; index++) {
        task_held_out_row(task, index, &row);
        keep_row(sample, index, &row);
    }
    return true;
}

/* Letters of any script and digits stay, so that no cell needs quotes. */
static void put_name(Text *csv, const char *prefix, const char *name) {
    text_printf(csv, ",%s_", prefix);
    for (; *name; name++)
        text_putc(csv, isalnum((unsigned char)*name) || (*name & 0x80) ? *name : '_');
}

bool evaluator_check_columns(Arena *arena, const Task *task, Error *err) {
    StringList classes = task->classes;
    Text *columns = arena_new(arena, Text, classes.count);
    for (size_t c = 0; columns && c < classes.count; c++) {
        columns[c] = text_new(arena);
        put_name(&columns[c], "eval_loss", classes.items[c]);
        for (size_t other = 0; other < c && !arena->failed; other++)
            if (strcmp(columns[c].data, columns[other].data) == 0)
                return bad_input(err,
                                 "the classes \"%s\" and \"%s\" would share the column %s of "
                                 "metrics.csv; name them with letters and digits",
                                 classes.items[other], classes.items[c], columns[c].data + 1);
    }
    return arena_ok(arena, err);
}

/* Appends ",NAME" for each column of the task. */
static void list_task_columns(const Task *task, Text *csv) {
    for (size_t c = 0; c < task->classes.count; c++) {
        put_name(csv, "eval_loss", task->classes.items[c]);
        put_name(csv, "optimal_loss", task->classes.items[c]);
        put_name(csv, "accuracy", task->classes.items[c]);
    }
    for (size_t r = 0; r < task->references.count; r++)
        put_name(csv, "reference_loss", task->references.items[r]);
}

/* The names of the columns that follow the step, each after a comma, with those of every phase. */
static const char *list_columns(Arena *arena, const Setup *setup) {
    Text csv = text_new(arena);
    text_puts(&csv, ",train_loss,eval_loss,optimal_loss,accuracy,lr");
    for (size_t n = 0; n <= setup->config.n_phases; n++)
        list_task_columns(setup_after(setup, n)->task, &csv);
    for (size_t i = 0; i < setup->config.n_evals; i++) {
        const char *name = setup->config.evals[i].name;
        text_printf(&csv, ",%s.eval_loss,%s.optimal_loss,%s.accuracy", name, name, name);
    }
    text_puts(&csv, ",grad_norm,weight_norm");
    return text_string(&csv);
}

/* Steps to the next name of such a list, which may end in a newline. */
static bool next_column(const char **name, size_t *size) {
    *name += *size;
    if (**name != ',') return false;
    *size = strcspn(++*name, ",\n");
    return true;
}

void evaluator_header(const Setup *setup, Text *csv) {
    NameIndex seen = {0};
    const char *name = list_columns(csv->arena, setup);
    text_puts(csv, "step");
    for (size_t size = 0; next_column(&name, &size);)
        if (name_index_add(csv->arena, &seen, name, size, 0))
            text_printf(csv, ",%.*s", (int)size, name);
    text_putc(csv, '\n');
}

static void match_columns(Arena *arena, const Setup *setup, const char *header, Evaluator *e) {
    Setup alone = *setup;
    alone.config.n_phases = 0;
    NameIndex own = {0};
    size_t count = 0, size = 0;
    for (const char *name = list_columns(arena, &alone); next_column(&name, &size); count++)
        name_index_add(arena, &own, name, size, count);
    e->values = arena_new(arena, double, count);
    e->places = arena_new(arena, size_t, strcspn(header, "\n"));
    for (size = strcspn(header, ",\n"); e->places && next_column(&header, &size);)
        e->places[e->n_columns++] = name_index_find(&own, header, size);
}

Evaluator *evaluator_create(Arena *arena, const Setup *setup, const char *header, Error *err) {
    const Config *config = &setup->config;
    Sample *sets = arena_new(arena, Sample, config->n_evals);
    Evaluator *evaluator = arena_new(arena, Evaluator, 1);
    if (!arena_ok(arena, err)) return NULL;
    *evaluator = (Evaluator){.sets = sets, .config = config};
    match_columns(arena, setup, header, evaluator);
    bool ok = draw_sample(arena, setup->task, config->eval_rows, true, &evaluator->own, err);
    for (size_t i = 0; ok && i < config->n_evals; i++)
        ok = draw_sample(arena, &setup->evals[i], config->eval_rows, false, &sets[i], err);
    return ok ? evaluator : NULL;
}

static void fill_sample_row(const void *context, int row, Sequence *sequence) {
    const Sample *e = context;
    size_t start = (size_t)row * (size_t)e->task->n_ctx;
    sequence->length = e->lengths[row];
    memcpy(sequence->tokens, e->tokens + start, (size_t)sequence->length * sizeof(int32_t));
    memcpy(sequence->targets, e->targets + start, (size_t)sequence->length * sizeof(int32_t));
}

static void count_position(const Sample *e, size_t at, Tally *tally) {
    tally->loss += e->losses[at];
    tally->correct += e->predictions[at] == e->targets[at];
}

static void evaluate(Sample *e, Stepper *stepper, const float *weights) {
    Rows rows = {fill_sample_row, e, e->n_rows};
    stepper_evaluate(stepper, weights, rows, e->losses, e->predictions);
    size_t n_classes = e->n_classes;
    e->all.loss = e->all.correct = 0;
    for (size_t c = 0; c < n_classes; c++) e->by_class[c].loss = e->by_class[c].correct = 0;
    for (int row = 0; row < e->n_rows; row++) {
        size_t start = (size_t)row * (size_t)e->task->n_ctx;
        for (size_t at = start; at < start + (size_t)e->lengths[row]; at++) {
            if (e->targets[at] == UNSCORED) continue;
            count_position(e, at, &e->all);
            if (n_classes) count_position(e, at, &e->by_class[e->classes[at]]);
        }
    }
}

static double mean_over(double sum, const Tally *tally) {
    return tally->scored > 0 ? sum / tally->scored : NAN;
}

static double *put_tally(double *next, const Tally *tally) {
    *next++ = mean_over(tally->loss, tally);
    *next++ = mean_over(tally->optimal_loss, tally);
    *next++ = mean_over(tally->correct, tally);
    return next;
}

static void measure(Evaluator *evaluator, Stepper *stepper, const float *weights,
                    TrainingFacts facts) {
    Sample *own = &evaluator->own;
    double *next = evaluator->values;
    evaluate(own, stepper, weights);
    *next++ = facts.train_loss;
    next = put_tally(next, &own->all);
    *next++ = facts.lr;
    for (size_t c = 0; c < own->n_classes; c++) next = put_tally(next, &own->by_class[c]);
    for (size_t r = 0; r < own->n_references; r++)
        *next++ = mean_over(own->reference_losses[r], &own->all);
    for (size_t i = 0; i < evaluator->config->n_evals; i++) {
        evaluate(&evaluator->sets[i], stepper, weights);
        next = put_tally(next, &evaluator->sets[i].all);
    }
    *next++ = facts.grad_norm;
    *next = facts.weight_norm;
}

void evaluator_row(Evaluator *evaluator, Stepper *stepper, const float *weights,
                   TrainingFacts facts, Text *csv) {
    measure(evaluator, stepper, weights, facts);
    text_printf(csv, "%" PRId64, facts.step);
    for (size_t c = 0; c < evaluator->n_columns; c++) {
        size_t place = evaluator->places[c];
        text_putc(csv, ',');
        if (place != NAME_ABSENT && isfinite(evaluator->values[place]))
            text_printf(csv, "%.9g", evaluator->values[place] + 0.0);
    }
    text_putc(csv, '\n');
}
