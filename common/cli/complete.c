#include "common/cli/complete.h"

#include "common/base/words.h"

typedef struct {
    const Usage *usage;
    const char *word; /* as far as it is typed */
    Text offers;
    bool files;
} Completion;

/* Offers `ending` in place of `rest`, which is an end of the word. */
static void offer(Completion *c, const char *rest, const char *ending, const char *meaning) {
    if (starts_with(ending, rest))
        text_printf(&c->offers, "%.*s%s\t%s\n", (int)(rest - c->word), c->word, ending, meaning);
}

static void offer_choices(Completion *c, const char *rest, const char *const *choices) {
    for (; choices && *choices; choices++) offer(c, rest, *choices, "");
}

static void offer_key_values(Completion *c, const char *rest, const ListedKey *keys,
                             const ListedKey *own) {
    static const char *const TRUTHS[] = {"true", "false", NULL};
    c->files = own->key->type == KEY_PATH;
    offer_choices(c, rest, own->key->type == KEY_BOOL ? TRUTHS : own->key->choices);
    if (strcmp(own->name, "task.name") != 0) return;
    for (const ListedKey *k = keys; k->key; k++)
        if (k->task && k->task != k[-1].task) offer(c, rest, k->task, "");
}

/* A key that several tasks have is offered once. */
static void offer_keys(Completion *c, const char *rest) {
    Arena *arena = c->offers.arena;
    const ListedKey *keys = c->usage->list_keys(arena);
    if (starts_with(rest, "sweep.")) rest += strlen("sweep.");
    for (const ListedKey *k = keys; k && k->key; k++) {
        const ListedKey *first = keys;
        while (strcmp(first->name, k->name) != 0) first++;
        if (first != k) continue;
        const char *start = arena_format(arena, "%s=", k->name);
        if (*start && starts_with(rest, start))
            offer_key_values(c, rest + strlen(start), keys, k);
        else
            offer(c, rest, start, k->task ? "" : k->key->help);
    }
}

static void offer_values(Completion *c, const char *rest, const Flag *flag) {
    static const char *const PATHS[] = {"FILE", "DIR", "CONFIG"};
    for (size_t i = 0; i < COUNT_OF(PATHS); i++) c->files |= strcmp(flag->value, PATHS[i]) == 0;
    offer_choices(c, rest, flag->choices);
    if (strcmp(flag->name, "--set") == 0 && c->usage->list_keys) offer_keys(c, rest);
}

/* The flag that `word` names, up to any "=", if that takes a value. */
static const Flag *flag_with_value(const Flag *const *flags, const char *word) {
    size_t size = strcspn(word, "=");
    for (; *flags; flags++) {
        const char *names[] = {(*flags)->name, (*flags)->alias};
        for (size_t i = 0; i < COUNT_OF(names); i++)
            if (names[i] && strlen(names[i]) == size && starts_with(word, names[i]))
                return (*flags)->value ? *flags : NULL;
    }
    return NULL;
}

static void offer_operands(Completion *c, bool is_first_word) {
    const Usage *usage = c->usage;
    bool has_commands = usage_is_program(usage);
    c->files = !usage->topics || (has_commands && !starts_with(usage->operands, "COMMAND"));
    if (has_commands && !is_first_word) return;
    for (const Topic *topic = usage->topics; topic && topic->name; topic++)
        offer(c, c->word, topic->name, topic->summary);
}

bool complete(Text *text, const Usage *usage, int n_words, char *const *words) {
    static const char QUESTION[] = "--complete=";
    if (!starts_with(words[--n_words], QUESTION)) return false;
    Completion c = {usage, words[n_words] + strlen(QUESTION), text_new(text->arena), false};
    const Flag *flags[MAX_FLAGS + 1], *waiting = NULL; /* for its value */
    usage_flags(usage, flags);
    int operands_left = usage->operands ? count_words(usage->operands) : 0;
    for (int i = 0; i < n_words; i++) {
        operands_left -= !waiting && words[i][0] != '-';
        waiting = strchr(words[i], '=') ? NULL : flag_with_value(flags, words[i]);
    }
    const char *equals = strchr(c.word, '=');
    if (waiting)
        offer_values(&c, c.word, waiting);
    else if (equals && flag_with_value(flags, c.word))
        offer_values(&c, equals + 1, flag_with_value(flags, c.word));
    else if (c.word[0] != '-' && operands_left > 0)
        offer_operands(&c, n_words == 0);
    else
        for (const Flag **flag = flags; *flag; flag++)
            offer(&c, c.word, (*flag)->name, (*flag)->help);
    text_printf(text, "%s\n%s", c.files ? "files" : "words", text_string(&c.offers));
    return true;
}
