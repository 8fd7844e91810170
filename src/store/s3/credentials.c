/* Reads AWS's credentials from this machine: its profiles, and the programs that they name. */
#include "store/s3/credentials.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/stop.h"
#include "base/text.h"
#include "os/process.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

static const char *member(arena *a, const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text && *text ? arena_strdup(a, text) : NULL;
}

status credentials_from_json(credential_grant *out, arena *a, json_t *reply, error *err) {
    const char *token = member(a, reply, "SessionToken"), *expiry = member(a, reply, "Expiration");
    *out = (credential_grant){.keys = {member(a, reply, "AccessKeyId"),
                                       member(a, reply, "SecretAccessKey"),
                                       token ? token : member(a, reply, "Token")}};
    json_decref(reply);
    if (!out->keys.key_id || !out->keys.secret)
        return fail(err, DENIED, "the answer has no AccessKeyId and SecretAccessKey");
    if (expiry && !time_parse(&out->expires_us, expiry))
        return fail(err, DENIED, "the answer's Expiration is not like 2026-01-31T12:00:00Z");
    return OK;
}

/* Runs a profile's credential_process. It shares our terminal, where it may ask for a code. */

#define LONGEST_WAIT_US (2 * MINUTE_US)

#define STOP_CHECK_US (100 * MILLISECOND_US)

static void receive_output(void *output, process_stream from, const char *data, size_t bytes) {
    (void)from;
    buffer_append(output, data, bytes);
}

static status run_command(buffer *output, const char *command, error *err) {
    SCRATCH(a);
    process_config config = {
        .kind = PROCESS_INTERACTIVE, .receive = receive_output, .context = output};
    const char *const words[] = {"/bin/sh", "-c", command};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        LIST_ADD(a, &config.arguments, words[i]);
    process *p;
    if (process_start(&p, a, &config, err) != OK)
        return fail(err, FAILED, "cannot start its credential_process");
    const int64_t deadline_us = clock_steady_us() + LONGEST_WAIT_US;
    while (output->bytes <= MOST_CREDENTIAL_BYTES && process_watch(p, STOP_CHECK_US)) {
        TRY(stop_check(err));
        if (clock_steady_us() >= deadline_us)
            return fail(err, DENIED, "its credential_process did not finish in two minutes");
    }
    const process_exit ended = process_end(p);
    if (output->bytes > MOST_CREDENTIAL_BYTES)
        return fail(err, DENIED, "its credential_process prints more than 1 MiB");
    if (ended.code || ended.signal)
        return fail(err, DENIED, "its credential_process ended with %s %d; try it by hand",
                    ended.code ? "exit code" : "signal", ended.code + ended.signal);
    return OK;
}

status credentials_from_process(credential_grant *out, arena *a, const credential_recipe *recipe,
                                error *err) {
    buffer output = {.arena = a};
    TRY(run_command(&output, recipe->command, err));
    if (credentials_from_json(out, a, json_loads(buffer_text(&output), 0, NULL), err) != OK)
        return fail_within(err, "its credential_process must print JSON");
    return OK;
}

/* Reads a profile from AWS's config and credentials files. */

static void set_key(aws_profile *p, const char *key, const char *value) {
    const struct {
        const char *key, **field;
    } keys[] = {
        {"aws_access_key_id", &p->keys.key_id},
        {"aws_secret_access_key", &p->keys.secret},
        {"aws_session_token", &p->keys.session_token},
        {"credential_process", &p->process},
        {"role_arn", &p->role_arn},
        {"web_identity_token_file", &p->token_file},
        {"role_session_name", &p->session_name},
        {"sso_session", &p->sso},
        {"sso_start_url", &p->sso},
        {"region", &p->region},
        {"endpoint_url", &p->endpoint},
        {"ca_bundle", &p->ca_file},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (*value && strcasecmp(key, keys[i].key) == 0)
            *keys[i].field = value;
}

/* The config file writes [profile name], but for [default]. */
static bool opens_profile(arena *a, const char *header, const char *name, bool in_config) {
    const char *title = text_trim(a, arena_strndup(a, header + 1, strcspn(header + 1, "]")));
    if (in_config && text_starts_with(title, "profile "))
        return text_equal(text_trim(a, title + strlen("profile ")), name);
    return text_equal(title, name) && (!in_config || text_equal(name, "default"));
}

static void read_lines(aws_profile *p, arena *a, char *text, bool in_config) {
    bool inside = false;
    size_t block_indent = SIZE_MAX; /* of a key without a value, whose block is not for us */
    for (char *rest = NULL, *line; (line = strtok_r(text, "\r\n", &rest)); text = NULL) {
        const size_t indent = strspn(line, " \t");
        char *equals = strchr(line, '=');
        if (line[indent] == '[') {
            inside = opens_profile(a, line + indent, p->name, in_config);
            p->found |= inside;
            block_indent = SIZE_MAX;
        } else if (inside && equals && !strchr("#;", line[indent]) && indent <= block_indent) {
            *equals = '\0';
            const char *value = text_trim(a, equals + 1);
            block_indent = *value ? SIZE_MAX : indent;
            set_key(p, text_trim(a, line), value);
        }
    }
}

/* A file that this user may not read is someone else's, as under a container's borrowed HOME. */
static status read_file(aws_profile *p, arena *a, const char *path, bool in_config, error *err) {
    char *text;
    const status result = file_read_text(&text, a, path, MOST_CREDENTIAL_BYTES, err);
    if (result == OK)
        read_lines(p, a, text, in_config);
    return result == NOT_FOUND || result == DENIED ? OK : result;
}

static const char *locate(arena *a, const char *variable, const char *usual) {
    const char *path = access_variable(a, variable);
    return file_expand_home(a, path ? path : usual);
}

status aws_profile_read(aws_profile *out, arena *a, const char *name, error *err) {
    *out = (aws_profile){.name = name,
                         .config_file = locate(a, "AWS_CONFIG_FILE", "~/.aws/config"),
                         .credentials_file =
                             locate(a, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")};
    TRY(read_file(out, a, out->config_file, true, err));
    return read_file(out, a, out->credentials_file, false, err);
}

/* Reads the files anew, as tools that hand out short-lived keys write them there. */
static status fetch_keys(credential_grant *out, arena *a, const credential_recipe *recipe,
                         error *err) {
    aws_profile profile;
    TRY(aws_profile_read(&profile, a, recipe->profile, err));
    if (!profile.keys.key_id || !profile.keys.secret)
        return fail(err, DENIED, "it needs both aws_access_key_id and aws_secret_access_key");
    *out = (credential_grant){.keys = profile.keys};
    return OK;
}

status aws_profile_recipe(credential_recipe *out, arena *a, const aws_profile *profile,
                          error *err) {
    *out = (credential_recipe){.origin = arena_printf(a, "the profile \"%.100s\"", profile->name),
                               .profile = profile->name,
                               .command = profile->process,
                               .role_arn = profile->role_arn,
                               .token_file = profile->token_file,
                               .session_name = profile->session_name};
    const bool has_keys = profile->keys.key_id || profile->keys.secret;
    if (profile->role_arn && profile->token_file)
        out->fetch = credentials_from_web_identity;
    else if (profile->role_arn || (profile->sso && !has_keys && !profile->process))
        return fail(err, DENIED,
                    "%s uses %s, which dredge leaves to the AWS CLI; use a profile with "
                    "`credential_process = aws configure export-credentials --profile %.100s`",
                    out->origin, profile->role_arn ? "role_arn" : "single sign-on", profile->name);
    else if (has_keys)
        out->fetch = fetch_keys;
    else if (profile->process)
        out->fetch = credentials_from_process;
    return OK;
}
