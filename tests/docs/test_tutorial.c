/* The tutorial's commands run as they stand, and print the lines that it quotes. */
#include <string.h>

#include "tests/support/support.h"
#include "train/kernel/kernel.h"

/* Moves past the page's next fenced block, and returns its contents; NULL at the end. */
static char *next_block(const char **page, bool *is_shell) {
    const char *fence = strstr(*page, "\n```");
    if (!fence) return NULL;
    *is_shell = strncmp(fence, "\n```sh\n", 7) == 0;
    const char *start = strchr(fence + 1, '\n'), *end = start ? strstr(start, "\n```\n") : NULL;
    require(end, "a block is not closed");
    *page = end + 4;
    return arena_copy(&test_arena, start + 1, (size_t)(end - start));
}

/* In order, with "..." for a gap. Returns how many lines that was. */
static int assert_quotes(const char *output, char *quoted) {
    int count = 0;
    for (char *line, *rest = NULL; (line = strtok_r(rest ? NULL : quoted, "\n", &rest));) {
        if (strcmp(line, "...") == 0) continue;
        assert_contains(output, line);
        output = strstr(output, line) + strlen(line);
        count++;
    }
    return count;
}

TEST(the_tutorial_runs_and_prints_what_it_quotes) {
    const Kernels *kernels = kernels_choose(&test_error);
    assert_ok(kernels);
    const char *page = read_whole("docs/tutorial.md").data, *output = "";
    int n_quoted = 0;
    bool is_shell;
    for (char *block; (block = next_block(&page, &is_shell));) {
        if (is_shell)
            output = run_ok("PATH=\"$(cd " BUILD_FOLDER "/bin && pwd):$PATH\" && cd %s && "
                            "COLUMNS=100 sh -e %s",
                            scratch_path(""), scratch_file("block.sh", block));
        else if (kernels->fused) /* other processors train to other digits */
            n_quoted += assert_quotes(output, block);
    }
    assert_true(n_quoted >= 10 || !kernels->fused);
    assert_contains(read_whole(scratch_path("figures/curves-median.svg")).data, "s == d - 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tutorial_runs_and_prints_what_it_quotes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
