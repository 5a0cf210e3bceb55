#include "train/sweep/names.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "common/format/name_index.h"
#include "common/run/commit.h"
#include "common/run/sweep_folder.h"

enum { LONGEST_VALUE = 20, LONGEST_VALUES = 72 };

/* Only characters that need no quoting in a shell or a CSV file. */
static void put_value(Text *name, const Value *value) {
    if (value->type == VALUE_BOOL) text_puts(name, value->boolean ? "true" : "false");
    if (value->type == VALUE_INTEGER) text_printf(name, "%" PRId64, value->integer);
    if (value->type == VALUE_FLOAT) text_printf(name, "%.4g", value->number);
    if (value->type == VALUE_STRING)
        for (const char *c = path_name(value->string); *c; c++)
            if (isalnum((unsigned char)*c) || strchr("._-", *c)) text_putc(name, *c);
    for (size_t i = 0; value->type >= VALUE_ARRAY && i < value->count; i++) {
        if (i) text_putc(name, '+');
        put_value(name, value->items[i]);
    }
}

static const char *short_key(const char *name) {
    const char *dot = strchr(name, '.');
    if (strcmp(name, "task.name") == 0) return "task";
    return dot && strcmp(name, "task.seed") != 0 ? dot + 1 : name;
}

static const char *new_name(Arena *arena, const Axes *axes, size_t combination, const char *id) {
    Text name = text_new(arena);
    for (const Axis *axis = axes->items; axis < axes->items + axes->count; axis++) {
        text_printf(&name, "%s%s=", name.size ? "_" : "", short_key(axis->setting.name));
        size_t longest = name.size + LONGEST_VALUE;
        put_value(&name, axis_value(axis, combination));
        if (name.size > longest) name.size = longest;
    }
    if (name.size > LONGEST_VALUES) name.size = LONGEST_VALUES;
    text_printf(&name, "%s-%s", name.size ? "" : "run", id);
    return text_string(&name);
}

/* A run outside the grid, as its commit describes it. */
typedef struct {
    uint64_t key;           /* its kin, plus the hash of its data */
    int64_t steps, reached; /* `reached` is -1 if there is no commit to go on from */
} Outsider;

static bool read_outsider(Arena *arena, const char *folder, Outsider *outsider, Error *err) {
    Commit commit;
    Config config, defaults;
    if (!commit_read(arena, folder, &commit, err) ||
        !config_parse(arena, folder, commit.config, &config, err) ||
        !config_defaults(arena, config.task_kind, &defaults, err))
        return err->status == STATUS_BAD_INPUT;
    Identity identity = identity_of(arena, &config, &defaults, commit.data_hash, commit.start_hash);
    *outsider =
        (Outsider){identity.kin + commit.data_hash, config.optimizer.steps, commit.state.step};
    return arena_ok(arena, err);
}

/* When what may change in a run is itself an axis, its values are different runs. */
static bool varies_the_changeable(const Axes *axes) {
    const Config constant_rate = {.optimizer.schedule = SCHEDULE_CONSTANT};
    for (size_t a = 0; a < axes->count; a++)
        if (config_may_change(&constant_rate, axes->items[a].setting.name)) return true;
    return false;
}

/* The runs that have no folder, by each key that a former self may have. */
static NameIndex index_homeless(Arena *arena, const Roster *roster) {
    NameIndex homeless = {0};
    for (size_t r = 0; r < roster->n_runs && !varies_the_changeable(&roster->axes); r++) {
        const RosterRun *run = &roster->runs[r];
        for (size_t i = 0; !run->exists && i < COUNT_OF(run->data_hashes); i++) {
            uint64_t sum = run->identity.kin + run->data_hashes[i];
            const char *key = arena_copy(arena, &sum, sizeof sum);
            if (key) name_index_add(arena, &homeless, key, sizeof sum, r);
        }
    }
    return homeless;
}

/* Raising train.steps, or saying how a file is read, gives every run a new ID. Each then takes over
 * the folder of the former self that got furthest. */
static bool find_forebears(Arena *arena, Roster *roster, const char **outside, Error *err) {
    NameIndex homeless = index_homeless(arena, roster);
    int64_t *furthest = arena_new(arena, int64_t, roster->n_runs);
    if (!arena_ok(arena, err)) return false;
    size_t kept = 0;
    for (size_t i = 0; i < roster->outside.count; i++) {
        Arena scratch = {0};
        Outsider old = {.reached = -1};
        const char *left = outside[i];
        bool ok = homeless.count == 0 ||
                  read_outsider(&scratch, path_join(&scratch, roster->folder, left), &old, err);
        arena_free(&scratch);
        if (!ok) return false;
        size_t r = name_index_find(&homeless, (const char *)&old.key, sizeof old.key);
        if (old.reached >= 0 && r != NAME_ABSENT && old.steps <= roster->runs[r].steps &&
            (!roster->runs[r].forebear || old.reached > furthest[r])) {
            left = roster->runs[r].forebear;
            roster->runs[r].forebear = outside[i];
            furthest[r] = old.reached;
        }
        if (left) outside[kept++] = left;
    }
    roster->outside.count = kept;
    return arena_ok(arena, err);
}

/* Indexes the runs by ID, and gives each the name that it would have if it were new. */
static bool name_afresh(Arena *arena, Roster *roster, NameIndex *by_id, Error *err) {
    for (size_t r = 0; r < roster->n_runs; r++) {
        RosterRun *run = &roster->runs[r];
        const char *id = arena_format(arena, "%0*" PRIx64, RUN_ID_DIGITS,
                                      run->identity.id >> (64 - 4 * RUN_ID_DIGITS));
        run->name = new_name(arena, &roster->axes, run->combination, id);
        if (!arena_ok(arena, err)) return false;
        size_t other = name_index_find(by_id, id, RUN_ID_DIGITS);
        if (other != NAME_ABSENT)
            return bad_input(err,
                             "%s and %s have the same ID by chance; leave one out of the sweep",
                             roster->runs[other].name, run->name);
        name_index_add(arena, by_id, id, RUN_ID_DIGITS, r);
    }
    return arena_ok(arena, err);
}

bool names_assign(Arena *arena, Roster *roster, Error *err) {
    NameIndex by_id = {0};
    const char **names = NULL;
    size_t n_names = 0;
    if (!name_afresh(arena, roster, &by_id, err) ||
        (path_exists(roster->folder) && !folder_list(arena, roster->folder, &names, &n_names, err)))
        return false;
    roster->outside.items = names;
    for (size_t i = 0; i < n_names; i++) {
        const char *id = sweep_run_id(names[i]);
        size_t r = id ? name_index_find(&by_id, id, RUN_ID_DIGITS) : NAME_ABSENT;
        if (r != NAME_ABSENT && !roster->runs[r].exists) {
            roster->runs[r].name = names[i];
            roster->runs[r].exists = true;
        } else if (id) {
            names[roster->outside.count++] = names[i];
        }
    }
    return !names || find_forebears(arena, roster, names, err);
}
