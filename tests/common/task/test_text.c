/* The text task, and text typed for an analysis. */
#include "tests/support/tasks.h"

#include <string.h>

#include "common/data/prose.h"

static const char *keys_for(const char *text, const char *more) {
    return test_format("name = 'text', path = '%s', %s", scratch_file("text.txt", text), more);
}

/* The row's tokens and its last target, with a bar after each. */
static const char *spelt(const Task *task, const Sequence *row) {
    Text text = text_new(&test_arena);
    for (int i = 0; i < row->length; i++) {
        text_printf(&text, "%s|", task->token_names[row->tokens[i]]);
        if (i > 0) assert_int_equal(row->targets[i - 1], row->tokens[i]);
    }
    int32_t last = row->targets[row->length - 1];
    if (last != UNSCORED) text_printf(&text, "%s|", task->token_names[last]);
    return text_string(&text);
}

static const char *only_window(const char *text, const char *more, int n_ctx) {
    const Task *task = test_task(keys_for(text, test_format("held_out = 0, %s", more)), n_ctx);
    Sequence row = task_new_row(&test_arena, task, false);
    assert_int_equal(task->n_train, 1);
    task_train_row(task, (Batch){.size = 1}, 0, &row);
    return spelt(task, &row);
}

TEST(text_is_cut_into_characters_bytes_or_words) {
    assert_string_equal(only_window("é \"a,\n", "tokens = 'characters'", 5), "é| |\"|a|,|\n|");
    assert_string_equal(only_window("é\xff\r", "tokens = 'bytes'", 3), "<0xC3>|<0xA9>|<0xFF>|\r|");
    assert_string_equal(only_window(" the  cat,\n\t#1 ", "tokens = 'words'", 2), "the|cat,|#1|");
    assert_string_equal(only_window("à\u00a0é\u3000 c", "tokens = 'words'", 2), "à|é|c|");
    assert_string_equal(only_window("b a c b a b", "tokens = 'words', d_vocab = 3", 5),
                        "b|a|<unknown>|b|a|b|");
}

TEST(a_mark_and_line_ends_change_nothing) {
    static const char *const UNITS[] = {"tokens = 'characters'", "tokens = 'words'"};
    for (size_t i = 0; i < COUNT_OF(UNITS); i++) {
        const char *more = test_format("held_out = 0, %s", UNITS[i]);
        uint64_t clean = test_task(keys_for("a b\nc\nd\n", more), 2)->content_hash;
        assert_true(test_task(keys_for("\xef\xbb\xbf"
                                       "a b\r\nc\rd\r\n",
                                       more),
                              2)
                        ->content_hash == clean);
        assert_true(test_task(keys_for("a b\nd\nc\n", more), 2)->content_hash != clean);
    }
}

TEST(an_epoch_has_every_window_and_the_end_is_held_out) {
    const Task *task = test_task(keys_for("abcdefghijklmnopqrst", "held_out = 0.4"), 3);
    Sequence row = task_new_row(&test_arena, task, false);
    unsigned starts = 0;
    assert_int_equal(task->n_train, 9);
    for (int i = 0; i < 9; i++) {
        task_train_row(task, (Batch){.size = 9}, i, &row);
        starts |= 1U << row.tokens[0];
        assert_int_equal(row.targets[2], row.tokens[0] + 3);
    }
    assert_int_equal(starts, (1U << 9) - 1);
    assert_int_equal(task->n_held_out, 2);
    for (int i = 0; i < 2; i++) {
        task_held_out_row(task, i, &row);
        assert_string_equal(spelt(task, &row), row.tokens[0] == 12 ? "m|n|o|p|" : "p|q|r|s|");
    }
}

TEST(text_that_cannot_be_used_is_refused) {
    Task task;
    assert_refused(try_task(keys_for("", "held_out = 0"), 2, &task), "there is no text");
    assert_refused(try_task(keys_for("abcdefghij", "held_out = 0.1"), 2, &task), "1 held out");
    assert_refused(try_task(keys_for("ab\ncaf\xe9 x", "held_out = 0"), 2, &task), ":2: byte 0xE9");
    assert_refused(try_task(keys_for("abcd", "tokens = 'bytes', d_vocab = 9"), 2, &task), "256");
}

static const char *typed(const char *text, const char *more, const char *input) {
    const Task *task = test_task(keys_for(text, test_format("held_out = 0, %s", more)), 2);
    DatasetOptions model = {4, task->d_vocab, task->d_vocab, .token_names = task->token_names};
    Dataset rows;
    if (!prose_parse_row(&test_arena, "--text", input, &model, &rows, &test_error))
        return test_error.message;
    Sequence row = dataset_plain_row(&rows, 0);
    return spelt(task, &row);
}

TEST(typed_text_is_cut_as_the_model_s_was) {
    assert_string_equal(typed("the cat", "tokens = 'characters'", "a h "), "a| |h| |");
    assert_string_equal(typed("the cat sat", "tokens = 'words'", "sat  the"), "sat|the|");
    assert_string_equal(typed("a b c", "tokens = 'words'", "c a"), "c|a|");
    assert_string_equal(typed("the cat", "tokens = 'bytes'", "é "), "<0xC3>|<0xA9>| |");
    assert_contains(typed("the cat sat", "tokens = 'words'", "the dog"), "\"dog\" is not among");
    assert_contains(typed("the cat", "tokens = 'characters'", "the cat"), "7 characters");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_cut_into_characters_bytes_or_words),
        cmocka_unit_test(a_mark_and_line_ends_change_nothing),
        cmocka_unit_test(an_epoch_has_every_window_and_the_end_is_held_out),
        cmocka_unit_test(text_that_cannot_be_used_is_refused),
        cmocka_unit_test(typed_text_is_cut_as_the_model_s_was),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
