/* Text data, in two passes. The first surveys the cells, to decide whether there is a header or an
 * index and whether the cells are ids or names. The second reads them. */
#include <string.h>
#include <strings.h>

#include "common/data/separator.h"
#include "common/format/utf8.h"

enum { FEW_ROWS = 3, MANY_ROWS = 8, ROOM_FOR_TITLES = 200 };

/* Of the cells in one region: the corner, the rest of the first row or column, or the body. */
typedef struct {
    size_t n_numbers, n_words;
    size_t n_named;    /* are among the model's names */
    size_t n_misnamed; /* are numbers, and the name of a token with another id */
    size_t word_line;  /* of the first word */
    Phrase word;
} Census;

/* How a column runs, down the rows. */
typedef struct {
    size_t count;
    double first, last;
    bool falls, skips; /* some cell is not a number above the one before; is not that one plus 1 */
} Trend;

typedef struct {
    Builder *builder;
    Dialect dialect;
    Bytes rest;
    Text unquoted;
    bool hash_is_name;
    size_t line;

    size_t n_rows, n_cells, first_width, widest,
        narrowest;                         /* the last, of the rows after the first */
    Census regions[2][2];                  /* [after the first row][after the first column] */
    bool empty_corner;                     /* the first row starts with a separator */
    bool row_counts;                       /* the first row is 0, 1, 2, ... */
    Trend first_column[2], last_column[2]; /* from the first row, and from the second */
    Trend second_column[2];
    bool index_title;           /* the first cell is a word such as "id" */
    size_t list_line;           /* of the first cell that holds a list, or 0 */
    size_t n_tabbed;            /* rows that start with a tab */
    bool lone_tab, tabless_gap; /* some gap between cells is one tab; some has none */
    bool titles;                /* the first row is all words, and none is a name of the model's */
    bool header, index, names;  /* the decisions */
    Text odd_titles;            /* of columns that are read as tokens, and may not be */
} Sheet;

static bool next_line(Sheet *t, CellReader *reader) {
    Bytes line;
    if (!builder_take_line(t->builder, &t->rest, &line)) return false;
    if (++t->line == 1 && is_separator_note(line)) line.size = 0;
    *reader = (CellReader){.at = line.data,
                           .end = line.data + line.size,
                           .dialect = t->dialect,
                           .unquoted = &t->unquoted,
                           .hash_is_name = t->hash_is_name};
    return true;
}

static void count_cell(const Sheet *t, Census *region, const TextCell *cell) {
    if (cell->is_number && cell->number == (double)UNSCORED) return;
    size_t id = name_index_find(&t->builder->inputs.index, cell->text, cell->size);
    region->n_named += id != NAME_ABSENT;
    region->n_misnamed += id != NAME_ABSENT && cell->is_number && (double)id != cell->number;
    region->n_numbers += cell->is_number;
    if (cell->is_number || region->n_words++ > 0) return;
    region->word_line = t->line;
    region->word = phrase_excerpt(cell->text, cell->size);
}

static bool is_count(const TextCell *cell, size_t count) {
    return cell->is_number && cell->number == (double)count;
}

static void follow_column(Trend trends[2], size_t row, const TextCell *cell) {
    for (Trend *t = trends; t <= trends + (row > 0); t++) {
        bool is_first = t->count++ == 0;
        if (is_first) t->first = cell->number;
        t->falls |= !cell->is_number || (!is_first && cell->number <= t->last);
        t->skips |= !cell->is_number || (!is_first && cell->number != t->last + 1);
        t->last = cell->number;
    }
}

/* Whether the cell is one of the titles, or ends in one as sample_id does. */
static bool is_titled(const TextCell *cell, const char *const *titles) {
    size_t start = cell->size;
    while (start > 0 && cell->text[start - 1] != '_') start--;
    for (; *titles; titles++)
        if (cell->size - start == strlen(*titles) &&
            strncasecmp(cell->text + start, *titles, cell->size - start) == 0)
            return true;
    return false;
}

static bool cell_starts(const TextCell *cell, const char *start) {
    return cell->size >= strlen(start) && memcmp(cell->text, start, strlen(start)) == 0;
}

/* What pandas calls an index that has become a column. "Unnamed: 0" may come as two cells. */
static bool is_former_index(const TextCell *cell) {
    return cell_starts(cell, "Unnamed:") || (cell->size == 5 && cell_starts(cell, "index")) ||
           (cell->size == 7 && cell_starts(cell, "level_0"));
}

static bool is_index_title(const TextCell *cell) {
    return is_former_index(cell) ||
           is_titled(cell, (const char *const[]){"id", "idx", "index", "row", NULL});
}

static bool is_label_title(const TextCell *cell) {
    return is_titled(cell, (const char *const[]){"label", "labels", "target", "targets", NULL});
}

/* As pandas writes a column of lists or arrays: "[3, 7, 3]". An interval has only two parts. */
static bool is_list(const TextCell *cell) {
    if (*cell->text != '[' || cell->text[cell->size - 1] != ']') return false;
    size_t n_spaces = 0;
    for (size_t i = 0; i < cell->size; i++) n_spaces += cell->text[i] == ' ';
    return n_spaces >= 2;
}

static bool survey_row(Sheet *t, CellReader *reader, Error *err) {
    bool tabbed = reader->at < reader->end && *reader->at == '\t';
    size_t n_commas = 0, n_in_numbers = 0; /* commas, and those that could be inside a number */
    TextCell last = {0};
    for (TextCell cell; cells_take(reader, &cell); last = cell) {
        size_t column = reader->count - 1;
        count_cell(t, &t->regions[t->n_rows > 0][column > 0], &cell);
        if (t->n_rows == 0) t->row_counts &= is_count(&cell, column);
        if (t->n_rows == 0 && column == 0) t->empty_corner = cell.after_empty || tabbed;
        if (t->n_rows == 0 && column == 0) t->index_title = is_index_title(&cell);
        if (column == 0) follow_column(t->first_column, t->n_rows, &cell);
        if (column == 1) follow_column(t->second_column, t->n_rows, &cell);
        if (!t->list_line && is_list(&cell)) t->list_line = t->line;
        t->lone_tab |= column > 0 && cell.n_tabs == 1;
        t->tabless_gap |= column > 0 && cell.n_tabs == 0;
        n_commas += cell.after_comma;
        n_in_numbers += cell.after_comma && cell.is_number && (cell.size == 3 || *cell.text == '0');
    }
    if (reader->problem) return bad_input(err, "%s", reader->problem);
    if (reader->count == 0) return true;
    if (!t->dialect.mark && n_commas > 0 && n_in_numbers == n_commas &&
        n_commas + 1 < reader->count)
        return bad_input(err, "the commas here may be decimal commas or thousands separators; "
                              "write plain ids, with one kind of separator");
    follow_column(t->last_column, t->n_rows, &last);
    if (t->n_rows == 1 || reader->count < t->narrowest) t->narrowest = reader->count;
    if (t->n_rows++ == 0) t->first_width = reader->count;
    if (reader->count > t->widest) t->widest = reader->count;
    t->n_cells += reader->count;
    t->n_tabbed += tabbed;
    return true;
}

/* The regions from that row and column on, together. */
static Census total(const Sheet *t, bool from_row, bool from_column) {
    Census sum = {0};
    for (int i = from_row; i < 2; i++) {
        for (int j = from_column; j < 2; j++) {
            const Census *part = &t->regions[i][j];
            if (part->n_words && (!sum.n_words || part->word_line < sum.word_line)) {
                sum.word_line = part->word_line;
                sum.word = part->word;
            }
            sum.n_numbers += part->n_numbers;
            sum.n_words += part->n_words;
            sum.n_named += part->n_named;
            sum.n_misnamed += part->n_misnamed;
        }
    }
    return sum;
}

/* True if there is no need to. */
static bool ask(const Sheet *t, const char *doubt, const char *key, const char *one,
                const char *other, Error *err) {
    if (t->builder->options->settled) return true;
    const char *prefix = builder_option_prefix(t->builder);
    return bad_input(err, "%s: %s; say which with %s%s=%s or %s%s=%s", t->builder->name, doubt,
                     prefix, key, one, prefix, key, other);
}

static bool counts_from_0(const Trend *t) {
    return !t->skips && t->first == 0;
}

/* Whether the column runs as row numbers do, perhaps with rows left out. Tokens would rise through
 * eight rows by chance once in 8! times. */
static bool numbers_rows(const Trend *t) {
    return t->count >= MANY_ROWS ? !t->falls : t->count >= FEW_ROWS && !t->skips && t->first <= 1;
}

/* R gives the column of row names no title. */
static bool lacks_first_title(const Sheet *t) {
    return t->first_width > 2 && t->narrowest == t->first_width + 1 && t->widest == t->narrowest;
}

static bool refuse_row_numbers(const Sheet *t, const char *column, Error *err) {
    return bad_input(err,
                     "%s seems to number the rows, which only the first may; remove it, or if it "
                     "is data, say %sindex=%s",
                     column, builder_option_prefix(t->builder), t->index ? "yes" : "no");
}

/* One sign of an index is a question, and two are an answer. */
static bool decide_index(Sheet *t, Error *err) {
    bool from_second = t->header || t->titles;
    const Trend *first = &t->first_column[from_second], *last = &t->last_column[from_second];
    /* In "1 2 3 / 2 3 4 / 3 4 5" every column counts. */
    bool all_count = !first->skips && !last->skips && first->first != last->first;
    bool counts = numbers_rows(first) && (!all_count || counts_from_0(first));
    bool marked = t->header && (t->index_title || lacks_first_title(t));
    t->index |= counts && marked && t->widest > 1;
    if (t->widest == 1 || t->builder->options->settled) return true;
    if (!t->index && (counts || marked))
        return ask(t,
                   counts
                       ? "the first column rises as row numbers do, so it may be an index or data"
                       : "by the header, the first column may be an index, or it may be data",
                   "index", "yes", "no", err);
    if (last->count < MANY_ROWS || last->skips || all_count) return true;
    return refuse_row_numbers(t, "the last column", err) || error_in(err, "%s: ", t->builder->name);
}

static bool decide_margins(Sheet *t, Error *err) {
    const DatasetOptions *o = t->builder->options;
    Census all = total(t, false, false), below = total(t, true, false);
    t->titles = t->n_rows > 1 && all.n_numbers == below.n_numbers && all.n_named == below.n_named;
    bool index_counts = t->n_rows > 2 && counts_from_0(&t->first_column[1]);
    bool corner = t->empty_corner && t->n_tabbed <= 1 && t->n_rows > 1 &&
                  t->widest <= t->first_width + 1 && (t->row_counts || t->titles || index_counts);
    /* As in "index,0,1,2", where the other titles are numbers. */
    bool titled_index = t->index_title && !t->regions[0][0].n_named && t->n_rows > 1 &&
                        (o->cells == CELLS_AUTO || o->cells == CELLS_IDS) && !below.n_words;
    t->header =
        o->header == ANSWER_AUTO
            ? corner || titled_index || (t->titles && below.n_words == 0 && o->cells != CELLS_NAMES)
            : o->header == ANSWER_YES;
    t->index = o->index == ANSWER_AUTO ? corner && t->header : o->index == ANSWER_YES;
    if (o->header == ANSWER_AUTO && !t->header && t->row_counts && t->n_rows > 1 &&
        t->first_width > 1 && t->first_width + 1 >= t->widest)
        return ask(t, "the first row counts 0, 1, 2, ..., so it may be pandas's header or data",
                   "header", "yes", "no", err);
    /* A word among ids is the first thing to tell of, and decide_kind will. */
    Census body = total(t, true, true);
    if (o->cells == CELLS_AUTO && body.n_words && body.n_numbers && !all.n_named) return true;
    return o->index != ANSWER_AUTO || decide_index(t, err);
}

static bool decide_kind(Sheet *t, Error *err) {
    const DatasetOptions *o = t->builder->options;
    Census body = total(t, t->header, t->index);
    t->names = o->cells == CELLS_AUTO ? body.n_words > 0 : o->cells != CELLS_IDS;
    if (o->cells != CELLS_AUTO) return true;
    if (t->list_line && body.n_named < body.n_words)
        return bad_input(err,
                         "%s:%zu: a cell holds a whole list, where one token belongs; save the "
                         "column as JSON Lines, under the name tokens, as with pandas's "
                         "to_json(path, orient=\"records\", lines=True)",
                         t->builder->name, t->list_line);
    if (!t->names && body.n_misnamed > 0 && body.n_named == body.n_numbers)
        return ask(t, "the model has tokens whose names are numbers, so these may be ids or names",
                   "cells", "ids", "names", err);
    if (!t->names || body.n_numbers == 0 || body.n_named == body.n_numbers + body.n_words)
        return true;
    if (o->token_names && body.n_named > body.n_numbers) return true; /* the look-up names it */
    const char *prefix = builder_option_prefix(t->builder), *hint = "";
    Census below = total(t, true, t->index);
    if (t->titles && below.n_words > 0) body = below; /* the titles are not to blame */
    if (!t->header && t->n_rows > 1 && below.n_words == 0)
        hint = arena_format(t->builder->scratch, "; if that row is a header, say %sheader=yes",
                            prefix);
    else if (o->learn_names && !o->token_names)
        hint = arena_format(t->builder->scratch,
                            "; if each cell is one token, say %scells=names, if each character "
                            "is, %scells=characters, and if this is running text, %sname=text",
                            prefix, prefix, prefix);
    else if (o->token_names)
        hint = arena_format(t->builder->scratch,
                            "; if each character is a token, say %scells=characters", prefix);
    return bad_input(err,
                     "%s:%zu: \"%s\" is not an id, but other cells are numbers, and a file is all "
                     "ids or all names%s",
                     t->builder->name, body.word_line, body.word.text, hint);
}

/* Where tabs alone separate cells, one too many is an empty cell, unless all rows are indented. */
static bool follows_empty(const Sheet *t, const TextCell *cell, bool is_first) {
    size_t usual_tabs = !is_first || t->n_tabbed == t->n_rows;
    return cell->after_empty || (t->lone_tab && !t->tabless_gap && cell->n_tabs > usual_tabs);
}

static bool add_characters(Builder *builder, const TextCell *cell, Error *err) {
    for (const char *at = cell->text, *end = at + cell->size; at < end;) {
        uint32_t code;
        size_t size = utf8_decode(at, end, &code); /* not 0: the file has been checked */
        if (!builder_add_token(builder, (Token){at, size, 0}, err)) return false;
        at += size;
    }
    return true;
}

static bool add_cell(Sheet *t, const TextCell *cell, Error *err) {
    if (cell->after_empty)
        return bad_input(err, "a cell is empty; only the end of a row may be left out");
    if (t->builder->options->cells == CELLS_CHARACTERS)
        return add_characters(t->builder, cell, err);
    if (t->names) return builder_add_token(t->builder, (Token){cell->text, cell->size, 0}, err);
    if (!cell->is_number)
        return bad_input(err, "\"%s\" is not an id", phrase_excerpt(cell->text, cell->size).text);
    return builder_add_token(t->builder, (Token){.id = cell->number}, err);
}

/* Every column but the index becomes tokens, so a title that says otherwise is told of. After an
 * index it takes a second sign to refuse one, since ",source_id,next_id" is a table of tokens. */
static bool check_title(Sheet *t, const TextCell *cell, size_t n_before, Error *err) {
    const DatasetOptions *o = t->builder->options;
    size_t column =
        n_before + (t->index && ((t->empty_corner && t->n_tabbed <= 1) || lacks_first_title(t)));
    if (t->index && column == 0) return true;
    bool is_index = column > 0 && o->index != ANSWER_NO && is_index_title(cell);
    if (!is_index && !is_label_title(cell)) return true;
    Phrase title = phrase_excerpt(cell->text, cell->size);
    if (is_index && o->index == ANSWER_AUTO && !o->settled &&
        (!t->index || is_former_index(cell) || (column == 1 && numbers_rows(&t->second_column[1]))))
        return refuse_row_numbers(t, phrase_format("the column \"%s\"", title.text).text, err);
    if (t->odd_titles.size < ROOM_FOR_TITLES)
        text_printf(&t->odd_titles, "%s\"%s\"", t->odd_titles.size ? ", " : "", title.text);
    return true;
}

static bool warn_of_titles(const Sheet *t, Error *err) {
    Builder *builder = t->builder;
    if (t->odd_titles.size > 0)
        builder->dataset->warning = arena_format(
            builder->arena,
            "%s: the cells under %s are read as tokens of their rows; remove a column that is not "
            "tokens, and give targets as \"targets\" in JSON Lines.",
            builder->name, text_string(&t->odd_titles));
    return arena_ok(builder->scratch, err) && arena_ok(builder->arena, err);
}

static bool read_row(Sheet *t, CellReader *reader, bool is_header, Error *err) {
    for (TextCell cell; cells_take(reader, &cell);) {
        cell.after_empty = follows_empty(t, &cell, reader->count == 1);
        bool is_index = t->index && reader->count == 1 && !cell.after_empty;
        if (is_header && !check_title(t, &cell, reader->count - 1, err)) return false;
        if (!is_header && !is_index && !add_cell(t, &cell, err)) return false;
    }
    if (is_header || reader->count == 0) return true;
    if (reader->saw_comment && t->builder->inputs.learnt)
        return bad_input(err, "# may start a comment or be a token; put the comment on a line of "
                              "its own, or the token in double quotes");
    return builder_end_row(t->builder, err);
}

/* Column titles above names pass for a row of names, but one whose names never come again. Among
 * characters some will, so half is enough. Names are numbered in order of appearance. */
static bool check_for_titles(const Sheet *t, Error *err) {
    const Builder *builder = t->builder;
    const Dataset *d = builder->dataset;
    if (t->header || builder->options->header != ANSWER_AUTO || !builder->inputs.learnt ||
        d->n_tokens < 2 * builder->inputs.count)
        return true;
    size_t width = d->starts[1], n_again = 0, n_names = 0;
    bool *again = arena_new(builder->scratch, bool, builder->inputs.count);
    if (!again) return out_of_memory(err);
    for (size_t i = 0; i < d->n_tokens; i++) {
        size_t id = packed_at(&d->store->tokens, i);
        n_names += i < width && id == n_names;
        if (i < width || id >= n_names || again[id]) continue;
        again[id] = true;
        n_again++;
    }
    bool by_characters = builder->options->cells == CELLS_CHARACTERS;
    if (d->n_rows == 1 || (by_characters ? 2 * n_again > n_names : n_again > 0 || n_names < width))
        return true;
    return ask(t, "the first row's names do not come again, so it may be a header or data",
               "header", "yes", "no", err);
}

static bool survey(Builder *builder, Bytes text, Dialect dialect, Sheet *t, Error *err) {
    *t = (Sheet){.builder = builder,
                 .dialect = dialect,
                 .rest = text,
                 .unquoted = text_new(builder->scratch),
                 .odd_titles = text_new(builder->scratch),
                 .row_counts = true};
    for (size_t i = 0; i < builder->inputs.count; i++)
        t->hash_is_name |= *builder->inputs.given[i] == '#';
    for (CellReader reader; next_line(t, &reader);)
        if (!survey_row(t, &reader, err)) return error_in(err, "%s:%zu: ", builder->name, t->line);
    return arena_ok(builder->scratch, err);
}

/* Titles and row names are words too, but do not make a file one of names. */
static bool has_names(const Sheet *t) {
    Cells cells = t->builder->options->cells;
    return cells == CELLS_AUTO ? total(t, t->n_rows > 1, t->widest > 1).n_words > 0
                               : cells != CELLS_IDS;
}

static bool survey_in_its_dialect(Builder *builder, Bytes text, Sheet *t, Error *err) {
    const DatasetOptions *o = builder->options;
    Dialect dialect = dialect_of(o->separator);
    if (o->separator != SEPARATOR_AUTO) return survey(builder, text, dialect, t, err);
    bool by_characters = o->cells == CELLS_CHARACTERS;
    if (!by_characters && !survey(builder, text, dialect, t, err)) return false;
    if (!by_characters && !has_names(t)) return true;
    return dialect_find(builder, text, &dialect, err) &&
           ((!by_characters && !dialect.mark) || survey(builder, text, dialect, t, err));
}

bool builder_from_text(Builder *builder, Bytes text, Error *err) {
    Sheet t;
    if (!survey_in_its_dialect(builder, text, &t, err) || !decide_margins(&t, err) ||
        !decide_kind(&t, err) ||
        !builder_reserve(builder, t.n_rows,
                         builder->options->cells == CELLS_CHARACTERS ? text.size : t.n_cells, err))
        return false;

    t.rest = text;
    t.line = 0;
    CellReader reader;
    for (bool is_header = t.header; next_line(&t, &reader); is_header &= reader.count == 0)
        if (!read_row(&t, &reader, is_header, err))
            return error_in(err, "%s:%zu: ", builder->name, t.line);
    return check_for_titles(&t, err) && warn_of_titles(&t, err) &&
           (builder_finish(builder, err) || error_in(err, "%s: ", builder->name));
}
