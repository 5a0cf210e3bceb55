/* Portable maths, random streams and the hash. */
#include "tests/support/support.h"

#include <math.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/base/portable_math.h"
#include "common/base/random.h"

TEST(portable_functions_agree_with_libm) {
    Random random = random_stream(0, RANDOM_TEST, 0, 0);
    for (int i = 0; i < 20000; i++) {
        double x = (2 * random_uniform(&random) - 1) * (i % 2 ? 700 : 2);
        assert_close(portable_exp(x) / exp(x), 1, 1e-15);
        assert_close(portable_log(exp(x)) / log(exp(x)), 1, 1e-15);
        assert_close(portable_sin(100 * x), sin(100 * x), 1e-15);
        assert_close(portable_cos(100 * x), cos(100 * x), 1e-15);
        assert_close(portable_pow(0.999, 10 * fabs(x)) / pow(0.999, 10 * fabs(x)), 1, 1e-14);
    }
    assert_true(portable_exp(-INFINITY) == 0 && portable_log(0) == -INFINITY);
    assert_true(portable_pow(0, 3) == 0 && portable_pow(0, 0) == 1 && isnan(portable_log(-1)));
}

TEST(neighbouring_keys_share_no_stream) {
    uint64_t seen[81 * 4];
    size_t n = 0;
    for (unsigned key = 0; key < 81; key++) {
        Random random = random_stream(key % 3, key / 3 % 3, key / 9 % 3, key / 27);
        for (int draw = 0; draw < 4; draw++, n++) {
            seen[n] = random_bits(&random);
            for (size_t i = 0; i < n; i++) assert_int_not_equal(seen[i], seen[n]);
        }
    }
}

TEST(draws_have_their_distributions) {
    static const int N = 200000;
    Random random = random_stream(1, RANDOM_TEST, 0, 0);
    double moments[5] = {0}, shares[7] = {0};
    for (int i = 0; i < N; i++) {
        double x = random_normal(&random);
        for (int k = 1; k < 5; k++) moments[k] += pow(x, k) / N;
        shares[random_below(&random, 7)] += 1.0 / N;
    }
    /* five standard errors each */
    assert_close(moments[1], 0, 5 * sqrt(1.0 / N));
    assert_close(moments[2], 1, 5 * sqrt(2.0 / N));
    assert_close(moments[4], 3, 5 * sqrt(96.0 / N));
    for (int i = 0; i < 7; i++) assert_close(shares[i], 1.0 / 7, 5 * sqrt(6.0 / 49 / N));
}

TEST(hash_is_xxh64) {
    const char *longer = "Nobody inspects the spammish repetition";
    assert_int_equal(hash_bytes("", 0, 0), 0xef46db3751d8e999U);
    assert_int_equal(hash_bytes("abc", 3, 0), 0x44bc2cf5ad770999U);
    assert_int_equal(hash_bytes(longer, strlen(longer), 0), 0xfbcea83c8a378bf1U);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(portable_functions_agree_with_libm),
        cmocka_unit_test(neighbouring_keys_share_no_stream),
        cmocka_unit_test(draws_have_their_distributions),
        cmocka_unit_test(hash_is_xxh64),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
