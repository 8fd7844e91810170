/* Asks a service for credentials: STS for a web identity, or the container's or instance's own. */
#include "store/s3/credentials.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/stop.h"
#include "base/text.h"
#include "base/units.h"
#include "store/s3/xml.h"

#include <curl/curl.h>
#include <string.h>

#define CONTAINER_ADDRESS "http://169.254.170.2"
#define INSTANCE_ADDRESS "http://169.254.169.254"

enum {
    ATTEMPTS = 3,
    CONNECT_SECONDS = 3,
    REQUEST_SECONDS = 20,
    HTTP_OK = 200,
    HTTP_TOO_MANY = 429,
    HTTP_SERVER_ERROR = 500,
};

typedef struct question {
    const char *service; /* for messages, as a URL may hold a secret */
    const char *method, *url;
    const char *header, *body, *ca_file; /* or NULL */
    bool direct;                         /* of this machine, so never through a proxy */
} question;

static size_t take_reply(char *data, size_t size, size_t count, void *context) {
    buffer *reply = context;
    buffer_append(reply, data, size * count);
    return reply->bytes > MOST_CREDENTIAL_BYTES ? 0 : size * count;
}

static CURLcode ask_once(buffer *reply, long *code, const question *q) {
    CURL *curl = curl_easy_init();
    if (!curl)
        return CURLE_FAILED_INIT;
    struct curl_slist *headers = q->header ? curl_slist_append(NULL, q->header) : NULL;
    curl_easy_setopt(curl, CURLOPT_URL, q->url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, q->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)REQUEST_SECONDS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    if (q->body)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, q->body);
    if (q->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, q->ca_file);
    if (q->direct)
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    const CURLcode result = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, code);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    return result;
}

/* DENIED leaves the refusal in `reply`. */
static status ask(buffer *reply, const question *q, error *err) {
    if (!text_starts_with(q->url, "http://") && !text_starts_with(q->url, "https://"))
        return fail(err, INVALID, "the address of %s must start with https:// or http://",
                    q->service);
    if (q->header && strpbrk(q->header, "\r\n"))
        return fail(err, INVALID, "the token for %s holds a line break", q->service);
    long code = 0;
    CURLcode result = CURLE_OK;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        TRY(stop_check(err));
        clock_sleep_us(100 * MILLISECOND_US * attempt);
        buffer_clear(reply);
        result = ask_once(reply, &code, q);
        if (result == CURLE_OK && code < HTTP_SERVER_ERROR && code != HTTP_TOO_MANY)
            break;
    }
    if (result != CURLE_OK)
        return fail(err, FAILED, "cannot reach %s: %s", q->service, curl_easy_strerror(result));
    return code == HTTP_OK ? OK : fail(err, DENIED, "%s answers with HTTP %ld", q->service, code);
}

/* A missing token must not pass for a missing object. */
static status read_token(const char **token, arena *a, const char *path, error *err) {
    char *text;
    if (file_read_text(&text, a, path, MOST_CREDENTIAL_BYTES, err) != OK)
        return err->code = DENIED;
    *token = text_trim(a, text);
    return OK;
}

/* Adds the text of each innermost element, by its name. */
static json_t *add_leaves(json_t *leaves, arena *a, const xml_node *node) {
    for (; node; node = node->next) {
        json_object_set_new(leaves, node->name, json_string(text_trim(a, node->text)));
        add_leaves(leaves, a, node->children);
    }
    return leaves;
}

static void add_field(buffer *form, const char *name, const char *value) {
    char *escaped = curl_easy_escape(NULL, value, 0);
    buffer_separate(form, "&");
    buffer_printf(form, "%s=%s", name, escaped ? escaped : "");
    curl_free(escaped);
}

static const char *sts_address(arena *a, const char *region) {
    const char *url = access_variable(a, "AWS_ENDPOINT_URL_STS");
    url = url ? url : access_variable(a, "AWS_ENDPOINT_URL");
    if (url)
        return url;
    if (text_equal(region, "auto"))
        return "https://sts.amazonaws.com/";
    return arena_printf(a, "https://sts.%s.amazonaws.com%s/", region,
                        text_starts_with(region, "cn-") ? ".cn" : "");
}

status credentials_from_web_identity(credential_grant *out, arena *a,
                                     const credential_recipe *recipe, error *err) {
    const char *token;
    TRY(read_token(&token, a, recipe->token_file, err));
    buffer form = {.arena = a}, reply = {.arena = a};
    add_field(&form, "Action", "AssumeRoleWithWebIdentity");
    add_field(&form, "Version", "2011-06-15");
    add_field(&form, "RoleArn", recipe->role_arn);
    add_field(&form, "RoleSessionName", recipe->session_name ? recipe->session_name : "dredge");
    add_field(&form, "WebIdentityToken", token);
    const question q = {.service = "STS",
                        .method = "POST",
                        .url = sts_address(a, recipe->region),
                        .header = "Expect:",
                        .body = buffer_text(&form),
                        .ca_file = recipe->ca_file};
    const status result = ask(&reply, &q, err);
    json_t *answer = add_leaves(json_object(), a, xml_parse(a, buffer_text(&reply), reply.bytes));
    if (result == OK)
        return credentials_from_json(out, a, answer, err);
    const char *code = json_string_value(json_object_get(answer, "Code"));
    if (code) /* but not its message, which may quote the token */
        error_set(err, DENIED, "STS answers %.60s; check the token and the trust policy of %s",
                  code, recipe->role_arn);
    json_decref(answer);
    return error_code(err);
}

static status ask_for_json(credential_grant *out, arena *a, const question *q, error *err) {
    buffer reply = {.arena = a};
    TRY(ask(&reply, q, err));
    return credentials_from_json(out, a, json_loads(buffer_text(&reply), 0, NULL), err);
}

status credentials_from_container(credential_grant *out, arena *a, const credential_recipe *recipe,
                                  error *err) {
    const char *relative = access_variable(a, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *url = relative && *relative == '/'
                          ? arena_printf(a, CONTAINER_ADDRESS "%s", relative)
                          : access_variable(a, "AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (!url)
        return fail(err, DENIED,
                    "neither AWS_CONTAINER_CREDENTIALS_RELATIVE_URI nor _FULL_URI is set; give "
                    "the task or pod a role");
    const char *token = access_variable(a, "AWS_CONTAINER_AUTHORIZATION_TOKEN");
    const char *token_file = access_variable(a, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    if (token_file)
        TRY(read_token(&token, a, token_file, err));
    const question q = {.service = "the container's credential service",
                        .method = "GET",
                        .url = url,
                        .header = token ? arena_printf(a, "Authorization: %s", token) : NULL,
                        .ca_file = recipe->ca_file,
                        .direct = true};
    return ask_for_json(out, a, &q, err);
}

/* Version 2 of the protocol: a token, then the role's name, then its credentials. */
status credentials_from_instance(credential_grant *out, arena *a, const credential_recipe *recipe,
                                 error *err) {
    const char *switched_off = access_variable(a, "AWS_EC2_METADATA_DISABLED");
    bool off = false;
    if (switched_off && (parse_switch(&off, switched_off, err) != OK || off))
        return fail(err, DENIED, "AWS_EC2_METADATA_DISABLED forbids it; unset that variable");
    const char *base = access_variable(a, "AWS_EC2_METADATA_SERVICE_ENDPOINT");
    base = base ? base : INSTANCE_ADDRESS;
    base = arena_printf(a, "%s%slatest", base, text_ends_with(base, "/") ? "" : "/");
    buffer reply = {.arena = a};
    question q = {.service = "the instance's metadata service",
                  .method = "PUT",
                  .url = arena_printf(a, "%s/api/token", base),
                  .header = "X-aws-ec2-metadata-token-ttl-seconds: 60",
                  .body = "",
                  .ca_file = recipe->ca_file,
                  .direct = true};
    TRY(ask(&reply, &q, err));
    q.method = "GET";
    q.body = NULL;
    q.header = arena_printf(a, "X-aws-ec2-metadata-token: %s", text_trim(a, buffer_text(&reply)));
    q.url = arena_printf(a, "%s/meta-data/iam/security-credentials/", base);
    TRY(ask(&reply, &q, err));
    q.url = arena_printf(a, "%s%s", q.url, text_trim(a, buffer_text(&reply)));
    return ask_for_json(out, a, &q, err);
}
