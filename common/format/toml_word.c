/* Values without quotes or brackets. The cursor is narrowed to one word, so each reader here has
 * only to say whether it used all of it. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/format/toml_scalar.h"

static bool take_two_digits(Scanner *s, int least, int most, int *number) {
    if (!is_digit(scan_peek(s)) || !is_digit(scan_ahead(s, 1))) return false;
    *number = 10 * (s->at[0] - '0') + (s->at[1] - '0');
    s->at += 2;
    return *number >= least && *number <= most;
}

static bool take_date(Scanner *s) {
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    int century, year, month, day;
    if (!take_two_digits(s, 0, 99, &century) || !take_two_digits(s, 0, 99, &year) ||
        !scan_take(s, "-") || !take_two_digits(s, 1, 12, &month) || !scan_take(s, "-"))
        return false;
    bool leap = (year ? year : century) % 4 == 0;
    return take_two_digits(s, 1, days[month - 1] + (month == 2 && leap), &day);
}

static bool take_hours_and_minutes(Scanner *s) {
    int unused;
    return take_two_digits(s, 0, 23, &unused) && scan_take(s, ":") &&
           take_two_digits(s, 0, 59, &unused);
}

static bool take_time(Scanner *s) {
    int seconds;
    if (!take_hours_and_minutes(s)) return false;
    if (!scan_take(s, ":")) return true;
    if (!take_two_digits(s, 0, 60, &seconds)) return false;
    if (!scan_take(s, ".")) return true;
    const char *fraction = s->at;
    while (is_digit(scan_peek(s))) s->at++;
    return s->at > fraction;
}

static bool take_datetime(Scanner *s) {
    if (scan_ahead(s, 2) == ':') return take_time(s);
    if (!take_date(s)) return false;
    if (!scan_take(s, "T") && !scan_take(s, "t") && !scan_take(s, " ")) return true;
    if (!take_time(s)) return false;
    if (scan_take(s, "+") || scan_take(s, "-")) return take_hours_and_minutes(s);
    if ((scan_peek(s) | 0x20) == 'z') s->at++;
    return true;
}

static bool looks_like_datetime(const Scanner *s) {
    size_t n = 0;
    while (is_digit(scan_ahead(s, n))) n++;
    return (n == 4 && scan_ahead(s, n) == '-') || (n == 2 && scan_ahead(s, n) == ':');
}

/* Copies digits to the buffer, without the single underscores that may stand between them. */
static bool take_digits(Scanner *s, int base) {
    do {
        if (digit_value(scan_peek(s)) >= base) return false;
        while (digit_value(scan_peek(s)) < base) text_putc(&s->buffer, *s->at++);
    } while (scan_take(s, "_"));
    return true;
}

static bool take_one_of(Scanner *s, char a, char b) {
    if (scan_peek(s) != a && scan_peek(s) != b) return false;
    text_putc(&s->buffer, *s->at++);
    return true;
}

/* Leaves in the buffer what strtoll or strtod can read. A `base` of 0 means a float. */
static bool take_number(Scanner *s, int *base) {
    *base = scan_take(s, "0x") ? 16 : scan_take(s, "0o") ? 8 : scan_take(s, "0b") ? 2 : 10;
    if (*base != 10) return take_digits(s, *base);
    take_one_of(s, '+', '-');
    if (scan_take(s, "inf") || scan_take(s, "nan")) {
        text_append(&s->buffer, s->at - 3, 3);
        *base = 0;
        return true;
    }
    if (!take_one_of(s, '0', '0') && !take_digits(s, 10)) return false;
    const char *whole_end = s->at;
    if (take_one_of(s, '.', '.') && !take_digits(s, 10)) return false;
    if (take_one_of(s, 'e', 'E')) {
        take_one_of(s, '+', '-');
        if (!take_digits(s, 10)) return false;
    }
    if (s->at > whole_end) *base = 0;
    return true;
}

/* False if the number does not fit. */
static bool convert_number(const char *digits, int base, Value *value) {
    errno = 0;
    value->type = base ? VALUE_INTEGER : VALUE_FLOAT;
    value->integer = base ? strtoll(digits, NULL, base) : 0;
    value->number = base ? (double)value->integer : strtod(digits, NULL);
    return errno != ERANGE || (!base && isfinite(value->number));
}

/* Says what the word was probably meant to be. */
static bool not_a_value(Scanner *s, size_t size) {
    Phrase excerpt = phrase_excerpt(s->at, size);
    const char *word = excerpt.text;
    if (size == 0 && scan_peek(s) == '(')
        return scan_fail(s, "a list takes square brackets, as in [0.9, 0.99]");
    if (size == 0 && (scan_peek(s) == '/' || scan_peek(s) == '~'))
        return scan_fail(s, "a path needs quotes, like any string");
    if (size == 0) return scan_expected(s, "a value");
    if (looks_like_datetime(s)) return scan_fail(s, "%s is not a valid date or time", word);
    bool yes = !strcasecmp(word, "true") || !strcasecmp(word, "yes") || !strcasecmp(word, "on");
    bool no = !strcasecmp(word, "false") || !strcasecmp(word, "no") || !strcasecmp(word, "off");
    if (yes || no)
        return scan_fail(s, "%s is not a boolean; write %s", word, yes ? "true" : "false");
    if (!strcasecmp(word, "none") || !strcasecmp(word, "null"))
        return scan_fail(s, "there is no %s; leave the key out, or write the string \"none\"",
                         word);
    if (is_digit(word[0]) && (scan_ahead(s, size) & 0x80)) { /* 1e-3 with a typographic dash */
        s->at += size;
        return scan_expected(s, "the rest of the number");
    }
    char *rest;
    double number = strtod(word, &rest);
    if (*rest == '\0' && isfinite(number)) {
        s->buffer.size = 0;
        text_double(&s->buffer, number);
        return scan_fail(s,
                         "%s is not how TOML writes a number (a digit on each side of the point, "
                         "no leading zeros); write %s",
                         word, text_string(&s->buffer));
    }
    if (is_digit(word[0]) || (rest > word && isfinite(number)))
        return scan_fail(s, "%s is not a number; write it as in 10000 or 1e-3, or quote a string",
                         word);
    return scan_fail(s, "a string needs quotes; write \"%s\"", word);
}

static size_t word_size(const Scanner *s) {
    for (size_t n = 0;; n++) {
        char c = scan_ahead(s, n);
        bool joins_date_and_time =
            c == ' ' && n == 10 && looks_like_datetime(s) && is_digit(scan_ahead(s, 11));
        bool in_path = c == '/' && n > 0 && scan_ahead(s, n + 1) != '/';
        if (!toml_is_bare(c) && c != '+' && c != '.' && c != ':' && !in_path &&
            !joins_date_and_time)
            return n;
    }
}

bool toml_scan_word(Scanner *s, Value *value) {
    const char *word = s->at, *end = s->end;
    size_t size = word_size(s);
    s->end = word + size;
    int base = 10;
    bool ok = true;
    if (scan_take(s, "true") || scan_take(s, "false")) {
        value->type = VALUE_BOOL;
        value->boolean = *word == 't';
    } else if (looks_like_datetime(s)) {
        value->type = VALUE_DATETIME;
        text_append(&s->buffer, word, size);
        ok = take_datetime(s) && scan_keep_string(s, value);
    } else {
        value->type = VALUE_INTEGER;
        ok = take_number(s, &base);
    }
    ok = ok && s->at == s->end;
    s->end = end;
    s->at = word;
    if (!ok) return not_a_value(s, size);
    if (value->type == VALUE_INTEGER && !convert_number(text_string(&s->buffer), base, value))
        return scan_fail(s, "%s is too large for 64 bits", phrase_excerpt(word, size).text);
    s->buffer.size = 0;
    s->at += size;
    return arena_ok(s->arena, s->err);
}
