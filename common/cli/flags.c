#include "common/cli/flags.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/base/version.h"
#include "common/cli/complete.h"
#include "common/cli/describe.h"
#include "common/cli/terminal.h"

static const Flag BUILT_IN[] = {
    {"--help", NULL, FLAG_SWITCH, 0, "show this help; --help=man and --help=json are other forms",
     .alias = "-h"},
    {"--version", NULL, FLAG_SWITCH, 0, "show the version", .alias = NULL},
    {0},
};

/* A flag of the command, with its field. */
typedef struct {
    const Flag *flag;
    void *field;
    bool given;
    size_t capacity; /* of a list */
} Slot;

typedef struct {
    Slot slots[MAX_FLAGS];
    size_t count;
} Slots;

static void add_slots(Slots *all, const Flag *flags, void *fields) {
    for (const Flag *flag = flags; flag && flag->name && all->count < MAX_FLAGS; flag++)
        all->slots[all->count++] =
            (Slot){.flag = flag, .field = fields ? (char *)fields + flag->offset : NULL};
}

static void list_slots(const Usage *usage, Slots *all) {
    all->count = 0;
    for (int g = 0; g < MAX_FLAG_GROUPS; g++)
        add_slots(all, usage->groups[g].flags, usage->groups[g].fields);
    add_slots(all, BUILT_IN, NULL);
}

void usage_flags(const Usage *usage, const Flag *flags[MAX_FLAGS + 1]) {
    Slots all;
    list_slots(usage, &all);
    for (size_t i = 0; i < all.count; i++) flags[i] = all.slots[i].flag;
    flags[all.count] = NULL;
}

static const char *joined(Arena *arena, const char *const *choices) {
    Text list = text_new(arena);
    for (size_t i = 0; choices[i]; i++) text_printf(&list, "%s%s", i ? ", " : "", choices[i]);
    return text_string(&list);
}

const char *flag_prose(Arena *arena, const Flag *flag) {
    if (!flag->choices || strstr(flag->help, flag->choices[0])) return flag->help;
    return arena_format(arena, "%s (%s)", flag->help, joined(arena, flag->choices));
}

static void spell(Text *text, const Flag *flag, const char *value) {
    text_printf(text, " %s%s", flag->name, value ? " " : "");
    if (value) text_shell_word(text, value);
}

void flags_spell(Text *text, const Flag *flags, const void *fields, const void *defaults) {
    static const StringList ZEROS = {0}; /* the largest kind of field */
    for (const Flag *flag = flags; flag && flag->name; flag++) {
        const void *at = (const char *)fields + flag->offset;
        const void *usual = defaults ? (const char *)defaults + flag->offset : (const void *)&ZEROS;
        if (flag->type == FLAG_SWITCH && *(const bool *)at) spell(text, flag, NULL);
        if (flag->type == FLAG_TEXT && *(const char *const *)at)
            spell(text, flag, *(const char *const *)at);
        if (flag->type == FLAG_CHOICE && memcmp(at, usual, sizeof(int)) != 0)
            spell(text, flag, flag->choices[*(const int *)at]);
        if (flag->type == FLAG_INT && memcmp(at, usual, sizeof(int)) != 0)
            text_printf(text, " %s %d", flag->name, *(const int *)at);
        if (flag->type == FLAG_REAL && memcmp(at, usual, sizeof(double)) != 0) {
            text_printf(text, " %s ", flag->name);
            text_double(text, *(const double *)at);
        }
        for (size_t i = 0; flag->type == FLAG_TEXTS && i < ((const StringList *)at)->count; i++)
            spell(text, flag, ((const StringList *)at)->items[i]);
    }
}

static bool append(Arena *arena, StringList *list, size_t *capacity, const char *item, Error *err) {
    if (*capacity == 0) *list = (StringList){0};
    const char **items = arena_grow(arena, (void *)list->items, list->count, capacity, sizeof item);
    if (!items) return out_of_memory(err);
    items[list->count++] = item;
    list->items = items;
    return true;
}

static bool store_number(const Flag *flag, const char *value, void *field, Error *err) {
    char *end;
    double number = strtod(value, &end);
    bool whole = flag->type == FLAG_INT;
    if (*end || !(number >= flag->least && number <= flag->most) ||
        (whole && number != floor(number)))
        return bad_input(err, "%s takes %s from %.15g to %.15g, not %s", flag->name,
                         whole ? "a whole number" : "a number", flag->least, flag->most, value);
    if (whole)
        *(int *)field = (int)number;
    else
        *(double *)field = number;
    return true;
}

static bool store_choice(Arena *arena, const Flag *flag, const char *value, int *field,
                         Error *err) {
    Nearest nearest = {.word = value};
    for (int i = 0; flag->choices[i]; i++) {
        if (strcasecmp(flag->choices[i], value) == 0) {
            *field = i;
            return true;
        }
        nearest_offer(&nearest, flag->choices[i]);
    }
    const char *choices = joined(arena, flag->choices);
    return arena_ok(arena, err) && bad_input(err, "%s takes one of %s, not %s%s", flag->name,
                                             choices, value, nearest_hint(&nearest).text);
}

static bool store(Arena *arena, Slot *slot, const char *value, Error *err) {
    const Flag *flag = slot->flag;
    if (flag->type == FLAG_SWITCH) {
        if (value) return bad_input(err, "%s takes no value", flag->name);
        if (slot->field) *(bool *)slot->field = true;
        return true;
    }
    if (!value || !*value)
        return bad_input(err, "%s needs a value: %s %s", flag->name, flag->name, flag->value);
    if (flag->type == FLAG_TEXTS) return append(arena, slot->field, &slot->capacity, value, err);
    if (slot->given) return bad_input(err, "%s is given twice; keep one", flag->name);
    slot->given = true;
    if (flag->type == FLAG_CHOICE) return store_choice(arena, flag, value, slot->field, err);
    if (flag->type != FLAG_TEXT) return store_number(flag, value, slot->field, err);
    *(const char **)slot->field = value;
    return true;
}

static Slot *find_slot(Slots *all, const Usage *usage, const char *name, Error *err) {
    Nearest nearest = {.word = name};
    for (size_t i = 0; i < all->count; i++) {
        const Flag *flag = all->slots[i].flag;
        if (strcmp(flag->name, name) == 0 || (flag->alias && strcmp(flag->alias, name) == 0))
            return &all->slots[i];
        nearest_offer(&nearest, flag->name);
    }
    if (nearest.best)
        bad_input(err, "unknown flag %s%s", name, nearest_hint(&nearest).text);
    else
        bad_input(err, "unknown flag %s; %s --help lists the flags", name, usage->command);
    return NULL;
}

static bool check_operands(const Usage *usage, StringList operands, Error *err) {
    const char *names = usage->operands ? usage->operands : "";
    size_t wanted = 0;
    for (; *names && wanted < operands.count; wanted++) {
        names += strcspn(names, " ");
        names += strspn(names, " ");
    }
    if (*names && *names != '[')
        return bad_input(err, "%s is missing; see %s --help", names, usage->command);
    if (wanted == operands.count) return true;
    return bad_input(err, "unexpected argument %s; see %s --help", operands.items[wanted],
                     usage->command);
}

/* These win over whatever else is on the line, right or wrong. */
static bool answer(const Usage *usage, int n_words, char *const *words, Text *text) {
    int n_flags = 0;
    while (n_flags < n_words && strcmp(words[n_flags], "--") != 0) n_flags++;
    if (n_flags > 0 && n_flags == n_words && complete(text, usage, n_words, words)) return true;
    for (int i = 0; i < n_flags; i++) {
        if (strcmp(words[i], "--version") == 0)
            text_printf(text, "%.*s " HEADLIGHT_VERSION "\n", (int)strcspn(usage->command, " "),
                        usage->command);
        else if (strcmp(words[i], "--help") == 0 || strcmp(words[i], "-h") == 0)
            flags_help(text, usage);
        else if (strcmp(words[i], "--help=man") == 0)
            describe_for_man(text, usage);
        else if (strcmp(words[i], "--help=json") == 0)
            describe_in_json(text, usage);
        else
            continue;
        return true;
    }
    return false;
}

bool flags_parse(Arena *arena, const Usage *usage, int n_words, char *const *words,
                 Arguments *arguments, Error *err) {
    Text reply = text_new(arena);
    *arguments = (Arguments){.answered = answer(usage, n_words, words, &reply)};
    if (!output_if_whole(&reply, err)) return false;
    if (arguments->answered) return true;

    Slots all;
    list_slots(usage, &all);
    size_t capacity = 0;
    bool flags_ended = false;
    for (int i = 0; i < n_words; i++) {
        const char *word = words[i], *value = strchr(word, '=');
        if (!flags_ended && strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (flags_ended || word[0] != '-' || !word[1]) {
            if (!append(arena, &arguments->operands, &capacity, word, err)) return false;
        } else {
            const char *name = value ? arena_copy(arena, word, (size_t)(value++ - word)) : word;
            Slot *slot = name ? find_slot(&all, usage, name, err) : NULL;
            if (!arena_ok(arena, err) || !slot) return false;
            bool next_is_value = i + 1 < n_words && strncmp(words[i + 1], "--", 2) != 0;
            if (!value && slot->flag->type != FLAG_SWITCH && next_is_value) value = words[++i];
            if (!store(arena, slot, value, err)) return false;
        }
    }
    return check_operands(usage, arguments->operands, err);
}
