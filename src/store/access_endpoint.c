/* Works out a bucket's host, region and style of URL. Whatever becomes part of a host name or a
 * header is checked first. */
#include "store/credentials.h"

#include "base/text.h"
#include "base/units.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#define LOWER_NAME "abcdefghijklmnopqrstuvwxyz0123456789-"
#define ANY_NAME LOWER_NAME "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define R2_DOMAIN ".r2.cloudflarestorage.com"
#define GCS_HOST "storage.googleapis.com"
#define AWS_HOST "s3.amazonaws.com"

static bool consists_of(const char *text, const char *letters) {
    return *text && !text[strspn(text, letters)];
}

static status read_endpoint(bucket_access *out, arena *a, const storage_rule *from, error *err) {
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
        return read_endpoint(out, a, rule, err);
    if (rule->account_id)
        return r2_host(out, a, rule, err);
    /* Keys that were written down for Google are not for the endpoint of some other store. */
    if (ambient->endpoint && !(out->service == SERVICE_GCS && rule->source))
        return read_endpoint(out, a, ambient, err);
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
