/* The commands of headlight-analyze. Each is declared once, beside its analysis, and has one line
 * in analyze/commands.c; parsing, help and dispatch follow from that. */
#ifndef HEADLIGHT_COMMAND_COMMAND_H
#define HEADLIGHT_COMMAND_COMMAND_H

#include "analyze/data/subject.h"
#include "common/cli/flags.h"

typedef struct {
    const char *name;
    const char *summary;          /* the question that it answers, for the list of commands */
    const char *about, *examples; /* as in Usage */
    const char *operand;          /* NULL for "MODEL" */

    /* Its own flags, with offsets into `options_size` bytes. Those start as a copy of `defaults`,
     * or as zeros if that is NULL. --set, --threads, the flags that choose an output and (unless
     * it is DATA_UNUSED) those that choose data are added for every command. */
    const Flag *flags;
    size_t options_size;
    const void *defaults;
    DataNeed data;
    const char *save_less; /* how to make --save smaller; NULL for "pass fewer --rows" */

    /* Exactly one of these. `analyse` is handed an open model; `run` opens request->path itself,
     * as a command on a whole run or sweep must. `arena` is freed, and both it and the findings are
     * checked, when they return. */
    bool (*analyse)(Arena *arena, const Subject *subject, const void *options, Findings *out,
                    Error *err);
    bool (*run)(Arena *arena, const Request *request, const void *options, Findings *out,
                Error *err);
} Command;

/* The flags that choose data, with offsets into a Request whose `row` starts at -1. */
extern const Flag DATA_FLAGS[];

/* In the order of the help, and ending in NULL. */
extern const Command *const COMMANDS[];

/* An unknown name is bad input, and the message offers the nearest. */
const Command *command_named(const char *name, Error *err);

/* Opens the request's subject, unless the command does that itself. */
bool command_open(Arena *arena, const Command *command, const Request *request, Subject *subject,
                  Error *err);

/* Runs the command on that request and subject. NULL `options` are its defaults. */
bool command_run(const Command *command, const Request *request, const Subject *subject,
                 const void *options, Findings *out, Error *err);

/* The line that a user would type for the same. */
const char *command_line(Arena *arena, const Command *command, const Request *request,
                         const void *options);

/* " --rows 16", and the like: the part of that line that chooses the model and its data. */
const char *request_flags(Arena *arena, const Request *request, DataNeed need);

/* The table of that name; for NULL the main one, and for "scalars" the scalars as one row. The
 * result may be made in the findings' arena. NULL if there is no such table. */
const Finding *choose_table(const Findings *findings, const char *name, Error *err);

#endif
