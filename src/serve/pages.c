/* The dashboard's pages. Their script fetches them again, at the pace that their <nav> gives. */
#include "base/crypto.h"
#include "base/text.h"
#include "base/units.h"
#include "jobs/record/comparison.h"
#include "jobs/record/run_page.h"
#include "report/html.h"
#include "serve/routes.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

enum {
    NEWEST_RUNS = 3,
    CHART_RUNS = 30,
    JOB_RUNS = 100
};

void page_link(buffer *page, const char *url, const char *text) {
    buffer_printf(page, "<a href=\"%s\">", url);
    html_text(page, text);
    buffer_add(page, "</a>");
}

buffer *page_begin(call *c, const char *title, const char *job, pace refresh) {
    exchange *x = c->x;
    buffer *page = &x->reply;
    x->type = HTTP_HTML;
    x->policy = "default-src 'none'; style-src 'self' 'unsafe-inline'; script-src 'self'; "
                "connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; "
                "frame-ancestors 'none'";
    html_begin_served_page(page, arena_printf(x->arena, "%s · dredge", title),
                           "<link rel=\"icon\" href=\"data:,\">\n"
                           "<link rel=\"stylesheet\" href=\"/dashboard.css\">\n"
                           "<script src=\"/dashboard.js\" defer></script>\n");
    buffer_add(page, refresh ? arena_printf(x->arena, "<nav data-pace=\"%d\">", refresh) : "<nav>");
    page_link(page, "/", "dredge");
    if (job) {
        buffer_add(page, "<span>/</span>");
        page_link(page, job_url(x->arena, job), job);
    }
    if (c->logged_in)
        buffer_add(page,
                   "<form method=\"post\" action=\"/logout\"><button>Log out</button></form>");
    buffer_add(page, "</nav>\n");
    return page;
}

static void add_trouble(buffer *page, const char *heading, const char *message) {
    buffer_add(page, "<section class=\"trouble\" role=\"alert\">");
    html_element(page, "h2", NULL, heading);
    html_element(page, "p", NULL, message);
    html_end_section(page);
}

static void add_server_troubles(buffer *page, const server *s) {
    buffer_add(page, "<div id=\"troubles\">");
    if (s->stopping)
        add_trouble(page, "The server is stopping", "It starts no more runs.");
    if (s->project_problem.code != OK)
        add_trouble(page, "The project file is broken",
                    arena_printf(page->arena,
                                 "%s. The jobs run as they were. Mend it, and send SIGHUP.",
                                 s->project_problem.message));
    if (s->schedule_problem.code != OK)
        add_trouble(page, "Schedules are kept only in memory", s->schedule_problem.message);
    buffer_add(page, "</div>\n");
}

page_zone job_zone(const job_spec *job) {
    return (page_zone){job->timezone, job->timezone_name};
}

const char *time_words(arena *a, page_zone zone, int64_t time_us) {
    return arena_printf(a, "%s %s", time_zone_format(a, zone.zone, time_us), zone.name);
}

const char *next_run_words(arena *a, const server *s, const job_spec *job, page_zone zone) {
    if (!job->cron)
        return "no schedule";
    const int64_t next_us = schedule_next_us(&s->schedule, job);
    if (next_us == NONE)
        return "paused";
    if (next_us <= clock_now_us())
        return "due as soon as it is not running";
    return arena_printf(a, "next run %s", time_words(a, zone, next_us));
}

static void add_schedule(buffer *page, const server *s, const job_spec *job, page_zone zone) {
    arena *a = page->arena;
    const bool paused = schedule_is_paused(&s->schedule, job->name);
    buffer_add(page, "<p>");
    html_element(page, "span", paused ? "is-paused" : NULL, next_run_words(a, s, job, zone));
    if (job->schedule)
        html_element(page, "span", "faint whole",
                     arena_printf(a, "· %s in %s", job->schedule, job->timezone_name));
    if (job->lake)
        html_element(page, "span", "faint", arena_printf(a, "· lake %s", job->lake));
    buffer_add(page, "</p>\n");
    const char *refusal = launch_refusal(s, job->name);
    if (refusal)
        html_element(page, "p", "is-failed", arena_printf(a, "Could not start: %s", refusal));
}

static void add_cancel(buffer *page, const run_record *run) {
    if (history_cancel_asked(run))
        html_element(page, "span", "is-cancelled", "Cancelling…");
    else
        buffer_printf(page, "<button class=\"stop\" formaction=\"%scancel\">Cancel</button>",
                      run_url(page->arena, run));
}

/* By its ticket, a form that is sent twice starts one run. */
static void add_run_buttons(buffer *page) {
    buffer_printf(page,
                  "<input type=\"hidden\" name=\"ticket\" value=\"%s\">"
                  "<button class=\"main\">Run now</button>"
                  "<button name=\"dry_run\" value=\"1\">Dry run</button>",
                  crypto_uuid(page->arena));
}

static void add_buttons(buffer *page, const server *s, const job_spec *job, const run_list *runs,
                        bool can_start) {
    const char *url = job_url(page->arena, job->name);
    buffer_printf(page, "<form class=\"buttons\" method=\"post\" action=\"%s/run\">", url);
    if (runs->count && runs->items[0].state == RUN_RUNNING)
        add_cancel(page, &runs->items[0]);
    else if (launch_is_running(s, job->name))
        html_element(page, "span", "is-running", "Working…");
    else if (can_start)
        add_run_buttons(page);
    if (schedule_is_paused(&s->schedule, job->name))
        buffer_printf(page, "<button formaction=\"%s/resume\">Resume</button>", url);
    else if (job->cron)
        buffer_printf(page, "<button formaction=\"%s/pause\">Pause</button>", url);
    buffer_add(page, "</form>\n");
}

static void add_run_line(buffer *page, const run_record *run, page_zone zone) {
    arena *a = page->arena;
    const char *state = run_state_name(run->state);
    const bool timed = run->state != RUN_RUNNING && run->duration_us != NONE;
    buffer_printf(page, "<div class=\"run-line\" id=\"%s\">", run_url(a, run));
    page_link(page, run_url(a, run), arena_printf(a, "#%" PRId64, run->number));
    html_element(page, "b", arena_printf(a, "is-%s", state), state);
    html_element(page, "span", "faint",
                 run->started_us == NONE ? "" : time_words(a, zone, run->started_us));
    html_element(page, "span", "faint", timed ? format_duration(a, run->duration_us) : "");
    html_element(page, "span", "faint",
                 arena_printf(a, "%s%s%s%.200s", run->trigger ? run->trigger : "",
                              run->dry_run ? ", dry run" : "", run->message ? " · " : "",
                              run->message ? run->message : ""));
    buffer_add(page, "</div>\n");
}

static void add_job_section(buffer *page, const server *s, const job_spec *job,
                            const run_list *runs, page_zone zone, bool can_start) {
    buffer_add(page, "<section><div class=\"top\"><h2>");
    page_link(page, job_url(page->arena, job->name), job->name);
    buffer_add(page, "</h2>");
    add_buttons(page, s, job, runs, can_start);
    buffer_add(page, "</div>\n");
    if (job->description)
        html_element(page, "p", NULL, job->description);
    add_schedule(page, s, job, zone);
    for (size_t i = 0; i < MIN(runs->count, NEWEST_RUNS); i++)
        add_run_line(page, &runs->items[i], zone);
    if (runs->count == 0)
        html_element(page, "p", "faint", "No runs yet.");
    html_end_section(page);
}

/* That of its folder. */
static const char *project_name(arena *a, const project *p) {
    char folder[PATH_MAX];
    const bool found = realpath(arena_printf(a, "%s.", p->folder), folder) && *path_name(folder);
    return found ? arena_strdup(a, path_name(folder)) : p->file;
}

/* That of the jobs if they agree, and otherwise UTC. A job without a schedule has no say. */
static status common_zone(page_zone *out, arena *a, const job_list *jobs, error *err) {
    *out = (page_zone){0};
    bool agreed = true;
    for (size_t i = 0; i < jobs->count; i++) {
        if (!jobs->items[i].cron)
            continue;
        agreed &= !out->name || text_equal(out->name, jobs->items[i].timezone_name);
        *out = job_zone(&jobs->items[i]);
    }
    if (out->name && agreed)
        return OK;
    out->name = "UTC";
    return time_zone_open(&out->zone, a, out->name, err);
}

static void add_former_jobs(buffer *page, const edition *e) {
    text_list names;
    error ignored;
    if (history_jobs(&names, page->arena, &e->project, &ignored) != OK)
        return;
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++) {
        const job_spec *job;
        if (jobs_find(&job, &e->jobs, names.items[i], &ignored) == OK)
            continue;
        buffer_add(page, count++ ? ", " : "<p id=\"former\">Runs of former jobs: ");
        page_link(page, job_url(page->arena, names.items[i]), names.items[i]);
    }
    buffer_add(page, count ? "</p>\n" : "");
}

status show_overview(call *c, error *err) {
    const server *s = c->server;
    const edition *e = s->edition;
    page_zone zone;
    TRY(common_zone(&zone, c->arena, &e->jobs, err));
    const run_list *runs = recent_runs(c->arena, s, CHART_RUNS);
    lake_sizes_ask(e->lake_sizes);
    bool busy = s->launches != NULL;
    for (size_t i = 0; i < e->lake_sizes->lakes.count; i++)
        busy |= e->lake_sizes->lakes.items[i].wanted;
    const char *name = project_name(c->arena, &e->project);
    buffer *page = page_begin(c, name, NULL, busy ? PACE_BUSY : PACE_IDLE);
    html_element(page, "h1", NULL, name);
    add_server_troubles(page, s);
    html_element(page, "h2", "heading", e->jobs.count ? "Jobs" : "No jobs");
    for (size_t i = 0; i < e->jobs.count; i++)
        add_job_section(page, s, &e->jobs.items[i], &runs[i], zone, true);
    add_former_jobs(page, e);
    add_lake_sections(page, s, runs, zone);
    html_end_page(page);
    return OK;
}

static void add_params_form(buffer *page, const job_spec *job) {
    html_begin_section(page, "Parameters");
    buffer_printf(page, "<form method=\"post\" action=\"%s/run\"><div class=\"fields\">",
                  job_url(page->arena, job->name));
    for (size_t i = 0; i < job->params.count; i++) {
        const job_param *param = &job->params.items[i];
        buffer_add(page, "<label>");
        html_element(page, "span", NULL, param->name);
        /* A field cannot hold every character, and a disabled one leaves the default in force. */
        const bool plain = text_equal(utf8_printable(page->arena, param->value), param->value);
        buffer_printf(page, "<input %sname=\"param.", plain ? "" : "disabled ");
        html_text(page, param->name);
        buffer_add(page, "\" value=\"");
        html_text(page, param->value);
        buffer_add(page, "\">");
        html_element(page, "span", "faint",
                     *param->value ? arena_printf(page->arena, "Default: %s", param->value)
                                   : "Empty by default");
        buffer_add(page, "</label>\n");
    }
    buffer_add(page, "</div><div class=\"buttons\">");
    add_run_buttons(page);
    buffer_add(page, "</div></form>\n");
    html_end_section(page);
}

status show_job(call *c, error *err) {
    const server *s = c->server;
    run_list runs;
    TRY(history_list(&runs, c->arena, &s->edition->project, c->job->name, JOB_RUNS, err));
    const bool busy = launch_is_running(s, c->job->name), has_params = c->job->params.count > 0;
    buffer *page = page_begin(c, c->job->name, c->job->name, busy ? PACE_BUSY : PACE_IDLE);
    add_server_troubles(page, s);
    if (c->job_is_gone)
        html_element(page, "p", "warn", "The project no longer has this job. Its runs are kept.");
    add_job_section(page, s, c->job, &runs, job_zone(c->job), !has_params && !c->job_is_gone);
    if (has_params)
        add_params_form(page, c->job);
    if (runs.count > NEWEST_RUNS) {
        html_begin_section(page, "Earlier runs");
        for (size_t i = NEWEST_RUNS; i < runs.count; i++)
            add_run_line(page, &runs.items[i], job_zone(c->job));
        html_end_section(page);
    }
    html_end_page(page);
    return OK;
}

status show_run(call *c, error *err) {
    (void)err;
    const run_record *run = &c->run;
    const bool running = run->state == RUN_RUNNING;
    const char *title = arena_printf(c->arena, "%s, run %" PRId64, run->job, run->number);
    buffer *page = page_begin(c, title, run->job, running ? PACE_BUSY : PACE_NEVER);
    buffer_add(page, "<form class=\"corner\" method=\"post\">");
    if (running)
        add_cancel(page, run);
    buffer_add(page, "</form>\n");
    if (c->base.job)
        comparison_page_body(page, &c->base, run);
    else
        run_page_body(page, run);
    html_end_page(page);
    return OK;
}

void show_error(call *c, const char *message) {
    buffer *page = page_begin(c, "Error", NULL, PACE_NEVER);
    add_trouble(page, arena_printf(c->arena, "Error %d", c->x->code), message);
    html_end_page(page);
}

void show_login(call *c, const char *next, const char *message) {
    buffer *page = page_begin(c, "Log in", NULL, PACE_NEVER);
    html_begin_section(page, "Log in");
    if (message)
        html_element(page, "p", "is-failed", message);
    buffer_add(page, "<form class=\"buttons\" method=\"post\" action=\"/login\">"
                     "<input type=\"hidden\" name=\"next\" value=\"");
    html_text(page, next);
    buffer_add(page, "\"><input type=\"password\" name=\"token\" aria-label=\"Token\" "
                     "placeholder=\"Token\" autofocus required>"
                     "<button class=\"main\">Log in</button></form>\n");
    html_end_section(page);
    html_end_page(page);
}
