/* Endpoints and credentials. Every service is a mock on the loopback address. */
#include "checks.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/scratch.h"
#include "sql/duckdb/secrets.h"
#include "store/access.h"

#include <arpa/inet.h>
#include <microhttpd.h>
#include <stdlib.h>

#define JSON_KEYS "\"AccessKeyId\": \"role\", \"SecretAccessKey\": \"hunter2\", \"Token\": \"t\""

static const storage_settings no_rules;

/* Gives the test a home of its own and no variables. */
static void start_afresh(arena *a) {
    scratch *folder;
    error err;
    assert_ok(scratch_open(&folder, a, &err), err);
    clearenv();
    setenv("PATH", "/usr/bin:/bin", true);
    setenv("HOME", scratch_folder(folder), true);
    setenv("AWS_EC2_METADATA_DISABLED", "true", true);
}

static const char *set_file(arena *a, const char *variable, const char *text) {
    const char *path = arena_printf(a, "%s%s", getenv("HOME"), variable);
    write_text_file(path, text);
    setenv(variable, path, true);
    return path;
}

static storage_settings with_rule(storage_rule *rule) {
    rule->source = "f:1";
    return (storage_settings){.rules = {rule, 1, 1}};
}

/* "key secret token url-style://host region", or the error. */
static const char *outcome(arena *a, storage_settings storage, const char *path) {
    bucket_access access;
    credentials keys;
    error err;
    if (bucket_access_open(&access, a, &storage, path, &err) != OK ||
        bucket_credentials(&keys, a, &access, false, &err) != OK) {
        assert_int_not_equal(err.code, NOT_FOUND);
        assert_null(strstr(err.message, "hunter2"));
        return arena_strdup(a, err.message);
    }
    return arena_printf(a, "%s %s %s %s+%s://%s %s", keys.key_id, keys.secret,
                        keys.session_token ? keys.session_token : "-",
                        access.path_style ? "path" : "vhost", access.tls ? "https" : "http",
                        access.host, access.region);
}

static void expect(arena *a, storage_settings storage, const char *path, const char *part) {
    const char *found = outcome(a, storage, path);
    assert_contains(found, part);
}

static void each_service_has_its_endpoint(void **state) {
    arena *a = *state;
    start_afresh(a);
    setenv("AWS_ACCESS_KEY_ID", "k", true);
    setenv("AWS_SECRET_ACCESS_KEY", "s", true);
    setenv("AWS_DEFAULT_REGION", "eu-west-1", true);
    expect(a, no_rules, "s3://b/x.y", "k s - vhost+https://s3.eu-west-1.amazonaws.com eu-west-1");
    expect(a, no_rules, "s3://b.c/x", "path+https://s3.eu-west-1");
    expect(a, no_rules, "gcs://b/", "path+https://storage.googleapis.com auto");
    expect(a, no_rules, "r2://b/", "give account_id");
    setenv("AWS_ENDPOINT_URL", "http://localhost:9000/", true);
    expect(a, no_rules, "s3://b/", "path+http://localhost:9000 eu-west-1");
    expect(a, with_rule(&(storage_rule){"r2://", .account_id = "abc", .jurisdiction = "eu"}),
           "r2://b/", "path+https://abc.eu.r2.cloudflarestorage.com auto");
    expect(a, with_rule(&(storage_rule){"gs://b", .key_id = "g", .secret = "h"}), "gcs://b/",
           "g h - path+https://storage.googleapis.com");
    expect(a, with_rule(&(storage_rule){"s3://", .region = "a/b"}), "s3://b/", "not a region");
    setenv("AWS_ENDPOINT_URL_S3", "https://me:hunter2@localhost", true);
    expect(a, no_rules, "s3://b/", "the endpoint must be like");
}

static void the_longest_prefix_of_the_same_bucket_wins(void **state) {
    (void)state;
    storage_rule rules[] = {{.prefix = "s3://b/x/"}, {.prefix = "s3://b"}, {.prefix = "s3://"}};
    const storage_settings storage = {.rules = {rules, 3, 3}};
    assert_ptr_equal(storage_rule_for(&storage, "s3://b/x/y"), &rules[0]);
    assert_ptr_equal(storage_rule_for(&storage, "s3://b/xy"), &rules[1]);
    assert_ptr_equal(storage_rule_for(&storage, "s3://bb/x/"), &rules[2]);
    assert_null(storage_rule_for(&storage, "r2://b/x/"));
}

static void sources_are_tried_in_order(void **state) {
    arena *a = *state;
    start_afresh(a);
    expect(a, no_rules, "s3://b/", "no credentials for s3://b/; dredge looked in");
    set_file(a, "AWS_CONFIG_FILE",
             "\xEF\xBB\xBF[default]\r\nregion = eu-north-1\r\ns3 =\r\n  region = no\r\n"
             "[profile fails]\ncredential_process = echo hunter2; exit 7\n"
             "[profile chatty]\ncredential_process = echo hunter2\n"
             "[profile assumes]\nrole_arn = r\nsource_profile = default\n");
    set_file(
        a, "AWS_SHARED_CREDENTIALS_FILE",
        "[default]\n# aws_session_token = no\naws_access_key_id=p\naws_secret_access_key=q=\n");
    expect(a, no_rules, "s3://b/", "p q= - vhost+https://s3.eu-north-1");
    const char *const refusals[][2] = {{"fails", "exit code 7"},
                                       {"chatty", "must print JSON"},
                                       {"assumes", "export-credentials"},
                                       {"missing", "is in neither"}};
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        setenv("AWS_PROFILE", refusals[i][0], true);
        expect(a, no_rules, "s3://b/", refusals[i][1]);
    }
    setenv("AWS_SECRET_ACCESS_KEY", "hunter2", true);
    expect(a, no_rules, "s3://b/", "secret but no key id");
    setenv("AWS_ACCESS_KEY_ID", "k", true);
    setenv("AWS_SESSION_TOKEN", "t", true);
    expect(a, no_rules, "s3://b/", "k hunter2 t ");
    expect(a, with_rule(&(storage_rule){"s3://b", .profile = "default"}), "s3://b/", "p q= - ");
}

static const char *key_id(arena *a, const bucket_access *access, bool rejected) {
    credentials keys;
    error err;
    assert_ok(bucket_credentials(&keys, a, access, rejected, &err), err);
    return keys.key_id;
}

static void set_answer(arena *a, const char *id, int64_t lifetime_us) {
    set_file(
        a, "ANSWER",
        arena_printf(a, "{\"AccessKeyId\":\"%s\",\"SecretAccessKey\":\"s\",\"Expiration\":\"%s\"}",
                     id, time_format_sql(a, clock_now_us() + lifetime_us)));
}

static void credentials_are_renewed_when_due_or_rejected(void **state) {
    arena *a = *state;
    start_afresh(a);
    set_file(a, "AWS_CONFIG_FILE", "[default]\ncredential_process = cat \"$ANSWER\"\n");
    bucket_access access;
    error err;
    assert_ok(bucket_access_open(&access, a, &no_rules, "s3://b/", &err), err);
    set_answer(a, "brief", 200 * MILLISECOND_US);
    assert_string_equal(key_id(a, &access, false), "brief");
    set_answer(a, "lasting", HOUR_US);
    for (int i = 0; i < 500 && strcmp(key_id(a, &access, false), "brief") == 0; i++)
        clock_sleep_us(20 * MILLISECOND_US);
    set_answer(a, "third", HOUR_US);
    assert_string_equal(key_id(a, &access, false), "lasting");
    assert_string_equal(key_id(a, &access, true), "third");
}

static bool has_header(struct MHD_Connection *c, const char *name, const char *value) {
    const char *found = MHD_lookup_connection_value(c, MHD_HEADER_KIND, name);
    return found && strcmp(found, value) == 0;
}

/* NULL for a refusal. */
static const char *mock_reply(struct MHD_Connection *c, const char *line, const char *body) {
    const bool in_session = has_header(c, "X-aws-ec2-metadata-token", "session");
    if (strcmp(line, "POST /sts") == 0 && strstr(body, "RoleArn=arn%3Ar&") &&
        strstr(body, "WebIdentityToken=a%2Bb"))
        return "<R><Credentials>\n<AccessKeyId>web</AccessKeyId><SessionToken>t</SessionToken>"
               "<SecretAccessKey>s&amp;</SecretAccessKey></Credentials></R>";
    if (strcmp(line, "PUT /latest/api/token") == 0)
        return "session";
    if (strcmp(line, "GET /latest/meta-data/iam/security-credentials/") == 0 && in_session)
        return "r\n";
    if ((strcmp(line, "GET /latest/meta-data/iam/security-credentials/r") == 0 && in_session) ||
        (strcmp(line, "GET /task") == 0 && has_header(c, "Authorization", "pass")))
        return "{" JSON_KEYS ", \"Expiration\": \"2999-01-01T00:00:00Z\"}";
    return NULL;
}

static enum MHD_Result serve(void *context, struct MHD_Connection *c, const char *url,
                             const char *method, const char *version, const char *data,
                             size_t *bytes, void **request) {
    (void)version;
    buffer *body = context;
    if (!*request || *bytes) {
        *request = body;
        buffer_append(body, *bytes ? data : "", *bytes);
        *bytes = 0;
        return MHD_YES;
    }
    const char *reply =
        mock_reply(c, arena_printf(body->arena, "%s %s", method, url), buffer_text(body));
    buffer_clear(body);
    const char *text = reply ? reply : "<E><Code>Refused</Code><Message>hunter2</Message></E>";
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_PERSISTENT);
    const enum MHD_Result result =
        MHD_queue_response(c, reply ? MHD_HTTP_OK : MHD_HTTP_FORBIDDEN, response);
    MHD_destroy_response(response);
    return result;
}

static void stop_mock(void *server) {
    MHD_stop_daemon(server);
}

static void free_arena(void *memory) {
    arena_free(memory);
}

static const char *start_mock(arena *a) {
    buffer *body = NEW(a, buffer);
    body->arena = NEW(a, arena);
    arena_defer(a, free_arena, body->arena);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct MHD_Daemon *server =
        MHD_start_daemon(MHD_USE_INTERNAL_POLLING_THREAD, 0, NULL, NULL, serve, body,
                         MHD_OPTION_SOCK_ADDR, &address, MHD_OPTION_END);
    assert_non_null(server);
    arena_defer(a, stop_mock, server);
    return arena_printf(a, "http://127.0.0.1:%d",
                        MHD_get_daemon_info(server, MHD_DAEMON_INFO_BIND_PORT)->port);
}

static void roles_are_used_only_when_asked_for(void **state) {
    arena *a = *state;
    start_afresh(a);
    const char *mock = start_mock(a);
    setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", mock, true);
    setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", arena_printf(a, "%s/task", mock), true);
    setenv("AWS_ENDPOINT_URL_STS", arena_printf(a, "%s/sts", mock), true);
    storage_rule instance = {"s3://", .role = "instance"};
    expect(a, with_rule(&instance), "s3://b/", "AWS_EC2_METADATA_DISABLED forbids");
    unsetenv("AWS_EC2_METADATA_DISABLED");
    expect(a, no_rules, "s3://b/", "no credentials");
    expect(a, with_rule(&instance), "s3://b/", "role hunter2 t ");
    setenv("DREDGE_AWS_ROLE", "container", true);
    expect(a, no_rules, "s3://b/", "HTTP 403");
    set_file(a, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "pass\n");
    expect(a, no_rules, "s3://b/", "role hunter2 t ");

    setenv("AWS_ROLE_ARN", "arn:r", true);
    set_file(a, "AWS_WEB_IDENTITY_TOKEN_FILE", "hunter2");
    expect(a, no_rules, "s3://b/", "STS answers Refused");
    const char *token = set_file(a, "AWS_WEB_IDENTITY_TOKEN_FILE", "a+b\n");
    expect(a, no_rules, "s3://b/", "web s& t ");
    remove(token);
    expect(a, no_rules, "s3://b/", "cannot read");
}

static void a_duckdb_secret_may_hold_semicolons(void **state) {
    const sql_secret secret = {.fields = "name=n;key_id=k;region=;secret=s;1=x;;use_ssl=false"};
    assert_string_equal(sql_secret_value(*state, &secret, "key_id"), "k");
    assert_string_equal(sql_secret_value(*state, &secret, "secret"), "s;1=x;");
    assert_string_equal(sql_secret_value(*state, &secret, "use_ssl"), "false");
    assert_null(sql_secret_value(*state, &secret, "region"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(each_service_has_its_endpoint),
        TEST(the_longest_prefix_of_the_same_bucket_wins),
        TEST(sources_are_tried_in_order),
        TEST(credentials_are_renewed_when_due_or_rejected),
        TEST(a_duckdb_secret_may_hold_semicolons),
        TEST(roles_are_used_only_when_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
