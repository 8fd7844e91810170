/* /metrics, in Prometheus's text format. An unknown figure has no sample, and dry runs do not
 * count.
 */
#include "serve/routes.h"

#include "report/status_report.h"

#include <inttypes.h>

enum {
    MOST_RUNS = 100
};

typedef struct metric {
    const char *name, *help;
} metric;

/* A row of figures for each job or lake, in the order of these tables. */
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

static const metric lake_metrics[] = {
    {"lake_live_bytes", "Bytes of current data."},
    {"lake_history_bytes", "Bytes kept for time travel."},
    {"catalog_bytes", "Size of the catalog."},
    {"growth_bytes_per_day", "Bytes added a day."},
    {"snapshots", "Snapshots in the catalog."},
    {"status_timestamp_seconds", "When these figures were taken."},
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
    const row result = {job->name,
                        {launch_is_running(s, job->name),
                         schedule_is_paused(&s->schedule, job->name),
                         json_object_get(s->refusals, job->name) != NULL,
                         seconds(schedule_next_us(&s->schedule, job)), seconds(good->started_us),
                         seconds(last->started_us), last == &none ? (double)NONE : last == good,
                         seconds(last->duration_us), (double)last->peak_memory_bytes,
                         (double)last->lake_bytes.after}};
    return result;
}

static row lake_row(const lake_reading *lake) {
    const lake_figures *f = &lake->figures;
    return (row){lake->name,
                 {(double)f->live_bytes, (double)f->history_bytes, (double)f->catalog_bytes,
                  (double)f->growth_bytes_per_day, (double)f->snapshots, seconds(f->measured_us)}};
}

static void add_heading(buffer *out, const metric *m) {
    buffer_printf(out, "# HELP dredge_%s %s\n# TYPE dredge_%s gauge\n", m->name, m->help, m->name);
}

static void add_single(buffer *out, const metric *m, int64_t value) {
    add_heading(out, m);
    buffer_printf(out, "dredge_%s %" PRId64 "\n", m->name, value);
}

static void add_column(buffer *out, const metric *metrics, size_t column, const char *label,
                       const row *rows, size_t count) {
    add_heading(out, &metrics[column]);
    for (size_t i = 0; i < count; i++) {
        if (rows[i].values[column] == (double)NONE)
            continue;
        buffer_printf(out, "dredge_%s", metrics[column].name);
        prometheus_label(out, '{', label, rows[i].name);
        buffer_printf(out, "} %.16g\n", rows[i].values[column]);
    }
}

status show_metrics(call *c, error *err) {
    (void)err;
    const server *s = c->server;
    const edition *e = s->edition;
    buffer *out = &c->x->reply;
    c->x->type = "text/plain; version=0.0.4; charset=utf-8";
    add_single(out, &(metric){"serve_start_timestamp_seconds", "When the server started."},
               s->started_us / SECOND_US);
    add_single(out, &(metric){"serve_project_ok", "0 if the project file was found broken."},
               s->project_problem.code == OK);
    add_single(out, &(metric){"serve_schedule_ok", "0 if the schedules' state cannot be kept."},
               s->schedule_problem.code == OK);

    /* Prometheus keeps the label `job` for itself. */
    row *rows = NEW_ARRAY(c->arena, row, MAX(e->jobs.count, e->lake_sizes->lakes.count));
    for (size_t i = 0; i < e->jobs.count; i++)
        rows[i] = job_row(s, &e->jobs.items[i]);
    for (size_t i = 0; i < COUNT_OF(job_metrics); i++)
        add_column(out, job_metrics, i, "name", rows, e->jobs.count);

    lake_sizes_ask(e->lake_sizes);
    for (size_t i = 0; i < e->lake_sizes->lakes.count; i++)
        rows[i] = lake_row(&e->lake_sizes->lakes.items[i]);
    for (size_t i = 0; i < COUNT_OF(lake_metrics); i++)
        add_column(out, lake_metrics, i, "lake", rows, e->lake_sizes->lakes.count);
    return OK;
}
