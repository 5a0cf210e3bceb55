/* reproduce FOLDER [EXPERIMENT]...
 *
 * Checks published claims through the two programs, from the top of the tree. Runs go in FOLDER,
 * and finished ones found there are reused. In the environment, THREADS limits the threads, and
 * FIRST_SEED moves every experiment to other seeds. The exit status is 1 if a claim fails. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "tests/reproduce/lab.h"

static const Experiment *experiment_at(size_t index) {
    const Experiment *const lists[] = {CIRCUIT_EXPERIMENTS, DYNAMICS_EXPERIMENTS,
                                       PROCESS_EXPERIMENTS, RULE_EXPERIMENTS,
                                       INTERVENTION_EXPERIMENTS};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const Experiment *experiment = lists[i]; experiment->name; experiment++)
            if (index-- == 0) return experiment;
    return NULL;
}

static const Experiment *experiment_named(const char *name) {
    Nearest nearest = {.word = name};
    Text known = text_new(&lab_arena);
    for (size_t i = 0; experiment_at(i); i++) {
        if (strcmp(experiment_at(i)->name, name) == 0) return experiment_at(i);
        nearest_offer(&nearest, experiment_at(i)->name);
        text_printf(&known, "%s%s", i ? ", " : "", experiment_at(i)->name);
    }
    lab_fail("unknown experiment %s (there are %s)%s", name, text_string(&known),
             nearest_hint(&nearest).text);
}

static int perform(const Experiment *experiment) {
    const char *first = getenv("FIRST_SEED");
    for (int seed = 0; seed < experiment->n_seeds; seed++) {
        experiment->run(seed + (first ? (int)strtol(first, NULL, 10) : 0));
        arena_free(&lab_arena);
    }
    return claims_print(experiment->name, experiment->n_seeds);
}

int main(int argc, char **argv) {
    if (argc < 2) lab_fail("usage: reproduce FOLDER [EXPERIMENT]...");
    for (int i = 2; i < argc; i++) experiment_named(argv[i]);
    static char flags[32];
    const char *threads = getenv("THREADS");
    if (threads && *threads)
        snprintf(flags, sizeof flags, "--threads %ld", strtol(threads, NULL, 10));
    lab_open(argv[1], flags);

    int n_failed = 0;
    for (int i = 2; i < argc; i++) n_failed += perform(experiment_named(argv[i]));
    for (size_t i = 0; argc == 2 && experiment_at(i); i++) n_failed += perform(experiment_at(i));
    if (n_failed)
        printf("\n%d claim%s failed.\n", n_failed, n_failed == 1 ? "" : "s");
    else
        printf("\nEvery claim holds on every seed.\n");
    arena_free(&lab_arena);
    return n_failed ? STATUS_FAILED : STATUS_OK;
}
