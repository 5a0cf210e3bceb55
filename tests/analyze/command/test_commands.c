/* The program as a user meets it: flags, sources of data, refusals and exit statuses. */
#include <string.h>

#include "analyze/command/command.h"
#include "tests/support/planted.h"

static const char *const ON_DATA[] = {"eval",
                                      "paths",
                                      "attention --average",
                                      "heads",
                                      "ablate --with resample",
                                      "explain",
                                      "patch --row 1 --corrupt '0 0 0 0 0 0 0 0 0 0 0 0'"};

static const char *planted_file(void) {
    static const char *path;
    if (!path)
        path = write_model(planted_induction(), "planted.safetensors",
                           "[task]\nname = 'induction'\nd_vocab = 12\n");
    return path;
}

static void check_refusal(const char *arguments, const char *words) {
    Outcome outcome = run_command(ANALYZE " %s", arguments);
    require(outcome.status == STATUS_BAD_INPUT, "%s: status %d\n%s", arguments, outcome.status,
            outcome.err);
    assert_contains(outcome.err, words);
    assert_string_equal(outcome.out, "");
}

TEST(every_command_is_listed_and_has_help_with_examples) {
    const char *overview = run_ok(ANALYZE " --help");
    for (const Command *const *command = COMMANDS; *command; command++) {
        assert_contains(overview, (*command)->summary);
        assert_contains(run_ok(ANALYZE " %s --help", (*command)->name),
                        test_format("examples:\n  headlight-analyze %s ", (*command)->name));
    }
    assert_contains(run_ok(ANALYZE " --version"), "headlight-analyze ");
}

TEST(results_have_the_same_bytes_on_any_number_of_threads) {
    for (size_t c = 0; c < COUNT_OF(ON_DATA); c++) {
        const char *format =
            test_format(ANALYZE " %s %s --rows 42 --json", ON_DATA[c], planted_file());
        assert_string_equal(run_ok("%s --threads 1", format), run_ok("%s --threads 3", format));
    }
}

TEST(every_rendering_works_on_odd_models) {
    for (uint64_t seed = 0; seed < 14; seed++) {
        ModelSpec spec = random_spec(seed);
        const char *model = write_model(random_model(spec, seed), "odd.safetensors", NULL),
                   *data = scratch_path("odd.jsonl");
        assert_ok(dataset_write(data, random_rows(&spec, 9, true, seed), &test_error));
        const char *const commands[] = {"eval",      "paths", "paths --row 2",
                                        "attention", "heads", "ablate --edges all --each",
                                        "explain"};
        for (size_t c = 0; c < COUNT_OF(commands); c++) {
            const char *arguments =
                test_format("%s %s --data %s --threads 1", commands[c], model, data);
            assert_non_null(value_get(analyze_json(arguments), "notes"));
            const char *printed = run_ok(ANALYZE " %s %s", arguments, seed % 2 ? "--csv" : "");
            require(!strstr(printed, "nan") && !strstr(printed, "inf"), "%s:\n%s", arguments,
                    printed);
        }
    }
}

TEST(every_source_of_the_same_rows_gives_the_same_loss) {
    const char *model = planted_file(),
               *config = scratch_file("task.toml", "[task]\nname = 'induction'\nd_vocab = 12\n");
    double own = json_field(analyze_json(test_format("eval %s", model)), "loss");
    assert_close(json_field(analyze_json(test_format("eval %s --task %s", model, config)), "loss"),
                 own, 0);
    assert_true(json_field(analyze_json(test_format("eval %s --task %s --set task.copy_prob=1",
                                                    model, config)),
                           "loss") < own - 0.1);

    const char *rows = scratch_file("rows.txt", "5 5 5\n3 7 5 3 7\n");
    assert_close(
        json_field(analyze_json(test_format("eval %s --data %s --row 1", model, rows)), "loss"),
        json_field(analyze_json(test_format("eval %s --tokens '3 7 5 3 7'", model)), "loss"), 0);
}

TEST(one_input_is_ablated_against_a_sample_of_the_models_own_task) {
    const Value *json = analyze_json(
        test_format("ablate %s --tokens '1 3 7 5 3 7' --positions 4 --heads L1H2", planted_file()));
    assert_true(json_field(json, "change") > 1);
    assert_int_equal(value_get(json, "change_error")->type, VALUE_NULL);
}

TEST(assumptions_about_a_foreign_file_are_shown_in_every_rendering) {
    const char *arguments =
        "eval tests/golden/two-layer-layernorm/weights.safetensors --tokens '1 2 3'";
    assert_contains(run_ok(ANALYZE " %s", arguments), "shortformer");
    assert_contains(value_get(analyze_json(arguments), "assumptions")->items[0]->string,
                    "shortformer");
    assert_contains(run_command(ANALYZE " %s --csv", arguments).err, "shortformer");
}

TEST(rows_are_called_held_out_only_if_training_did_not_see_them) {
    const char *config =
        scratch_file("small.toml", "[model]\nn_layers = 0\nn_ctx = 3\n[task]\nname = "
                                   "'bigram'\nd_vocab = 2\n[train]\nsteps = 4\n");
    run_ok(TRAIN " %s --out %s --quiet", config, scratch_path("small"));
    assert_contains(run_ok(ANALYZE " eval %s", scratch_path("small")),
                    "% of them are also training rows");
    run_ok(TRAIN " %s --out %s --quiet --set model.n_ctx=24 --set task.d_vocab=30", config,
           scratch_path("large"));
    assert_contains(run_ok(ANALYZE " eval %s", scratch_path("large")), "held-out");
    assert_null(strstr(run_ok(ANALYZE " eval %s", planted_file()), "held-out"));
}

TEST(mistakes_are_refused_with_the_way_out) {
    static const char *const CASES[][2] = {
        {"pahts", "did you mean paths?"},
        {"eval --jsno", "did you mean --json?"},
        {"eval --json --csv", "keep one"},
        {"eval --tokens 1 --data rows.txt", "keep one"},
        {"eval --tokens '1 12'", "12"},
        {"eval --tokens 1", "has a target"},
        {"eval --tokens '1 2' --positions 5", "no position"},
        {"eval --tokens '1 2' --class seen", "no classes"},
        {"eval --rows 4 --row 4", "0 to 3"},
        {"eval --table by_positon", "did you mean by_position?"},
        {"eval --hooks logits", "--save"},
        {"eval --tokens 1,2 --set task.d_vocab=3", "leave it out"},
        {"eval --task configs/induction.toml", "32 tokens"},
        {"paths --position 3", "one input"},
        {"paths --tokens '1 2' --position 2", "0 to 1"},
        {"paths --tokens '1 2' --target x", "there is no output token x"},
        {"attention --heads L5", "L0H0 to L1H2"},
        {"ablate --with zeros", "did you mean zero?"},
        {"explain --threshold 1 --circuit all", "pass one"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        check_refusal(test_format("%s %s", CASES[i][0], planted_file()), CASES[i][1]);
    check_refusal("", "--help");
    check_refusal("eval", "MODEL is missing");
    check_refusal("eval tests", "no model.safetensors");
    check_refusal("eval tests/golden/two-layer-layernorm/weights.safetensors", "--data");
}

TEST(save_refuses_before_the_work_and_spares_the_model) {
    const char *model = planted_file(), *path = scratch_path("huge.safetensors");
    Bytes before = read_whole(model);
    check_refusal(test_format("eval %s --save %s", model, model), "choose another name");
    assert_memory_equal(read_whole(model).data, before.data, before.size);
    for (size_t c = 0; c < 3; c++)
        check_refusal(test_format("%s %s --rows 2000000000 --save %s", ON_DATA[c], model, path),
                      "--rows");
    assert_false(path_exists(path));
}

TEST(a_model_with_outputs_of_its_own_takes_rows_without_targets) {
    ModelSpec spec = {
        1, 2, 6, 3, 5, 7, 3, NORM_LAYERNORM, POSITIONS_LEARNED, false, .biases = true};
    const char *path = write_model(random_model(spec, 1), "classes.safetensors", NULL);
    const char *const commands[] = {"attention", "heads", "scores", "paths",
                                    "patch --corrupt '5 6 1'"};
    for (size_t c = 0; c < COUNT_OF(commands); c++)
        assert_close(
            json_field(analyze_json(test_format("%s %s --tokens '4 6 1'", commands[c], path)),
                       "rows"),
            1, 0);
    check_refusal(test_format("eval %s --tokens '4 6 1'", path), "has a target");

    /* Here the ids fit, but the outputs are answers and not tokens. */
    const char *run = scratch_path("palindrome");
    run_ok(TRAIN " configs/palindrome.toml --set train.steps=1 --out %s --quiet", run);
    check_refusal(test_format("eval %s --tokens '0 1 0' --cells ids", run), "has a target");
}

TEST(a_files_row_is_explained_at_its_last_target) {
    const char *rows = scratch_path("targets.jsonl");
    run_ok("echo '{\"tokens\": [1, 2, 3, 4], \"targets\": [5, 6, -100, -100]}' > %s", rows);
    const Value *found = analyze_json(test_format("paths %s --data %s", planted_file(), rows));
    assert_close(json_field(found, "position"), 1, 0);
    assert_string_equal(value_get(found, "target")->string, "6");
}

TEST(what_cannot_apply_is_refused_and_not_ignored) {
    ModelSpec spec = {
        1, 2, 6, 3, 1, 7, 7, NORM_LAYERNORM, POSITIONS_LEARNED, false, .biases = true};
    const char *path = write_model(random_model(spec, 1), "no-task.safetensors", NULL);
    check_refusal(test_format("circuits %s --class seen", path), "there is none");
    check_refusal(test_format("composition %s --positions 0", path), "there is none");
    check_refusal(test_format("circuits %s --trigram 1,2,3", path), "n_ctx is 1");
    assert_null(value_get(analyze_json(test_format("circuits %s", path)), "skip_trigrams"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_command_is_listed_and_has_help_with_examples),
        cmocka_unit_test(results_have_the_same_bytes_on_any_number_of_threads),
        cmocka_unit_test(every_rendering_works_on_odd_models),
        cmocka_unit_test(every_source_of_the_same_rows_gives_the_same_loss),
        cmocka_unit_test(one_input_is_ablated_against_a_sample_of_the_models_own_task),
        cmocka_unit_test(assumptions_about_a_foreign_file_are_shown_in_every_rendering),
        cmocka_unit_test(rows_are_called_held_out_only_if_training_did_not_see_them),
        cmocka_unit_test(mistakes_are_refused_with_the_way_out),
        cmocka_unit_test(save_refuses_before_the_work_and_spares_the_model),
        cmocka_unit_test(a_model_with_outputs_of_its_own_takes_rows_without_targets),
        cmocka_unit_test(a_files_row_is_explained_at_its_last_target),
        cmocka_unit_test(what_cannot_apply_is_refused_and_not_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
