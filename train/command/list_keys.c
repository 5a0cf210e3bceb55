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

static void write_section(Text *text, const Section *section) {
    Arena *arena = text->arena;
    for (const Key *key = section->keys; key && key->name; key++) {
        const char *name = section_key_name(arena, section, key);
        Text prose = text_new(arena);
        text_printf(&prose, "%s (", key->help);
        key_describe(&prose, key);
        text_putc(&prose, ')');
        write_entry(text,
                    key->fallback ? arena_format(arena, "%s = %s", name, key->fallback) : name,
                    text_string(&prose));
    }
}

static void write_all(Text *text) {
    Config config = {.task_kind = TASK_KINDS[0]};
    Section sections[N_SECTIONS];
    config_sections(&config, sections);
    for (int s = 0; s < N_SECTIONS; s++) {
        if (s == SECTION_OWN_TASK) continue;
        write_section(text, &sections[s]);
        text_putc(text, '\n');
    }
    text_puts(text, "Each task has keys of its own, which headlight-train keys TASK lists.\n\n");
    for (const TaskKind *const *kind = TASK_KINDS; *kind; kind++)
        write_entry(text, (*kind)->name, (*kind)->summary);
}

bool keys_command(Arena *arena, int n_words, char *const *words, Error *err) {
    Usage usage = {.command = "headlight-train keys",
                   .operands = "[TASK]",
                   .about = "Lists the keys of a config with their defaults, and the tasks. Given "
                            "a task, lists the keys that are its own.",
                   .examples = "headlight-train keys\nheadlight-train keys induction"};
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
        write_section(&text, &(Section){"task", kind->keys, NULL});
    }
    return output_if_whole(&text, err);
}
