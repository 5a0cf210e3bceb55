/* What holds for every generated task. A new task is covered here as soon as it is registered. */
#include "tests/support/tasks.h"

#include <string.h>

#include "common/base/pool.h"
#include "common/model/spec.h"

static void check_names(const char *const *names, int n) {
    for (int i = 0; i < n; i++) {
        assert_true(names[i][0] != '\0' && !strpbrk(names[i], " \t,;"));
        for (int j = 0; j < i; j++) assert_string_not_equal(names[i], names[j]);
        /* Typed among names or among ids, a number must mean the same token. */
        if (strspn(names[i], "0123456789") == strlen(names[i]))
            assert_string_equal(names[i], test_format("%d", i));
    }
}

static void check_position(const Task *task, const Sequence *row, int i) {
    assert_in_range(row->tokens[i], 0, task->d_vocab - 1);
    if (row->classes) assert_in_range(row->classes[i], 0, task->classes.count - 1);
    if (row->targets[i] == UNSCORED) return;
    assert_in_range(row->targets[i], 0, task->d_vocab_out - 1);
    for (size_t k = 0; k < task->references.count; k++) {
        double prob = row->references[(size_t)i * task->references.count + k];
        assert_true(prob > 0 && prob <= 1);
    }
    if (!row->true_probs) return;
    const double *probs = row->true_probs + (size_t)i * (size_t)task->d_vocab_out;
    double total = 0;
    for (int k = 0; k < task->d_vocab_out; k++) total += probs[k];
    assert_close(total, 1, 1e-10);
    assert_true(probs[row->targets[i]] > 0);
}

static void check_rows(const Task *task, int n_rows) {
    Sequence plain = task_new_row(&test_arena, task, false);
    FOR_ROWS(row, task, n_rows) {
        assert_in_range(row.length, 1, task->n_ctx);
        for (int i = 0; i < row.length; i++) check_position(task, &row, i);
        task_held_out_row(task, row_index, &plain);
        assert_int_equal(plain.length, row.length);
        assert_memory_equal(plain.tokens, row.tokens, (size_t)row.length * sizeof(int32_t));
        assert_memory_equal(plain.targets, row.targets, (size_t)row.length * sizeof(int32_t));
    }
}

TEST(rows_are_valid_at_every_context_or_it_is_refused) {
    for (const TaskKind *const *kind = TASK_KINDS; *kind; kind++) {
        if (!(*kind)->generate || strcmp((*kind)->name, "mixture") == 0) continue;
        int n_opened = 0;
        for (int n_ctx = 1; n_ctx <= 34; n_ctx++) {
            Task task;
            if (!try_task(test_format("name = '%s'", (*kind)->name), n_ctx, &task)) {
                assert_int_equal(test_error.status, STATUS_BAD_INPUT);
                assert_contains(test_error.message, "n_ctx");
                continue;
            }
            if (n_opened++ == 0) check_names(task.token_names, task.d_vocab);
            check_rows(&task, 20);
        }
        assert_true(n_opened >= 10);
    }
}

/* Every branch of every generator, small enough that whole prefixes recur. */
static const struct {
    const char *keys;
    int n_ctx;
} SMALL_TASKS[] = {
    {"name = 'induction', d_vocab = 2", 8},
    {"name = 'induction', d_vocab = 3, copy_prob = 0.5", 5},
    {"name = 'bigram', d_vocab = 5", 3},
    {"name = 'skip_trigram', d_vocab = 5, n_trigrams = 1", 5},
    {"name = 'skip_trigram', d_vocab = 6, n_trigrams = 2, shared_source = true", 4},
    {"name = 'skip_trigram', d_vocab = 4, n_trigrams = 1, use_up_source = true", 7},
    {"name = 'markov'", 6},
    {"name = 'markov', d_vocab = 3, concentration = 0.3", 4},
    {"name = 'markov', d_vocab = 3, n_chains = 3", 4},
    {"name = 'markov', n_chains = 2, concentration = 0.01", 6},
    {"name = 'hmm'", 4},
    {"name = 'hmm', process = 'rrxor'", 7},
    {"name = 'hmm', process = 'zero_one_random'", 6},
    {"name = 'hmm', transitions = [[[0.1, 0.2], [0, 0.3]], [[0.7, 0], [0.4, 0.3]]]", 5},
    {"name = 'triggers', d_vocab = 4, n_triggers = 2", 4},
    {"name = 'triggers', d_vocab = 3, n_triggers = 1, score_all = false", 5},
    {"name = 'triggers', d_vocab = 5, n_triggers = 2, backcopy = true", 5},
    {"name = 'recall', n_items = 3, n_labels = 2, bursty_prob = 0.5, relabel_prob = 0.5", 5},
    {"name = 'repeat', d_vocab = 2, min_period = 1, max_period = 5", 7},
    {"name = 'repeat', d_vocab = 3, min_period = 3, max_period = 3", 5},
    {"name = 'max', d_vocab = 4", 3},
    {"name = 'sort', d_vocab = 5", 7},
    {"name = 'first_unique', d_vocab = 4", 5},
    {"name = 'addition'", 4},
    {"name = 'palindrome', d_vocab = 4", 7},
};

/* A tree of the prefixes seen, with the targets that came after each. */
typedef struct Prefix {
    struct Prefix *children[12];
    double visits, counts[12], probs[12];
} Prefix;

static void record(const Task *task, const Sequence *row, Prefix *prefix) {
    size_t width = (size_t)task->d_vocab_out;
    for (int i = 0; i < row->length; i++) {
        Prefix **child = &prefix->children[row->tokens[i]];
        if (!*child) *child = arena_new(&test_arena, Prefix, 1);
        prefix = *child;
        if (row->targets[i] == UNSCORED) continue;
        const double *probs = row->true_probs + (size_t)i * width;
        if (prefix->visits++ == 0) memcpy(prefix->probs, probs, width * sizeof *probs);
        for (size_t k = 0; k < width; k++)
            require(probs[k] == prefix->probs[k], "true_probs saw hidden state");
        prefix->counts[row->targets[i]]++;
    }
}

static int count_misfits(const Prefix *prefix) {
    int misfits = 0;
    for (size_t k = 0; k < COUNT_OF(prefix->children); k++) {
        if (prefix->children[k]) misfits += count_misfits(prefix->children[k]);
        if (prefix->visits > 0)
            misfits += !frequency_fits(prefix->counts[k], prefix->visits, prefix->probs[k]);
    }
    return misfits;
}

/* Rows come from `drawn`, and their true probabilities from `described`. */
static int misfits_between(const Task *drawn, const Task *described) {
    Prefix root = {0};
    FOR_ROWS(row, drawn, 40000) {
        if (described != drawn) {
            memset(row.true_probs, 0, (size_t)(drawn->n_ctx * drawn->d_vocab_out) * sizeof(double));
            described->kind->describe(described, &row);
        }
        record(drawn, &row, &root);
    }
    return count_misfits(&root);
}

TEST(true_probs_are_the_frequencies_after_each_prefix) {
    for (size_t i = 0; i < COUNT_OF(SMALL_TASKS); i++) {
        const Task *task = test_task(SMALL_TASKS[i].keys, SMALL_TASKS[i].n_ctx);
        check_rows(task, 100);
        require(misfits_between(task, task) == 0, "%s", SMALL_TASKS[i].keys);
    }
}

TEST(that_check_notices_a_slightly_wrong_generator) {
    const Task *drawn = test_task("name = 'induction', d_vocab = 2, copy_prob = 0.77", 8);
    assert_true(misfits_between(drawn, test_task("name = 'induction', d_vocab = 2", 8)) > 0);
}

static void make_row(void *context, int item, int thread) {
    (void)thread;
    const Task *task = context;
    static int32_t tokens[4][MAX_CONTEXT], targets[4][MAX_CONTEXT];
    Sequence row = {.tokens = tokens[item], .targets = targets[item]};
    task_train_row(task, (Batch){.size = 4}, item, &row);
    if (row.length < task->n_ctx - 2) abort();
}

TEST(the_largest_rows_fit_a_workers_stack) {
    static const char *const LARGEST[] = {
        "name = 'induction', d_vocab = 65536",
        "name = 'induction', d_vocab = 1",
        "name = 'skip_trigram', d_vocab = 65536",
        "name = 'markov', d_vocab = 128",
        "name = 'sort', d_vocab = 65536",
        "name = 'first_unique', d_vocab = 65536",
        "name = 'recall', n_items = 32768, n_labels = 32768, burstiness = 381, zipf = 4",
    };
    Pool *pool = pool_create(&test_arena, 4, &test_error);
    assert_ok(pool);
    for (size_t i = 0; i < COUNT_OF(LARGEST); i++)
        pool_run(pool, 4, make_row, (void *)test_task(LARGEST[i], MAX_CONTEXT));
    pool_destroy(pool);
}

TEST(settings_that_cannot_work_are_refused) {
    static const struct {
        const char *keys;
        int n_ctx;
        const char *words;
    } CASES[] = {
        {"name = 'inductoin'", 8, "did you mean induction?"},
        {"name = 'induction', copy_prob = 1.5", 8, "copy_prob"},
        {"name = 'skip_trigram', d_vocab = 12", 8, "at least 13"},
        {"name = 'triggers', d_vocab = 5", 8, "task.n_triggers"},
        {"name = 'triggers', backcopy = true, fixed_triggers = false", 8, "task.backcopy"},
        {"name = 'recall', burstiness = 2", 7, "does not divide the 3 pairs"},
        {"name = 'recall', n_labels = 2", 7, "task.n_labels"},
        {"name = 'recall', n_items = 2", 7, "task.n_items"},
        {"name = 'repeat', min_period = 9, max_period = 8", 32, "task.min_period"},
        {"name = 'sort', d_vocab = 10", 20, "at least 11"},
    };
    Task task;
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_refused(try_task(CASES[i].keys, CASES[i].n_ctx, &task), CASES[i].words);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_are_valid_at_every_context_or_it_is_refused),
        cmocka_unit_test(true_probs_are_the_frequencies_after_each_prefix),
        cmocka_unit_test(that_check_notices_a_slightly_wrong_generator),
        cmocka_unit_test(the_largest_rows_fit_a_workers_stack),
        cmocka_unit_test(settings_that_cannot_work_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
