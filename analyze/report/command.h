/* `report`: all the analyses of a model or a sweep, as one page. docs/report.md describes it. */
#ifndef HEADLIGHT_REPORT_COMMAND_H
#define HEADLIGHT_REPORT_COMMAND_H

#include "analyze/command/command.h"

extern const Command REPORT_COMMAND;

#endif
