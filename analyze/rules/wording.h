/* The words of an account, before it is known whether they are said of one head or of several that
 * do the same. */
#ifndef HEADLIGHT_RULES_WORDING_H
#define HEADLIGHT_RULES_WORDING_H

#include "analyze/model/model.h"
#include "common/base/text.h"

enum { MOST_FIGURES = 24 };

/* In a predicate: "cop" EITHER("ies", "y"), and the place of its next figure, a share. */
#define EITHER(one, many) "\1" one "\2" many "\3"
#define FIGURE "\4"
#define VERB(stem) stem EITHER("s", "")

/* "a", "a and b", "a, b and c". */
typedef struct {
    Text text;
    const char *last;
    int count;
} List;

List list_new(Arena *arena);
void list_add(List *list, const char *item);
const char *list_text(const List *list);

/* With a comma before its "and", for items that have their own. */
const char *list_of_clauses(const List *list);

List list_heads(Arena *arena, const Model *model, const bool *chosen);

/* A token's name, made visible, and quoted if it could be taken for part of the sentence. `names`
 * may be NULL. */
const char *token_words(Arena *arena, const char *const *names, int id);

/* Adds the ids from low to high: as "3 to 9" if that is how they are named, and otherwise one by
 * one. */
void list_range(List *list, const char *const *names, int low, int high);

typedef struct {
    const char *text;
    double low[MOST_FIGURES], high[MOST_FIGURES]; /* each figure's range over the heads */
    int n_figures;
} Predicate;

void predicate_add_figure(Predicate *predicate, double share);

/* Widens the figures to take in another head's, if its words are the same. */
bool predicate_absorb(Predicate *predicate, const Predicate *other);

const char *sentence_of(const List *heads, const Predicate *predicate);

#endif
