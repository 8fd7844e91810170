/* Joins the lower layers' observer to the console. */
#include "report/relay.h"

#include "base/json.h"

typedef struct relay {
    observer observer; /* first, so that each points at the other */
    console *console;
    json_t *files;
} relay;

static void on_progress(observer *self, progress_unit unit, int64_t more_total, int64_t more_done) {
    console_progress(((relay *)self)->console, unit, more_total, more_done);
}

static void on_notice(observer *self, notice_level level, const char *table, const char *message) {
    console_notice(((relay *)self)->console, level, table, message);
}

static void on_file(observer *self, const file_event *event) {
    const relay *r = (relay *)self;
    if (r->files)
        json_array_append_new(r->files,
                              json_pack("{sssosI}", "action", event->action, "path",
                                        json_text(event->path), "bytes", (json_int_t)event->bytes));
    console_result(r->console, STYLE_PLAIN, event->action, " ", event->path);
}

observer *relay_open(arena *a, console *c) {
    relay *r = NEW(a, relay);
    *r = (relay){.observer = {.progress = on_progress, .notice = on_notice}, .console = c};
    return &r->observer;
}

observer *relay_open_with_files(arena *a, console *c, json_t *files) {
    observer *o = relay_open(a, c);
    o->wants_details = files || console_config_of(c)->verbose;
    o->file = on_file;
    ((relay *)o)->files = files;
    return o;
}
