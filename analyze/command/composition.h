/* `composition`: Q, K and V scores of every pair of heads, beside their null and, where there is
 * data, beside what cutting that edge does to the loss. */
#ifndef HEADLIGHT_COMMAND_COMPOSITION_H
#define HEADLIGHT_COMMAND_COMPOSITION_H

#include "analyze/command/command.h"
#include "analyze/measure/ablation.h"

/* Zero is the default of every field. */
typedef struct {
    bool raw, weights_only;
    AblateWith with;
} CompositionOptions;

extern const Command COMPOSITION_COMMAND;

#endif
