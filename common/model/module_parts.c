#include "common/model/module_parts.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/words.h"
#include "common/model/buffers.h"
#include "common/model/import.h"

static const char DIGITS[] = "0123456789";

/* `list` has a space on both sides of each word. */
static bool among(const char *word, const char *list) {
    return strstr(list, phrase_format(" %s ", word).text) != NULL;
}

/* A name in small letters, less its digits and the words that any matrix may have: W_qkv is qkv. */
static Phrase meaning_of(const char *name) {
    static const char FILLERS[] =
        " w proj projection linear lin to fc dense layer matrix table weights ";
    Phrase meaning = {""};
    for (const char *at = name; *at; at += *at != '\0') {
        Phrase word = {""};
        for (size_t n = 0; isalpha((unsigned char)*at); at++)
            if (n + 1 < sizeof word.text / 2) word.text[n++] = (char)tolower((unsigned char)*at);
        if (!among(word.text, FILLERS)) meaning = phrase_format("%s%s", meaning.text, word.text);
    }
    return meaning;
}

static unsigned norm_roles(const char *word) {
    if (!starts_with(word, "ln") && !strstr(word, "norm") && !among(word, " finalln outln "))
        return 0;
    if (strstr(word, "post") || strstr(word, "emb") || strstr(word, "qnorm") ||
        strstr(word, "knorm"))
        return 0;
    bool last = strstr(word, "final") || strstr(word, "out") || among(word, " lnf normf ");
    return last ? PART_FINAL_NORM : PART_NORM | PART_FINAL_NORM;
}

static unsigned roles_of(const char *name) {
    static const struct {
        const char *words;
        unsigned roles;
    } KNOWN[] = {
        {" q wq query queries ", PART_Q},
        {" k wk key keys ", PART_K},
        {" v wv value values ", PART_V},
        {" qkv wqkv cattn ", PART_QKV},
        {" o wo c attnout unifyheads ", PART_O},
        {"  out output ", PART_O | PART_UNEMBEDDING}, /* and a name that is all fillers */
        {" u wu head lmhead outhead outputhead decoder classifier readout logits vocab final ",
         PART_UNEMBEDDING},
        {" e we wte tok token tokens ", PART_TOKENS},
        {" p pe wpe ", PART_POSITIONS},
    };
    Phrase word = meaning_of(name);
    if (strcmp(name, "in_proj") == 0) return PART_QKV;
    for (size_t i = 0; i < COUNT_OF(KNOWN); i++)
        if (among(word.text, KNOWN[i].words)) return KNOWN[i].roles;
    if (strstr(word.text, "norm") || starts_with(word.text, "ln") || name_ends_in(name, "ln"))
        return norm_roles(word.text);
    if (strstr(word.text, "unemb")) return PART_UNEMBEDDING;
    if (strstr(word.text, "pos")) return strstr(word.text, "rel") ? 0 : PART_POSITIONS;
    return strstr(word.text, "emb") ? PART_TOKENS : norm_roles(word.text);
}

static char *last_component(char *name) {
    char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

/* Cuts a last component that is a number off the name, and returns it; or -1. */
static int cut_number(char *name) {
    char *last = last_component(name);
    size_t n_digits = strspn(last, DIGITS);
    if (last == name || n_digits == 0 || n_digits > 6 || last[n_digits]) return -1;
    last[-1] = '\0';
    return (int)strtol(last, NULL, 10);
}

/* `stem` is the name without ".weight". In a list such as W_Q.0, the number could be a layer or a
 * head, so only norms may be listed that way. Digits in a name, as in q1, are part of the scope. */
static void read_stem(Arena *arena, char *stem, ModulePart *part) {
    bool listed = cut_number(stem) >= 0;
    char *last = last_component(stem);
    part->roles = roles_of(last) & (listed ? PART_NORM | PART_FINAL_NORM : ~0U);
    const char *digits = last + strcspn(last, DIGITS);
    Phrase number = phrase_format("%.*s", (int)strspn(digits, DIGITS), digits);
    last[last == stem ? 0 : -1] = '\0';
    part->scope = arena_format(arena, "%s%s%s", stem, *stem ? "." : "", number.text);
    int head = cut_number(stem);
    last = last_component(stem);
    part->head = head >= 0 && strstr(last, "head") ? head : -1;
    if (part->head >= 0) part->scope = arena_format(arena, "%.*s", (int)(last - stem), stem);
}

/* The endings of a weight's name and of its bias's. */
static const char *const ENDINGS[][2] = {
    {".weight", ".bias"}, {"_weight", "_bias"}, {".gamma", ".beta"}, {".scale", ".shift"}};

/* The name with one ending in place of the other, or NULL if it has no such ending. */
static const char *with_ending(Arena *arena, const char *name, const char *old, const char *new) {
    size_t length = strlen(name), size = strlen(old);
    if (length <= size || strcmp(name + length - size, old) != 0) return NULL;
    return arena_format(arena, "%.*s%s", (int)(length - size), name, new);
}

/* False for a bias, which goes with its weight. */
static bool make_part(Arena *arena, const TensorFile *file, const StoredTensor *t,
                      ModulePart *part) {
    const char *stem = t->name;
    *part = (ModulePart){.weight = t};
    for (size_t e = 0; e < COUNT_OF(ENDINGS); e++) {
        const char *weight = with_ending(arena, t->name, ENDINGS[e][1], ENDINGS[e][0]);
        const char *bias = with_ending(arena, t->name, ENDINGS[e][0], ENDINGS[e][1]);
        if (weight && tensor_file_find(file, weight)) return false;
        if (!bias) continue;
        stem = with_ending(arena, t->name, ENDINGS[e][0], "");
        part->bias = tensor_file_find(file, bias);
        /* Of the names with _weight, only nn.MultiheadAttention's are known to be a Linear's. */
        part->is_layer = *ENDINGS[e][0] == '.' || strstr(t->name, "_proj_weight");
    }
    char *copy = arena_copy(arena, stem, strlen(stem));
    if (copy) read_stem(arena, copy, part);
    return copy != NULL;
}

static int compare_parts(const void *left, const void *right) {
    const char *a = ((const ModulePart *)left)->weight->name;
    const char *b = ((const ModulePart *)right)->weight->name;
    for (;; a++, b++) {
        size_t n = strspn(a, DIGITS), m = strspn(b, DIGITS);
        if (n && m && n != m) return n < m ? -1 : 1;
        if (*a != *b || !*a) return (unsigned char)*a - (unsigned char)*b;
    }
}

size_t module_parts(Arena *arena, const TensorFile *file, ModulePart **parts) {
    size_t count = 0;
    *parts = arena_new(arena, ModulePart, file->n_tensors);
    for (size_t i = 0; *parts && i < file->n_tensors; i++)
        if (!is_buffer(&file->tensors[i]))
            count += make_part(arena, file, &file->tensors[i], &(*parts)[count]);
    if (!*parts || arena->failed) return 0;
    qsort(*parts, count, sizeof **parts, compare_parts);
    return count;
}

bool alike_but_for_digits(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, DIGITS);
        b += strspn(b, DIGITS);
        if (*a != *b || !*a) return *a == *b;
    }
}
