#include "serve/routes.h"

#include "base/crypto.h"
#include "base/text.h"
#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

typedef struct route {
    const char *method;
    /* In a pattern, JOB and RUN stand for a name and a number, and FILE for the rest. */
    const char *pattern;
    call_handler *handler;
    bool open; /* it needs no token */
} route;

static const route routes[] = {
    {"GET", "/", show_overview, false},
    {"GET", "/jobs/JOB", show_job, false},
    {"GET", "/runs/JOB/RUN/", show_run, false},
    {"GET", "/runs/JOB/RUN/FILE", send_run_file, false},
    {"POST", "/jobs/JOB/run", act_run, false},
    {"POST", "/jobs/JOB/pause", act_pause, false},
    {"POST", "/jobs/JOB/resume", act_resume, false},
    {"POST", "/runs/JOB/RUN/cancel", act_cancel, false},
    {"GET", "/api/status", api_status, false},
    {"GET", "/api/jobs/JOB", api_job, false},
    {"GET", "/api/runs/JOB/RUN", api_run, false},
    {"GET", "/api/runs/JOB/RUN/log", send_log, false},
    {"POST", "/api/jobs/JOB/run", act_run, false},
    {"POST", "/api/jobs/JOB/pause", act_pause, false},
    {"POST", "/api/jobs/JOB/resume", act_resume, false},
    {"POST", "/api/runs/JOB/RUN/cancel", act_cancel, false},
    {"GET", "/metrics", show_metrics, false},
    {"GET", "/healthz", api_health, true},
    {"POST", "/login", act_log_in, true},
    {"GET", "/dashboard.js", send_script, true},
    {"GET", "/dashboard.css", send_style, true},
};

typedef struct path_parts {
    const char *job, *run, *file;
} path_parts;

static bool match(path_parts *parts, arena *a, const char *pattern, const char *path) {
    *parts = (path_parts){0};
    while (*pattern && *path) {
        if (text_equal(pattern, "FILE")) {
            parts->file = path;
            return true;
        }
        if (isupper((unsigned char)*pattern)) {
            const size_t length = strcspn(path, "/");
            *(*pattern == 'J' ? &parts->job : &parts->run) = arena_strndup(a, path, length);
            path += length;
            pattern += strcspn(pattern, "/");
        } else if (*pattern++ != *path++) {
            return false;
        }
    }
    return !*pattern && !*path;
}

/* One with another method if the path has no other; NULL if it has none at all. */
static const route *find_route(path_parts *parts, const exchange *x, const char *method) {
    const route *found = NULL;
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (!match(parts, x->arena, routes[i].pattern, x->path))
            continue;
        found = &routes[i];
        if (text_equal(method, found->method))
            break;
    }
    return found;
}

/* Only a job of the project gets as far as a path on the disk. */
static status resolve(call *c, const path_parts *parts, error *err) {
    const edition *e = c->server->edition;
    c->file = parts->file;
    if (!parts->job)
        return OK;
    int64_t number = 0;
    if (jobs_find(&c->job, &e->jobs, parts->job, err) != OK ||
        (parts->run && parse_count(&number, parts->run, err) != OK))
        return err->code = NOT_FOUND;
    return parts->run ? history_read(&c->run, c->arena, &e->project, c->job->name, number, err)
                      : OK;
}

static http_code code_for(status outcome) {
    switch (outcome) {
    case INVALID:
        return HTTP_BAD_REQUEST;
    case NOT_FOUND:
        return HTTP_NOT_FOUND;
    case LOCKED:
    case CONFLICT:
        return HTTP_CONFLICT;
    case INTERRUPTED:
        return HTTP_UNAVAILABLE;
    default:
        return HTTP_FAILED;
    }
}

static void refuse(call *c, http_code code, const char *message) {
    c->x->code = code;
    if (code == HTTP_UNAUTHORIZED)
        http_add_header(c->x, "WWW-Authenticate", "Bearer");
    if (c->api)
        api_reply(c->x, json_pack("{so}", "error", json_text(message)));
    else if (code == HTTP_UNAUTHORIZED)
        show_login(c->x, NULL);
    else
        show_error(c->x, message);
}

/* Why another site's page may be behind the request, or NULL. Such a page can make its own name
 * lead to loopback, but it cannot bring the token. */
static const char *foreign_because(const server *s, const exchange *x) {
    const char *host = http_header(x, "Host"), *site = http_header(x, "Sec-Fetch-Site");
    if (!s->config->token && !host_is_loopback(host))
        return "without a token, the dashboard answers only to localhost and loopback addresses";
    if (!origin_matches(http_header(x, "Origin"), host) ||
        (text_equal(x->method, "POST") && site && !text_equal(site, "same-origin")))
        return "the request comes from another site; a proxy must pass the Host header on";
    return NULL;
}

static bool has_token(const server *s, const exchange *x) {
    return !s->config->token || bearer_matches(http_header(x, "Authorization"), s->config->token) ||
           crypto_equal(http_cookie(x, s->cookie_name), s->login_key);
}

void routes_answer(void *serving, exchange *x) {
    call c = {serving, x, x->arena, .api = text_starts_with(x->path, "/api/")};
    const char *method = text_equal(x->method, "HEAD") ? "GET" : x->method;
    const char *foreign = foreign_because(c.server, x);
    path_parts parts;
    const route *r = find_route(&parts, x, method);
    error err;
    if (foreign) {
        refuse(&c, HTTP_FORBIDDEN, foreign);
    } else if (!(r && r->open) && !has_token(c.server, x)) {
        refuse(&c, HTTP_UNAUTHORIZED, "this needs the header `Authorization: Bearer TOKEN`");
    } else if (!r) {
        refuse(&c, HTTP_NOT_FOUND, "there is no such page");
    } else if (!text_equal(method, r->method)) {
        http_add_header(x, "Allow", r->method);
        refuse(&c, HTTP_BAD_METHOD, arena_printf(c.arena, "this takes only %s", r->method));
    } else if (resolve(&c, &parts, &err) != OK || r->handler(&c, &err) != OK) {
        refuse(&c, code_for(err.code), err.message);
    }
}

static const char *url_in(arena *a, const char *folder, const char *name) {
    buffer url = {.arena = a};
    buffer_add(&url, folder);
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        buffer_printf(&url, isalnum(*at) || strchr("-_.", *at) ? "%c" : "%%%02X", *at);
    return buffer_text(&url);
}

const char *job_url(arena *a, const char *job) {
    return url_in(a, "/jobs/", job);
}

const char *run_url(arena *a, const run_record *run) {
    return arena_printf(a, "%s/%" PRId64 "/", url_in(a, "/runs/", run->job), run->number);
}

const run_list *recent_runs(arena *a, const server *s, int64_t most) {
    const edition *e = s->edition;
    run_list *lists = NEW_ARRAY(a, run_list, e->jobs.count);
    error ignored;
    for (size_t i = 0; i < e->jobs.count; i++)
        if (history_list(&lists[i], a, &e->project, e->jobs.items[i].name, most, &ignored) != OK)
            lists[i] = (run_list){0};
    return lists;
}
