/* The dashboard's pages. Their script fetches them again, at the pace that their <nav> gives. */
#include "base/text.h"
#include "base/units.h"
#include "jobs/record/run_page.h"
#include "report/html.h"
#include "report/status/words.h"
#include "serve/routes.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

enum {
    NEWEST_RUNS = 3,
    CHART_RUNS = 30,
    JOB_RUNS = 100
};

/* How soon a page is fetched again, in milliseconds. */
typedef enum pace {
    PACE_NEVER = 0,
    PACE_BUSY = 1000,
    PACE_IDLE = 5000
} pace;

static void add_link(buffer *page, const char *url, const char *text) {
    buffer_printf(page, "<a href=\"%s\">", url);
    html_text(page, text);
    buffer_add(page, "</a>");
}

/* `job` is the one to link back to, or NULL. */
static buffer *begin(exchange *x, const char *title, const char *job, pace refresh) {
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
    add_link(page, "/", "dredge");
    if (job) {
        buffer_add(page, "<span>/</span>");
        add_link(page, job_url(x->arena, job), job);
    }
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
    buffer_add(page, "<div>");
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

const char *next_run_words(arena *a, const server *s, const job_spec *job) {
    if (!job->cron)
        return "no schedule";
    const int64_t next_us = schedule_next_us(&s->schedule, job);
    if (next_us == NONE)
        return "paused";
    if (next_us <= clock_now_us())
        return "due as soon as it is not running";
    return arena_printf(a, "next run %s %s", time_zone_format(a, job->timezone, next_us),
                        job->timezone_name);
}

static void add_schedule(buffer *page, const server *s, const job_spec *job) {
    arena *a = page->arena;
    const bool paused = schedule_is_paused(&s->schedule, job->name);
    buffer_add(page, "<p>");
    html_element(page, "span", paused ? "is-paused" : NULL, next_run_words(a, s, job));
    if (job->schedule)
        html_element(page, "span", "faint whole", arena_printf(a, "· %s", job->schedule));
    if (paused || !job->cron) /* the times of its runs are in this zone */
        html_element(page, "span", "faint", arena_printf(a, "· %s", job->timezone_name));
    if (job->lake)
        html_element(page, "span", "faint", arena_printf(a, "· lake %s", job->lake));
    buffer_add(page, "</p>\n");
    const char *refusal = json_string_value(json_object_get(s->refusals, job->name));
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

#define RUN_BUTTONS                                                                                \
    "<button class=\"main\">Run now</button><button name=\"dry_run\" value=\"1\">Dry run</button>"

static void add_buttons(buffer *page, const server *s, const job_spec *job, const run_list *runs,
                        bool can_start) {
    const char *url = job_url(page->arena, job->name);
    buffer_printf(page, "<form class=\"buttons\" method=\"post\" action=\"%s/run\">", url);
    if (runs->count && runs->items[0].state == RUN_RUNNING)
        add_cancel(page, &runs->items[0]);
    else if (launch_is_running(s, job->name))
        html_element(page, "span", "is-running", "Working…");
    else if (can_start)
        buffer_add(page, RUN_BUTTONS);
    if (schedule_is_paused(&s->schedule, job->name))
        buffer_printf(page, "<button formaction=\"%s/resume\">Resume</button>", url);
    else if (job->cron)
        buffer_printf(page, "<button formaction=\"%s/pause\">Pause</button>", url);
    buffer_add(page, "</form>\n");
}

static void add_run_line(buffer *page, const job_spec *job, const run_record *run) {
    arena *a = page->arena;
    const char *state = run_state_name(run->state);
    const bool timed = run->state != RUN_RUNNING && run->duration_us != NONE;
    buffer_add(page, "<div class=\"run-line\">");
    add_link(page, run_url(a, run), arena_printf(a, "#%" PRId64, run->number));
    html_element(page, "b", arena_printf(a, "is-%s", state), state);
    html_element(page, "span", "faint",
                 run->started_us == NONE ? ""
                                         : time_zone_format(a, job->timezone, run->started_us));
    html_element(page, "span", "faint", timed ? format_duration(a, run->duration_us) : "");
    html_element(page, "span", "faint",
                 arena_printf(a, "%s%s%s%.200s", run->trigger ? run->trigger : "",
                              run->dry_run ? ", dry run" : "", run->message ? " · " : "",
                              run->message ? run->message : ""));
    buffer_add(page, "</div>\n");
}

static void add_job_section(buffer *page, const server *s, const job_spec *job,
                            const run_list *runs, bool can_start) {
    buffer_add(page, "<section><div class=\"top\"><h2>");
    add_link(page, job_url(page->arena, job->name), job->name);
    buffer_add(page, "</h2>");
    add_buttons(page, s, job, runs, can_start);
    buffer_add(page, "</div>\n");
    if (job->description)
        html_element(page, "p", NULL, job->description);
    add_schedule(page, s, job);
    for (size_t i = 0; i < MIN(runs->count, NEWEST_RUNS); i++)
        add_run_line(page, job, &runs->items[i]);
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

status show_overview(call *c, error *err) {
    (void)err;
    const server *s = c->server;
    const edition *e = s->edition;
    const run_list *runs = recent_runs(c->arena, s, CHART_RUNS);
    lake_sizes_ask(e->lake_sizes);
    bool busy = s->launches != NULL;
    for (size_t i = 0; i < e->lake_sizes->lakes.count; i++)
        busy |= e->lake_sizes->lakes.items[i].wanted;
    const char *name = project_name(c->arena, &e->project);
    buffer *page = begin(c->x, name, NULL, busy ? PACE_BUSY : PACE_IDLE);
    html_element(page, "h1", NULL, name);
    add_server_troubles(page, s);
    html_element(page, "h2", "heading", e->jobs.count ? "Jobs" : "No jobs");
    for (size_t i = 0; i < e->jobs.count; i++)
        add_job_section(page, s, &e->jobs.items[i], &runs[i], true);
    add_lake_sections(page, s, runs);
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
        html_element(page, "span", "faint", param->name);
        /* A field cannot hold every character, and a disabled one leaves the default in force. */
        const bool plain = text_equal(utf8_printable(page->arena, param->value), param->value);
        buffer_printf(page, "<input %sname=\"param.", plain ? "" : "disabled ");
        html_text(page, param->name);
        buffer_add(page, "\" value=\"");
        html_text(page, param->value);
        buffer_add(page, "\"></label>\n");
    }
    buffer_add(page, "</div><div class=\"buttons\">" RUN_BUTTONS "</div></form>\n");
    html_end_section(page);
}

status show_job(call *c, error *err) {
    const server *s = c->server;
    run_list runs;
    TRY(history_list(&runs, c->arena, &s->edition->project, c->job->name, JOB_RUNS, err));
    const bool busy = launch_is_running(s, c->job->name), has_params = c->job->params.count > 0;
    buffer *page = begin(c->x, c->job->name, c->job->name, busy ? PACE_BUSY : PACE_IDLE);
    add_server_troubles(page, s);
    add_job_section(page, s, c->job, &runs, !has_params);
    if (has_params)
        add_params_form(page, c->job);
    if (runs.count > NEWEST_RUNS) {
        html_begin_section(page, "Earlier runs");
        for (size_t i = NEWEST_RUNS; i < runs.count; i++)
            add_run_line(page, c->job, &runs.items[i]);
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
    buffer *page = begin(c->x, title, run->job, running ? PACE_BUSY : PACE_NEVER);
    buffer_add(page, "<form class=\"corner\" method=\"post\">");
    if (running)
        add_cancel(page, run);
    buffer_add(page, "</form>\n");
    run_page_body(page, run);
    html_end_page(page);
    return OK;
}

void show_error(exchange *x, const char *message) {
    buffer *page = begin(x, "Error", NULL, PACE_NEVER);
    add_trouble(page, arena_printf(x->arena, "Error %d", x->code), message);
    html_end_page(page);
}

void show_login(exchange *x, const char *message) {
    buffer *page = begin(x, "Log in", NULL, PACE_NEVER);
    html_begin_section(page, "Log in");
    if (message)
        html_element(page, "p", "is-failed", message);
    buffer_add(page, "<form class=\"buttons\" method=\"post\" action=\"/login\">"
                     "<input type=\"password\" name=\"token\" aria-label=\"Token\" "
                     "placeholder=\"Token\" autofocus required>"
                     "<button class=\"main\">Log in</button></form>\n");
    html_end_section(page);
    html_end_page(page);
}

/* The lakes on the overview: their last measurement, and their size after each recent run. */

enum {
    MOST_COLUMNS = 40
};

typedef struct size_point {
    int64_t time_us;
    const run_record *run;
} size_point;

static void add_growth(buffer *page, const char *lake, const run_list *runs, size_t jobs) {
    arena *a = page->arena;
    LIST(size_point) points = {0};
    for (size_t job = 0; job < jobs; job++) {
        for (size_t i = 0; i < runs[job].count; i++) {
            const run_record *run = &runs[job].items[i];
            if (text_equal(run->lake, lake) && run->lake_bytes.after != NONE && !run->dry_run)
                LIST_ADD(a, &points, (size_point){run->started_us + run->duration_us, run});
        }
    }
    if (points.count < 2)
        return;
    LIST_SORT(&points, compare_int64);
    const size_t count = MIN(points.count, MOST_COLUMNS);
    html_part *parts = NEW_ARRAY(a, html_part, count);
    for (size_t i = 0; i < count; i++) {
        const run_record *run = points.items[points.count - count + i].run;
        parts[i] = (html_part){arena_printf(a, "%s #%" PRId64, run->job, run->number),
                               format_size(a, run->lake_bytes.after), run->lake_bytes.after, 0};
    }
    html_element(page, "h3", NULL,
                 arena_printf(a, "Size after each run: from %s to %s", parts[0].amount,
                              parts[count - 1].amount));
    html_column_chart(page, parts, count);
}

static void add_figures(buffer *page, const lake_totals *f) {
    arena *a = page->arena;
    buffer_add(page, "<div class=\"figures\">");
    html_figure(page, status_size(a, f->live_bytes), "live");
    html_figure(page, status_size(a, f->history_bytes), "history");
    if (f->growth_bytes_per_day != NONE)
        html_figure(page, format_size(a, f->growth_bytes_per_day), "added a day");
    html_figure(page, format_count(a, f->snapshots), "snapshots");
    html_figure(page, format_count(a, f->tables), "tables");
    buffer_add(page, "</div>\n");
    html_element(page, "p", "faint",
                 arena_printf(a, "Measured at %s", time_format_iso(a, f->taken_us)));
}

void add_lake_sections(buffer *page, const server *s, const run_list *runs) {
    const lake_sizes *g = s->edition->lake_sizes;
    if (g->lakes.count)
        html_element(page, "h2", "heading", "Lakes");
    for (size_t i = 0; i < g->lakes.count; i++) {
        const lake_reading *lake = &g->lakes.items[i];
        buffer_add(page, "<section class=\"lake\">");
        html_element(page, "h2", NULL, lake->name);
        if (lake->totals.taken_us != NONE)
            add_figures(page, &lake->totals);
        else if (lake->wanted)
            html_element(page, "p", "faint", "Measuring…");
        if (lake->problem.code != OK)
            html_element(page, "p", "warn",
                         arena_printf(page->arena, "Not measured: %s", lake->problem.message));
        add_growth(page, lake->name, runs, s->edition->jobs.count);
        html_end_section(page);
    }
}
