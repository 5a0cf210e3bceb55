#include "analyze/data/readings.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analyze/data/row_loop.h"
#include "common/base/words.h"
#include "common/model/facts.h"

enum { MOST_ROWS = 64 };
#define WORK_LIMIT 2e9  /* multiply-adds for each reading */
#define GLANCE_WORK 1e8 /* for its layers, and as much for its logits */

typedef struct {
    Tally loss, gain; /* the gain is over the subject's own reading */
    double n_leaks;   /* rows whose targets are all the next token */
} Fit;

typedef struct {
    double *own_losses; /* [rows] */
    bool is_own;
} Trial;

static bool predicts_next_tokens(const Sequence *row) {
    int n_scored = 0;
    for (int d = 0; d + 1 < row->length; d++) {
        if (row->targets[d] == UNSCORED) continue;
        if (row->targets[d] != row->tokens[d + 1]) return false;
        n_scored++;
    }
    return n_scored > 0;
}

static void add_row(void *context, const Visit *visit) {
    const Trial *trial = context;
    Fit *fit = visit->sums;
    double loss = row_loss(visit->row, visit->readout);
    if (trial->is_own) trial->own_losses[visit->index] = loss;
    tally_add(&fit->loss, loss, row_scored(visit->row));
    tally_add(&fit->gain, trial->own_losses[visit->index] - loss, row_scored(visit->row));
    fit->n_leaks += predicts_next_tokens(&visit->row->sequence);
}

static bool measure(const Subject *subject, Trial trial, Fit *fit, Error *err) {
    *fit = (Fit){0};
    RowLoop loop = {.visit = add_row,
                    .context = &trial,
                    .sums = fit,
                    .sums_size = sizeof *fit,
                    .omit = KEEP_STREAM,
                    .reads_logits = true};
    return for_each_row(subject, &subject->data, &loop, err);
}

/* A reading that the file rules out, or that could read its targets off the input, has no fit. */
static bool try_reading(const Subject *subject, const char *setting, Trial trial, Fit *fit,
                        Error *err) {
    Arena scratch = {0};
    Subject changed = *subject, other;
    size_t count = subject->settings.count;
    const char **settings = arena_new(&scratch, const char *, count + 1);
    for (size_t i = 0; settings && i <= count; i++)
        settings[i] = i < count ? subject->settings.items[i] : setting;
    changed.settings = (StringList){settings, count + 1};
    bool ok = arena_ok(&scratch, err) &&
              subject_with_weights(&scratch, &changed, subject->weights_path, &other, err) &&
              measure(&other, trial, fit, err);
    if (!ok || (model_sees_future(&other.model) && !model_sees_future(&subject->model) &&
                fit->n_leaks == fit->loss.rows))
        *fit = (Fit){0};
    arena_free(&scratch);
    return ok || err->status == STATUS_BAD_INPUT;
}

/* ---- A glance, which spares a large model from being opened again for each reading ---- */

typedef struct {
    Subject subject; /* on a few positions of a few rows */
    StringList settings;
    double losses[MAX_ALTERNATIVES + 1]; /* ending in its own; NaN where a glance cannot tell */
} Glance;

/* The same weights under one more setting, if that changes the spec and moves no tensor. */
static bool reread(Arena *arena, const char *setting, Subject *subject, Error *err) {
    const Checkpoint *checkpoint = &subject->checkpoint;
    Facts facts = {.arena = arena, .spec = checkpoint->layout.spec};
    Layout layout;
    if (!facts_learn_setting(&facts, setting, err) || facts.fused_by_head) return false;
    facts.spec = spec_simplified(facts.spec);
    return layout_create(arena, &facts.spec, &layout, err) &&
           layout.n_params == checkpoint->layout.n_params &&
           model_create(arena, &layout, checkpoint->weights, &subject->model, err);
}

static void glance_at(void *context, int item, int thread) {
    Glance *glance = context;
    Subject subject = glance->subject;
    Arena scratch = {0};
    Error err;
    Tally loss;
    (void)thread;
    bool ok = ((size_t)item == glance->settings.count ||
               reread(&scratch, glance->settings.items[item], &subject, &err)) &&
              loss_measure(&subject, &subject.data, &loss, &err);
    glance->losses[item] = ok ? tally_mean(&loss) : NAN;
    arena_free(&scratch);
}

static double least_gain(double own_loss) {
    return fmax(FAR_BETTER, FAR_BETTER_SHARE * own_loss);
}

/* Keeps the settings that gain a quarter of what they would have to, and those in doubt. */
static StringList worth_trying(Arena *arena, const Subject *sample, StringList settings) {
    enum { LEAST_POSITIONS = 16 };
    const ModelSpec *spec = &sample->model.spec;
    int length = sample->data.max_length;
    if (spec->d_model * ((double)spec->d_vocab + spec->n_layers * spec->n_heads * spec->d_head) <
        1 << 17)
        return settings;
    double layers = layers_cost(spec, length), logits = pass_cost(spec, length) - layers;
    double n_rows = fmin(ceil(GLANCE_WORK / (layers + logits)), (double)sample->data.n_rows);
    int stride = (int)fmax(1, fmin(logits / GLANCE_WORK, (double)length / LEAST_POSITIONS));
    bool *positions = arena_new(arena, bool, (size_t)spec->n_ctx);
    const char **kept = arena_new(arena, const char *, settings.count);
    if (arena->failed) return (StringList){0};
    for (int i = 0; i < length; i += stride)
        positions[i] = !sample->data.positions || sample->data.positions[i];
    Glance glance = {*sample, settings, {0}};
    glance.subject.pool = NULL;
    glance.subject.data.n_rows = (int64_t)n_rows;
    glance.subject.data.positions = positions;
    pool_run(sample->pool, (int)settings.count + 1, glance_at, &glance);
    size_t count = 0;
    double own = glance.losses[settings.count];
    for (size_t i = 0; i < settings.count; i++)
        if (!(own - glance.losses[i] < least_gain(own) / 4)) kept[count++] = settings.items[i];
    return (StringList){kept, count};
}

/* ---- The verdict ---- */

static const char *sentence(Arena *arena, const char *setting, const Fit *own, const Fit *other,
                            int n_outputs) {
    double least = least_gain(tally_mean(&own->loss));
    if (!(tally_mean(&other->gain) > least)) return NULL;
    bool has_learnt = tally_mean(&other->loss) < log(n_outputs);
    bool sure = has_learnt && is_yes(judge_above(tally_estimate(&other->gain), least));
    int64_t rows = (int64_t)own->loss.rows;
    return arena_format(
        arena,
        "The data %s another reading of this file far better: on %" PRId64 " row%s, the loss is "
        "%.4f with --set %s, and %.4f as assumed here. %s",
        sure ? "fits" : "may fit", rows, plural(rows), tally_mean(&other->loss), setting,
        tally_mean(&own->loss),
        sure          ? "If the model was trained that way, pass that setting."
        : !has_learnt ? "Neither beats an even guess, so the fault may lie elsewhere."
                      : "That is too little evidence; check how the model was trained.");
}

bool readings_compare(Arena *arena, Subject *subject, Error *err) {
    StringList settings = subject->checkpoint.alternatives;
    const Data *data = &subject->data;
    if (settings.count == 0 || data->n_rows == 0 || data->unscored ||
        !path_is_file(subject->weights_path))
        return true;
    double affordable = ceil(WORK_LIMIT / pass_cost(&subject->model.spec, data->max_length));
    Subject sample = *subject;
    sample.data =
        data_slice(data, 0, (int64_t)fmin(fmin(MOST_ROWS, affordable), (double)data->n_rows));
    sample.watcher = (Watcher){0};
    settings = worth_trying(arena, &sample, settings);
    if (settings.count == 0) return arena_ok(arena, err);
    double own_losses[MOST_ROWS];
    Fit own, best = {0}, fit;
    const char *best_setting = NULL;
    if (!measure(&sample, (Trial){own_losses, true}, &own, err)) return false;
    for (size_t i = 0; i < settings.count; i++) {
        if (!try_reading(&sample, settings.items[i], (Trial){own_losses, false}, &fit, err))
            return false;
        if (!(fit.gain.sum > best.gain.sum)) continue;
        best = fit;
        best_setting = settings.items[i];
    }
    if (best_setting)
        subject->better_reading =
            sentence(arena, best_setting, &own, &best, subject->model.spec.d_vocab_out);
    return arena_ok(arena, err);
}
