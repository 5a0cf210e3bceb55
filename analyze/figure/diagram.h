/* The circuit as a graph, read upwards: inputs, each layer's heads, the logits. */
#ifndef HEADLIGHT_FIGURE_DIAGRAM_H
#define HEADLIGHT_FIGURE_DIAGRAM_H

#include "analyze/figure/figure.h"

/* The first three are a head's inputs, in the order of INTO_Q, INTO_K and INTO_V. */
typedef enum { PORT_Q, PORT_K, PORT_V, PORT_LOGITS } Port;

/* From "q", "k", "v" or "logits". */
Port port_named(const char *name);
Ink port_ink(Port port);

typedef struct {
    const char *name;
    const char *role; /* of a head; NULL for any other node */
    const char *rule; /* of a head, or NULL; a long one is cut, and shown whole when pointed at */
    int row;          /* 0 for an input */
    Box box;          /* set by diagram_figure */
} DiagramNode;

typedef struct {
    int from, to; /* nodes, the second in a higher row */
    Port into;
    double effect; /* in nats */
} DiagramEdge;

typedef struct {
    DiagramNode *nodes; /* row by row */
    DiagramEdge *edges;
    int n_nodes, n_edges;
} Diagram;

Figure diagram_figure(Arena *arena, const Diagram *diagram);

#endif
