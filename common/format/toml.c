/* The structure of a TOML document: keys, tables and arrays. */
#include "common/format/toml.h"

#include <string.h>

#include "common/format/toml_scalar.h"

/* How a table or an array came to be decides what may be added to it. */
enum {
    CLOSED,   /* written out in braces or brackets, or a scalar */
    IMPLIED,  /* on the way to a [header]: it may still get a header of its own */
    DECLARED, /* by a [header] */
    DOTTED,   /* by a dotted key */
    REPEATED, /* an array of [[headers]] */
};

/* The end of a dotted key: the table that holds its last part, and what is there already. */
typedef struct {
    Value *table, *existing;
    Value name;
    const char *start; /* of the whole key */
    int depth;
} Place;

static bool scan_value(Scanner *s, int depth, Value *value);

static bool skip_comment(Scanner *s) {
    toml_skip_spaces(s);
    if (!scan_take(s, "#")) return true;
    while (!toml_is_control(scan_peek(s))) s->at++;
    if (s->at == s->end || scan_sees(s, "\n") || scan_sees(s, "\r\n")) return true;
    return scan_expected(s, "the comment to go on without control characters");
}

static bool skip_blank_lines(Scanner *s) {
    do {
        if (!skip_comment(s)) return false;
    } while (toml_take_newline(s));
    return true;
}

static bool sees_foreign_comment(const Scanner *s) {
    return scan_sees(s, "//") || scan_sees(s, "/*") || scan_sees(s, ";") || scan_sees(s, "%");
}

static bool scan_key_part(Scanner *s, Value *name) {
    toml_skip_spaces(s);
    if (scan_peek(s) == '"' || scan_peek(s) == '\'') return toml_scan_string(s, false, name);
    while (toml_is_bare(scan_peek(s))) text_putc(&s->buffer, *s->at++);
    if (s->buffer.size > 0) return scan_keep_string(s, name);
    if (sees_foreign_comment(s)) return scan_fail(s, "comments start with #");
    return scan_expected(s, "a key");
}

static Value *add_member(Scanner *s, const Place *place, ValueType type, int origin) {
    Value *member = scan_new_value(s, type);
    if (!member) return NULL;
    member->key = place->name.string;
    member->key_size = place->name.count;
    member->origin = origin;
    value_put(s->arena, place->table, member);
    return arena_ok(s->arena, s->err) ? member : NULL;
}

static bool already_defined(Scanner *s, const Place *place) {
    const Value *old = place->existing;
    s->at = place->start;
    Phrase key = phrase_excerpt(old->key, old->key_size);
    if (!old->line) return scan_fail(s, "%s is given twice", key.text);
    return scan_fail(s, "%s was already defined on line %d, as %s; keep one definition", key.text,
                     old->line, value_type_name(old->type));
}

/* Steps into the table that a part before a dot names, making it if need be. */
static bool descend(Scanner *s, Place *place, bool in_header) {
    Value *next = place->existing;
    if (!next) next = add_member(s, place, VALUE_TABLE, IMPLIED);
    if (!next) return false;
    if (!in_header && next->origin == IMPLIED) next->origin = DOTTED;
    bool open = in_header ? next->origin != CLOSED : next->origin == DOTTED;
    if (place->existing && !open) return already_defined(s, place);
    place->table = next->origin == REPEATED ? next->items[next->count - 1] : next;
    return true;
}

static bool scan_key(Scanner *s, Place *place, bool in_header) {
    place->start = s->at;
    for (;;) {
        if (!scan_check_depth(s, ++place->depth) || !scan_key_part(s, &place->name)) return false;
        place->existing = value_find(place->table, place->name.string, place->name.count);
        toml_skip_spaces(s);
        if (!scan_take(s, ".")) return true;
        if (!descend(s, place, in_header)) return false;
    }
}

static bool no_equals_sign(Scanner *s, const Place *place) {
    if (scan_sees(s, ":") || strcmp(place->name.string, "---") == 0)
        return scan_fail(s, "this looks like YAML or JSON; write key = value, with a [header] "
                            "above each group of keys");
    return scan_expected(s, "= after the key");
}

static bool scan_pair(Scanner *s, Value *table, int depth) {
    Place place = {.table = table, .depth = depth};
    if (!scan_key(s, &place, false)) return false;
    if (!scan_take(s, "=")) return no_equals_sign(s, &place);
    if (place.existing) return already_defined(s, &place);
    toml_skip_spaces(s);
    Value *member = add_member(s, &place, VALUE_NULL, CLOSED);
    return member && scan_value(s, place.depth, member);
}

static bool scan_item(Scanner *s, Value *array, int depth) {
    Value *item = scan_new_value(s, VALUE_NULL);
    value_append(s->arena, array, item);
    return item && scan_check_depth(s, depth + 1) && scan_value(s, depth + 1, item);
}

/* An array or an inline table, after its opening bracket. */
static bool scan_list(Scanner *s, ValueType type, int depth, Value *list) {
    bool is_table = type == VALUE_TABLE;
    const char *closing = is_table ? "}" : "]";
    list->type = type;
    for (bool more = true;; more = scan_take(s, ",")) {
        if (!skip_blank_lines(s)) return false;
        if (scan_take(s, closing)) return true;
        if (!more) return scan_expected(s, is_table ? "a comma or }" : "a comma or ]");
        if (!(is_table ? scan_pair(s, list, depth) : scan_item(s, list, depth))) return false;
        if (!skip_blank_lines(s)) return false;
    }
}

static bool scan_value(Scanner *s, int depth, Value *value) {
    if (scan_peek(s) == '"' || scan_peek(s) == '\'') return toml_scan_string(s, true, value);
    if (scan_take(s, "[")) return scan_list(s, VALUE_ARRAY, depth, value);
    if (scan_take(s, "{")) return scan_list(s, VALUE_TABLE, depth, value);
    return toml_scan_word(s, value);
}

/* After the first bracket. Leaves in place->table the table that the next keys go into. */
static bool scan_header(Scanner *s, Place *place) {
    bool repeated = scan_take(s, "[");
    if (!scan_key(s, place, true)) return false;
    if (!scan_take(s, repeated ? "]]" : "]"))
        return scan_expected(s, repeated ? "]] after the name" : "] after the name");
    Value *member = place->existing;
    if (member && member->origin != (repeated ? REPEATED : IMPLIED))
        return already_defined(s, place);
    if (!member) member = add_member(s, place, repeated ? VALUE_ARRAY : VALUE_TABLE, REPEATED);
    if (!member) return false;
    place->table = repeated ? scan_new_value(s, VALUE_TABLE) : member;
    if (!place->table) return false;
    place->table->origin = DECLARED;
    place->table->line = scan_line(s);
    if (repeated) value_append(s->arena, member, place->table);
    return arena_ok(s->arena, s->err);
}

/* Says why something follows a complete value or header. */
static bool trailing_text(Scanner *s) {
    bool after_digit = s->at > s->start && is_digit(s->at[-1]);
    if (after_digit && scan_sees(s, ",") && is_digit(scan_ahead(s, 1)))
        return scan_fail(s, "a comma in a number; write a decimal point (0.001), no thousands "
                            "separator (10000), and a list in brackets ([1, 2])");
    if (scan_sees(s, ","))
        return scan_fail(s, "a comma after the value; remove it, or put a list in brackets");
    if (is_digit(scan_peek(s)))
        return scan_fail(s, "digits after the value; write a number without spaces (10000), and a "
                            "list in brackets ([1, 2])");
    if (after_digit && scan_sees(s, "%"))
        return scan_fail(s, "a percentage is not a number; write a fraction, as in 0.1");
    if (sees_foreign_comment(s)) return scan_fail(s, "comments start with #");
    return scan_expected(s, "the end of the line");
}

static bool scan_document(Scanner *s, Value *root) {
    Place section = {.table = root};
    while (skip_blank_lines(s)) {
        if (s->at == s->end) return arena_ok(s->arena, s->err);
        if (scan_sees(s, "{") && root->count == 0)
            return scan_fail(s, "this looks like JSON; write key = value, with a [header] above "
                                "each group of keys");
        bool is_header = scan_take(s, "[");
        if (is_header) section = (Place){.table = root};
        bool ok = is_header ? scan_header(s, &section) : scan_pair(s, section.table, section.depth);
        if (!ok || !skip_comment(s)) return false;
        if (s->at < s->end && !toml_take_newline(s)) return trailing_text(s);
    }
    return false;
}

Value *toml_parse(Arena *arena, const char *name, Bytes text, Error *err) {
    Scanner s = {.arena = arena, .err = err, .name = name, .format = "TOML", .line = 1};
    if (text.size > MAX_TOML_BYTES) {
        error_set(err, STATUS_BAD_INPUT, "%s: the text is larger than the limit of %s", name,
                  phrase_bytes(MAX_TOML_BYTES).text);
        return NULL;
    }
    Value *root = scan_begin(&s, text) ? scan_new_value(&s, VALUE_TABLE) : NULL;
    return root && scan_document(&s, root) ? root : NULL;
}

Value *toml_read(Arena *arena, const char *path, Error *err) {
    Bytes text;
    if (!file_read(arena, path, MAX_TOML_BYTES, &text, err)) return NULL;
    return toml_parse(arena, path, text, err);
}

Value *toml_parse_value(Arena *arena, const char *text, Error *err) {
    Scanner s = {.arena = arena, .err = err};
    if (!scan_begin(&s, bytes_of(text))) return NULL;
    toml_skip_spaces(&s);
    Value *value = scan_new_value(&s, VALUE_NULL);
    if (!value || !scan_value(&s, 0, value)) return NULL;
    toml_skip_spaces(&s);
    return (s.at == s.end || trailing_text(&s)) && arena_ok(arena, err) ? value : NULL;
}
