/* The loop: it wakes for a request, for a signal, and once a second for the schedules. */
#include "serve/serve.h"

#include "base/stop.h"
#include "base/units.h"
#include "os/machine.h"
#include "os/signals.h"
#include "serve/routes.h"
#include "serve/schedule.h"

#include <signal.h>
#include <unistd.h>

#define CANCEL_PATIENCE_US MINUTE_US

/* Each further signal, or the end of a stage's time, leads to the next. */
typedef enum stage {
    SERVING,
    DRAINING,
    CANCELLING,
    GIVING_UP,
} stage;

typedef struct loop {
    server server;
    http *http;
    int signals;
    stage stage;
    int64_t stage_ends_us;
} loop;

static void advance_stage(loop *l) {
    server *s = &l->server;
    console *c = s->config->console;
    SCRATCH(a);
    s->stopping = true;
    l->stage = MIN(l->stage + 1, GIVING_UP);
    const int64_t allowed_us = l->stage == DRAINING ? s->config->grace_us : CANCEL_PATIENCE_US;
    l->stage_ends_us = clock_steady_us() + MIN(allowed_us, INT64_MAX / 2);
    if (s->launches && l->stage == DRAINING) {
        console_log(c, STYLE_PLAIN,
                    "Stopping when the runs have finished. After %s, or at a second signal, they "
                    "are cancelled.",
                    format_duration(a, allowed_us));
    } else if (s->launches && l->stage == CANCELLING) {
        console_log(c, STYLE_PLAIN, "Cancelling the runs.");
        launch_cancel_all(s);
    } else if (s->launches) {
        console_log(c, STYLE_BAD, "Killing the runs that have not ended.");
    }
}

static void log_schedules(const server *s) {
    SCRATCH(a);
    for (size_t i = 0; i < s->edition->jobs.count; i++) {
        const job_spec *job = &s->edition->jobs.items[i];
        console_log(s->config->console, STYLE_PLAIN, "%s: %s", job->name,
                    next_run_words(a, s, job, job_zone(job)));
    }
}

static void reload(server *s) {
    error shown_already;
    if (server_load(s, &shown_already) != OK)
        return;
    server_tick(s);
    console_log(s->config->console, STYLE_GOOD, "Read %s again.", s->config->project_file);
    log_schedules(s);
}

static bool handle_signals(loop *l) {
    bool any = false;
    for (int number; (number = signals_next(l->signals)); any = true) {
        if (number == SIGHUP)
            reload(&l->server);
        else if (number != SIGCHLD)
            advance_stage(l);
    }
    return any;
}

static void run_loop(loop *l) {
    server *s = &l->server;
    int64_t ticked_s = clock_now_us() / SECOND_US;
    while (l->stage == SERVING || (l->stage != GIVING_UP && s->launches)) {
        const int64_t to_tick_us = SECOND_US - clock_now_us() % SECOND_US;
        http_wait(l->http, l->signals, (int)(to_tick_us / MILLISECOND_US) + 1);
        const int64_t now_s = clock_now_us() / SECOND_US;
        if (handle_signals(l) || now_s != ticked_s) {
            ticked_s = now_s;
            server_tick(s);
            machine_return_freed_memory(); /* a large page must not stay resident */
        }
        if (l->stage != SERVING && clock_steady_us() >= l->stage_ends_us)
            advance_stage(l);
        http_work(l->http);
        lake_sizes_advance(s->edition->lake_sizes);
    }
}

static status take_signals(loop *l, error *err) {
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM, SIGCHLD};
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, exit codes would be lost */
    l->signals = signals_open(numbers, COUNT_OF(numbers));
    if (stop_requested())
        advance_stage(l);
    return l->signals < 0 ? fail_errno(err, "cannot wait for signals") : OK;
}

static status open_dashboard(loop *l, arena *a, error *err) {
    server *s = &l->server;
    listen_address address = s->config->address;
    TRY(http_open(&l->http, a, &address, routes_answer, s, err));
    s->cookie_name = arena_printf(a, "dredge-%d", address_port(&address));
    console *c = s->config->console;
    const char *url = arena_printf(a, "http://%s/", address_format(a, &address));
    if (console_config_of(c)->json)
        console_log(c, STYLE_PLAIN, "Serving %s", url);
    console_result(c, STYLE_GOOD, "Serving ", url, s->config->token ? " (needs the token)" : "");
    fflush(console_config_of(c)->results.file);
    return OK;
}

static status prepare(loop *l, arena *a, error *err) {
    server *s = &l->server;
    TRY(address_check(&s->config->address, s->config->token, err));
    TRY(take_signals(l, err));
    TRY(server_load(s, err));
    TRY(schedule_lock_server(a, &s->edition->project, err));
    schedule_state readable;
    TRY(schedule_read(&readable, a, &s->edition->project, err));
    return open_dashboard(l, a, err);
}

status serve(const serve_config *config, error *err) {
    arena a = {0};
    loop l = {.server = {.config = config,
                         .started_us = clock_now_us(),
                         .refusals = json_object(),
                         .tickets = json_object()},
              .signals = -1};
    const status outcome = prepare(&l, &a, err);
    if (outcome == OK) {
        server_tick(&l.server);
        log_schedules(&l.server);
        run_loop(&l);
        console_log(config->console, STYLE_PLAIN, "Stopped.");
    }
    server_close(&l.server);
    arena_free(&a);
    if (l.signals >= 0)
        close(l.signals);
    return outcome;
}
