/* The table of routes and their guards, the files of runs, and the dashboard's assets. */
#include "serve/routes.h"

#include "base/crypto.h"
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

/* The dashboard's script and styles. Every page and button works without the script. */

/* Fetches the page again and replaces only what changed, so typing, folds and scrolling survive. */
static const char script[] =
    "'use strict';\n"
    "const logs = () => [...document.querySelectorAll('section > pre.log')];\n"
    "const atEnd = log => log.scrollHeight - log.scrollTop - log.clientHeight < 20;\n"
    "const toEnd = log => log.scrollTop = log.scrollHeight;\n"
    "function update(old, fresh) {\n"
    "  if (old.nodeName === 'DETAILS' && fresh.nodeName === 'DETAILS') fresh.open = old.open;\n"
    "  if (old.isEqualNode(fresh)) return;\n"
    "  if (!old.cloneNode().isEqualNode(fresh.cloneNode())) return old.replaceWith(fresh);\n"
    "  const olds = [...old.childNodes], news = [...fresh.childNodes];\n"
    "  news.forEach((node, i) => olds[i] ? update(olds[i], node) : old.append(node));\n"
    "  olds.slice(news.length).forEach(node => node.remove());\n"
    "}\n"
    "async function refresh() {\n"
    "  try {\n"
    "    if (document.hidden) return;\n"
    "    const reply = await fetch(location.href);\n"
    "    const page = new DOMParser().parseFromString(await reply.text(), 'text/html');\n"
    "    const beingRead = logs().filter(log => !atEnd(log));\n"
    "    update(document.querySelector('main'), page.querySelector('main'));\n"
    "    logs().filter(log => !beingRead.includes(log)).forEach(toEnd);\n"
    "    document.body.classList.remove('offline');\n"
    "  } catch {\n"
    "    document.body.classList.add('offline');\n"
    "  } finally {\n"
    "    wait();\n"
    "  }\n"
    "}\n"
    "function wait() {\n"
    "  const pace = document.querySelector('nav').dataset.pace;\n"
    "  if (pace) setTimeout(refresh, pace);\n"
    "}\n"
    "logs().forEach(toEnd);\n"
    "wait();\n";

/* On top of those of report/html.c. */
static const char style[] =
    ":root{--good:#1a7234;--bad:#b3261e;--link:#1769aa}\n"
    "@media(prefers-color-scheme:dark){:root{--good:#62c982;--bad:#ff8f85;--link:#7db9ef}}\n"
    "a{color:var(--link)}h2 a{color:inherit}\n"
    "nav{display:flex;flex-wrap:wrap;gap:4px 10px;margin-bottom:12px;color:var(--faint)}\n"
    ".heading{margin:24px 0 -4px;color:var(--faint);font-size:.875rem;text-transform:uppercase;"
    "letter-spacing:.05em}\n"
    ".top{display:flex;flex-wrap:wrap;gap:8px 16px;justify-content:space-between;"
    "align-items:center}.top h2{margin:0}\n"
    ".buttons{display:flex;flex-wrap:wrap;gap:8px}form.buttons{margin:8px 0}\n"
    ".top form.buttons{margin:0}\n"
    "button,input{font:inherit;color:inherit;background:var(--card);padding:6px 12px;"
    "border:1px solid var(--c4);border-radius:6px}\n"
    "button{cursor:pointer;white-space:nowrap}button:hover{background:var(--track)}\n"
    "button.main{background:#1769aa;border-color:#1769aa;color:#fff}button.stop{color:var(--bad)}\n"
    ".fields{display:grid;gap:10px;margin-bottom:12px;"
    "grid-template-columns:repeat(auto-fill,minmax(200px,1fr))}.fields input{width:100%}\n"
    ".trouble{border-color:var(--bad)!important}.trouble h2{color:var(--bad)}\n"
    ".is-succeeded{color:var(--good)}.is-running{color:var(--warn)}\n"
    ".is-failed,.is-interrupted,.is-unreadable{color:var(--bad)}.is-cancelled,.is-paused{color:var("
    "--warn)}\n"
    ".run-line{display:grid;grid-template-columns:4em 7em 11em 6em 1fr;gap:0 10px;padding:6px 0;"
    "border-top:1px solid var(--line);align-items:baseline}\n"
    "p+.run-line{margin-top:10px}\n"
    "@media(max-width:640px){.run-line{grid-template-columns:3.5em 1fr auto}"
    ".run-line>:nth-child(4){grid-area:1/3}.run-line>:nth-child(2n+3){grid-column:2/4}}\n"
    ".whole{display:inline-block}.corner{float:right;margin:-4px 0 0 12px}\n"
    ".lake .figure{border:0;padding:0}.lake .figures{margin:0 0 10px}.lake .columns{height:70px}\n"
    ".offline:before{content:'The server does not answer, so this page may be out of date.';"
    "display:block;padding:8px;text-align:center;background:#b3261e;color:#fff}\n";

status send_script(call *c, error *err) {
    (void)err;
    c->x->type = "text/javascript; charset=utf-8";
    buffer_add(&c->x->reply, script);
    return OK;
}

status send_style(call *c, error *err) {
    (void)err;
    c->x->type = "text/css; charset=utf-8";
    buffer_add(&c->x->reply, style);
    return OK;
}
