/* /metrics. Dry runs do not count. */
#include "serve/routes.h"

#include "report/metrics.h"

#include <string.h>

enum {
    MOST_RUNS = 100
};

typedef struct metric {
    const char *name, *help;
} metric;

/* Each job has a row of figures in this order. */
static const metric job_metrics[] = {
    {"job_running", "1 while the job runs."},
    {"job_paused", "1 if its schedule is paused."},
    {"job_start_failed", "1 if its last start left no run."},
    {"job_next_run_timestamp_seconds", "When it is next due."},
    {"job_last_success_timestamp_seconds", "When its newest successful run started."},
    {"job_last_run_timestamp_seconds", "When its newest finished run started."},
    {"job_last_run_succeeded", "1 if that run succeeded."},
    {"job_last_run_duration_seconds", "How long that run took."},
    {"job_last_run_peak_memory_bytes", "The peak memory of that run."},
    {"job_last_run_lake_bytes", "The size of the lake after that run."},
};

typedef struct row {
    const char *name;
    double values[COUNT_OF(job_metrics)];
} row;

static double seconds(int64_t time_us) {
    return time_us == NONE ? (double)NONE : (double)time_us / (double)SECOND_US;
}

static row job_row(const server *s, const job_spec *job) {
    SCRATCH(a);
    run_list runs;
    error ignored;
    if (history_list(&runs, a, &s->edition->project, job->name, MOST_RUNS, &ignored) != OK)
        runs = (run_list){0};
    const run_record none = {.started_us = NONE,
                             .duration_us = NONE,
                             .peak_memory_bytes = NONE,
                             .lake_bytes.after = NONE};
    const run_record *last = &none, *good = &none;
    for (size_t i = runs.count; i-- > 0;) {
        if (runs.items[i].dry_run || runs.items[i].state == RUN_RUNNING)
            continue;
        last = &runs.items[i];
        good = last->state == RUN_SUCCEEDED ? last : good;
    }
    const row result = {
        job->name,
        {launch_is_running(s, job->name), schedule_is_paused(&s->schedule, job->name),
         launch_refusal(s, job->name) != NULL, seconds(schedule_next_us(&s->schedule, job)),
         seconds(good->started_us), seconds(last->started_us),
         last == &none ? (double)NONE : last == good, seconds(last->duration_us),
         (double)last->peak_memory_bytes, (double)last->lake_bytes.after}};
    return result;
}

static void add_single(metrics *m, const char *name, const char *help, int64_t value) {
    metric_begin(m, name, help);
    metric_add(m, (double)value, METRIC_LABELS(NULL));
}

static void add_jobs(metrics *m, arena *a, const server *s) {
    const job_list *jobs = &s->edition->jobs;
    row *rows = NEW_ARRAY(a, row, jobs->count);
    for (size_t i = 0; i < jobs->count; i++)
        rows[i] = job_row(s, &jobs->items[i]);
    for (size_t column = 0; column < COUNT_OF(job_metrics); column++) {
        metric_begin(m, job_metrics[column].name, job_metrics[column].help);
        for (size_t i = 0; i < jobs->count; i++) /* Prometheus keeps the label `job` for itself */
            metric_add(m, rows[i].values[column], METRIC_LABELS("name", rows[i].name));
    }
}

/* Joins the lakes' own metrics, as all samples of one must stand together. Each text has the same
 * groups in the same order, and each group starts with two lines of comment. */
static void add_statuses(buffer *out, arena *a, const lake_sizes *sizes) {
    text_list rests = {0};
    for (size_t i = 0; i < sizes->lakes.count; i++)
        if (sizes->lakes.items[i].metrics)
            LIST_ADD(a, &rests, sizes->lakes.items[i].metrics);
    while (rests.count && *rests.items[0]) {
        for (size_t i = 0; i < rests.count; i++) {
            const char *line = rests.items[i];
            for (int number = 0; *line && (number < 2 || *line != '#'); number++) {
                size_t bytes = strcspn(line, "\n");
                bytes += line[bytes] == '\n';
                if (i == 0 || number >= 2)
                    buffer_append(out, line, bytes);
                line += bytes;
            }
            rests.items[i] = line;
        }
    }
}

static void add_lakes(metrics *m, arena *a, lake_sizes *sizes) {
    lake_sizes_ask(sizes);
    named_totals *lakes = NEW_ARRAY(a, named_totals, sizes->lakes.count);
    for (size_t i = 0; i < sizes->lakes.count; i++)
        lakes[i] =
            (named_totals){sizes->lakes.items[i].name, &sizes->lakes.items[i].summary.totals};
    metrics_add_totals(m, NAMES_OF_SERVE, lakes, sizes->lakes.count);
    add_statuses(m->out, a, sizes);
}

status show_metrics(call *c, error *err) {
    (void)err;
    const server *s = c->server;
    metrics m = {.out = &c->x->reply};
    c->x->type = "text/plain; version=0.0.4; charset=utf-8";
    add_single(&m, "serve_start_timestamp_seconds", "When the server started.",
               s->started_us / SECOND_US);
    add_single(&m, "serve_project_ok", "0 if the project file was found broken.",
               s->project_problem.code == OK);
    add_single(&m, "serve_schedule_ok", "0 if the schedules' state cannot be kept.",
               s->schedule_problem.code == OK);
    add_jobs(&m, c->arena, s);
    add_lakes(&m, c->arena, s->edition->lake_sizes);
    return OK;
}
