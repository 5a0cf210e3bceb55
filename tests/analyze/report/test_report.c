/* The report as a user runs it. `make test-browser` checks what its page does. */

#include <string.h>

#include "analyze/explain/explanation.h"
#include "analyze/report/study.h"
#include "common/base/text.h"
#include "common/format/json.h"
#include "tests/support/markup_check.h"

static const char SMALL[] =
    "[model]\nn_layers = 2\nn_heads = 2\nd_model = 8\nd_head = 4\nn_ctx = 8\n"
    "[task]\nname = \"induction\"\nd_vocab = 5\n"
    "[train]\nsteps = 60\nbatch_size = 16\nlr = 2e-2\neval_every = 5\n"
    "eval_rows = 4\ncheckpoint_every = 20\n";

static const char *train(const char *name, const char *flags) {
    run_ok(TRAIN " %s --out '%s' --quiet %s", scratch_file("small.toml", SMALL), scratch_path(name),
           flags);
    return scratch_path(name);
}

static const char *page_of(const char *model, const char *flags) {
    run_ok(ANALYZE " report '%s' -o %s %s", model, scratch_path("page.html"), flags);
    const char *page = read_whole(scratch_path("page.html")).data;
    assert_well_formed(page);
    return page;
}

static const char *sections_of(const char *page) {
    static const char START[] = "<section id=\"";
    Text ids = text_new(&test_arena);
    while ((page = strstr(page, START))) {
        page += strlen(START);
        text_printf(&ids, "%s%.*s", ids.size ? " " : "", (int)strcspn(page, "\""), page);
    }
    return text_string(&ids);
}

static const Value *json_of(const char *arguments) {
    const char *out = run_ok(ANALYZE " %s --json", arguments);
    const Value *value = json_parse(&test_arena, "output", (Bytes){out, strlen(out)}, &test_error);
    assert_ok(value);
    return value;
}

/* Each different command under a figure must run as it stands. */
static size_t run_commands(const char *page) {
    static const char START[] = "<code>headlight-analyze";
    size_t count = 0;
    for (const char *at = page; (at = strstr(at, START)); at++) {
        const char *whole = test_format("%.*s</code>", (int)(strstr(at, "</code>") - at), at);
        if (strstr(page, whole) != at) continue;
        const char *arguments = at + strlen(START);
        run_ok(ANALYZE "%.*s", (int)strcspn(arguments, "<"), arguments);
        count++;
    }
    return count;
}

TEST(a_run_s_page_has_every_section_and_working_commands) {
    const char *run = train("a run", "");
    const char *page = page_of(run, "--rows 32");
    assert_string_equal(
        sections_of(page),
        "circuit training sets attention paths heads composition probes loss config");
    assert_true(run_commands(page) >= 10);
    assert_int_equal(count_occurrences(page, "<article"), 5);
    assert_null(strstr(page, "class=\"cuts\""));
    assert_int_equal(count_occurrences(page, "http"), 2); /* http-equiv, and the name of SVG */

    const Value *eval = json_of(test_format("eval '%s' --rows 32", run));
    assert_contains(page, test_format("<b>%.3f</b><span>loss", value_get(eval, "loss")->number));
    assert_contains(page, test_format("<b>%.1f%%</b><span>accuracy",
                                      100 * value_get(eval, "accuracy")->number));
    assert_string_equal(page_of(run, "--rows 32 --threads 3"), page);
}

TEST(sections_that_do_not_apply_are_left_out) {
    assert_string_equal(sections_of(page_of(train("zero", "--set model.n_layers=0"), "--rows 16")),
                        "circuit training sets paths heads probes loss config");
    const char *run = train("one", "--set model.n_layers=1 --set model.positions=none");
    const char *page = page_of(test_format("%s/model.safetensors", run), "--rows 16");
    assert_string_equal(sections_of(page),
                        "circuit attention paths heads composition probes loss config");
    assert_null(strstr(page, "against its null"));
    assert_null(strstr(page, "QK by position"));
    assert_contains(sections_of(page_of(run, "--tokens 3")), "attention");
    run_commands(page_of(run, "--tokens '3 1 3'"));
}

TEST(a_foreign_model_s_page_states_its_assumptions) {
    const char *foreign = scratch_path("foreign.safetensors");
    run_ok(ANALYZE " info '%s' --save %s", train("a run", ""), foreign);
    const char *page = page_of(foreign, "--set model.normalization=none");
    assert_string_equal(sections_of(page), "heads composition config");
    assert_contains(page, "Assumed: positions are learned");
    assert_contains(page, "only its weights were analysed");
    assert_true(run_commands(page) >= 3);
}

TEST(a_page_keeps_the_caveats_of_the_text) {
    const char *run =
        train("clamped", "--set 'model.mask=s <= d and d - s < 3' --set train.eval_every=12 "
                         "--set 'model.clamp=[{heads = \"L0H0\", pattern = \"s == d\"}]' "
                         "--set phase.0.from_step=30 --set phase.0.task.copy_prob=0.5");
    const char *page = page_of(run, "--rows 16");
    assert_contains(page, "mask s &lt;= d and d - s &lt; 3");
    assert_contains(page, "Clamped: L0H0 attends by s == d");
    const Value *notes = value_get(json_of(test_format("timeline '%s' --rows 16", run)), "notes");
    assert_contains(page, "A clamp takes the place");
    assert_contains(page, "can jump at a phase");
    for (size_t i = 0; i < notes->count; i++) {
        const char *start = test_format("%.20s", notes->items[i]->string);
        assert_int_equal(strstr(page, start) == NULL, strstr(start, "Measured on") != NULL);
    }
}

TEST(a_damaged_checkpoint_costs_only_the_history) {
    const char *run = train("damaged", "--set model.n_layers=1");
    run_ok("echo > %s/checkpoints/step-00000020.safetensors", run);
    const char *page = page_of(run, "--rows 16");
    assert_contains(page, "The results of timeline are left out: ");
    assert_contains(page, "step-00000020");
    assert_contains(sections_of(page), "training sets attention");
}

TEST(hostile_names_and_paths_stay_text) {
    const char *run = scratch_path("<i>\"&"), *figures = scratch_path("hostile");
    run_ok(TRAIN " tests/analyze/report/hostile.toml --out '%s' --quiet", run);
    run_ok("echo '# </pre><script>\"&' >> '%s/config.toml'", run);
    const char *page = page_of(run, test_format("--figures %s", figures));
    assert_contains(page, "&lt;i&gt;&quot;&amp;</h1>");
    assert_contains(page, "# &lt;/pre&gt;&lt;script&gt;&quot;&amp;");
    assert_contains(page, ">&lt;BOS&gt;</text>");
    assert_int_equal(count_occurrences(page, "</script>"), 2);
    assert_int_equal(count_occurrences(page, "<!--"), 1);
    assert_contains(read_whole(test_format("%s/L0H0-qk.svg", figures)).data,
                    ">&lt;/script&gt;</text>");
}

TEST(large_models_stay_small_and_say_what_was_cut) {
    static const char TINY[] = "--set model.n_layers=1 --set model.d_model=2 --set model.d_head=2 "
                               "--set train.steps=2 --set train.batch_size=1";
    const char *page = page_of(
        train("wide", test_format("%s --set model.n_heads=1 --set task.d_vocab=50000", TINY)),
        "--rows 2");
    assert_contains(page, "show at most 32 of the 50000");
    assert_contains(page, "<h4>OV</h4>");
    assert_true(strlen(page) < 10000000);
    page = page_of(train("long", test_format("%s --set model.n_ctx=512", TINY)), "--rows 2");
    assert_contains(page, "the first 128 of up to 512 positions");
    assert_true(strlen(page) < 10000000);
    page = page_of(train("many", test_format("%s --set model.n_heads=20", TINY)), "--rows 2");
    assert_contains(page, "for 16 of the 20 heads");
    assert_int_equal(count_occurrences(page, "<article"), 17);
}

TEST(a_head_s_rule_leads_the_page_and_is_drawn_beside_its_attention) {
    const char *run = scratch_path("max"), *figures = scratch_path("max-figures");
    run_ok(TRAIN " configs/max.toml --out %s --quiet", run);
    const char *page = page_of(run, test_format("--figures %s", figures));
    const Value *head = value_get(json_of(test_format("rules %s", run)), "heads")->items[0];
    const char *rule = value_get(head, "rule")->string;
    assert_contains(rule, "*tok[s]");
    assert_contains(strstr(page, "<section"), "summary\">L0H0 attends to the largest token");
    assert_contains(page, test_format("<th>L0H0</th><td><code>%s</code>", rule));
    assert_contains(strstr(page, "<article"), test_format("<code>%s</code>", rule));
    assert_contains(read_whole(test_format("%s/circuit.svg", figures)).data, rule);
    assert_true(path_exists(test_format("%s/L0H0-rule.svg", figures)));
    assert_contains(page, test_format("--rule 'L0H0=%s'", rule));
    const char *training = read_whole(test_format("%s/training.svg", figures)).data;
    assert_null(strstr(training, "induction"));
    assert_contains(training, ">0.01</text>"); /* an optimum of 0 does not forbid a log scale */
    run_commands(page);
}

static Evidence has_learnt(const char *run, int rows) {
    Request request = {.path = run, .rows = rows};
    Subject subject;
    Split split;
    Learning learning;
    assert_ok(subject_open(&test_arena, &request, DATA_REQUIRED, &subject, &test_error));
    assert_ok(explanation_split(&test_arena, &subject, &split, &test_error));
    assert_ok(learning_measure(&test_arena, &split.test, &learning, &test_error));
    return learning.learnt.evidence;
}

/* So many edges that 16 rows are all that it can afford, and too few to show its small gain. */
TEST(rows_are_not_cut_until_the_verdict_turns_on_it) {

    const char *run = train("costly", "--set model.n_heads=32 --set model.n_ctx=16 "
                                      "--set model.d_head=2 --set train.checkpoint_every=60");
    Page page = page_new(&test_arena, run);
    Study study = {.request.path = run};
    assert_ok(study_open(&page, &study, &test_error));
    assert_in_range(study.request.rows, 32, 256);
    assert_int_equal(has_learnt(run, study.request.rows / 2), EVIDENCE_TOO_LITTLE);
    assert_int_equal(has_learnt(run, study.request.rows), EVIDENCE_YES);
}

TEST(a_search_that_is_left_out_says_how_to_get_it) {
    const char *run = train("deep", "--set model.n_layers=8 --set model.n_heads=16 "
                                    "--set model.d_head=1 --set model.d_model=2 "
                                    "--set model.n_ctx=24 --set train.steps=0");
    Page page = page_new(&test_arena, run);
    Study study = {.request.path = run};
    assert_ok(study_open(&page, &study, &test_error));
    assert_false(study.searches);
    assert_contains(
        page.cuts.last->title,
        test_format("Add --rows %d to have it here, or run headlight-analyze explain %s",
                    study.request.rows, run));
    study = (Study){.request = study.request};
    assert_ok(study_open(&page, &study, &test_error));
    assert_true(study.searches);

    study = (Study){.request.path =
                        train("middling",
                              "--set model.n_layers=4 --set model.n_heads=8 "
                              "--set model.d_model=32 --set model.d_head=8 "
                              "--set model.n_ctx=48 --set train.steps=0 --set model.init_scale=2")};
    assert_ok(study_open(&page, &study, &test_error));
    assert_true(study.searches && !study.cuts_edges);
}

TEST(no_head_of_a_large_circuit_is_drawn_as_a_dead_end) {
    const char *run =
        train("wide circuit", "--set model.n_layers=3 --set model.n_heads=5 --set train.steps=200");
    const char *page = page_of(run, "--rows 128");
    assert_contains(page, "The diagram shows ");
    const char *start = strstr(page, "<svg");
    const char *diagram = test_format("%.*s", (int)(strstr(start, "</svg>") - start), start);
    int n_drawn = 0;
    for (int h = 0; h < 15; h++) {
        bool writes = strstr(diagram, test_format("\"L%dH%d → ", h / 5, h % 5)) != NULL;
        assert_int_equal(writes, strstr(diagram, test_format("→ L%dH%d ", h / 5, h % 5)) != NULL);
        n_drawn += writes;
    }
    assert_true(n_drawn >= 3);
}

TEST(figures_are_files_of_their_own) {
    const char *folder = scratch_path("new/figures");
    const Value *out =
        json_of(test_format("report '%s' --rows 32 --figures %s", train("a run", ""), folder));
    assert_null(value_get(out, "report"));
    const char **names;
    size_t count;
    assert_ok(folder_list(&test_arena, folder, &names, &count, &test_error));
    assert_int_equal(count, value_get(out, "figures")->count);
    for (size_t i = 0; i < count; i++)
        assert_well_formed(read_whole(path_join(&test_arena, folder, names[i])).data);
    const char *expected[] = {"training",         "paths",           "ablation", "L0H1-attention",
                              "L1H0-qk-composed", "L1H1-eigenvalues"};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_true(path_exists(test_format("%s/%s.svg", folder, expected[i])));
}

static void assert_report_refused(const char *flags, const char *words) {
    Outcome outcome = run_command(ANALYZE " report '%s' --rows 8 %s", train("a run", ""), flags);
    assert_int_equal(outcome.status, STATUS_BAD_INPUT);
    assert_contains(outcome.err, words);
}

TEST(a_user_s_files_are_never_replaced) {
    const char *mine = scratch_file("paths.svg", "mine");
    assert_report_refused(test_format("-o %s", mine), "is not from an earlier report");
    assert_report_refused(test_format("--figures %s", scratch_path("")),
                          "is not from an earlier report");
    assert_report_refused(test_format("--figures %s", mine), "is not a folder");
    assert_report_refused(test_format("-o %s", scratch_path("")), "is a folder");
    const char *pipe = scratch_path("pipe");
    run_ok("mkfifo %s", pipe);
    assert_report_refused(test_format("-o %s", pipe), "is a pipe");
    assert_report_refused(test_format("--save %s", scratch_path("x")), "a report has no tensors");
    assert_string_equal(read_whole(mine).data, "mine");
    assert_false(path_exists(scratch_path("training.svg")));
}

TEST(a_sweep_s_page_draws_each_run) {
    const char *folder = scratch_path("sweep"), *figures = scratch_path("sweep-figures");
    run_ok(TRAIN " tests/analyze/report/sweep.toml --out %s --quiet", folder);
    const char *page = page_of(folder, test_format("--rows 16 --figures %s", figures));
    assert_string_equal(sections_of(page), "curves settings axes runs");
    assert_true(run_commands(page) >= 2);
    const char *curves = read_whole(test_format("%s/curves.svg", figures)).data;
    const char *aligned = read_whole(test_format("%s/curves-aligned.svg", figures)).data;
    const char *against =
        read_whole(test_format("%s/transition_step-by-model.n_layers.svg", figures)).data;
    assert_int_equal(count_occurrences(curves, "data-tip"), 2);
    assert_int_equal(count_occurrences(aligned, "data-tip=\"n_layers=2"), 1);
    assert_int_equal(count_occurrences(aligned, "data-tip"), 1);
    assert_int_equal(count_occurrences(against, "<circle"), 2);
    assert_contains(against, ">none<");
}

TEST(diverged_and_pending_runs_are_shown) {
    const char *config =
        scratch_file("rates.toml", test_format("%soptimizer = \"sgd\"\n[sweep]\ntrain.momentum = "
                                               "[0, 0.5]\nmodel.init_scale = [0.8, 1000]\n",
                                               SMALL));
    const char *folder = scratch_path("rates");
    run_command(TRAIN " %s --out %s --quiet", config, folder);
    run_ok("rm -r %s/momentum=0.5_init_scale=0.8*", folder);
    const char *page = page_of(folder, "--rows 8");
    assert_contains(page, "<b>2</b><span>runs diverged");
    assert_contains(page, "<b>1</b><span>runs pending");
    assert_null(strstr(page, "Aligned on"));
}

/* `paths --position` takes each path's share by another route, and is itself tested elsewhere. */
TEST(each_position_agrees_with_one_at_a_time) {
    const char *subject = test_format("'%s' --row 2", train("a run", ""));
    const Value *each = json_of(test_format("paths %s --each-position", subject));
    const Value *one = json_of(test_format("paths %s --position 5", subject));
    const Value *terms = value_get(one, "paths"), *all = value_get(each, "paths");
    assert_close(value_get(value_get(each, "positions")->items[5], "target_probability")->number,
                 value_get(one, "probability")->number, 1e-12);
    size_t matched = 0;
    for (size_t t = 0; t < terms->count; t++)
        for (size_t r = 5 * terms->count; r < 6 * terms->count; r++) {
            if (strcmp(value_get(all->items[r], "path")->string,
                       value_get(terms->items[t], "name")->string) != 0)
                continue;
            assert_close(value_get(all->items[r], "logit")->number,
                         value_get(terms->items[t], "logit")->number, 1e-12);
            matched++;
        }
    assert_int_equal(matched, 10);
}

TEST(unfinished_and_unjudged_runs_have_no_dot) {
    const char *folder = scratch_path("dots"), *figures = scratch_path("dots-figures");
    run_ok(TRAIN " tests/analyze/report/sweep.toml --out %s --quiet --set model.n_layers=2 --set "
                 "sweep.train.eval_every=10,20,1000",
           folder);
    page_of(folder, test_format("--rows 16 --figures %s", figures));
    const char *steps = test_format("%s/transition_step-by-train.eval_every.svg", figures);
    const char *losses = test_format("%s/excess_loss-by-train.eval_every.svg", figures);
    assert_int_equal(count_occurrences(read_whole(steps).data, "<circle"), 2);
    assert_int_equal(count_occurrences(read_whole(losses).data, "<circle"), 3);
    /* The grid now asks ten times the steps of its first run. */
    run_ok("cd %s && sed 's/\"steps\":[0-9]*/&0/' sweep.json > new && mv new sweep.json", folder);
    page_of(folder, test_format("--rows 16 --figures %s", figures));
    assert_int_equal(count_occurrences(read_whole(losses).data, "<circle"), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_s_page_has_every_section_and_working_commands),
        cmocka_unit_test(sections_that_do_not_apply_are_left_out),
        cmocka_unit_test(a_foreign_model_s_page_states_its_assumptions),
        cmocka_unit_test(a_page_keeps_the_caveats_of_the_text),
        cmocka_unit_test(a_damaged_checkpoint_costs_only_the_history),
        cmocka_unit_test(hostile_names_and_paths_stay_text),
        cmocka_unit_test(large_models_stay_small_and_say_what_was_cut),
        cmocka_unit_test(a_head_s_rule_leads_the_page_and_is_drawn_beside_its_attention),
        cmocka_unit_test(rows_are_not_cut_until_the_verdict_turns_on_it),
        cmocka_unit_test(a_search_that_is_left_out_says_how_to_get_it),
        cmocka_unit_test(no_head_of_a_large_circuit_is_drawn_as_a_dead_end),
        cmocka_unit_test(figures_are_files_of_their_own),
        cmocka_unit_test(a_user_s_files_are_never_replaced),
        cmocka_unit_test(a_sweep_s_page_draws_each_run),
        cmocka_unit_test(diverged_and_pending_runs_are_shown),
        cmocka_unit_test(each_position_agrees_with_one_at_a_time),
        cmocka_unit_test(unfinished_and_unjudged_runs_have_no_dot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
