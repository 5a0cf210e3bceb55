/* The page being written, and the figures on it. Its layout is in page.css. Like a Text, it leaves
 * failure in its arena. */
#ifndef HEADLIGHT_REPORT_PAGE_H
#define HEADLIGHT_REPORT_PAGE_H

#include "analyze/figure/figure.h"
#include "analyze/findings/findings.h"

enum { HALF_WIDTH = 540 }; /* of a figure that shares its row with one other */

typedef struct {
    const char *name;    /* of its file, without ".svg" */
    const char *title;   /* above it */
    const char *caption; /* below it, or NULL */
    const char *command; /* that gives its numbers; one a line */
    const char *field;   /* where they are in that command's output, or NULL */
} Caption;

typedef struct {
    const char *name, *title;
    Figure figure;
} PageFigure;

typedef struct {
    Arena *arena;
    const char *title;
    Text body, links;
    bool in_section;
    PageFigure *figures;
    size_t n_figures, figure_capacity;
    Findings cuts; /* a sentence for each thing that was left out */
} Page;

Page page_new(Arena *arena, const char *title);

/* The whole HTML file. */
void page_write(const Page *page, Text *html);

/* Ends the section before. `link` is its name in the navigation bar. */
void page_section(Page *page, const char *id, const char *link, const char *heading);

/* A div of a class in page.css. */
void page_open(Page *page, const char *class_name);
void page_close(Page *page);

void page_paragraph(Page *page, const char *class_name, const char *format, ...) PRINTF_LIKE(3, 4);

/* Says what was left out: on the terminal, and in the current section or else the header. */
void page_cut(Page *page, const char *format, ...) PRINTF_LIKE(2, 3);

/* A paragraph for each sentence of that list: "summary", "notes", ... */
void page_sentences(Page *page, const Findings *findings, const char *list);

/* The same for those that follow a finding, which may be NULL. */
void page_sentences_from(Page *page, const Finding *first, const char *list);

/* A large number with a label; nothing if it is undefined. Put these in a div of "tiles". */
void page_tile(Page *page, const char *label, double x, Show show);

void page_figure(Page *page, const Figure *figure, Caption caption);

/* For --figures alone. */
void page_keep_figure(Page *page, const Figure *figure, const char *name, const char *title);

void page_command(Page *page, const char *command, const char *field);

/* The columns that the text rendering would show, under the table's title if `title` is NULL.
 * Nothing if the table is NULL or empty. */
void page_table(Page *page, const Finding *table, const char *title);

/* The same, folded away until it is asked for. */
void page_folded_table(Page *page, const Finding *table, const char *title);

#endif
