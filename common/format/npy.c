#include "common/format/npy.h"

#include <string.h>

#include "common/format/scanner.h"

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof MAGIC - 1, ALIGNMENT = 64 };

static const char *const CODES[N_DTYPES] = {
    [DTYPE_BOOL] = "b1", [DTYPE_U8] = "u1",  [DTYPE_I8] = "i1",  [DTYPE_U16] = "u2",
    [DTYPE_I16] = "i2",  [DTYPE_U32] = "u4", [DTYPE_I32] = "i4", [DTYPE_U64] = "u8",
    [DTYPE_I64] = "i8",  [DTYPE_F16] = "f2", [DTYPE_F32] = "f4", [DTYPE_F64] = "f8",
};

Dtype dtype_from_numpy(const char *code, size_t size) {
    Dtype dtype = 0;
    while (dtype < N_DTYPES && !(size == 2 && CODES[dtype] && memcmp(code, CODES[dtype], 2) == 0))
        dtype++;
    return dtype;
}

bool npy_recognise(Bytes bytes) {
    return bytes.size >= MAGIC_SIZE && memcmp(bytes.data, MAGIC, MAGIC_SIZE) == 0;
}

static bool take_word(Scanner *s, const char *word) {
    while (scan_take(s, " ")) continue;
    return scan_take(s, word);
}

static bool take_quote(Scanner *s) {
    return take_word(s, "'") || take_word(s, "\"");
}

/* Puts the cursor after the key's colon. The three keys may come in any order. */
static bool find_key(Scanner *s, const char *key) {
    for (s->at = s->start; s->at < s->end; s->at++)
        if (scan_sees(s, key)) return scan_take(s, key) && take_quote(s) && take_word(s, ":");
    return false;
}

static bool take_shape(Scanner *s, StoredTensor *tensor) {
    if (!take_word(s, "(")) return false;
    while (!take_word(s, ")")) {
        if (tensor->rank == MAX_STORED_RANK || !is_digit(scan_peek(s))) return false;
        size_t *size = &tensor->shape[tensor->rank++];
        while (is_digit(scan_peek(s)))
            *size = size_add(size_mul(*size, 10), (size_t)(*s->at++ - '0'));
        scan_take(s, "L"); /* from Python 2 */
        if (!take_word(s, ",")) return take_word(s, ")");
    }
    return true;
}

static bool read_dtype(Scanner *s, Dtype *dtype, bool *big_endian, Error *err) {
    if (!find_key(s, "descr") || !take_quote(s))
        return bad_input(err, "the array has no plain dtype; save an array of integers");
    const char *descr = s->at;
    *big_endian = scan_take(s, ">");
    if (!scan_take(s, "<") && !scan_take(s, "|")) scan_take(s, "=");
    if (scan_sees(s, "O"))
        return bad_input(err, "the array holds Python objects, perhaps rows of different lengths; "
                              "pad the rows with -100, or save them as text or JSON Lines");
    const char *code = s->at;
    while (s->at < s->end && *s->at != '\'' && *s->at != '"') s->at++;
    *dtype = dtype_from_numpy(code, (size_t)(s->at - code));
    if (*dtype != N_DTYPES) return true;
    return bad_input(err, "the dtype %s is not supported; save an array of integers",
                     phrase_excerpt(descr, (size_t)(s->at - descr)).text);
}

bool npy_parse(Arena *arena, Bytes bytes, StoredTensor *tensor, Error *err) {
    return npy_parse_matrix(arena, bytes, tensor, NULL, err);
}

bool npy_parse_matrix(Arena *arena, Bytes bytes, StoredTensor *tensor, bool *by_columns,
                      Error *err) {
    if (!npy_recognise(bytes) || bytes.size < MAGIC_SIZE + 6)
        return bad_input(err, "this is not a whole npy file");
    int version = (unsigned char)bytes.data[MAGIC_SIZE];
    if (version < 1 || version > 3) return bad_input(err, "npy version %d is unknown", version);
    size_t width = version == 1 ? 2 : 4, start = MAGIC_SIZE + 2 + width;
    size_t end = start + (size_t)little_endian(bytes.data + MAGIC_SIZE + 2, width);
    if (end > bytes.size) return bad_input(err, "the file is truncated within its header");

    Scanner s = {.start = bytes.data + start, .end = bytes.data + end};
    *tensor = (StoredTensor){.name = "", .data = s.end};
    bool big_endian, fortran = false;
    if (!read_dtype(&s, &tensor->dtype, &big_endian, err)) return false;
    if (!find_key(&s, "shape") || !take_shape(&s, tensor) || !find_key(&s, "fortran_order") ||
        !((fortran = take_word(&s, "True")) || take_word(&s, "False")))
        return bad_input(err, "the npy header is damaged: it lacks a shape or an order");
    if (stored_bytes(tensor) != bytes.size - end)
        return bad_input(err, "the file is %s: its shape %s does not match its %zu bytes of data",
                         stored_bytes(tensor) > bytes.size - end ? "truncated" : "damaged",
                         phrase_shape(tensor->rank, tensor->shape).text, bytes.size - end);
    if (by_columns) *by_columns = fortran && tensor->rank == 2 && !big_endian;
    if (by_columns && *by_columns) return true;
    size_t strides[MAX_STORED_RANK] = {0}, stride = 1;
    for (int i = 0; i < tensor->rank; i++) {
        int axis = fortran ? i : tensor->rank - 1 - i;
        strides[axis] = stride;
        stride *= tensor->shape[axis];
    }
    return stored_gather(arena, tensor, strides, big_endian, err);
}

bool npy_write(const char *path, const StoredTensor *tensor, Error *err) {
    Arena scratch = {0};
    Text header = text_new(&scratch);
    text_printf(&header, "{'descr': '<%s', 'fortran_order': False, 'shape': (",
                CODES[tensor->dtype]);
    for (int axis = 0; axis < tensor->rank; axis++)
        text_printf(&header, "%zu, ", tensor->shape[axis]);
    text_puts(&header, ")}");
    size_t padding = ALIGNMENT - (MAGIC_SIZE + 4 + header.size) % ALIGNMENT;
    text_printf(&header, "%*s", (int)padding, "\n");
    const uint8_t version_and_size[] = {1, 0, (uint8_t)header.size, (uint8_t)(header.size >> 8)};
    Writer writer;
    bool ok = writer_open(&scratch, path, &writer, err);
    if (ok) {
        writer_put(&writer, MAGIC, MAGIC_SIZE);
        writer_put(&writer, version_and_size, sizeof version_and_size);
        writer_put(&writer, header.data, header.size);
        writer_put(&writer, tensor->data, stored_bytes(tensor));
        ok = writer_commit(&writer, err);
    }
    arena_free(&scratch);
    return ok;
}
