#include "analyze/report/page.h"

#include <math.h>
#include <string.h>

#include "analyze/render/render.h"
#include "analyze/report/assets.h"
#include "common/base/version.h"

enum { MOST_TABLE_ROWS = 400 };

Page page_new(Arena *arena, const char *title) {
    return (Page){arena, title, text_new(arena), text_new(arena), .cuts = findings_new(arena)};
}

void page_write(const Page *page, Text *html) {
    markup(html,
           "<!DOCTYPE html>\n" REPORT_MARK " " HEADLIGHT_VERSION
           " -->\n<html lang=\"en\">\n<head>\n"
           "<meta charset=\"utf-8\">\n"
           "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
           "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
           "style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:\">\n"
           "<link rel=\"icon\" href=\"data:,\">\n<title>%s · Headlight</title>\n<style>\n",
           page->title);
    palette_css(html);
    text_printf(html, "\n%s</style>\n</head>\n<body>\n", (const char *)asset_page_css);
    markup(html, "<nav><a class=\"brand\" href=\"#top\">Headlight</a><div class=\"links\">");
    markup_include(html, &page->links);
    markup(html, "</div><button id=\"theme\" type=\"button\">Dark</button></nav>\n");
    markup(html, "<main id=\"top\">\n");
    markup_include(html, &page->body);
    if (page->in_section) markup(html, "</section>\n");
    markup(html, "<footer>Made by Headlight " HEADLIGHT_VERSION ". Point at a figure for its "
                 "values, or tab to it and use the arrow keys.</footer>\n</main>\n");
    text_printf(html, "<script>\n%s\n%s</script>\n</body>\n</html>\n", (const char *)asset_page_js,
                (const char *)asset_explorer_js);
}

/* ---- Structure and prose ---- */

void page_section(Page *page, const char *id, const char *link, const char *heading) {
    if (page->in_section) markup(&page->body, "</section>\n");
    page->in_section = true;
    markup(&page->links, "<a href=\"#%s\">%s</a>", id, link);
    markup(&page->body, "<section id=\"%s\">\n<h2>%s</h2>\n", id, heading);
}

void page_open(Page *page, const char *class_name) {
    markup(&page->body, "<div class=\"%s\">\n", class_name);
}

void page_close(Page *page) {
    markup(&page->body, "</div>\n");
}

void page_paragraph(Page *page, const char *class_name, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *words = arena_vformat(page->arena, format, arguments);
    va_end(arguments);
    markup(&page->body, "<p class=\"%s\">%s</p>\n", class_name, words);
}

void page_cut(Page *page, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *words = arena_vformat(page->arena, format, arguments);
    va_end(arguments);
    findings_sentence(&page->cuts, "cuts", words);
    if (page->in_section) page_paragraph(page, "cuts", "%s", words);
}

void page_sentences_from(Page *page, const Finding *first, const char *list) {
    for (const Finding *f = first; f; f = f->next)
        if (f->kind == FINDING_SENTENCE && strcmp(f->name, list) == 0)
            markup(&page->body, "<p class=\"%s\">%s</p>\n", list, f->title);
}

void page_sentences(Page *page, const Findings *findings, const char *list) {
    page_sentences_from(page, findings->first, list);
}

void page_tile(Page *page, const char *label, double x, Show show) {
    if (!isfinite(x)) return;
    const char *shown = show == SHOW_GENERAL
                            ? arena_format(page->arena, "%s", phrase_figure(x).text)
                            : cell_typeset(page->arena, cell_number(x), show);
    markup(&page->body, "<div><b>%s</b><span>%s</span></div>\n", shown, label);
}

/* ---- Figures ---- */

void page_command(Page *page, const char *command, const char *field) {
    markup(&page->body, "<p class=\"command\">");
    for (size_t size; *command; command += size + (command[size] == '\n')) {
        size = strcspn(command, "\n");
        markup(&page->body, "<code>%s</code>",
               arena_format(page->arena, "%.*s", (int)size, command));
    }
    if (field) markup(&page->body, " <span>%s</span>", field);
    markup(&page->body, "</p>\n");
}

void page_figure(Page *page, const Figure *figure, Caption caption) {
    markup(&page->body, "<figure><h4>%s</h4><div class=\"plot\">", caption.title);
    figure_inline(&page->body, figure, caption.title);
    markup(&page->body, "</div><figcaption>");
    if (caption.caption) markup(&page->body, "<p>%s</p>", caption.caption);
    page_command(page, caption.command, caption.field);
    markup(&page->body, "</figcaption></figure>\n");
    page_keep_figure(page, figure, caption.name, caption.title);
}

void page_keep_figure(Page *page, const Figure *figure, const char *name, const char *title) {
    page->figures = arena_grow(page->arena, page->figures, page->n_figures, &page->figure_capacity,
                               sizeof *page->figures);
    if (page->figures) page->figures[page->n_figures++] = (PageFigure){name, title, *figure};
}

/* ---- Tables ---- */

static void put_bar(Page *page, double x, double largest) {
    markup(&page->body, "<td><i class=\"bar%s\" style=\"--share:%g\"></i></td>",
           x < 0 ? " negative" : "", fabs(x) >= 0.0005 ? fabs(x) / largest : 0);
}

/* With no cells, the headings. */
static void write_row(Page *page, const Finding *table, const Look *looks, const Cell *cells) {
    markup(&page->body, "<tr>");
    for (size_t c = 0; c < table->n_columns; c++) {
        const Column *column = &table->columns[c];
        if (looks[c].hidden) continue;
        const char *class_name = column->show == SHOW_ERROR     ? "error"
                                 : looks[c].align == ALIGN_LEFT ? "words"
                                                                : "number";
        markup(&page->body, cells ? "<td class=\"%s\">%s</td>" : "<th class=\"%s\">%s</th>",
               class_name,
               cells ? cell_typeset(page->arena, cells[c], column->show)
                     : column_label(page->arena, column));
        size_t bar = bar_after(table, looks, c);
        if (bar != SIZE_MAX && cells) put_bar(page, cells[bar].number, looks[bar].largest);
        if (bar != SIZE_MAX && !cells) markup(&page->body, "<th></th>");
    }
    markup(&page->body, "</tr>\n");
}

static void put_table(Page *page, const Finding *table, const char *title) {
    size_t n_rows = finding_rows(table),
           n_shown = n_rows < MOST_TABLE_ROWS ? n_rows : MOST_TABLE_ROWS;
    Look *looks = arena_new(page->arena, Look, table->n_columns);
    if (!looks) return;
    for (size_t c = 0; c < table->n_columns; c++) looks[c] = column_look(table, c, n_shown);
    markup(&page->body, "<div class=\"table\"><table aria-label=\"%s\"><thead>", title);
    write_row(page, table, looks, NULL);
    markup(&page->body, "</thead><tbody>\n");
    for (size_t r = 0; r < n_shown; r++)
        write_row(page, table, looks, table->cells + r * table->n_columns);
    markup(&page->body, "</tbody></table></div>\n");
    if (n_shown < n_rows) page_cut(page, "“%s” shows %zu of its %zu rows.", title, n_shown, n_rows);
}

void page_table(Page *page, const Finding *table, const char *title) {
    if (finding_rows(table) == 0) return;
    if (!title) title = table->title ? table->title : table->name;
    markup(&page->body, "<h4>%s</h4>", title);
    put_table(page, table, title);
}

void page_folded_table(Page *page, const Finding *table, const char *title) {
    if (finding_rows(table) == 0) return;
    markup(&page->body, "<details><summary>%s</summary>", title);
    put_table(page, table, title);
    markup(&page->body, "</details>\n");
}
