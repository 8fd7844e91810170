/* Chooses the rule and the source of credentials for a path. A source that is half set up is an
 * error, since passing over it would act as someone whom the user did not mean. */
#include "base/text.h"
#include "base/units.h"
#include "store/azure/azure.h"
#include "store/s3/credentials.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

const char *access_variable(arena *a, const char *name) {
    const char *value = getenv(name);
    value = value ? text_trim(a, value) : "";
    return *value ? value : NULL;
}

static const char *either(const char *first, const char *second) {
    return first ? first : second;
}

const char *bucket_path_split(bucket_service *service, const char *path) {
    static const struct {
        const char *scheme;
        bucket_service service;
    } schemes[] = {
        {"s3://", SERVICE_S3},       {"s3a://", SERVICE_S3},      {"s3n://", SERVICE_S3},
        {"r2://", SERVICE_R2},       {"gs://", SERVICE_GCS},      {"gcs://", SERVICE_GCS},
        {"az://", SERVICE_AZURE},    {"azure://", SERVICE_AZURE}, {"abfs://", SERVICE_AZURE},
        {"abfss://", SERVICE_AZURE}, {"wasb://", SERVICE_AZURE},  {"wasbs://", SERVICE_AZURE}};
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (strncasecmp(path, schemes[i].scheme, strlen(schemes[i].scheme)) == 0) {
            *service = schemes[i].service;
            return path + strlen(schemes[i].scheme);
        }
    }
    return NULL;
}

bool bucket_path_is_azure(const char *path) {
    bucket_service service;
    return bucket_path_split(&service, path) && service == SERVICE_AZURE;
}

const char *bucket_path_tail(const char *path) {
    azure_path blob;
    bucket_service service;
    if (azure_path_parse(&blob, path) && blob.name)
        return blob.name;
    return either(bucket_path_split(&service, path), path);
}

const char *bucket_path_normalize(arena *a, const char *path) {
    azure_path blob;
    if (path && azure_path_parse(&blob, path))
        return azure_path_format(a, &blob, azure_path_host(a, &blob));
    bucket_service service;
    const char *place = path ? bucket_path_split(&service, path) : NULL;
    const bool is_hadoop = place && service == SERVICE_S3 && path[strlen("s3")] != ':';
    return is_hadoop ? arena_printf(a, "s3://%s", place) : path;
}

text_list bucket_path_spellings(arena *a, const char *path) {
    azure_path blob;
    if (azure_path_parse(&blob, path))
        return azure_path_spellings(a, &blob);
    text_list spellings = {0};
    path = bucket_path_normalize(a, path);
    LIST_ADD(a, &spellings, path);
    if (text_starts_with(path, "s3://")) {
        LIST_ADD(a, &spellings, arena_printf(a, "s3a%s", path + strlen("s3")));
        LIST_ADD(a, &spellings, arena_printf(a, "s3n%s", path + strlen("s3")));
    }
    return spellings;
}

/* A bucket's name must match whole: the keys for "logs" are not for "logs-archive". */
static bool prefix_fits(const char *prefix, const char *place) {
    if (!text_starts_with(place, prefix))
        return false;
    const char next = place[strlen(prefix)];
    return !*prefix || strchr(prefix, '/') || next == '/' || !next;
}

static const storage_rule *longest_rule(arena *a, const storage_settings *settings,
                                        const char *path) {
    bucket_service service, its_service;
    const char *place = bucket_path_split(&service, path), *longest = NULL;
    const storage_rule *best = NULL;
    for (size_t i = 0; place && i < settings->rules.count; i++) {
        const char *prefix = bucket_path_split(
            &its_service, bucket_path_normalize(a, settings->rules.items[i].prefix));
        if (prefix && its_service == service && prefix_fits(prefix, place) &&
            (!longest || strlen(prefix) > strlen(longest))) {
            best = &settings->rules.items[i];
            longest = prefix;
        }
    }
    return best;
}

/* A rule that names only a container also fits the paths that name its account. */
const storage_rule *storage_rule_for(const storage_settings *settings, const char *path) {
    if (!settings->rules.count)
        return NULL;
    SCRATCH(a);
    const storage_rule *rule = longest_rule(a, settings, bucket_path_normalize(a, path));
    azure_path blob, prefix;
    if (!azure_path_parse(&blob, path) ||
        (rule && azure_path_parse(&prefix, rule->prefix) && prefix.host_bytes))
        return rule;
    return longest_rule(a, settings, azure_path_format(a, &blob, NULL));
}

/* The search for one path's credentials. It is over once the recipe has a `fetch`. */
typedef struct search {
    arena *arena;
    const storage_settings *settings;
    const char *path;
    storage_rule rule; /* empty if none fits */
    aws_profile profile;
    credential_recipe recipe;
    storage_rule secret; /* DuckDB's for the path; empty if there is none, or it was not needed */
} search;

static status use_keys(search *s, credentials keys, const char *origin, error *err) {
    if (!keys.key_id && !keys.secret)
        return OK;
    if (!keys.key_id || !keys.secret)
        return fail(err, INVALID, "%s: there is a %s; give both or neither", origin,
                    keys.key_id ? "key id but no secret" : "secret but no key id");
    s->recipe = (credential_recipe){.fetch = credentials_as_given, .origin = origin, .keys = keys};
    return OK;
}

static status use_role(search *s, const char *role, const char *asker, error *err) {
    if (!role)
        return OK;
    const bool container = strcasecmp(role, "container") == 0;
    if (!container && strcasecmp(role, "instance") != 0)
        return fail(err, INVALID, "%s: the role must be container or instance", asker);
    s->recipe = (credential_recipe){
        .fetch = container ? credentials_from_container : credentials_from_instance,
        .origin = container ? "the container's role" : "the instance's role"};
    return OK;
}

static status use_profile(search *s, const char *asker, error *err) {
    const aws_profile *profile = &s->profile;
    if (asker && !profile->found)
        return fail(err, INVALID, "%s names the profile \"%.100s\", which is in neither %s nor %s",
                    asker, profile->name, profile->credentials_file, profile->config_file);
    return aws_profile_recipe(&s->recipe, s->arena, profile, err);
}

static status try_rule(search *s, error *err) {
    const storage_rule *rule = &s->rule;
    if (rule->role)
        return use_role(s, rule->role, rule->source, err);
    if (!rule->profile)
        return use_keys(s, (credentials){rule->key_id, rule->secret, rule->session_token},
                        rule->source, err);
    TRY(use_profile(s, rule->source, err));
    if (!s->recipe.fetch)
        return fail(err, INVALID, "%s names the profile \"%.100s\", which has no credentials",
                    rule->source, rule->profile);
    return OK;
}

static status try_variables(search *s, error *err) {
    const credentials keys = {access_variable(s->arena, "AWS_ACCESS_KEY_ID"),
                              access_variable(s->arena, "AWS_SECRET_ACCESS_KEY"),
                              access_variable(s->arena, "AWS_SESSION_TOKEN")};
    return use_keys(s, keys, "the AWS_* variables", err);
}

static status try_web_identity(search *s, error *err) {
    const char *token_file = access_variable(s->arena, "AWS_WEB_IDENTITY_TOKEN_FILE");
    if (!token_file)
        return OK;
    s->recipe =
        (credential_recipe){.fetch = credentials_from_web_identity,
                            .origin = "the web identity of AWS_WEB_IDENTITY_TOKEN_FILE",
                            .token_file = token_file,
                            .role_arn = access_variable(s->arena, "AWS_ROLE_ARN"),
                            .session_name = access_variable(s->arena, "AWS_ROLE_SESSION_NAME")};
    if (!s->recipe.role_arn)
        return fail(err, INVALID, "AWS_WEB_IDENTITY_TOKEN_FILE is set, so set AWS_ROLE_ARN too");
    return OK;
}

static status try_profile(search *s, error *err) {
    return use_profile(s, access_variable(s->arena, "AWS_PROFILE") ? "AWS_PROFILE" : NULL, err);
}

static status try_role(search *s, error *err) {
    return use_role(s, access_variable(s->arena, "DREDGE_AWS_ROLE"), "DREDGE_AWS_ROLE", err);
}

static status read_secret(search *s, error *err) {
    if (!s->settings->find_secret)
        return NOT_FOUND;
    return s->settings->find_secret(&s->secret, s->arena, bucket_path_normalize(s->arena, s->path),
                                    err);
}

/* A secret also says where its bucket is, as far as the rule does not. */
static status try_secret(search *s, error *err) {
    const status found = read_secret(s, err);
    if (found != OK)
        return found == NOT_FOUND ? OK : found;
    const storage_rule secret = s->secret;
    storage_rule *rule = &s->rule;
    if (!rule->endpoint && !rule->account_id) {
        rule->endpoint = secret.endpoint;
        rule->account_id = secret.account_id;
        rule->use_ssl = either(rule->use_ssl, secret.use_ssl);
        rule->url_style = either(rule->url_style, secret.url_style);
    }
    rule->region = either(rule->region, secret.region);
    rule->source = either(rule->source, secret.source);
    return use_keys(s, (credentials){secret.key_id, secret.secret, secret.session_token},
                    secret.source, err);
}

static status find_recipe(search *s, error *err) {
    static status (*const places[])(search *, error *) = {
        try_rule, try_variables, try_web_identity, try_profile, try_role, try_secret};
    for (size_t i = 0; i < COUNT_OF(places) && !s->recipe.fetch; i++)
        TRY(places[i](s, err));
    if (s->recipe.fetch)
        return OK;
    return fail(err, DENIED,
                "no credentials for %s; dredge looked in `storage` of dredge.yaml, "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_WEB_IDENTITY_TOKEN_FILE, the "
                "profile \"%.100s\" of %s and %s, and DuckDB's persistent secrets. Set one of "
                "them, or DREDGE_AWS_ROLE to container or instance for this machine's role",
                s->path, s->profile.name, s->profile.credentials_file, s->profile.config_file);
}

/* DuckDB's variable names no scheme, and has another variable for that. */
static const char *duckdb_endpoint(arena *a) {
    const char *endpoint = access_variable(a, "DUCKDB_S3_ENDPOINT");
    const char *use_ssl = access_variable(a, "DUCKDB_S3_USE_SSL");
    bool tls = true;
    error unclear; /* which leaves TLS on */
    if (!endpoint || !use_ssl || parse_switch(&tls, use_ssl, &unclear) != OK || tls)
        return endpoint;
    return strstr(endpoint, "://") ? endpoint : arena_printf(a, "http://%s", endpoint);
}

static storage_rule read_ambient(arena *a, const aws_profile *profile) {
    const char *region =
        either(access_variable(a, "AWS_REGION"), access_variable(a, "AWS_DEFAULT_REGION"));
    const char *endpoint =
        either(access_variable(a, "AWS_ENDPOINT_URL_S3"), access_variable(a, "AWS_ENDPOINT_URL"));
    const char *other_source = profile->endpoint ? profile->config_file : "DUCKDB_S3_ENDPOINT";
    return (storage_rule){.source = endpoint ? "AWS_ENDPOINT_URL" : other_source,
                          .region = either(region, profile->region),
                          .endpoint =
                              either(endpoint, either(profile->endpoint, duckdb_endpoint(a))),
                          .ca_file = either(access_variable(a, "AWS_CA_BUNDLE"), profile->ca_file)};
}

/* DuckDB's writers follow their secret, so what it asks of the same service holds for dredge too,
 * whoever's keys dredge uses. Secrets that cannot be read do not stop one who has other keys. */
static bool secret_applies(search *s, const bucket_access *access, const storage_rule *ambient) {
    if (s->secret.source)
        return true;
    error ignored;
    if (read_secret(s, &ignored) != OK)
        return false;
    s->secret.region = access->region;
    bucket_access its;
    return endpoint_choose(&its, s->arena, s->path, &s->secret, ambient, &ignored) == OK &&
           bucket_same_endpoint(&its, access);
}

/* The headers that a bucket may insist on: by the rule, the secret, or DuckDB's variables. */
static status choose_headers(bucket_access *out, search *s, const storage_rule *ambient,
                             error *err) {
    storage_rule sources[3] = {s->rule};
    if (secret_applies(s, out, ambient))
        sources[1] = s->secret;
    if (out->service == SERVICE_S3)
        sources[2] =
            (storage_rule){.source = "the DUCKDB_S3_* variables",
                           .kms_key_id = access_variable(s->arena, "DUCKDB_S3_KMS_KEY_ID"),
                           .requester_pays = access_variable(s->arena, "DUCKDB_S3_REQUESTER_PAYS")};
    for (size_t i = COUNT_OF(sources); i-- > 0;) {
        const storage_rule *from = &sources[i];
        if (from->kms_key_id && strpbrk(from->kms_key_id, " \t\r\n"))
            return fail(err, INVALID, "%s: kms_key_id holds a space; give a key's id, ARN or alias",
                        from->source);
        out->kms_key_id = either(from->kms_key_id, out->kms_key_id);
        if (from->requester_pays &&
            parse_switch(&out->requester_pays, from->requester_pays, err) != OK)
            return fail_within(err, "%s: requester_pays", from->source);
    }
    return OK;
}

status bucket_access_open(bucket_access *out, arena *a, const storage_settings *settings,
                          const char *path, error *err) {
    const storage_rule *rule = storage_rule_for(settings, path);
    if (rule && rule->problem)
        return fail(err, INVALID, "%s", rule->problem);
    if (bucket_path_is_azure(path))
        return azure_access_open(out, a, settings, rule, path, err);
    search s = {.arena = a, .settings = settings, .path = path};
    if (rule)
        s.rule = *rule;
    const char *chosen = either(s.rule.profile, access_variable(a, "AWS_PROFILE"));
    TRY(aws_profile_read(&s.profile, a, either(chosen, "default"), err));
    TRY(find_recipe(&s, err));
    storage_rule ambient = read_ambient(a, &s.profile);
    if (s.rule.profile) { /* named for this very bucket, so it knows better than the variables */
        s.rule.region = either(s.rule.region, s.profile.region);
        ambient.endpoint = either(s.profile.endpoint, ambient.endpoint);
    }
    TRY(endpoint_choose(out, a, path, &s.rule, &ambient, err));
    TRY(choose_headers(out, &s, &ambient, err));
    s.recipe.region = out->region;
    s.recipe.ca_file = out->ca_file;
    out->origin = s.recipe.origin = either(s.recipe.origin, "the storage settings");
    out->credentials = credential_source_open(a, &s.recipe);
    return OK;
}

/* Works out a bucket's host, region and style of URL. Whatever becomes part of a host name or a
 * header is checked first. */

#define LOWER_NAME "abcdefghijklmnopqrstuvwxyz0123456789-"
#define ANY_NAME LOWER_NAME "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define R2_DOMAIN ".r2.cloudflarestorage.com"
#define GCS_HOST "storage.googleapis.com"
#define AWS_HOST "s3.amazonaws.com"

static bool consists_of(const char *text, const char *letters) {
    return *text && !text[strspn(text, letters)];
}

status endpoint_read(bucket_access *out, arena *a, const storage_rule *from, error *err) {
    const char *text = from->endpoint;
    const bool plain = strncasecmp(text, "http://", strlen("http://")) == 0;
    if (plain || strncasecmp(text, "https://", strlen("https://")) == 0) {
        out->tls = !plain;
        text = strstr(text, "//") + 2;
    }
    const size_t host_bytes = strcspn(text, "/");
    out->host = arena_strndup(a, text, host_bytes);
    char *path = arena_strdup(a, text + host_bytes);
    if (text_ends_with(path, "/"))
        path[strlen(path) - 1] = '\0';
    out->base_path = path;
    if (!consists_of(out->host, ANY_NAME ".:[]") || path[strspn(path, ANY_NAME "./~")] ||
        strstr(text, "//") || strstr(path, "/.."))
        return fail(err, INVALID,
                    "%s: the endpoint must be like https://host, http://host:9000 or "
                    "https://host/path, without a user, a bucket or a query",
                    from->source);
    return OK;
}

static status r2_host(bucket_access *out, arena *a, const storage_rule *rule, error *err) {
    const char *area = text_equal(rule->jurisdiction, "default") ? NULL : rule->jurisdiction;
    if (!consists_of(rule->account_id, ANY_NAME) || (area && !consists_of(area, ANY_NAME)))
        return fail(err, INVALID,
                    "%s: account_id and jurisdiction take only letters and digits, as in "
                    "<account_id>.<jurisdiction>" R2_DOMAIN,
                    rule->source);
    out->host =
        arena_printf(a, "%s%s%s" R2_DOMAIN, rule->account_id, area ? "." : "", area ? area : "");
    return OK;
}

/* Leaves the host NULL for AWS itself. */
static status choose_host(bucket_access *out, arena *a, const storage_rule *rule,
                          const storage_rule *ambient, error *err) {
    if (rule->endpoint)
        return endpoint_read(out, a, rule, err);
    if (rule->account_id)
        return r2_host(out, a, rule, err);
    /* Keys that were written down for Google are not for the endpoint of some other store. */
    if (ambient->endpoint && !(out->service == SERVICE_GCS && rule->source))
        return endpoint_read(out, a, ambient, err);
    if (out->service == SERVICE_R2)
        return fail(err, INVALID,
                    "r2:// needs an account; give account_id under `storage` in dredge.yaml, or "
                    "set AWS_ENDPOINT_URL to https://<account id>" R2_DOMAIN);
    out->host = out->service == SERVICE_GCS ? GCS_HOST : NULL;
    return OK;
}

static status choose_region(bucket_access *out, const storage_rule *rule,
                            const storage_rule *ambient, error *err) {
    const bool is_r2 = out->host && text_ends_with(out->host, R2_DOMAIN);
    const bool is_gcs = text_equal(out->host, GCS_HOST);
    if (is_r2 || is_gcs)
        out->service = is_r2 ? SERVICE_R2 : SERVICE_GCS;
    out->region = rule->region || is_r2 || is_gcs ? rule->region : ambient->region;
    if (!out->region)
        out->region = out->service == SERVICE_S3 ? "us-east-1" : "auto";
    if (!consists_of(out->region, ANY_NAME))
        return fail(err, INVALID, "%s: \"%.100s\" is not a region; give one like eu-west-1",
                    rule->region ? rule->source : "AWS_REGION or the profile", out->region);
    return OK;
}

static status choose_style(bucket_access *out, const storage_rule *rule, error *err) {
    const char *style = rule->url_style;
    if (!style)
        return OK;
    out->path_style = strcasecmp(style, "path") == 0;
    if (!out->path_style && strcasecmp(style, "vhost") != 0)
        return fail(err, INVALID, "%s: url_style must be path or vhost", rule->source);
    return OK;
}

bool bucket_same_endpoint(const bucket_access *one, const bucket_access *other) {
    return text_equal(one->host, other->host) && text_equal(one->base_path, other->base_path);
}

status endpoint_choose(bucket_access *out, arena *a, const char *path, const storage_rule *rule,
                       const storage_rule *ambient, error *err) {
    *out = (bucket_access){.base_path = "", .tls = true, .path_style = true};
    const char *place = bucket_path_split(&out->service, path);
    if (!place)
        return fail(err, UNSUPPORTED, "%s is not an s3://, r2:// or gs:// path", path);
    if (rule->use_ssl && parse_switch(&out->tls, rule->use_ssl, err) != OK)
        return fail_within(err, "%s: use_ssl", rule->source);
    const bool tls_asked = rule->use_ssl && out->tls;
    TRY(choose_host(out, a, rule, ambient, err));
    if (tls_asked && !out->tls)
        return fail(err, INVALID, "%s: use_ssl is on, but the endpoint starts with http://",
                    rule->source);
    const char *bucket = arena_strndup(a, place, strcspn(place, "/"));
    /* Consoles show such addresses, and through one every object would seem to be missing. */
    if (*out->base_path && text_equal(out->base_path + 1, bucket))
        return fail(err, INVALID, "%s: the endpoint ends in the bucket's name; leave that out",
                    rule->endpoint ? rule->source : ambient->source);
    TRY(choose_region(out, rule, ambient, err));
    if (!out->host || text_equal(out->host, AWS_HOST)) {
        out->host = arena_printf(a, "s3.%s.amazonaws.com%s", out->region,
                                 text_starts_with(out->region, "cn-") ? ".cn" : "");
        /* AWS's certificate covers no bucket with a dot in its name. */
        out->path_style = !consists_of(bucket, LOWER_NAME);
    }
    out->ca_file = rule->ca_file ? rule->ca_file : ambient->ca_file;
    if (out->tls && out->ca_file && access(out->ca_file, R_OK) != 0)
        return fail(err, INVALID, "cannot read the certificates in %s; check %s", out->ca_file,
                    rule->ca_file ? rule->source : "AWS_CA_BUNDLE");
    return choose_style(out, rule, err);
}
