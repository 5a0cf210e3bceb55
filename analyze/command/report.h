/* `report`: all the analyses of a model or a sweep, as one page. docs/report.md describes it. */
#ifndef HEADLIGHT_COMMAND_REPORT_H
#define HEADLIGHT_COMMAND_REPORT_H

#include "analyze/command.h"

extern const Command REPORT_COMMAND;

#endif
