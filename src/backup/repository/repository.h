/* A backup repository: a folder or a bucket prefix in which no key is ever overwritten.
 * docs/reference/backup-format.md has its layout. Damage to a piece is CORRUPT, and names it. */
#ifndef DREDGE_BACKUP_REPOSITORY_REPOSITORY_H
#define DREDGE_BACKUP_REPOSITORY_REPOSITORY_H

#include "base/observer.h"
#include "base/pool.h"
#include "lake/history/snapshots.h"

typedef struct repository repository;

typedef struct repository_config {
    const char *path;
    store *store;
    scratch *scratch;
    const char *passphrase; /* or NULL */
    bool create;            /* otherwise one that does not exist is NOT_FOUND */
} repository_config;

status repository_open(repository **out, arena *a, const repository_config *config, error *err);
const char *repository_path(const repository *r); /* resolved, with a final slash */
store *repository_store(const repository *r);
bool repository_exists(const repository *r); /* false until its first backup has begun */

typedef struct backup_manifest {
    const char *id; /* later backups sort later */
    int64_t taken_us;
    const char *lake_label, *lake_mark, *data_path;
    const char *metadata_schema; /* NULL for the default */
    const char *storage_version; /* of a catalog in a DuckDB file, or NULL */
    snapshot_set snapshots;
    int64_t oldest_snapshot_us, newest_snapshot_us;
    int64_t objects, bytes, catalog_bytes;
    bool complete;   /* false if only the catalog could be read, or an object was missing */
    bool encrypted;  /* its catalog needs the passphrase */
    bool failsafe;   /* maintenance took it before deleting */
    int64_t keep_us; /* how long pruning spares it, if so */
    int64_t objects_missing, bytes_copied;
    const char *damage; /* why the manifest cannot be used, or NULL; only `id` is then set */
    const struct backup_pieces *pieces;
} backup_manifest;

typedef LIST(backup_manifest) manifest_list;

/* A restored copy may share its source's repository. It carries on the source's backups if it has
 * its catalog or its data path, and else starts its own. A damaged backup may be any lake's. */
bool backups_are_of_one_lake(const backup_manifest *one, const backup_manifest *other);
bool backups_are_of_several_lakes(const manifest_list *backups);
/* The newest sound backup of the lake that has this data path, or NULL. */
const backup_manifest *backups_newest_at(const manifest_list *backups, const char *data_path);

/* Those that were finished, oldest first. */
status repository_backups(manifest_list *out, arena *a, repository *r, error *err);

/* Sets `damage` in each backup whose catalog or list is missing or has the wrong size. */
status repository_check_pieces(manifest_list *backups, arena *a, repository *r, error *err);
/* INVALID if the repository, which has these backups, is another lake's. */
status repository_check_owner(const repository *r, const lake *l, const manifest_list *backups,
                              error *err);

/* Verifies a backup's catalog, and opens a scratch copy that the caller may change. It is a DuckDB
 * database with the tables of a DuckLake catalog, and ends with the arena. */
status repository_open_catalog(sql **out, arena *a, repository *r, const backup_manifest *backup,
                               error *err);

typedef struct backup_object {
    const char *path; /* relative to the backup's data path, or full if it lay outside */
    bool outside;
    const char *kind; /* "data", "delete", "queued" or "orphan" */
    int64_t file_id;  /* or NONE */
    int64_t bytes;
    const char *sha256; /* in hex */
} backup_object;

/* The objects of a backup, by path. Memory does not grow with their number. */
typedef struct object_reader object_reader;

status repository_read_objects(object_reader **out, arena *a, repository *r,
                               const backup_manifest *backup, error *err);
bool object_reader_next(backup_object *out, object_reader *reader); /* borrowed until the next */

typedef struct object_restoral {
    backup_object object;
    const char *target;
    status outcome;      /* CORRUPT if the repository's copy is missing, cut or altered */
    const char *message; /* in the arena, unless OK */
} object_restoral;

/* Copies objects out in parallel, durably, in place of whatever else the targets hold. No target
 * ever holds bytes that failed their checksum. Fails only if it could not go on. The caller
 * tells the observer of the total. */
status repository_restore_objects(repository *r, arena *a, pool *threads, observer *o,
                                  object_restoral *items, size_t count, error *err);

#endif
