/* Hidden Markov processes, pools of chains and mixtures, against their stated distributions. */
#include "tests/support/tasks.h"

#include <math.h>
#include <string.h>

#include "common/task/generator.h"

/* The expected optimal loss after n tokens, over every row. The first token must be uniform. */
static double loss_by_enumeration(const char *keys, int n) {
    const Task *task = test_task(keys, n);
    Sequence row = task_new_row(&test_arena, task, true);
    double loss = 0;
    row.length = n;
    for (int code = 0; code < (int)pow(3, n); code++) {
        for (int i = 0, rest = code; i < n; i++, rest /= 3) row.tokens[i] = rest % 3;
        memset(row.true_probs, 0, (size_t)n * 3 * sizeof(double));
        task->kind->describe(task, &row);
        double chance = 1.0 / 3;
        for (int i = 1; i < n; i++) chance *= row_probs(task, &row, i - 1)[row.tokens[i]];
        const double *last = row_probs(task, &row, n - 1);
        for (int z = 0; z < 3; z++) loss -= chance * last[z] * log(last[z]);
    }
    return loss;
}

TEST(mess3_has_its_known_optimal_losses) {
    assert_close(loss_by_enumeration("name = 'hmm', x = 0.05, a = 0.85", 8), 0.79346, 5e-6);
    assert_close(loss_by_enumeration("name = 'hmm', x = 0.05, a = 0.85", 1), 0.85772, 5e-6);
    assert_close(loss_by_enumeration("name = 'hmm', x = 0.15, a = 0.6", 3), 1.08900, 5e-6);
    assert_close(loss_by_enumeration("name = 'hmm', x = 0.5, a = 0.6", 2), 1.09066, 5e-6);
}

enum { BELIEF, STATE, CONSTRAINED };

TEST(the_belief_is_the_frequency_of_the_hidden_state) {
    const Task *task = test_task("name = 'hmm', process = 'rrxor'", 4);
    double counts[16][5] = {0}, beliefs[16][5] = {0}, visits[16] = {0}, first[5] = {0};
    FOR_ROWS(row, task, 40000) {
        int prefix = row.tokens[0] + 2 * row.tokens[1] + 4 * row.tokens[2] + 8 * row.tokens[3];
        visits[prefix]++;
        counts[prefix][(int)*row_feature(task, &row, 3, STATE)]++;
        memcpy(beliefs[prefix], row_feature(task, &row, 3, BELIEF), sizeof beliefs[0]);
        first[(int)*row_feature(task, &row, 0, STATE)]++;
        for (int i = 2; i < 4; i++)
            if (*row_feature(task, &row, i, STATE) == 0)
                assert_int_equal(row.tokens[i], row.tokens[i - 1] ^ row.tokens[i - 2]);
    }
    for (int state = 0; state < 5; state++) {
        assert_frequency(first[state], 40000, state ? 1.0 / 6 : 1.0 / 3);
        for (int p = 0; p < 16; p++)
            if (visits[p] > 0) assert_frequency(counts[p][state], visits[p], beliefs[p][state]);
    }
}

/* For Mess3 it is pi + c * the sum of (1 - 3x)^(t - s) (onehot(z_s) - pi). */
TEST(the_constrained_belief_has_its_closed_form) {
    const Task *task = test_task("name = 'hmm', x = 0.5, a = 0.6", 6);
    FOR_ROWS(row, task, 10)
    for (int k = 0; k < 3; k++) {
        double expected = 1.0 / 3;
        for (int s = 0; s < 6; s++)
            expected += 0.25 * pow(-0.5, 5 - s) * ((row.tokens[s] == k) - 1.0 / 3);
        assert_close(row_feature(task, &row, 5, CONSTRAINED)[k], expected, 1e-12);
    }
}

TEST(matrices_give_the_rows_of_the_named_process) {
    const Task *named = test_task("name = 'hmm', process = 'zero_one_random'", 9);
    const Task *own = test_task("name = 'hmm', transitions = [[[0, 1, 0], [0, 0, 0], [0.5, 0, 0]], "
                                "[[0, 0, 0], [0, 0, 1], [0.5, 0, 0]]]",
                                9);
    Sequence other = task_new_row(&test_arena, own, true);
    FOR_ROWS(row, named, 50) {
        task_held_out_row(own, row_index, &other);
        assert_memory_equal(row.tokens, other.tokens, 9 * sizeof(int32_t));
        assert_memory_equal(row.true_probs, other.true_probs, 18 * sizeof(double));
    }
}

TEST(what_is_not_a_process_is_refused_with_the_reason) {
    static const char *const CASES[][2] = {
        {"[[[0.5, 0.5], [0.5, 0.5]], [[0, 0], [0.1, 0]]]", "leaving state 1 sum to 1.1"},
        {"[[[1.5, -0.5], [0.5, 0.5]]]", "[0][0][0] is 1.5"},
        {"[[[nan]]]", "is nan"},
        {"[[[0.5, 0.5]]]", "square"},
        {"[[[0.5]], [[0.2, 0.3], [1, 0]]]", "transitions[1] must be a matrix of 1 rows"},
        {"[[0.5, 0.5], [0.5, 0.5]]", "[token][from][to]"},
        {"[[['a']]]", "a string, not a number"},
        {"3", "a square matrix for each token"},
        {"[[[1, 0], [0, 0]], [[0, 0], [0, 1]]]", "no single stationary"},
        {"[[[1]]], process = 'mess3'", "each give the process"},
    };
    Task task;
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_refused(
            try_task(test_format("name = 'hmm', transitions = %s", CASES[i][0]), 4, &task),
            CASES[i][1]);
}

/* ---- A pool of chains ---- */

enum { HIDDEN = 3, UNIGRAM_RETRIEVAL, BIGRAM_RETRIEVAL, N_REFERENCES, N_CHAINS = 3 };

/* By Bayes's rule, on two-state tables whose stationary chance of z is P[1-z][z] / (P01 + P10). */
static double retrieved(double tables[N_CHAINS][2][2], const Sequence *row, int at, bool by_steps) {
    double total = 0, sum = 0;
    for (int c = 0; c < N_CHAINS; c++) {
        double weight = 1, (*p)[2] = tables[c];
        for (int i = 0; i <= at; i++) {
            int z = row->tokens[i];
            if (!by_steps) weight *= p[1 - z][z] / (p[0][1] + p[1][0]);
            if (by_steps && i > 0) weight *= p[row->tokens[i - 1]][z];
        }
        total += weight;
        sum += weight * p[row->tokens[at]][row->targets[at]];
    }
    return sum / total;
}

TEST(rows_come_from_the_pool_and_retrieval_is_bayes_s_rule) {
    const Task *task = test_task("name = 'markov', n_chains = 3", 6);
    double tables[N_CHAINS][2][2] = {0}, steps[N_CHAINS][2][2] = {0}, rows[N_CHAINS] = {0};
    FOR_ROWS(row, task, 9000) {
        int chain = (int)row.features[0];
        rows[chain]++;
        for (int i = 0; i < row.length; i++) {
            steps[chain][row.tokens[i]][row.targets[i]]++;
            tables[chain][row.tokens[i]][row.targets[i]] =
                row.references[i * N_REFERENCES + HIDDEN];
        }
    }
    for (int k = 0; k < 2 * N_CHAINS; k++) {
        const double *counts = steps[k / 2][k % 2];
        assert_frequency(rows[k / 2], 9000, 1.0 / 3);
        assert_frequency(counts[0], counts[0] + counts[1], tables[k / 2][k % 2][0]);
    }
    const Task *fresh = test_task("name = 'markov', n_chains = 3, new_chains = true", 6);
    Sequence plain = task_new_row(&test_arena, test_task("name = 'markov'", 6), true);
    FOR_ROWS(row, fresh, 20) {
        const double *last = row.references + 5 * N_REFERENCES;
        assert_close(last[UNIGRAM_RETRIEVAL], retrieved(tables, &row, 5, false), 1e-12);
        assert_close(last[BIGRAM_RETRIEVAL], retrieved(tables, &row, 5, true), 1e-12);
        task_held_out_row(test_task("name = 'markov'", 6), row_index, &plain);
        assert_memory_equal(row.true_probs, plain.true_probs, 12 * sizeof(double));
    }
}

/* ---- Mixtures ---- */

TEST(a_mixture_draws_its_parts_by_weight) {
    const Task *task =
        test_task("name = 'mixture', parts = [{name = 'max', d_vocab = 6, weight = 3}, "
                  "{name = 'sort', d_vocab = 6, label = 'rising'}, "
                  "{name = 'bigram', d_vocab = 6, weight = 0}]",
                  4);
    double n_max = 0, n_fives = 0;
    assert_string_equal(task->token_names[5], "SEP");
    assert_false(task->knows_true_probs);
    FOR_ROWS(row, task, 8000) {
        bool is_max = strcmp(class_at(task, &row, 3), "max") == 0;
        n_max += is_max;
        n_fives += is_max && row.targets[3] == 5;
        assert_int_equal(row.targets[2] == UNSCORED, is_max);
        if (!is_max) assert_string_equal(class_at(task, &row, 0), "rising");
        assert_close(row.references[3], 1, 0);
    }
    assert_frequency(n_max, 8000, 0.75);
    assert_frequency(n_fives, n_max, 1 - pow(5.0 / 6, 4));
}

TEST(a_mixture_keeps_its_files_held_out_rows_out_of_training) {
    const Task *task = test_task(
        test_format(
            "name = 'mixture', parts = [{name = 'file', path = '%s', held_out_path = '%s'}]",
            scratch_file("train.txt", "1 1 1\n"), scratch_file("test.txt", "0 0 1\n")),
        3);
    FOR_ROWS(row, task, 5) {
        assert_int_equal(row.tokens[0], 0);
        task_train_row(task, (Batch){.size = 5}, row_index, &row);
        assert_int_equal(row.tokens[0], 1);
    }
    assert_true(task->content_hash != 0);
}

TEST(parts_that_do_not_mix_are_refused) {
    static const char *const CASES[][2] = {
        {"[{name = 'max'}, {name = 'bigram'}]", "task.parts.1 (bigram): it has 32 tokens"},
        {"[{name = 'sort', d_vocab = 12}, {name = 'addition'}]", "its token 11 is ="},
        {"[{name = 'max', weight = 0}]", "every weight"},
        {"[{name = 'max', weight = -1}]", "task.parts.0.weight must be"},
        {"[{name = 'max', wieght = 1}]", "did you mean weight?"},
        {"[{name = 'max', label = 'a'}, {name = 'max', label = 'a'}]", "are called a"},
        {"[{weight = 1}]", "task.parts.0.name must name a task"},
        {"[{name = 'text'}]", "task.parts.0.path is missing"},
        {"[{name = 'mixture', parts = []}]", "cannot be a mixture"},
        {"[]", "from 1 to 256 tables"},
        {"{name = 'max'}", "under [[task.parts]]"},
    };
    Task task;
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_refused(try_task(test_format("name = 'mixture', parts = %s", CASES[i][0]), 8, &task),
                       CASES[i][1]);
}

/* ---- Features ---- */

TEST(the_carry_is_what_the_column_s_digits_leave_unexplained) {
    const Task *task = test_task("name = 'addition'", 10);
    FOR_ROWS(row, task, 300)
    for (int column = 0; column < 3; column++) {
        int own = row.tokens[column] + row.tokens[4 + column];
        assert_close(*row_feature(task, &row, 7 + column, 0),
                     (row.targets[7 + column] - own + 20) % 10, 0);
        assert_close(*row_feature(task, &row, 7 + column, 1), own, 0);
        assert_true(isnan(*row_feature(task, &row, column, 0)));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mess3_has_its_known_optimal_losses),
        cmocka_unit_test(the_belief_is_the_frequency_of_the_hidden_state),
        cmocka_unit_test(the_constrained_belief_has_its_closed_form),
        cmocka_unit_test(matrices_give_the_rows_of_the_named_process),
        cmocka_unit_test(what_is_not_a_process_is_refused_with_the_reason),
        cmocka_unit_test(rows_come_from_the_pool_and_retrieval_is_bayes_s_rule),
        cmocka_unit_test(a_mixture_draws_its_parts_by_weight),
        cmocka_unit_test(a_mixture_keeps_its_files_held_out_rows_out_of_training),
        cmocka_unit_test(parts_that_do_not_mix_are_refused),
        cmocka_unit_test(the_carry_is_what_the_column_s_digits_leave_unexplained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
