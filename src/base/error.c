/* Fills errors. A message may quote the one that it replaces. */
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void compose(error *err, const char *format, va_list args, const char *cause) {
    char text[sizeof err->message];
    vsnprintf(text, sizeof text, format, args);
    const size_t used = strlen(text);
    if (*cause && used + 3 < sizeof text)
        snprintf(text + used, sizeof text - used, ": %.*s", (int)(sizeof text - used - 3), cause);
    memcpy(err->message, text, strlen(text) + 1);
}

static status status_of_errno(int number) {
    switch (number) {
    case ENOENT:
        return NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS:
        return DENIED;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return NO_SPACE;
    default:
        return FAILED;
    }
}

void error_set(error *err, status code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    compose(err, format, args, "");
    va_end(args);
    err->code = code;
    err->cause = CAUSE_OTHER;
}

void error_set_errno(error *err, const char *format, ...) {
    const int number = errno;
    va_list args;
    va_start(args, format);
    compose(err, format, args, strerror(number));
    va_end(args);
    err->code = status_of_errno(number);
    err->cause = CAUSE_OTHER;
}

void error_prefix(error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    compose(err, format, args, err->message);
    va_end(args);
}
