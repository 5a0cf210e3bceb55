/* A command's help, as a terminal shows it. */
#include "common/cli/flags.h"
#include "common/cli/terminal.h"

enum { HELP_COLUMN = 26, WIDEST_HELP = 100 };

static int column_at_end(const Text *text) {
    const char *all = text_string(text), *newline = strrchr(all, '\n');
    return display_width(newline ? newline + 1 : all);
}

void text_wrap(Text *text, const char *prose, int indent, int width) {
    int column = column_at_end(text);
    for (const char *word = prose; *word;) {
        int spaces = (int)strspn(word, " "), length = (int)strcspn(word + spaces, " \n");
        word += spaces;
        if (spaces && column + spaces + length > width) {
            text_putc(text, '\n');
            column = 0;
            spaces = 0;
        }
        if (column == 0 && length && word != prose) spaces += indent;
        text_printf(text, "%*s%.*s", spaces, "", length, word);
        column += spaces + length;
        word += length;
        for (; *word == '\n'; word++, column = 0) text_putc(text, '\n');
    }
    text_putc(text, '\n');
}

static void flag_help(Text *text, const Flag *flag, int width) {
    text_printf(text, "  %s%s%s%s%s", flag->alias ? flag->alias : "", flag->alias ? ", " : "",
                flag->name, flag->value ? " " : "", flag->value ? flag->value : "");
    if (column_at_end(text) > HELP_COLUMN - 2) text_putc(text, '\n');
    text_printf(text, "%*s", HELP_COLUMN - column_at_end(text), "");
    text_wrap(text, flag_prose(text->arena, flag), HELP_COLUMN, width);
}

void flags_help(Text *text, const Usage *usage) {
    int width = terminal_of(STREAM_OUT).width;
    width = width > WIDEST_HELP ? WIDEST_HELP : width < 60 ? 60 : width;
    const char *operands = usage->operands ? usage->operands : "";
    text_printf(text, "usage: %s %s%s[FLAGS]\n\n", usage->command, operands, *operands ? " " : "");
    text_wrap(text, usage->about, 0, width);
    text_puts(text, "\nflags:\n");
    const Flag *flags[MAX_FLAGS + 1];
    usage_flags(usage, flags);
    for (const Flag **flag = flags; *flag; flag++) flag_help(text, *flag, width);
    if (usage->examples) text_puts(text, "\nexamples:\n");
    for (const char *line = usage->examples; line && *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        text_printf(text, "  %.*s\n", length, line);
        line += length;
    }
    if (usage->epilogue) text_printf(text, "\n%s", usage->epilogue);
    if (column_at_end(text) > 0) text_putc(text, '\n');
}
