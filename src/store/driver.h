/* What a kind of storage must do. Each function has the contract of its namesake in store.h, and
 * gets only paths of its own kind. */
#ifndef DREDGE_STORE_DRIVER_H
#define DREDGE_STORE_DRIVER_H

#include "store/probe.h"

typedef struct store_driver store_driver;
struct store_driver {
    status (*resolve)(const char **resolved, arena *a, store_driver *d, const char *path,
                      error *err);
    /* NULL where `resolve` leaves one spelling. Both paths are normalized. */
    const char *(*respell)(arena *a, store_driver *d, const char *path, const char *model);
    status (*stat)(store_object *out, store_driver *d, const char *path, error *err);
    status (*identify)(uint64_t *identity, bool *exists, store_driver *d, const char *path,
                       error *err);
    status (*list)(store_driver *d, const char *folder, store_visitor visit, void *context,
                   error *err);
    status (*fetch)(store_driver *d, arena *a, store_file *files, size_t count, error *err);
    status (*stage)(store_driver *d, arena *a, store_file *file, error *err);
    void (*staged)(store_driver *d, const store_file *file);
    status (*publish)(store_driver *d, const store_file *files, size_t count, error *err);
    status (*copy)(store_driver *d, const store_pair *pairs, size_t count, error *err);
    /* Items arrive as FAILED and "not tried". */
    status (*remove)(store_driver *d, arena *a, store_removal *items, size_t count, error *err);
    /* NULL where it takes a copy and a removal. */
    status (*rename)(store_driver *d, const char *path, const char *target, error *err);
    bool (*keeps_versions)(store_driver *d, const char *path);
    status (*free_bytes)(int64_t *bytes, store_driver *d, const char *folder, error *err);
    /* NULL where no requests are made. */
    status (*probe)(bucket_probe *out, arena *a, store_driver *d, const char *folder, error *err);
    void (*add_traffic)(store_traffic *sum, const store_driver *d);
};

/* Each ends with the arena, and has a row in the table of kinds in store.c. */
store_driver *local_driver_open(arena *a, scratch *space, const storage_settings *settings);
store_driver *s3_driver_open(arena *a, scratch *space, const storage_settings *settings);
store_driver *azure_driver_open(arena *a, scratch *space, const storage_settings *settings);
store_driver *shown_driver_open(arena *a, const store_contents *contents); /* cannot write */
/* Shows what `real` would hold after the writes and removals, and passes none of them on. */
store_driver *rehearsal_driver_open(arena *a, store_driver *real, scratch *space);

/* The CORRUPT of `fetch`. */
status store_wrong_size(const char *path, int64_t found_bytes, int64_t recorded_bytes, error *err);

#endif
