

#include <string.h>

#include "analyze/command/options.h"
#include "analyze/report/sections.h"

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
    &RULES_COMMAND,
    &EXPLAIN_COMMAND,
    &PROBE_COMMAND,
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
