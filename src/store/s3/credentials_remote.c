/* Asks a service for credentials: STS for a web identity, or the container's or instance's own. */
#include "store/s3/credentials.h"

#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "store/bucket/xml.h"

#include <string.h>

#define CONTAINER_ADDRESS "http://169.254.170.2"
#define INSTANCE_ADDRESS "http://169.254.169.254"

/* Adds the text of each innermost element, by its name. */
static json_t *add_leaves(json_t *leaves, arena *a, const xml_node *node) {
    for (; node; node = node->next) {
        json_object_set_new(leaves, node->name, json_string(text_trim(a, node->text)));
        add_leaves(leaves, a, node->children);
    }
    return leaves;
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
    TRY(credential_read_token(&token, a, recipe->token_file, err));
    buffer form = {.arena = a}, reply = {.arena = a};
    credential_add_field(&form, "Action", "AssumeRoleWithWebIdentity");
    credential_add_field(&form, "Version", "2011-06-15");
    credential_add_field(&form, "RoleArn", recipe->role_arn);
    credential_add_field(&form, "RoleSessionName",
                         recipe->session_name ? recipe->session_name : "dredge");
    credential_add_field(&form, "WebIdentityToken", token);
    const credential_question q = {.service = "STS",
                                   .method = "POST",
                                   .url = sts_address(a, recipe->region),
                                   .header = "Expect:",
                                   .body = buffer_text(&form),
                                   .ca_file = recipe->ca_file};
    const status result = credential_ask(&reply, &q, err);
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

static status ask_for_json(credential_grant *out, arena *a, const credential_question *q,
                           error *err) {
    buffer reply = {.arena = a};
    TRY(credential_ask(&reply, q, err));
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
        TRY(credential_read_token(&token, a, token_file, err));
    const credential_question q = {.service = "the container's credential service",
                                   .method = "GET",
                                   .url = url,
                                   .header =
                                       token ? arena_printf(a, "Authorization: %s", token) : NULL,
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
    credential_question q = {.service = "the instance's metadata service",
                             .method = "PUT",
                             .url = arena_printf(a, "%s/api/token", base),
                             .header = "X-aws-ec2-metadata-token-ttl-seconds: 60",
                             .body = "",
                             .ca_file = recipe->ca_file,
                             .direct = true};
    TRY(credential_ask(&reply, &q, err));
    q.method = "GET";
    q.body = NULL;
    q.header = arena_printf(a, "X-aws-ec2-metadata-token: %s", text_trim(a, buffer_text(&reply)));
    q.url = arena_printf(a, "%s/meta-data/iam/security-credentials/", base);
    TRY(credential_ask(&reply, &q, err));
    q.url = arena_printf(a, "%s%s", q.url, text_trim(a, buffer_text(&reply)));
    return ask_for_json(out, a, &q, err);
}
