#include "common/run/numbered.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/base/words.h"
#include "common/format/utf8.h"

enum { MOST_NUMBERS = 16, LONGEST_STEP = 18 };
static const char DIGITS[] = "0123456789";

typedef struct {
    const char *name;
    const char *outline; /* with a slash for each number */
    const char *numbers[MOST_NUMBERS];
    int n_numbers;
} Name;

static bool is_weights(const char *name) {
    static const char *const ENDINGS[] = {".pt", ".pth", ".safetensors", ".ckpt", ".bin"};
    const char *dot = strrchr(name, '.');
    if (!dot || *name == '.' || starts_with(name, "optim") || starts_with(name, "sched"))
        return false;
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++)
        if (strcasecmp(dot, ENDINGS[i]) == 0) return true;
    return false;
}

static Name read_name(Arena *arena, const char *name) {
    Name read = {.name = name};
    Text outline = text_new(arena);
    for (const char *at = name; *at;) {
        size_t length = read.n_numbers < MOST_NUMBERS ? strspn(at, DIGITS) : 0;
        if (length) read.numbers[read.n_numbers++] = at;
        text_putc(&outline, (char)(length ? '/' : *at));
        at += length ? length : 1;
    }
    read.outline = text_string(&outline);
    return read;
}

static bool follows(const Name *name, int number, const char *word) {
    const char *end = name->numbers[number];
    while (end > name->name && !isalnum((unsigned char)end[-1])) end--;
    if (end > name->name && end[-1] == 's') end--;
    size_t length = strlen(word);
    return (size_t)(end - name->name) >= length && strncasecmp(end - length, word, length) == 0;
}

static bool differs(const Name *names, size_t count, int number) {
    for (size_t i = 1; i < count; i++)
        if (strtoll(names[i].numbers[number], NULL, 10) !=
            strtoll(names->numbers[number], NULL, 10))
            return true;
    return false;
}

/* Which of the names' numbers is the step, or -1. */
static int find_step(const Name *names, size_t count) {
    int n_differing = 0, differing = -1, labelled = -1;
    for (int n = 0; n < names->n_numbers; n++) {
        if (!differs(names, count, n)) continue;
        if (follows(names, n, "seed") || follows(names, n, "run")) return -1;
        n_differing++;
        differing = n;
        if (follows(names, n, "step") || follows(names, n, "iter")) labelled = n;
    }
    return n_differing == 1 ? differing : labelled;
}

static int compare_outlines(const void *a, const void *b) {
    const Name *first = a, *second = b;
    int order = strcmp(first->outline, second->outline);
    return order ? order : strcmp(first->name, second->name);
}

static bool take_series(Arena *arena, const char *folder, const Name *names, size_t count,
                        Numbered *list, Error *err) {
    int number = find_step(names, count);
    list->items = arena_new(arena, RunCheckpoint, count);
    if (!arena_ok(arena, err)) return false;
    for (; number >= 0 && list->count < count; list->count++) {
        const Name *name = &names[list->count];
        if (strspn(name->numbers[number], DIGITS) > LONGEST_STEP) break;
        list->items[list->count] = (RunCheckpoint){strtoll(name->numbers[number], NULL, 10),
                                                   path_join(arena, folder, name->name)};
    }
    if (list->count < count)
        return bad_input(err,
                         "%s: names such as %s and %s do not tell the steps of one run; name one "
                         "file, or give each run a folder of files such as step-100.pt",
                         folder, phrase_shown(names[0].name).text,
                         phrase_shown(names[1].name).text);
    run_checkpoints_sort(list->items, count);
    for (const RunCheckpoint *c = list->items + 1; c < list->items + count; c++)
        if (c->step == c[-1].step)
            return bad_input(err, "%s and %s have the same step; move one of them away", c[-1].path,
                             c->path);
    return arena_ok(arena, err);
}

/* Names with the same outline are a series, and there may be only one. */
static bool list_series(Arena *arena, const char *folder, Numbered *list, Error *err) {
    const char **entries;
    size_t n_entries, count = 0;
    if (!folder_list(arena, folder, &entries, &n_entries, err)) return false;
    Name *names = arena_new(arena, Name, n_entries);
    for (size_t i = 0; names && i < n_entries; i++)
        if (is_weights(entries[i])) names[count++] = read_name(arena, entries[i]);
    if (!arena_ok(arena, err)) return false;
    qsort(names, count, sizeof *names, compare_outlines);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && strcmp(names[end].outline, names[first].outline) == 0) end++;
        if (end - first == 1) {
            if (list->n_left_out++ == 0) list->left_out = names[first].name;
        } else if (list->count > 0) {
            return bad_input(err,
                             "%s holds two series of checkpoints, such as %s and %s; name one "
                             "file, or give each series a folder",
                             folder, phrase_shown(path_name(list->items->path)).text,
                             phrase_shown(names[first].name).text);
        } else if (!take_series(arena, folder, names + first, end - first, list, err)) {
            return false;
        }
    }
    return true;
}

static bool find_final(Arena *arena, const char *folder, Numbered *list, Error *err) {
    const char **entries;
    size_t n_entries, n_found = 0;
    if (!folder_list(arena, folder, &entries, &n_entries, err)) return false;
    for (size_t i = 0; i < n_entries; i++)
        if (is_weights(entries[i]) && strstr(entries[i], "final"))
            list->final = n_found++ ? NULL : path_join(arena, folder, entries[i]);
    return arena_ok(arena, err);
}

bool numbered_list(Arena *arena, const char *folder, Numbered *list, Error *err) {
    *list = (Numbered){0};
    RunCheckpoint *own;
    size_t n_own;
    if (!run_checkpoints(arena, folder, &own, &n_own, err)) return false;
    if (path_exists(path_join(arena, folder, RUN_RESUME)) ||
        path_exists(path_join(arena, folder, RUN_LOCK)) ||
        (n_own > 0 && path_exists(path_join(arena, folder, RUN_MODEL))))
        return arena_ok(arena, err);
    const char *inner = path_join(arena, folder, RUN_CHECKPOINTS);
    return list_series(arena, path_is_folder(inner) ? inner : folder, list, err) &&
           find_final(arena, folder, list, err);
}
