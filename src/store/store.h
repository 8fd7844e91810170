/* One interface to the places where objects live. A path chooses its driver by its scheme; one that
 * has no driver is UNSUPPORTED. Every function is thread-safe. Calls take many objects at once, so
 * that a driver can overlap its requests. */
#ifndef DREDGE_STORE_STORE_H
#define DREDGE_STORE_STORE_H

#include "base/arena.h"
#include "base/scratch.h"
#include "store/access.h"

typedef struct store store;

typedef struct store_config {
    scratch *scratch;
    storage_settings storage;
    /* For a dry run. What is written goes to scratch space, where `fetch` and `stat` find it, and
     * `remove` reports what it finds but removes nothing. */
    bool rehearsal;
    /* If set, these are all the objects that there are, and the rest is as in a rehearsal. */
    const struct store_contents *contents;
} store_config;

store *store_open(arena *a, const store_config *config); /* ends with the arena */
/* As `s`, but it fetches from `front` each object that is there in the size asked for. */
store *store_overlay(arena *a, const store *s, store *front);

/* What a kind of storage can do. Callers ask this, and never which kind it is. */
typedef struct store_traits {
    /* A path is the system's own: it may be relative, opens without credentials, and shows
     * whatever is mounted there. */
    bool mounted;
    bool has_links;   /* so one object may have several paths */
    bool has_folders; /* which exist even when they are empty */
    /* Objects are read and written where they lie, so one may be seen half written. Otherwise
     * `fetch` downloads, and `publish` uploads any local file, whole or not at all. */
    bool in_place;
    bool cheap_stat;      /* asking for each object costs no more than one listing */
    bool exact_times;     /* `stat` gives the same fraction of a second as a listing */
    size_t removal_batch; /* how many objects are best removed by one call */
} store_traits;

/* The same pointer for all paths of one kind. A path without a driver can do nothing. */
const store_traits *store_traits_of(const char *path);

/* One spelling for each place. A local path becomes absolute, and the folders above its last name
 * are resolved as far as they exist; a final slash stays. An object's key is left exactly as is,
 * and its scheme is that of bucket_path_normalize. */
status store_resolve(const char **resolved, arena *a, store *s, const char *path, error *err);

/* A resolved path of Azure's may name its account or leave that to the credentials. This gives
 * `path` the form of `model` if both mean one account, so that they can be compared as text. */
const char *store_respell(arena *a, store *s, const char *path, const char *model);

typedef struct store_object {
    const char *path;
    int64_t bytes, modified_us;
    /* A hash that all paths of one object share: of device and inode on disk, of bucket and key
     * elsewhere. Different objects differ but for chance, so use it only to spare a file. */
    uint64_t identity;
} store_object;

status store_stat(store_object *out, store *s, const char *path, error *err);
/* The identity of a file or folder, without a request to a bucket. `exists` is false only when it
 * is known to be missing; the identity is then a hash of the path. */
status store_identify(uint64_t *identity, bool *exists, store *s, const char *path, error *err);

typedef status (*store_visitor)(void *context, const store_object *object, error *err);
/* Visits every object below `folder`, which ends in a slash and begins each path. Visits do not
 * overlap. OK means that the listing was complete; a folder that does not exist is NOT_FOUND. */
status store_list(store *s, const char *folder, store_visitor visit, void *context, error *err);

typedef struct store_file {
    const char *path;
    int64_t bytes;     /* for `fetch`: the size that the catalog records */
    const char *local; /* where its content is on this machine; DuckDB may be given this path */
} store_file;

/* Objects that lie elsewhere than their paths say, as a backup's do. Each call is given `context`,
 * and has the contract of store_stat, store_fetch or store_list. An identity is hash_text(path). */
typedef struct store_contents {
    void *context;
    status (*measure)(void *context, int64_t *bytes, const char *path, error *err);
    status (*fetch)(void *context, arena *a, store_file *file, error *err);
    status (*list)(void *context, const char *folder, store_visitor visit, void *visitor,
                   error *err);
} store_contents;

/* Sets each `local`, valid until `a` is freed. An object of another size is CORRUPT. */
status store_fetch(store *s, arena *a, store_file *files, size_t count, error *err);
/* Sets `local` to where a new object must be written. The object does not count until published. */
status store_stage(store *s, arena *a, store_file *file, error *err);
/* Hints that a staged file is complete, so that its way to the disk can start. */
void store_staged(store *s, const store_file *file);
/* Makes staged files durable under their paths, with the folders that lead to them. */
status store_publish(store *s, const store_file *files, size_t count, error *err);

typedef struct store_pair {
    const char *source, *target;
    int64_t bytes; /* of the source, to choose a method by; it is not checked */
} store_pair;

/* Makes durable copies, in place of any objects of those names, without the bytes passing through
 * this process. After a failure each target is whole, as it was, or (in Azure) gone. UNSUPPORTED,
 * before anything is copied, unless all paths are local or each pair is in one service and account:
 * fetch and publish those. No source may be another pair's target. A rehearsal copies nothing. */
status store_copy(store *s, const store_pair *pairs, size_t count, error *err);

typedef struct store_removal {
    const char *path;
    status outcome;      /* OK, NOT_FOUND if it was already gone, or why it may still be there */
    const char *message; /* in the arena, for the last case */
    int64_t bytes;       /* what it held; the caller's figure stays where a driver cannot tell */
    error_cause cause;   /* of that message */
    bool measured;       /* the caller has listed it, so a rehearsal need not ask a bucket */
} store_removal;

/* Each object has its own outcome. Fails only if it could not go on, and those not tried are
 * FAILED. A bucket reports OK for an object that was already gone. */
status store_remove(store *s, arena *a, store_removal *items, size_t count, error *err);

/* Gives each object the name in `targets`, in its own folder and in place of any object of that
 * name. Outcomes are those of a removal of the old name, and `bytes` must be set. A bucket copies
 * and then removes, so a failure can leave both names, but never neither. */
status store_rename(store *s, arena *a, store_removal *items, const char *const *targets,
                    size_t count, error *err);

/* Whether a removed object stays as an old version, and so frees nothing. False if unknown. */
bool store_keeps_versions(store *s, const char *path);

/* What has gone to and from buckets so far, retries included. */
typedef struct store_traffic {
    int64_t requests, downloaded_bytes, uploaded_bytes;
} store_traffic;

store_traffic store_traffic_of(const store *s);

/* The room for new objects below `folder`; INT64_MAX where there is no limit to be seen. */
status store_free_bytes(int64_t *bytes, store *s, const char *folder, error *err);

#endif
