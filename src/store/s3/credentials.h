/* What the files behind access.h share. No message here may quote a secret, a token, a command or
 * the reply that carries them. */
#ifndef DREDGE_STORE_S3_CREDENTIALS_H
#define DREDGE_STORE_S3_CREDENTIALS_H

#include "base/json.h"
#include "store/access.h"

typedef struct credential_grant {
    credentials keys;
    int64_t expires_us; /* 0 if not known to expire */
} credential_grant;

/* How to get credentials, now and whenever they expire. Each way uses a few of the fields. */
typedef struct credential_recipe credential_recipe;
struct credential_recipe {
    status (*fetch)(credential_grant *out, arena *a, const credential_recipe *recipe, error *err);
    const char *origin;
    credentials keys;
    const char *profile, *command;
    const char *role_arn, *token_file, *session_name;
    const char *region, *ca_file; /* of the bucket */
};

/* Borrows the recipe's strings, and ends with the arena. */
struct credential_source *credential_source_open(arena *a, const credential_recipe *recipe);

status credentials_as_given(credential_grant *out, arena *a, const credential_recipe *recipe,
                            error *err);
status credentials_from_process(credential_grant *out, arena *a, const credential_recipe *recipe,
                                error *err);
status credentials_from_web_identity(credential_grant *out, arena *a,
                                     const credential_recipe *recipe, error *err);
status credentials_from_container(credential_grant *out, arena *a, const credential_recipe *recipe,
                                  error *err);
status credentials_from_instance(credential_grant *out, arena *a, const credential_recipe *recipe,
                                 error *err);

/* Reads the object in which every AWS source answers, and releases it. It may be NULL. */
status credentials_from_json(credential_grant *out, arena *a, json_t *reply, error *err);

enum {
    MOST_CREDENTIAL_BYTES = 1 << 20 /* of a file or a reply */
};

const char *access_variable(arena *a, const char *name); /* trimmed; NULL if unset or blank */

/* A profile, merged from AWS's two files. What it does not set is NULL. */
typedef struct aws_profile {
    const char *name, *config_file, *credentials_file;
    bool found;
    credentials keys;
    const char *process, *role_arn, *token_file, *session_name, *sso;
    const char *region, *endpoint, *ca_file;
} aws_profile;

/* A missing file or profile is no error. */
status aws_profile_read(aws_profile *out, arena *a, const char *name, error *err);
/* Leaves `fetch` NULL if the profile has no credentials. */
status aws_profile_recipe(credential_recipe *out, arena *a, const aws_profile *profile, error *err);

/* Sets where the bucket is. `ambient` is what the environment and the profile say,
 * and yields to `rule`. */
status endpoint_choose(bucket_access *out, arena *a, const char *path, const storage_rule *rule,
                       const storage_rule *ambient, error *err);

#endif
