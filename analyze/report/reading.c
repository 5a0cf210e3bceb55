/* The helpers of study.h that read findings and spell commands. */
#include <string.h>

#include "analyze/report/study.h"
#include "common/run/folder.h"

const char *text_in(const Finding *table, size_t row, const char *column) {
    Cell cell = finding_cell(table, row, column);
    return cell.kind == CELL_TEXT && cell.text ? cell.text : "";
}

size_t row_where(const Finding *table, const char *column, const char *text) {
    size_t row = 0;
    while (row < finding_rows(table) && strcmp(text_in(table, row, column), text) != 0) row++;
    return row;
}

size_t row_named(const Finding *table, const char *name) {
    size_t row = row_where(table, "name", name);
    if (table && row == table->n_rows)
        arena_fault(table->arena,
                    arena_format(table->arena, "the table %s has no row %s", table->name, name));
    return row;
}

const char *in_words(Arena *arena, const char *name) {
    Text words = text_new(arena);
    for (; *name; name++) text_putc(&words, *name == '_' ? ' ' : *name);
    return text_string(&words);
}

const char *role_of(Arena *arena, const Study *study, const char *head) {
    const Finding *heads = table_of(&study->heads, "heads");
    const char *role = text_in(heads, row_named(heads, head), "_role");
    return strcmp(role, "none") == 0 ? "" : in_words(arena, role);
}

bool has_trigrams(const Study *study) {
    return findings_find(&study->circuits.found, FINDING_TABLE, "skip_trigrams") != NULL;
}

const char *command_with(Arena *arena, const Analysis *analysis, const char *flags) {
    return arena_format(arena, "%s %s", analysis->command, flags);
}

const char *metrics_command(Arena *arena, const Study *study) {
    Text command = text_new(arena);
    text_puts(&command, "cat ");
    text_shell_word(&command, path_join(arena, study->subject.path, RUN_METRICS));
    return text_string(&command);
}

HeadRule rule_of(const Study *study, const char *head) {
    if (!(value_of(&study->explain, "_has_rules") > 0)) return (HeadRule){0};
    const Finding *rules = table_of(&study->explain, "rules");
    size_t row = row_where(rules, "name", head);
    if (row == finding_rows(rules)) return (HeadRule){0};
    HeadRule found = {.sentence = text_in(rules, row, "sentence")};
    if (!(number_in(rules, row, "faithful") > 0)) return found;
    found.rule = text_in(rules, row, "rule");
    found.named = text_in(rules, row, "_named");
    return found;
}
