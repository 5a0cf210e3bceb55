#include "common/base/random.h"

#include <math.h>

#include "common/base/portable_math.h"

Random random_stream(uint64_t seed, RandomPurpose purpose, uint64_t step, uint64_t example) {
    /* Scrambling between the parts keeps (seed 0, step 1) apart from (seed 1, step 0). */
    const uint64_t key[] = {seed, (uint64_t)purpose, step, example};
    Random random = {0};
    for (int i = 0; i < 4; i++) {
        random.state ^= key[i];
        random.state = random_bits(&random);
    }
    return random;
}

/* Marsaglia's polar method. */
double random_normal(Random *random) {
    for (;;) {
        double x = 2 * random_uniform(random) - 1, y = 2 * random_uniform(random) - 1;
        double square = x * x + y * y;
        if (square > 0 && square < 1) return x * sqrt(-2 * portable_log(square) / square);
    }
}
