/* One entry point for each parser, for the fuzzers and for the test of their starting inputs.
 * Each aborts if the parser breaks a promise. */
#ifndef HEADLIGHT_TESTS_FUZZ_TARGETS_H
#define HEADLIGHT_TESTS_FUZZ_TARGETS_H

#include "common/base/file.h"

/* `target` is one of FUZZ_TARGETS in tests/fuzz/fuzz.mk. Returns whether the input
 * was accepted. */
bool fuzz_run(const char *target, Bytes input);

#endif
