#include "tests/release/interface.h"

#include <string.h>

#include "common/format/json.h"
#include "tests/release/facts.h"
#include "tests/support/support.h"

enum { WIDTH = 100 };

static const struct {
    const char *name;
    FactReader *read;
} READERS[] = {
    {"status", NULL},          {"help", facts_of_help},       {"keys", facts_of_keys},
    {"json", facts_of_json},   {"runs", facts_of_runs},       {"csv", facts_of_csv},
    {"words", facts_of_words}, {"tensors", facts_of_tensors},
};

typedef struct {
    const char *bin, *folder;
    Outcome last;
} Shell;

static Shell shell_open(const char *bin) {
    Shell shell = {.bin = path_absolute(&test_arena, bin), .folder = scratch_path("probed")};
    /* Otherwise the PATH might supply an installed one. */
    run_ok("test -x '%s/headlight-train' && test -x '%s/headlight-analyze'", bin, bin);
    run_ok("rm -rf '%s' && cp -R tests/release/inputs '%s' && chmod -R u+w '%s'", shell.folder,
           shell.folder, shell.folder);
    return shell;
}

/* The output goes through a file, since it may hold any bytes. */
static Bytes shell_run(Shell *shell, const char *command) {
    shell->last =
        run_command("cd '%s' && export PATH='%s':\"$PATH\" LC_ALL=C NO_COLOR=1 && (%s) >.output",
                    shell->folder, shell->bin, command);
    return read_whole(path_join(&test_arena, shell->folder, ".output"));
}

static void read_table(Shell *shell, const char *command, const char *name, Value *facts) {
    facts_of_csv(facts, test_format("--table %s", name),
                 shell_run(shell, test_format("%s --table %s", command, name)));
}

/* Every form in which the analyzer gives a result. Returns the outcome of the first. */
static Outcome read_findings(Shell *shell, const char *command, Value *facts) {
    Bytes json = shell_run(shell, test_format("%s --json", command));
    Outcome first = shell->last;
    facts_of_json(facts, "json", json);
    facts_of_csv(facts, "--csv", shell_run(shell, test_format("%s --csv", command)));
    read_table(shell, command, "scalars", facts);
    const Value *root = json_parse(&test_arena, "output", json, &test_error);
    for (size_t i = 0; root && i < root->count; i++) {
        const Value *list = root->items[i];
        if (list->type == VALUE_ARRAY && (!list->count || list->items[0]->type == VALUE_TABLE))
            read_table(shell, command, list->key, facts);
    }
    const char *save = test_format("rm -f saved && %s --save saved >&2 && cat saved", command);
    facts_of_tensors(facts, "--save", shell_run(shell, save));
    return first;
}

static Outcome read_output(Shell *shell, const char *way, const char *command, Value *facts) {
    size_t r = 0;
    while (r < COUNT_OF(READERS) && strcmp(READERS[r].name, way) != 0) r++;
    require(r < COUNT_OF(READERS), "%s is no way to read %s", way, command);
    Bytes output = shell_run(shell, command);
    if (READERS[r].read) READERS[r].read(facts, way, output);
    return shell->last;
}

/* Leaves the probe's own outcome in the shell. */
static const Value *run_probe(Shell *shell, const char *probe) {
    Value *facts = value_new(&test_arena, VALUE_TABLE);
    const char *way = next_piece(&probe, " ");
    shell->last = strcmp(way, "findings") == 0 ? read_findings(shell, probe, facts)
                                               : read_output(shell, way, probe, facts);
    fact_add(facts, "exit", test_format("%d", shell->last.status));
    return facts;
}

static void write_subject(Text *text, const Value *words) {
    for (size_t i = 0; i < words->count;) {
        size_t start = text->size;
        text_printf(text, "  %s: %s", words->key, words->items[i++]->string);
        while (i < words->count && text->size - start + words->items[i]->count < WIDTH)
            text_printf(text, " %s", words->items[i++]->string);
        text_putc(text, '\n');
    }
}

const char *interface_record(const char *bin, const char *probes) {
    Shell shell = shell_open(bin);
    Text record = text_new(&test_arena);
    for (const char *line; (line = next_piece(&probes, "\n"));) {
        if (*line == '#') continue;
        const Value *facts = run_probe(&shell, line);
        require(facts->count > 1 || strncmp(line, "status ", strlen("status ")) == 0,
                "nothing to read from %s\n%s", line, shell.last.err);
        text_printf(&record, "%s\n", line);
        for (size_t i = 0; i < facts->count; i++) write_subject(&record, facts->items[i]);
    }
    return text_string(&record);
}

/* Appends the words of a recorded line that are not among the facts. */
static void check_line(Text *lost, const Value *facts, const char *line) {
    line += strspn(line, " ");
    const char *words = strstr(line, ": ");
    require(words, "this is not a fact: %s", line);
    const char *subject = arena_copy(&test_arena, line, (size_t)(words - line));
    words++;
    for (const char *word; (word = next_piece(&words, " "));)
        if (!fact_holds(facts, subject, word)) text_printf(lost, "  lost %s: %s\n", subject, word);
}

const char *interface_losses(const char *bin, const char *record) {
    Shell shell = shell_open(bin);
    Text losses = text_new(&test_arena);
    for (const char *probe; (probe = next_piece(&record, "\n"));) {
        if (*probe == '#') continue;
        const Value *facts = run_probe(&shell, probe);
        Text lost = text_new(&test_arena);
        while (record[0] && record[1] == ' ') check_line(&lost, facts, next_piece(&record, "\n"));
        if (lost.size) text_printf(&losses, "%s\n%s%s", probe, lost.data, shell.last.err);
    }
    return text_string(&losses);
}
