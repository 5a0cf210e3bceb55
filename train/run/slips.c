#include "train/run/slips.h"

#include <string.h>

#include "common/cli/terminal.h"

/* A setting is idle only if it is so in every phase. */
static bool idle_momentum(const Setup *setup) {
    bool set = false, used = false;
    for (size_t n = 0; n <= setup->config.n_phases; n++) {
        set |= config_after(&setup->config, n)->optimizer.momentum != 0;
        used |= config_after(&setup->config, n)->optimizer.kind == OPTIMIZER_SGD;
    }
    return set && !used;
}

static bool idle_final_rate(const Setup *setup) {
    bool set = false, used = false;
    for (size_t n = 0; n <= setup->config.n_phases; n++) {
        set |= config_after(&setup->config, n)->optimizer.lr_final != 0;
        used |= config_after(&setup->config, n)->optimizer.schedule != SCHEDULE_CONSTANT;
    }
    return set && !used;
}

static bool idle_init(const Setup *setup) {
    return setup->start && setup->config.init->count > 0 && setup->config.reinit.count == 0;
}

static bool idle_reinit(const Setup *setup) {
    return !setup->start && setup->config.reinit.count > 0;
}

static bool late_phase(const Setup *setup) {
    return phases_begun(&setup->config, setup->config.optimizer.steps) < setup->config.n_phases;
}

static bool dropped_clamps(const Setup *setup) {
    return setup->start && setup->start->layout.spec.clamps &&
           !setup_at(setup, 0)->layout.spec.clamps;
}

static bool renamed_tokens(const Setup *setup) {
    if (!setup->start) return false;
    const char *const *old = setup->start->labels.token_names;
    const char *const *names = setup->task->token_names;
    for (int i = 0; old && names && i < setup->task->d_vocab; i++)
        if (strcmp(old[i], names[i]) != 0) return true;
    return false;
}

static const struct {
    bool (*made)(const Setup *setup);
    const char *warning;
} KINDS[] = {
    {idle_momentum, "train.momentum has no effect unless train.optimizer is sgd"},
    {idle_final_rate, "train.lr_final has no effect while train.schedule is constant"},
    {idle_init,
     "model.init has no effect beside model.init_from, except on what model.reinit names"},
    {idle_reinit, "model.reinit has no effect without model.init_from"},
    {late_phase, "a phase has its from_step beyond train.steps, so it never begins"},
    {dropped_clamps,
     "model.init_from has clamped heads, which this run releases; model.clamp keeps them"},
    {renamed_tokens,
     "model.init_from names its tokens differently from this task; they are matched by number"},
};

Slips slips_of(const Setup *setup) {
    Slips slips = 0;
    for (size_t i = 0; i < COUNT_OF(KINDS); i++)
        if (KINDS[i].made(setup)) slips |= 1U << i;
    return slips;
}

void slips_warn(Slips slips) {
    for (size_t i = 0; i < COUNT_OF(KINDS); i++)
        if (slips & 1U << i) print_warning("%s", KINDS[i].warning);
}

StringList assumptions_of(const Setup *setup) {
    const Checkpoint *start = setup->start;
    return start ? (StringList){start->assumptions, start->n_assumptions} : (StringList){0};
}

void assumptions_print(StringList assumptions) {
    for (size_t i = 0; i < assumptions.count; i++)
        print_note("assumed of model.init_from: %s", assumptions.items[i]);
}

void slips_add_data(Arena *arena, const Setup *setup, StringList *warnings) {
    size_t n_phases = setup->config.n_phases;
    for (size_t t = 0; t <= n_phases + setup->config.n_evals; t++) {
        const Task *task =
            t <= n_phases ? setup_after(setup, t)->task : &setup->evals[t - n_phases - 1];
        strings_add_all(arena, warnings, task->warnings);
    }
}
