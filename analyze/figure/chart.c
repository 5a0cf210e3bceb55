#include "analyze/figure/chart.h"

#include <math.h>

enum { MOST_TICKS = 40 };
static const double X_TICK_SPACING = 62, Y_TICK_SPACING = 30, LABEL_HEIGHT = 13;

/* ---- Scales ---- */

Scale scale_new(const char *label) {
    return (Scale){.label = label, .low = INFINITY, .high = -INFINITY};
}

void scale_include(Scale *scale, double x) {
    if (!isfinite(x) || (scale->log && x <= 0)) return;
    scale->low = fmin(scale->low, x);
    scale->high = fmax(scale->high, x);
}

void scale_choose_log(Scale *scale) {
    scale->log = scale->low > 0 && scale->high > 50 * scale->low;
}

double round_step(double least) {
    double power = pow(10, floor(log10(least))), lead = least / power * (1 - 1e-9);
    return power * (lead <= 1 ? 1 : lead <= 2 ? 2 : lead <= 5 ? 5 : 10);
}

typedef struct {
    double at[MOST_TICKS], step; /* no step on a log scale */
    int count;
} Ticks;

static Ticks log_ticks(Scale *scale, double most) {
    if (!scale->exact) {
        scale->low /= 1.15;
        scale->high *= 1.15;
    }
    double decades = log10(scale->high / scale->low), stride = ceil(decades / most);
    static const double LEADS[][3] = {{1}, {1, 3}, {1, 2, 5}};
    int n_leads = (int)fmax(1, fmin(3, (most + 1) / decades));
    Ticks ticks = {0};
    for (int i = 0; i <= decades / stride + 1; i++)
        for (int lead = 0; lead < n_leads; lead++) {
            double at = LEADS[n_leads - 1][lead] * pow(10, floor(log10(scale->low)) + i * stride);
            if (at >= scale->low && at <= scale->high && ticks.count < MOST_TICKS)
                ticks.at[ticks.count++] = at;
        }
    return ticks;
}

static Ticks settle(Scale *scale, double most) {
    if (scale->low > scale->high) scale->low = scale->high = 1;
    if (scale->high - scale->low <= 1e-9 * fabs(scale->high) + 1e-300) {
        double room = scale->high != 0 ? fabs(scale->high) / 2 : 1;
        if (scale->high != 0) scale->low -= room;
        scale->high += room;
    }
    if (scale->log) return log_ticks(scale, most);
    Ticks ticks = {.step = round_step((scale->high - scale->low) / most)};
    if (scale->whole) ticks.step = fmax(ticks.step, 1);
    if (!scale->exact) {
        scale->low = floor(scale->low / ticks.step + 1e-9) * ticks.step;
        scale->high = ceil(scale->high / ticks.step - 1e-9) * ticks.step;
    }
    double first = ceil(scale->low / ticks.step - 1e-9), last = scale->high / ticks.step + 1e-9;
    for (; ticks.count < MOST_TICKS && first + ticks.count <= last; ticks.count++)
        ticks.at[ticks.count] = (first + ticks.count) * ticks.step;
    return ticks;
}

/* The ticks of an axis all have the same number of decimals. */
static Phrase tick_label(const Ticks *ticks, int i) {
    double at = ticks->at[i];
    if (at == 0 || ticks->step < 1e-4 || fabs(at) >= 1e7) return phrase_figure(at);
    return phrase_format("%s%.*f", at < 0 ? "−" : "",
                         (int)fmax(0, ceil(-log10(ticks->step) - 1e-9)), fabs(at));
}

static double share_of(const Scale *scale, double x) {
    double share = scale->log ? log(x / scale->low) / log(scale->high / scale->low)
                              : (x - scale->low) / (scale->high - scale->low);
    return fmin(1, fmax(0, share));
}

double chart_x(const Chart *chart, double x) {
    return chart->box.x + chart->box.width * share_of(&chart->x, x);
}

double chart_y(const Chart *chart, double y) {
    return box_bottom(chart->box) - chart->box.height * share_of(&chart->y, y);
}

/* ---- Axes ---- */

static void draw_y_axis(const Chart *chart, const Ticks *ticks) {
    Box box = chart->box;
    double widest = 26;
    for (int i = 0; !chart->y.silent && i < ticks->count; i++) {
        double y = chart_y(chart, ticks->at[i]);
        Phrase label = tick_label(ticks, i);
        draw_line(chart->figure, box.x, y, box_right(box), y,
                  (Pen){.ink = ticks->at[i] == 0 ? INK_AXIS : INK_GRID});
        if (chart->y.shared) continue;
        draw_text(chart->figure, box.x - 7, y, label.text,
                  (Font){INK_MUTED, SMALL_FONT_SIZE, .anchor = ANCHOR_END});
        widest = fmax(widest, text_width(label.text, SMALL_FONT_SIZE));
    }
    if (chart->y.label)
        draw_text(chart->figure, fmax(8, box.x - widest - 21), box.y + box.height / 2,
                  chart->y.label, (Font){.anchor = ANCHOR_MIDDLE, .turned = true});
}

static void draw_x_axis(const Chart *chart, const Ticks *ticks) {
    Box box = chart->box;
    double bottom = box_bottom(box);
    draw_line(chart->figure, box.x, bottom, box_right(box), bottom, (Pen){.ink = INK_AXIS});
    for (int i = 0; !chart->x.silent && i < ticks->count; i++) {
        double x = chart_x(chart, ticks->at[i]);
        draw_line(chart->figure, x, bottom, x, bottom + 4, (Pen){.ink = INK_AXIS});
        draw_text(chart->figure, x, bottom + 14, tick_label(ticks, i).text,
                  (Font){INK_MUTED, SMALL_FONT_SIZE, .anchor = ANCHOR_MIDDLE});
    }
    if (chart->x.label)
        draw_text(chart->figure, box.x + box.width / 2, bottom + 33, chart->x.label,
                  (Font){.anchor = ANCHOR_MIDDLE});
}

void chart_frame(Chart *chart) {
    Ticks x =
        settle(&chart->x, fmax(chart->box.width < 170 ? 3 : 4, chart->box.width / X_TICK_SPACING));
    /* One number alone gives no scale. */
    if (x.count < 2 && chart->x.exact) x = settle(&chart->x, 6);
    Ticks y = settle(&chart->y, fmax(4, chart->box.height / Y_TICK_SPACING));
    draw_y_axis(chart, &y);
    draw_x_axis(chart, &x);
}

void chart_band(const Chart *chart, double from, double to) {
    Box band = chart->box;
    band.x = chart_x(chart, from);
    band.width = chart_x(chart, to) - band.x;
    draw_box(chart->figure, band, INK_AXIS, 0.22);
}

void chart_rule(const Chart *chart, double x, Pen pen) {
    draw_line(chart->figure, chart_x(chart, x), chart->box.y, chart_x(chart, x),
              box_bottom(chart->box), pen);
}

/* ---- Lines ---- */

Pen series_pen(size_t index) {
    static const char *const DASHES[] = {NULL, "6 3", "2 2"};
    return (Pen){series_ink(index), 1.8, .dash = DASHES[index / N_SERIES_INKS % COUNT_OF(DASHES)]};
}

bool curve_leaves_zero(const Curve *curve) {
    for (size_t i = 0; i < curve->count; i++)
        if (fabs(curve->y[i]) > 0) return true;
    return false;
}

void chart_include(Chart *chart, const Curve *curve) {
    for (size_t i = 0; i < curve->count; i++) {
        scale_include(&chart->x, curve->x[i]);
        scale_include(&chart->y, curve->y[i]);
    }
}

static bool is_drawn(const Chart *chart, const Curve *curve, size_t i) {
    return isfinite(curve->y[i]) && curve->x[i] >= chart->x.low && curve->x[i] <= chart->x.high;
}

static void add_point(Text *path, const Chart *chart, double x, double y, bool *drawing) {
    markup(path, *drawing ? "L%g %g" : "M%g %g", chart_x(chart, x), chart_y(chart, y));
    *drawing = true;
}

/* Where the line from point `inside` to its neighbour `outside` leaves by a side of the chart. */
static void add_exit(Text *path, const Chart *chart, const Curve *curve, size_t inside,
                     size_t outside, bool *drawing) {
    if (outside >= curve->count || !isfinite(curve->y[outside])) return;
    const double *x = curve->x, *y = curve->y;
    double edge = outside < inside ? chart->x.low : chart->x.high;
    double along = (edge - x[inside]) / (x[outside] - x[inside]);
    add_point(path, chart, edge, y[inside] + along * (y[outside] - y[inside]), drawing);
}

/* An unbroken stretch of drawn points. */
static void add_stretch(Text *path, const Chart *chart, const Curve *curve, size_t first,
                        size_t end) {
    const double *x = curve->x, *y = curve->y;
    bool drawing = false;
    add_exit(path, chart, curve, first, first - 1, &drawing);
    for (size_t i = first, next; i < end; i = next) {
        size_t lowest = i, highest = i;
        double limit = chart_x(chart, x[i]) + 1.5;
        for (next = i; next < end && chart_x(chart, x[next]) < limit; next++) {
            if (y[next] < y[lowest]) lowest = next;
            if (y[next] > y[highest]) highest = next;
        }
        for (size_t k = i; k < next; k++)
            if (k == lowest || k == highest) add_point(path, chart, x[k], y[k], &drawing);
    }
    add_exit(path, chart, curve, end - 1, end, &drawing);
    if (end == first + 1) markup(path, "m-2 0h4");
}

void chart_line(const Chart *chart, const Curve *curve) {
    Text path = text_new(chart->figure->arena);
    for (size_t first = 0, end; first < curve->count; first = end + 1) {
        for (end = first; end < curve->count && is_drawn(chart, curve, end);) end++;
        if (end > first) add_stretch(&path, chart, curve, first, end);
    }
    if (path.size) draw_path(chart->figure, &path, curve->pen);
}

/* One edge of an area, from point `from` to point `to`, with the outermost value of each pixel. */
static void add_edge(Text *path, const Chart *chart, const double *x, const double *y, size_t from,
                     size_t to, bool *drawing) {
    bool is_upper = !*drawing;
    for (size_t i = from, best = from;; i = is_upper ? i + 1 : i - 1) {
        if (is_upper == (y[i] > y[best])) best = i;
        size_t next = is_upper ? i + 1 : i - 1;
        if (i != to && floor(chart_x(chart, x[next])) == floor(chart_x(chart, x[i]))) continue;
        add_point(path, chart, x[best], y[best], drawing);
        if (i == to) return;
        best = next;
    }
}

void chart_area(const Chart *chart, const Curve *curve, const double *low, const double *high) {
    Text path = text_new(chart->figure->arena);
    for (size_t first = 0, end; first < curve->count; first = end + 1) {
        for (end = first; end < curve->count && is_drawn(chart, curve, end);) end++;
        if (end == first) continue;
        bool drawing = false;
        add_edge(&path, chart, curve->x, high, first, end - 1, &drawing);
        add_edge(&path, chart, curve->x, low, end - 1, first, &drawing);
    }
    if (path.size) draw_shape(chart->figure, &path, curve->pen.ink, 0.2);
}

typedef struct {
    const Curve *curve;
    double end, y; /* where its line ends, and where its name goes */
} EndLabel;

/* Keeps labels, sorted from the top, a line apart and within the box. */
static void spread_labels(EndLabel *labels, size_t count, Box box) {
    for (size_t i = 0; i < count; i++)
        labels[i].y = fmax(labels[i].end, i ? labels[i - 1].y + LABEL_HEIGHT : box.y);
    for (size_t i = count; i-- > 0;)
        labels[i].y =
            fmin(labels[i].y, i + 1 < count ? labels[i + 1].y - LABEL_HEIGHT : box_bottom(box));
}

static void name_ends(const Chart *chart, const Curve *curve, size_t n_curves) {
    Figure *figure = chart->figure;
    EndLabel *labels = arena_new(figure->arena, EndLabel, n_curves);
    size_t count = 0;
    for (const Curve *s = curve; labels && s < curve + n_curves; s++) {
        size_t last = s->count;
        while (last > 0 && !is_drawn(chart, s, last - 1)) last--;
        if (last == 0) continue;
        EndLabel label = {.curve = s, .end = chart_y(chart, s->y[last - 1])};
        size_t place = count++;
        for (; place > 0 && labels[place - 1].end > label.end; place--)
            labels[place] = labels[place - 1];
        labels[place] = label;
    }
    spread_labels(labels, count, chart->box);
    double x = box_right(chart->box);
    for (size_t i = 0; i < count; i++) {
        Ink ink = labels[i].curve->pen.ink;
        draw_line(figure, x + 3, labels[i].end, x + 12, labels[i].y, (Pen){.ink = ink});
        draw_text(figure, x + 15, labels[i].y, labels[i].curve->name,
                  (Font){.ink = ink == INK_AXIS ? INK_MUTED : ink, .size = SMALL_FONT_SIZE});
    }
}

/* A strip for each x, or for each few pixels of them. */
static void add_tips(const Chart *chart, const Curve *curve, size_t count, const char *x_name) {
    static const double NARROWEST = 3;
    Box strip = chart->box;
    for (size_t i = 0; i < curve->count && curve->x[i] <= chart->x.high; i++) {
        double x = chart_x(chart, curve->x[i]);
        bool last = i + 1 == curve->count || curve->x[i + 1] > chart->x.high;
        double end = last ? box_right(chart->box) : (x + chart_x(chart, curve->x[i + 1])) / 2;
        if (!last && end - strip.x < NARROWEST) continue;
        Text tip = text_new(chart->figure->arena);
        text_printf(&tip, "%s %.0f", x_name, curve->x[i]);
        for (const Curve *s = curve; s < curve + count; s++)
            if (i < s->count && s->x[i] == curve->x[i] && isfinite(s->y[i]))
                text_printf(&tip, "\n%s\t%s", s->name, phrase_figure(s->y[i]).text);
        strip.width = end - strip.x;
        tip_region(chart->figure, strip, text_string(&tip));
        strip.x = end;
    }
}

void chart_lines(const Chart *chart, const Curve *curve, size_t count, const char *x_name) {
    for (size_t i = count; i-- > 0;) chart_line(chart, &curve[i]);
    name_ends(chart, curve, count);
    if (count) add_tips(chart, curve, count, x_name);
}
