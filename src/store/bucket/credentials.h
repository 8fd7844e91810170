/* What the files behind access.h share. No message here may quote a secret, a token, a command or
 * the reply that carries them. */
#ifndef DREDGE_STORE_BUCKET_CREDENTIALS_H
#define DREDGE_STORE_BUCKET_CREDENTIALS_H

#include "base/buffer.h"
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
    const char *tenant_id, *client_id, *authority;
    const char *region, *ca_file; /* of the bucket */
};

/* Borrows the recipe's strings, and ends with the arena. */
struct credential_source *credential_source_open(arena *a, const credential_recipe *recipe);

status credentials_as_given(credential_grant *out, arena *a, const credential_recipe *recipe,
                            error *err);

enum {
    MOST_CREDENTIAL_BYTES = 1 << 20 /* of a file or a reply */
};

const char *access_variable(arena *a, const char *name); /* trimmed; NULL if unset or blank */

/* Sets `host` and `base_path` from the rule's endpoint, and `tls` if that has a scheme. */
status endpoint_read(bucket_access *out, arena *a, const storage_rule *from, error *err);
bool endpoint_is_loopback(arena *a, const char *host);

/* A request to a service that gives out credentials. */
typedef struct credential_question {
    const char *service; /* for messages, as a URL may hold a secret */
    const char *method, *url;
    const char *header, *body, *ca_file; /* or NULL */
    bool direct;                         /* of this machine, so never through a proxy */
} credential_question;

/* DENIED leaves the refusal in `reply`. */
status credential_ask(buffer *reply, const credential_question *q, error *err);
status credential_read_token(const char **token, arena *a, const char *path, error *err);
void credential_add_field(buffer *form, const char *name, const char *value);

#endif
