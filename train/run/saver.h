/* Writes a run's files on a thread of its own, so that training never waits for an fsync.
 *
 * Each request copies its data and returns. Files are written in the order asked for, and none
 * after the first failure: so a commit never vouches for a file that was not written. */
#ifndef HEADLIGHT_RUN_SAVER_H
#define HEADLIGHT_RUN_SAVER_H

#include "common/run/commit.h"
#include "train/run/setup.h"

typedef struct Saver Saver;

/* End every saver that started with saver_finish, before its arena is freed. */
Saver *saver_start(Arena *arena, const Setup *setup, const char *folder, Error *err);

/* Each request fails if it cannot be queued, or if an earlier one could not be written. */
bool save_checkpoint(Saver *saver, int64_t step, const float *weights, Error *err);
bool save_more_metrics(Saver *saver, Bytes rows, Error *err);

/* The model and then the resume file; before them all of the metrics, if `whole_metrics`. The
 * commit's config must outlive the saver. */
bool save_commit(Saver *saver, const Commit *commit, bool whole_metrics, Error *err);

/* Waits until all that was asked for is on the disk. */
bool saver_wait(Saver *saver, Error *err);

/* Writes what is left, and ends the thread. */
void saver_finish(Saver *saver);

/* Writes one of the run's weights files on this thread. */
bool save_weights(const Setup *setup, const char *path, int64_t step, const float *weights,
                  Error *err);

#endif
