#include "analyze/command/command.h"

#include <limits.h>

const Flag DATA_FLAGS[] = {
    {"--data", "FILE", FLAG_TEXT, offsetof(Request, data),
     .help = "rows of tokens, as text, JSON Lines, npy, npz, safetensors or .pt, with - for "
             "standard input; the default is a fixed sample of the model's own task"},
    {"--task", "CONFIG", FLAG_TEXT, offsetof(Request, task),
     .help = "a sample of this config's task"},
    {"--tokens", "\"3 7 3\"", FLAG_TEXT, offsetof(Request, tokens),
     .help = "one input, as ids or names"},
    {"--text", "\"the cat\"", FLAG_TEXT, offsetof(Request, text),
     .help = "one input, as text in the model's characters, bytes or words"},
    {"--repeated", NULL, FLAG_SWITCH, offsetof(Request, repeated),
     .help = "the induction test: in place of the data's rows, its tokens at random, said twice"},
    {"--rows", "N", FLAG_INT, offsetof(Request, rows), .least = 1, .most = INT_MAX,
     .help = "how many rows to use (512 of a task, or all of a file)"},
    {"--row", "I", FLAG_INT, offsetof(Request, row), .least = 0, .most = INT_MAX,
     .help = "use only this row, counted from 0"},
    {"--positions", "LIST", FLAG_TEXT, offsetof(Request, positions),
     .help = "count only these positions, as in 0,4-7,10-,last"},
    {"--class", "NAME", FLAG_TEXT, offsetof(Request, class_name),
     .help = "count only the positions of this class"},
    {"--where", "CONDITION", FLAG_TEXT, offsetof(Request, where),
     .help = "count only the positions d where this holds, as in \"tok[d] == tok[d-1]\""},
    {"--header", "ANSWER", FLAG_CHOICE, offsetof(Request, header), .choices = ANSWER_CHOICES,
     .help = "whether a text file's first row is a header"},
    {"--index", "ANSWER", FLAG_CHOICE, offsetof(Request, index), .choices = ANSWER_CHOICES,
     .help = "whether its first column is an index"},
    {"--cells", "KIND", FLAG_CHOICE, offsetof(Request, cells), .choices = CELLS_CHOICES,
     .help = "what its cells are"},
    {"--separator", "MARK", FLAG_CHOICE, offsetof(Request, separator), .choices = SEPARATOR_CHOICES,
     .help = "what separates them"},
    {0},
};

bool command_open(Arena *arena, const Command *command, const Request *request, Subject *subject,
                  Error *err) {
    *subject = (Subject){0};
    return command->run || subject_open(arena, request, command->data, subject, err);
}

static const char *way_out(const Command *command, Remedy remedy) {
    switch (remedy) {
    case REMEDY_NONE: break;
    case REMEDY_FEWER_THREADS: return "fewer --threads need less";
    case REMEDY_SAVE_LESS: return command->save_less ? command->save_less : "pass fewer --rows";
    case REMEDY_MORE_ROWS: return "pass --data with two rows or more, or --task";
    case REMEDY_MORE_POSITIONS:
        return "widen --positions, --class or --where, or pass data with targets";
    }
    return NULL;
}

bool command_run(const Command *command, const Request *request, const Subject *subject,
                 const void *options, Findings *out, Error *err) {
    Arena scratch = {0};
    if (!options) options = command->defaults;
    if (!options) options = arena_alloc(&scratch, 1, command->options_size);
    bool ok = arena_ok(&scratch, err) &&
              (command->run ? command->run(&scratch, request, options, out, err)
                            : command->analyse(&scratch, subject, options, out, err)) &&
              arena_ok(&scratch, err) && findings_ok(out, err);
    arena_free(&scratch);
    if (!ok && err->remedy == REMEDY_MORE_POSITIONS && subject && subject->data.leaked)
        return bad_input(err, "model.mask shows the next token, so that is no target; pass --data "
                              "with targets of its own");
    const char *hint = ok ? NULL : way_out(command, err->remedy);
    if (hint) error_set(err, err->status, "%s; %s", err->message, hint);
    return ok;
}

const char *request_flags(Arena *arena, const Request *request, DataNeed need) {
    Text line = text_new(arena);
    for (size_t i = 0; i < request->settings.count; i++) {
        const char *setting = request->settings.items[i];
        if (is_task_setting(setting) && (need == DATA_UNUSED || request_gives_rows(request)))
            continue;
        text_puts(&line, " --set ");
        text_shell_word(&line, setting);
    }
    if (request->map) {
        text_puts(&line, " --map ");
        text_shell_word(&line, request->map);
    }
    Request typed = *request;
    if (!typed.one_row) typed.row = -1;
    if (need != DATA_UNUSED) flags_spell(&line, DATA_FLAGS, &typed, &(Request){.row = -1});
    return text_string(&line);
}

const char *command_line(Arena *arena, const Command *command, const Request *request,
                         const void *options) {
    Text line = text_new(arena);
    text_printf(&line, "headlight-analyze %s %s", command->name, *request->path == '-' ? "./" : "");
    text_shell_word(&line, request->path);
    text_puts(&line, request_flags(arena, request, command->data));
    if (options) flags_spell(&line, command->flags, options, command->defaults);
    return text_string(&line);
}
