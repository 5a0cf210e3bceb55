/* What makes a run the run it is: its resolved settings and the contents of its input files, not
 * the sweep that asked for it. */
#ifndef HEADLIGHT_SWEEP_IDENTITY_H
#define HEADLIGHT_SWEEP_IDENTITY_H

#include "common/config/config.h"

typedef struct {
    uint64_t lineage; /* shared by runs that differ only in what may change as a run goes on */
    uint64_t id;
    uint64_t kin; /* the lineage, leaving out the data's hash and the keys for reading it */
} Identity;

/* `defaults` are those of the config's task. Keys at their defaults do not count, so a key that a
 * later release adds will not rename any run. Failure is left in the arena. */
Identity identity_of(Arena *arena, const Config *config, const Config *defaults, uint64_t data_hash,
                     uint64_t start_hash);

#endif
