/* Text data, in two passes. The first surveys the cells, to decide whether there is a header or an
 * index and whether the cells are ids or names. The second reads them. */
#include <string.h>

#include "common/data/builder.h"
#include "common/data/cells.h"
#include "common/format/utf8.h"

/* Of the cells in one region: the corner, the rest of the first row or column, or the body. */
typedef struct {
    size_t n_numbers, n_words;
    size_t n_named;    /* are among the model's names */
    size_t n_misnamed; /* are numbers, and the name of a token with another id */
    size_t word_line;  /* of the first word */
    Phrase word;
} Census;

typedef struct {
    Builder *builder;
    Bytes rest;
    Text unquoted;
    bool hash_is_name;
    size_t line;

    size_t n_rows, n_cells, first_width, widest;
    Census regions[2][2];       /* [after the first row][after the first column] */
    bool empty_corner;          /* the first row starts with a separator */
    bool row_counts;            /* the first row is 0, 1, 2, ... */
    bool column_counts[2];      /* so is the first column, from the first row or from the second */
    size_t n_tabbed;            /* rows that start with a tab */
    bool lone_tab, tabless_gap; /* some gap between cells is one tab; some has none */
    bool titles;                /* the first row is all words, and none is a name of the model's */
    bool header, index, names;  /* the decisions */
} Sheet;

static bool next_line(Sheet *t, CellReader *reader) {
    Bytes line;
    if (!builder_take_line(t->builder, &t->rest, &line)) return false;
    /* Excel's note of its separator */
    if (++t->line == 1 && line.size == 5 && memcmp(line.data, "sep=", 4) == 0) line.size = 0;
    *reader = (CellReader){.at = line.data,
                           .end = line.data + line.size,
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

static bool survey_row(Sheet *t, CellReader *reader, Error *err) {
    bool tabbed = reader->at < reader->end && *reader->at == '\t';
    size_t n_commas = 0, n_in_numbers = 0; /* commas, and those that could be inside a number */
    for (TextCell cell; cells_take(reader, &cell);) {
        size_t column = reader->count - 1;
        count_cell(t, &t->regions[t->n_rows > 0][column > 0], &cell);
        if (t->n_rows == 0) t->row_counts &= is_count(&cell, column);
        if (t->n_rows == 0 && column == 0) t->empty_corner = cell.after_empty || tabbed;
        if (column == 0) t->column_counts[0] &= is_count(&cell, t->n_rows);
        if (column == 0 && t->n_rows > 0) t->column_counts[1] &= is_count(&cell, t->n_rows - 1);
        t->lone_tab |= column > 0 && cell.n_tabs == 1;
        t->tabless_gap |= column > 0 && cell.n_tabs == 0;
        n_commas += cell.after_comma;
        n_in_numbers += cell.after_comma && cell.is_number && (cell.size == 3 || *cell.text == '0');
    }
    if (reader->problem) return bad_input(err, "%s", reader->problem);
    if (reader->count == 0) return true;
    if (n_commas > 0 && n_in_numbers == n_commas && n_commas + 1 < reader->count)
        return bad_input(err, "the commas here may be decimal commas or thousands separators; "
                              "write plain ids, with one kind of separator");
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

static const char *option_prefix(const Sheet *t) {
    return t->builder->options->option_prefix ? t->builder->options->option_prefix : "";
}

static bool ask(const Sheet *t, const char *doubt, const char *key, const char *one,
                const char *other, Error *err) {
    const char *prefix = option_prefix(t);
    return bad_input(err, "%s: %s; say which with %s%s=%s or %s%s=%s", t->builder->name, doubt,
                     prefix, key, one, prefix, key, other);
}

static bool decide_margins(Sheet *t, Error *err) {
    const DatasetOptions *o = t->builder->options;
    Census all = total(t, false, false), below = total(t, true, false);
    t->titles = t->n_rows > 1 && all.n_numbers == below.n_numbers && all.n_named == below.n_named;
    bool index_counts = t->n_rows > 2 && t->column_counts[1];
    bool corner = t->empty_corner && t->n_tabbed <= 1 && t->n_rows > 1 &&
                  t->widest <= t->first_width + 1 && (t->row_counts || t->titles || index_counts);
    t->header = o->header == ANSWER_AUTO
                    ? corner || (t->titles && below.n_words == 0 && o->cells != CELLS_NAMES)
                    : o->header == ANSWER_YES;
    t->index = o->index == ANSWER_AUTO ? corner && t->header : o->index == ANSWER_YES;
    if (o->header == ANSWER_AUTO && !t->header && t->row_counts && t->n_rows > 1 &&
        t->first_width > 1 && t->first_width + 1 >= t->widest)
        return ask(t, "the first row counts 0, 1, 2, ..., so it may be pandas's header or data",
                   "header", "yes", "no", err);
    if (o->index == ANSWER_AUTO && !t->index && t->column_counts[t->header] &&
        t->n_rows >= 3U + t->header)
        return ask(t, "the first column counts 0, 1, 2, ..., so it may be pandas's index or data",
                   "index", "yes", "no", err);
    return true;
}

static bool decide_kind(Sheet *t, Error *err) {
    const DatasetOptions *o = t->builder->options;
    Census body = total(t, t->header, t->index);
    t->names = o->cells == CELLS_AUTO ? body.n_words > 0 : o->cells == CELLS_NAMES;
    if (o->cells != CELLS_AUTO) return true;
    if (!t->names && body.n_misnamed > 0 && body.n_named == body.n_numbers)
        return ask(t, "the model has tokens whose names are numbers, so these may be ids or names",
                   "cells", "ids", "names", err);
    if (!t->names || body.n_numbers == 0 || body.n_named == body.n_numbers + body.n_words)
        return true;
    if (o->token_names && body.n_named > body.n_numbers) return true; /* the look-up names it */
    const char *prefix = option_prefix(t), *hint = "";
    Census below = total(t, true, t->index);
    if (t->titles && below.n_words > 0) body = below; /* the titles are not to blame */
    if (!t->header && t->n_rows > 1 && below.n_words == 0)
        hint = arena_format(t->builder->scratch, "; if that row is a header, say %sheader=yes",
                            prefix);
    else if (o->learn_names && !o->token_names)
        hint = arena_format(t->builder->scratch,
                            "; if the numbers are names too, say %scells=names, and if this is "
                            "running text, %sname=text",
                            prefix, prefix);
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

static bool add_cell(Sheet *t, const TextCell *cell, Error *err) {
    if (cell->after_empty)
        return bad_input(err, "a cell is empty; only the end of a row may be left out");
    if (t->names) return builder_add_token(t->builder, (Token){cell->text, cell->size, 0}, err);
    if (!cell->is_number)
        return bad_input(err, "\"%s\" is not an id", phrase_excerpt(cell->text, cell->size).text);
    return builder_add_token(t->builder, (Token){.id = cell->number}, err);
}

static bool read_row(Sheet *t, CellReader *reader, bool is_header, Error *err) {
    for (TextCell cell; cells_take(reader, &cell);) {
        cell.after_empty = follows_empty(t, &cell, reader->count == 1);
        bool is_index = t->index && reader->count == 1 && !cell.after_empty;
        if (!is_header && !is_index && !add_cell(t, &cell, err)) return false;
    }
    if (is_header || reader->count == 0) return true;
    if (reader->saw_comment && t->builder->inputs.learnt)
        return bad_input(err, "# may start a comment or be a token; put the comment on a line of "
                              "its own, or the token in double quotes");
    return builder_end_row(t->builder, err);
}

/* Column titles above names pass for a row of names, but one whose names never come again. */
static bool check_for_titles(const Sheet *t, Error *err) {
    const Builder *builder = t->builder;
    const Dataset *d = builder->dataset;
    size_t width = t->first_width;
    if (t->header || t->index || builder->options->header != ANSWER_AUTO ||
        !builder->inputs.learnt || d->n_tokens < 2 * builder->inputs.count ||
        packed_at(&d->store->tokens, width - 1) != width - 1)
        return true;
    for (size_t i = width; i < d->n_tokens; i++)
        if (packed_at(&d->store->tokens, i) < width) return true;
    return ask(t, "no name in the first row comes again, so it may be a header or data", "header",
               "yes", "no", err);
}

bool builder_from_text(Builder *builder, Bytes text, Error *err) {
    Sheet t = {.builder = builder,
               .rest = text,
               .unquoted = text_new(builder->scratch),
               .row_counts = true,
               .column_counts = {true, true}};
    for (size_t i = 0; i < builder->inputs.count; i++)
        t.hash_is_name |= *builder->inputs.given[i] == '#';
    CellReader reader;
    while (next_line(&t, &reader))
        if (!survey_row(&t, &reader, err)) return error_in(err, "%s:%zu: ", builder->name, t.line);
    if (!arena_ok(builder->scratch, err) || !decide_margins(&t, err) || !decide_kind(&t, err) ||
        !builder_reserve(builder, t.n_rows, t.n_cells, err))
        return false;

    t.rest = text;
    t.line = 0;
    for (bool is_header = t.header; next_line(&t, &reader); is_header &= reader.count == 0)
        if (!read_row(&t, &reader, is_header, err))
            return error_in(err, "%s:%zu: ", builder->name, t.line);
    return check_for_titles(&t, err) &&
           (builder_finish(builder, err) || error_in(err, "%s: ", builder->name));
}
