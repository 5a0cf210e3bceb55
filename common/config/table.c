/* The keys of a config, less those of the tasks. docs/config.md is tested against them.
 * Old runs are read with a new key at its default, so that must mean what happened without it. */
#include "common/config/config.h"

#include <string.h>

#include "common/config/phases.h"

#include "common/config/tasks.h"

#define AT(field) offsetof(Config, field)

#define MAX_STEPS 1e12
#define MAX_BATCH (1 << 24)
#define MAX_RATE 1e38 /* what float32 holds */

static const char *const OPTIMIZER_NAMES[] = {"adamw", "adam", "sgd", NULL};
static const char *const SCHEDULE_NAMES[] = {"constant", "linear", "cosine", NULL};
static const char *const SPACING_NAMES[] = {"even", "log", NULL};

static const Key TOP_KEYS[] = {
    {"seed", KEY_INT64, AT(seed), "0", 0, 0x1p63,
     .help = "decides the initial weights and the training batches"},
    {0},
};

static const Key MODEL_KEYS[] = {
    {"n_layers", KEY_INT, AT(model.n_layers), "2", 0, MAX_LAYERS, .help = "attention layers"},
    {"n_heads", KEY_INT, AT(model.n_heads), "2", 1, MAX_HEADS, .help = "heads in each layer"},
    {"d_model", KEY_INT, AT(model.d_model), "32", 1, MAX_WIDTH,
     .help = "width of the residual stream"},
    {"d_head", KEY_INT, AT(model.d_head), KEY_AUTO, 1, MAX_WIDTH,
     .help = "width of a head; auto is d_model / n_heads, rounded up"},
    {"n_ctx", KEY_INT, AT(model.n_ctx), "32", 1, MAX_CONTEXT, .help = "the longest sequence"},
    {"normalization", KEY_CHOICE, AT(model.normalization), "\"none\"",
     .help = "the norm before each layer and before the unembedding",
     .choices = NORMALIZATION_NAMES},
    {"positions", KEY_CHOICE, AT(model.positions), "\"learned\"",
     .help = "how the model knows where a token is", .choices = POSITIONS_NAMES},
    {"smeared_keys", KEY_BOOL, AT(model.smeared_keys), "false",
     .help = "mix each key with the one before it, by a trained weight per head"},
    {"biases", KEY_BOOL, AT(model.biases), "true", .help = "have b_Q, b_K, b_V, b_O and b_U"},
    {"mask", KEY_STRINGS, AT(model.mask), "[\"causal\"]",
     .help = "the sources that a destination sees: causal, bidirectional or a condition on d and "
             "s; one for all layers, or one for each",
     .quiet = true},
    {"attention_scale", KEY_REAL, AT(model.attention_scale), KEY_AUTO, LEAST_OPTION, MOST_OPTION,
     .help = "attention scores are divided by this; auto is sqrt(d_head)", .quiet = true},
    {"norm_epsilon", KEY_REAL, AT(model.norm_epsilon), "1e-05", LEAST_OPTION, MOST_OPTION,
     .help = "added to the mean square in every norm", .quiet = true},
    {"rotary_base", KEY_REAL, AT(model.rotary_base), "10000.0", 1, MOST_OPTION,
     .help = "rotary pair j turns by position * rotary_base^(-2j / d_head)", .quiet = true},
    {"init_scale", KEY_REAL, AT(init_scale), "0.8", 0, 1e6,
     .help = "matrices start normal, with standard deviation init_scale / sqrt(d_model)"},
    {"init", KEY_VALUE, AT(init), "[]",
     .help = "rules for tensors that start otherwise, each {tensors = PATTERN, with = normal, "
             "uniform, zero, constant, identity or sinusoid, scale = NUMBER}"},
    {"init_from", KEY_PATH, AT(init_from), "\"\"",
     .help = "a weights file or run folder to start from, in place of init_scale and init"},
    {"reinit", KEY_STRINGS, AT(reinit), "[]",
     .help = "patterns of tensors that start afresh in spite of init_from", .quiet = true},
    {"freeze", KEY_STRINGS, AT(freeze), "[]", .help = "patterns of tensors that never change"},
    {"clamp", KEY_VALUE, AT(clamp), "[]",
     .help = "heads that attend by a rule or are silent, each {heads = NAMES, pattern = RULE} or "
             "{heads = NAMES, silence = true}",
     .quiet = true},
    {0},
};

static const Key TRAIN_KEYS[] = {
    {"steps", KEY_INT64, AT(optimizer.steps), "1000", 0, MAX_STEPS, .help = "batches to train on"},
    {"batch_size", KEY_INT, AT(batch_size), "64", 1, MAX_BATCH, .help = "sequences in a batch"},
    {"optimizer", KEY_CHOICE, AT(optimizer.kind), "\"adamw\"", .help = "computed as in PyTorch",
     .choices = OPTIMIZER_NAMES},
    {"lr", KEY_REAL, AT(optimizer.lr), "0.001", 0, MAX_RATE, .help = "the learning rate"},
    {"betas", KEY_PAIR, AT(optimizer.betas), "[0.9, 0.999]", 0, 1,
     .help = "decay rates of Adam's two moments, each below 1"},
    {"eps", KEY_REAL, AT(optimizer.eps), "1e-8", 0, MAX_RATE,
     .help = "added to Adam's denominator"},
    {"momentum", KEY_REAL, AT(optimizer.momentum), "0.0", 0, 1, .help = "for sgd"},
    {"weight_decay", KEY_REAL, AT(optimizer.weight_decay), "0.0", 0, MAX_RATE,
     .help = "decoupled under adamw; added to the gradient under adam and sgd"},
    {"no_decay", KEY_STRINGS, AT(no_decay), "[]",
     .help = "patterns of tensors that weight_decay leaves alone"},
    {"schedule", KEY_CHOICE, AT(optimizer.schedule), "\"constant\"",
     .help = "how the rate moves after the warm-up", .choices = SCHEDULE_NAMES},
    {"lr_final", KEY_REAL, AT(optimizer.lr_final), "0.0", 0, MAX_RATE,
     .help = "the rate that a linear or cosine schedule heads for"},
    {"warmup_steps", KEY_INT64, AT(optimizer.warmup_steps), "0", 0, MAX_STEPS,
     .help = "steps over which the rate first rises to lr"},
    {"grad_clip", KEY_REAL, AT(optimizer.grad_clip), "0.0", 0, MAX_RATE,
     .help = "the largest norm of the whole gradient; 0 for no clipping"},
    {"eval_every", KEY_INT64, AT(eval_every), KEY_AUTO, 1, MAX_STEPS,
     .help = "steps between rows of metrics.csv; auto gives up to 200 rows, fewer where they "
             "would slow the run"},
    {"eval_rows", KEY_INT, AT(eval_rows), "256", 1, MAX_BATCH,
     .help = "sequences in the fixed sample that each row is measured on"},
    {"checkpoint_every", KEY_INT64, AT(checkpoint_every), KEY_AUTO, 1, MAX_STEPS,
     .help = "steps between checkpoints; auto keeps within max_checkpoints"},
    {"checkpoint_spacing", KEY_CHOICE, AT(checkpoint_spacing), "\"even\"",
     .help = "log crowds the checkpoints towards the start", .choices = SPACING_NAMES},
    {"max_checkpoints", KEY_INT, AT(max_checkpoints), "40", 2, 100000,
     .help = "the most checkpoints that auto or log spacing writes"},
    {0},
};

void config_sections(const Config *config, Section sections[N_SECTIONS]) {
    sections[SECTION_TOP] = (Section){"", TOP_KEYS, config};
    sections[SECTION_MODEL] = (Section){"model", MODEL_KEYS, config};
    sections[SECTION_TASK] = (Section){"task", TASK_KEYS, &config->task};
    sections[SECTION_OWN_TASK] = (Section){"task", config->task_kind->keys, config->task.options};
    sections[SECTION_TRAIN] = (Section){"train", TRAIN_KEYS, config};
}

const Key *section_key(const Section *section, const char *name) {
    if (*section->name) name = name_within(name, section->name);
    return name ? key_find(section->keys, name) : NULL;
}

const char *section_key_name(Arena *arena, const Section *section, const Key *key) {
    return *section->name ? arena_format(arena, "%s.%s", section->name, key->name) : key->name;
}

typedef struct {
    ListedKey *items;
    size_t count, capacity;
} Listing;

static void list_key(Arena *arena, Listing *listing, ListedKey key) {
    listing->items =
        arena_grow(arena, listing->items, listing->count, &listing->capacity, sizeof key);
    if (listing->items) listing->items[listing->count++] = key;
}

static void list_section(Arena *arena, Listing *listing, const Section *section, const char *task) {
    for (const Key *key = section->keys; key && key->name && !arena->failed; key++) {
        Text prose = text_new(arena);
        text_printf(&prose, "%s (", key->help);
        key_describe(&prose, key);
        text_putc(&prose, ')');
        const char *name = section_key_name(arena, section, key);
        if (!arena->failed)
            list_key(arena, listing, (ListedKey){key, name, task, text_string(&prose)});
    }
}

ListedKey *config_list_keys(Arena *arena) {
    Config config = {.task_kind = TASK_KINDS[0]};
    Section sections[N_SECTIONS];
    config_sections(&config, sections);
    Listing listing = {0};
    for (int s = 0; s < N_SECTIONS; s++)
        if (s != SECTION_OWN_TASK) list_section(arena, &listing, &sections[s], NULL);
    for (const TaskKind *const *kind = TASK_KINDS; *kind; kind++)
        list_section(arena, &listing, &(Section){"task", (*kind)->keys, NULL}, (*kind)->name);
    if (!arena->failed) list_key(arena, &listing, (ListedKey){0});
    return arena->failed ? NULL : listing.items;
}

const Key *config_key(const char *name) {
    const char *phased = name_in_phase(name);
    if (phased)
        return strcmp(phased, FROM_STEP_KEY.name) == 0 ? &FROM_STEP_KEY : config_key(phased);
    const char *nested = nested_key_name(name);
    const Key *key = nested ? key_find(PART_KEYS, nested) : NULL;
    if (nested && !key) return config_key(phrase_format("task.%s", nested).text);
    for (const TaskKind *const *kind = TASK_KINDS; *kind && !key; kind++) {
        Config config = {.task_kind = *kind};
        Section sections[N_SECTIONS];
        config_sections(&config, sections);
        for (int s = 0; s < N_SECTIONS && !key; s++) key = section_key(&sections[s], name);
    }
    return key;
}
