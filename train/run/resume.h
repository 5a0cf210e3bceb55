/* What a run folder already holds, and whether a config may carry on from it. */
#ifndef HEADLIGHT_RUN_RESUME_H
#define HEADLIGHT_RUN_RESUME_H

#include "common/run/commit.h"
#include "train/run/setup.h"

typedef struct {
    bool started;         /* there is a commit */
    bool over;            /* it diverged, or has all the steps that are asked for */
    bool other_intervals; /* it is over, and was evaluated or checkpointed otherwise than asked */
    Commit commit;        /* if started */
    Config config;        /* what the folder's config should say */
} Resume;

/* Writes nothing. Refuses another run's folder, changed data, a damaged or lost commit, and files
 * that are not a run's but have the names of one's. */
bool resume_read(Arena *arena, const Setup *setup, const char *folder, Resume *resume, Error *err);

/* Of a run that is over: whether its config, metrics and model are as the commit says. */
bool resume_is_whole(const Setup *setup, const char *folder, const Resume *resume, bool *whole,
                     Error *err);

/* Rebuilds those of them that are not. The caller holds the lock. */
bool resume_repair(const Setup *setup, const char *folder, const Resume *resume, Error *err);

/* Publishes the folder's config, unless the one there says the same. */
bool resume_write_config(const char *folder, const Config *config, Error *err);

#endif
