#include <math.h>
#include <string.h>

#include "common/base/random.h"
#include "common/format/npy.h"
#include "common/format/safetensors.h"
#include "tests/support/support.h"

static TensorFile file;
static StoredTensor array;

static bool parse(const char *header, size_t n_data) {
    Text text = text_new(&test_arena);
    uint64_t size = strlen(header);
    text_append(&text, &size, sizeof size);
    text_printf(&text, "%s%*s", header, (int)n_data, "");
    return safetensors_parse(&test_arena, "f", (Bytes){text.data, text.size}, &file, &test_error);
}

static const char *entry(const char *name, const char *dtype, const char *shape, const char *span) {
    return test_format("\"%s\":{\"dtype\":\"%s\",\"shape\":[%s],\"data_offsets\":[%s]}", name,
                       dtype, shape, span);
}

static bool parse_one(const char *dtype, const char *shape, const char *span, size_t n_data) {
    return parse(test_format("{%s}", entry("a", dtype, shape, span)), n_data);
}

TEST(safetensors_headers_are_checked) {
    assert_ok(parse(" {\"__metadata__\":null}  ", 0));
    assert_ok(parse_one("F32", "", "0,4", 4));
    assert_ok(parse_one("F32", "0,3", "0,0", 0));
    assert_refused(parse_one("F32", "2", "0,8", 7), "truncated");
    assert_refused(parse_one("F32", "2", "0,8", 9), "1 bytes follow");
    assert_refused(parse_one("F32", "3", "0,8", 8), "does not match");
    assert_refused(parse_one("F32", "1.0", "0,4", 4), "shape");
    assert_refused(parse_one("F32", "4294967296,4294967296", "0,0", 0), "does not match");
    assert_refused(parse_one("F32", "1", "4,8", 8), "gap");
    assert_refused(parse_one("F8_E4M3", "1", "0,1", 1), "F8_E4M3");
    const char *a = entry("a", "U8", "2", "0,2");
    assert_refused(parse(test_format("{%s,%s}", a, entry("b", "U8", "2", "1,3")), 3), "overlaps");
    assert_refused(parse(test_format("{%s,%s}", a, a), 2), "twice");
    assert_refused(parse("{\"__metadata__\":{\"step\":1}}", 0), "step");
}

TEST(narrow_floats_are_exact) {
    const uint16_t halves[] = {0x3c00, 0xc100, 0x7bff, 0x0001, 0x7c00, 0x7e00};
    StoredTensor t = {"", DTYPE_F16, 1, {6}, halves};
    const double expected[] = {1, -2.5, 65504, 0x1p-24};
    for (size_t i = 0; i < COUNT_OF(expected); i++) assert_close(stored_at(&t, i), expected[i], 0);
    assert_true(isinf(stored_at(&t, 4)) && isnan(stored_at(&t, 5)));
    t.dtype = DTYPE_BF16;
    assert_close(stored_at(&t, 0), 0x1p-7, 0);
    assert_close(stored_at(&t, 1), -8, 0);
}

static StoredTensor random_tensor(Random *random, const char *name) {
    StoredTensor t = {.name = name,
                      .dtype = (Dtype)random_below(random, N_DTYPES),
                      .rank = random_below(random, 4)};
    for (int axis = 0; axis < t.rank; axis++) t.shape[axis] = (size_t)random_below(random, 5);
    char *data = arena_new(&test_arena, char, stored_bytes(&t));
    for (size_t i = 0; i < stored_bytes(&t); i++) data[i] = (char)random_bits(random);
    t.data = data;
    return t;
}

static void assert_same(const StoredTensor *read, const StoredTensor *written) {
    require(read, "%s is missing", written->name);
    assert_true(read->dtype == written->dtype && read->rank == written->rank);
    assert_memory_equal(read->shape, written->shape, sizeof read->shape);
    assert_true(memcmp(read->data, written->data, stored_bytes(written)) == 0);
}

TEST(random_tensors_read_back_in_any_order) {
    const char *path = scratch_path("a"), *other = scratch_path("b");
    for (uint64_t seed = 0; seed < 40; seed++) {
        Random random = random_stream(seed, RANDOM_TEST, 0, 0);
        StoredTensor t[3];
        for (int i = 0; i < 3; i++) t[i] = random_tensor(&random, test_format("L0H%d>\"", i));
        const MetadataEntry m[] = {{"x", "1\n<"}, {"y", ""}};
        assert_ok(safetensors_write_sealed(path, &(TensorFile){t, 3, m, 2}, 1, &test_error));
        TensorFile shuffled = {(StoredTensor[]){t[2], t[0], t[1]}, 3, (MetadataEntry[]){m[1], m[0]},
                               2};
        assert_ok(safetensors_write_sealed(other, &shuffled, 1, &test_error));
        assert_true(same_contents(path, other));
        assert_ok(safetensors_read(&test_arena, path, &file, &test_error));
        assert_ok(safetensors_check_seal(path, &file, &test_error));
        assert_string_equal(tensor_file_metadata(&file, "x"), "1\n<");
        for (int i = 0; i < 3; i++) assert_same(tensor_file_find(&file, t[i].name), &t[i]);

        if (t[0].dtype == DTYPE_BF16) continue;
        assert_ok(npy_write(path, &t[0], &test_error));
        assert_ok(npy_parse(&test_arena, read_whole(path), &array, &test_error));
        assert_same(&array, &t[0]);
        assert_int_equal((read_whole(path).size - stored_bytes(&array)) % 64, 0);
    }
}

static bool parse_npy(int version, const char *header, const void *data, size_t size) {
    Text text = text_new(&test_arena);
    uint32_t length = (uint32_t)strlen(header);
    text_printf(&text, "\x93NUMPY%c%c", version, 0);
    text_append(&text, &length, version == 1 ? 2 : 4);
    text_puts(&text, header);
    text_append(&text, data, size);
    return npy_parse(&test_arena, (Bytes){text.data, text.size}, &array, &test_error);
}

static const char *header_of(const char *descr, const char *order, const char *shape) {
    return test_format("{'shape': (%s), 'fortran_order': %s, 'descr': %s, }\n", shape, order,
                       descr);
}

TEST(npy_in_either_order) {
    const uint8_t columns[] = {0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6};
    for (int version = 1; version <= 3; version++) {
        assert_ok(parse_npy(version, header_of("'>i2'", "True", "2L, 3L"), columns, 12));
        assert_string_equal(phrase_shape(array.rank, array.shape).text, "[2, 3]");
        for (size_t i = 0; i < 6; i++) assert_close(stored_at(&array, i), (double)i + 1, 0);
    }
    assert_ok(parse_npy(1, header_of("'|i1'", "False", "1,"), "\x9c", 1));
    assert_close(stored_at(&array, 0), -100, 0);
}

TEST(npy_refusals) {
    assert_refused(parse_npy(1, header_of("'|O'", "False", "2,"), "", 0), "Python objects");
    assert_refused(parse_npy(1, header_of("'<U3'", "False", "2,"), "", 0), "<U3");
    assert_refused(parse_npy(1, header_of("[('a', '<i4')]", "False", "2,"), "", 0), "plain dtype");
    assert_refused(parse_npy(1, header_of("'<i4'", "False", "2,"), "1234", 4), "truncated");
    assert_refused(parse_npy(1, header_of("'<i4'", "False", "99999999999999999999, 4"), "", 0),
                   "does not match");
    assert_refused(parse_npy(1, header_of("'<i4'", "Maybe", "1,"), "1234", 4), "damaged");
    assert_refused(parse_npy(4, "{}", "", 0), "version 4");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(safetensors_headers_are_checked),
        cmocka_unit_test(narrow_floats_are_exact),
        cmocka_unit_test(random_tensors_read_back_in_any_order),
        cmocka_unit_test(npy_in_either_order),
        cmocka_unit_test(npy_refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
