#include "analyze/measure/probe_target.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/machine.h"
#include "common/task/draw.h"

const char *const READ_AS_CHOICES[] = {"auto", "category", "number", NULL};

enum { MOST_KINDS = 2048 };
static const double LARGEST_VALUE = 1e100; /* so that no square overflows */

typedef enum { FROM_DATA, FROM_TARGET, FROM_CLASS, FROM_RULE } Source;

typedef struct {
    const Data *data;
    Source source;
    size_t offset; /* among the data's features */
    const Rule *rule;
    ProbeTarget *target;
} Job;

/* ---- Which feature ---- */

/* Whether the rule is one tok[...], and so gives a token or nothing. */
static bool is_one_token(const char *rule) {
    rule += strspn(rule, " ");
    if (strncmp(rule, "tok", 3) != 0) return false;
    rule = strchr(rule, '[');
    for (int depth = 1; depth > 0;) {
        rule++;
        depth += (*rule == '[') - (*rule == ']');
    }
    return rule[1 + strspn(rule + 1, " ")] == '\0';
}

static bool no_such_feature(Arena *arena, FeatureList features, const char *name, Error *err) {
    Nearest nearest = {.word = name ? name : ""};
    Text all = text_new(arena);
    for (size_t f = 0; f < features.count; f++) {
        nearest_offer(&nearest, features.items[f].name);
        text_printf(&all, "%s, ", features.items[f].name);
    }
    return arena_ok(arena, err) &&
           bad_input(err,
                     "the data has no feature%s%s; name %.1000starget, class, or a rule such as "
                     "\"tok[d-1]\"%s",
                     name ? " " : "s", nearest.word, text_string(&all),
                     nearest_hint(&nearest).text);
}

static bool choose_rule(Arena *arena, const Model *model, const char *text, Job *job, Error *err) {
    job->rule = position_rule(arena, model, text, err);
    if (!job->rule && err->status == STATUS_BAD_INPUT && !strpbrk(text, "[]()+*%<>="))
        return no_such_feature(arena, data_features(job->data), text, err);
    if (!job->rule) return error_in(err, "%.200s: ", text);
    job->source = FROM_RULE;
    job->target->feature.is_category =
        is_one_token(rule_with_ids(job->rule)) || rule_is_condition(job->rule);
    return true;
}

static bool choose(Arena *arena, const Model *model, const char *name, Job *job, Error *err) {
    FeatureList features = data_features(job->data);
    for (size_t f = 0; f < features.count; job->offset += (size_t)features.items[f++].width)
        if (!name || strcmp(name, features.items[f].name) == 0) {
            job->target->feature = features.items[f];
            return true;
        }
    if (!name) return no_such_feature(arena, features, name, err);
    job->target->feature = (Feature){name, .width = 1, .is_category = true};
    if (strcmp(name, "target") != 0 && strcmp(name, "class") != 0)
        return choose_rule(arena, model, name, job, err);
    job->source = strcmp(name, "target") == 0 ? FROM_TARGET : FROM_CLASS;
    return job->source == FROM_TARGET || data_classes(job->data).count > 0 ||
           bad_input(err, "this data has no classes of positions");
}

/* ---- Its values ---- */

static double value_at(const Job *job, const Sequence *row, int i, int k) {
    if (job->source == FROM_DATA)
        return row->features[(size_t)i * features_width(data_features(job->data)) + job->offset +
                             (size_t)k];
    if (job->source == FROM_CLASS) return row->classes[i];
    if (job->source == FROM_TARGET)
        return row->targets[i] == UNSCORED ? NAN : (double)row->targets[i];
    bool missed = false;
    double value = position_rule_at(job->rule, job->data, row, i, &missed);
    return missed ? NAN : value;
}

static void read_row(void *context, const Visit *visit) {
    const Job *job = context;
    const Sequence *row = &visit->row->sequence;
    int width = job->target->feature.width;
    double *n_unscored = visit->sums;
    double *values = job->target->values + visit->index * job->data->max_length * width;
    for (int i = 0; i < job->data->max_length; i++, values += width) {
        bool defined = i < row->length && visit->row->counts[i];
        for (int k = 0; defined && k < width; k++) {
            values[k] = value_at(job, row, i, k);
            defined = !isnan(values[k]);
        }
        for (int k = 0; !defined && k < width; k++) values[k] = NAN;
        *n_unscored += defined && row->targets[i] == UNSCORED;
    }
}

bool target_is_defined(const ProbeTarget *target, size_t place) {
    return !isnan(target->values[place * (size_t)target->feature.width]);
}

/* The number of kinds that are below the value. */
static int kind_of(const ProbeTarget *target, double value) {
    int low = 0, high = target->n_outputs;
    while (low < high) {
        int middle = (low + high) / 2;
        if (target->kinds[middle] < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void target_outputs(const ProbeTarget *target, size_t place, double *outputs) {
    size_t size = (size_t)target->n_outputs * sizeof *outputs;
    if (!target->feature.is_category) {
        memcpy(outputs, target->values + place * (size_t)target->n_outputs, size);
        return;
    }
    memset(outputs, 0, size);
    outputs[kind_of(target, target->values[place])] = 1;
}

static bool list_kinds(Arena *arena, ProbeTarget *target, size_t n_places, Error *err) {
    double *kinds = target->kinds = arena_new(arena, double, MOST_KINDS);
    if (!kinds) return out_of_memory(err);
    target->n_outputs = 0;
    for (size_t place = 0; place < n_places; place++) {
        double value = target->values[place];
        int k = kind_of(target, value), count = target->n_outputs;
        if (isnan(value) || (k < count && kinds[k] == value)) continue;
        if (count == MOST_KINDS)
            return bad_input(err,
                             "%s has over %d different values, too many for a category; read it "
                             "as a number, or probe for a condition on it",
                             target->feature.name, MOST_KINDS);
        memmove(kinds + k + 1, kinds + k, (size_t)(target->n_outputs++ - k) * sizeof *kinds);
        kinds[k] = value;
    }
    return true;
}

/* ---- The halves, and the control ---- */

/* A task's rows come in no order, so the first half tests. A file may be sorted. */
static void split_rows(const Data *data, ProbeTarget *target) {
    Random order = random_stream(0, RANDOM_ANALYSIS, 0, 0);
    for (int r = 0; r < data->n_rows; r++)
        target->is_test[r] =
            (data->task ? r : draw_permuted(order, (int)data->n_rows, r)) < data->n_rows / 2;
}

/* Sattolo's shuffle, built a place at a time, makes one cycle: no row keeps its own value, unless
 * it is alone. `members` is scratch, [rows]. Returns how many there were. */
static int shuffle_position(const Data *data, ProbeTarget *target, int position, bool test,
                            size_t *members) {
    Random random = random_stream(0, RANDOM_ANALYSIS, (uint64_t)position, 1U + test);
    int count = 0;
    for (size_t r = 0; r < (size_t)data->n_rows; r++) {
        size_t place = r * (size_t)data->max_length + (size_t)position;
        if (target->is_test[r] != test || !target_is_defined(target, place)) continue;
        size_t before = count ? members[random_below(&random, count)] : place;
        target->shuffled[place] = target->shuffled[before];
        target->shuffled[before] = place;
        members[count++] = place;
    }
    return count;
}

static bool check_values(const Data *data, const ProbeTarget *target, Error *err) {
    const char *name = target->feature.name;
    size_t width = (size_t)target->feature.width, length = (size_t)data->max_length;
    if (target->n_fit == 0 || target->n_test == 0)
        return bad_input(err, "%s is defined at none of the chosen positions%s", name,
                         target->n_fit + target->n_test ? " of one half of the rows" : "");
    const double *first = NULL;
    bool varies = false;
    for (size_t place = 0; place < (size_t)data->n_rows * length; place++) {
        const double *values = target->values + place * width;
        for (size_t k = 0; k < width; k++)
            if (fabs(values[k]) > LARGEST_VALUE)
                return bad_input(err, "%s is %g at position %zu of row %zu, which is too large",
                                 name, values[k], place % length, place / length);
        if (!target->is_test[place / length] || !target_is_defined(target, place)) continue;
        if (!first) first = values;
        for (size_t k = 0; k < width; k++)
            varies |= fabs(values[k] - first[k]) > 1e-12 * fabs(first[k]);
    }
    return varies ||
           bad_input(err, "%s is the same at every position tested, so there is nothing to read",
                     name);
}

bool probe_target(Arena *arena, const Subject *subject, const char *name, ReadAs as,
                  ProbeTarget *target, Error *err) {
    const Data *data = &subject->data;
    Job job = {.data = data, .target = target};
    *target = (ProbeTarget){0};
    if (!choose(arena, &subject->model, name, &job, err)) return false;
    if (data->n_rows < 2)
        return bad_input(err, "a probe is fitted on some rows and tested on others") ||
               error_remedy(err, REMEDY_MORE_ROWS);
    Feature *feature = &target->feature;
    if (as == READ_CATEGORY && feature->width > 1)
        return bad_input(err, "%s is a vector, and cannot be read as a category", feature->name);
    if (as != READ_AUTO) feature->is_category = as == READ_CATEGORY;
    size_t n_rows = (size_t)data->n_rows, n_places = size_mul(n_rows, (size_t)data->max_length);
    if (!machine_fits(size_mul(n_places, (size_t)(feature->width + 1) * sizeof(double)),
                      "a probe on this many rows", err))
        return false;
    target->n_outputs = feature->width;
    target->values = arena_new(arena, double, n_places *(size_t)feature->width);
    target->is_test = arena_new(arena, bool, n_rows);
    target->shuffled = arena_new(arena, size_t, n_places);
    size_t *members = arena_new(arena, size_t, n_rows);
    double n_unscored;
    RowLoop loop = {read_row,         &job, &n_unscored, sizeof n_unscored, .described = true,
                    .rows_only = true};
    if (!arena_ok(arena, err) || !for_each_row(subject, data, &loop, err)) return false;
    target->all_scored = n_unscored == 0;
    split_rows(data, target);
    for (int position = 0; position < data->max_length; position++) {
        target->n_fit += shuffle_position(data, target, position, false, members);
        target->n_test += shuffle_position(data, target, position, true, members);
    }
    return check_values(data, target, err) &&
           (!feature->is_category || list_kinds(arena, target, n_places, err));
}
