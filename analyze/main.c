/* headlight-analyze: from the command line to findings, and from findings to the output. */
#include <string.h>

#include "analyze/command/command.h"
#include "analyze/command/over.h"
#include "analyze/command/status.h"
#include "analyze/data/readings.h"
#include "analyze/render/render.h"
#include "common/base/machine.h"
#include "common/config/config.h"
#include "common/model/facts.h"

#define PROGRAM "headlight-analyze"

typedef struct {
    const char *command;
    Request request;
    int threads;
    bool json, with_json, csv;
    const char *table, *save;
    Over over;
    StatusLine status;
} Invocation;

#define FIELD(name) .offset = offsetof(Invocation, name)

static const Flag COMMON_FLAGS[] = {
    {"--set", "KEY=VALUE", FLAG_TEXTS, FIELD(request.settings),
     .help = "a model.KEY that the weights file cannot tell, or a task.KEY for other rows"},
    {"--map", "FILE", FLAG_TEXT, FIELD(request.map),
     .help = "a TOML file that says which of the weights file's tensors is which"},
    {"--json", NULL, FLAG_SWITCH, FIELD(json), .help = "print one JSON object"},
    WITH_JSON_FLAG(offsetof(Invocation, with_json)),
    {"--csv", NULL, FLAG_SWITCH, FIELD(csv), .help = "print the main table as CSV"},
    {"--table", "NAME", FLAG_TEXT, FIELD(table),
     .help = "print this table as CSV: any of the JSON's, or scalars"},
    {"--save", "FILE", FLAG_TEXT, FIELD(save), .help = "write the full tensors, as safetensors"},
    {"--threads", "N", FLAG_INT, FIELD(threads), .least = 1, .most = POOL_MAX_THREADS,
     .help = "threads to use (every core); the results do not depend on it"},
    {0},
};

static const Flag OVER_FLAGS[] = {
    {"--over", "MODELS", FLAG_CHOICE, FIELD(over), .choices = OVER_NAMES,
     .help = "analyse every checkpoint of a run, or every run of a sweep, into one CSV"},
    {0},
};

/* Of a config's keys, those that --set takes here. */
static ListedKey *list_keys(Arena *arena) {
    ListedKey *keys = config_list_keys(arena), *kept = keys;
    for (const ListedKey *k = keys; k && k->key; k++) {
        bool taken = strncmp(k->name, "task.", strlen("task.")) == 0;
        for (Fact fact = 0; fact < N_FACTS; fact++)
            taken |= strcmp(k->key->name, fact_name(fact)) == 0;
        if (taken) *kept++ = *k;
    }
    if (kept) *kept = (ListedKey){0};
    return keys;
}

/* Answers --help and --version, and refuses anything else that does not start with a command. */
static bool answer_without_command(Arena *arena, int n_words, char **words, Error *err) {
    size_t count = 0;
    while (COMMANDS[count]) count++;
    Topic *topics = arena_new(arena, Topic, count + 1);
    Text commands = text_new(arena);
    text_puts(&commands, "commands:\n");
    for (size_t i = 0; topics && i < count; i++) {
        topics[i] = (Topic){COMMANDS[i]->name, COMMANDS[i]->summary};
        text_printf(&commands, "  %-13s%s\n", topics[i].name, topics[i].summary);
    }
    text_puts(&commands, "\n" PROGRAM " COMMAND --help describes each.\n");
    Usage usage = {.command = PROGRAM,
                   .operands = "COMMAND MODEL",
                   .about = "Takes an attention-only transformer apart, in float64. MODEL is a run "
                            "folder or a weights file, from Headlight or from PyTorch.",
                   .examples = PROGRAM " explain runs/induction\n" PROGRAM
                                       " paths runs/induction --tokens \"3 7 5 3\"\n" PROGRAM
                                       " heads runs/induction --json",
                   .epilogue = text_string(&commands),
                   .topics = topics};
    Arguments arguments = {0};
    if (!arena_ok(arena, err)) return false;
    if (!flags_parse(arena, &usage, n_words, words, &arguments, err) &&
        err->status != STATUS_BAD_INPUT)
        return false;
    return arguments.answered || bad_input(err, "a command comes first; see " PROGRAM " --help");
}

static bool print_findings(Invocation *call, const Findings *findings, Error *err) {
    Terminal terminal = terminal_of(STREAM_OUT);
    Text text = text_new(findings->arena);
    if (call->json || call->with_json) {
        render_json(&(JsonWriter){.text = &text}, NULL, findings);
        text_putc(&text, '\n');
    }
    if (call->csv) {
        const Finding *table = choose_table(findings, call->table, err);
        if (!table) return false;
        render_csv(&text, table, terminal.interactive);
        for (const Finding *f = findings->first; f; f = f->next) {
            if (f->kind != FINDING_SENTENCE) continue;
            if (strcmp(f->name, "assumptions") == 0) print_note("Assumed: %s", f->title);
            if (strcmp(f->name, "warnings") == 0) print_note("%s", f->title);
        }
    } else if (!call->json) {
        render_text(&text, findings, terminal);
    }
    if (!findings_ok(findings, err) ||
        (call->save && !save_tensors(call->save, call->command, findings, err)))
        return false;
    status_end(&call->status);
    return output_if_whole(&text, err);
}

static bool execute(Arena *arena, const Command *command, const Request *request,
                    const void *options, Findings *out, Error *err) {
    Subject subject;
    if (!command_open(arena, command, request, &subject, err) ||
        !subject_check_held_out(arena, &subject, err) || !readings_compare(arena, &subject, err))
        return false;
    if (command->analyse) subject_describe(&subject, out);
    return command_run(command, request, &subject, options, out, err);
}

static bool carry_out(Arena *arena, const Command *command, Invocation *call, const void *options,
                      Error *err) {
    call->csv |= call->over ? !call->json : call->table != NULL;
    call->request.one_row = call->request.row >= 0;
    if (call->json && call->csv)
        return bad_input(err, "--json and %s each choose the output; keep one",
                         call->table ? "--table" : "--csv");
    if (call->save && !save_check(call->save, err)) return false;
    if (!request_drain_pipe(arena, &call->request, err)) return false;
    call->request.pool = pool_create(arena, call->threads, err);
    if (!call->request.pool) return false;
    call->request.watcher = status_begin(&call->status, command->name);
    Findings findings = findings_new(arena);
    findings.wants_tensors = call->save != NULL;
    bool ok = call->over ? execute_over(call->over, command, &call->request, options, call->table,
                                        &findings, err)
                         : execute(arena, command, &call->request, options, &findings, err);
    pool_destroy(call->request.pool);
    ok = ok && print_findings(call, &findings, err);
    status_end(&call->status);
    return ok;
}

static bool run_command(Arena *arena, const Command *command, int n_words, char **words,
                        Error *err) {
    int cores = machine_cores();
    Invocation call = {.command = command->name,
                       .request.row = -1,
                       .threads = cores < POOL_MAX_THREADS ? cores : POOL_MAX_THREADS};
    void *options = command->defaults ? arena_copy(arena, command->defaults, command->options_size)
                                      : arena_alloc(arena, 1, command->options_size);
    Usage usage = {.command = arena_format(arena, PROGRAM " %s", command->name),
                   .operands = command->operand ? command->operand : "MODEL",
                   .about = command->about,
                   .examples = command->examples,
                   .groups = {{command->flags, options},
                              {command->data == DATA_UNUSED ? NULL : DATA_FLAGS, &call.request},
                              {can_run_over(command) ? OVER_FLAGS : NULL, &call},
                              {COMMON_FLAGS, &call}},
                   .summary = command->summary,
                   .list_keys = list_keys};
    Arguments arguments;
    if (!arena_ok(arena, err) || !flags_parse(arena, &usage, n_words, words, &arguments, err))
        return false;
    if (arguments.answered) return true;
    call.request.path = arguments.operands.items[0];
    return carry_out(arena, command, &call, options, err);
}

static bool dispatch(Arena *arena, int n_words, char **words, Error *err) {
    if (n_words < 1 || words[0][0] == '-')
        return answer_without_command(arena, n_words, words, err);
    const Command *command = command_named(words[0], err);
    return command && run_command(arena, command, n_words - 1, words + 1, err);
}

int main(int argc, char **argv) {
    Arena arena = {0};
    Error err;
    program_begin(PROGRAM);
    bool ok = dispatch(&arena, argc - 1, argv + 1, &err);
    arena_free(&arena);
    return program_end(ok, &err);
}
