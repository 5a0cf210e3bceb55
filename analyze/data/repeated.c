#include "analyze/data/repeated.h"

#include <string.h>

#include "common/base/machine.h"

enum { LONGEST_PERIOD = 50, ROWS_SURVEYED = 2048, NO_START = -1 };

static const char *const CLASSES[] = {
    [CLASS_FIRST_PASS] = "first_pass", [CLASS_REPEATED] = "repeated"};

typedef struct {
    int32_t start, *tokens; /* [count], without the start token */
    int count, longest_period;
    bool scored; /* each is also the output of that id */
} Stock;

/* Marks the tokens that occur, and returns the one that starts every row, or NO_START. */
static int32_t survey(const Data *source, Row *row, bool *occurs) {
    Data data =
        source->task ? data_of_task(source->task, ROWS_SURVEYED) : data_of_dataset(source->dataset);
    int32_t start = NO_START;
    for (int64_t r = 0; r < data.n_rows && r < ROWS_SURVEYED; r++) {
        data_row(&data, r, row);
        const int32_t *tokens = row->sequence.tokens;
        for (int i = 0; i < row->sequence.length; i++) occurs[tokens[i]] = true;
        start = r == 0 || tokens[0] == start ? tokens[0] : NO_START;
    }
    return data.n_rows > 1 ? start : NO_START;
}

static bool is_output(const Model *model, int token) {
    return token < model->spec.d_vocab_out &&
           (!model->token_names || !model->output_names ||
            strcmp(model->token_names[token], model->output_names[token]) == 0);
}

static bool take_stock(Arena *arena, const Model *model, const Data *source, Stock *stock,
                       Error *err) {
    int d_vocab = model->spec.d_vocab, length = model->spec.n_ctx;
    bool *occurs = arena_new(arena, bool, (size_t)d_vocab);
    *stock = (Stock){NO_START, arena_new(arena, int32_t, (size_t)d_vocab), .scored = true};
    Row row = source->n_rows ? data_new_row(arena, source, false) : (Row){0};
    if (!arena_ok(arena, err)) return false;
    if (source->n_rows) {
        stock->start = survey(source, &row, occurs);
        length = source->max_length;
    }
    for (int token = 0; token < d_vocab; token++) {
        if (source->n_rows && (!occurs[token] || token == stock->start)) continue;
        stock->tokens[stock->count++] = token;
        stock->scored &= is_output(model, token);
    }
    int period = (length - (stock->start != NO_START)) / 2;
    if (period > stock->count) period = stock->count;
    stock->longest_period = period < LONGEST_PERIOD ? period : LONGEST_PERIOD;
    return period >= 2 ||
           bad_input(err,
                     "two different tokens must fit in a row twice, and there are %d, with "
                     "rows of up to %d",
                     stock->count, length);
}

/* The period varies, so that a head which looks a fixed distance back scores badly. The tokens of a
 * pass all differ: they are the first of a shuffle of the stock. */
static void draw_row(Stock *stock, Random random, Sequence *row) {
    int most = stock->longest_period, first = stock->start != NO_START;
    int period = most - random_below(&random, most / 2 + (most > 2));
    row->length = first + 2 * period;
    row->tokens[0] = stock->start;
    for (int i = 0; i < period; i++) {
        int32_t *drawn = &stock->tokens[i + random_below(&random, stock->count - i)],
                token = *drawn;
        *drawn = stock->tokens[i];
        stock->tokens[i] = row->tokens[first + i] = row->tokens[first + period + i] = token;
    }
    for (int i = 0; i < row->length; i++) {
        row->targets[i] = stock->scored && i + 1 < row->length ? row->tokens[i + 1] : UNSCORED;
        row->classes[i] = i < first + period ? CLASS_FIRST_PASS : CLASS_REPEATED;
    }
}

bool data_repeat_random(Arena *arena, const Model *model, int64_t n_rows, Data *data, Error *err) {
    Stock stock;
    if (!take_stock(arena, model, data, &stock, err)) return false;
    Dataset rows = {.n_rows = (size_t)n_rows,
                    .d_vocab = model->spec.d_vocab,
                    .d_vocab_out = model->spec.d_vocab_out,
                    .class_names = {CLASSES, COUNT_OF(CLASSES)},
                    .longest = 2 * stock.longest_period + (stock.start != NO_START)};
    size_t room = size_mul(rows.n_rows, (size_t)rows.longest);
    if (!machine_fits(size_mul(room, 3 * sizeof(int32_t)), "so many repeated rows", err))
        return false;
    rows.starts = arena_new(arena, size_t, rows.n_rows + 1);
    dataset_make_room(arena, &rows, room, false);
    if (!arena_ok(arena, err)) return false;
    for (size_t r = 0; r < rows.n_rows; r++) {
        Sequence row = dataset_plain_row(&rows, r);
        draw_row(&stock, random_stream(0, RANDOM_ANALYSIS, 2, r), &row);
        rows.starts[r + 1] = rows.n_tokens += (size_t)row.length;
    }
    const char *description =
        arena_format(arena, "random tokens said twice, from the %d in %s", stock.count,
                     data->n_rows ? data->description : "the model");
    const Dataset *kept = arena_copy(arena, &rows, sizeof rows);
    if (!arena_ok(arena, err)) return false;
    *data = data_of_dataset(kept);
    data->description = description;
    data->is_repeated = true;
    return true;
}
