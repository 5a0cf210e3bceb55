/* What each head moves, and where to. The routes come from mean-ablating edges, and what a source
 * does to the logits from the values that the head really attends to. */
#ifndef HEADLIGHT_RULES_MOVES_H
#define HEADLIGHT_RULES_MOVES_H

#include "analyze/measure/ablation.h"

enum { GIST_SIZE = 4 };

typedef enum { MOVES_UNKNOWN, MOVES_COPY, MOVES_COPY_SOME, MOVES_SUPPRESS, MOVES_MAP } Movement;

/* "copies", "copies_some", "suppresses" and "maps"; NULL for the first. */
extern const char *const MOVEMENT_NAMES[];

typedef struct {
    int source, output;
} Mapping;

typedef struct {
    Effect whole;      /* of removing the head */
    Judgement matters; /* whether that is notable */

    /* The routes that are notable too. */
    bool from_tokens, from_heads; /* into its values */
    bool to_logits, to_later[READERS_PER_HEAD];
    bool *readers; /* [total_heads, READERS_PER_HEAD]: later heads that each need it */

    /* If the source's token reaches the logits through it: */
    Movement movement;
    Mapping gist[GIST_SIZE]; /* the sources that move the logits most, and what each raises most */
    int n_gist;
} Moves;

/* Fills moves[total_heads]: of heads that are not `chosen` (NULL for all), only what removing them
 * costs. A cut is notable if it costs more than `notable` nats, beyond noise. */
bool moves_measure(Arena *arena, const Subject *subject, const bool *chosen, double notable,
                   Moves *moves, Error *err);

/* Marks in needed[total_heads] the earlier heads that h's queries and keys cannot do without. */
bool find_steering_heads(const Subject *subject, double notable, int h, bool *needed, Error *err);

#endif
