#include <stdio.h>
#include <string.h>

#include "common/config/config.h"
#include "common/run/task_label.h"
#include "tests/support/runs.h"

#define TASK "[task]\nname = \"induction\"\n"

static Config config;

static bool load(const char *text, const char *assignment) {
    StringList overrides = {&assignment, assignment != NULL};
    return config_load(&test_arena, scratch_file("c.toml", text), overrides, &config, &test_error);
}

static const char *resolved(const char *text, const char *assignment) {
    assert_ok(load(text, assignment));
    Text out = text_new(&test_arena);
    config_write(&out, &config, PATHS_ABSOLUTE);
    return out.data;
}

TEST(the_defaults_are_pytorch_s) {
    assert_ok(load(TASK, NULL));
    const OptimizerOptions *o = &config.optimizer;
    assert_true(o->kind == OPTIMIZER_ADAMW && o->schedule == SCHEDULE_CONSTANT);
    assert_true(o->betas[0] == 0.9 && o->betas[1] == 0.999 && o->eps == 1e-8);
    assert_true(o->weight_decay == 0 && o->momentum == 0 && o->grad_clip == 0 && !o->warmup_steps);
    assert_true(config.model.biases && config.model.normalization == NORM_NONE);
    assert_int_equal(config.model.positions, POSITIONS_LEARNED);
    assert_int_equal(config.model.d_head, 16);
}

TEST(a_resolved_config_resolves_to_itself_under_every_task) {
    for (const TaskKind *const *kind = TASK_KINDS; *kind; kind++) {
        const char *first =
            resolved(test_format("seed = 9223372036854775807\n[model]\nfreeze = 'W_E'\n"
                                 "[[model.init]]\ntensors = 'W_O'\nwith = 'zero'\n"
                                 "[train]\nlr = 0.30000000000000004\ncheckpoint_spacing = 'log'\n"
                                 "[eval.b]\nseed = 2\n[eval.a]\nname = 'markov'\n"
                                 "[task]\nname = '%s'\n%s",
                                 (*kind)->name,
                                 key_find((*kind)->keys, "path") ? "path = 'é x.txt'"
                                 : key_find((*kind)->keys, "parts")
                                     ? "parts = [{name = 'text', path = 'a'}, {name = 'hmm'}]"
                                     : ""),
                     NULL);
        assert_string_equal(resolved(first, NULL), first);
        assert_true(config.seed == INT64_MAX && config.optimizer.lr == 0.1 + 0.2);
    }
}

TEST(files_as_people_save_them_mean_the_same) {
    const char *plain =
        resolved(TASK "[train]\nsteps = 10000\noptimizer = \"adam\"\nlr = 1.0\n", NULL);
    static const char *const forms[] = {
        ("\xef\xbb\xbf[task]\r\nname = \"Induction\"\r\n\r\n[train]\r\nsteps = 1e4\r\n"
         "optimizer = \"Adam\" # mine\r\nlr = 1"),
        "\ttask.name\t=\t'induction'\ntrain = { steps = 10_000, optimizer = 'ADAM', lr = 1e0, }\n",
        "\"task.name\" = 'induction'\n[train]\nsteps = 10000.0\noptimizer = 'adam'\nlr = +1\n",
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        assert_string_equal(resolved(forms[i], NULL), plain);
}

TEST(set_takes_values_as_a_shell_leaves_them) {
    static const char *const cases[][2] = {
        {"model.positions=rotary", "positions = \"rotary\""},
        {"model.positions=\"Rotary\"", "positions = \"rotary\""},
        {" train.lr = .5 ", "lr = 0.5"},
        {"train.steps=2e3", "steps = 2000"},
        {"model.biases=False", "biases = false"},
        {"train.betas=0.5,.75", "betas = [0.5, 0.75]"},
        {"model.freeze=[W_E, W_U]", "freeze = [\"W_E\", \"W_U\"]"},
        {"model.freeze=W_[QK]", "freeze = [\"W_[QK]\"]"},
        {"model.freeze=", "freeze = []"},
        {"model.d_head=auto", "d_head = 16"},
        {"model.init_from=/a/1#2,3", "init_from = \"/a/1#2,3\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(resolved(TASK, cases[i][0]), cases[i][1]);
}

TEST(paths_start_from_where_they_were_written) {
    assert_ok(load(TASK "[model]\ninit_from = 'w.pt'\n", NULL));
    assert_string_equal(config.init_from, scratch_path("w.pt"));
    assert_ok(load(TASK, "model.init_from=w.pt"));
    assert_string_equal(config.init_from, "w.pt");
}

TEST(mistakes_are_named_with_their_line_and_a_way_out) {
    static const char *const cases[][2] = {
        {TASK "[model]\nn_layer = 1",
         "c.toml:4: unknown key model.n_layer; did you mean model.n_layers?"},
        {TASK "[model]\nd_vocab = 9", "did you mean task.d_vocab?"},
        {TASK "[optimizer]\nlr = 1", "did you mean train.lr?"},
        {TASK "[train]\nlearning_rate = 1", "did you mean train.lr?"},
        {TASK "[train]\noptimizer = 'adamm'", "did you mean adam"},
        {TASK "[train]\nsteps = 1.5", "train.steps must be an integer from 0 to"},
        {TASK "[train]\nsteps = 1e30", "must be an integer"},
        {TASK "[train]\nlr = nan", "must be a number"},
        {TASK "[train]\nlr = '1e-3'", "remove the quotes"},
        {TASK "[train]\nlr = [0.1, 0.2]", "list them under [sweep]"},
        {TASK "[train]\nlr = .001", "c.toml:4:6: invalid TOML"},
        {TASK "[train]\nbetas = [0.9]", "two numbers"},
        {TASK "[train]\nbetas = [0.9, 1]", "c.toml:4: train.betas must both be below 1"},
        {TASK "[train]\neval_every = 0", "or auto"},
        {TASK "[model]\nbiases = 1", "true or false"},
        {TASK "[model]\nd_model = 4294967297", "from 1 to 65536"},
        {TASK "[model]\nd_head = 3\npositions = 'rotary'", "must be even"},
        {TASK "[model]\ninit_from = \"a\\u0000b\"", "must be a path"},
        {TASK "path = 'x'", "the induction task has no key task.path"},
        {"\"task.name\" = 'max'\n" TASK, "given twice"},
        {"model = 3\n" TASK, "model is a table"},
        {"sweep = 3\n" TASK, "must be a table"},
        {"[task]\nname = 'inducton'", "did you mean induction?"},
        {"[tasks]\nname = 'induction'", "did you mean task.name?"},
        {"[task]\nname = 'file'", "task.path is missing"},
        {"", "task.name is missing"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(load(cases[i][0], NULL), cases[i][1]);
    assert_refused(load(TASK, "train.lr"), "KEY=VALUE");
    assert_refused(load(TASK, "lr=1"), "--set: unknown key lr; did you mean train.lr?");
    assert_refused(load(TASK, "train.lr=0,01"), "decimal point");
}

TEST(configs_are_compared_by_key) {
    assert_ok(load(TASK "[model]\ninit_from = 'here'\n", NULL));
    Config before = config;
    assert_ok(load(TASK "copy_prob = 0.5\n[model]\ninit_from = 'there'\nd_head = 16\n", "seed=3"));
    Change *changes;
    assert_int_equal(config_compare(&test_arena, &before, &config, &changes), 2);
    assert_string_equal(changes[0].name, "seed");
    assert_string_equal(changes[1].name, "task.copy_prob");
    assert_string_equal(changes[1].before, "0.8");
    assert_string_equal(changes[1].after, "0.5");
}

TEST(a_task_reopens_from_its_label) {
    Task task, again;
    assert_ok(load("[task]\nname = 'bigram'\nseed = 4\nd_vocab = 7\n", NULL));
    assert_ok(task_open(&test_arena, &config.task, 8, &task, &test_error));
    assert_ok(task_reopen(&test_arena, task_label(&test_arena, &task), "w", (StringList){0}, 8,
                          &again, &test_error));
    Sequence row = task_new_row(&test_arena, &task, true),
             other = task_new_row(&test_arena, &again, true);
    task_held_out_row(&task, 3, &row);
    task_held_out_row(&again, 3, &other);
    assert_memory_equal(row.true_probs, other.true_probs, sizeof(double) * 8 * 7);
}

static const char *documented_row(const Section *section, const Key *key) {
    Text row = text_new(&test_arena);
    text_printf(&row, "| `%s` | ", section_key_name(&test_arena, section, key));
    text_printf(&row, key->fallback ? "`%s` | " : "required | ", key->fallback);
    key_describe(&row, key);
    text_printf(&row, " | %s |\n", key->help);
    return row.data;
}

/* The tasks' own keys are on their page. */
TEST(the_reference_lists_exactly_the_keys) {
    const char *page = read_whole("docs/config.md").data;
    assert_ok(load(TASK, NULL));
    Section sections[N_SECTIONS];
    config_sections(&config, sections);
    Text table = text_new(&test_arena);
    text_puts(&table, "|---|\n");
    for (int s = 0; s < N_SECTIONS; s++)
        for (const Key *key = sections[s].keys; s != SECTION_OWN_TASK && key->name; key++)
            text_puts(&table, documented_row(&sections[s], key));
    text_putc(&table, '\n');
    if (!strstr(page, table.data)) fputs(table.data, stderr);
    require(strstr(page, table.data), "docs/config.md should hold the table above");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_defaults_are_pytorch_s),
        cmocka_unit_test(a_resolved_config_resolves_to_itself_under_every_task),
        cmocka_unit_test(files_as_people_save_them_mean_the_same),
        cmocka_unit_test(set_takes_values_as_a_shell_leaves_them),
        cmocka_unit_test(paths_start_from_where_they_were_written),
        cmocka_unit_test(mistakes_are_named_with_their_line_and_a_way_out),
        cmocka_unit_test(configs_are_compared_by_key),
        cmocka_unit_test(a_task_reopens_from_its_label),
        cmocka_unit_test(the_reference_lists_exactly_the_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
