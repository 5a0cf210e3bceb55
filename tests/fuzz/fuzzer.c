/* libFuzzer's entry point. FUZZ_TARGET in the environment picks the parser. */
#include <stdlib.h>

#include "tests/support/fuzz_targets.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *target = getenv("FUZZ_TARGET");
    fuzz_run(target ? target : "", (Bytes){(const char *)data, size});
    return 0;
}
