#include "analyze/circuit/trigram_check.h"

#include <math.h>

typedef struct {
    const Ranked *trigrams;
    int count, n_outputs;
} Job;

typedef struct {
    double sum[2], destinations[2];
    bool seen;
} Seen;

static void *new_scratch(Arena *arena, const void *context) {
    return arena_new(arena, Seen, (size_t)((const Job *)context)->count);
}

/* The sums are two tallies a trigram: without the source, and with it. Only the destinations of
 * trigrams are unembedded. */
static void add_row(void *context, const Visit *visit) {
    const Job *job = context;
    const Sequence *row = &visit->row->sequence;
    Seen *seen = visit->scratch;
    for (int t = 0; t < job->count; t++) seen[t] = (Seen){0};
    for (int i = 1; i < row->length; i++) {
        readout_begin(visit->readout, visit->cache->final, NULL, i + 1);
        for (int t = 0; t < job->count; t++) {
            const int *at = job->trigrams[t].at;
            bool with = seen[t].seen |= row->tokens[i - 1] == at[SOURCE];
            if (row->tokens[i] != at[DESTINATION] || row->targets[i] == UNSCORED) continue;
            const double *logits = readout_at(visit->readout, i);
            seen[t].sum[with] += exp(-cross_entropy(logits, job->n_outputs, at[OUTPUT]));
            seen[t].destinations[with]++;
        }
    }
    for (int t = 0; t < job->count; t++)
        for (int with = 0; with < 2; with++)
            tally_add((Tally *)visit->sums + 2 * t + with, seen[t].sum[with],
                      seen[t].destinations[with]);
}

bool trigrams_check(const Subject *subject, const Ranked *trigrams, int count, Estimate *changes,
                    Error *err) {
    Arena scratch = {0};
    Job job = {trigrams, count, subject->model.spec.d_vocab_out};
    Tally *sums = arena_new(&scratch, Tally, 2 * (size_t)count);
    RowLoop loop = {.visit = add_row,
                    .context = &job,
                    .sums = sums,
                    .sums_size = 2 * (size_t)count * sizeof *sums,
                    .new_scratch = new_scratch,
                    .omit = KEEP_STREAM,
                    .reads_logits = true};
    bool ok = arena_ok(&scratch, err) && for_each_row(subject, &subject->data, &loop, err);
    for (int t = 0; ok && t < count; t++) {
        Estimate without = tally_estimate(&sums[2 * t]), with = tally_estimate(&sums[2 * t + 1]);
        changes[t] = (Estimate){with.mean - without.mean, hypot(with.error, without.error),
                                fmin(with.rows, without.rows)};
    }
    arena_free(&scratch);
    return ok;
}
