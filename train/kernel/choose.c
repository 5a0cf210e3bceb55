#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "train/kernel/kernel.h"

extern const Kernels KERNELS_AVX512, KERNELS_AVX2, KERNELS_NEON, KERNELS_PORTABLE;

void kernels_available(const Kernels *variants[MAX_VARIANTS]) {
    int n = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f")) variants[n++] = &KERNELS_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        variants[n++] = &KERNELS_AVX2;
#elif defined(__aarch64__)
    variants[n++] = &KERNELS_NEON;
#endif
    variants[n++] = &KERNELS_PORTABLE;
    variants[n] = NULL;
}

const Kernels *kernels_choose(Error *err) {
    const Kernels *variants[MAX_VARIANTS];
    kernels_available(variants);
    const char *wanted = getenv("HEADLIGHT_KERNELS");
    if (!wanted || !*wanted) return variants[0];
    char names[64] = "";
    for (int i = 0, length = 0; variants[i]; i++) {
        if (strcasecmp(variants[i]->name, wanted) == 0) return variants[i];
        length += snprintf(names + length, sizeof names - (size_t)length, "%s%s", i ? ", " : "",
                           variants[i]->name);
    }
    bad_input(err, "HEADLIGHT_KERNELS is \"%s\", but this machine runs only: %s", wanted, names);
    return NULL;
}
