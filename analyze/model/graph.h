/* The edges of the model's graph (see forward.h), their names, and sets of them. */
#ifndef HEADLIGHT_MODEL_GRAPH_H
#define HEADLIGHT_MODEL_GRAPH_H

#include "analyze/model/forward.h"
#include "common/base/text.h"

typedef struct {
    int writer, reader;
} Edge;

/* From one head into a later one's INTO_Q, INTO_K or INTO_V. */
static inline Edge edge_between(int from_head, int to_head, int into) {
    return (Edge){WRITER_HEADS + from_head, READERS_PER_HEAD * to_head + into};
}

/* Whether the reader can hear the writer at all, given their layers and the kind of positions. */
bool edge_exists(const Model *model, Edge edge);

/* Every edge, by reader and then by writer. NULL if the arena fails. */
Edge *graph_edges(Arena *arena, const Model *model, int *n_edges);

const char *writer_name(const Model *model, int writer);  /* "tokens", "positions", "L0H1" */
const char *reader_name(const Model *model, int reader);  /* "L1H0", "logits" */
const char *reader_input(const Model *model, int reader); /* "q", "k", "v", "logits" */
Phrase edge_name(const Model *model, Edge edge);          /* "L0H1>L1H0.k", "tokens>logits" */

/* A set of edges is [logits_reader + 1, count_writers] flags, as Intervention.cut takes it. */
static inline size_t edge_set_size(const Model *model) {
    return (size_t)(logits_reader(model) + 1) * (size_t)count_writers(model);
}

static inline size_t edge_place(const Model *model, Edge edge) {
    return (size_t)edge.reader * (size_t)count_writers(model) + (size_t)edge.writer;
}

/* Adds every edge that leaves a writer: cutting them ablates it. */
void edge_set_add_writer(const Model *model, bool *set, int writer);

/* Leaves just the edges that were not in it. */
void edge_set_invert(const Model *model, bool *set);

/* Marks in untouched[total_heads] the heads whose results are the same under both sets of cut
 * edges, and in same_input[logits_reader] the readers that hear the same. `before` may be NULL for
 * none, and `same_input` if it is not wanted. */
void find_untouched_heads(const Model *model, const bool *before, const bool *after,
                          bool *untouched, bool *same_input);

/* Marks in unheard[total_heads] the heads from which no edge that is left leads on to the logits.
 */
void find_unheard_heads(const Model *model, const bool *cut, bool *unheard);

/* Adds "all", or a list of names split by commas or spaces. ':' may stand for '>', which a shell
 * would take for its own; "L0H1>L1H0" without an input is all three. */
bool edge_set_parse(const Model *model, const char *list, bool *set, Error *err);

#endif
