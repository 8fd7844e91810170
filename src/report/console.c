/* The console: styles, progress, and the notices of lower layers. */
#include "report/console.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "report/progress.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* One mutex orders all output. The progress bar is always the last line of the log, so whoever
 * writes a line erases it first. */

#define REDRAW_US (100 * MILLISECOND_US)
#define LOG_PROGRESS_US (5 * SECOND_US)

enum {
    MOST_KEPT_NOTICES = 1000 /* of each level, for the document; the log has them all */
};

static const char *const reason_names[NOTICE_LEVELS] = {
    [NOTICE_PROBLEM] = "problem", [NOTICE_OUT_OF_TIME] = "out_of_time",
    [NOTICE_HOLD] = "hold",       [NOTICE_NO_BACKUP] = "no_backup",
    [NOTICE_DAMAGE] = "damage",   [NOTICE_OVER_BUDGET] = "over_budget",
};

struct console {
    console_config config;
    pthread_mutex_t mutex;
    progress progress; /* its label is NULL between activities */
    int64_t shown_us;
    bool bar_is_drawn;
    json_t *notices;
    int64_t notice_counts[NOTICE_LEVELS];
};

static void erase_bar(console *c) {
    if (c->bar_is_drawn) {
        terminal_erase_line(&c->config.log);
        fflush(c->config.log.file);
    }
    c->bar_is_drawn = false;
}

static void write_log(console *c, text_style style, const char *head, const char *text) {
    const terminal *log = &c->config.log;
    erase_bar(c);
    if (!log->interactive) {
        SCRATCH(a);
        fprintf(log->file, "%s ", time_format_iso(a, clock_now_us()));
    }
    terminal_write(log, style, head);
    terminal_write(log, STYLE_PLAIN, text);
    terminal_end_line(log);
}

static void show_progress(console *c, int64_t now_us) {
    const terminal *log = &c->config.log;
    SCRATCH(a);
    if (log->interactive) {
        terminal_erase_line(log);
        terminal_write(log, STYLE_PLAIN,
                       progress_line(a, &c->progress, now_us, terminal_columns(log)));
        fflush(log->file);
        c->bar_is_drawn = true;
    } else {
        write_log(c, STYLE_PLAIN, "", progress_line(a, &c->progress, now_us, 0));
    }
    c->shown_us = now_us;
}

static void restore_bar(console *c) {
    if (c->progress.label && c->config.log.interactive && !c->config.quiet)
        show_progress(c, clock_steady_us());
}

static void close_console(void *handle) {
    console *c = handle;
    erase_bar(c);
    json_decref(c->notices);
    pthread_mutex_destroy(&c->mutex);
}

console *console_open(arena *a, const console_config *config) {
    console *c = NEW(a, console);
    c->config = *config;
    c->notices = json_array();
    pthread_mutex_init(&c->mutex, NULL);
    arena_defer(a, close_console, c);
    return c;
}

const console_config *console_config_of(const console *c) {
    return &c->config;
}

void console_result(console *c, text_style style, const char *head, const char *text,
                    const char *note) {
    if (c->config.json || c->config.quiet)
        return;
    const terminal *results = &c->config.results;
    pthread_mutex_lock(&c->mutex);
    erase_bar(c);
    terminal_write(results, style, head);
    terminal_write(results, STYLE_PLAIN, text);
    terminal_write(results, STYLE_FAINT, note);
    terminal_end_line(results);
    restore_bar(c);
    pthread_mutex_unlock(&c->mutex);
}

void console_log(console *c, text_style style, const char *format, ...) {
    if (c->config.quiet)
        return;
    char text[8192];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    pthread_mutex_lock(&c->mutex);
    if (*text || c->config.log.interactive) /* a blank line is only for the eye */
        write_log(c, style, text, "");
    restore_bar(c);
    pthread_mutex_unlock(&c->mutex);
}

void console_notice(console *c, notice_level level, const char *table, const char *message) {
    const bool problem = level != NOTICE_INFO;
    SCRATCH(a);
    pthread_mutex_lock(&c->mutex);
    if (c->notice_counts[level]++ < MOST_KEPT_NOTICES)
        json_array_append_new(c->notices,
                              json_pack("{sssosososo}", "level", problem ? "problem" : "info",
                                        "reason", json_text(reason_names[level]), "step",
                                        json_text(c->progress.label), "table", json_text(table),
                                        "message", json_text(message)));
    if (problem || !c->config.quiet) {
        write_log(c, problem ? STYLE_WARNING : STYLE_STRONG, problem ? "problem: " : "note: ",
                  table ? arena_printf(a, "%s: %s", table, message) : message);
        restore_bar(c);
    }
    pthread_mutex_unlock(&c->mutex);
}

void console_error(console *c, const error *err) {
    pthread_mutex_lock(&c->mutex);
    erase_bar(c);
    terminal_write(&c->config.log, STYLE_BAD, "dredge: ");
    terminal_write(&c->config.log, STYLE_PLAIN, err->message);
    terminal_end_line(&c->config.log);
    pthread_mutex_unlock(&c->mutex);
}

int64_t console_problems(console *c) {
    pthread_mutex_lock(&c->mutex);
    int64_t problems = 0;
    for (notice_level level = NOTICE_PROBLEM; level < NOTICE_LEVELS; level++)
        problems += c->notice_counts[level];
    pthread_mutex_unlock(&c->mutex);
    return problems;
}

unsigned console_problem_kinds(console *c) {
    unsigned kinds = 0;
    pthread_mutex_lock(&c->mutex);
    for (notice_level level = NOTICE_PROBLEM; level < NOTICE_LEVELS; level++)
        kinds |= c->notice_counts[level] ? 1U << level : 0;
    pthread_mutex_unlock(&c->mutex);
    return kinds;
}

static json_t *describe_reasons(console *c, const error *failure) {
    json_t *reasons = json_array();
    const unsigned kinds = console_problem_kinds(c);
    for (notice_level level = NOTICE_PROBLEM; level < NOTICE_LEVELS; level++)
        if (kinds & 1U << level)
            json_array_append_new(reasons, json_text(reason_names[level]));
    if (failure && failure->code == INTERRUPTED)
        json_array_append_new(reasons, json_text("interrupted"));
    return reasons;
}

void console_activity(console *c, const char *label) {
    pthread_mutex_lock(&c->mutex);
    erase_bar(c);
    c->shown_us = clock_steady_us();
    c->progress = (progress){.label = label, .started_us = c->shown_us};
    restore_bar(c);
    pthread_mutex_unlock(&c->mutex);
}

void console_progress(console *c, progress_unit unit, int64_t more_total, int64_t more_done) {
    if (c->config.quiet)
        return;
    pthread_mutex_lock(&c->mutex);
    c->progress.total[unit] += more_total;
    c->progress.done[unit] += more_done;
    const int64_t now_us = clock_steady_us();
    const int64_t pause_us = c->config.log.interactive ? REDRAW_US : LOG_PROGRESS_US;
    if (c->progress.label && now_us - c->shown_us >= pause_us)
        show_progress(c, now_us);
    pthread_mutex_unlock(&c->mutex);
}

static json_t *describe_failure(const error *failure) {
    static const char *const names[] = {
        [INVALID] = "invalid",         [NOT_FOUND] = "not_found", [CORRUPT] = "corrupt",
        [UNSUPPORTED] = "unsupported", [CONFLICT] = "conflict",   [LOCKED] = "locked",
        [DENIED] = "denied",           [NO_SPACE] = "no_space",   [INTERRUPTED] = "interrupted",
        [IN_DOUBT] = "in_doubt",
    };
    const char *name = failure->code < COUNT_OF(names) ? names[failure->code] : NULL;
    return json_pack("{ssso}", "code", name ? name : "failed", "message",
                     json_text(failure->message));
}

json_stream console_begin_document(console *c, const error *failure) {
    erase_bar(c);
    const char *outcome = console_problems(c) ? "partial" : "succeeded";
    if (failure)
        outcome = failure->code == INTERRUPTED ? "partial" : "failed";
    json_stream json = {.file = c->config.results.file};
    json_stream_open(&json, NULL, '{');
    json_stream_put(&json, "status", json_text(outcome));
    json_stream_put(&json, "reasons", describe_reasons(c, failure));
    json_stream_put(&json, "error", failure ? describe_failure(failure) : json_null());
    json_stream_open(&json, "notices", '[');
    const size_t kept = json_array_size(c->notices);
    for (size_t i = 0; i < kept; i++)
        json_stream_put(&json, NULL, json_incref(json_array_get(c->notices, i)));
    json_stream_close(&json, ']');
    const int64_t all = c->notice_counts[NOTICE_INFO] + console_problems(c);
    json_stream_put(&json, "notices_omitted", json_integer(all - (int64_t)kept));
    return json;
}

/* The only file that writes escape sequences. */

terminal terminal_detect(FILE *file) {
    const char *no_colour = getenv("NO_COLOR");
    const bool interactive = isatty(fileno(file)) && !text_equal(getenv("TERM"), "dumb");
    return (terminal){file, interactive, interactive && !(no_colour && *no_colour)};
}

int terminal_columns(const terminal *t) {
    struct winsize size;
    return ioctl(fileno(t->file), TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

void terminal_write(const terminal *t, text_style style, const char *text) {
    static const int codes[] = {[STYLE_FAINT] = 2,
                                [STYLE_STRONG] = 1,
                                [STYLE_GOOD] = 32,
                                [STYLE_WARNING] = 33,
                                [STYLE_BAD] = 31};
    SCRATCH(a);
    text = utf8_printable(a, text);
    if (t->coloured && style != STYLE_PLAIN && *text)
        fprintf(t->file, "\033[%dm%s\033[0m", codes[style], text);
    else
        fputs(text, t->file);
}

void terminal_end_line(const terminal *t) {
    fputc('\n', t->file);
    fflush(t->file);
}

void terminal_erase_line(const terminal *t) {
    fputs("\r\033[K", t->file);
}

/* Joins the lower layers' observer to the console. */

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
