/* The server's state as JSON. What is unknown is null, and fields are only ever added. */
#include "serve/routes.h"

enum {
    MOST_RUNS = 100
};

static int add_piece(const char *piece, size_t bytes, void *reply) {
    buffer_append(reply, piece, bytes);
    return 0;
}

void api_reply(exchange *x, json_t *document) {
    x->type = HTTP_JSON;
    json_dump_callback(document, add_piece, &x->reply, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
    buffer_add(&x->reply, "\n");
    json_decref(document);
}

static json_t *moment(arena *a, int64_t time_us) {
    return json_text(time_us == NONE ? NULL : time_format_iso(a, time_us));
}

static json_t *problem(const error *err) {
    return json_text(err->code == OK ? NULL : err->message);
}

static json_t *describe_job(arena *a, const server *s, const job_spec *job, const run_list *runs) {
    json_t *out = json_object();
    json_object_set_new(out, "name", json_text(job->name));
    json_object_set_new(out, "description", json_text(job->description));
    json_object_set_new(out, "lake", json_text(job->lake));
    json_object_set_new(out, "schedule", json_text(job->schedule));
    json_object_set_new(out, "timezone", json_text(job->timezone_name));
    json_object_set_new(out, "paused", json_boolean(schedule_is_paused(&s->schedule, job->name)));
    json_object_set_new(out, "next_run_at", moment(a, schedule_next_us(&s->schedule, job)));
    json_object_set_new(out, "running", json_boolean(launch_is_running(s, job->name)));
    json_object_set_new(out, "start_error",
                        json_text(json_string_value(json_object_get(s->refusals, job->name))));
    json_t *list = json_array();
    for (size_t i = 0; i < runs->count; i++)
        json_array_append_new(list, run_to_json(&runs->items[i]));
    json_object_set_new(out, "runs", list);
    return out;
}

static json_t *describe_lake(arena *a, const lake_reading *lake) {
    const lake_figures *f = &lake->figures;
    json_t *out = json_object();
    json_object_set_new(out, "name", json_text(lake->name));
    json_object_set_new(out, "measuring", json_boolean(lake->wanted));
    json_object_set_new(out, "measured_at", moment(a, f->measured_us));
    json_object_set_new(out, "error", problem(&lake->problem));
    json_object_set_new(out, "live_bytes", json_count(f->live_bytes));
    json_object_set_new(out, "history_bytes", json_count(f->history_bytes));
    json_object_set_new(out, "catalog_bytes", json_count(f->catalog_bytes));
    json_object_set_new(out, "growth_bytes_per_day", json_count(f->growth_bytes_per_day));
    json_object_set_new(out, "snapshots", json_count(f->snapshots));
    json_object_set_new(out, "tables", json_count(f->tables));
    return out;
}

status api_status(call *c, error *err) {
    (void)err;
    const server *s = c->server;
    const edition *e = s->edition;
    const run_list *runs = recent_runs(c->arena, s, 1);
    json_t *jobs = json_array(), *lakes = json_array();
    for (size_t i = 0; i < e->jobs.count; i++)
        json_array_append_new(jobs, describe_job(c->arena, s, &e->jobs.items[i], &runs[i]));
    gauge_ask(e->gauge);
    for (size_t i = 0; i < e->gauge->lakes.count; i++)
        json_array_append_new(lakes, describe_lake(c->arena, &e->gauge->lakes.items[i]));
    api_reply(c->x, json_pack("{sssosbsosososo}", "version", DREDGE_VERSION, "started_at",
                              moment(c->arena, s->started_us), "stopping", s->stopping,
                              "project_error", problem(&s->project_problem), "schedule_error",
                              problem(&s->schedule_problem), "jobs", jobs, "lakes", lakes));
    return OK;
}

status api_job(call *c, error *err) {
    run_list runs;
    TRY(history_list(&runs, c->arena, &c->server->edition->project, c->job->name, MOST_RUNS, err));
    api_reply(c->x, describe_job(c->arena, c->server, c->job, &runs));
    return OK;
}

status api_run(call *c, error *err) {
    (void)err;
    api_reply(c->x, run_to_json(&c->run));
    return OK;
}

status api_health(call *c, error *err) {
    (void)err;
    c->x->code = c->server->stopping ? HTTP_UNAVAILABLE : HTTP_OK;
    buffer_add(&c->x->reply, c->server->stopping ? "stopping\n" : "ok\n");
    return OK;
}
