/* A config key, declared once. Parsing, --set, sweeps, help and the resolved config follow from
 * tables of these: one for the model and training, and one in each task's file. */
#ifndef HEADLIGHT_BASE_KEY_H
#define HEADLIGHT_BASE_KEY_H

#include <stdbool.h>
#include <stddef.h>

/* Beside each, the C type of the field that it fills. */
typedef enum {
    KEY_BOOL,   /* bool */
    KEY_INT,    /* int */
    KEY_INT64,  /* int64_t */
    KEY_REAL,   /* double */
    KEY_PAIR,   /* double[2] */
    KEY_CHOICE, /* an enum: the index into `choices` */
    KEY_STRING, /* const char * */
    KEY_PATH, /* const char *: written relative to the config, stored ready to open; "" for none */
    KEY_STRINGS, /* StringList */
    KEY_TASKS,   /* TaskParts: a list of tables, each with a task's keys */
    KEY_VALUE,   /* const Value *: any TOML value, checked by whoever declares the key */
} KeyType;

/* As the default of a number: the key also takes "auto", which leaves 0 in its field. */
#define KEY_AUTO "\"auto\""

typedef struct {
    const char *const *items;
    size_t count;
} StringList;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the tables rely on this order */
typedef struct {
    const char *name; /* within its table: "d_model". NULL ends a table of keys. */
    KeyType type;
    size_t offset;        /* of its field */
    const char *fallback; /* the default, as TOML text, or KEY_AUTO; NULL if it is required */
    double least, most;   /* of a number, inclusive */
    const char *help;
    const char *const *choices; /* ending in NULL */
    bool quiet; /* not written while at its default, so that releases without it read the rest */
} Key;

/* A key as a user meets it, in a list that ends with a NULL `key`. */
typedef struct {
    const Key *key;
    const char *name;  /* "model.d_model" */
    const char *task;  /* the task whose own it is, or NULL */
    const char *prose; /* its help, and what it takes */
} ListedKey;

#endif
