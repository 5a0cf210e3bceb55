#include "analyze/figure/figure.h"

#include <math.h>
#include <string.h>

#include "analyze/findings/shown.h"
#include "common/base/version.h"
#include "common/cli/terminal.h"
#include "common/format/utf8.h"

Figure figure_new(Arena *arena, double width, double height) {
    return (Figure){arena, width, height, text_new(arena), text_new(arena)};
}

void figure_inline(Text *text, const Figure *figure, const char *title) {
    markup(text,
           "<svg viewBox=\"0 0 %g %g\" style=\"--width:%gpx\" role=\"img\" aria-label=\"%s\">",
           figure->width, figure->height, figure->width, title);
    markup_include(text, &figure->body);
    markup_include(text, &figure->overlay);
    markup(text, "</svg>");
}

void figure_standalone(Text *text, const Figure *figure, const char *title) {
    markup(text,
           "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n" REPORT_MARK " " HEADLIGHT_VERSION " -->\n"
           "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%g\" height=\"%g\" "
           "viewBox=\"0 0 %g %g\" font-family=\"Helvetica, Arial, sans-serif\">\n"
           "<title>%s</title>\n<rect width=\"100%%\" height=\"100%%\" fill=\"%s\"/>\n",
           figure->width, figure->height, figure->width, figure->height, title,
           ink_colour(INK_PAPER, false).text);
    markup_include(text, &figure->body);
    markup(text, "</svg>\n");
}

/* ---- Shapes ---- */

static void put_fill(Text *svg, Ink ink) {
    markup(svg, " fill=\"%s\"", ink_colour(ink, false).text);
}

static void close_stroked(Text *svg, Pen pen) {
    markup(svg, " stroke=\"%s\"", ink_colour(pen.ink, false).text);
    if (pen.width > 0) markup(svg, " stroke-width=\"%g\"", pen.width);
    if (pen.opacity > 0) markup(svg, " stroke-opacity=\"%g\"", pen.opacity);
    if (pen.dash) markup(svg, " stroke-dasharray=\"%s\"", pen.dash);
    markup(svg, "/>\n");
}

static void open_rect(Text *svg, Box box) {
    markup(svg, "<rect x=\"%g\" y=\"%g\" width=\"%g\" height=\"%g\"", box.x, box.y, box.width,
           box.height);
}

void draw_line(Figure *figure, double x1, double y1, double x2, double y2, Pen pen) {
    markup(&figure->body, "<path d=\"M%g %gL%g %g\"", x1, y1, x2, y2);
    close_stroked(&figure->body, pen);
}

void draw_path(Figure *figure, const Text *path, Pen pen) {
    markup(&figure->body, "<path d=\"%s\" fill=\"none\" stroke-linejoin=\"round\"",
           text_string(path));
    close_stroked(&figure->body, pen);
}

void draw_shape(Figure *figure, const Text *outline, Ink fill, double opacity) {
    markup(&figure->body, "<path d=\"%s\"", text_string(outline));
    put_fill(&figure->body, fill);
    markup(&figure->body, " fill-opacity=\"%g\"/>\n", opacity);
}

void draw_box(Figure *figure, Box box, Ink fill, double opacity) {
    open_rect(&figure->body, box);
    put_fill(&figure->body, fill);
    if (opacity < 1) markup(&figure->body, " fill-opacity=\"%g\"", opacity);
    markup(&figure->body, "/>\n");
}

void draw_card(Figure *figure, Box box, Ink fill, Pen outline) {
    open_rect(&figure->body, box);
    markup(&figure->body, " rx=\"7\"");
    put_fill(&figure->body, fill);
    close_stroked(&figure->body, outline);
}

void draw_dot(Figure *figure, double x, double y, double radius, Ink fill) {
    markup(&figure->body, "<circle cx=\"%g\" cy=\"%g\" r=\"%g\"", x, y, radius);
    put_fill(&figure->body, fill);
    close_stroked(&figure->body, (Pen){.ink = INK_PAPER, .width = 0.75});
}

/* ---- Text ---- */

void draw_text(Figure *figure, double x, double y, const char *text, Font font) {
    static const char *const ANCHORS[] = {"start", "middle", "end"};
    Text *svg = &figure->body;
    double size = font.size > 0 ? font.size : (double)FONT_SIZE;
    /* Converters to PDF ignore dominant-baseline, so the baseline is placed here. */
    double drop = 0.35 * size;
    if (font.turned)
        markup(svg, "<text transform=\"translate(%g %g) rotate(-90)\"", x + drop, y);
    else
        markup(svg, "<text x=\"%g\" y=\"%g\"", x, y + drop);
    markup(svg, " font-size=\"%g\"", size);
    if (font.anchor) markup(svg, " text-anchor=\"%s\"", ANCHORS[font.anchor]);
    if (font.bold) markup(svg, " font-weight=\"bold\"");
    put_fill(svg, font.ink);
    markup(svg, ">%s</text>\n", text);
}

double text_width(const char *text, double size) {
    double ems = 0.6 * display_width(text);
    for (const char *at = text; *at; at++) {
        if (strchr(" .,:;'|()fijlrtI", *at)) ems -= 0.26;
        if (strchr("mwMW%@", *at)) ems += 0.3;
        if (*at >= 'A' && *at <= 'Z') ems += 0.08;
    }
    return ems * size;
}

const char *label_shortened(Arena *arena, const char *label, int most) {
    Text shown = text_new(arena);
    const char *start = string_visible(arena, label);
    int total = 0, count = 0;
    for (const char *at = start; *at; at++) total += (*at & 0xc0) != 0x80;
    for (const char *at = start; *at; at++) {
        count += (*at & 0xc0) != 0x80;
        if (total > most && count == most) return arena_format(arena, "%s…", text_string(&shown));
        text_putc(&shown, *at);
    }
    return text_string(&shown);
}

Phrase phrase_figure(double x) {
    if (!isfinite(x)) return (Phrase){"undefined"};
    double size = fabs(x);
    return phrase_format(size >= 100 && size < 1e7 ? "%s%.0f" : "%s%.3g", x < 0 ? "−" : "", size);
}

const char *cell_typeset(Arena *arena, Cell cell, Show show) {
    const char *shown = cell_shown(arena, cell, show, true);
    return cell.kind != CELL_TEXT && *shown == '-' ? arena_format(arena, "−%s", shown + 1) : shown;
}

/* ---- Tips and legends ---- */

void tip_begin(Figure *figure, const char *tip) {
    markup(&figure->body, "<g data-tip=\"");
    markup_lines(&figure->body, tip);
    markup(&figure->body, "\">");
}

void tip_end(Figure *figure) {
    markup(&figure->body, "</g>\n");
}

void tip_region(Figure *figure, Box box, const char *tip) {
    open_rect(&figure->overlay, box);
    markup(&figure->overlay, " class=\"region\" data-tip=\"");
    markup_lines(&figure->overlay, tip);
    markup(&figure->overlay, "\"/>\n");
}

void legend_add(Figure *figure, Legend *legend, const char *label, Pen pen) {
    static const double SWATCH = 18, GAP = 6, AFTER = 16, ROW = 18;
    double width = SWATCH + GAP + text_width(label, SMALL_FONT_SIZE);
    if (legend->x > legend->left && legend->x + width > legend->right)
        *legend = legend_at(legend->left, legend->right, legend->y + ROW);
    draw_line(figure, legend->x, legend->y, legend->x + SWATCH, legend->y, pen);
    draw_text(figure, legend->x + SWATCH + GAP, legend->y, label, (Font){.size = SMALL_FONT_SIZE});
    legend->x += width + AFTER;
}
