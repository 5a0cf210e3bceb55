/* The flags of headlight-train CONFIG. */
#ifndef HEADLIGHT_COMMAND_OPTIONS_H
#define HEADLIGHT_COMMAND_OPTIONS_H

#include <stdbool.h>

#include "common/base/key.h"

typedef struct {
    const char *program; /* this program's own path */
    const char *name;    /* of the config, without its folder and ending */
    const char *out;
    StringList overrides;
    int threads; /* 0 if not given */
    bool dry_run, json, with_json, quiet;
    const char *shard;
    bool slurm;
    int array;
} TrainOptions;

#endif
