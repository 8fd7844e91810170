/* The API: the server's state, and the requests that change it. */
#include "base/crypto.h"
#include "base/text.h"
#include "jobs/record/comparison.h"
#include "serve/routes.h"

#include <inttypes.h>
#include <string.h>

/* The server's state as JSON. What is unknown is null, and fields are only ever added. */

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
    json_object_set_new(out, "start_error", json_text(launch_refusal(s, job->name)));
    json_t *list = json_array();
    for (size_t i = 0; i < runs->count; i++)
        json_array_append_new(list, run_to_json(&runs->items[i]));
    json_object_set_new(out, "runs", list);
    return out;
}

static json_t *describe_lake(arena *a, const lake_reading *lake) {
    const lake_totals *f = &lake->summary.totals;
    const byte_account *stored = &lake->summary.stored;
    json_t *out = json_object();
    json_object_set_new(out, "name", json_text(lake->name));
    json_object_set_new(out, "measuring", json_boolean(lake->wanted));
    json_object_set_new(out, "measured_at", moment(a, f->taken_us));
    json_object_set_new(out, "error", problem(&lake->problem));
    json_object_set_new(out, "page", json_text(lake_url(a, lake->name)));
    json_object_set_new(out, "total_bytes", json_count(lake->summary.total_bytes));
    json_object_set_new(out, "live_bytes", json_count(f->live_bytes));
    json_object_set_new(out, "history_bytes", json_count(f->history_bytes));
    json_object_set_new(out, "queued_bytes", json_count(stored->queued.bytes));
    json_object_set_new(out, "orphaned_bytes", json_count(stored->orphaned.bytes));
    json_object_set_new(out, "foreign_bytes", json_count(stored->foreign.bytes));
    json_object_set_new(out, "missing_files", json_count(lake->summary.missing_files));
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
    lake_sizes_ask(e->lake_sizes);
    for (size_t i = 0; i < e->lake_sizes->lakes.count; i++)
        json_array_append_new(lakes, describe_lake(c->arena, &e->lake_sizes->lakes.items[i]));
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
    json_t *document = run_to_json(&c->run);
    if (c->base.job)
        json_object_set_new(document, "comparison", comparison_to_json(&c->base, &c->run));
    api_reply(c->x, document);
    return OK;
}

status api_health(call *c, error *err) {
    (void)err;
    c->x->code = c->server->stopping ? HTTP_UNAVAILABLE : HTTP_OK;
    buffer_add(&c->x->reply, c->server->stopping ? "stopping\n" : "ok\n");
    return OK;
}

/* The requests that change something. A form gets a redirect, and the API a document. */

#define PARAM_FIELD "param."

/* Cuts the next field off a form's body. False at the end. */
static bool next_field(const char **name, const char **value, arena *a, char **rest) {
    char *field = strsep(rest, "&");
    if (!field)
        return false;
    for (char *plus = field; (plus = strchr(plus, '+'));)
        *plus = ' ';
    *name = text_percent_decode(a, strsep(&field, "="));
    *value = text_percent_decode(a, field ? field : "");
    return true;
}

static status read_form(run_request *out, arena *a, char *body, error *err) {
    for (const char *name, *value; next_field(&name, &value, a, &body);) {
        if (text_equal(name, "dry_run"))
            out->dry_run = true;
        else if (text_equal(name, "ticket"))
            out->ticket = value;
        else if (text_starts_with(name, PARAM_FIELD))
            LIST_ADD(a, &out->params, arena_printf(a, "%s=%s", name + strlen(PARAM_FIELD), value));
        else
            return fail(err, INVALID, "the form has no field '%.80s'", name);
    }
    return OK;
}

/* Strict, so that a misspelt dry_run never starts a real run. */
static status read_json(run_request *out, arena *a, const buffer *body, error *err) {
    json_error_t why;
    json_t *document = json_loadb(body->data, body->bytes, JSON_REJECT_DUPLICATES, &why);
    json_t *params = NULL;
    int dry_run = 0;
    status outcome;
    if (!document ||
        json_unpack_ex(document, &why, 0, "{s?bs?o!}", "dry_run", &dry_run, "params", &params) != 0)
        outcome = fail(err, INVALID,
                       "the body must be like {\"dry_run\": true, \"params\": {\"rows\": 5}}: %s",
                       why.text);
    else if (params && !json_is_object(params))
        outcome = fail(err, INVALID, "params must be an object, like {\"rows\": 5}");
    else
        outcome = job_params_from_json(&out->params, a, params, err);
    out->dry_run = dry_run;
    json_decref(document);
    return outcome;
}

static status acknowledge(call *c, http_code code, const char *page) {
    if (c->api) {
        c->x->code = code;
        api_reply(c->x, json_pack("{soss}", "job", json_text(c->job->name), "page", page));
    } else {
        http_redirect(c->x, page);
    }
    return OK;
}

status act_run(call *c, error *err) {
    run_request request = {.due_us = NONE};
    if (http_query(c->x, "dry_run"))
        return fail(err, INVALID, "dry_run belongs in the body of the request, not in its address");
    if (c->x->body.bytes > 0)
        TRY(c->api ? read_json(&request, c->arena, &c->x->body, err)
                   : read_form(&request, c->arena, c->x->body.data, err));
    TRY(launch_start(c->server, c->job, &request, err));
    return acknowledge(c, HTTP_ACCEPTED, job_url(c->arena, c->job->name));
}

status act_pause(call *c, error *err) {
    TRY(server_pause(c->server, c->job, true, err));
    return acknowledge(c, HTTP_OK, job_url(c->arena, c->job->name));
}

status act_resume(call *c, error *err) {
    TRY(server_pause(c->server, c->job, false, err));
    return acknowledge(c, HTTP_OK, job_url(c->arena, c->job->name));
}

status act_cancel(call *c, error *err) {
    if (c->run.state != RUN_RUNNING)
        return fail(err, CONFLICT, "run %" PRId64 " of %s has ended already, as %s", c->run.number,
                    c->run.job, run_state_name(c->run.state));
    TRY(history_ask_cancel(&c->run, err));
    return acknowledge(c, HTTP_ACCEPTED, run_url(c->arena, &c->run));
}

status act_measure(call *c, error *err) {
    (void)err;
    lake_sizes_outdate(c->server->edition->lake_sizes, c->lake->name);
    http_redirect(c->x, lake_url(c->arena, c->lake->name));
    return OK;
}

/* An empty key removes the cookie. */
static void set_cookie(call *c, const char *key) {
    const char *origin = http_header(c->x, "Origin");
    http_add_header(c->x, "Set-Cookie",
                    arena_printf(c->arena, "%s=%s; Path=/; HttpOnly; SameSite=Strict%s%s",
                                 c->server->cookie_name, key, *key ? "" : "; Max-Age=0",
                                 origin && text_starts_with(origin, "https:") ? "; Secure" : ""));
}

status act_log_in(call *c, error *err) {
    server *s = c->server;
    if (!s->config->token)
        return fail(err, NOT_FOUND, "this server has no token, so there is no need to log in");
    char *body = c->x->body.data;
    const char *token = NULL, *next = "/";
    for (const char *name, *value; next_field(&name, &value, c->arena, &body);) {
        if (text_equal(name, "token"))
            token = text_trim(c->arena, value);
        else if (text_equal(name, "next") && target_is_local(value))
            next = value;
    }
    if (!crypto_equal(token, s->config->token)) {
        c->x->code = HTTP_UNAUTHORIZED;
        http_add_header(c->x, "WWW-Authenticate", "Bearer");
        show_login(c, next, "That is not the token.");
        return OK;
    }
    set_cookie(c, login_begin(&s->logins));
    http_redirect(c->x, next);
    return OK;
}

status act_log_out(call *c, error *err) {
    (void)err;
    login_end(&c->server->logins, http_cookie(c->x, c->server->cookie_name));
    set_cookie(c, "");
    http_redirect(c->x, "/");
    return OK;
}
