#include "analyze/report/tour.h"

#include <math.h>

#include "analyze/measure/head_scores.h"

enum { MOST_POSITIONS = 128, LONGEST_REPEAT = 16, SHORTEST_REPEAT = 4, ROWS_SEARCHED = 16 };
enum { MOST_FRAMES = 64, MOST_BYTES = 2000000, BYTES_PER_POSITION = 160 };
#define MOST_WORK 1e10 /* in the units of pass_cost */

/* ---- Examples ---- */

static void add_example(Tour *tour, const char *name, Request request, const int32_t *tokens,
                        const int32_t *targets, int length) {
    Dataset *rows = &tour->examples;
    if (length > MOST_POSITIONS) length = MOST_POSITIONS;
    for (int i = 0; i < length; i++, rows->n_tokens++) {
        rows->tokens[rows->n_tokens] = tokens[i];
        rows->targets[rows->n_tokens] = targets[i];
    }
    if (length > rows->longest) rows->longest = length;
    tour->names[rows->n_rows] = name;
    tour->requests[rows->n_rows] = request;
    rows->starts[++rows->n_rows] = rows->n_tokens;
}

/* The data's first different tokens, and how many there were. */
static int find_different(const Data *data, Row *row, int wanted, int32_t *tokens) {
    int count = 0;
    for (int64_t r = 0; r < data->n_rows && r < ROWS_SEARCHED; r++) {
        data_row(data, r, row);
        for (int i = 0; i < row->sequence.length && count < wanted; i++) {
            int like = 0;
            while (like < count && tokens[like] != row->sequence.tokens[i]) like++;
            if (like == count) tokens[count++] = row->sequence.tokens[i];
        }
    }
    return count;
}

/* On this an induction head draws one clean stripe. The first token, which may be a start token, is
 * not repeated. */
static void add_repeat(Arena *arena, const Study *study, Row *row, Tour *tour) {
    const Subject *subject = &study->subject;
    const Finding *heads = table_of(&study->heads, "heads");
    if (subject->data.n_rows == 1 || model_sees_future(&subject->model) ||
        subject->model.spec.d_vocab != subject->model.spec.d_vocab_out ||
        row_where(heads, "role", ROLE_NAMES[ROLE_INDUCTION]) == finding_rows(heads))
        return;
    int32_t tokens[2 * LONGEST_REPEAT + 2];
    int wanted = (int)fmin(LONGEST_REPEAT, (subject->data.max_length - 1) / 2.0);
    int period = find_different(&subject->data, row, wanted + 1, tokens) - 1;
    if (period < SHORTEST_REPEAT) return;
    int length = 2 * period + 1;
    Text typed = text_new(arena);
    for (int i = 0; i < length; i++) {
        if (i > period) tokens[i] = tokens[i - period];
        text_printf(&typed, "%s%d", i ? " " : "", tokens[i]);
    }
    tokens[length] = UNSCORED;
    Request request = {study->request.path, study->request.settings, .tokens = text_string(&typed),
                       .cells = CELLS_IDS};
    add_example(tour, "repeated tokens", request, tokens, tokens + 1, length);
}

static bool take_examples(Page *page, const Study *study, Tour *tour, Error *err) {
    const Data *data = &study->subject.data;
    size_t room = (size_t)MOST_EXAMPLES * MOST_POSITIONS;
    tour->examples = (Dataset){.starts = arena_new(page->arena, size_t, MOST_EXAMPLES + 1),
                               .tokens = arena_new(page->arena, int32_t, room),
                               .targets = arena_new(page->arena, int32_t, room)};
    Row row = data_new_row(page->arena, data, false);
    if (!arena_ok(page->arena, err)) return false;
    add_repeat(page->arena, study, &row, tour);
    int longest = 0;
    for (int r = 0; r < data->n_rows && tour->examples.n_rows < MOST_EXAMPLES; r++) {
        Request request = study->request;
        if (data->n_rows > 1) {
            request.one_row = true;
            request.row = r;
        }
        data_row(data, r, &row);
        add_example(tour, data->n_rows > 1 ? arena_format(page->arena, "row %d", r) : "the input",
                    request, row.sequence.tokens, row.sequence.targets, row.sequence.length);
        if (row.sequence.length > longest) longest = row.sequence.length;
    }
    if (longest > MOST_POSITIONS)
        page_cut(page, "Attention is shown for the first %d of up to %d positions%s.",
                 MOST_POSITIONS, longest,
                 model_sees_future(&study->subject.model)
                     ? ", run without the later ones that the model would see"
                     : "");
    return true;
}

/* ---- Checkpoints ---- */

static size_t affordable_frames(const Study *study, const Dataset *examples) {
    double length = examples->longest;
    double bytes =
        length * ((model_sees_future(&study->subject.model) ? 1.2 : 0.6) * length * study->n_shown +
                  (double)BYTES_PER_POSITION);
    double passes = 4.0 + (double)finding_rows(table_of(&study->paths, "paths"));
    double work = passes * pass_cost(&study->subject.model.spec, examples->longest);
    double most = fmin((double)MOST_BYTES / bytes, MOST_WORK / work) / (double)examples->n_rows;
    return (size_t)fmax(2, fmin(MOST_FRAMES, most));
}

static void take_evenly(Tour *tour, const RunCheckpoint *from, size_t count, size_t wanted) {
    for (size_t i = 0; i < wanted; i++) tour->frames[tour->n_frames++] = from[i * count / wanted];
}

/* Where they must be thinned, those up to the end of the transition keep half the places. */
static bool take_frames(Page *page, const Study *study, Tour *tour, Error *err) {
    const Subject *subject = &study->subject;
    RunCheckpoint *all = NULL;
    size_t count = 0, early = 0, most = affordable_frames(study, &tour->examples);
    tour->frames = arena_new(page->arena, RunCheckpoint, most);
    if (!arena_ok(page->arena, err) ||
        (study->timeline.command &&
         !run_checkpoints(page->arena, subject->path, &all, &count, err)))
        return false;
    while (count > 0 && all[count - 1].step >= subject->checkpoint.labels.step) count--;
    double end = value_of(&study->timeline, "transition_end");
    while (early < count && (double)all[early].step <= end) early++;
    size_t wanted = count < most ? count : most - 1;
    if (wanted == count || wanted < 2 || 2 * early >= count) early = 0;
    size_t n_early = early < wanted / 2 ? early : wanted / 2;
    take_evenly(tour, all, early, n_early);
    if (count) take_evenly(tour, all + early, count - early, wanted - n_early);
    tour->frames[tour->n_frames++] =
        (RunCheckpoint){subject->checkpoint.labels.step, subject->path};
    if (wanted < count)
        page_cut(page, "The slider has %zu of the run's %zu checkpoints.", wanted + 1, count + 1);
    return true;
}

bool tour_plan(Page *page, const Study *study, Tour *tour, Error *err) {
    *tour = (Tour){0};
    return take_examples(page, study, tour, err) && take_frames(page, study, tour, err);
}
