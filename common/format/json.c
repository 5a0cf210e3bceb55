#include "common/format/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/format/scanner.h"

typedef struct {
    Scanner s;
    size_t n_values;
    bool takes_nan;
} Reader;

static Value *read_value(Reader *reader, int depth);

static void skip_blanks(Scanner *s) {
    for (char c; (c = scan_peek(s)) == ' ' || c == '\t' || c == '\n' || c == '\r';) s->at++;
}

/* After \u. A character past U+FFFF comes as two surrogates. */
static bool take_code(Scanner *s, uint32_t *code) {
    uint32_t low;
    if (!scan_hex(s, 4, code)) return false;
    if (*code >> 10 == 0xd800 >> 10 && scan_take(s, "\\u") && scan_hex(s, 4, &low) &&
        low >> 10 == 0xdc00 >> 10)
        *code = 0x10000 + ((*code & 0x3ff) << 10 | (low & 0x3ff));
    return utf8_can_encode(*code);
}

/* After the backslash. */
static bool scan_escape(Scanner *s) {
    static const char letters[] = "btnfr\"\\/", meanings[] = "\b\t\n\f\r\"\\/";
    const char *letter = scan_peek(s) ? strchr(letters, scan_peek(s)) : NULL;
    uint32_t code;
    if (letter) {
        code = (uint32_t)meanings[letter - letters];
        s->at++;
    } else if (!scan_take(s, "u") || !take_code(s, &code)) {
        return scan_fail(s, "this backslash starts no valid escape");
    }
    utf8_append(&s->buffer, code);
    return true;
}

/* After the opening quote. */
static bool scan_string(Scanner *s, Value *value) {
    for (;;) {
        const char *plain = s->at;
        for (char c; (unsigned char)(c = scan_peek(s)) >= 0x20 && c != '"' && c != '\\';) s->at++;
        text_append(&s->buffer, plain, (size_t)(s->at - plain));
        if (scan_take(s, "\"")) break;
        if (!scan_take(s, "\\")) return scan_expected(s, "a closing quote");
        if (!scan_escape(s)) return false;
    }
    value->type = VALUE_STRING;
    return scan_keep_string(s, value);
}

static bool take_digits(Scanner *s) {
    const char *first = s->at;
    while (is_digit(scan_peek(s))) s->at++;
    return s->at > first || scan_expected(s, "a digit");
}

static bool scan_number(Scanner *s, Value *value) {
    const char *first = s->at;
    scan_take(s, "-");
    if (!scan_take(s, "0") && !take_digits(s)) return false;
    const char *whole_end = s->at;
    if (scan_take(s, ".") && !take_digits(s)) return false;
    if (scan_take(s, "e") || scan_take(s, "E")) {
        if (!scan_take(s, "+")) scan_take(s, "-");
        if (!take_digits(s)) return false;
    }
    text_append(&s->buffer, first, (size_t)(s->at - first));
    errno = 0;
    if (s->at == whole_end) value->integer = strtoll(text_string(&s->buffer), NULL, 10);
    bool whole = s->at == whole_end && errno == 0;
    value->type = whole ? VALUE_INTEGER : VALUE_FLOAT;
    value->number = whole ? (double)value->integer : strtod(text_string(&s->buffer), NULL);
    s->buffer.size = 0;
    return true;
}

static bool scan_member(Reader *reader, int depth, Value *object) {
    Scanner *s = &reader->s;
    Value key;
    skip_blanks(s);
    const char *start = s->at;
    if (!scan_take(s, "\"")) return scan_expected(s, "a key in double quotes");
    if (!scan_string(s, &key)) return false;
    if (value_find(object, key.string, key.count)) {
        s->at = start;
        return scan_fail(s, "%s is given twice", phrase_excerpt(key.string, key.count).text);
    }
    skip_blanks(s);
    if (!scan_take(s, ":")) return scan_expected(s, "a colon");
    Value *member = read_value(reader, depth);
    if (!member) return false;
    member->key = key.string;
    member->key_size = key.count;
    value_put(s->arena, object, member);
    return true;
}

static bool scan_item(Reader *reader, int depth, Value *array) {
    Value *item = read_value(reader, depth);
    value_append(reader->s.arena, array, item);
    return item != NULL;
}

/* An array or an object, after its opening bracket. */
static bool scan_list(Reader *reader, ValueType type, int depth, Value *list) {
    Scanner *s = &reader->s;
    bool is_object = type == VALUE_TABLE;
    const char *closing = is_object ? "}" : "]";
    list->type = type;
    if (!scan_check_depth(s, depth)) return false;
    skip_blanks(s);
    if (scan_take(s, closing)) return true;
    do {
        skip_blanks(s);
        if (scan_sees(s, closing)) return scan_fail(s, "remove the comma before this %s", closing);
        if (!(is_object ? scan_member : scan_item)(reader, depth, list)) return false;
        skip_blanks(s);
    } while (scan_take(s, ","));
    return scan_take(s, closing) || scan_expected(s, is_object ? "a comma or }" : "a comma or ]");
}

static bool scan_value(Reader *reader, int depth, Value *value) {
    Scanner *s = &reader->s;
    if (++reader->n_values > MAX_JSON_VALUES)
        return scan_fail(s, "more than the limit of %d values", MAX_JSON_VALUES);
    if (is_digit(scan_peek(s)) || scan_peek(s) == '-') return scan_number(s, value);
    if (scan_take(s, "\"")) return scan_string(s, value);
    if (scan_take(s, "[")) return scan_list(reader, VALUE_ARRAY, depth + 1, value);
    if (scan_take(s, "{")) return scan_list(reader, VALUE_TABLE, depth + 1, value);
    if (scan_take(s, "null") || (reader->takes_nan && scan_take(s, "NaN"))) return true;
    value->type = VALUE_BOOL;
    value->boolean = scan_take(s, "true");
    if (value->boolean || scan_take(s, "false")) return true;
    if (scan_sees(s, "'")) return scan_fail(s, "strings take double quotes");
    return scan_expected(s, "a value");
}

static Value *read_value(Reader *reader, int depth) {
    skip_blanks(&reader->s);
    Value *value = scan_new_value(&reader->s, VALUE_NULL);
    return value && scan_value(reader, depth, value) ? value : NULL;
}

static Value *parse(Arena *arena, const char *name, int line, bool takes_nan, Bytes text,
                    Error *err) {
    Reader reader = {
        .s = {.arena = arena, .err = err, .name = name, .format = "JSON", .line = line},
        .takes_nan = takes_nan};
    Scanner *s = &reader.s;
    Value *value = scan_begin(s, text) ? read_value(&reader, 0) : NULL;
    if (!value) return NULL;
    skip_blanks(s);
    bool ok = s->at == s->end || scan_expected(s, "nothing after the value");
    return ok && arena_ok(arena, err) ? value : NULL;
}

Value *json_parse(Arena *arena, const char *name, Bytes text, Error *err) {
    return parse(arena, name, 1, false, text, err);
}

Value *json_parse_line(Arena *arena, const char *name, int line, Bytes text, Error *err) {
    return parse(arena, name, line, true, text, err);
}
