/* Command lines, declared as tables. Parsing, --help, hints for misspellings, the man pages, the
 * shells' completions and the Python module's methods all follow from them.
 * `--out DIR` and `--out=DIR` are the same, flags and operands mix freely, and `--` ends flags. */
#ifndef HEADLIGHT_CLI_FLAGS_H
#define HEADLIGHT_CLI_FLAGS_H

#include <string.h>

#include "common/base/key.h"
#include "common/base/text.h"

/* Beside each, the C type of the field that it fills. */
typedef enum {
    FLAG_SWITCH, /* bool */
    FLAG_INT,    /* int, from `least` to `most` */
    FLAG_REAL,   /* double, likewise */
    FLAG_CHOICE, /* an enum: the index into `choices` */
    FLAG_TEXT,   /* const char *, never empty */
    FLAG_TEXTS,  /* StringList: the only kind that may be given more than once */
} FlagType;

typedef struct {
    const char *name;  /* "--out". NULL ends a table of flags. */
    const char *value; /* what the help calls its value: "DIR". NULL for a switch. */
    FlagType type;
    size_t offset; /* of its field, which keeps its contents unless the flag is given */
    const char *help;
    double least, most;
    const char *const *choices; /* ending in NULL */
    const char *alias;          /* "-o", or NULL */
} Flag;

/* For every command that has --json. With it, one run serves a program and its reader. */
#define WITH_JSON_FLAG(at)                                                                         \
    {                                                                                              \
        "--with-json", NULL, FLAG_SWITCH, at,                                                      \
            .help = "print the JSON on one line, and then the usual output"                        \
    }

/* A command of a program, or a task. A NULL name ends a list. */
typedef struct {
    const char *name, *summary;
} Topic;

enum { MAX_FLAG_GROUPS = 6, MAX_FLAGS = 128 };

typedef struct {
    const char *command;  /* "headlight-analyze paths" */
    const char *operands; /* their names, split by spaces: "MODEL"; "[TASK]" is optional */
    const char *about;    /* paragraphs, which the help wraps */
    const char *examples; /* one a line */
    const char *epilogue; /* printed last, as it is; or NULL */
    struct {
        const Flag *flags; /* a NULL table is skipped */
        void *fields;      /* the struct that its offsets refer to */
    } groups[MAX_FLAG_GROUPS];
    const char *summary; /* for the man page's NAME; NULL for the first sentence of `about` */
    const Topic *topics; /* a program's commands, or else what the operand may be; or NULL */
    ListedKey *(*list_keys)(Arena *arena); /* those that --set takes; or NULL */
} Usage;

static inline bool usage_is_program(const Usage *usage) {
    return !strchr(usage->command, ' ');
}

/* Its flags in the order of the help, and then NULL. */
void usage_flags(const Usage *usage, const Flag *flags[MAX_FLAGS + 1]);

/* Its help, with its choices if that does not name them. */
const char *flag_prose(Arena *arena, const Flag *flag);

typedef struct {
    StringList operands;
    bool answered; /* help, the version or completions were printed: there is no more to do */
} Arguments;

/* Parses the words that follow the command's name (so not argv[0]). */
bool flags_parse(Arena *arena, const Usage *usage, int n_words, char *const *words,
                 Arguments *arguments, Error *err);

/* The reverse: appends " --name VALUE", as a shell must have it, for each field that differs from
 * its default. NULL `defaults` are zeros. */
void flags_spell(Text *text, const Flag *flags, const void *fields, const void *defaults);

/* Appends what --help prints. */
void flags_help(Text *text, const Usage *usage);

/* Appends `prose` and a newline, breaking lines at spaces to fit `width`. The first line carries
 * on from the end of the text; later ones are indented. */
void text_wrap(Text *text, const char *prose, int indent, int width);

#endif
