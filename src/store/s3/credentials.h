/* AWS's sources of credentials, and its endpoints. */
#ifndef DREDGE_STORE_S3_CREDENTIALS_H
#define DREDGE_STORE_S3_CREDENTIALS_H

#include "base/json.h"
#include "store/bucket/credentials.h"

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
