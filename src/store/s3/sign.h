/* AWS Signature Version 4, for S3. Nothing here touches the network or the clock. */
#ifndef DREDGE_STORE_S3_SIGN_H
#define DREDGE_STORE_S3_SIGN_H

#include "store/bucket/bucket.h"

/* The path and query are encoded already, and must be sent exactly as they are signed. */
typedef struct s3_signing {
    const char *method, *host, *path, *query;
    const char *payload_hash, *region;
    int64_t time_us;
    credentials credentials;
} s3_signing;

/* Adds the host, the signature and what it needs to `headers`, whose names are in lower case. */
void s3_sign(bucket_fields *headers, arena *a, const s3_signing *request);

#endif
