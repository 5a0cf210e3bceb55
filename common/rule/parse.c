/* Precedence climbing, which emits each step as soon as its operands are read. A function that
 * succeeds leaves the cursor past any blanks, and one that fails leaves it at the fault. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/words.h"
#include "common/rule/program.h"
#include "common/rule/quote.h"

typedef struct {
    Scanner scanner; /* its arena is scratch */
    Rule *rule;
    const char *const *token_names;
    int d_vocab;
    int nesting;
    Text with_ids;
    const char *copied; /* with_ids holds the text before this */
} Parser;

/* Python's levels of precedence, loosest first. */
typedef enum { OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN } Level;

typedef struct {
    const char *text;
    Level level;
    RuleOp op;
} Operator;

static const Operator PREFIXES[] = {
    {"not", NOT, OP_NOT}, {"-", SIGN, OP_NEGATE}, {"+", SIGN, OP_PLUS}, {0}};

static const Operator INFIXES[] = {
    {"or", OR, OP_OR},
    {"and", AND, OP_AND},
    {"==", COMPARISON, OP_EQUAL},
    {"!=", COMPARISON, OP_UNEQUAL},
    {"<=", COMPARISON, OP_AT_MOST},
    {">=", COMPARISON, OP_AT_LEAST},
    {"<", COMPARISON, OP_LESS},
    {">", COMPARISON, OP_GREATER},
    {"+", SUM, OP_ADD},
    {"-", SUM, OP_SUBTRACT},
    {"*", PRODUCT, OP_MULTIPLY},
    {"%", PRODUCT, OP_MODULO},
    {0},
};

/* `form` is what follows the name, with a letter for each argument. */
static const struct {
    const char *name, *form;
    RuleOp op;
} NAMES[] = {
    {"d", "", OP_DESTINATION}, {"s", "", OP_SOURCE},      {"tok", "[s]", OP_TOKEN},
    {"abs", "(a)", OP_ABS},    {"min", "(a, b)", OP_MIN}, {"max", "(a, b)", OP_MAX},
};

/* Habits from other languages and from papers. */
static const struct {
    const char *text, *advice;
} SLIPS[] = {
    {"=<", "write <="},
    {"=>", "write >="},
    {"<>", "write !="},
    {"=", "write == to compare"},
    {"&&", "write and"},
    {"&", "write and"},
    {"||", "write or"},
    {"|", "write or, or abs(a) for |a|"},
    {"!", "write not"},
    {"/", "multiply instead, as in 0.5*s"},
    {"**", "multiply instead, as in s*s"},
    {"^", "multiply instead, as in s*s"},
    {"\u00d7", "write *"},
    {"\u00b7", "write *"},
    {"\u2264", "write <="},
    {"\u2265", "write >="},
    {"\u2260", "write !="},
};

static const char BLANKS[] = " \t\r\n", DIGITS[] = "0123456789";

static bool parse_level(Parser *p, Level level);

/* The length of the run of letters, digits and underscores at `at`. */
static size_t word_length(const char *at) {
    return strspn(at, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
}

/* Whether the text goes on with `text`, and not with a longer word that starts so. */
static bool sees(const Scanner *s, const char *text) {
    return scan_sees(s, text) && (!word_length(text) || word_length(s->at) == strlen(text));
}

static void advance(Scanner *s, size_t length) {
    s->at += length;
    s->at += strspn(s->at, BLANKS);
}

static const Operator *operator_at(const Scanner *s, const Operator *table) {
    if (scan_sees(s, "**") || scan_sees(s, "<>")) return NULL; /* slips, though they start well */
    while (table->text && !sees(s, table->text)) table++;
    return table->text ? table : NULL;
}

/* There is always room: each step has at least one byte of the text to itself. */
static bool emit(Parser *p, RuleOp op, double number) {
    p->rule->steps[p->rule->n_steps++] = (RuleStep){op, number};
    return true;
}

static bool expected(Scanner *s, const char *what) {
    const Operator *infix = operator_at(s, INFIXES);
    for (size_t i = 0; !infix && i < COUNT_OF(SLIPS); i++)
        if (scan_sees(s, SLIPS[i].text))
            return scan_fail(s, "rules have no %s; %s", SLIPS[i].text, SLIPS[i].advice);
    size_t length = infix ? strlen(infix->text) : word_length(s->at);
    if (length == 0) return scan_expected(s, what);
    return scan_fail(s, "expected %s, but found '%s'", what, phrase_excerpt(s->at, length).text);
}

static bool parse_number(Parser *p) {
    Scanner *s = &p->scanner;
    char *end;
    double number = strtod(s->at, &end);
    size_t length = (size_t)(end - s->at);
    size_t stuck_on = strspn(end, ".");
    stuck_on += word_length(end + stuck_on);
    bool hexadecimal = strspn(s->at, "0123456789.eE+-") < length;
    if (stuck_on || hexadecimal)
        return scan_fail(s, "%s is not a number; write one as 3, 0.5 or 1e-3, and a product as 2*s",
                         phrase_excerpt(s->at, length + stuck_on).text);
    if (*s->at == '0' && number != 0 && strspn(s->at, DIGITS) == length)
        return scan_fail(s, "a whole number may not start with 0");
    if (!isfinite(number)) return scan_fail(s, "this number is too large");
    advance(s, length);
    return emit(p, OP_NUMBER, number);
}

/* The id of the token with that name, or -1. */
static int find_token(const Parser *p, const char *name) {
    for (int id = 0; p->token_names && id < p->d_vocab; id++)
        if (strcmp(p->token_names[id], name) == 0) return id;
    return -1;
}

/* A name as it would be typed, cut short for a message. */
static Phrase quoted(Arena *arena, const char *name) {
    Text text = text_new(arena);
    rule_quote(&text, name);
    return phrase_excerpt(text_string(&text), text.size);
}

static bool unknown_token(Parser *p, const char *name) {
    Scanner *s = &p->scanner;
    if (!p->token_names) return scan_fail(s, "these tokens have no names; write an id instead");
    Nearest nearest = {.word = name};
    for (int id = 0; id < p->d_vocab; id++) nearest_offer(&nearest, p->token_names[id]);
    Phrase typed = quoted(s->arena, name);
    if (!nearest.best) return scan_fail(s, "no token is named %s", typed.text);
    return scan_fail(s, "no token is named %s; did you mean %s?", typed.text,
                     quoted(s->arena, nearest.best).text);
}

/* Brings with_ids up to `end`. Python would end the expression at a line break. */
static void copy_up_to(Parser *p, const char *end) {
    for (; p->copied < end; p->copied++)
        text_append(&p->with_ids, strchr(BLANKS, *p->copied) ? " " : p->copied, 1);
}

static bool parse_token_name(Parser *p) {
    Scanner *s = &p->scanner;
    const char *opening = s->at;
    if (!rule_unquote(s)) return false;
    int id = find_token(p, text_string(&s->buffer));
    if (id < 0) {
        s->at = opening;
        return unknown_token(p, text_string(&s->buffer));
    }
    /* Unlike a quote, a digit would run into a word beside it: not'a'or'b'. */
    bool word_before = opening > s->start && word_length(opening - 1);
    copy_up_to(p, opening);
    text_printf(&p->with_ids, "%s%d%s", word_before ? " " : "", id, word_length(s->at) ? " " : "");
    p->copied = s->at;
    advance(s, 0);
    return emit(p, OP_NUMBER, id);
}

static bool unknown_name(Parser *p) {
    Scanner *s = &p->scanner;
    Phrase word = phrase_excerpt(s->at, word_length(s->at));
    if (find_token(p, word.text) >= 0)
        return scan_fail(s, "a token's name needs quotes: '%s'", word.text);
    /* Any one letter is as near to d as to s, so those two are left to the list. */
    Nearest nearest = {.word = word.text};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (*NAMES[i].form) nearest_offer(&nearest, NAMES[i].name);
    if (starts_with(word.text, "tok")) nearest.best = "tok";
    return scan_fail(s, "unknown name %s (a rule knows d, s, tok, abs, min and max)%s", word.text,
                     nearest_hint(&nearest).text);
}

/* Steps over a bracket, comma or prefix of that length, and reads what it governs. */
static bool parse_nested(Parser *p, size_t length, Level level) {
    if (p->nesting == MAX_RULE_NESTING)
        return scan_fail(&p->scanner, "nested more than %d levels deep", MAX_RULE_NESTING);
    advance(&p->scanner, length);
    p->nesting++;
    bool ok = parse_level(p, level);
    p->nesting--;
    return ok;
}

static bool misused(Scanner *s, const char *name, const char *form) {
    return scan_fail(s, "%s is written %s%s", name, name, form);
}

/* Reads brackets with as many arguments as `form` shows. `name` is NULL for plain brackets. */
static bool parse_brackets(Parser *p, const char *name, const char *form) {
    Scanner *s = &p->scanner;
    const char *opening = s->at, *closing = form + strlen(form) - 1;
    if (name && scan_peek(s) != *form) return misused(s, name, form);
    if (!parse_nested(p, 1, OR)) return false;
    bool lacks_argument = strchr(form, ',') != NULL;
    if (lacks_argument && scan_sees(s, ",")) {
        if (!parse_nested(p, 1, OR)) return false;
        lacks_argument = false;
    }
    if (scan_peek(s) == '\0') {
        s->at = opening;
        return scan_fail(s, "this %c is never closed", *opening);
    }
    bool closed = scan_sees(s, closing);
    if (name && (closed ? lacks_argument : scan_sees(s, ","))) return misused(s, name, form);
    if (!closed)
        return expected(
            s, arena_format(s->arena, "an operator or '%s'", lacks_argument ? "," : closing));
    advance(s, 1);
    return true;
}

static bool parse_value(Parser *p) {
    Scanner *s = &p->scanner;
    char c = scan_peek(s);
    if (is_digit(c) || (c == '.' && is_digit(scan_ahead(s, 1)))) return parse_number(p);
    if (c == '\'' || c == '"') return parse_token_name(p);
    if (c == '(') return parse_brackets(p, NULL, "(a)");
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (!sees(s, NAMES[i].name)) continue;
        advance(s, strlen(NAMES[i].name));
        if (*NAMES[i].form && !parse_brackets(p, NAMES[i].name, NAMES[i].form)) return false;
        return emit(p, NAMES[i].op, 0);
    }
    if (word_length(s->at) && !operator_at(s, INFIXES)) return unknown_name(p);
    return expected(s, "a value");
}

static bool parse_operand(Parser *p, Level level) {
    const Operator *prefix = operator_at(&p->scanner, PREFIXES);
    if (!prefix) return parse_value(p);
    if (prefix->level < level) return scan_fail(&p->scanner, "here, not needs brackets: (not a)");
    return parse_nested(p, strlen(prefix->text), prefix->level) && emit(p, prefix->op, 0);
}

/* Reads an expression whose operators, outside brackets, are all of `level` or tighter. */
static bool parse_level(Parser *p, Level level) {
    Scanner *s = &p->scanner;
    if (!parse_operand(p, level)) return false;
    for (bool compared = false;;) {
        const Operator *infix = operator_at(s, INFIXES);
        if (!infix || infix->level < level) return true;
        if (compared && infix->level == COMPARISON)
            return scan_fail(s, "comparisons do not chain; write a < b and b < c");
        compared = infix->level == COMPARISON;
        advance(s, strlen(infix->text));
        if (!parse_level(p, infix->level + 1)) return false;
        emit(p, infix->op, 0);
    }
}

static bool parse_whole(Parser *p, Bytes text) {
    Scanner *s = &p->scanner;
    if (!scan_begin(s, text)) return false;
    if (text.size > MAX_RULE_BYTES) {
        s->at = text.data + MAX_RULE_BYTES;
        return scan_fail(s, "the rule is longer than %d bytes", MAX_RULE_BYTES);
    }
    advance(s, 0);
    p->copied = s->at;
    if (s->at == s->end)
        return scan_fail(
            s, "the rule is empty; write one such as s == d - 1, or 0 for even attention");
    if (!parse_level(p, OR)) return false;
    if (scan_sees(s, ")") || scan_sees(s, "]"))
        return scan_fail(s, "this %c closes nothing", *s->at);
    if (s->at < s->end) return expected(s, "an operator");
    const char *end = s->end;
    while (strchr(BLANKS, end[-1])) end--;
    copy_up_to(p, end);
    return arena_ok(s->arena, s->err);
}

static size_t column_of(const Scanner *s) {
    size_t column = 1;
    for (const char *c = s->start; c < s->at; c++) column += (*c & 0xc0) != 0x80;
    return column;
}

const Rule *rule_parse(Arena *arena, const char *text, const char *const *token_names, int d_vocab,
                       Error *err) {
    Rule *rule = arena_new(arena, Rule, 1);
    RuleStep *steps = arena_new(arena, RuleStep, strnlen(text, MAX_RULE_BYTES));
    if (!arena_ok(arena, err)) return NULL;
    rule->steps = steps;
    Arena scratch = {0};
    Parser p = {.scanner = {.arena = &scratch, .err = err},
                .rule = rule,
                .token_names = token_names,
                .d_vocab = d_vocab,
                .with_ids = text_new(&scratch)};
    bool ok = parse_whole(&p, bytes_of(text));
    if (ok)
        rule->with_ids = arena_copy(arena, p.with_ids.data, p.with_ids.size);
    else if (err->status == STATUS_BAD_INPUT)
        error_prepend(err, "column %zu: ", column_of(&p.scanner));
    arena_free(&scratch);
    return ok && arena_ok(arena, err) ? rule : NULL;
}

static bool has_step(const Rule *rule, RuleOp op) {
    for (int i = 0; i < rule->n_steps; i++)
        if (rule->steps[i].op == op) return true;
    return false;
}

bool rule_is_condition(const Rule *rule) {
    RuleOp outermost = rule->steps[rule->n_steps - 1].op;
    return outermost == OP_NOT || outermost >= OP_EQUAL;
}

bool rule_reads_tokens(const Rule *rule) {
    return has_step(rule, OP_TOKEN);
}

bool rule_reads_source(const Rule *rule) {
    return has_step(rule, OP_SOURCE);
}

const char *rule_with_ids(const Rule *rule) {
    return rule->with_ids;
}
