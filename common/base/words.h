/* Words: those of lists that the user types, such as "L0H0,L1H1", and those that we write. */
#ifndef HEADLIGHT_BASE_WORDS_H
#define HEADLIGHT_BASE_WORDS_H

#include <string.h>

#include "common/base/text.h"

static inline bool starts_with(const char *string, const char *start) {
    return strncmp(string, start, strlen(start)) == 0;
}

/* Moves `list` past its next word, and returns false at the end. A word longer than a Phrase is
 * cut short; no valid name is that long. */
static inline bool next_word(const char **list, Phrase *word) {
    static const char SEPARATORS[] = ", \t\r\n";
    *list += strspn(*list, SEPARATORS);
    size_t size = strcspn(*list, SEPARATORS);
    size_t kept = size < sizeof word->text ? size : sizeof word->text - 1;
    memcpy(word->text, *list, kept);
    word->text[kept] = '\0';
    *list += size;
    return size > 0;
}

static inline int count_words(const char *list) {
    int count = 0;
    for (Phrase word; next_word(&list, &word);) count++;
    return count;
}

/* The ending of a noun of which there are `count`. */
static inline const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

#endif
