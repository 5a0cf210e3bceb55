/* What headlight-train llc prints. */
#ifndef HEADLIGHT_COMMAND_LLC_OUTPUT_H
#define HEADLIGHT_COMMAND_LLC_OUTPUT_H

#include "train/llc/survey.h"

/* Both put the warnings on standard error too. */
void llc_write_text(Text *text, const Survey *survey);
void llc_write_json(Text *text, const Survey *survey);

#endif
