#include "train/sweep/identity.h"

#include <string.h>

#include "common/base/hash.h"
#include "common/config/phases.h"
#include "common/config/tasks.h"

static uint64_t hash_phase(Arena *arena, const Phase *phase, size_t number) {
    Config config = phase->config, defaults;
    Error ignored; /* only memory can fail, and that stays in the arena */
    if (!config_defaults(arena, config.task_kind, &defaults, &ignored)) return 0;
    config.optimizer.steps = 0; /* the run's own config counts those */
    return identity_of(arena, &config, &defaults, number, (uint64_t)phase->from_step).lineage;
}

Identity identity_of(Arena *arena, const Config *config, const Config *defaults, uint64_t data_hash,
                     uint64_t start_hash) {
    Section given[N_SECTIONS], usual[N_SECTIONS];
    config_sections(config, given);
    config_sections(defaults, usual);
    /* Sums, so that the order of the keys does not count either. */
    uint64_t fixed = hash_bytes("", 0, start_hash), reading = 0, changeable = 0;
    Text value = text_new(arena);
    for (int s = 0; s < N_SECTIONS; s++) {
        for (const Key *key = given[s].keys; key && key->name; key++) {
            if (key->fallback && key_equal(arena, key, given[s].fields, usual[s].fields)) continue;
            const char *name = section_key_name(arena, &given[s], key);
            value.size = 0;
            key_write(&value, key, given[s].fields, PATHS_HIDDEN);
            uint64_t *sum = config_is_about_reading(name) ? &reading : &fixed;
            if (config_may_change(config, name)) sum = &changeable;
            *sum += hash_bytes(text_string(&value), value.size, hash_bytes(name, strlen(name), 0));
        }
    }
    for (size_t i = 0; i < config->n_evals; i++) {
        const EvalSet *set = &config->evals[i];
        value.size = 0;
        eval_write(&value, set, PATHS_HIDDEN, "\n");
        fixed += hash_bytes(text_string(&value), value.size,
                            hash_bytes(set->name, strlen(set->name), 0));
    }
    for (size_t i = 0; i < config->n_phases; i++) fixed += hash_phase(arena, &config->phases[i], i);
    const char *task = config->task.name;
    uint64_t lineage = fixed + reading + hash_bytes(task, strlen(task), data_hash);
    return (Identity){lineage, lineage + changeable, fixed + hash_bytes(task, strlen(task), 0)};
}
