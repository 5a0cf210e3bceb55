/* What the programs tell other programs: completions, man pages, and JSON beside the text. */
#include <string.h>

#include "common/cli/describe.h"
#include "tests/support/runs.h"

/* The answer without its meanings, on one line. */
static const char *offers(const char *line) {
    return run_ok("%s | cut -f 1 | tr '\\n' ' '", line);
}

TEST(completion_offers_what_can_stand_there) {
    static const char *const CASES[][2] = {
        {ANALYZE " --complete=pa", "words paths patch "},
        {ANALYZE " rules --complete=", "files "},
        {ANALYZE " rules --terms 3 --complete=", "files "},
        {ANALYZE " rules run --complete=--ter", "words --terms "},
        {ANALYZE " rules run --terms --complete=", "words "},
        {ANALYZE " report run -o --complete=", "files "},
        {ANALYZE " ablate run --with --complete=z", "words zero "},
        {ANALYZE " ablate run --complete=--with=z", "words --with=zero "},
        {ANALYZE " eval run --help --set --complete=train.", "words "},
        {ANALYZE " eval run --set --complete=model.n_l", "words model.n_layers= "},
        {TRAIN " --complete=s", "files sample "},
        {TRAIN " --quiet --complete=s", "files "},
        {TRAIN " keys --complete=ind", "words induction "},
        {TRAIN " a.toml --set --complete=task.d_vocab", "words task.d_vocab= task.d_vocab_out= "},
        {TRAIN " a.toml --set --complete=task.name=so", "words task.name=sort "},
        {TRAIN " a.toml --set --complete=task.path=", "files "},
        {TRAIN " a.toml --set --complete=sweep.model.biases=f", "words sweep.model.biases=false "},
        {TRAIN " sample a.toml --complete=--set=model.positions=ro",
         "words --set=model.positions=rotary "},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_string_equal(offers(CASES[i][0]), CASES[i][1]);
    assert_contains(offers(ANALYZE " rules run --complete="), " --terms --heads ");
}

TEST(completion_never_trains) {
    const char *out = scratch_path("completed");
    run_ok(TRAIN " %s --out %s --complete=", tiny_config(), out);
    assert_fails(2, "unexpected", TRAIN " --out %s -- %s --complete=", out, tiny_config());
    assert_false(path_exists(out));
}

TEST(a_man_page_shows_text_as_it_is_typed) {
    static const Flag FLAGS[] = {{"--to", "X", FLAG_TEXT, 0, .help = ".pt or a\\b"}, {0}};
    Usage usage = {.command = "tool do",
                   .about = "Does it. Twice.\n\n'Well'",
                   .examples = "tool do --to \"~\"",
                   .groups = {{FLAGS, NULL}}};
    Text page = text_new(&test_arena);
    describe_for_man(&page, &usage);
    assert_contains(page.data, ".SH NAME\ntool\\-do \\- Does it\n");
    assert_contains(page.data, "Twice.\n.PP\n\\(aqWell\\(aq\n");
    assert_contains(page.data, "\\fB\\-\\-to\\fR \\fIX\\fR\n\\&.pt or a\\eb\n");
    assert_contains(page.data, ".nf\ntool do \\-\\-to \\(dq\\(ti\\(dq\n.fi\n");
    const char *keys = run_ok(TRAIN " keys --help=man");
    assert_contains(keys, "\\fBmodel.n_layers\\fR = 2\n");
    assert_contains(strstr(keys, ".SS induction\n"), "\\fBtask.copy_prob\\fR");
}

TEST(with_json_prints_both_forms) {
    const char *run = scratch_path("run"), *config = tiny_config();
    const char *trained = run_ok(TRAIN " %s --out %s --with-json", config, run);
    assert_contains(trained, "\"steps_trained\":20");
    assert_contains(strchr(trained, '\n'), "finished at step 20");
    const char *commands[] = {
        test_format(ANALYZE " eval %s --rows 4", run),
        test_format(ANALYZE " eval %s --rows 4 --over checkpoints", run),
        test_format(TRAIN " sample %s", config),
        test_format(TRAIN " %s --dry-run", config),
        test_format(TRAIN " llc %s --chains 2 --draws 20 --burn-in 2 --nbeta 10 --step-size 1e-4 "
                          "--localization 1 --batch-size 4",
                    run),
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        assert_string_equal(
            run_ok("%s --with-json", commands[i]),
            test_format("%s%s", run_ok("%s --json", commands[i]), run_ok("%s", commands[i])));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(completion_offers_what_can_stand_there),
        cmocka_unit_test(completion_never_trains),
        cmocka_unit_test(a_man_page_shows_text_as_it_is_typed),
        cmocka_unit_test(with_json_prints_both_forms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
