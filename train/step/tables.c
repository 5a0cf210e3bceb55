#include "train/step/tables.h"

enum { BAND = 3 * TILE }; /* rows or columns to an item of work */

typedef struct {
    Matrix table;  /* [rows, F] = source w^T */
    Matrix source; /* [rows, D] */
    Matrix w;      /* [F, D] */
} Table;

typedef struct {
    const Plan *plan;
    int n_tables;
    Table tables[2 + MAX_LAYERS], dtables[2 + MAX_LAYERS];
    float *scratch;
} Job;

static int list_tables(const Plan *plan, const Packed *p, Table *tables) {
    int n = 0;
    if (p->token_qkv.data) tables[n++] = (Table){p->token_qkv, p->embed, p->layers[0].qkv.w};
    if (p->position_qkv.data)
        tables[n++] = (Table){p->position_qkv, p->positions, p->layers[0].qkv.w};
    for (int l = 0; l < plan->spec.n_layers && p->layers[l].position_qk.data; l++)
        tables[n++] = (Table){p->layers[l].position_qk, p->positions, p->layers[l].raw_qk};
    return n;
}

static int bands(int size) {
    return (size + BAND - 1) / BAND;
}

/* table = source w^T, for a band of each table's columns */
static void forward_band(void *context, int band, int thread) {
    const Job *job = context;
    for (const Table *t = job->tables; t < job->tables + job->n_tables; t++) {
        int first = band * BAND, count = min_int(BAND, t->w.rows - first);
        if (count <= 0) continue;
        float *scratch = job->scratch + (size_t)thread * tables_scratch(job->plan);
        Matrix w_t = matrix_on(scratch, t->w.columns, count);
        job->plan->kernels->transpose(w_t, matrix_rows(t->w, first, count));
        job->plan->kernels->multiply(
            &(Product){.c = matrix_columns(t->table, first, count), .a = t->source, .b = w_t});
    }
}

void tables_forward(const Plan *plan, Pool *pool, const Packed *packed, float *scratch) {
    Job job = {.plan = plan, .scratch = scratch};
    job.n_tables = list_tables(plan, packed, job.tables);
    if (job.n_tables) pool_split(pool, bands(3 * plan->HE), forward_band, &job);
}

/* dw += dtable^T source */
static void add_to_map(const Job *job, const Table *t, const Table *dt, int first) {
    int count = min_int(BAND, t->w.rows - first);
    if (count <= 0) return;
    Matrix dw = matrix_rows(dt->w, first, count), dtable = matrix_columns(dt->table, first, count);
    job->plan->kernels->multiply(&(Product){dw, dtable, t->source, dw, .transposed = true});
}

/* dsource += dtable w */
static void add_to_source(const Job *job, const Table *t, const Table *dt, int first) {
    int count = min_int(BAND, t->source.rows - first);
    if (count <= 0) return;
    Matrix dsource = matrix_rows(dt->source, first, count);
    job->plan->kernels->multiply(
        &(Product){dsource, matrix_rows(dt->table, first, count), t->w, .start = dsource});
}

/* Tables share maps and sources, so an item takes its band of all of them. */
static void backward_band(void *context, int item, int thread) {
    (void)thread;
    const Job *job = context;
    int source_bands = bands(max_int(job->plan->spec.d_vocab, job->plan->spec.n_ctx));
    for (int i = 0; i < job->n_tables; i++) {
        if (item < source_bands)
            add_to_source(job, &job->tables[i], &job->dtables[i], item * BAND);
        else
            add_to_map(job, &job->tables[i], &job->dtables[i], (item - source_bands) * BAND);
    }
}

void tables_backward(const Plan *plan, Pool *pool, const Packed *packed, const Packed *dpacked) {
    Job job = {.plan = plan};
    job.n_tables = list_tables(plan, packed, job.tables);
    list_tables(plan, dpacked, job.dtables);
    int items = bands(max_int(plan->spec.d_vocab, plan->spec.n_ctx)) + bands(3 * plan->HE);
    if (job.n_tables) pool_split(pool, items, backward_band, &job);
}
