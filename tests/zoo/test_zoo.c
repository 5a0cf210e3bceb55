/* The zoo: trains small models of every sort, runs the analyzer on them as a user would, and checks
 * each sentence that it prints against the zoo's own measurements. See zoo.mk for the settings. */
#include <inttypes.h>

#include <stdio.h>
#include <string.h>

#include "analyze/data/split.h"
#include "common/format/json.h"
#include "tests/zoo/claims.h"
#include "tests/zoo/specimens.h"

enum { QUICK_MODELS = 2, ROWS = 96, FEW_ROWS = 16, ALL_TURNS = 10 };

static struct {
    uint64_t seed;
    int n_models, n_refused;
    bool whole;
    const char *folder, *programs, *only;
} zoo;

/* ---- One command ---- */

/* NULL if it fails, which is counted apart from false sentences. */
static const char *output_of(const char *command) {
    Outcome outcome = run_command("%s/%s --threads 1", zoo.programs, command);
    if (outcome.status == 0) return outcome.out;
    printf("REFUSED: %s\n%s", command, outcome.err);
    zoo.n_refused++;
    return NULL;
}

static void judge_sentences(const Hearing *hearing) {
    static const char *const LISTS[] = {"summary", "notes", "warnings"};
    for (size_t l = 0; l < COUNT_OF(LISTS); l++) {
        const Value *list = value_get(hearing->json, LISTS[l]);
        for (size_t i = 0; list && i < list->count; i++)
            judge_sentence(hearing, list->items[i]->string);
    }
}

static void call_witnesses(const char *command, Hearing *hearing) {
    if (strcmp(command, "explain") == 0 || strcmp(command, "rules") == 0) {
        Split *split = zoo_new(Split, 1);
        assert_ok(subject_split(&zoo_arena, hearing->subject, INT64_MAX, split, &test_error));
        hearing->rows = witness_new(hearing->model, &split->test.data);
        hearing->search = witness_new(hearing->model, &split->search.data);
        hearing->further = &split->further.data;
        return;
    }
    hearing->rows = witness_new(hearing->model, &hearing->subject->data);
    if (strcmp(command, "heads") == 0 && needs_shuffling(hearing->rows))
        hearing->shuffled = shuffled_witness(hearing->rows);
    if (strcmp(command, "timeline") == 0) hearing->history = history_of(hearing->subject);
}

static bool ask(Hearing *hearing, const char *command) {
    hearing->command = zoo_format("headlight-analyze %s", command);
    const char *json = output_of(zoo_format("%s --json", hearing->command));
    if (json)
        hearing->json = json_parse(&zoo_arena, command, (Bytes){json, strlen(json)}, &test_error);
    assert_ok(!json || hearing->json);
    return json != NULL;
}

static Hearing hear(const char *command, Request request, const char *flags) {
    Subject *subject = zoo_new(Subject, 1);
    assert_ok(subject_open(&zoo_arena, &request, DATA_OPTIONAL, subject, &test_error));
    Hearing hearing = {.subject = subject, .model = &subject->model};
    const char *rows =
        subject->data.n_rows ? zoo_format(" --rows %" PRId64, subject->data.n_rows) : "";
    const char *positions =
        request.positions ? zoo_format(" --positions %s", request.positions) : "";
    if (!ask(&hearing, zoo_format("%s %s%s%s %s", command, request.path, rows, positions, flags)))
        return hearing;
    call_witnesses(command, &hearing);
    judge_sentences(&hearing);
    if (hearing.search) judge_head_sentences(&hearing);
    if (strcmp(command, "heads") == 0) judge_roles(&hearing);
    if (strcmp(command, "circuits") == 0) judge_trigrams(&hearing);
    return hearing;
}

/* ---- One model ---- */

/* Returns its run folder; NULL if it was passed over or refused. */
static const char *train(Specimen specimen, const char *only) {
    const char *run = zoo_format("%s/%s", zoo.folder, specimen.name),
               *config = zoo_format("%s.toml", run);
    if (!strstr(specimen.name, only)) return NULL;
    assert_ok(file_publish(config, specimen.config, strlen(specimen.config), &test_error));
    return output_of(zoo_format("headlight-train %s --out %s --quiet", config, run)) ? run : NULL;
}

/* The other ways to ask are taken in turn, since all of them on every model would take too long. */
static void ask_otherwise(const char *run, const Model *model, size_t turn) {
    static const char *const EXPLAIN[] = {"--threshold 0.5", "--circuit tokens:logits",
                                          "--measure kl", "--circuit all",
                                          "--measure logit_difference"};
    static const char *const RULES[] = {"--terms 1", "--heads L0H0 --rule 'L0H0=s == d - 1'",
                                        "--heads L0", "--rule 'L0H0=0.01*s'"};
    static const char *const TIMELINE[] = {
        "--formed 'accuracy>0.5'", "--formed 'previous_token>0.4' --metric train_loss",
        "--formed 'loss<1.5' --min-drop 1", "--formed 'excess_loss<0.1'"};
    static const char *const CIRCUITS[] = {"", "--by-change", "--raw"};
    Request few = {run, .rows = FEW_ROWS}, some = {run, .rows = 3 * FEW_ROWS};
    if (turn % 2 == 0 || model->total_heads == 0)
        hear("explain", turn % 4 ? few : some, EXPLAIN[turn / 2 % COUNT_OF(EXPLAIN)]);
    else
        hear("rules", turn % 3 ? some : few, RULES[turn / 2 % COUNT_OF(RULES)]);
    hear("timeline", some, TIMELINE[turn % COUNT_OF(TIMELINE)]);
    few.rows = 1 + (int)(turn % 4);
    few.positions = turn % 8 == 7 ? "0" : NULL;
    hear("heads", few, "");
    hear("circuits", few, CIRCUITS[turn % COUNT_OF(CIRCUITS)]);
}

/* A value that the loss passed, or came near, late in the run: it may well have wavered about it.
 */
static const char *late_value(const char *run, size_t turn) {
    Curve loss = curve_in(run, "eval_loss");
    return zoo_format("--formed 'eval_loss<%.4g'", loss.values[loss.count / (2 + (int)(turn % 3))]);
}

static void examine(Specimen specimen, size_t turn, size_t n_turns) {
    const char *run = train(specimen, zoo.only);
    Request request = {run, .rows = ROWS};
    if (run) {
        const Model *model = hear("explain", request, "").model;
        hear("circuits", request, "");
        hear("heads", request, "");
        hear("timeline", request, "");
        hear("timeline", (Request){run, .rows = FEW_ROWS}, late_value(run, turn));
        for (size_t t = turn; t < turn + n_turns; t++) ask_otherwise(run, model, t);
    }
    if (run && specimen.file) { /* without it, the run has no data */
        const char *aside = zoo_format("%s.aside", specimen.file);
        assert_int_equal(rename(specimen.file, aside), 0);
        hear("circuits", (Request){.path = run}, "");
        hear("timeline", (Request){.path = run}, "--formed 'induction>0.5'");
        assert_int_equal(rename(aside, specimen.file), 0);
    }
    arena_free(&zoo_arena);
}

static void hear_sweep(const char *folder, const Subject *first, const char *flags) {
    Hearing hearing = {.subject = first, .model = &first->model};
    if (!ask(&hearing, zoo_format("sweep %s --rows %d %s", folder, ROWS, flags))) return;
    hearing.text = output_of(hearing.command);
    judge_sentences(&hearing);
    judge_sweep_tables(&hearing);
}

static void examine_sweep(Specimen specimen) {
    const char *folder = train(specimen, zoo.only);
    if (!folder) return;
    Subject first;
    Request request = {run_ok("printf %%s $(ls -d %s/*/ | head -n 1)", folder), .rows = ROWS};
    assert_ok(subject_open(&zoo_arena, &request, DATA_REQUIRED, &first, &test_error));
    hear_sweep(folder, &first, "");
    hear_sweep(folder, &first, "--formed 'eval_loss<1.6'");
    run_ok("cp -R %s %s-damaged && for run in $(ls -d %s-damaged/*/ | head -n 5); do echo "
           ">$run/model.safetensors; done",
           folder, folder, folder);
    hear_sweep(zoo_format("%s-damaged", folder), &first, "");
    arena_free(&zoo_arena);
}

/* ---- The tests ---- */

TEST(no_sentence_is_false) {
    for (int i = 0; i < zoo.n_models; i++)
        examine(specimen_dealt(zoo.seed, i, zoo.folder), (size_t)i, 1);
    for (int i = 0; zoo.whole && specimen_chosen(zoo.seed, i, zoo.folder).name; i++)
        examine(specimen_chosen(zoo.seed, i, zoo.folder), (size_t)i, i ? 1 : ALL_TURNS);
    for (int i = 0; (zoo.whole || i == 0) && specimen_sweep(zoo.seed, i).name; i++)
        examine_sweep(specimen_sweep(zoo.seed, i));
    Score score = score_so_far(zoo.whole);
    printf("Seed %" PRIu64 ": %d claims of %d kinds (out of %d) were checked, and %d are false. %d "
           "sentences are of no known kind, and %d commands were refused.\n",
           zoo.seed, score.n_checked, score.n_kinds_met, score.n_kinds, score.n_false,
           score.n_unknown, zoo.n_refused);
    assert_true(score.n_checked > 0);
    assert_int_equal(score.n_false + score.n_unknown + zoo.n_refused, 0);
}

/* The first chosen model looks 3 back, and copies. */
TEST(planted_lies_are_caught) {
    static const char *const LIES[][2] = {
        {"explain", "L0H0 attends to the previous token (100%)."},
        {"explain", "L0H0 attends to the token 3 back (40%)."},
        {"explain", "L0H0 avoids the token 3 back."},
        {"explain", "L0H0 leans to larger tokens."},
        {"explain", "L0H0 would do as well attending evenly."},
        {"explain", "L0H0 suppresses it."},
        {"explain", "L0H0 maps it by a table (1 to 2)."},
        {"explain", "L0H0 costs next to nothing to remove alone."},
        {"explain", "This is induction."},
        {"explain", "So the figures that follow may be noise."},
        {"heads", "Table: the role of L0H0 is previous_token."},
        {"heads", "Table: the role of L0H0 is induction."},
        {"heads",
         "L0H0 looks 2 positions back (0.99 of its attention, from positions that far in)."},
        {"circuits", "L0H0's position table peaks 1 back (100% of its rows), and on this data the "
                     "head looks there (0.99 of its attention)."},
        {"circuits",
         "Table: the trigram 1 ... 2 -> 3 has a change of 0.5, observed 0.5, and a count of 9."},
        {"timeline", "A phase transition at step 250 (onset 240, width 20): after a plateau of 200 "
                     "steps, eval_loss falls from 2.0 to 0.6."},
        {"timeline", "eval_loss is below 1.5 from near step 280 on (between 279 and 282)."},
        {"timeline", "The first part to move was L0H0 previous_token, halfway near step 40."},
    };
    const char *run = train(specimen_chosen(zoo.seed, 0, zoo.folder), "");
    require(run, "it cannot be trained");
    Hearing hearing = {0};
    for (size_t i = 0; i < COUNT_OF(LIES); i++) {
        if (i == 0 || strcmp(LIES[i][0], LIES[i - 1][0]) != 0)
            hearing = hear(LIES[i][0], (Request){run, .rows = ROWS}, "");
        require(hearing.json && would_be_false(&hearing, LIES[i][1]), "not caught: %s", LIES[i][1]);
    }
    arena_free(&zoo_arena);
}

TEST(every_task_is_dealt) {
    for (const TaskKind *const *kind = TASK_KINDS; *kind; kind++) {
        bool dealt = false;
        for (int i = 0; i < 16; i++)
            dealt |= strstr(specimen_dealt(zoo.seed, i, scratch_path("")).name,
                            zoo_format("-%s-", (*kind)->name)) != NULL;
        require(dealt, "specimens.c lacks the task %s", (*kind)->name);
    }
    arena_free(&zoo_arena);
}

static const char *setting(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

int main(void) {
    zoo.whole = getenv("ZOO_FOLDER") != NULL;
    zoo.folder = zoo.whole ? getenv("ZOO_FOLDER") : scratch_path("");
    zoo.seed = strtoull(setting("ZOO_SEED", "0"), NULL, 10);
    zoo.n_models = (int)strtol(setting("ZOO_MODELS", test_format("%d", QUICK_MODELS)), NULL, 10);
    zoo.programs = setting("ZOO_PROGRAMS", BUILD_FOLDER "/bin");
    zoo.only = setting("ZOO_ONLY", "");
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    printf("Seed %" PRIu64 "\n", zoo.seed);
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_task_is_dealt),
                                       cmocka_unit_test(planted_lies_are_caught),
                                       cmocka_unit_test(no_sentence_is_false)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
