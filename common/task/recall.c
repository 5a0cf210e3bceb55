/* Item-label pairs, then an item whose label is the target (Singh et al. 2024, Reddy 2023).
 *
 * A bursty row shows a few distinct items `burstiness` times each, in random order, and asks about
 * one of them; if it is relabelled, they get distinct labels for that row alone. In any other row
 * the items and the query are independent. An item's usual label is its number modulo n_labels. */
#include "common/task/generator.h"

typedef struct {
    int n_items, n_labels, burstiness;
    double bursty_prob, relabel_prob, zipf;
} Options;

static const Key KEYS[] = {
    {OPTION(n_items, KEY_INT), .fallback = "50", .least = 1, .most = (double)MAX_DRAWN_VOCAB / 2,
     .help = "number of items"},
    {OPTION(n_labels, KEY_INT), .fallback = "5", .least = 1, .most = (double)MAX_DRAWN_VOCAB / 2,
     .help = "number of labels"},
    {OPTION(burstiness, KEY_INT), .fallback = "1", .least = 1, .most = 1024,
     .help = "times that a bursty row shows each item"},
    {OPTION(bursty_prob, KEY_REAL), .fallback = "1.0", .least = 0, .most = 1,
     .help = "share of rows that are bursty"},
    {OPTION(relabel_prob, KEY_REAL), .fallback = "1.0", .least = 0, .most = 1,
     .help = "share of bursty rows whose labels are drawn afresh"},
    {OPTION(zipf, KEY_REAL), .fallback = "0.0", .least = 0, .most = 4,
     .help = "item k has frequency (k + 1)^-zipf"},
    {0},
};

enum { CONTEXT, IN_CONTEXT, IN_WEIGHTS };
static const char *const CLASSES[] = {
    [CONTEXT] = "context", [IN_CONTEXT] = "in_context", [IN_WEIGHTS] = "in_weights"};

/* Picks the label of a random pair: the plateau before an induction head forms. */
static const char *const REFERENCES[] = {"any_shown_label"};

static int count_pairs(const Task *task) {
    return (task->n_ctx - 1) / 2;
}

static bool check_bursts(const Options *options, int n_pairs, Error *err) {
    int n_shown = n_pairs / options->burstiness;
    if (n_pairs % options->burstiness != 0)
        return bad_input(err,
                         "task.burstiness is %d, which does not divide the %d pairs that "
                         "model.n_ctx has room for",
                         options->burstiness, n_pairs);
    const char *scarce = n_shown > options->n_items                                 ? "n_items"
                         : n_shown > options->n_labels && options->relabel_prob > 0 ? "n_labels"
                                                                                    : NULL;
    if (!scarce) return true;
    return bad_input(err,
                     "a row shows %d distinct items, so task.%s must be at least that; or lower "
                     "model.n_ctx, which is twice the pairs plus one",
                     n_shown, scarce);
}

static bool open_task(Arena *arena, Task *task, Error *err) {
    const Options *options = task->settings.options;
    if (!task_needs_context(task, 3, err)) return false;
    if (options->bursty_prob > 0 && !check_bursts(options, count_pairs(task), err)) return false;
    const char **names = task_vocabulary(arena, task, options->n_items + options->n_labels);
    if (!names) return out_of_memory(err);
    for (int k = 0; k < options->n_items; k++) names[k] = arena_format(arena, "item%d", k);
    for (int k = 0; k < options->n_labels; k++)
        names[options->n_items + k] = arena_format(arena, "label%d", k);
    task->tables = categorical_zipf(arena, options->n_items, options->zipf);
    task->classes = STRING_LIST(CLASSES);
    /* Its loss is infinite once the answer can be missing from the row. */
    if (options->bursty_prob == 1) task->references = STRING_LIST(REFERENCES);
    task->knows_true_probs = true;
    task->own_targets = true;
    return true;
}

/* Pair `n_pairs` is the query, whose label is the target. */
static void put_pair(const Task *task, Sequence *row, int pair, int32_t item, int32_t label) {
    const Options *options = task->settings.options;
    row->tokens[2 * pair] = item;
    int32_t *place =
        pair < count_pairs(task) ? &row->tokens[2 * pair + 1] : &row->targets[2 * pair];
    *place = options->n_items + label;
}

static void generate_bursty(const Task *task, Random *random, Sequence *row) {
    const Options *options = task->settings.options;
    int n_pairs = count_pairs(task), n_shown = n_pairs / options->burstiness;
    int32_t items[n_shown], labels[n_shown], order[n_pairs];
    categorical_draw_distinct(task->tables, random, n_shown, items);
    for (int k = 0; k < n_shown; k++) labels[k] = items[k] % options->n_labels;
    if (draw_chance(random, options->relabel_prob))
        draw_subset(random, options->n_labels, n_shown, labels);

    draw_subset(random, n_pairs, n_pairs, order);
    for (int pair = 0; pair <= n_pairs; pair++) {
        int k = pair < n_pairs ? order[pair] / options->burstiness : random_below(random, n_shown);
        put_pair(task, row, pair, items[k], labels[k]);
    }
}

static void generate(const Task *task, Random *random, Sequence *row) {
    const Options *options = task->settings.options;
    row_start_unscored(row, 2 * count_pairs(task) + 1);
    if (draw_chance(random, options->bursty_prob)) {
        generate_bursty(task, random, row);
        return;
    }
    for (int pair = 0; pair <= count_pairs(task); pair++) {
        int32_t item = categorical_draw(task->tables, random);
        put_pair(task, row, pair, item, item % options->n_labels);
    }
}

static void describe(const Task *task, Sequence *row) {
    int query = row->length - 1, n_right = 0;
    bool shown = index_of(row->tokens, query, row->tokens[query]) >= 0;
    row_set_class(row, query, shown ? IN_CONTEXT : IN_WEIGHTS);
    describe_certain(task, row);
    for (int i = 1; i < query; i += 2) n_right += row->tokens[i] == row->targets[query];
    if (row->references && task->references.count)
        row->references[query] = (double)n_right / count_pairs(task);
}

const TaskKind RECALL_TASK = {
    .name = "recall",
    .summary = "item-label pairs, then an item to label",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
    .generate = generate,
    .describe = describe,
};
