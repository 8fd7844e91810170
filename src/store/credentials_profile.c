/* Reads a profile from AWS's config and credentials files. */
#include "store/credentials.h"

#include "base/file.h"
#include "base/text.h"

#include <string.h>
#include <strings.h>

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
