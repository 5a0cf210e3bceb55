#include "analyze/command/command.h"

#include <string.h>

#include "analyze/command/ablate.h"
#include "analyze/command/attention.h"
#include "analyze/command/circuits.h"
#include "analyze/command/composition.h"
#include "analyze/command/eval.h"
#include "analyze/command/explain.h"
#include "analyze/command/export.h"
#include "analyze/command/heads.h"
#include "analyze/command/info.h"
#include "analyze/command/patch.h"
#include "analyze/command/paths.h"
#include "analyze/command/scores.h"
#include "analyze/command/sweep.h"
#include "analyze/command/timeline.h"
#include "analyze/report/command.h"

// clang-format off
const Command *const COMMANDS[] = {
    &INFO_COMMAND,
    &EVAL_COMMAND,
    &PATHS_COMMAND,
    &CIRCUITS_COMMAND,
    &ATTENTION_COMMAND,
    &SCORES_COMMAND,
    &COMPOSITION_COMMAND,
    &HEADS_COMMAND,
    &ABLATE_COMMAND,
    &PATCH_COMMAND,
    &EXPLAIN_COMMAND,
    &TIMELINE_COMMAND,
    &SWEEP_COMMAND,
    &REPORT_COMMAND,
    &EXPORT_COMMAND,
    NULL,
};
// clang-format on

const Command *command_named(const char *name, Error *err) {
    Nearest nearest = {.word = name};
    for (const Command *const *command = COMMANDS; *command; command++) {
        if (strcmp((*command)->name, name) == 0) return *command;
        nearest_offer(&nearest, (*command)->name);
    }
    if (nearest.best)
        error_set(err, STATUS_BAD_INPUT, "unknown command %s%s", name, nearest_hint(&nearest).text);
    else
        error_set(err, STATUS_BAD_INPUT, "unknown command %s; --help lists them", name);
    return NULL;
}
