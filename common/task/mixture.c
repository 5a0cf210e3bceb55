/* Each row comes from one of several tasks, chosen by weight. Every position's class is its row's
 * part. The best predictor would have to infer the part, so the optimal loss is not known; the
 * reference `known_part` is told it, and is a lower bound. */
#include <string.h>

#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/data/vocabulary.h"
#include "common/task/generator.h"

typedef struct {
    TaskParts parts;
} Options;

static const Key KEYS[] = {
    {OPTION(parts, KEY_TASKS),
     .help = "the tasks to mix: each [[task.parts]] holds a task's keys, a weight and perhaps a "
             "label"},
    {0},
};

const Key PART_KEYS[] = {
    {"weight", KEY_REAL, offsetof(TaskPart, weight), "1.0", 0, 1e12,
     .help = "how often its rows come, relative to the other parts'"},
    {"label", KEY_STRING, offsetof(TaskPart, label), "\"\"",
     .help = "the name of its class; by default that of its task"},
    {0},
};

static const char *const REFERENCES[] = {"known_part"};

typedef struct {
    Task *parts;
    double *weights, total;
    Feature part;
} Tables;

static bool name_classes(Arena *arena, Task *task, TaskParts parts, Error *err) {
    const char **names = arena_new(arena, const char *, parts.count);
    if (!names) return out_of_memory(err);
    for (size_t p = 0; p < parts.count; p++) {
        const TaskPart *part = &parts.items[p];
        size_t n_alike = 0;
        for (size_t q = 0; q < parts.count; q++)
            n_alike += strcmp(parts.items[q].task.name, part->task.name) == 0;
        names[p] = *part->label   ? part->label
                   : n_alike == 1 ? part->task.name
                                  : arena_format(arena, "%s_%zu", part->task.name, p);
        for (size_t q = 0; q < p && !arena->failed; q++)
            if (strcmp(names[p], names[q]) == 0)
                return bad_input(err, "two of task.parts are called %s; change a label", names[p]);
    }
    task->classes = (StringList){names, parts.count};
    return arena_ok(arena, err);
}

/* A token that one part calls only by its id takes the name that another gives it. */
static bool merge_names(Arena *arena, const char *const **ours, const char *const *theirs,
                        int count, Error *err) {
    if (!*ours) *ours = theirs;
    if (!theirs || *ours == theirs) return true;
    const char **merged = arena_new(arena, const char *, (size_t)count);
    if (!merged) return out_of_memory(err);
    for (int id = 0; id < count; id++) {
        merged[id] = name_is_id((*ours)[id], (size_t)id) ? theirs[id] : (*ours)[id];
        if (!name_is_id(theirs[id], (size_t)id) && strcmp(merged[id], theirs[id]) != 0)
            return bad_input(err,
                             "its token %d is %s, but %s in the vocabulary of the parts before", id,
                             theirs[id], merged[id]);
    }
    *ours = merged;
    return true;
}

static bool add_part(Arena *arena, Task *task, const TaskPart *settings, bool is_first, Task *part,
                     Error *err) {
    if (!task_open_within(arena, &settings->task, task->n_ctx, task, part, err)) return false;
    if (is_first) task_take_vocabulary(task, part);
    if (part->d_vocab != task->d_vocab || part->d_vocab_out != task->d_vocab_out)
        return bad_input(err,
                         "it has %d tokens and %d outputs, and the first part %d and %d; the parts "
                         "share one vocabulary, so give them the same d_vocab",
                         part->d_vocab, part->d_vocab_out, task->d_vocab, task->d_vocab_out);
    if (part->content_hash)
        task->content_hash =
            hash_bytes(&part->content_hash, sizeof part->content_hash, task->content_hash);
    return merge_names(arena, &task->token_names, part->token_names, task->d_vocab, err) &&
           merge_names(arena, &task->output_names, part->output_names, task->d_vocab_out, err);
}

static bool open_task(Arena *arena, Task *task, Error *err) {
    TaskParts parts = ((const Options *)task->settings.options)->parts;
    Tables *t = arena_new(arena, Tables, 1);
    if (!t) return out_of_memory(err);
    t->parts = arena_new(arena, Task, parts.count);
    t->weights = arena_new(arena, double, parts.count);
    if (!arena_ok(arena, err) || !name_classes(arena, task, parts, err)) return false;
    bool all_known = true;
    task->own_targets = true;
    for (size_t p = 0; p < parts.count; p++) {
        const Task *part = &t->parts[p];
        if (!add_part(arena, task, &parts.items[p], p == 0, &t->parts[p], err))
            return error_in(err, "task.parts.%zu (%s): ", p, task->classes.items[p]);
        t->total += t->weights[p] = parts.items[p].weight;
        task->own_targets &= part->own_targets;
        all_known &= part->knows_true_probs;
        strings_add_all(arena, &task->warnings, part->warnings);
        for (size_t f = 0; f < part->facts.count; f++)
            task_add_fact(
                arena, task,
                arena_format(arena, "%s: %s", task->classes.items[p], part->facts.items[f]));
    }
    if (t->total == 0) return bad_input(err, "every weight of task.parts is 0; raise one");
    t->part = (Feature){"part", .width = 1, .is_category = true, .categories = task->classes};
    task->features = (FeatureList){&t->part, 1};
    if (all_known) task->references = STRING_LIST(REFERENCES);
    task->scratch_size = all_known ? (size_t)task->n_ctx * (size_t)task->d_vocab_out : 0;
    task->tables = t;
    return true;
}

static void draw(const Task *task, Random *random, bool held_out, Sequence *row) {
    const Tables *t = task->tables;
    int p = draw_weighted(random, t->weights, (int)task->classes.count, t->total);
    Sequence own = {.tokens = row->tokens, .targets = row->targets, .true_probs = row->scratch};
    task_draw_row(&t->parts[p], random, held_out, &own);
    row->length = own.length;
    for (int i = 0; i < row->length; i++) {
        row_set_class(row, i, p);
        row_set_feature(task, row, i, 0, p);
        if (row->references && row->scratch && row->targets[i] != UNSCORED)
            row->references[i] = row_probs(task, &own, i)[row->targets[i]];
    }
}

static void generate(const Task *task, Random *random, Sequence *row) {
    draw(task, random, false, row);
}

static void generate_held_out(const Task *task, Random *random, Sequence *row) {
    draw(task, random, true, row);
}

const TaskKind MIXTURE_TASK = {
    .name = "mixture",
    .summary = "rows from several tasks over one vocabulary, each with a weight",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
    .generate = generate,
    .generate_held_out = generate_held_out,
};
