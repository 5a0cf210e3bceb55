/* The helpers of study.h that read findings and spell commands. */
#include <string.h>

#include "analyze/report/study.h"

const char *text_in(const Finding *table, size_t row, const char *column) {
    Cell cell = finding_cell(table, row, column);
    return cell.kind == CELL_TEXT && cell.text ? cell.text : "";
}

size_t row_where(const Finding *table, const char *column, const char *text) {
    size_t row = 0;
    while (row < finding_rows(table) && strcmp(text_in(table, row, column), text) != 0) row++;
    return row;
}

const Finding *table_titled(const Analysis *analysis, const char *start) {
    for (const Finding *f = analysis->found.first; f; f = f->next)
        if (f->kind == FINDING_TABLE && f->title && strncmp(f->title, start, strlen(start)) == 0)
            return f;
    return NULL;
}

const char *in_words(Arena *arena, const char *name) {
    Text words = text_new(arena);
    for (; *name; name++) text_putc(&words, *name == '_' ? ' ' : *name);
    return text_string(&words);
}

const char *role_of(Arena *arena, const Study *study, const char *head) {
    const Finding *heads = table_of(&study->heads, "heads");
    const char *role = text_in(heads, row_where(heads, "name", head), "role");
    return strcmp(role, "none") == 0 ? "no named role" : in_words(arena, role);
}

static void put_flag(Text *line, const char *flag, const char *value) {
    if (!value) return;
    text_printf(line, " %s ", flag);
    text_shell_word(line, value);
}

const char *request_flags(Arena *arena, const Request *request, DataNeed need) {
    Text line = text_new(arena);
    for (size_t i = 0; i < request->settings.count; i++)
        if ((need != DATA_UNUSED && request->task) ||
            strncmp(request->settings.items[i], "task.", 5) != 0)
            put_flag(&line, "--set", request->settings.items[i]);
    if (need == DATA_UNUSED) return text_string(&line);
    put_flag(&line, "--data", request->data);
    put_flag(&line, "--task", request->task);
    put_flag(&line, "--tokens", request->tokens);
    put_flag(&line, "--header", request->header ? ANSWER_CHOICES[request->header] : NULL);
    put_flag(&line, "--index", request->index ? ANSWER_CHOICES[request->index] : NULL);
    put_flag(&line, "--cells", request->cells ? CELLS_CHOICES[request->cells] : NULL);
    put_flag(&line, "--positions", request->positions);
    put_flag(&line, "--class", request->class_name);
    if (request->rows) text_printf(&line, " --rows %d", request->rows);
    if (request->one_row) text_printf(&line, " --row %d", request->row);
    return text_string(&line);
}

const char *command_line(Arena *arena, const Command *command, const Request *request) {
    Text line = text_new(arena);
    text_printf(&line, "headlight-analyze %s %s", command->name, *request->path == '-' ? "./" : "");
    text_shell_word(&line, request->path);
    text_puts(&line, request_flags(arena, request, command->data));
    return text_string(&line);
}

const char *command_with(Arena *arena, const Analysis *analysis, const char *flags) {
    return arena_format(arena, "%s %s", analysis->command, flags);
}
