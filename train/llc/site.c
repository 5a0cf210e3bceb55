#include "train/llc/site.h"

#include <string.h>

#include "common/base/machine.h"
#include "common/base/words.h"
#include "common/config/phases.h"
#include "common/model/patterns.h"
#include "common/run/folder.h"
#include "common/run/task_label.h"

static bool find_frozen(Arena *arena, const char *weights_path, Site *site, Error *err) {
    const char *folder = run_folder_of(arena, weights_path);
    const char *path = folder ? path_join(arena, folder, RUN_CONFIG) : "";
    Config config;
    if (!arena_ok(arena, err)) return false;
    if (!path_exists(path)) return true;
    if (!config_load(arena, path, (StringList){0}, &config, err)) return false;
    const Config *in_force =
        config_after(&config, phases_begun(&config, site->checkpoint.labels.step));
    return portions_choose(&site->checkpoint.layout, in_force->freeze, site->frozen, err) ||
           error_in(err, "%s: model.freeze: ", path);
}

static bool find_class(Arena *arena, const char *name, Site *site, Error *err) {
    StringList classes = site->task.classes;
    Text names = text_new(arena);
    for (size_t c = 0; c < classes.count; c++) {
        if (strcmp(classes.items[c], name) == 0) site->class_index = (int)c;
        text_printf(&names, "%s%s", c ? ", " : "its classes are ", classes.items[c]);
    }
    return site->class_index >= 0 ||
           bad_input(err, "the %s task has no class %s: %s", site->task.kind->name, name,
                     classes.count ? text_string(&names) : "it has no classes at all");
}

bool site_open(Arena *arena, const char *weights_path, const char *class_name, Odometer *odometer,
               Site *site, Error *err) {
    *site = (Site){.class_index = -1, .odometer = odometer};
    Checkpoint *saved = &site->checkpoint;
    if (!checkpoint_read(arena, weights_path, saved, err)) return false;
    if (!saved->labels.task)
        return bad_input(err,
                         "%s names no task, and so has no loss; make a run of it, with a config "
                         "that has model.init_from, its task and train.steps = 0",
                         weights_path);
    site->weights = arena_new(arena, float, saved->layout.n_params);
    site->frozen = arena_new(arena, bool, saved->layout.n_portions);
    if (!arena_ok(arena, err)) return false;
    for (size_t i = 0; i < saved->layout.n_params; i++) site->weights[i] = (float)saved->weights[i];
    const ModelSpec *spec = &saved->layout.spec;
    if (!task_reopen(arena, saved->labels.task, weights_path, (StringList){0}, spec->n_ctx,
                     &site->task, err))
        return false;
    if (site->task.d_vocab > spec->d_vocab || site->task.d_vocab_out > spec->d_vocab_out)
        return bad_input(err, "%s: its task has more tokens than its model", weights_path);
    return find_frozen(arena, weights_path, site, err) &&
           (!class_name || find_class(arena, class_name, site, err));
}

static void fill_row(const void *context, int row, Sequence *sequence) {
    const Visit *visit = context;
    Sequence drawn = *sequence;
    drawn.classes = visit->described.classes;
    drawn.scratch = visit->described.scratch;
    task_train_row(&visit->site->task, visit->batch, row, &drawn);
    sequence->length = drawn.length;
    for (int i = 0; drawn.classes && i < drawn.length; i++)
        if (drawn.classes[i] != visit->site->class_index) sequence->targets[i] = UNSCORED;
}

static double batch_loss(void *context, const float *weights, int64_t batch, float *gradient) {
    Visit *visit = context;
    Rows rows = {fill_row, visit, visit->batch.size};
    visit->batch.step = batch;
    BatchLoss total = gradient ? stepper_gradient(visit->stepper, weights, rows, gradient)
                               : stepper_evaluate(visit->stepper, weights, rows, NULL, NULL);
    if (gradient) {
        visit->gradients++;
        visit->targets += total.scored;
        odometer_add(visit->site->odometer, 1);
    }
    return total.scored ? total.loss / (double)total.scored : 0;
}

static bool choose_moving(Arena *arena, const char *tensors, Visit *visit, Error *err) {
    const Layout *layout = &visit->site->checkpoint.layout;
    const char **patterns = arena_new(arena, const char *, (size_t)count_words(tensors));
    bool *chosen = arena_new(arena, bool, layout->n_portions);
    Stretch *moving = arena_new(arena, Stretch, layout->n_portions);
    size_t count = 0;
    for (Phrase word; patterns && next_word(&tensors, &word);)
        patterns[count++] = arena_format(arena, "%s", word.text);
    if (!arena_ok(arena, err) ||
        !portions_choose(layout, (StringList){patterns, count}, chosen, err))
        return false;
    visit->land.moving = moving;
    for (size_t p = 0; p < layout->n_portions; p++) {
        const Portion *portion = &layout->portions[p];
        if (visit->site->frozen[p] || (count && !chosen[p])) continue;
        moving[visit->land.n_moving++] = (Stretch){portion->offset, portion->count};
        visit->n_weights += portion->count;
    }
    return true;
}

bool visit_open(Arena *arena, const Site *site, const char *tensors, int batch_size, uint64_t seed,
                Pool *pool, Visit *visit, Error *err) {
    const Layout *layout = &site->checkpoint.layout;
    Random batches = random_stream(seed, RANDOM_LANGEVIN, 2, 0); /* no run's seed gives these */
    *visit = (Visit){.land = {batch_loss, visit, site->weights, layout->n_params, NULL, 0},
                     .site = site,
                     .batch = {random_bits(&batches), 0, batch_size}};
    if (site->class_index >= 0) visit->described = task_new_row(arena, &site->task, true);
    if (!choose_moving(arena, tensors, visit, err) ||
        !machine_fits(stepper_memory(layout, batch_size, pool_threads(pool)), "sampling this model",
                      err))
        return false;
    visit->stepper = stepper_create(arena, layout, batch_size, pool, err);
    return visit->stepper != NULL;
}
