/* AWS Signature Version 4, for S3. Nothing here touches the network or the clock. */
#ifndef DREDGE_STORE_S3_SIGN_H
#define DREDGE_STORE_S3_SIGN_H

#include "store/access.h"

typedef struct s3_field {
    const char *name, *value;
} s3_field;

typedef LIST(s3_field) s3_fields;

char *s3_encode_key(arena *a, const char *key); /* slashes stay */
char *s3_encode_query(arena *a, const s3_fields *query);

/* The path and query are encoded already, and must be sent exactly as they are signed. */
typedef struct s3_signing {
    const char *method, *host, *path, *query;
    const char *payload_hash, *region;
    int64_t time_us;
    credentials credentials;
} s3_signing;

/* Adds the host, the signature and what it needs to `headers`, whose names are in lower case. */
void s3_sign(s3_fields *headers, arena *a, const s3_signing *request);

#endif
