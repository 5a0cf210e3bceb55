/* What the experiments work with: the two programs, what they write, and the table of claims.
 * Anything that goes wrong here ends the program with status 2. */
#ifndef HEADLIGHT_TESTS_REPRODUCE_LAB_H
#define HEADLIGHT_TESTS_REPRODUCE_LAB_H

#include "common/format/tensor_file.h"
#include "common/format/value.h"
#include "common/run/folder.h"
#include "common/run/metrics.h"

/* ---- Running the programs (lab.c) ---- */

/* Runs go in `folder`. `flags` are added to every command. */
void lab_open(const char *folder, const char *flags);

/* Freed after each seed of an experiment. */
extern Arena lab_arena;
void *lab_alloc(size_t count, size_t size);
#define lab_format(...) arena_format(&lab_arena, __VA_ARGS__)

_Noreturn void lab_fail(const char *format, ...) PRINTF_LIKE(1, 2);
void lab_check(bool ok, const Error *err);

/* Trains configs/CONFIG.toml, with one more KEY=VALUE unless `change` is NULL, and returns the
 * run's folder. */
const char *train(const char *config, int seed, const char *change);

/* The same for a task that is not built in: `rows` is JSON Lines, and `config` the other tables. */
const char *train_on_rows(const char *name, const char *config, const char *rows, int seed);

/* A run's checkpoints, of which there is at least one. */
const RunCheckpoint *checkpoints_of(const char *run, size_t *count);

Metrics metrics_of(const char *run);
const double *column(const Metrics *metrics, const char *name);

/* The first evaluated step from which `values` stay under the bound; infinity if there is none. */
double settles_under(const Metrics *metrics, const double *values, double bound);

/* One column less another. */
const double *difference(const Metrics *metrics, const char *name, const char *other_name);

/* What headlight-analyze prints with --json, and what it writes with --save. */
const Value *analyse(const char *command, const char *model, const char *flags);
TensorFile analyse_and_save(const char *command, const char *model, const char *flags);

/* What headlight-train llc prints with --json and no other flag. */
const Value *estimate_llc(const char *run);

/* The loss less the optimal loss, on many held-out rows. */
double excess_loss(const char *run);

/* Saves held-out rows of a run's task, and returns the file's path. */
const char *save_sample(const char *run, int n_rows);

/* The id of a token of a run's task. */
int token_id(const char *run, const char *name);

TensorFile read_tensors(const char *path);

/* A tensor as rows of its last dimension. */
typedef struct {
    int n_rows, n_columns;
    double *values;
} Rows2d;

Rows2d tensor(const TensorFile *file, const char *name);

static inline double *row_of(Rows2d rows, int index) {
    return rows.values + (size_t)index * (size_t)rows.n_columns;
}

/* Members of a JSON object, which must be there. A null number is NaN. */
const Value *member(const Value *object, const char *key);
double number(const Value *object, const char *key);

/* The first row of a JSON table whose `key` is that text. */
const Value *row_where(const Value *json, const char *table, const char *key, const char *text);

/* In the JSON of `heads`, the head with the highest such score. */
const Value *best_head(const Value *json, const char *score);

/* ---- Claims (claims.c). An experiment states the same ones for each seed. ---- */

typedef enum { OVER, UNDER, EXACTLY } Relation;

/* The claim holds if every seed's figure stands in that relation to the bound. */
void expect(const char *text, const char *published, double figure, Relation relation,
            double bound);

/* A figure that is shown without a verdict. */
void observe(const char *what, const char *published, double figure);

/* Prints the claims stated since the last call, and returns how many of them failed. */
int claims_print(const char *experiment, int n_seeds);

/* ---- The experiments ---- */

typedef struct {
    const char *name;
    int n_seeds;
    void (*run)(int seed);
} Experiment;

/* Each list ends in a NULL name. */
extern const Experiment CIRCUIT_EXPERIMENTS[], DYNAMICS_EXPERIMENTS[], PROCESS_EXPERIMENTS[],
    RULE_EXPERIMENTS[], INTERVENTION_EXPERIMENTS[];

#endif
