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
    err->form[0] = '\0';
}

bool error_form(Error *err, const char *form) {
    snprintf(err->form, sizeof err->form, "%s", form);
    return false;
}

void error_prepend(Error *err, const char *format, ...) {
    char context[sizeof err->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    Error whole;
    error_set(&whole, err->status, "%s%s", context, err->message);
    memcpy(err->message, whole.message, strlen(whole.message) + 1);
}
