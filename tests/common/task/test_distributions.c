/* Each generator against the distribution that its file states, worked out here another way. */
#include "tests/support/tasks.h"

#include <math.h>
#include <string.h>

#include "common/task/draw.h"

static const int N = 20000;

static double prob_at(const Task *task, const Sequence *row, int i, int32_t output) {
    return row->true_probs[i * task->d_vocab_out + output];
}

/* The task's description of a row given by hand, whose targets are its next tokens. */
static Sequence described(const Task *task, const int32_t *tokens) {
    Sequence row = task_new_row(&test_arena, task, true);
    row.length = task->n_ctx;
    memcpy(row.tokens, tokens, (size_t)row.length * sizeof *tokens);
    memcpy(row.targets, tokens + 1, (size_t)row.length * sizeof *tokens);
    task->kind->describe(task, &row);
    return row;
}

static int count_of(const int32_t *items, int n, int32_t value) {
    int count = 0;
    for (int i = 0; i < n; i++) count += items[i] == value;
    return count;
}

TEST(dirichlet_draws_have_their_moments) {
    Random random = random_stream(0, RANDOM_TEST, 0, 0);
    const double mean[] = {0.5, 0.3, 0.2}, scales[] = {0.003, 1, 20};
    for (size_t s = 0; s < COUNT_OF(scales); s++) {
        double probs[3], first = 0, second = 0;
        for (int i = 0; i < N; i++) {
            draw_dirichlet(&random, 3, scales[s], mean, probs);
            first += probs[1] / N;
            second += (probs[1] - 0.3) * (probs[1] - 0.3) / N;
        }
        double variance = 0.3 * 0.7 / (scales[s] + 1);
        assert_close(first, 0.3, 5 * sqrt(variance / N));
        assert_close(second / variance, 1, 0.05);
    }
}

TEST(alias_columns_add_up_to_the_probabilities) {
    Random random = random_stream(0, RANDOM_TEST, 0, 0);
    for (int n = 1; n <= 40; n += 3) {
        const Categorical *table =
            categorical_table(&test_arena, &random, n, n % 2 ? 0.01 : 5, NULL);
        for (int from = 0; from < n; from++) {
            double mass[40] = {0};
            for (int k = 0; k < n; k++) {
                struct Column column = table[from].columns[k];
                mass[k] += column.keep * 0x1p-32 / n;
                mass[column.alias] += (1 - column.keep * 0x1p-32) / n;
            }
            for (int k = 0; k < n; k++) assert_close(mass[k], table[from].probs[k], 1e-9);
        }
    }
}

TEST(distinct_draws_follow_what_mass_is_left) {
    /* Item 0 has 93% of the mass, so both ways of drawing the second item are used. */
    const Categorical *zipf = categorical_zipf(&test_arena, 3, 4);
    Random random = random_stream(0, RANDOM_TEST, 0, 0);
    int first_is_0 = 0, then_2 = 0;
    for (int i = 0; i < N; i++) {
        int32_t chosen[3];
        categorical_draw_distinct(zipf, &random, 3, chosen);
        assert_int_equal(1 << chosen[0] | 1 << chosen[1] | 1 << chosen[2], 7);
        first_is_0 += chosen[0] == 0;
        then_2 += chosen[0] == 0 && chosen[1] == 2;
    }
    assert_frequency(first_is_0, N, 1 / (1 + 1.0 / 16 + 1.0 / 81));
    assert_frequency(then_2, first_is_0, 16.0 / 97);
}

TEST(induction_copies_from_each_earlier_occurrence_alike) {
    const Task *task = test_task("name = 'induction', d_vocab = 10", 7);
    Sequence row = described(task, (const int32_t[]){3, 7, 3, 7, 3, 5, 3, 0});
    assert_close(prob_at(task, &row, 1, 3), 0.1, 1e-15);
    assert_close(prob_at(task, &row, 2, 7), 0.82, 1e-15);
    assert_close(prob_at(task, &row, 6, 7), 0.02 + 0.8 * 2 / 3, 1e-15);
    assert_close(prob_at(task, &row, 6, 5), 0.02 + 0.8 / 3, 1e-15);
    assert_close(prob_at(task, &row, 6, 3), 0.02, 1e-15);
    assert_string_equal(class_at(task, &row, 5), "new");
    assert_string_equal(class_at(task, &row, 6), "seen");
}

TEST(induction_is_calibrated_on_long_rows) {
    const Task *task = test_task("name = 'induction', d_vocab = 4", 200);
    double surprise = 0, variance = 0;
    FOR_ROWS(row, task, 200) {
        for (int i = 0; i < row.length; i++) {
            double mean = 0, square = 0;
            for (int k = 0; k < 4; k++) {
                mean += pow(prob_at(task, &row, i, k), 2);
                square += pow(prob_at(task, &row, i, k), 3);
            }
            surprise += prob_at(task, &row, i, row.targets[i]) - mean;
            variance += square - mean * mean;
        }
    }
    assert_close(surprise, 0, 5 * sqrt(variance));
}

TEST(the_bigram_table_depends_on_the_tasks_seed) {
    const int32_t tokens[] = {2, 5, 2, 0};
    const Task *task = test_task("name = 'bigram'", 3),
               *other = test_task("name = 'bigram', seed = 1", 3);
    Sequence row = described(task, tokens), other_row = described(other, tokens);
    assert_true(prob_at(task, &row, 0, 9) == prob_at(task, &row, 2, 9));
    assert_true(prob_at(task, &row, 0, 9) != prob_at(task, &row, 1, 9));
    assert_true(prob_at(task, &row, 0, 9) != prob_at(other, &other_row, 0, 9));
}

TEST(a_skip_trigram_needs_its_own_source) {
    const Task *task = test_task("name = 'skip_trigram'", 24);
    int32_t source = token_named(task, "src2"), destination = token_named(task, "dst2");
    int32_t output = token_named(task, "out2"), start = token_named(task, "BOS");
    int trials[2] = {0}, completions[2] = {0};
    FOR_ROWS(row, task, N / 4) {
        assert_true(row.tokens[0] == start && count_of(row.targets, 24, start) == 0);
        for (int i = 0; i < row.length; i++) {
            if (row.tokens[i] != destination) continue;
            bool armed = count_of(row.tokens, i, source) > 0;
            assert_string_equal(class_at(task, &row, i), armed ? "trigram2" : "no_source");
            trials[armed]++;
            completions[armed] += row.targets[i] == output;
        }
    }
    assert_frequency(completions[0], trials[0], 1.0 / 31);
    assert_frequency(completions[1], trials[1], 0.8 + 0.2 / 31);
    assert_contains(task->facts.items[2],
                    test_format("%d ... %d -> %d", source, destination, output));
}

TEST(a_source_can_be_used_up) {
    const Task *task =
        test_task("name = 'skip_trigram', shared_source = true, use_up_source = true", 5);
    int32_t source = token_named(task, "src"), destination = token_named(task, "dst1");
    Sequence row = described(task, (const int32_t[]){source, token_named(task, "dst0"), destination,
                                                     source, destination, 0});
    assert_string_equal(class_at(task, &row, 1), "trigram0");
    assert_string_equal(class_at(task, &row, 2), "no_source");
    assert_string_equal(class_at(task, &row, 4), "trigram1");
}

TEST(markov_references_are_add_one_counts) {
    const Task *task = test_task("name = 'markov'", 5);
    Sequence row = described(task, (const int32_t[]){0, 1, 0, 0, 0, 1});
    const double *last = row.references + 4 * task->references.count;
    assert_close(last[0], 1.0 / 2, 1e-15); /* uniform */
    assert_close(last[1], 2.0 / 7, 1e-15); /* unigram: one 1 among five tokens */
    assert_close(last[2], 2.0 / 5, 1e-15); /* bigram: 0 was followed by 1, 0, 0 */
    assert_close(prob_at(task, &row, 4, 1), 2.0 / 5, 1e-15);
}

TEST(the_hidden_chain_has_the_entropy_of_a_uniform_coin) {
    /* For p uniform on [0, 1], the mean entropy of a p-coin is exactly half a nat. */
    const Task *task = test_task("name = 'markov'", 1);
    double loss = 0;
    FOR_ROWS(row, task, N) loss -= log(row.references[3]) / N;
    assert_string_equal(task->references.items[3], "hidden_chain");
    assert_close(loss, 0.5, 5 * 0.5 / sqrt(N));
}

TEST(a_triggers_output_is_uniform_and_lasts_for_the_row) {
    for (int fixed = 0; fixed <= 1; fixed++) {
        const Task *task = test_task(
            test_format("name = 'triggers', d_vocab = 8, n_triggers = 2, fixed_triggers = %s",
                        fixed ? "true" : "false"),
            20);
        int n_new = 0, n_to_5 = 0, n_rare = 0, starts_at_0 = 0;
        FOR_ROWS(row, task, N / 4) {
            int before = n_new;
            for (int i = 0; i < row.length; i++) {
                if (row.classes[i] == 0) continue;
                int earlier = index_of(row.tokens, i, row.tokens[i]);
                assert_string_equal(class_at(task, &row, i),
                                    earlier < 0 ? "new_trigger" : "known_trigger");
                if (earlier >= 0) assert_int_equal(row.targets[i], row.targets[earlier]);
                n_new += earlier < 0;
                n_to_5 += earlier < 0 && row.targets[i] == 5;
                n_rare += row.tokens[i] >= 2;
            }
            assert_true(n_new - before <= 2);
            starts_at_0 += row.tokens[0] == 0;
        }
        assert_frequency(n_to_5, n_new, 1.0 / 8);
        assert_frequency(starts_at_0, N / 4.0, 280.0 / 761); /* one over the 8th harmonic number */
        assert_true((n_rare == 0) == fixed && task->knows_true_probs == fixed);
    }
}

TEST(backcopy_repeats_the_token_before_a_trigger) {
    const Task *task =
        test_task("name = 'triggers', n_triggers = 3, backcopy = true, score_all = false", 30);
    int n_triggers = 0;
    FOR_ROWS(row, task, 200) {
        assert_true(row.tokens[0] == token_named(task, "BOS") && row.tokens[1] >= 3);
        for (int i = 1; i < row.length; i++) {
            assert_int_equal(row.targets[i], row.tokens[i] < 3 ? row.tokens[i - 1] : UNSCORED);
            n_triggers += row.tokens[i] < 3;
        }
    }
    assert_true(n_triggers > 200);
}

TEST(bursty_recall_shows_the_query_with_a_fresh_label) {
    const Task *task = test_task("name = 'recall', n_items = 6, n_labels = 3, burstiness = 2", 9);
    int usual = 0, adjacent = 0, asks_first = 0;
    FOR_ROWS(row, task, N) {
        int32_t query = row.tokens[8], label = row.targets[8];
        assert_true(count_of(row.tokens, 8, query) == 2 && count_of(row.targets, 8, UNSCORED) == 8);
        for (int i = 0; i < 8; i += 2)
            assert_true((row.tokens[i] == query) == (row.tokens[i + 1] == label));
        assert_close(row.references[8], 0.5, 0);
        usual += label == 6 + query % 3;
        adjacent += row.tokens[0] == row.tokens[2];
        asks_first += row.tokens[0] == query;
    }
    assert_frequency(usual, N, 1.0 / 3);
    assert_frequency(adjacent, N, 1.0 / 3);
    assert_frequency(asks_first, N, 0.5);
}

TEST(plain_recall_follows_zipf_and_keeps_its_labels) {
    const Task *task =
        test_task("name = 'recall', n_items = 3, n_labels = 2, bursty_prob = 0, zipf = 1", 3);
    int shown = 0, rarest = 0;
    FOR_ROWS(row, task, N) {
        assert_int_equal(row.targets[2], 3 + row.tokens[2] % 2);
        assert_string_equal(class_at(task, &row, 2),
                            row.tokens[0] == row.tokens[2] ? "in_context" : "in_weights");
        shown += row.tokens[0] == row.tokens[2];
        rarest += row.tokens[2] == 2;
    }
    assert_frequency(rarest, N, 2.0 / 11);
    assert_frequency(shown, N, (36.0 + 9 + 4) / 121);
}

TEST(repeat_draws_its_period_uniformly) {
    const Task *task = test_task("name = 'repeat', min_period = 4, max_period = 7", 16);
    int counts[17] = {0};
    FOR_ROWS(row, task, N / 4) {
        int period = 0;
        while (strcmp(class_at(task, &row, period), "first_pass") == 0) period++;
        counts[period]++;
        for (int i = period - 1; i < row.length; i++)
            assert_int_equal(row.targets[i], row.tokens[i + 1 - period]);
    }
    for (int period = 4; period <= 7; period++) assert_frequency(counts[period], N / 4.0, 0.25);
}

TEST(max_has_the_distribution_of_a_largest_value) {
    const Task *task = test_task("name = 'max', d_vocab = 6", 4);
    int counts[6] = {0};
    FOR_ROWS(row, task, N) {
        assert_true(count_of(row.tokens, 4, row.targets[3]) > 0 &&
                    count_of(row.targets, 3, UNSCORED) == 3);
        for (int i = 0; i < 4; i++) assert_true(row.tokens[i] <= row.targets[3]);
        counts[row.targets[3]]++;
    }
    for (int k = 0; k < 6; k++)
        assert_frequency(counts[k], N, (pow(k + 1, 4) - pow(k, 4)) / pow(6, 4));
}

TEST(sort_orders_a_uniform_list) {
    const Task *task = test_task("name = 'sort', d_vocab = 9", 7);
    int already_sorted = 0, ends_in_7 = 0;
    FOR_ROWS(row, task, N) {
        assert_true(row.tokens[3] == token_named(task, "SEP") &&
                    count_of(row.targets, 7, UNSCORED) == 4);
        assert_true(row.targets[3] < row.targets[4] && row.targets[4] < row.targets[5]);
        for (int i = 3; i < 6; i++)
            assert_true(count_of(row.tokens, 3, row.targets[i]) == 1 &&
                        row.tokens[i + 1] == row.targets[i]);
        already_sorted += memcmp(row.tokens, row.tokens + 4, 3 * sizeof(int32_t)) == 0;
        ends_in_7 += row.tokens[2] == 7;
    }
    assert_frequency(already_sorted, N, 1.0 / 6);
    assert_frequency(ends_in_7, N, 1.0 / 8);
}

TEST(first_unique_agrees_with_a_plain_search) {
    const Task *task = test_task("name = 'first_unique', d_vocab = 6", 14);
    int n_c = 0;
    FOR_ROWS(row, task, 1000) {
        for (int i = 0; i < row.length; i++) {
            int32_t answer = 5;
            for (int j = i; j >= 1; j--)
                if (count_of(row.tokens, i + 1, row.tokens[j]) == 1) answer = row.tokens[j];
            assert_int_equal(row.targets[i], answer);
            assert_true((strcmp(class_at(task, &row, i), "none") == 0) == (answer == 5));
        }
        n_c += count_of(row.tokens, 14, token_named(task, "c"));
    }
    assert_frequency(n_c, 13000, 0.2);
}

static int number_at(const int32_t *digits, int n) {
    int number = 0;
    for (int i = 0; i < n; i++) number = 10 * number + digits[i];
    return number;
}

TEST(addition_adds_uniform_operands) {
    const Task *task = test_task("name = 'addition'", 14);
    int small = 0;
    FOR_ROWS(row, task, N) {
        int left = number_at(row.tokens, 4), right = number_at(row.tokens + 5, 4);
        assert_true(left < 5000 && right < 5000 && row.tokens[4] == 10 && row.tokens[9] == 11);
        assert_int_equal(number_at(row.targets + 9, 4), left + right);
        assert_int_equal(number_at(row.tokens + 10, 4), left + right);
        assert_int_equal(count_of(row.targets, 14, UNSCORED), 10);
        bool carried = left % 100 + right % 100 >= 100,
             made_there = row.tokens[2] + row.tokens[7] >= 10;
        assert_string_equal(class_at(task, &row, 10), !carried     ? "no_carry"
                                                      : made_there ? "carry"
                                                                   : "passed_carry");
        small += right < 1234;
    }
    assert_frequency(small, N, 1234.0 / 5000);
}

TEST(palindromes_are_labelled_and_as_common_as_stated) {
    const Task *task = test_task("name = 'palindrome', d_vocab = 6", 9);
    int counts[4] = {0};
    FOR_ROWS(row, task, N) {
        int mismatches = 0;
        for (int i = 1; i <= 3; i++) mismatches += row.tokens[i] != row.tokens[8 - i];
        assert_string_equal(task->output_names[row.targets[8]], mismatches ? "no" : "yes");
        assert_true(row.tokens[0] == 4 && row.tokens[8] == 5);
        counts[mismatches]++;
    }
    const double differs = 0.5 * 3 / 4;
    assert_frequency(counts[0], N, 0.5 + 0.5 * pow(1 - differs, 3));
    assert_frequency(counts[3], N, 0.5 * pow(differs, 3));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dirichlet_draws_have_their_moments),
        cmocka_unit_test(alias_columns_add_up_to_the_probabilities),
        cmocka_unit_test(distinct_draws_follow_what_mass_is_left),
        cmocka_unit_test(induction_copies_from_each_earlier_occurrence_alike),
        cmocka_unit_test(induction_is_calibrated_on_long_rows),
        cmocka_unit_test(the_bigram_table_depends_on_the_tasks_seed),
        cmocka_unit_test(a_skip_trigram_needs_its_own_source),
        cmocka_unit_test(a_source_can_be_used_up),
        cmocka_unit_test(markov_references_are_add_one_counts),
        cmocka_unit_test(the_hidden_chain_has_the_entropy_of_a_uniform_coin),
        cmocka_unit_test(a_triggers_output_is_uniform_and_lasts_for_the_row),
        cmocka_unit_test(backcopy_repeats_the_token_before_a_trigger),
        cmocka_unit_test(bursty_recall_shows_the_query_with_a_fresh_label),
        cmocka_unit_test(plain_recall_follows_zipf_and_keeps_its_labels),
        cmocka_unit_test(repeat_draws_its_period_uniformly),
        cmocka_unit_test(max_has_the_distribution_of_a_largest_value),
        cmocka_unit_test(sort_orders_a_uniform_list),
        cmocka_unit_test(first_unique_agrees_with_a_plain_search),
        cmocka_unit_test(addition_adds_uniform_operands),
        cmocka_unit_test(palindromes_are_labelled_and_as_common_as_stated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
