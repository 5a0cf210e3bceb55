/* Settings as the user gave them, in a file and with --set, before anything is checked. */
#ifndef HEADLIGHT_CONFIG_SOURCE_H
#define HEADLIGHT_CONFIG_SOURCE_H

#include "common/base/file.h"
#include "common/config/keys.h"

typedef struct {
    const char *name;   /* dotted: "model.d_model" */
    const Value *value; /* NULL if it was typed */
    const char *place;  /* for messages: "run.toml:12" or "--set" */
    const char *folder; /* what a relative path starts from */
    const char *typed;  /* the text after the = of --set, or NULL */
    bool of_set;        /* an evaluation set gave it, and did not inherit it from [task] */
} Setting;

/* The value as a key of that type reads it: typed strings need no quotes, and typed lists no
 * brackets. NULL if the arena fails. */
const Value *setting_value(Arena *arena, const Setting *setting, KeyType type);

/* Stores it in the key's field. A refusal names its place and its name. */
bool setting_store(Arena *arena, const Setting *setting, const Key *key, void *fields, Error *err);

typedef struct {
    Setting *items; /* no two have the same name */
    size_t count, capacity;
} Settings;

typedef struct {
    const char *name; /* of the file, for messages */
    Settings settings;
    Settings axes; /* the members of [sweep], named without "sweep." */
    bool is_sweep;
} Source;

/* Reads a config and applies the KEY=VALUE strings of --set. Setting a key that is an axis of the
 * sweep removes that axis. */
bool source_read(Arena *arena, const char *path, StringList overrides, Source *source, Error *err);

/* The same for text in memory, whose relative paths start from the current folder. */
bool source_parse(Arena *arena, const char *name, Bytes text, Source *source, Error *err);

/* Applies the strings of --set, as source_read does. */
bool source_override(Arena *arena, Source *source, StringList overrides, Error *err);

/* NULL if there is none. */
const Setting *settings_find(const Settings *settings, const char *name);

/* Adds a setting, or replaces the one of that name. Failure is left in the arena. */
void settings_put(Arena *arena, Settings *settings, Setting setting);
void settings_remove(Settings *settings, const char *name);

#endif
