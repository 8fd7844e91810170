/* What the files of the bucket driver share. */
#ifndef DREDGE_STORE_S3_S3_H
#define DREDGE_STORE_S3_S3_H

#include "store/driver.h"
#include "store/s3/sign.h"
#include "store/s3/xml.h"

#include <pthread.h>
#include <stdatomic.h>

#define MEBIBYTE (INT64_C(1) << 20)

/* A bucket as one set of credentials sees it. It lasts as long as the driver. */
typedef struct s3_bucket {
    const char *root; /* "s3://name/", as it was spelled */
    const char *name;
    const storage_rule *rule;
    bucket_access access;
    const char *_Atomic region; /* the configured one, until the service names another */
    atomic_bool lacks_batch_delete, versioning_asked, versioned;
} s3_bucket;

typedef struct s3_driver {
    store_driver base;
    scratch *scratch;
    storage_settings settings;
    _Atomic int64_t requests, downloaded_bytes, uploaded_bytes;
    atomic_int retry_debt; /* retries that no success has made up for */
    atomic_int runs;       /* calls of s3_run under way */
    pthread_mutex_t mutex; /* guards the rest */
    arena memory;
    LIST(s3_bucket *) buckets;
    LIST(void *) idle_multis; /* libcurl's, each with its open connections */
} s3_driver;

typedef struct s3_place {
    const char *path;
    const char *key; /* the end of `path` */
    s3_bucket *bucket;
} s3_place;

status s3_locate(s3_place *out, s3_driver *self, const char *path, error *err);
uint64_t s3_identity(const char *path);

typedef struct s3_reply {
    error failure;    /* its code is OK after a success */
    long http_status; /* 0 if no whole reply came */
    const char *code; /* S3's name for the error, or NULL */
    bool transient;   /* another try might work */
    const xml_node *document;
    const char *etag, *region;
    bool delete_marker;
    int64_t object_bytes; /* of the whole object, also for a range; -1 if not given */
    int64_t modified_us, date_us, latency_us; /* the first two are 0 if not given */
} s3_reply;

typedef struct s3_request {
    arena arena;
    const char *method;
    const char *verb; /* for "cannot <verb> <path>" */
    s3_place place;
    bool of_bucket;       /* the key is only for messages */
    bool pays_for_source; /* of a copy, whose bucket charges the requester */
    s3_fields query, headers;
    const char *body;
    /* The part of a local file that a PUT sends or a GET fills. */
    const char *file;
    int64_t file_offset, file_bytes;
    const char *expected_root; /* the element that a success must bring, or NULL */
    void *subject;             /* the caller's, as is the next */
    size_t index;
    s3_reply reply;
} s3_request;

void s3_add_query(s3_request *r, const char *name, const char *value);
void s3_add_header(s3_request *r, const char *name, const char *value);

/* A stream of requests. Both functions run on the caller's thread. */
typedef struct s3_work {
    void *context;
    /* Fills a zeroed request, or returns false if there is none until more are done. */
    bool (*next)(s3_request *r, void *context);
    /* Gets each request after its last try. An error abandons the others. */
    status (*done)(void *context, s3_request *r, error *err);
    bool few_retries;
    bool undoes; /* tidies up after a failure, so a request to stop only cuts its retries */
} s3_work;

status s3_run(s3_driver *self, const s3_work *work, error *err);
/* Runs one request and leaves the reply in it. The caller frees its arena. */
status s3_call(s3_request *r, s3_driver *self, bool few_retries, error *err);
void s3_close_connections(s3_driver *self);

/* One try of a request, on a libcurl handle. */
typedef struct s3_transfer {
    s3_request request;
    void *easy; /* NULL between tries */
    struct curl_slist *header_lines;
    const char *signed_region;
    int fd, file_errno;
    int64_t moved_bytes; /* of the file or body */
    buffer received;
    char curl_message[256];
} s3_transfer;

status s3_transfer_begin(s3_transfer *t, bool renew_credentials, error *err);
/* Fills the reply from libcurl's result, and counts the traffic. */
void s3_transfer_judge(s3_transfer *t, s3_driver *self, int curl_result);
void s3_transfer_end(s3_transfer *t);
const char *s3_host(arena *a, const s3_bucket *bucket, const char *region);

/* Sets `failure` and `transient` from a refusal's `code` and `http_status`. */
void s3_explain(s3_reply *reply, const char *verb, const s3_place *place, const char *message);
bool s3_is_lock(const char *code);
bool s3_is_expiry(const char *code);
status s3_outcome(const s3_request *r, error *err);

/* The driver's functions. */
status s3_stat(store_object *out, store_driver *d, const char *path, error *err);
status s3_fetch(store_driver *d, arena *a, store_file *files, size_t count, error *err);
status s3_list(store_driver *d, const char *folder, store_visitor visit, void *context, error *err);
status s3_publish(store_driver *d, const store_file *files, size_t count, error *err);
status s3_copy(store_driver *d, const store_pair *pairs, size_t count, error *err);
status s3_remove(store_driver *d, arena *a, store_removal *items, size_t count, error *err);
status s3_probe(bucket_probe *out, arena *a, store_driver *d, const char *folder, error *err);
bool s3_keeps_versions(store_driver *d, const char *path);

#endif
