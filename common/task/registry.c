#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/base/text.h"
#include "common/task/task.h"

/* One line for each task, in the order that help lists them. */
#define EACH_TASK(X)                                                                               \
    X(INDUCTION_TASK)                                                                              \
    X(BIGRAM_TASK)                                                                                 \
    X(SKIP_TRIGRAM_TASK)                                                                           \
    X(MARKOV_TASK)                                                                                 \
    X(HMM_TASK)                                                                                    \
    X(TRIGGERS_TASK)                                                                               \
    X(RECALL_TASK)                                                                                 \
    X(REPEAT_TASK)                                                                                 \
    X(MAX_TASK)                                                                                    \
    X(SORT_TASK)                                                                                   \
    X(FIRST_UNIQUE_TASK)                                                                           \
    X(ADDITION_TASK)                                                                               \
    X(PALINDROME_TASK)                                                                             \
    X(MIXTURE_TASK)                                                                                \
    X(TEXT_TASK)                                                                                   \
    X(FILE_TASK)

#define DECLARE(kind) extern const TaskKind kind;
EACH_TASK(DECLARE)

#define ADDRESS(kind) &(kind),
const TaskKind *const TASK_KINDS[] = {EACH_TASK(ADDRESS) NULL};

const TaskKind *task_kind_named(const char *name, Error *err) {
    Nearest nearest = {.word = name};
    char known[512] = "";
    for (const TaskKind *const *kind = TASK_KINDS; *kind; kind++) {
        if (strcasecmp((*kind)->name, name) == 0) return *kind;
        nearest_offer(&nearest, (*kind)->name);
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", (*kind)->name);
    }
    error_set(err, STATUS_BAD_INPUT, "unknown task \"%s\" (the tasks are %s)%s", name, known,
              nearest_hint(&nearest).text);
    return NULL;
}
