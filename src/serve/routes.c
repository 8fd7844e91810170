/* The table of routes and their guards, and the files of runs. */
#include "serve/routes.h"

#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct route {
    const char *method;
    /* In a pattern, JOB and RUN stand for a name and a number, and FILE or LAKE for the rest. */
    const char *pattern;
    call_handler *handler;
    bool open; /* it needs no token */
} route;

static const route routes[] = {
    {"GET", "/", show_overview, false},
    {"GET", "/jobs/JOB", show_job, false},
    {"GET", "/runs/JOB/RUN/", show_run, false},
    {"GET", "/runs/JOB/RUN/FILE", send_run_file, false},
    {"GET", "/lakes/LAKE", show_lake, false},
    {"POST", "/lakes/LAKE", act_measure, false},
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
    {"POST", "/logout", act_log_out, true},
    {"GET", "/dashboard.js", send_script, true},
    {"GET", "/dashboard.css", send_style, true},
};

typedef struct path_parts {
    const char *job, *run, *file, *lake;
} path_parts;

static bool match(path_parts *parts, arena *a, const char *pattern, const char *path) {
    *parts = (path_parts){0};
    while (*pattern && *path) {
        if (text_equal(pattern, "FILE") || text_equal(pattern, "LAKE")) {
            *(*pattern == 'F' ? &parts->file : &parts->lake) = path;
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

/* A job that was renamed or removed is still there to be looked at, as long as it has runs. */
static status find_job(call *c, const path_parts *parts, error *err) {
    const edition *e = c->server->edition;
    if (jobs_find(&c->job, &e->jobs, parts->job, err) == OK)
        return OK;
    const bool about_runs = parts->run || (!c->api && !text_equal(c->x->method, "POST"));
    run_list runs;
    error ignored;
    if (!about_runs || history_list(&runs, c->arena, &e->project, parts->job, 1, &ignored) != OK ||
        !runs.count)
        return error_code(err);
    job_spec *gone = NEW(c->arena, job_spec);
    *gone = (job_spec){.name = parts->job, .timezone_name = "UTC"};
    c->job = gone;
    c->job_is_gone = true;
    return time_zone_open(&gone->timezone, c->arena, gone->timezone_name, err);
}

static status resolve(call *c, const path_parts *parts, error *err) {
    const edition *e = c->server->edition;
    c->file = parts->file;
    c->lake = lake_sizes_find(e->lake_sizes, parts->lake);
    if (parts->lake && !c->lake)
        return fail(err, NOT_FOUND, "the project has no lake \"%.100s\"", parts->lake);
    if (!parts->job)
        return OK;
    int64_t number = 0;
    if (find_job(c, parts, err) != OK ||
        (parts->run && parse_count(&number, parts->run, err) != OK))
        return err->code = NOT_FOUND;
    if (!parts->run)
        return OK;
    TRY(history_read(&c->run, c->arena, &e->project, c->job->name, number, err));
    const char *base = http_query(c->x, "compare");
    if (!base)
        return OK;
    TRY(parse_count(&number, base, err));
    return history_read(&c->base, c->arena, &e->project, c->job->name, number, err);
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
        show_login(c, text_equal(c->x->method, "GET") ? c->x->target : "/", NULL);
    else
        show_error(c, message);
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

static bool has_token(const call *c) {
    const char *token = c->server->config->token;
    return !token || c->logged_in || bearer_matches(http_header(c->x, "Authorization"), token);
}

void routes_answer(void *serving, exchange *x) {
    call c = {serving, x, x->arena, .api = text_starts_with(x->path, "/api/")};
    const char *method = text_equal(x->method, "HEAD") ? "GET" : x->method;
    const char *foreign = foreign_because(c.server, x);
    c.logged_in = login_is_valid(&c.server->logins, http_cookie(x, c.server->cookie_name));
    path_parts parts;
    const route *r = find_route(&parts, x, method);
    error err;
    if (foreign) {
        refuse(&c, HTTP_FORBIDDEN, foreign);
    } else if (!(r && r->open) && !has_token(&c)) {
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

const char *lake_url(arena *a, const char *lake) {
    return url_in(a, "/lakes/", lake);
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

/* Sends the files of a run. Steps wrote them, so none may act in the dashboard's name. */

/* A regular file below the run's folder, reached through no link and no dots; or -1. */
static int open_inside(int64_t *bytes, arena *a, const run_record *run, const char *path) {
    int file = open(run->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    char *rest = arena_strdup(a, path);
    for (const char *name; file >= 0 && (name = strsep(&rest, "/"));) {
        const int folder = file;
        file = path_is_dots(name)
                   ? -1
                   : openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        close(folder);
    }
    struct stat info;
    if (file >= 0 && fstat(file, &info) == 0 && S_ISREG(info.st_mode) &&
        fcntl(file, F_SETFL, 0) == 0) {
        *bytes = info.st_size;
        return file;
    }
    if (file >= 0)
        close(file);
    return -1;
}

static const char *type_of(const char *path) {
    static const char *const types[][2] = {
        {".html", HTTP_HTML},   {".json", HTTP_JSON},      {".png", "image/png"},
        {".jpg", "image/jpeg"}, {".svg", "image/svg+xml"},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (text_ends_with(path, types[i][0]))
            return types[i][1];
    return HTTP_TEXT;
}

status send_run_file(call *c, error *err) {
    exchange *x = c->x;
    x->file = open_inside(&x->file_bytes, c->arena, &c->run, c->file);
    if (x->file < 0)
        return fail(err, NOT_FOUND, "run %" PRId64 " of %s has no such file", c->run.number,
                    c->run.job);
    x->type = type_of(c->file);
    /* A notebook needs its scripts. The sandbox gives them an origin that the server refuses. */
    if (text_equal(x->type, HTTP_HTML))
        x->policy = "sandbox allow-scripts; frame-ancestors 'none'";
    return OK;
}

status send_log(call *c, error *err) {
    exchange *x = c->x;
    const char *offset = http_query(x, "offset");
    if (offset)
        TRY(parse_count(&x->file_offset, offset, err));
    x->file = open_inside(&x->file_bytes, c->arena, &c->run, RUN_LOG);
    x->file_offset = MIN(x->file_offset, x->file_bytes);
    x->file_bytes -= x->file_offset;
    return OK;
}
