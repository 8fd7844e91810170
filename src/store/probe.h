/* Questions about a bucket that only a diagnosis asks. */
#ifndef DREDGE_STORE_PROBE_H
#define DREDGE_STORE_PROBE_H

#include "store/store.h"

typedef enum bucket_versioning {
    VERSIONING_UNKNOWN, /* the service would not say */
    VERSIONING_OFF,
    VERSIONING_ON,
} bucket_versioning;

/* Filled as far as the probe got, even if it fails. */
typedef struct bucket_probe {
    const char *endpoint, *region, *credentials_origin;
    const char *actual_region;         /* if the service named another, or NULL */
    bool answered;                     /* whether the next two are known */
    int64_t latency_us, clock_skew_us; /* the skew is the service's clock less ours */
    bucket_versioning versioning;
} bucket_probe;

/* Makes a few read-only requests for `folder`, which is not local, with few retries. */
status store_probe(bucket_probe *out, arena *a, store *s, const char *folder, error *err);

#endif
