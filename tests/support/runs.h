/* For tests that drive headlight-train: small configs, processes to signal, folders to compare. */
#ifndef HEADLIGHT_TESTS_RUNS_H
#define HEADLIGHT_TESTS_RUNS_H

#include <sys/types.h>

#include "common/base/random.h"
#include "common/format/value.h"
#include "common/run/folder.h"
#include "common/run/metrics.h"
#include "tests/support/support.h"

/* A run of a few milliseconds. Its last table is [train], so more of its keys may follow. */
#define TINY_RUN                                                                                   \
    "[model]\nn_layers = 1\nn_heads = 2\nd_model = 8\nn_ctx = 6\n"                                 \
    "[task]\nname = \"induction\"\nd_vocab = 5\n"                                                  \
    "[train]\nsteps = 20\nbatch_size = 4\nlr = 0.01\neval_rows = 8\neval_every = 5\n"

/* The path of a config that holds TINY_RUN. */
const char *tiny_config(void);

/* Starts a program without waiting for it, and with its output thrown away. */
pid_t start_command(const char *format, ...) PRINTF_LIKE(1, 2);

/* The exit status, or 128 plus the signal. */
int await_command(pid_t process);

void pause_for(double seconds);

/* Waits until the path exists. */
void await_path(const char *path);

/* The two folders hold the same names, hidden ones too, with the same bytes. */
void assert_same_tree(const char *folder, const char *other);

RunState state_of(const char *folder);
Metrics metrics_in(const char *folder);

/* A member of the JSON object that a program printed. */
const Value *json_member(const char *json, const char *key);

/* The command exits with `status`, and has `words` in its message. */
#define assert_fails(status, words, ...) check_failure(run_command(__VA_ARGS__), status, words)
void check_failure(Outcome outcome, int status, const char *words);

/* Runs `command --out FOLDER` undisturbed, and then again and again under SIGKILL at a random
 * moment, until `n_kills` have landed. After each, every weights file must open, and the same
 * command must end with the undisturbed bytes. */
void assert_survives_kills(const char *command, int n_kills);

/* Every weights file under the folder opens. */
void assert_weights_open(const char *folder);

#endif
