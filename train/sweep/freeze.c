/* A sweep, written back as a config. */
#include <string.h>

#include "common/config/config.h"
#include "common/format/toml.h"
#include "train/sweep/axes.h"

/* The value with its paths made absolute, a mixture's parts' too. NULL if the arena fails. */
static Value *with_absolute_paths(Arena *arena, const Key *key, const char *folder,
                                  const Value *value) {
    if (key && key->type == KEY_PATH && value->type == VALUE_STRING && value->count > 0)
        return value_string(arena, path_absolute(arena, path_join(arena, folder, value->string)));
    bool is_list = value->type == VALUE_ARRAY || value->type == VALUE_TABLE;
    if (!key || key->type != KEY_TASKS || !is_list) return arena_copy(arena, value, sizeof *value);
    Value *copy = value_new(arena, value->type);
    for (size_t i = 0; i < value->count; i++) {
        const Value *item = value->items[i];
        if (value->type == VALUE_ARRAY) {
            value_append(arena, copy, with_absolute_paths(arena, key, folder, item));
        } else {
            const Key *inner = config_key(arena_format(arena, "task.%s", item->key));
            value_set(arena, copy, item->key, with_absolute_paths(arena, inner, folder, item));
        }
    }
    return copy;
}

static void freeze_value(Text *text, const Setting *setting, const Value *value) {
    value = with_absolute_paths(text->arena, config_key(setting->name), setting->folder, value);
    if (value) toml_write_value(text, value);
}

/* A part's key is quoted, since TOML cannot reach into a list. */
static void freeze_name(Text *text, const char *name) {
    text_printf(text, strstr(name, ".parts.") ? "\"%s\" = " : "%s = ", name);
}

static void freeze_axis(Text *text, const Axis *axis) {
    const Value *value = axis->setting.value;
    freeze_name(text, axis->setting.name);
    if (value->type == VALUE_TABLE) toml_write_value(text, value);
    for (size_t i = 0; value->type == VALUE_ARRAY && i < value->count; i++) {
        text_puts(text, i ? ", " : "[");
        freeze_value(text, &axis->setting, value->items[i]);
    }
    text_puts(text, value->type == VALUE_ARRAY ? "]\n" : "\n");
}

void axes_freeze(Text *text, const Source *source, const Axes *axes) {
    for (size_t i = 0; i < source->settings.count; i++) {
        const Setting *setting = &source->settings.items[i];
        if (settings_find(&source->axes, setting->name)) continue;
        const Value *value = setting_value(text->arena, setting, config_key(setting->name)->type);
        if (!value) return;
        freeze_name(text, setting->name);
        freeze_value(text, setting, value);
        text_putc(text, '\n');
    }
    text_puts(text, "\n[sweep]\n");
    for (size_t a = 0; a < axes->count; a++) freeze_axis(text, &axes->items[a]);
    text_puts(text, SWEEP_ZIP " = [");
    for (size_t a = 0, n_pairs = 0; a < axes->count; a++)
        if (axes->items[a].leader != a)
            text_printf(text, "%s[\"%s\", \"%s\"]", n_pairs++ ? ", " : "",
                        axes->items[axes->items[a].leader].setting.name,
                        axes->items[a].setting.name);
    text_puts(text, "]\n");
}
