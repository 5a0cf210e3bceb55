/* A map as TOML, in both directions. */
#include <string.h>

#include "common/format/toml.h"
#include "common/format/utf8.h"
#include "common/model/buffers.h"
#include "common/model/name_map.h"

/* In bytes. The form is part of an error's message, and both parts must fit in one. */
enum { ROOM_FOR_ENTRIES = 1700, ROOM_FOR_TENSORS = 1500 };

void name_map_add(Arena *arena, NameMap *map, MapEntry entry) {
    MapEntry *entries = arena_grow(arena, map->entries, map->count, &map->capacity, sizeof entry);
    if (!entries) return;
    map->entries = entries;
    entries[map->count++] = entry;
}

static bool is_list_of_strings(const Value *list) {
    for (size_t i = 0; list->type == VALUE_ARRAY && i < list->count; i++)
        if (list->items[i]->type != VALUE_STRING) return false;
    return list->type == VALUE_ARRAY;
}

/* Without quotes, TOML makes nested tables of blocks.0.attn.W_Q. An empty source is a blank. */
static bool read_entries(Arena *arena, const Value *value, const char *name, NameMap *map,
                         Error *err) {
    for (size_t i = 0; value->type == VALUE_TABLE && i < value->count; i++) {
        const Value *member = value->items[i];
        const char *inner = arena_format(arena, "%s%s%s", name, *name ? "." : "", member->key);
        if (!read_entries(arena, member, inner, map, err)) return false;
    }
    bool by_head = is_list_of_strings(value);
    if (!by_head && value->type != VALUE_STRING)
        return value->type == VALUE_TABLE ||
               bad_input(err, "line %d: %s must be a string, or a list of one for each head",
                         value->line, phrase_shown(name).text);
    if (value->count == 0) return true;
    size_t count = by_head ? value->count : 1;
    const char **sources = arena_new(arena, const char *, count);
    for (size_t i = 0; sources && i < count; i++)
        sources[i] = (by_head ? value->items[i] : value)->string;
    name_map_add(arena, map, (MapEntry){name, {sources, count}, by_head});
    return arena_ok(arena, err);
}

bool name_map_read(Arena *arena, const Value *root, Facts *facts, NameMap *map, Error *err) {
    const Value *model = value_get(root, "model"), *tensors = value_get(root, "tensors");
    *map = (NameMap){.ignored = value_get(root, "ignore")};
    for (size_t i = 0; i < root->count; i++) {
        const Value *part = root->items[i];
        if (part == map->ignored ? !is_list_of_strings(part)
                                 : (part != model && part != tensors) || part->type != VALUE_TABLE)
            return bad_input(err,
                             "line %d: cannot read %s; a map has ignore = [NAMES], [model] and "
                             "[tensors]",
                             part->line, phrase_excerpt(part->key, part->key_size).text);
    }
    if (value_get(model, "ignore") || value_get(tensors, "ignore"))
        return bad_input(err, "ignore belongs at the top, before [model] and [tensors]");
    for (size_t i = 0; model && i < model->count; i++)
        if (!facts_learn_value(facts, model->items[i]->key, model->items[i], "the map", err))
            return false;
    return !tensors || read_entries(arena, tensors, "", map, err);
}

void map_entry_write(Text *text, const MapEntry *entry) {
    if (entry->by_head) text_putc(text, '[');
    for (size_t i = 0; i < entry->sources.count; i++) {
        if (i) text_puts(text, ", ");
        toml_write_string(text, entry->sources.items[i]);
    }
    if (entry->by_head) text_putc(text, ']');
}

static void write_blank(Text *text, const NameMap *known, const char *ours) {
    for (size_t i = 0; i < known->count; i++)
        if (strcmp(known->entries[i].ours, ours) == 0) return;
    text_printf(text, "%s = \"\"\n", ours);
}

static void append_within(Text *text, const Text *lines, size_t room) {
    size_t size = lines->size < room ? lines->size : room;
    while (size > 0 && lines->data[size - 1] != '\n') size--;
    text_append(text, text_string(lines), size);
    if (size < lines->size) text_puts(text, "# ... and so on\n");
}

void name_map_write_form(Text *text, const NameMap *known, int n_layers, const TensorFile *file) {
    Text tensors = text_new(text->arena), entries = text_new(text->arena);
    for (const StoredTensor *t = file->tensors; t < file->tensors + file->n_tensors; t++)
        if (!is_buffer(t) && tensors.size <= ROOM_FOR_TENSORS)
            text_printf(&tensors, "#   %s %s\n", phrase_shown(t->name).text,
                        phrase_shape(t->rank, t->shape).text);
    write_blank(&entries, known, "embed.W_E");
    write_blank(&entries, known, "pos_embed.W_pos");
    write_blank(&entries, known, "unembed.W_U");
    for (int l = 0; l < n_layers; l++)
        for (const char *letter = "QKVO"; *letter; letter++)
            write_blank(&entries, known, phrase_format("blocks.%d.attn.W_%c", l, *letter).text);
    for (size_t i = 0; i < known->count; i++) {
        text_printf(&entries, "%s = ", known->entries[i].ours);
        map_entry_write(&entries, &known->entries[i]);
        text_putc(&entries, '\n');
    }
    text_puts(text, "# The file has:\n");
    append_within(text, &tensors, ROOM_FOR_TENSORS);
    text_puts(text, "ignore = []\n[model]\n# n_heads = 2\n[tensors]\n"
                    "# \"NAME\" for x @ W, \"NAME.T\" for a Linear's weight, \"NAME[0:64].T\" for "
                    "part of one,\n# \"identity\", or a list with one of those for each head.\n");
    append_within(text, &entries, ROOM_FOR_ENTRIES);
}
