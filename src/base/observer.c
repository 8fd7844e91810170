/* Formats notices. */
#include "base/observer.h"

#include <stdio.h>

void observer_tell(observer *o, notice_level level, const char *table, const char *format, ...) {
    char message[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    o->notice(o, level, table, message);
}
