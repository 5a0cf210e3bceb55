/* Python's pickles, protocols 2 to 5, read as data. Nothing is executed: a global is only a name,
 * and a call is only a record of what would have been called, and with what. */
#ifndef HEADLIGHT_FORMAT_PICKLE_H
#define HEADLIGHT_FORMAT_PICKLE_H

#include "common/base/file.h"

enum { MAX_PICKLE_OBJECTS = 750000, MAX_PICKLE_STEPS = 4000000 };

typedef enum {
    PICKLED_NONE,
    PICKLED_BOOL,
    PICKLED_INTEGER,
    PICKLED_FLOAT, /* and integers past 64 bits, as NaN */
    PICKLED_STRING,
    PICKLED_BYTES,
    PICKLED_LIST, /* or a tuple, or a set */
    PICKLED_DICT,
    PICKLED_GLOBAL,
    PICKLED_CALL,       /* it may have items too, as an OrderedDict does */
    PICKLED_PERSISTENT, /* a reference to something outside the pickle, described by `arguments` */
} PickledKind;

/* Objects are shared, and may hold themselves: a walk must bound its own steps. */
typedef struct Pickled Pickled;
struct Pickled {
    PickledKind kind;
    bool seen; /* for the caller's walk */
    union {
        int64_t integer; /* and a bool */
        double number;
        const char *text; /* `size` bytes and a NUL; a global's is "module.name" */
    };
    uint32_t size, count;
    Pickled **items; /* [count]; in a dict, keys and values by turns */
    size_t capacity;
    Pickled *callable, *arguments, *state;
};

/* The one object that the pickle describes, or NULL. */
Pickled *pickle_parse(Arena *arena, Bytes bytes, Error *err);

/* These take NULL, and give NULL or false where the object is not of that form. */
Pickled *pickled_item(const Pickled *list, size_t i);
Pickled *pickled_get(const Pickled *dict, const char *key);
const char *pickled_text(const Pickled *object, PickledKind kind);
bool pickled_calls(const Pickled *call, const char *global);

#endif
