/* What the parts of a sweep's page share: the grid as the figures see it, and small panels. */
#ifndef HEADLIGHT_REPORT_SWEEP_PAGE_H
#define HEADLIGHT_REPORT_SWEEP_PAGE_H

#include "analyze/figure/chart.h"
#include "analyze/report/study.h"

enum { MOST_PANELS = 12, MOST_COLOURS = 12, MOST_RUNS = 400 }; /* in one figure */
#define NOT_SHOWN SIZE_MAX

/* ---- The grid (sweep_grid.c) ---- */

/* A key that takes several values, and is no seed. Numbers are in rising order. */
typedef struct {
    const char *key, *label; /* "train.lr", "learning rate" */
    size_t count;
    const char **names; /* [count]: each value in words */
    const char **marks; /* [count]: the same, or letters if those are too long for an axis */
    double *places;     /* [count]: along an axis, from 0 to 1 */
    size_t *of_setting; /* [n_settings]: which value each has */
    bool numeric, log;
} Axis;

typedef struct {
    size_t *rows, count, capacity; /* in the table `runs` */
} Members;

typedef struct {
    Page *page;
    const char *folder, *formed; /* the test of formation as typed, or NULL */
    Analysis sweep;
    const Finding *runs, *settings;
    size_t n_settings;
    Members *members; /* [n_settings] */
    Axis *axes;       /* numbers first and then the longest, unless the user chose */
    size_t n_axes;
    Axis no_axis; /* has one value, and no key */
    bool thinned; /* a figure has left out some panels, colours or runs */
} Grid;

/* Fills in all that follows `sweep`. `first` lists the keys that the user put first, or is NULL. */
bool grid_read(Grid *grid, StringList keys, const char *first, Error *err);

/* The first axis that is not `taken`, or no_axis. */
const Axis *grid_other_axis(const Grid *grid, const Axis *taken);

bool run_finished(const Grid *grid, size_t row);
const char *run_tip(const Grid *grid, size_t row);

/* "excess loss (nats)" for "excess_loss". */
const char *measure_label(Arena *arena, const char *measure);

/* ---- Panels (sweep_panels.c) ---- */

/* A figure in which two axes vary within a panel, and the rest from one panel to the next. */
typedef struct {
    Grid *grid;
    const Axis *within[2];
    Figure figure;
    size_t count, columns;
    size_t *of_setting; /* [n_settings]: its panel, or NOT_SHOWN */
    Box first;          /* the first panel, inside its axes */
    double pitch_x, pitch_y;
} Panels;

typedef struct {
    double left, right; /* beside all the panels */
    double above;       /* between a panel and its title */
    double height;      /* of a lone panel */
    size_t columns;     /* at most */
} PanelRoom;

/* Lays them out and draws their titles. Check the arena before `of_setting` is used. */
Panels panels_new(Grid *grid, const Axis *one, const Axis *other, PanelRoom room);

Box panel_box(const Panels *panels, size_t panel);

/* Draws that panel's frame, on scales that all the panels share. */
Chart panel_chart(Panels *panels, size_t panel, Scale x, Scale y);

/* The axis's values under a panel, as many as fit. `x` is [axis->count]. */
void panel_name_values(Panels *panels, Box box, const Axis *axis, const double *x);

/* Labels the scales, and adds a legend for `coloured` and the meaning of any letters. */
void panels_finish(Panels *panels, const char *x_label, const char *y_label, const Axis *coloured);

/* The colour of a setting: along an ordered scale for numbers. False if it is left out. */
bool setting_pen(Grid *grid, const Axis *coloured, size_t setting, Pen *pen);

/* The step between those of a setting's runs that are drawn one by one. */
size_t run_stride(const Panels *panels, const Axis *coloured, size_t setting);

/* Makes it logarithmic if its values differ by a large factor. An excess loss can dip under zero by
 * noise: if the dip is slight and `may_floor`, a log scale starts at its size, and the sentence
 * that says so is returned. Otherwise NULL. */
const char *choose_scale(Arena *arena, Scale *scale, bool may_floor);

/* ---- Figures (sweep_curves.c, sweep_measures.c) ---- */

/* Of a column of the metrics: its median and band, and every run. The page's main `loss` is also
 * aligned on the transitions. Nothing if no run has the column. */
bool add_curves(Grid *grid, const char *column, bool is_loss, Error *err);

/* Both take a column of `runs` that has a median in `settings`, and add nothing if it is empty. */
void add_phase_diagram(Grid *grid, const char *measure);
void add_against(Grid *grid, const Axis *axis, const char *measure);

#endif
