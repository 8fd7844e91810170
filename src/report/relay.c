/* Joins the lower layers' observer to the console. */
#include "report/relay.h"

typedef struct relay {
    observer observer; /* first, so that each points at the other */
    console *console;
} relay;

static void on_progress(observer *self, progress_unit unit, int64_t more_total, int64_t more_done) {
    console_progress(((relay *)self)->console, unit, more_total, more_done);
}

static void on_notice(observer *self, notice_level level, const char *table, const char *message) {
    console_notice(((relay *)self)->console, level, table, message);
}

observer *relay_open(arena *a, console *c) {
    relay *r = NEW(a, relay);
    *r = (relay){.observer = {.progress = on_progress, .notice = on_notice}, .console = c};
    return &r->observer;
}
