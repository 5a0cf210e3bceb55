#include "common/format/pickle.h"

#include <math.h>
#include <string.h>

#include "common/format/tensor_file.h"

/* Python's names for them. */
enum {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    POP = '0',
    POP_MARK = '1',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINPERSID = 'Q',
    REDUCE = 'R',
    BINSTRING = 'T',
    SHORT_BINSTRING = 'U',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    BUILD = 'b',
    GLOBAL = 'c',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    NEWOBJ = 0x81,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
    LONG4 = 0x8b,
    SHORT_BINUNICODE = 0x8c,
    EMPTY_SET = 0x8f,
    ADDITEMS = 0x90,
    FROZENSET = 0x91,
    NEWOBJ_EX = 0x92,
    STACK_GLOBAL = 0x93,
    MEMOIZE = 0x94,
    FRAME = 0x95,
    BYTEARRAY8 = 0x96,
};

enum { LONGEST_NAME = 64 }; /* of a global's two parts; longer ones mean nothing to us */

/* Failure is sticky. After it, `spare` stands in for every object, so no step need check. */
typedef struct {
    Arena *arena;
    const char *at, *end;
    Pickled **stack; /* NULL is a mark */
    Pickled **memo;
    size_t depth, n_memos, room; /* stack and memo each have `room` places */
    size_t n_objects;
    bool broken;
    Pickled spare;
} Machine;

static Pickled *broken(Machine *m) {
    m->broken = true;
    m->spare = (Pickled){0};
    return &m->spare;
}

/* Steps over `size` bytes, and returns them. */
static Bytes take(Machine *m, uint64_t size) {
    if (size > (size_t)(m->end - m->at) || size > UINT32_MAX) {
        broken(m);
        size = 0;
    }
    m->at += size;
    return (Bytes){m->at - size, size};
}

static uint64_t take_number(Machine *m, size_t size) {
    Bytes bytes = take(m, size);
    return little_endian(bytes.data, bytes.size);
}

static Bytes take_name(Machine *m) {
    const char *newline = memchr(m->at, '\n', (size_t)(m->end - m->at));
    Bytes name = take(m, newline ? (size_t)(newline - m->at) : SIZE_MAX);
    take(m, 1);
    return name;
}

/* No step pushes more than one object, so the stack has room. */
static Pickled *push(Machine *m, PickledKind kind) {
    Pickled *object = arena_new(m->arena, Pickled, 1);
    if (!object) return broken(m);
    m->n_objects++;
    object->kind = kind;
    return m->stack[m->depth++] = object;
}

static Pickled *top(Machine *m) {
    return m->depth > 0 && m->stack[m->depth - 1] ? m->stack[m->depth - 1] : broken(m);
}

static Pickled *pop(Machine *m) {
    Pickled *object = top(m);
    m->depth -= m->depth > 0;
    return object;
}

static void push_text(Machine *m, PickledKind kind, size_t size_of_size) {
    Bytes bytes = take(m, take_number(m, size_of_size));
    Pickled *object = push(m, kind);
    object->text = arena_copy(m->arena, bytes.data, bytes.size);
    object->size = (uint32_t)bytes.size;
}

static void push_global(Machine *m, Bytes module, Bytes name) {
    int module_size = module.size < LONGEST_NAME ? (int)module.size : LONGEST_NAME;
    int name_size = name.size < LONGEST_NAME ? (int)name.size : LONGEST_NAME;
    push(m, PICKLED_GLOBAL)->text =
        arena_format(m->arena, "%.*s.%.*s", module_size, module.data, name_size, name.data);
    m->n_objects += 2; /* for the memory of its name */
}

static Bytes pop_string(Machine *m) {
    const Pickled *string = pop(m);
    if (string->kind == PICKLED_STRING) return (Bytes){string->text, string->size};
    broken(m);
    return (Bytes){"", 0};
}

/* Little-endian two's complement, of any length. */
static void push_signed(Machine *m, Bytes bytes) {
    if (bytes.size > 8) {
        push(m, PICKLED_FLOAT)->number = NAN;
        return;
    }
    uint64_t bits = little_endian(bytes.data, bytes.size);
    if (bytes.size > 0 && bytes.size < 8 && bits >> (8 * bytes.size - 1))
        bits |= UINT64_MAX << 8 * bytes.size;
    push(m, PICKLED_INTEGER)->integer = (int64_t)bits;
}

static void push_float(Machine *m) {
    uint64_t bits = __builtin_bswap64(take_number(m, 8));
    memcpy(&push(m, PICKLED_FLOAT)->number, &bits, sizeof bits);
}

static void push_call(Machine *m, PickledKind kind) {
    Pickled *arguments = pop(m), *callable = kind == PICKLED_CALL ? pop(m) : NULL;
    Pickled *call = push(m, kind);
    call->callable = callable;
    call->arguments = arguments;
}

static void add_items(Machine *m, Pickled *to, Pickled *const *items, size_t count) {
    if (to->kind != PICKLED_LIST && to->kind != PICKLED_DICT && to->kind != PICKLED_CALL) broken(m);
    if (count == 0 || m->broken) return;
    Pickled **all =
        arena_grow(m->arena, to->items, to->count + count - 1, &to->capacity, sizeof(Pickled *));
    if (!all) return;
    to->items = all;
    for (size_t i = 0; i < count; i++) all[to->count++] = items[i] ? items[i] : broken(m);
}

enum { TO_MARK = -1 };

/* Takes `count` objects off the stack, or all down to a mark, and leaves them above its top. */
static size_t pop_many(Machine *m, int count, Pickled ***items) {
    size_t n = count == TO_MARK ? 0 : (size_t)count;
    while (count == TO_MARK && n < m->depth && m->stack[m->depth - 1 - n]) n++;
    size_t removed = n + (count == TO_MARK);
    *items = m->stack;
    if (removed > m->depth) {
        broken(m);
        return 0;
    }
    *items += m->depth - n;
    m->depth -= removed;
    return n;
}

static void extend(Machine *m, int count, bool in_pairs) {
    Pickled **items;
    size_t n = pop_many(m, count, &items);
    if (in_pairs && n % 2 != 0) broken(m);
    add_items(m, top(m), items, n);
}

static void push_tuple(Machine *m, int count) {
    Pickled **items, tuple = {.kind = PICKLED_LIST};
    size_t n = pop_many(m, count, &items);
    add_items(m, &tuple, items, n);
    *push(m, PICKLED_LIST) = tuple;
}

static void remember(Machine *m, uint64_t place) {
    if (place >= m->room) {
        broken(m);
        return;
    }
    m->n_memos += !m->memo[place];
    m->memo[place] = top(m);
}

static void recall(Machine *m, uint64_t place) {
    m->stack[m->depth++] = place < m->room && m->memo[place] ? m->memo[place] : broken(m);
}

/* Each of these two is false for an opcode that is not its own. */
static bool run_data(Machine *m, int opcode) {
    switch (opcode) {
    case NONE: push(m, PICKLED_NONE); break;
    case NEWTRUE:
    case NEWFALSE: push(m, PICKLED_BOOL)->integer = opcode == NEWTRUE; break;
    case BININT1: push(m, PICKLED_INTEGER)->integer = (int64_t)take_number(m, 1); break;
    case BININT2: push(m, PICKLED_INTEGER)->integer = (int64_t)take_number(m, 2); break;
    case BININT: push_signed(m, take(m, 4)); break;
    case LONG1: push_signed(m, take(m, take_number(m, 1))); break;
    case LONG4: push_signed(m, take(m, take_number(m, 4))); break;
    case BINFLOAT: push_float(m); break;
    case SHORT_BINSTRING:
    case SHORT_BINUNICODE: push_text(m, PICKLED_STRING, 1); break;
    case BINSTRING:
    case BINUNICODE: push_text(m, PICKLED_STRING, 4); break;
    case SHORT_BINBYTES: push_text(m, PICKLED_BYTES, 1); break;
    case BINBYTES: push_text(m, PICKLED_BYTES, 4); break;
    case BYTEARRAY8: push_text(m, PICKLED_BYTES, 8); break;

    case EMPTY_DICT: push(m, PICKLED_DICT); break;
    case EMPTY_LIST:
    case EMPTY_SET:
    case EMPTY_TUPLE: push(m, PICKLED_LIST); break;
    case TUPLE1:
    case TUPLE2:
    case TUPLE3: push_tuple(m, opcode - TUPLE1 + 1); break;
    case FROZENSET:
    case TUPLE: push_tuple(m, TO_MARK); break;
    case APPEND: extend(m, 1, false); break;
    case SETITEM: extend(m, 2, true); break;
    case ADDITEMS:
    case APPENDS: extend(m, TO_MARK, false); break;
    case SETITEMS: extend(m, TO_MARK, true); break;
    default: return false;
    }
    return true;
}

static bool run_machinery(Machine *m, int opcode) {
    Pickled **dropped;
    switch (opcode) {
    case GLOBAL: {
        Bytes module = take_name(m);
        push_global(m, module, take_name(m));
        break;
    }
    case STACK_GLOBAL: {
        Bytes name = pop_string(m);
        push_global(m, pop_string(m), name);
        break;
    }
    case NEWOBJ_EX:
        pop(m);
        push_call(m, PICKLED_CALL);
        break;
    case NEWOBJ:
    case REDUCE: push_call(m, PICKLED_CALL); break;
    case BINPERSID: push_call(m, PICKLED_PERSISTENT); break;
    case BUILD: {
        Pickled *state = pop(m);
        top(m)->state = state;
        break;
    }

    case PROTO: take(m, 1); break;
    case FRAME: take(m, 8); break;
    case MARK: m->stack[m->depth++] = NULL; break;
    case POP: pop_many(m, 1, &dropped); break;
    case POP_MARK: pop_many(m, TO_MARK, &dropped); break;
    case BINPUT: remember(m, take_number(m, 1)); break;
    case LONG_BINPUT: remember(m, take_number(m, 4)); break;
    case MEMOIZE: remember(m, m->n_memos); break;
    case BINGET: recall(m, take_number(m, 1)); break;
    case LONG_BINGET: recall(m, take_number(m, 4)); break;
    default: return false;
    }
    return true;
}

static bool run(Machine *m, Error *err) {
    for (size_t step = 0; step < MAX_PICKLE_STEPS && m->n_objects <= MAX_PICKLE_OBJECTS; step++) {
        int opcode = (int)take_number(m, 1);
        if (opcode == STOP) top(m);
        bool known = m->broken || opcode == STOP || run_data(m, opcode) || run_machinery(m, opcode);
        if (!arena_ok(m->arena, err)) return false;
        if (m->broken) return bad_input(err, "the pickle is truncated or damaged");
        if (!known)
            return bad_input(err,
                             "the pickle has the opcode 0x%02X, which is not supported; save "
                             "it with torch.save's default protocol",
                             opcode);
        if (opcode == STOP) return true;
    }
    return bad_input(err,
                     "the pickle is past the limit of %d objects or %d instructions; save the "
                     "model's state_dict() alone",
                     MAX_PICKLE_OBJECTS, MAX_PICKLE_STEPS);
}

Pickled *pickle_parse(Arena *arena, Bytes bytes, Error *err) {
    size_t room = 256 + (bytes.size < MAX_PICKLE_STEPS ? bytes.size : MAX_PICKLE_STEPS);
    Machine m = {.arena = arena,
                 .at = bytes.data,
                 .end = bytes.data + bytes.size,
                 .stack = arena_new(arena, Pickled *, room),
                 .memo = arena_new(arena, Pickled *, room),
                 .room = room};
    return arena_ok(arena, err) && run(&m, err) ? m.stack[m.depth - 1] : NULL;
}

Pickled *pickled_item(const Pickled *list, size_t i) {
    return list && list->kind == PICKLED_LIST && i < list->count ? list->items[i] : NULL;
}

const char *pickled_text(const Pickled *object, PickledKind kind) {
    return object && object->kind == kind ? object->text : NULL;
}

Pickled *pickled_get(const Pickled *dict, const char *key) {
    for (size_t i = 0; dict && dict->kind != PICKLED_LIST && i + 1 < dict->count; i += 2) {
        const char *name = pickled_text(dict->items[i], PICKLED_STRING);
        if (name && strcmp(name, key) == 0) return dict->items[i + 1];
    }
    return NULL;
}

bool pickled_calls(const Pickled *call, const char *global) {
    const char *name = call ? pickled_text(call->callable, PICKLED_GLOBAL) : NULL;
    return name && strcmp(name, global) == 0;
}
