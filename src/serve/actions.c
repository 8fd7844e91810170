/* The requests that change something. A form gets a redirect, and the API a document. */
#include "serve/routes.h"

#include "base/crypto.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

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

status act_log_in(call *c, error *err) {
    const server *s = c->server;
    if (!s->config->token)
        return fail(err, NOT_FOUND, "this server has no token, so there is no need to log in");
    char *body = c->x->body.data;
    const char *name, *value;
    if (!next_field(&name, &value, c->arena, &body) || !text_equal(name, "token") ||
        !crypto_equal(text_trim(c->arena, value), s->config->token)) {
        c->x->code = HTTP_UNAUTHORIZED;
        http_add_header(c->x, "WWW-Authenticate", "Bearer");
        show_login(c->x, "That is not the token.");
        return OK;
    }
    const char *origin = http_header(c->x, "Origin");
    http_add_header(c->x, "Set-Cookie",
                    arena_printf(c->arena, "%s=%s; Path=/; HttpOnly; SameSite=Strict%s",
                                 s->cookie_name, s->login_key,
                                 origin && text_starts_with(origin, "https:") ? "; Secure" : ""));
    http_redirect(c->x, "/");
    return OK;
}
