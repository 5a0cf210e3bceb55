#include "common/run/sweep_folder.h"

#include <stdio.h>
#include <string.h>

#include "common/base/version.h"
#include "common/config/source.h"
#include "common/format/json.h"
#include "common/format/name_index.h"
#include "common/run/lock.h"

enum { LARGEST_INDEX = 64 << 20 };

bool sweep_is_folder(const char *path) {
    char index[4096]; /* on the stack, since running out of memory must not read as "no" */
    int length = snprintf(index, sizeof index, "%s/" SWEEP_INDEX, path);
    return length > 0 && (size_t)length < sizeof index && path_exists(index);
}

const char *sweep_run_id(const char *name) {
    const char *dash = strrchr(name, '-');
    bool has_id = dash && strlen(dash + 1) == RUN_ID_DIGITS &&
                  strspn(dash + 1, "0123456789abcdef") == RUN_ID_DIGITS;
    return has_id ? dash + 1 : NULL;
}

static void write_index(Text *text, const SweepListing *listing) {
    JsonWriter json = {.text = text};
    json_open_object(&json, NULL);
    json_integer(&json, "headlight_format", FORMAT_VERSION);
    json_strings(&json, "axes", listing->axes);
    json_open_array(&json, "runs");
    for (const SweepRun *run = listing->runs; run < listing->runs + listing->n_runs; run++) {
        if (!run->in_grid) continue;
        json_open_object(&json, NULL);
        json_string(&json, "name", run->name);
        json_integer(&json, "steps", run->steps);
        json_open_array(&json, "values");
        for (size_t a = 0; a < listing->axes.count; a++) json_value(&json, NULL, run->values[a]);
        json_close_array(&json);
        json_close_object(&json);
    }
    json_close_array(&json);
    json_close_object(&json);
    text_putc(text, '\n');
}

/* An index that is already right is not touched, so a thousand shards that start together write
 * nothing. If another process is writing one at this moment, that one stands. */
static bool update_index(Arena *arena, const char *folder, const Text *text, Error *err) {
    const char *path = path_join(arena, folder, SWEEP_INDEX);
    if (path_exists(path)) {
        Bytes old;
        if (!file_read(arena, path, LARGEST_INDEX, &old, err)) return false;
        if (strcmp(old.data, text->data) == 0) return true;
        if (strncmp(old.data, text->data, strcspn(text->data, ",")) != 0)
            return bad_input(err,
                             "%s: this is not an index that Headlight " HEADLIGHT_VERSION
                             " wrote; move it away, or choose another --out",
                             path);
    }
    Lock lock;
    bool ok = lock_take(arena, folder, &lock, err) &&
              (lock.state != LOCK_HELD || folder_tidy(folder, err)) &&
              (lock.state == LOCK_BUSY || file_publish(path, text->data, text->size, err));
    lock_release(&lock);
    return ok;
}

bool sweep_write_index(const char *folder, const SweepListing *listing, Error *err) {
    Arena scratch = {0};
    Text text = text_new(&scratch);
    write_index(&text, listing);
    bool ok = arena_ok(&scratch, err) && update_index(&scratch, folder, &text, err);
    arena_free(&scratch);
    return ok;
}

/* Leaves room in the listing for `spare` more runs. False for a malformed index. */
static bool take_index(Arena *arena, const Value *root, size_t spare, SweepListing *listing) {
    const Value *axes = value_get(root, "axes"), *runs = value_get(root, "runs");
    if (!value_is(axes, VALUE_ARRAY) || !value_is(runs, VALUE_ARRAY)) return false;
    const char **names = arena_new(arena, const char *, axes->count);
    *listing = (SweepListing){
        {names, axes->count}, arena_new(arena, SweepRun, runs->count + spare), runs->count};
    if (arena->failed) return false;
    for (size_t a = 0; a < axes->count; a++) {
        if (!value_is(axes->items[a], VALUE_STRING)) return false;
        names[a] = axes->items[a]->string;
    }
    for (size_t r = 0; r < runs->count; r++) {
        const Value *name = value_get(runs->items[r], "name");
        const Value *values = value_get(runs->items[r], "values");
        const Value *steps = value_get(runs->items[r], "steps");
        if (!value_is(steps, VALUE_INTEGER) || !value_is(name, VALUE_STRING) ||
            strchr(name->string, '/') || !value_is(values, VALUE_ARRAY) ||
            values->count != axes->count)
            return false;
        listing->runs[r] =
            (SweepRun){name->string, NULL, true, (const Value **)values->items, steps->integer};
    }
    return true;
}

static bool read_index(Arena *arena, const char *folder, size_t spare, SweepListing *listing,
                       Error *err) {
    const char *path = path_join(arena, folder, SWEEP_INDEX);
    Bytes text;
    if (!file_read(arena, path, LARGEST_INDEX, &text, err)) return false;
    const Value *root = json_parse(arena, path, text, err);
    if (!root) return false;
    const Value *format = value_get(root, "headlight_format");
    if (value_is(format, VALUE_INTEGER) && format->integer > FORMAT_VERSION)
        return bad_input(err,
                         "%s: format %.0f is newer than Headlight " HEADLIGHT_VERSION
                         " can read; upgrade Headlight",
                         path, format->number);
    if (value_is(format, VALUE_INTEGER) && take_index(arena, root, spare, listing)) return true;
    return arena_ok(arena, err) &&
           bad_input(err, "%s: this is not a sweep's index; remove it, and run the sweep again",
                     path);
}

/* Its values are those of its config, where that can be read. */
static bool add_outsider(Arena *arena, const char *folder, const char *name, SweepListing *listing,
                         Error *err) {
    const Value **values = arena_new(arena, const Value *, listing->axes.count);
    const char *config = path_join(arena, path_join(arena, folder, name), RUN_CONFIG);
    if (!arena_ok(arena, err)) return false;
    listing->runs[listing->n_runs++] = (SweepRun){name, NULL, false, values, 0};
    Source source;
    if (!source_read(arena, config, (StringList){0}, &source, err))
        return err->status == STATUS_BAD_INPUT;
    for (size_t a = 0; a < listing->axes.count; a++) {
        const Setting *setting = settings_find(&source.settings, listing->axes.items[a]);
        values[a] = setting ? setting->value : NULL;
    }
    return true;
}

bool sweep_list(Arena *arena, const char *folder, SweepListing *listing, Error *err) {
    const char **names;
    size_t n_names;
    if (!folder_list(arena, folder, &names, &n_names, err) ||
        !read_index(arena, folder, n_names, listing, err))
        return false;
    NameIndex grid = {0};
    for (size_t r = 0; r < listing->n_runs; r++) {
        const char *name = listing->runs[r].name;
        name_index_add(arena, &grid, name, strlen(name), r);
    }
    for (size_t i = 0; i < n_names; i++) {
        bool known = name_index_find(&grid, names[i], strlen(names[i])) != NAME_ABSENT;
        if (!known && sweep_run_id(names[i]) &&
            !add_outsider(arena, folder, names[i], listing, err))
            return false;
    }
    for (size_t r = 0; r < listing->n_runs; r++)
        listing->runs[r].folder = path_join(arena, folder, listing->runs[r].name);
    return arena_ok(arena, err);
}

bool sweep_run_state(SweepRun *run, RunState *state, Error *err) {
    if (!run_state(run->folder, state, err)) return false;
    if (state->step > run->steps) run->in_grid = false;
    if (state->status == RUN_FINISHED && state->step < run->steps) state->status = RUN_UNFINISHED;
    return true;
}
