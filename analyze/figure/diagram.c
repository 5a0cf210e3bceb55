#include "analyze/figure/diagram.h"

#include <math.h>
#include <string.h>

#include "analyze/figure/chart.h"

static const double LEAST_WIDTH = 540, LEAST_GAP = 30, ROW_GAP = 92;
static const double LEAST_NODE_WIDTH = 112, HEAD_HEIGHT = 54, PLAIN_HEIGHT = 30;
static const double PORT_SPACING = 34, PORT_RADIUS = 9, THICKEST = 9;

enum { RULE_SHOWN = 27, CROWDED_RULE_SHOWN = 17, UNCROWDED = 4, LINE_HEIGHT = 16 };

static const char *const PORT_NAMES[] = {"q", "k", "v", "logits"};
static const char *const PORT_LABELS[] = {"query", "key", "value", "logits"};

Port port_named(const char *name) {
    Port port = PORT_Q;
    while (port < PORT_LOGITS && strcmp(PORT_NAMES[port], name) != 0) port++;
    return port;
}

Ink port_ink(Port port) {
    static const Ink INKS[] = {INK_ORANGE, INK_BLUE, INK_GREEN, INK_SLATE};
    return INKS[port];
}

/* ---- Nodes ---- */

static int count_in_row(const Diagram *diagram, int row) {
    int count = 0;
    for (int n = 0; n < diagram->n_nodes; n++) count += diagram->nodes[n].row == row;
    return count;
}

/* A long rule ends after a whole term, if one fits. */
static const char *rule_shown(Arena *arena, const Diagram *diagram, const DiagramNode *node) {
    bool crowded = count_in_row(diagram, node->row) > UNCROWDED;
    int most = crowded ? CROWDED_RULE_SHOWN : RULE_SHOWN, end = 0;
    const char *rule = node->rule;
    for (int i = 0, depth = 0; (int)strlen(rule) > most && i + 4 <= most; i++) {
        depth += (rule[i] == '(') - (rule[i] == ')');
        if (depth == 0 && rule[i] == ' ' && strchr("+-", rule[i + 1])) end = i + 2;
    }
    return label_shortened(arena, end ? arena_format(arena, "%.*s …", end, rule) : rule, most);
}

/* A row's boxes are all as large as its largest needs to be. */
static Box row_size(Arena *arena, const Diagram *diagram, int row) {
    Box size = {.width = LEAST_NODE_WIDTH, .height = PLAIN_HEIGHT};
    for (const DiagramNode *n = diagram->nodes; n < diagram->nodes + diagram->n_nodes; n++) {
        if (n->row != row || !n->role) continue;
        size.height = fmax(size.height, HEAD_HEIGHT + (n->rule && *n->role ? LINE_HEIGHT : 0));
        if (n->rule)
            size.width =
                fmax(size.width, text_width(rule_shown(arena, diagram, n), SMALL_FONT_SIZE) + 8);
    }
    return size;
}

static void place_nodes(const Diagram *diagram, Figure *figure) {
    for (int row = 0; row <= diagram->nodes[diagram->n_nodes - 1].row; row++) {
        double width = row_size(figure->arena, diagram, row).width;
        figure->width =
            fmax(figure->width, count_in_row(diagram, row) * (width + LEAST_GAP) + LEAST_GAP);
    }
    double y = 6;
    for (int end = diagram->n_nodes, count; end > 0; end -= count) {
        count = count_in_row(diagram, diagram->nodes[end - 1].row);
        DiagramNode *row = diagram->nodes + end - count;
        Box size = row_size(figure->arena, diagram, row->row);
        double gap = (figure->width - count * size.width) / (count + 1);
        for (int i = 0; i < count; i++)
            row[i].box = (Box){gap + i * (size.width + gap), y, size.width, size.height};
        figure->height = y + size.height;
        y += size.height + ROW_GAP;
    }
}

static double middle(Box box) {
    return box.x + box.width / 2;
}

static double port_x(Box box, Port port) {
    return middle(box) + (port == PORT_LOGITS ? 0 : ((int)port - PORT_K) * PORT_SPACING);
}

static void draw_node(Figure *figure, const Diagram *diagram, int n) {
    const DiagramNode *node = &diagram->nodes[n];
    bool used = false, port_used[PORT_LOGITS + 1] = {0};
    for (const DiagramEdge *e = diagram->edges; e < diagram->edges + diagram->n_edges; e++) {
        used = used || e->from == n || e->to == n;
        if (e->to == n) port_used[e->into] = true;
    }
    Box box = node->box;
    draw_card(figure, box, used ? INK_PANEL : INK_PAPER,
              (Pen){.ink = used ? INK_MUTED : INK_AXIS, .dash = used ? NULL : "3 3"});
    draw_text(figure, middle(box), box.y + 15, node->name,
              (Font){used ? INK_TEXT : INK_MUTED, 13, ANCHOR_MIDDLE, .bold = node->role != NULL});
    if (!node->role) return;
    draw_text(figure, middle(box), box.y + 32, node->role,
              (Font){INK_MUTED, FONT_SIZE, .anchor = ANCHOR_MIDDLE});
    if (node->rule) {
        draw_text(figure, middle(box), box.y + 32 + (*node->role ? LINE_HEIGHT : 0),
                  rule_shown(figure->arena, diagram, node),
                  (Font){INK_TEXT, SMALL_FONT_SIZE, .anchor = ANCHOR_MIDDLE});
        tip_region(figure, box, arena_format(figure->arena, "%s: %s", node->name, node->rule));
    }
    for (Port port = PORT_Q; used && port < PORT_LOGITS; port++) {
        double x = port_x(box, port), y = box_bottom(box);
        draw_dot(figure, x, y, PORT_RADIUS, port_used[port] ? port_ink(port) : INK_GRID);
        draw_text(figure, x, y, (char[]){"QKV"[port], '\0'},
                  (Font){port_used[port] ? INK_PAPER : INK_MUTED, 10, ANCHOR_MIDDLE, .bold = true});
    }
}

/* ---- Edges ---- */

/* Where an edge meets one row: at its node, at its port, or in a gap between two nodes. Edges that
 * meet at the same place are set side by side, in the order of where they are going. */
typedef struct {
    bool meets;
    double place, room, order;
    double x, top, bottom;
} Crossing;

typedef struct {
    const Diagram *diagram;
    Crossing *crossings; /* [n_edges, n_rows] */
    int n_rows;
    double largest; /* effect */
} Routing;

static double thickness(const Routing *routing, double effect) {
    return fmax(1, THICKEST * sqrt(fmax(effect, 0) / routing->largest));
}

/* The gap of a row that is the smallest detour between x = from and x = to. */
static Crossing through_gap(const Routing *routing, int row, double from, double to) {
    const DiagramNode *node = routing->diagram->nodes;
    while (node->row != row) node++;
    int count = count_in_row(routing->diagram, row);
    double gap = node->box.x, inset = fmax(0, gap / 2 - 32), best = 0, shortest = INFINITY;
    for (int i = 0; i <= count; i++) {
        double x = gap / 2 + i * (gap + node->box.width) +
                   (i == 0       ? inset
                    : i == count ? -inset
                                 : 0);
        double detour = fabs(x - from) + 1.01 * fabs(x - to);
        if (detour < shortest) best = x;
        shortest = fmin(shortest, detour);
    }
    return (Crossing){.meets = true,
                      .place = best,
                      .room = fmin(gap - 10, 64),
                      .order = to + from / 1000,
                      .top = node->box.y,
                      .bottom = box_bottom(node->box)};
}

static void route_edge(const Routing *routing, int e) {
    const DiagramEdge *edge = &routing->diagram->edges[e];
    const DiagramNode *from = &routing->diagram->nodes[edge->from];
    const DiagramNode *to = &routing->diagram->nodes[edge->to];
    Crossing *at = routing->crossings + e * routing->n_rows;
    double start = middle(from->box), end = port_x(to->box, edge->into);
    for (int row = from->row + 1; row < to->row; row++)
        at[row] = through_gap(routing, row, start, end);
    at[to->row] = (Crossing){.meets = true,
                             .place = end,
                             .room = edge->into == PORT_LOGITS ? to->box.width - 24 : PORT_RADIUS,
                             .order = to->row > from->row + 1 ? at[to->row - 1].place : start,
                             .top = box_bottom(to->box),
                             .bottom = box_bottom(to->box)};
    at[from->row] = (Crossing){.meets = true,
                               .place = start,
                               .room = from->box.width - 16,
                               .order = at[from->row + 1].place + end / 1000,
                               .top = from->box.y,
                               .bottom = from->box.y};
}

static void set_side_by_side(const Routing *routing, int e, int row) {
    static const double SPACE = 4;
    Crossing *own = &routing->crossings[e * routing->n_rows + row];
    double before = 0, total = 0;
    for (int k = 0; own->meets && k < routing->diagram->n_edges; k++) {
        const Crossing *other = &routing->crossings[k * routing->n_rows + row];
        if (!other->meets || other->place != own->place || other->top != own->top) continue;
        double width = thickness(routing, routing->diagram->edges[k].effect) + SPACE;
        total += width;
        if (k == e) before += width / 2;
        if (other->order < own->order || (other->order == own->order && k < e)) before += width;
    }
    if (own->meets) own->x = own->place + (before - total / 2) * fmin(1, own->room / total);
}

static void draw_edge(Figure *figure, const Routing *routing, int e) {
    const DiagramEdge *edge = &routing->diagram->edges[e];
    const DiagramNode *from = &routing->diagram->nodes[edge->from];
    const DiagramNode *to = &routing->diagram->nodes[edge->to];
    const Crossing *at = routing->crossings + e * routing->n_rows;
    Text path = text_new(figure->arena);
    markup(&path, "M%g %g", at[from->row].x, at[from->row].top);
    for (int row = from->row + 1; row <= to->row; row++) {
        double bend = (at[row - 1].top + at[row].bottom) / 2 + 3;
        markup(&path, "C%g %g %g %g %g %gV%g", at[row - 1].x, bend, at[row].x, bend, at[row].x,
               at[row].bottom, at[row].top);
    }
    bool to_head = edge->into != PORT_LOGITS;
    double width = thickness(routing, edge->effect);
    tip_begin(figure, arena_format(figure->arena, "%s → %s%s%s\nloss if cut\t%+.3f nats",
                                   from->name, to->name, to_head ? " " : "",
                                   to_head ? PORT_LABELS[edge->into] : "", edge->effect));
    draw_path(figure, &path, (Pen){.ink = INK_PAPER, .width = width + 2.5});
    /* What heads read of each other is the story, so the inputs' edges stand back. */
    bool pale = from->row == 0 && routing->n_rows > 3;
    draw_path(figure, &path, (Pen){port_ink(edge->into), width, .opacity = pale ? 0.42 : 0});
    tip_end(figure);
}

static void draw_legend(Figure *figure, const Routing *routing) {
    double y = figure->height + 28;
    Legend legend = legend_at(figure->width / 2 - 170, figure->width, y);
    Font font = {INK_MUTED, SMALL_FONT_SIZE, .anchor = ANCHOR_END};
    draw_text(figure, legend.left + 50, y, "into", font);
    legend.x += 62;
    for (Port port = PORT_Q; port <= PORT_LOGITS; port++)
        legend_add(figure, &legend, PORT_LABELS[port], (Pen){.ink = port_ink(port), .width = 4});
    legend = legend_at(legend.left + 62, figure->width, y + 20);
    draw_text(figure, legend.left - 12, legend.y, "nats lost if cut", font);
    double top = round_step(routing->largest / 2.5);
    for (int i = 0; i < 3; i++) {
        double effect = top / (i == 0 ? 20 : i == 1 ? 5 : 1);
        legend_add(figure, &legend, phrase_figure(effect).text,
                   (Pen){.ink = INK_AXIS, .width = thickness(routing, effect)});
    }
    figure->height = legend.y + 12;
}

Figure diagram_figure(Arena *arena, const Diagram *diagram) {
    Figure figure = figure_new(arena, LEAST_WIDTH, 0);
    Routing routing = {diagram, .n_rows = diagram->nodes[diagram->n_nodes - 1].row + 1,
                       .largest = 1e-3};
    routing.crossings = arena_new(arena, Crossing, (size_t)(diagram->n_edges * routing.n_rows));
    if (!routing.crossings) return figure;
    place_nodes(diagram, &figure);
    for (int e = 0; e < diagram->n_edges; e++) {
        routing.largest = fmax(routing.largest, diagram->edges[e].effect);
        route_edge(&routing, e);
    }
    for (int e = 0; e < diagram->n_edges; e++)
        for (int row = 0; row < routing.n_rows; row++) set_side_by_side(&routing, e, row);
    for (int row = 0; row < routing.n_rows; row++)
        for (int e = diagram->n_edges; e-- > 0;)
            if (diagram->nodes[diagram->edges[e].from].row == row) draw_edge(&figure, &routing, e);
    for (int n = 0; n < diagram->n_nodes; n++) draw_node(&figure, diagram, n);
    if (diagram->n_edges) draw_legend(&figure, &routing);
    figure.height += 2;
    return figure;
}
