/* Where a bucket is, and who we are to it. */
#ifndef DREDGE_STORE_ACCESS_H
#define DREDGE_STORE_ACCESS_H

#include "base/arena.h"

/* The settings for the paths that start with a prefix. Any field but that may be NULL. */
typedef struct storage_rule {
    const char *prefix;
    const char *source; /* where it was written, for messages */
    const char *key_id, *secret, *session_token;
    const char *profile;
    const char *role; /* "container", "instance" or "managed"; never tried unless asked for */
    const char *region, *endpoint, *url_style, *use_ssl, *ca_file;
    const char *account_id, *jurisdiction;
    const char *kms_key_id, *requester_pays;
    /* Azure's */
    const char *account, *connection_string, *account_key, *sas_token, *access_token;
    const char *tenant_id, *client_id, *client_secret, *token_file;
    const char *problem; /* why it cannot be used, which is an error only for a path that it fits */
} storage_rule;

typedef LIST(storage_rule) storage_rules;

typedef struct storage_settings {
    storage_rules rules; /* the longest prefix wins */
    /* Its keys count only if nothing else gives any. NOT_FOUND if it has none for the path. */
    status (*find_secret)(storage_rule *out, arena *a, const char *path, error *err);
} storage_settings;

typedef enum bucket_service {
    SERVICE_S3, /* and whatever else speaks its protocol */
    SERVICE_R2,
    SERVICE_GCS,
    SERVICE_AZURE,
} bucket_service;

/* Azure's credentials have the account in `key_id`, and one of these. */
typedef enum azure_proof {
    PROOF_KEY,   /* in `secret` */
    PROOF_SAS,   /* in `session_token` */
    PROOF_TOKEN, /* likewise */
} azure_proof;

typedef struct bucket_access {
    bucket_service service;
    const char *host;      /* of the service, with its port if it has one, and without the bucket */
    const char *base_path; /* of the endpoint: "", or like "/storage/s3" */
    const char *region;    /* NULL for Azure, which has the next two instead */
    const char *account;
    azure_proof proof;
    bool tls, path_style, requester_pays;
    const char *kms_key_id; /* that encrypts new objects, or NULL */
    const char *ca_file;    /* or NULL */
    const char *origin;     /* of the credentials, in words: "the AWS_* variables" */
    struct credential_source *credentials;
} bucket_access;

/* What follows the scheme, or NULL if the path is in no bucket. */
const char *bucket_path_split(bucket_service *service, const char *path);
/* With s3:// in place of Hadoop's s3a:// or s3n://, and az:// for all of Azure's forms, so that
 * paths can be compared as text; but see store_respell. Any other path, and NULL, is returned as it
 * is. */
const char *bucket_path_normalize(arena *a, const char *path);
bool bucket_path_is_azure(const char *path);
/* The end that all spellings of a path share. */
const char *bucket_path_tail(const char *path);
/* The path in each scheme that means the same, the normalized one first. */
text_list bucket_path_spellings(arena *a, const char *path);
/* Paths for which this gives the same rule (or NULL), in the same bucket, can share an access. */
const storage_rule *storage_rule_for(const storage_settings *settings, const char *path);
/* For a path in a bucket. It ends with the arena. It makes no request. DENIED
 * if there are no credentials, and UNSUPPORTED if only DuckDB can use them; neither this nor
 * bucket_credentials is ever NOT_FOUND. */
status bucket_access_open(bucket_access *out, arena *a, const storage_settings *settings,
                          const char *path, error *err);

bool bucket_same_endpoint(const bucket_access *one, const bucket_access *other);

typedef struct credentials {
    const char *key_id, *secret, *session_token; /* the last may be NULL */
} credentials;

/* Copies the current credentials into `a`, renewing them first if they expire soon or the service
 * has `rejected` them as expired. Thread-safe. */
status bucket_credentials(credentials *out, arena *a, const bucket_access *access, bool rejected,
                          error *err);

#endif
