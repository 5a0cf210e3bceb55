/* The loop over rows that every analysis on data shares, and means with their standard errors.
 * Memory does not grow with the rows, and sums are taken in an order that depends on the data
 * alone, so that results have the same bits on any number of threads. */
#ifndef HEADLIGHT_DATA_ROW_LOOP_H
#define HEADLIGHT_DATA_ROW_LOOP_H

#include "analyze/data/subject.h"
#include "analyze/findings/thresholds.h"
#include "analyze/model/readout.h"

typedef struct {
    int64_t index;
    int thread;    /* below pool_threads(subject->pool) */
    void *scratch; /* that thread's own */
    const Row *row;
    const Cache *cache; /* the intact model on this row */
    Readout *readout;   /* begun on that run, if there is one; see RowLoop.reads_logits */
    void *sums;         /* to be added to, and never read */
} Visit;

/* Allocates what one thread needs. It is also run on a dry arena, to count that. */
typedef void *NewScratch(Arena *arena, const void *context);

typedef struct {
    void (*visit)(void *context, const Visit *visit);
    void *context;
    void *sums;       /* receives the totals: doubles, or structs of nothing else such as Tally */
    size_t sums_size; /* in bytes */
    bool described;   /* rows come with their classes, true probabilities and references */
    bool rows_only;   /* the model is not run, and Visit.cache is NULL */
    NewScratch *new_scratch; /* or NULL */
    int omit;                /* what the cache can do without: see forward.h */
    bool reads_logits;       /* by Visit.readout, which is otherwise NULL */
    bool scored_only; /* the run is wanted only from the first scored position on: see forward.h */
    int most_length;  /* if not 0, rows are cut short at this */
} RowLoop;

bool for_each_row(const Subject *subject, const Data *data, const RowLoop *loop, Error *err);

/* Refuses a loop that memory cannot hold along with `besides` bytes. for_each_row asks this too;
 * ask it first where other work comes before the loop. */
bool row_loop_fits(const Subject *subject, const Data *data, const RowLoop *loop, size_t besides,
                   Error *err);

/* One scratch for each of the pool's threads. Refuses, as bad input, what memory cannot hold. */
void **scratch_for_threads(Arena *arena, const Pool *pool, NewScratch *new_scratch,
                           const void *context, Error *err);

/* A mean over positions. Positions of one row are not independent, so its standard error treats
 * each row as one draw. Tally differences to get a paired standard error. */
typedef struct {
    double rows, count, sum;
    double count_squares, products, sum_squares;
} Tally;

/* Adds one row, whose `count` positions came to `sum`. */
void tally_add(Tally *tally, double sum, double count);

/* For any other ratio of two sums over rows: `count` may be 0 or negative. */
void tally_add_ratio(Tally *tally, double sum, double count);

/* NaN with nothing tallied; the standard error also with a single row. */
double tally_mean(const Tally *tally);
double tally_error(const Tally *tally);

static inline Estimate tally_estimate(const Tally *tally) {
    return (Estimate){tally_mean(tally), tally_error(tally), tally->rows};
}

/* Refuses a tally of losses that is empty or not finite. */
bool check_loss(const Tally *loss, Error *err);

/* Over a row's scored positions: the sum of the losses, and their number. */
double row_loss(const Row *row, Readout *readout);
int row_scored(const Row *row);

/* The first scored position, or the last of a row that has none. */
int first_scored(const Sequence *row);

/* The model's loss on the data, which may have no scored position. */
bool loss_measure(const Subject *subject, const Data *data, Tally *loss, Error *err);

#endif
