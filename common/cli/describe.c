#include "common/cli/describe.h"

#include <ctype.h>

#include "common/base/version.h"
#include "common/format/json.h"

/* Text as roff must have it to show each character as it is typed, so that it can be copied. */
static void put_roff(Text *text, const char *prose, size_t size) {
    static const char SPECIAL[] = "\\-'`\"^~";
    static const char *const ESCAPES[] = {"\\e",   "\\-",   "\\(aq", "\\(ga",
                                          "\\(dq", "\\(ha", "\\(ti"};
    for (size_t i = 0; i < size; i++) {
        const char *special = strchr(SPECIAL, prose[i]);
        if (prose[i] == '.' && (i == 0 || prose[i - 1] == '\n')) text_puts(text, "\\&");
        if (special)
            text_puts(text, ESCAPES[special - SPECIAL]);
        else
            text_putc(text, prose[i]);
    }
}

/* `before` and `after` are roff already. */
static void put(Text *text, const char *before, const char *prose, const char *after) {
    text_puts(text, before);
    put_roff(text, prose, strlen(prose));
    text_puts(text, after);
}

/* "headlight-analyze paths" has the page headlight-analyze-paths. */
static const char *page_name(Arena *arena, const char *command, bool capitals) {
    Text name = text_new(arena);
    for (; *command; command++)
        text_putc(&name, (char)(*command == ' ' ? '-' : capitals ? toupper(*command) : *command));
    return text_string(&name);
}

static void put_opening(Text *text, const Usage *usage) {
    put(text, ".TH ", page_name(text->arena, usage->command, true),
        " 1 \"\" \"Headlight " HEADLIGHT_VERSION "\" \"Headlight Manual\"\n.nh\n.ad l\n");
    put(text, ".SH NAME\n", page_name(text->arena, usage->command, false), " \\- ");
    const char *summary = usage->summary ? usage->summary : usage->about;
    put_roff(text, summary, strcspn(summary, ".:\n"));
    put(text, "\n.SH SYNOPSIS\n\\fB", usage->command, "\\fR");
    if (usage->operands) put(text, " \\fI", usage->operands, "\\fR");
    text_puts(text, " [\\fIFLAGS\\fR]\n.SH DESCRIPTION\n");
    for (const char *rest = usage->about; *rest;) {
        const char *gap = strstr(rest, "\n\n");
        size_t size = gap ? (size_t)(gap - rest) : strlen(rest);
        put_roff(text, rest, size);
        text_puts(text, gap ? "\n.PP\n" : "\n");
        rest += size + (gap ? 2 : 0);
    }
}

/* Returns whether --set is among them. */
static bool put_flags(Text *text, const Usage *usage) {
    const Flag *flags[MAX_FLAGS + 1];
    usage_flags(usage, flags);
    bool sets = false;
    text_puts(text, ".SH OPTIONS\n");
    for (const Flag **at = flags; *at; at++) {
        const Flag *flag = *at;
        text_puts(text, ".TP\n");
        if (flag->alias) put(text, "\\fB", flag->alias, "\\fR, ");
        put(text, "\\fB", flag->name, "\\fR");
        if (flag->value) put(text, " \\fI", flag->value, "\\fR");
        put(text, "\n", flag_prose(text->arena, flag), "\n");
        sets |= strcmp(flag->name, "--set") == 0;
    }
    return sets;
}

static void put_keys(Text *text, const ListedKey *keys, const char *task) {
    for (const ListedKey *listed = keys; listed && listed->key; listed++) {
        if (task ? !listed->task || strcmp(listed->task, task) != 0 : !!listed->task) continue;
        put(text, ".TP\n\\fB", listed->name, "\\fR");
        if (listed->key->fallback) put(text, " = ", listed->key->fallback, "");
        put(text, "\n", listed->prose, "\n");
    }
}

static void put_keys_and_tasks(Text *text, const Usage *usage) {
    const ListedKey *keys = usage->list_keys(text->arena);
    text_puts(text, ".SH KEYS\n");
    put_keys(text, keys, NULL);
    text_puts(text, ".SH TASKS\n");
    for (const Topic *task = usage->topics; task && task->name; task++) {
        put(text, ".SS ", task->name, "\n");
        put(text, "", task->summary, "\n");
        put_keys(text, keys, task->name);
    }
}

static void put_commands(Text *text, const Usage *usage) {
    text_puts(text, ".SH COMMANDS\n");
    put(text, "Each has a page of its own, \\fB", usage->command, "\\-\\fICOMMAND\\fR(1).\n");
    for (const Topic *command = usage->topics; command->name; command++) {
        put(text, ".TP\n\\fB", command->name, "\\fR\n");
        put(text, "", command->summary, "\n");
    }
}

static void put_closing(Text *text, const Usage *usage) {
    if (usage->examples) put(text, ".SH EXAMPLES\n.nf\n", usage->examples, "\n.fi\n");
    text_printf(text,
                ".SH EXIT STATUS\n"
                ".TP\n%d\nsuccess\n"
                ".TP\n%d\nthe run or the machine failed\n"
                ".TP\n%d\nbad flags, config or input\n"
                ".TP\n%d\na signal stopped training, and its state is saved\n",
                STATUS_OK, STATUS_FAILED, STATUS_BAD_INPUT, STATUS_STOPPED);
    text_puts(text, ".SH SEE ALSO\n");
    static const char *const PAGES[] = {"headlight-train", "headlight-train-keys",
                                        "headlight-analyze"};
    const char *own = page_name(text->arena, usage->command, false);
    for (size_t i = 0, n = 0; i < COUNT_OF(PAGES); i++)
        if (strcmp(PAGES[i], own) != 0) put(text, n++ ? ", \\fB" : "\\fB", PAGES[i], "\\fR(1)");
    text_puts(text, "\n.PP\nThe tutorial and the full manual are in \\fIshare/headlight/docs\\fR, "
                    "beside the \\fIbin\\fR that holds the programs.\n");
}

void describe_for_man(Text *text, const Usage *usage) {
    put_opening(text, usage);
    if (usage_is_program(usage) && usage->topics) put_commands(text, usage);
    if (!put_flags(text, usage) && usage->list_keys) put_keys_and_tasks(text, usage);
    put_closing(text, usage);
}

void describe_in_json(Text *text, const Usage *usage) {
    JsonWriter json = {.text = text};
    json_open_object(&json, NULL);
    json_string(&json, "command", usage->command);
    json_string(&json, "version", HEADLIGHT_VERSION);
    json_string(&json, "operands", usage->operands);
    json_string(&json, "about", usage->about);
    json_open_array(&json, "commands");
    for (const Topic *topic = usage->topics; usage_is_program(usage) && topic && topic->name;
         topic++)
        json_string(&json, NULL, topic->name);
    json_close_array(&json);
    const Flag *flags[MAX_FLAGS + 1];
    usage_flags(usage, flags);
    json_open_array(&json, "flags");
    for (const Flag **flag = flags; *flag; flag++) {
        json_open_object(&json, NULL);
        json_string(&json, "name", (*flag)->name);
        json_string(&json, "value", (*flag)->value);
        json_bool(&json, "repeats", (*flag)->type == FLAG_TEXTS);
        json_string(&json, "help", flag_prose(text->arena, *flag));
        json_close_object(&json);
    }
    json_close_array(&json);
    json_close_object(&json);
    text_putc(text, '\n');
}
