/* Chooses a container's account, endpoint and credentials. Those of one account are never shown to
 * another, nor to a host that only a path names and that is not Azure's. */
#include "store/bucket/credentials.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "base/json.h"
#include "base/text.h"
#include "store/azure/azure.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define RESOURCE "https://storage.azure.com/"
#define INSTANCE_ADDRESS "http://169.254.169.254"

static const struct {
    const char *suffix, *authority;
} clouds[] = {
    {".core.windows.net", "https://login.microsoftonline.com"},
    {".core.usgovcloudapi.net", "https://login.microsoftonline.us"},
    {".core.chinacloudapi.cn", "https://login.chinacloudapi.cn"},
};

static const char *either(const char *first, const char *second) {
    return first ? first : second;
}

static bool consists_of(const char *text, const char *letters) {
    return *text && !text[strspn(text, letters)];
}

/* Tokens. */

static status ask_for_token(credential_grant *out, arena *a, const credential_recipe *recipe,
                            const credential_question *q, error *err) {
    buffer reply = {.arena = a};
    const status asked = credential_ask(&reply, q, err);
    json_t *answer = json_loads(buffer_text(&reply), 0, NULL);
    json_release_with(a, answer);
    const char *code = json_string_value(json_object_get(answer, "error"));
    if (asked != OK && code) /* but not its description, which may quote the secret */
        return fail(err, DENIED, "%s answers %.60s; check the tenant, the client and its secret",
                    q->service, code);
    TRY(asked);
    const char *token = json_string_value(json_object_get(answer, "access_token"));
    if (!token || !*token)
        return fail(err, DENIED, "the answer has no access_token");
    const json_t *life = json_object_get(answer, "expires_in");
    const int64_t seconds = json_is_string(life) ? strtoll(json_string_value(life), NULL, 10)
                                                 : json_integer_value(life);
    *out = (credential_grant){.keys = {.key_id = recipe->keys.key_id, .session_token = token}};
    if (seconds > 0)
        out->expires_us = clock_now_us() + MIN(seconds, DAY_US / SECOND_US) * SECOND_US;
    return OK;
}

/* A service principal proves itself by its secret, and a workload by the token in a file. */
static status token_from_entra(credential_grant *out, arena *a, const credential_recipe *recipe,
                               error *err) {
    buffer form = {.arena = a};
    credential_add_field(&form, "grant_type", "client_credentials");
    credential_add_field(&form, "scope", RESOURCE ".default");
    credential_add_field(&form, "client_id", recipe->client_id);
    if (recipe->keys.secret) {
        credential_add_field(&form, "client_secret", recipe->keys.secret);
    } else {
        const char *assertion;
        TRY(credential_read_token(&assertion, a, recipe->token_file, err));
        credential_add_field(&form, "client_assertion_type",
                             "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
        credential_add_field(&form, "client_assertion", assertion);
    }
    const char *base = recipe->authority;
    const bool plain = text_starts_with(base, "http://");
    if (plain && !endpoint_is_loopback(a, arena_strndup(a, base + 7, strcspn(base + 7, "/"))))
        return fail(err, INVALID, "AZURE_AUTHORITY_HOST must start with https://");
    const credential_question q = {
        .service = "Microsoft Entra ID",
        .method = "POST",
        .url = arena_printf(a, "%s%s%s%s/oauth2/v2.0/token", strstr(base, "://") ? "" : "https://",
                            base, text_ends_with(base, "/") ? "" : "/", recipe->tenant_id),
        .header = "Expect:",
        .body = buffer_text(&form),
        .ca_file = recipe->ca_file,
        .direct = plain};
    return ask_for_token(out, a, recipe, &q, err);
}

/* App Service and Container Apps name their service; a virtual machine's is at a fixed address. */
static status token_from_machine(credential_grant *out, arena *a, const credential_recipe *recipe,
                                 error *err) {
    const char *url = access_variable(a, "IDENTITY_ENDPOINT");
    const char *proof = url ? access_variable(a, "IDENTITY_HEADER") : NULL;
    if (!proof)
        url = arena_printf(
            a, "%s/metadata/identity/oauth2/token",
            either(access_variable(a, "AZURE_POD_IDENTITY_AUTHORITY_HOST"), INSTANCE_ADDRESS));
    buffer query = {.arena = a};
    credential_add_field(&query, "api-version", proof ? "2019-08-01" : "2018-02-01");
    credential_add_field(&query, "resource", RESOURCE);
    if (recipe->client_id)
        credential_add_field(&query, "client_id", recipe->client_id);
    const credential_question q = {.service = "the machine's identity service",
                                   .method = "GET",
                                   .url = arena_printf(a, "%s?%s", url, buffer_text(&query)),
                                   .header = proof ? arena_printf(a, "X-IDENTITY-HEADER: %s", proof)
                                                   : "Metadata: true",
                                   .direct = true};
    return ask_for_token(out, a, recipe, &q, err);
}

/* Sources. Each is read into a rule. */

static const char *connection_value(arena *a, const char *text, const char *key) {
    for (; *text; text += *text != '\0') {
        const size_t bytes = strcspn(text, ";");
        const char *field = text_trim(a, arena_strndup(a, text, bytes));
        if (strncasecmp(field, key, strlen(key)) == 0 && field[strlen(key)] == '=')
            return field[strlen(key) + 1] ? field + strlen(key) + 1 : NULL;
        text += bytes;
    }
    return NULL;
}

/* The account is the first label of the host, or with an emulator the path. */
static const char *account_in(arena *a, const char *endpoint) {
    const char *scheme_end = strstr(endpoint, "://");
    const char *host = scheme_end ? scheme_end + strlen("://") : endpoint;
    const char *path = host + strcspn(host, "/");
    if (*path && path[1])
        return arena_strndup(a, path + 1, strcspn(path + 1, "/"));
    return strstr(host, ".blob.") ? arena_strndup(a, host, strcspn(host, ".")) : NULL;
}

static storage_rule unpack(arena *a, storage_rule from) {
    const char *text = from.connection_string;
    if (text) {
        from.account = either(connection_value(a, text, "AccountName"), from.account);
        from.account_key = connection_value(a, text, "AccountKey");
        from.sas_token = connection_value(a, text, "SharedAccessSignature");
        from.endpoint = either(connection_value(a, text, "BlobEndpoint"), from.endpoint);
        const char *suffix = connection_value(a, text, "EndpointSuffix");
        if (!from.endpoint && from.account && suffix)
            from.endpoint =
                arena_printf(a, "%s://%s.blob.%s",
                             either(connection_value(a, text, "DefaultEndpointsProtocol"), "https"),
                             from.account, suffix);
    }
    if (from.endpoint && text_starts_with(from.endpoint, "blob.")) /* as DuckDB's secrets have it */
        from.endpoint = from.account ? arena_printf(a, "%s.%s", from.account, from.endpoint) : NULL;
    if (!from.account && from.endpoint)
        from.account = account_in(a, from.endpoint);
    return from;
}

static storage_rule read_variables(arena *a) {
    const char *connection = access_variable(a, "AZURE_STORAGE_CONNECTION_STRING");
    if (connection)
        return (storage_rule){.source = "AZURE_STORAGE_CONNECTION_STRING",
                              .connection_string = connection};
    return (storage_rule){.source = "the AZURE_STORAGE_* variables",
                          .account = either(access_variable(a, "AZURE_STORAGE_ACCOUNT"),
                                            access_variable(a, "AZURE_STORAGE_ACCOUNT_NAME")),
                          .endpoint = access_variable(a, "AZURE_STORAGE_SERVICE_ENDPOINT"),
                          .account_key = either(access_variable(a, "AZURE_STORAGE_KEY"),
                                                access_variable(a, "AZURE_STORAGE_ACCOUNT_KEY")),
                          .sas_token = access_variable(a, "AZURE_STORAGE_SAS_TOKEN")};
}

static storage_rule read_identity(arena *a) {
    const char *role = access_variable(a, "DREDGE_AZURE_ROLE");
    storage_rule found = {.source = "the AZURE_CLIENT_* variables",
                          .tenant_id = access_variable(a, "AZURE_TENANT_ID"),
                          .client_id = access_variable(a, "AZURE_CLIENT_ID"),
                          .client_secret = access_variable(a, "AZURE_CLIENT_SECRET"),
                          .token_file = access_variable(a, "AZURE_FEDERATED_TOKEN_FILE")};
    if (!found.client_secret && found.token_file) {
        found.source = "the workload identity of AZURE_FEDERATED_TOKEN_FILE";
    } else if (!found.client_secret && role) {
        found.source = "DREDGE_AZURE_ROLE";
        found.role = role;
    }
    return found;
}

static bool has_credentials(const storage_rule *r) {
    return r->account_key || r->sas_token || r->access_token || r->client_secret || r->token_file ||
           r->role;
}

/* The search for one path's account and credentials. The first source to give either decides it. */
typedef struct search {
    const char *account;
    storage_rule where, who; /* the sources of the endpoint and of the credentials */
} search;

static void consider(search *s, arena *a, storage_rule source) {
    source = unpack(a, source);
    if (s->account && source.account && strcasecmp(s->account, source.account) != 0)
        return;
    s->account = either(s->account, source.account);
    if (!s->where.endpoint && (!has_credentials(&s->who) || !s->who.account))
        s->where = source;
    if (!has_credentials(&s->who))
        s->who = source;
}

static status choose_endpoint(bucket_access *out, arena *a, const search *s, const char *named,
                              error *err) {
    if (s->where.endpoint)
        return endpoint_read(out, a, &s->where, err);
    out->host = either(named, arena_printf(a, "%s.blob%s", s->account, clouds[0].suffix));
    for (size_t i = 0; i < COUNT_OF(clouds); i++)
        if (text_ends_with(out->host, clouds[i].suffix))
            return OK;
    return fail(err, UNSUPPORTED,
                "%s is not a host of Azure's, so it gets no credentials unless it is given as "
                "endpoint under `storage` in dredge.yaml",
                out->host);
}

static const char *authority_for(arena *a, const char *host) {
    size_t cloud = COUNT_OF(clouds) - 1;
    while (cloud > 0 && !text_ends_with(host, clouds[cloud].suffix))
        cloud--;
    return either(access_variable(a, "AZURE_AUTHORITY_HOST"), clouds[cloud].authority);
}

static status use_token(credential_recipe *recipe, const bucket_access *access, arena *a,
                        const storage_rule *who, error *err) {
    if (!access->tls && !endpoint_is_loopback(a, access->host))
        return fail(err, INVALID, "%s: a token needs an endpoint with https://", who->source);
    recipe->client_id = who->client_id;
    if (who->access_token) {
        recipe->keys.session_token = who->access_token;
    } else if (who->role) {
        if (strcasecmp(who->role, "managed") != 0)
            return fail(err, INVALID, "%s: the role for Azure must be managed", who->source);
        recipe->fetch = token_from_machine;
    } else {
        if (!who->client_id || !who->tenant_id || !consists_of(who->tenant_id, ALPHANUMERIC "-."))
            return fail(err, INVALID, "%s: give the client's id, and the tenant's id or domain",
                        who->source);
        recipe->fetch = token_from_entra;
        recipe->keys.secret = who->client_secret;
        recipe->token_file = who->token_file;
        recipe->tenant_id = who->tenant_id;
        recipe->authority = authority_for(a, access->host);
    }
    return OK;
}

static status choose_proof(bucket_access *out, arena *a, const storage_rule *who, error *err) {
    credential_recipe recipe = {.fetch = credentials_as_given,
                                .origin = who->source,
                                .keys.key_id = out->account,
                                .ca_file = out->ca_file};
    if (who->account_key) {
        size_t bytes;
        if (!base64_decode(a, &bytes, who->account_key))
            return fail(err, INVALID, "%s: the account key is not in Base64", who->source);
        out->proof = PROOF_KEY;
        recipe.keys.secret = who->account_key;
    } else if (who->sas_token) {
        const char *sas = who->sas_token + (*who->sas_token == '?');
        if (!consists_of(sas, ALPHANUMERIC "%&=+/:,-._~") || !strstr(sas, "sig="))
            return fail(err, INVALID, "%s: the SAS must be a query, like sv=…&sig=…", who->source);
        out->proof = PROOF_SAS;
        recipe.keys.session_token = sas;
    } else {
        out->proof = PROOF_TOKEN;
        TRY(use_token(&recipe, out, a, who, err));
    }
    out->origin = who->source;
    out->credentials = credential_source_open(a, &recipe);
    return OK;
}

status azure_access_open(bucket_access *out, arena *a, const storage_settings *settings,
                         const storage_rule *rule, const char *path, error *err) {
    azure_path parts;
    if (!azure_path_parse(&parts, path))
        return fail(err, INVALID, "an address of Azure's must be like az://container/folder/");
    search s = {.account = azure_path_account(a, &parts)};
    if (rule)
        consider(&s, a, *rule);
    consider(&s, a, read_variables(a));
    consider(&s, a, read_identity(a));
    if ((!s.account || !has_credentials(&s.who)) && settings->find_secret) {
        storage_rule secret;
        const status found = settings->find_secret(&secret, a, bucket_path_normalize(a, path), err);
        if (found != NOT_FOUND)
            TRY(found);
        if (found == OK && !has_credentials(&s.who) && secret.problem)
            return fail(err, UNSUPPORTED, "%s", secret.problem);
        if (found == OK)
            consider(&s, a, secret);
    }
    if (!has_credentials(&s.who))
        return fail(err, DENIED,
                    "no credentials for %s; dredge looked in `storage` of dredge.yaml, "
                    "AZURE_STORAGE_CONNECTION_STRING, AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN, "
                    "AZURE_CLIENT_SECRET, AZURE_FEDERATED_TOKEN_FILE and DuckDB's persistent "
                    "secrets. Set one of them for this account, or DREDGE_AZURE_ROLE to managed "
                    "for this machine's identity",
                    path);
    if (!s.account || !consists_of(s.account, ALPHANUMERIC "-"))
        return fail(err, INVALID,
                    "%s needs the name of a storage account; set AZURE_STORAGE_ACCOUNT, or account "
                    "under `storage` in dredge.yaml",
                    path);
    *out = (bucket_access){.service = SERVICE_AZURE,
                           .account = s.account,
                           .base_path = "",
                           .tls = true,
                           .path_style = true,
                           .ca_file = rule ? rule->ca_file : NULL};
    if (out->ca_file && access(out->ca_file, R_OK) != 0)
        return fail(err, INVALID, "cannot read the certificates in %s", out->ca_file);
    TRY(choose_endpoint(out, a, &s, azure_path_host(a, &parts), err));
    return choose_proof(out, a, &s.who, err);
}
