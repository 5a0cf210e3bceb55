#include "tests/release/facts.h"

#include <ctype.h>
#include <string.h>

#include "common/format/json.h"
#include "common/format/safetensors.h"
#include "tests/support/support.h"

const char *next_piece(const char **text, const char *separators) {
    *text += strspn(*text, separators);
    const char *start = *text;
    *text += strcspn(start, separators);
    return *start ? arena_copy(&test_arena, start, (size_t)(*text - start)) : NULL;
}

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* A bare name is kept by that name with any type, and "name[]" by any list. */
static bool satisfies(const char *found, const char *promised) {
    const char *rest = after(found, promised);
    if (rest) return !*rest || *rest == '=' || (*rest == '[' && strstr(promised, "[]"));
    /* A list of sentences may have nothing to say. */
    rest = after(promised, found);
    return rest && strstr(found, "[]") && strcmp(rest, "=string") == 0;
}

bool fact_holds(const Value *facts, const char *subject, const char *word) {
    const Value *words = value_get(facts, subject);
    for (size_t i = 0; words && i < words->count; i++)
        if (satisfies(words->items[i]->string, word)) return true;
    return false;
}

void fact_add(Value *facts, const char *subject, const char *word) {
    if (!value_get(facts, subject))
        value_set(&test_arena, facts, subject, value_new(&test_arena, VALUE_ARRAY));
    Value *words = value_find(facts, subject, strlen(subject));
    Text solid = text_new(&test_arena);
    for (; *word; word++)
        if (*word != ' ') text_putc(&solid, *word);
    for (size_t i = 0; i < words->count; i++)
        if (strcmp(words->items[i]->string, text_string(&solid)) == 0) return;
    value_append(&test_arena, words, value_string(&test_arena, text_string(&solid)));
}

/* "-o, --out FILE   write the page here" */
static void add_flag(Value *facts, const char *line) {
    const char *name = next_piece(&line, " ,"), *alias = NULL;
    if (*line == ',') {
        alias = name;
        name = next_piece(&line, " ,");
    }
    const char *kind = line[0] && line[1] != ' ' ? "value" : "switch";
    fact_add(facts, "flags", test_format("%s=%s", name, kind));
    if (alias) fact_add(facts, "flags", test_format("%s=%s", alias, name));
}

void facts_of_help(Value *facts, const char *subject, Bytes output) {
    (void)subject;
    bool in_commands = false;
    for (const char *line; (line = next_piece(&output.data, "\n"));) {
        const char *entry = after(line, "  ");
        if (!entry) {
            in_commands = strstr(line, "commands") && line[strlen(line) - 1] == ':';
        } else if (*entry == '-') {
            add_flag(facts, entry);
        } else if (in_commands && islower((unsigned char)*entry)) {
            if (after(entry, "headlight-")) next_piece(&entry, " ");
            fact_add(facts, "commands", next_piece(&entry, " "));
        }
    }
}

/* "model.biases = true", "task.path" or a task's name, and the prose that is indented under it. */
static void add_key(Value *facts, const char *subject, const char *heading, const char *prose) {
    static const char ONE_OF[] = "(one of ";
    fact_add(facts, subject, heading);
    const char *name = next_piece(&heading, " "), *choices = strstr(prose, ONE_OF);
    if (!choices) return;
    choices += strlen(ONE_OF);
    for (const char *choice; (choice = next_piece(&choices, " ,)"));) fact_add(facts, name, choice);
}

void facts_of_keys(Value *facts, const char *subject, Bytes output) {
    for (const char *heading; (heading = next_piece(&output.data, "\n"));) {
        Text prose = text_new(&test_arena);
        while (after(output.data, "\n ")) {
            const char *line = next_piece(&output.data, "\n");
            text_printf(&prose, " %s", line + strspn(line, " "));
        }
        if (prose.size) add_key(facts, subject, heading, prose.data);
    }
}

/* Integers count as numbers, since a float of 1 is written as one. A null could be anything. */
static void add_member(Value *facts, const char *parent, const char *name, const Value *value) {
    static const char *const TYPES[] = {
        [VALUE_NULL] = "",         [VALUE_BOOL] = "=bool",     [VALUE_INTEGER] = "=number",
        [VALUE_FLOAT] = "=number", [VALUE_STRING] = "=string", [VALUE_TABLE] = "=object"};
    if (value->type == VALUE_ARRAY) {
        name = test_format("%s[]", name);
        if (value->count == 0) fact_add(facts, parent, name);
        for (size_t i = 0; i < value->count; i++) add_member(facts, parent, name, value->items[i]);
        return;
    }
    fact_add(facts, parent, test_format("%s%s", name, TYPES[value->type]));
    for (size_t i = 0; value->type == VALUE_TABLE && i < value->count; i++)
        add_member(facts, test_format("%s.%s", parent, name), value->items[i]->key,
                   value->items[i]);
}

void facts_of_json(Value *facts, const char *subject, Bytes output) {
    const Value *root = json_parse(&test_arena, "output", output, &test_error);
    for (size_t i = 0; value_is(root, VALUE_TABLE) && i < root->count; i++)
        add_member(facts, subject, root->items[i]->key, root->items[i]);
}

void facts_of_runs(Value *facts, const char *subject, Bytes output) {
    const Value *runs = value_get(json_parse(&test_arena, "output", output, &test_error), "runs");
    for (size_t i = 0; runs && i < runs->count; i++) {
        const Value *name = value_get(runs->items[i], "name");
        if (value_is(name, VALUE_STRING)) fact_add(facts, subject, name->string);
    }
}

void facts_of_csv(Value *facts, const char *subject, Bytes output) {
    const char *header = next_piece(&output.data, "\n");
    for (const char *column; header && (column = next_piece(&header, ","));)
        fact_add(facts, subject, column);
}

void facts_of_tensors(Value *facts, const char *subject, Bytes output) {
    TensorFile file;
    if (!safetensors_parse(&test_arena, "output", output, &file, &test_error)) return;
    for (const StoredTensor *t = file.tensors; t < file.tensors + file.n_tensors; t++)
        fact_add(facts, subject, test_format("%s=%s/%d", t->name, dtype_name(t->dtype), t->rank));
    for (size_t i = 0; i < file.n_metadata; i++) {
        const MetadataEntry *entry = &file.metadata[i];
        fact_add(facts, "metadata", entry->key);
        facts_of_json(facts, test_format("metadata.%s", entry->key),
                      (Bytes){entry->value, strlen(entry->value)});
    }
}

void facts_of_words(Value *facts, const char *subject, Bytes output) {
    for (const char *word; (word = next_piece(&output.data, " \n"));)
        fact_add(facts, subject, word);
}
