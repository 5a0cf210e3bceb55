#include "common/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(Error *err, Status status, const char *format, ...) {
    char message[sizeof err->message]; /* the arguments may include the old message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(err->message, message, strlen(message) + 1);
    err->status = status;
    err->remedy = REMEDY_NONE;
}

void error_prepend(Error *err, const char *format, ...) {
    char context[sizeof err->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    Remedy remedy = err->remedy;
    error_set(err, err->status, "%s%s", context, err->message);
    err->remedy = remedy;
}
