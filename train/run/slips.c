#include "train/run/slips.h"

#include <string.h>

#include "common/cli/terminal.h"

static bool idle_momentum(const Setup *setup) {
    const OptimizerOptions *optimizer = &setup->config.optimizer;
    return optimizer->momentum != 0 && optimizer->kind != OPTIMIZER_SGD;
}

static bool idle_final_rate(const Setup *setup) {
    const OptimizerOptions *optimizer = &setup->config.optimizer;
    return optimizer->lr_final != 0 && optimizer->schedule == SCHEDULE_CONSTANT;
}

static bool idle_init(const Setup *setup) {
    return setup->start && setup->config.init->count > 0 && setup->config.reinit.count == 0;
}

static bool idle_reinit(const Setup *setup) {
    return !setup->start && setup->config.reinit.count > 0;
}

static bool dropped_clamps(const Setup *setup) {
    return setup->start && setup->start->layout.spec.clamps && !setup->layout.spec.clamps;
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
    {idle_init, "model.init has no effect beside model.init_from, except on what model.reinit names"},
    {idle_reinit, "model.reinit has no effect without model.init_from"},
    {dropped_clamps, "model.init_from has clamped heads, which this run releases; model.clamp keeps them"},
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
