#include "train/command/list_keys.h"

#include "common/cli/flags.h"
#include "common/cli/terminal.h"
#include "common/config/config.h"

enum { INDENT = 4 };

static void write_entry(Text *text, const char *heading, const char *prose) {
    Terminal terminal = terminal_of(STREAM_OUT);
    text_styled(text, heading, STYLE_BOLD, terminal.colour);
    text_printf(text, "\n%*s", INDENT, "");
    text_wrap(text, prose, INDENT, terminal.width);
}

static bool same_table(const char *name, const char *other) {
    return strncmp(name, other, strcspn(name, ".") + 1) == 0;
}

/* Those of that task, or for NULL those of every config, with a blank line after each table. */
static void write_keys(Text *text, const char *task) {
    Arena *arena = text->arena;
    for (const ListedKey *k = config_list_keys(arena); k && k->key; k++) {
        if (k->task != task) continue;
        const char *fallback = k->key->fallback;
        write_entry(text, fallback ? arena_format(arena, "%s = %s", k->name, fallback) : k->name,
                    k->prose);
        if (!task && (!k[1].key || !same_table(k->name, k[1].name))) text_putc(text, '\n');
    }
}

static const Topic *list_tasks(Arena *arena) {
    size_t count = 0;
    while (TASK_KINDS[count]) count++;
    Topic *tasks = arena_new(arena, Topic, count + 1);
    for (size_t i = 0; tasks && i < count; i++)
        tasks[i] = (Topic){TASK_KINDS[i]->name, TASK_KINDS[i]->summary};
    return tasks;
}

static void write_all(Text *text) {
    write_keys(text, NULL);
    text_puts(text, "Each task has keys of its own, which headlight-train keys TASK lists.\n\n");
    for (const TaskKind *const *kind = TASK_KINDS; *kind; kind++)
        write_entry(text, (*kind)->name, (*kind)->summary);
}

bool keys_command(Arena *arena, int n_words, char *const *words, Error *err) {
    Usage usage = {.command = "headlight-train keys",
                   .operands = "[TASK]",
                   .about = "Lists the keys of a config with their defaults, and the tasks. Given "
                            "a task, lists the keys that are its own.",
                   .examples = "headlight-train keys\nheadlight-train keys induction",
                   .topics = list_tasks(arena),
                   .list_keys = config_list_keys};
    Arguments arguments;
    if (!flags_parse(arena, &usage, n_words, words, &arguments, err)) return false;
    if (arguments.answered) return true;
    Text text = text_new(arena);
    if (arguments.operands.count == 0) {
        write_all(&text);
    } else {
        const TaskKind *kind = task_kind_named(arguments.operands.items[0], err);
        if (!kind) return false;
        write_entry(&text, kind->name, kind->summary);
        text_putc(&text, '\n');
        write_keys(&text, kind->name);
    }
    return output_if_whole(&text, err);
}
