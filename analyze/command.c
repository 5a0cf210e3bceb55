#include "analyze/command.h"

#include <string.h>

const Command *const COMMANDS[] = {
    NULL,
};

const Command *command_named(const char *name, Error *err) {
    Nearest nearest = {.word = name};
    for (const Command *const *command = COMMANDS; *command; command++) {
        if (strcmp((*command)->name, name) == 0) return *command;
        nearest_offer(&nearest, (*command)->name);
    }
    error_set(err, STATUS_BAD_INPUT, "unknown command %s%s (--help lists them)", name,
              nearest_hint(&nearest).text);
    return NULL;
}
