/* Where the pieces of a repository lie, and what the files behind repository.h share. */
#ifndef DREDGE_BACKUP_REPOSITORY_LAYOUT_H
#define DREDGE_BACKUP_REPOSITORY_LAYOUT_H

#include "backup/repository/content.h"
#include "backup/repository/repository.h"
#include "base/json.h"

#define REPOSITORY_FORMAT 1
#define MARKER_NAME "dredge-repository.json"
#define MANIFEST_NAME "manifest.json"
#define CATALOG_PIECE "catalog.duckdb"
#define LIST_PIECE "objects.parquet"

struct repository {
    arena *arena;
    repository_config config;
    const char *path;
    const char *lake_mark, *lake_label; /* of its lake; NULL until it has been made */
};

typedef struct backup_piece {
    int64_t bytes;
    const char *sha256;
} backup_piece;

typedef struct backup_pieces {
    backup_piece catalog, list;
    text_list later_marks; /* see lake_read_marks */
} backup_pieces;

const char *repository_object_path(arena *a, const repository *r, const char *sha256);
const char *repository_piece_path(arena *a, const repository *r, const char *id, const char *name);
/* Like store_list, for a folder of the repository. One that does not exist is empty. */
status repository_list(repository *r, const char *folder, store_visitor visit, void *context,
                       error *err);
/* The hash that names a listed object, or NULL if it is no object of the repository. */
const char *repository_object_hash(const repository *r, const char *path);
status repository_list_objects(content_set *out, arena *a, repository *r, error *err);
/* Makes the repository if need be. Refuses one that is another lake's. */
status repository_claim(repository *r, const lake *l, const manifest_list *backups, error *err);
/* NOT_FOUND counts as done. */
status repository_remove(repository *r, const char *path, error *err);

/* A new id, which sorts after `newest`; that may be NULL. */
const char *backup_id_new(arena *a, const char *newest);
const char *backup_id_beside(arena *a, const char *id); /* another one of the same time */
bool backup_id_time(int64_t *time_us, const char *id);  /* false if it is no id */

/* JSON objects whose first line holds the SHA-256 of the other lines. Reading sets an object that
 * ends with the arena, and refuses a newer format. Writing takes the reference. */
status sealed_read(json_t **out, arena *a, repository *r, const store_object *file, error *err);
status sealed_write(repository *r, const char *path, json_t *object, error *err);

/* Damage is no failure: it is set in the manifest. */
status manifest_read(backup_manifest *out, arena *a, repository *r, const char *id,
                     const store_object *file, error *err);
status manifest_write(repository *r, const backup_manifest *backup, error *err);

/* Sets `local` to a verified copy, or to the piece itself, which must not be changed. */
status piece_fetch(const char **local, arena *a, repository *r, const char *id, const char *name,
                   const backup_piece *piece, error *err);
/* A DuckDB database in scratch space, which ends with the arena. */
status repository_open_scratch(sql **out, arena *a, const repository *r, error *err);

#endif
