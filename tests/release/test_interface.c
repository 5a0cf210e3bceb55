/* Whatever a release offered is still there. docs/formats.md says how a release is pinned. */
#include <glob.h>

#include "common/base/text.h"
#include "tests/release/facts.h"
#include "tests/release/interface.h"
#include "tests/support/support.h"

#define BIN BUILD_FOLDER "/bin"

TEST(every_release_keeps_its_interface) {
    glob_t records;
    assert_int_equal(glob("tests/release/*/interface.txt", 0, NULL, &records), 0);
    for (size_t i = 0; i < records.gl_pathc; i++) {
        const char *lost = interface_losses(BIN, read_whole(records.gl_pathv[i]).data);
        for (const char *rest = lost, *line; (line = next_piece(&rest, "\n"));)
            print_error("%s\n", line); /* one at a time, since cmocka cuts a long message */
        require(!*lost, "%s no longer holds", records.gl_pathv[i]);
    }
    globfree(&records);
}

#define TRAINING "json headlight-train small.toml --out run --json"
#define ANALYSIS "findings headlight-analyze info run"

/* A fact that holds, beside a near miss that must be reported. */
static const struct {
    const char *probe, *subject, *kept, *lost;
} PLANTED[] = {
    {"help headlight-analyze --help", "commands", "explain", "expla"},
    {"help headlight-train sample --help", "flags", "-n=--rows", "-n=--save"},
    {"help headlight-train --help", "flags", "--out=value", "--json=value"},
    {"keys headlight-train keys", "keys", "model.n_layers=2", "model.n_layers=3"},
    {"keys headlight-train keys", "model.positions", "rotary", "rms"},
    {"keys headlight-train keys max", "keys", "task.d_vocab", "task.copy_prob"},
    {TRAINING, "json", "step=number", "step=string"},
    {TRAINING, "json", "diverged_at", "diverged_at=number"},
    {"csv cat run/metrics.csv", "csv", "eval_loss", "eval"},
    {"tensors cat run/model.safetensors", "tensors", "embed.W_E=F32/2", "embed.W_E=F64/2"},
    {ANALYSIS, "json.tensors[]", "rms=number", "n_layers=number"},
    {ANALYSIS, "--table tokens", "id", "rms"},
    {ANALYSIS, "--save", "embed.W_E", "embed.W_pos"},
    {"runs headlight-train sweep.toml --dry-run --json", "runs", "positions=rotary-a018f3df8bec",
     "positions=rotary-a018f3df8bed"},
    {"status headlight-analyze eval nothing", "exit", "2", "1"},
};

TEST(a_loss_of_each_kind_is_reported) {
    Text kept = text_new(&test_arena), broken = text_new(&test_arena);
    for (size_t i = 0; i < COUNT_OF(PLANTED); i++) {
        const char *start = test_format("%s\n  %s:", PLANTED[i].probe, PLANTED[i].subject);
        text_printf(&kept, "%s %s\n", start, PLANTED[i].kept);
        text_printf(&broken, "%s %s %s\n", start, PLANTED[i].kept, PLANTED[i].lost);
    }
    assert_string_equal(interface_losses(BIN, kept.data), "");
    const char *lost = interface_losses(BIN, broken.data);
    for (size_t i = 0; i < COUNT_OF(PLANTED); i++)
        assert_contains(lost, test_format("%s\n  lost %s: %s\n", PLANTED[i].probe,
                                          PLANTED[i].subject, PLANTED[i].lost));
}

/* Records a probe that prints one JSON text, and then has it print another. */
static const char *losses_between(const char *released, const char *later) {
    const char *probe = test_format("json cat '%s'", scratch_file("output.json", released));
    const char *record = interface_record(BIN, probe);
    scratch_file("output.json", later);
    return interface_losses(BIN, record);
}

TEST(json_may_gain_but_not_lose) {
    const char *old = "{\"a\":null,\"notes\":[\"x\"],\"t\":[{\"b\":1}]}";
    assert_string_equal(losses_between(old, old), "");
    assert_string_equal(
        losses_between(old, "{\"t\":[{\"new\":2,\"b\":0.5}],\"notes\":[],\"a\":1,\"c\":3}"), "");
    const char *lost = losses_between(old, "{\"ab\":1,\"notes\":\"x\",\"t\":[{\"b\":null}]}");
    assert_contains(lost, "lost json: a\n");
    assert_contains(lost, "lost json: notes[]=string\n");
    assert_contains(lost, "lost json.t[]: b=number\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_release_keeps_its_interface),
        cmocka_unit_test(a_loss_of_each_kind_is_reported),
        cmocka_unit_test(json_may_gain_but_not_lose),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
