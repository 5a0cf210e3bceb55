#include "common/data/separator.h"

#include <string.h>

#include "common/format/utf8.h"

static const char MARKS[] = {[SEPARATOR_COMMA] = ',',
                             [SEPARATOR_SEMICOLON] = ';',
                             [SEPARATOR_TAB] = '\t',
                             [SEPARATOR_SPACE] = ' '};

/* The file, as it would be if one mark alone separated its cells. */
typedef struct {
    Separator separator;
    size_t n_lines, n_split;  /* lines with a cell, and with several */
    size_t n_spaced, n_tight; /* marks that a space follows, and that a name follows at once */
    size_t n_compound;        /* cells that the other marks would split, or take for a comment */
    size_t n_hashed;          /* lines that start with # and are split */
    size_t doubt_line;        /* of the first spaced or compound cell */
    Phrase doubt;
} Trial;

Dialect dialect_of(Separator separator) {
    return (Dialect){.mark = MARKS[separator]};
}

static bool is_compound(const TextCell *cell) {
    const char *at = cell->text, *end = at + cell->size;
    while (at < end && (*at == ' ' || *at == '\t')) at++;
    while (at < end && (end[-1] == ' ' || end[-1] == '\t')) end--;
    while (at < end && !strchr(" \t,;", *at)) at++;
    return at < end;
}

/* A comment after the cells is no evidence either way. */
static Bytes before_comment(Bytes line) {
    for (size_t i = 1; i + 1 < line.size; i++)
        if (memcmp(line.data + i - 1, " # ", 3) == 0) return (Bytes){line.data, i - 1};
    return line;
}

static void try_line(Trial *t, Bytes line, size_t number, Text *unquoted) {
    CellReader reader = {.at = line.data,
                         .end = line.data + line.size,
                         .unquoted = unquoted,
                         .dialect = dialect_of(t->separator)};
    bool hashed = line.size > 0 && *line.data == '#';
    Trial after = *t;
    for (TextCell cell; cells_take(&reader, &cell);) {
        bool is_later = reader.count > 1, spaced = is_later && *cell.start == ' ';
        if (hashed && reader.count <= 2 && (spaced || (!is_later && is_compound(&cell))))
            return; /* words, as in a comment */
        bool quoted = cell.start[spaced && cell.size > 1] == '"';
        bool compound = (!quoted && is_compound(&cell)) || (hashed && !is_later);
        after.n_spaced += spaced;
        after.n_tight += is_later && !spaced;
        after.n_compound += compound;
        if (!(compound ? after.n_compound == 1 : spaced && !after.doubt_line)) continue;
        after.doubt_line = number;
        after.doubt = phrase_excerpt(cell.text, cell.size);
    }
    if (hashed && reader.count < 2) return; /* a comment after all */
    *t = after;
    t->n_lines += reader.count > 0;
    t->n_split += reader.count > 1;
    t->n_hashed += hashed;
}

static bool makes_a_difference(const Trial *t) {
    if (t->separator == SEPARATOR_TAB) /* tabs among spaces may only line the cells up */
        return t->n_split > 0 && t->n_compound > 0 && 2 * t->n_split > t->n_lines;
    return t->n_split > 0 && (t->n_compound > 0 || (t->n_spaced > 0 && t->n_tight > 0));
}

static bool is_named_as_table(const char *name) {
    return path_ends_in(name, ".csv") || path_ends_in(name, ".tsv");
}

bool dialect_find(Builder *builder, Bytes text, Dialect *dialect, Error *err) {
    Trial trials[] = {{.separator = SEPARATOR_COMMA},
                      {.separator = SEPARATOR_SEMICOLON},
                      {.separator = SEPARATOR_TAB}};
    Text unquoted = text_new(builder->scratch);
    size_t number = 0;
    for (Bytes line; builder_take_line(builder, &text, &line);)
        if (++number > 1 || !is_separator_note(line))
            for (size_t i = 0; i < COUNT_OF(trials); i++)
                try_line(&trials[i], before_comment(line), number, &unquoted);

    const Trial *best = trials;
    bool has_rival = false;
    for (const Trial *t = trials + 1; t < trials + COUNT_OF(trials); t++) {
        if (t->n_split >= best->n_split) has_rival = t->n_split == best->n_split;
        if (t->n_split > best->n_split) best = t;
    }
    bool by_characters = builder->options->cells == CELLS_CHARACTERS;
    bool is_table =
        is_named_as_table(builder->name) && !has_rival && 2 * best->n_split > best->n_lines;
    *dialect = dialect_of(by_characters ? SEPARATOR_SPACE : SEPARATOR_ANY);
    if (by_characters ? !is_table : !makes_a_difference(best)) return true;

    bool is_sure = by_characters || (is_table && best->n_compound > best->n_hashed);
    if (is_sure) *dialect = (Dialect){MARKS[best->separator], .trims = best->n_tight == 0};
    if (is_sure || builder->options->settled) return true;
    const char *prefix = builder_option_prefix(builder);
    return bad_input(err,
                     "%s:%zu: \"%s\" may be one name, just as it stands; say %sseparator=%s if so, "
                     "%sseparator=space if only spaces separate names, or %sseparator=any if "
                     "spaces, tabs, commas and semicolons all do",
                     builder->name, best->doubt_line, best->doubt.text, prefix,
                     SEPARATOR_CHOICES[best->separator], prefix, prefix);
}
