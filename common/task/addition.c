/* "1 2 + 3 9 = 5 1": two numbers and their sum, most significant digit first, with the digits of
 * the sum as targets (from ARENA). Each has (n_ctx - 1) / 3 digits. The operands are uniform below
 * half of the range, so the sum fits. */
#include "common/task/generator.h"

static const Key KEYS[] = {{0}};

enum { PLUS = 10, EQUALS, N_TOKENS };

/* What reaches a digit of the sum: a carry made by the next column, or one passed on by it. */
enum { INPUT, NO_CARRY, CARRY, PASSED_CARRY };
static const char *const CLASSES[] = {
    [INPUT] = "input", [NO_CARRY] = "no_carry", [CARRY] = "carry", [PASSED_CARRY] = "passed_carry"};

/* At the position that predicts a digit: whether a carry reaches its column, and the sum of the
 * column's own two digits. */
enum { CARRY_IN, COLUMN_SUM };
static const Feature FEATURES[] = {[CARRY_IN] = {"carry", .width = 1, .is_category = true},
                                   [COLUMN_SUM] = {"column_sum", .width = 1}};

static bool open_task(Arena *arena, Task *task, Error *err) {
    if (!task_needs_context(task, 4, err)) return false;
    const char **names = task_vocabulary(arena, task, N_TOKENS);
    if (!names) return out_of_memory(err);
    names[PLUS] = "+";
    names[EQUALS] = "=";
    task->classes = STRING_LIST(CLASSES);
    task->features = FEATURE_LIST(FEATURES);
    task->knows_true_probs = true;
    return true;
}

static void generate(const Task *task, Random *random, Sequence *row) {
    int n = (task->n_ctx - 1) / 3, equals_at = 2 * n + 1, incoming = NO_CARRY;
    row_start_unscored(row, task->n_ctx < 3 * n + 2 ? task->n_ctx : 3 * n + 2);
    int32_t *left = row->tokens, *right = left + n + 1;
    left[n] = PLUS;
    right[n] = EQUALS;
    for (int column = n - 1; column >= 0; column--) {
        left[column] = random_below(random, column == 0 ? 5 : 10);
        right[column] = random_below(random, column == 0 ? 5 : 10);
        int own = left[column] + right[column], sum = own + (incoming != NO_CARRY);
        row_continue(row, equals_at + column, sum % 10);
        row_set_class(row, equals_at + column, incoming);
        row_set_feature(task, row, equals_at + column, CARRY_IN, incoming != NO_CARRY);
        row_set_feature(task, row, equals_at + column, COLUMN_SUM, own);
        incoming = own >= 10 ? CARRY : sum >= 10 ? PASSED_CARRY : NO_CARRY;
    }
}

const TaskKind ADDITION_TASK = {
    .name = "addition",
    .summary = "the digits of the sum of two numbers",
    .keys = KEYS,
    .open = open_task,
    .generate = generate,
    .describe = describe_certain,
};
