/* What the drivers of object stores share: requests over HTTP, their retries, and all that reads
 * the same in S3's protocol and in Azure's. A container is a bucket here. */
#ifndef DREDGE_STORE_BUCKET_BUCKET_H
#define DREDGE_STORE_BUCKET_BUCKET_H

#include "store/bucket/xml.h"
#include "store/driver.h"

#include <pthread.h>
#include <stdatomic.h>

#define MEBIBYTE (INT64_C(1) << 20)

typedef struct bucket_field {
    const char *name, *value;
} bucket_field;

typedef LIST(bucket_field) bucket_fields;

int bucket_compare_fields(const void *left, const void *right); /* by name */
char *bucket_encode_key(arena *a, const char *key);             /* slashes stay */
char *bucket_encode_query(arena *a, const bucket_fields *query);

typedef struct bucket_protocol bucket_protocol;

/* A bucket as one set of credentials sees it. It lasts as long as the driver. */
typedef struct bucket_handle {
    const char *root; /* "s3://name/", as it was spelled */
    const char *name;
    const bucket_protocol *protocol;
    const storage_rule *rule;
    bucket_access access;
    error *unsupported;         /* why there is no access, if only DuckDB can use its credentials */
    const char *_Atomic region; /* the configured one, until the service names another */
    atomic_bool lacks_batch_delete, versioning_asked, versioned;
} bucket_handle;

typedef struct bucket_driver {
    store_driver base;
    const bucket_protocol *protocol;
    scratch *scratch;
    storage_settings settings;
    _Atomic int64_t requests, downloaded_bytes, uploaded_bytes;
    atomic_int retry_debt; /* retries that no success has made up for */
    atomic_int runs;       /* calls of bucket_run under way */
    pthread_mutex_t mutex; /* guards the rest */
    arena memory;
    LIST(bucket_handle *) buckets;
    LIST(void *) idle_multis; /* libcurl's, each with its open connections */
} bucket_driver;

typedef struct bucket_place {
    const char *path;
    const char *key; /* the end of `path` */
    bucket_handle *bucket;
} bucket_place;

status bucket_locate(bucket_place *out, bucket_driver *self, const char *path, error *err);

typedef struct bucket_reply {
    error failure;    /* its code is OK after a success */
    long http_status; /* 0 if no whole reply came */
    const char *code; /* the service's name for the error, or NULL */
    bool transient;   /* another try might work */
    const xml_node *document;
    const char *text; /* of the body, unless that went to a file */
    const char *etag, *region, *copy_status, *copy_id;
    bool delete_marker;
    int64_t object_bytes; /* of the whole object, also for a range; -1 if not given */
    int64_t modified_us, date_us, latency_us; /* the first two are 0 if not given */
} bucket_reply;

typedef struct bucket_request {
    arena arena;
    const char *method;
    const char *verb; /* for "cannot <verb> <path>" */
    bucket_place place;
    bool of_bucket;       /* the key is only for messages */
    bool pays_for_source; /* of a copy, whose bucket charges the requester */
    bucket_fields query, headers;
    const char *body;
    /* The part of a local file that a PUT sends or a GET fills. */
    const char *file;
    int64_t file_offset, file_bytes;
    const char *expected_root; /* the element that a success must bring, or NULL */
    void *subject;             /* the caller's, as is the next */
    size_t index;
    bucket_reply reply;
} bucket_request;

void bucket_add_query(bucket_request *r, const char *name, const char *value);
void bucket_add_header(bucket_request *r, const char *name, const char *value);

/* A stream of requests. Both functions run on the caller's thread. */
typedef struct bucket_work {
    void *context;
    /* Fills a zeroed request, or returns false if there is none until more are done. */
    bool (*next)(bucket_request *r, void *context);
    /* Gets each request after its last try. An error abandons the others. */
    status (*done)(void *context, bucket_request *r, error *err);
    bool few_retries;
    bool undoes; /* tidies up after a failure, so a request to stop only cuts its retries */
} bucket_work;

status bucket_run(bucket_driver *self, const bucket_work *work, error *err);
/* Runs one request and leaves the reply in it. The caller frees its arena. */
status bucket_call(bucket_request *r, bucket_driver *self, bool few_retries, error *err);
void bucket_close_connections(bucket_driver *self);

/* One try of a request, on a libcurl handle. */
typedef struct bucket_transfer {
    bucket_request request;
    void *easy; /* NULL between tries */
    struct curl_slist *header_lines;
    const char *host, *target; /* of the URL; the target may hold a secret */
    const char *signed_region;
    int fd, file_errno;
    int64_t moved_bytes; /* of the file or body */
    buffer received;
    char curl_message[256];
} bucket_transfer;

status bucket_transfer_begin(bucket_transfer *t, bool renew_credentials, error *err);
/* Fills the reply from libcurl's result, and counts the traffic. */
void bucket_transfer_judge(bucket_transfer *t, bucket_driver *self, int curl_result);
void bucket_transfer_end(bucket_transfer *t);
int64_t bucket_payload_bytes(const bucket_request *r);
bool bucket_has_payload(const bucket_request *r);
int64_t bucket_parse_time_us(const char *text); /* as HTTP spells it; 0 if malformed */

/* Sets `failure` and `transient` from a refusal's `code` and `http_status`. */
void bucket_explain(bucket_reply *reply, const char *verb, const bucket_place *place,
                    const char *message);
bool bucket_is_lock(const char *code);
bool bucket_is_expiry(const char *code);
status bucket_outcome(const bucket_request *r, error *err);

/* An object to delete. It is `settled` once its item has an outcome. */
typedef struct bucket_target {
    bucket_place place;
    store_removal *item;
    arena *messages;
    bool settled;
} bucket_target;

int bucket_compare_targets(const void *left, const void *right);
void bucket_settle(bucket_target *t, const bucket_reply *reply);

/* What differs between the services. */
struct bucket_protocol {
    const char *name;       /* for messages */
    const char *ca_setting; /* where a private authority is named */
    /* Finds the bucket's name, which need not end in a NUL, and the key. */
    status (*split)(const char **name, size_t *name_bytes, const char **key, const char *path,
                    error *err);
    uint64_t (*identity)(const char *path);
    /* Sets the host and the target, and adds to `headers` what proves who asks. */
    void (*address)(bucket_transfer *t, bucket_fields *headers, credentials who);

    /* A batch of deletions has its sorted targets in `subject`, and their number in `index`. */
    size_t most_batch_keys;
    bool batch_needs_more_rights; /* than single deletions do */
    status (*write_batch)(bucket_request *r, error *err);
    void (*read_batch)(bucket_request *r); /* settles those of which the reply is certain */
};

/* Ends with the arena. The caller adds list, publish, copy, keeps_versions and probe. */
store_driver *bucket_driver_open(arena *a, const bucket_protocol *protocol, scratch *space,
                                 const storage_settings *settings);
status bucket_stat(store_object *out, store_driver *d, const char *path, error *err);
status bucket_remove(store_driver *d, arena *a, store_removal *items, size_t count, error *err);
/* The size of a staged file. */
status bucket_measure_staged(int64_t *bytes, const store_file *file, error *err);
/* What one request shows of the service. */
bucket_probe bucket_probe_from(arena *a, const bucket_request *r, const char *host);

#endif
