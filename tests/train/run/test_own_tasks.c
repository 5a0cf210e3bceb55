/* Training on a researcher's own task: evaluation sets, a file's classes, mixtures and text. */
#include "tests/support/runs.h"

#include <string.h>

#include "common/run/metrics.h"

#define MODEL                                                                                      \
    "[model]\nn_layers = 1\nd_model = 8\nn_ctx = 6\n"                                              \
    "[train]\nsteps = 20\nbatch_size = 4\nlr = 0.01\neval_rows = 8\neval_every = 5\n"

static double analysed(const char *run, const char *flags, const char *key) {
    return json_member(run_ok(ANALYZE " eval %s --json %s", run, flags), key)->number;
}

TEST(an_evaluation_set_changes_no_weight_and_measures_its_own_rows) {
    const char *plain = scratch_path("plain"), *with = scratch_path("with");
    const char *config = scratch_file("sets.toml", TINY_RUN "[eval.never]\ncopy_prob = 0\n"
                                                            "[eval.other]\nname = 'bigram'\n");
    run_ok(TRAIN " %s --out %s && " TRAIN " %s --out %s", tiny_config(), plain, config, with);
    assert_true(same_contents(test_format("%s/model.safetensors", plain),
                              test_format("%s/model.safetensors", with)));
    Metrics metrics = metrics_in(with);
    static const char *const COLUMNS[][2] = {{"never.eval_loss", "loss"},
                                             {"never.optimal_loss", "optimal_loss"},
                                             {"never.accuracy", "accuracy"}};
    for (size_t i = 0; i < COUNT_OF(COLUMNS); i++)
        assert_close(metrics_last(&metrics, COLUMNS[i][0]),
                     analysed(with, "--rows 8 --set task.copy_prob=0", COLUMNS[i][1]), 1e-5);
    assert_non_null(metrics_column(&metrics, "other.eval_loss"));
    assert_fails(2, "eval.never.copy_prob was 0.0 and is now 0.5",
                 TRAIN " %s --out %s --set eval.never.copy_prob=0.5", config, with);
    assert_fails(2, "eval.never was unset", TRAIN " %s --out %s", config, plain);
}

TEST(sets_that_cannot_work_are_refused) {
    static const char *const CASES[][2] = {
        {"[eval.a]\nd_vocab = 9", "eval.a: the task has 9 tokens"},
        {"[eval.a]\ncopy_porb = 1", "did you mean copy_prob?"},
        {"[eval.a]\nn_ctx = 3", "must be a key of the induction task"},
        {"[eval.a]\ncopy_prob = 2", "eval.a.copy_prob must be"},
        {"[eval.a]", "[eval.a] is empty"},
        {"[eval]\ncopy_prob = 0", "write [eval.NAME]"},
        {"[eval.'a,b']\ncopy_prob = 0", "letters, digits"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_fails(2, CASES[i][1], TRAIN " %s --dry-run",
                     scratch_file("bad.toml", test_format(TINY_RUN "%s\n", CASES[i][0])));
}

static const char *rows_with(const char *classes) {
    return scratch_file("rows.jsonl", test_format("{\"tokens\": [1, 2, 3, 0]%s}\n"
                                                  "{\"tokens\": [3, 3, 1, 2]%s}\n",
                                                  classes, classes));
}

TEST(a_file_s_classes_get_columns_and_narrow_analyses) {
    const char *config =
        scratch_file("file.toml", MODEL "[task]\nname = 'file'\npath = 'rows.jsonl'");
    const char *run = scratch_path("classes");
    const char *rows = rows_with(", \"classes\": [\"ctx\", \"ctx\", \"la fin\", \"ctx\"]");
    run_ok(TRAIN " %s --out %s", config, run);
    Metrics metrics = metrics_in(run);
    double loss = analysed(run, "--positions 2", "loss");
    assert_close(metrics_last(&metrics, "eval_loss_la_fin"), loss, 1e-5);
    assert_close(analysed(run, "--class 'la fin'", "loss"), loss, 0);
    assert_close(analysed(run, test_format("--data %s --class 'la fin'", rows), "loss"), loss,
                 1e-12);
    assert_close(analysed(run, "--where 'tok[d] == 3 and d < 2'", "scored_positions"), 2, 0);
    assert_close(analysed(run, "--where 'd == 2'", "loss"), loss, 0);
    assert_fails(2, "not a condition", ANALYZE " eval %s --where 'd + 1'", run);
    assert_fails(2, "no source s", ANALYZE " eval %s --where 's == 1'", run);
    assert_fails(2, "no position", ANALYZE " eval %s --where 'd > 9'", run);

    rows_with(", \"classes\": [\"ctx\", \"la fin\", \"la fin\", \"ctx\"]");
    assert_fails(2, "or their classes", TRAIN " %s --out %s --set train.steps=30", config, run);
    rows_with(", \"classes\": [\"a b\", \"a,b\", \"c\", \"c\"]");
    assert_fails(2, "would share the column", TRAIN " %s --dry-run", config);
}

/* As one of 0.1.0 did, which read no classes. */
TEST(a_run_that_began_without_classes_keeps_its_columns) {
    const char *config =
        scratch_file("file.toml", MODEL "[task]\nname = 'file'\npath = 'rows.jsonl'");
    const char *run = scratch_path("old");
    rows_with("");
    run_ok(TRAIN " %s --out %s", config, run);
    rows_with(", \"classes\": \"all\"");
    for (int steps = 30; steps <= 40; steps += 10)
        run_ok(TRAIN " %s --out %s --set train.steps=%d", config, run, steps);
    Metrics metrics = metrics_in(run);
    assert_true(metrics.n_columns == 8 && metrics_last(&metrics, "step") == 40);
}

static const char *mixed_config(void) {
    scratch_file("a.txt", "abc cab bca abc cab bca aa bb cc abc cab bca abc cab bca");
    scratch_file("b.txt", "cc bb aa cc bb");
    return scratch_file(
        "mixed.toml",
        MODEL "[task]\nname = 'mixture'\n"
              "[[task.parts]]\nname = 'text'\npath = 'a.txt'\nheld_out = 0.3\n"
              "[[task.parts]]\nname = 'hmm'\ntransitions = [[[0.1]], [[0.2]], [[0.3]], [[0.4]]]\n"
              "[[task.parts]]\nname = 'markov'\nd_vocab = 4\nn_chains = 2\n"
              "[eval.b]\nname = 'text'\npath = 'b.txt'\n"
              "[eval.fresh]\nparts.2.n_chains = 0\n");
}

TEST(the_new_tasks_resume_exactly_on_any_threads) {
    const char *config = mixed_config(), *whole = scratch_path("whole"), *cut = scratch_path("cut");
    const char *flags = "--set train.checkpoint_every=10";
    run_ok(TRAIN " %s --out %s --threads 1 %s", config, whole, flags);
    run_ok(TRAIN " %s --out %s --threads 3 %s --set train.steps=10", config, cut, flags);
    run_ok(TRAIN " %s/config.toml --out %s --threads 2 --set train.steps=20", cut, cut);
    assert_same_tree(whole, cut);
    Metrics metrics = metrics_in(whole);
    assert_close(metrics_last(&metrics, "eval_loss_text"),
                 analysed(whole, "--rows 8 --class text", "loss"), 1e-5);
    assert_close(analysed(whole, "--text 'ab c'", "scored_positions"), 3, 0);
    assert_string_equal(
        run_ok(ANALYZE " patch %s --text 'ab c' --corrupt 'cb a' --csv", whole),
        run_ok(ANALYZE " patch %s --tokens 'a b \" \" c' --corrupt 'c b \" \" a' --csv", whole));
    scratch_file("b.txt", "cc bb aa cc ba");
    assert_fails(2, "an evaluation set", TRAIN " %s --out %s %s", config, whole, flags);
}

TEST(parts_and_sets_can_be_swept) {
    const char *command =
        test_format(TRAIN " %s --out %s --json --set sweep.task.parts.0.weight=1,2 "
                          "--set 'sweep.\"eval.fresh.seed\"=1,2'",
                    mixed_config(), scratch_path("sweep"));
    assert_int_equal(json_member(run_ok("%s", command), "steps_trained")->integer, 80);
    assert_int_equal(json_member(run_ok("%s", command), "steps_trained")->integer, 0);
    assert_fails(2, "there are 3", "%s --set task.parts.3.weight=1", command);
}

/* The first block of shell in the page, as it stands. */
TEST(the_way_without_c_runs_as_documented) {
    const char *start = strstr(read_whole("docs/adding-a-task.md").data, "```");
    require(start && strncmp(start, "```sh\n", 6) == 0, "the page should open with commands");
    start += 6;
    const char *script = test_format("%.*s", (int)(strstr(start, "```") - start), start);
    int n_lines = 0;
    for (const char *at = script; *at; at++) n_lines += *at == '\n';
    assert_in_range(n_lines, 1, 10);
    const char *out =
        run_ok("PATH=\"$(cd " BUILD_FOLDER "/bin && pwd):$PATH\" && cd %s && sh -e %s",
               scratch_path(""), scratch_file("own.sh", script));
    assert_contains(out, "class second");
    assert_contains(out, "A probe reads first: at blocks.0.hook_resid_post it scores 100.0%");
}

/* A run on old.txt. new.txt has fewer tokens, so it must be read in the model's vocabulary. */
static const char *run_on_files(const char *name, const char *tables) {
    scratch_file("old.txt", test_repeat("2 1 0 3\n3 2 1 0\n1 3 0 2\n", 9));
    scratch_file("kept.txt", "3 3 2 2\n");
    scratch_file("new.txt", "0 0 1 1\n1 0 1 0\n2 0 0 2\n1 1 1 2\n");
    const char *config = scratch_file("files.toml", test_format(MODEL "%s", tables));
    run_ok(TRAIN " %s --out %s", config, scratch_path(name));
    return scratch_path(name);
}

static double last_of(const char *run, const char *column) {
    Metrics metrics = metrics_in(run);
    return metrics_last(&metrics, column);
}

#define SPLIT_PART                                                                                 \
    "[task]\nname = 'mixture'\n"                                                                   \
    "parts = [{name = 'file', path = 'old.txt', held_out_path = 'kept.txt'},"                      \
    " {name = 'bigram', d_vocab = 4, weight = 0}]\n"

TEST(a_set_takes_the_whole_file_that_it_gives_a_part) {
    const char *run =
        run_on_files("part", SPLIT_PART
                     "[eval.a]\nparts.0.path = 'new.txt'\n"
                     "[eval.whole]\nparts.0.held_out_path = 'new.txt'\n"
                     "[eval.kept]\nparts.0.path = 'new.txt'\nparts.0.held_out_path = 'kept.txt'\n"
                     "[eval.same]\nparts.0.weight = 2\n");
    assert_close(last_of(run, "a.eval_loss"), last_of(run, "whole.eval_loss"), 0);
    assert_close(last_of(run, "kept.eval_loss"), last_of(run, "eval_loss"), 0);
    assert_close(last_of(run, "same.eval_loss"), last_of(run, "eval_loss"), 0);
}

TEST(the_analyzer_scores_the_rows_of_the_set_with_its_keys) {
    static const char *const CASES[][2] = {
        {"[task]\nname = 'file'\npath = 'old.txt'\nheld_out_path = 'kept.txt'\n", "path"},
        {"[task]\nname = 'file'\npath = 'old.txt'\nheld_out = 0.3\ntrain_rows = 9\n", "path"},
        {"[task]\nname = 'file'\npath = 'old.txt'\nheld_out = 0.3\n", "held_out_path"},
        {"[task]\nname = 'text'\npath = 'old.txt'\n", "path"},
        {"[task]\nname = 'file'\npath = 'old.txt'\n"
         "[[phase]]\nfrom_step = 5\ntask.held_out_path = 'kept.txt'\n",
         "path"},
        {SPLIT_PART, "parts.0.path"},
    };
    const char *file = scratch_path("new.txt");
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        const char *run =
            run_on_files(test_format("changed%zu", i),
                         test_format("%s[eval.a]\n%s = 'new.txt'\n", CASES[i][0], CASES[i][1]));
        const char *flags = test_format("--rows 8 --set task.%s=%s", CASES[i][1], file);
        assert_close(analysed(run, flags, "loss"), last_of(run, "a.eval_loss"), 1e-5);
    }
    const char *split = test_format("--set task.path=%s --set task.held_out=0.5", file);
    assert_close(analysed(scratch_path("changed0"), split, "rows"), 2, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_evaluation_set_changes_no_weight_and_measures_its_own_rows),
        cmocka_unit_test(sets_that_cannot_work_are_refused),
        cmocka_unit_test(a_file_s_classes_get_columns_and_narrow_analyses),
        cmocka_unit_test(a_run_that_began_without_classes_keeps_its_columns),
        cmocka_unit_test(the_new_tasks_resume_exactly_on_any_threads),
        cmocka_unit_test(parts_and_sets_can_be_swept),
        cmocka_unit_test(the_way_without_c_runs_as_documented),
        cmocka_unit_test(a_set_takes_the_whole_file_that_it_gives_a_part),
        cmocka_unit_test(the_analyzer_scores_the_rows_of_the_set_with_its_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
