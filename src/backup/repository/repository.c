/* Opens a repository, finds its backups, and reads the pieces of each. */
#include "backup/repository/layout.h"
#include "backup/repository/lease.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

store *repository_store(const repository *r) {
    return r->config.store;
}

bool repository_exists(const repository *r) {
    return r->lake_mark != NULL;
}

const char *repository_path(const repository *r) {
    return r->path;
}

const char *repository_object_path(arena *a, const repository *r, const char *sha256) {
    return arena_printf(a, "%sobjects/%.2s/%s", r->path, sha256, sha256);
}

const char *repository_piece_path(arena *a, const repository *r, const char *id, const char *name) {
    return arena_printf(a, "%sbackups/%s/%s", r->path, id, name);
}

status repository_list(repository *r, const char *folder, store_visitor visit, void *context,
                       error *err) {
    SCRATCH(a);
    const status result =
        store_list(r->config.store, arena_printf(a, "%s%s", r->path, folder), visit, context, err);
    return result == NOT_FOUND ? OK : result;
}

status repository_remove(repository *r, const char *path, error *err) {
    SCRATCH(a);
    store_removal removal = {.path = path};
    TRY(store_remove(r->config.store, a, &removal, 1, err));
    if (removal.outcome != OK && removal.outcome != NOT_FOUND)
        return fail(err, removal.outcome, "%s", removal.message);
    return OK;
}

const char *repository_object_hash(const repository *r, const char *path) {
    const char *key = path + strlen(r->path) + strlen("objects/"), *name = path_name(path);
    return content_is_hash(name) && name == key + 3 && strncmp(key, name, 2) == 0 ? name : NULL;
}

typedef struct object_listing {
    const repository *repository;
    content_set *held;
} object_listing;

static status note_object(void *context, const store_object *object, error *err) {
    (void)err;
    const object_listing *listing = context;
    const char *sha256 = repository_object_hash(listing->repository, object->path);
    if (sha256)
        content_set_add(listing->held, sha256, object->bytes);
    return OK;
}

status repository_list_objects(content_set *out, arena *a, repository *r, error *err) {
    *out = content_set_open(a);
    return repository_list(r, "objects/", note_object, &(object_listing){r, out}, err);
}

typedef struct listed_piece {
    const char *id;
    store_object object;
} listed_piece;

typedef struct piece_listing {
    arena *arena;
    size_t prefix_bytes;
    LIST(listed_piece) pieces;
} piece_listing;

static status note_piece(void *context, const store_object *object, error *err) {
    (void)err;
    piece_listing *listing = context;
    const char *key = object->path + listing->prefix_bytes, *name = path_name(key);
    if (name == key || !(text_equal(name, MANIFEST_NAME) || text_equal(name, CATALOG_PIECE) ||
                         text_equal(name, LIST_PIECE)))
        return OK;
    listed_piece piece = {arena_strndup(listing->arena, key, (size_t)(name - key) - 1), *object};
    piece.object.path = arena_strdup(listing->arena, object->path);
    int64_t time_us;
    if (backup_id_time(&time_us, piece.id))
        LIST_ADD(listing->arena, &listing->pieces, piece);
    return OK;
}

static int compare_pieces(const void *left, const void *right) {
    return strcmp(((const listed_piece *)left)->id, ((const listed_piece *)right)->id);
}

static status list_pieces(piece_listing *out, arena *a, repository *r, error *err) {
    *out = (piece_listing){.arena = a, .prefix_bytes = strlen(r->path) + strlen("backups/")};
    TRY(repository_list(r, "backups/", note_piece, out, err));
    LIST_SORT(&out->pieces, compare_pieces);
    return OK;
}

/* A backup that is being written or removed has a lease. Its manifest may come or its pieces go
 * before that ends, so those are looked for again afterwards. NOT_FOUND if it is no backup. */
static status find_manifest(backup_manifest *out, arena *a, repository *r,
                            const listed_piece *piece, error *err) {
    lease_list leases;
    TRY(lease_read_all(&leases, a, r, err));
    if (lease_names_backup(&leases, piece->id))
        return NOT_FOUND;
    const char *path = repository_piece_path(a, r, piece->id, MANIFEST_NAME);
    store_object found;
    const status looked = store_stat(&found, r->config.store, path, err);
    if (looked != NOT_FOUND)
        return looked == OK ? manifest_read(out, a, r, piece->id, &found, err) : looked;
    TRY(store_stat(&found, r->config.store, piece->object.path, err));
    *out = (backup_manifest){.id = piece->id, .damage = arena_printf(a, "%s is missing", path)};
    return OK;
}

status repository_backups(manifest_list *out, arena *a, repository *r, error *err) {
    *out = (manifest_list){0};
    piece_listing listing;
    TRY(list_pieces(&listing, a, r, err));
    const listed_piece *pieces = listing.pieces.items;
    for (size_t at = 0, end = 0; at < listing.pieces.count; at = end) {
        const store_object *manifest = NULL;
        for (; end < listing.pieces.count && text_equal(pieces[end].id, pieces[at].id); end++)
            if (text_equal(path_name(pieces[end].object.path), MANIFEST_NAME))
                manifest = &pieces[end].object;
        backup_manifest backup;
        const status result = manifest ? manifest_read(&backup, a, r, pieces[at].id, manifest, err)
                                       : find_manifest(&backup, a, r, &pieces[at], err);
        if (result == OK)
            LIST_ADD(a, out, backup);
        else if (result != NOT_FOUND)
            return result;
    }
    return OK;
}

static const char *size_fault(arena *a, const repository *r, const piece_listing *listing,
                              const char *id, const char *name, int64_t bytes) {
    const char *path = repository_piece_path(a, r, id, name);
    const listed_piece *pieces = listing->pieces.items, key = {.id = id};
    for (size_t i = LIST_LOWER_BOUND(&listing->pieces, &key, compare_pieces);
         i < listing->pieces.count && text_equal(pieces[i].id, id); i++)
        if (text_equal(pieces[i].object.path, path))
            return pieces[i].object.bytes == bytes
                       ? NULL
                       : arena_printf(a, "%s has been cut or altered", path);
    return arena_printf(a, "%s is missing", path);
}

status repository_check_pieces(manifest_list *backups, arena *a, repository *r, error *err) {
    piece_listing listing;
    TRY(list_pieces(&listing, a, r, err));
    for (size_t i = 0; i < backups->count; i++) {
        backup_manifest *m = &backups->items[i];
        if (m->damage)
            continue;
        const char *fault = size_fault(a, r, &listing, m->id, CATALOG_PIECE, m->catalog_bytes);
        if (!fault)
            fault = size_fault(a, r, &listing, m->id, LIST_PIECE, m->pieces->list.bytes);
        if (fault)
            *m = (backup_manifest){.id = m->id, .damage = fault};
    }
    return OK;
}

static status refuse_stranger(const repository *r, const char *name, error *err) {
    return fail(err, INVALID,
                "%s is not a backup repository, and holds other files, such as %s; give a "
                "repository, or for a first backup a new or empty folder",
                r->path, name);
}

static status refuse_object(void *context, const store_object *object, error *err) {
    return refuse_stranger(context, object->path, err);
}

/* A new disk has a lost+found that few may enter, and a killed first backup leaves a .partial. */
static status check_empty(repository *r, error *err) {
    if (!store_traits_of(r->path)->has_folders)
        return repository_list(r, "", refuse_object, r, err);
    DIR *entries = opendir(r->path);
    if (!entries)
        return errno == ENOENT ? OK : fail_errno(err, "cannot use %s as a repository", r->path);
    status result = OK;
    for (const struct dirent *entry; result == OK && (entry = readdir(entries));) {
        const char *name = entry->d_name;
        if (!path_is_dots(name) && !text_equal(name, "lost+found") &&
            !text_equal(name, ".DS_Store") && !text_ends_with(name, ".partial"))
            result = refuse_stranger(r, name, err);
    }
    closedir(entries);
    return result;
}

static status explain_no_marker(repository *r, arena *a, const char *marker, error *err) {
    piece_listing listing;
    if (list_pieces(&listing, a, r, err) == OK && listing.pieces.count > 0)
        return fail(err, CORRUPT,
                    "%s is missing; a copy of any backup's " MANIFEST_NAME " can take its place",
                    marker);
    TRY(check_empty(r, err));
    if (r->config.create)
        return OK;
    return fail(err, NOT_FOUND,
                "there is no backup repository at %s; check the path, or make one with `dredge "
                "backup`",
                r->path);
}

static status read_marker(repository *r, arena *a, error *err) {
    const char *path = arena_printf(a, "%s" MARKER_NAME, r->path);
    store_object file;
    const status looked = store_stat(&file, r->config.store, path, err);
    if (looked != OK)
        return looked == NOT_FOUND ? explain_no_marker(r, a, path, err) : looked;
    json_t *marker;
    const char *mark, *label;
    const status result = sealed_read(&marker, a, r, &file, err);
    if (result == CORRUPT)
        return fail(err, CORRUPT, "%s; a copy of any backup's " MANIFEST_NAME " can take its place",
                    arena_strdup(a, err->message));
    TRY(result);
    if (json_unpack(marker, "{ssss}", "lake_mark", &mark, "lake", &label) != 0)
        return fail(err, CORRUPT, "%s does not say which lake it is for", path);
    r->lake_mark = arena_strdup(r->arena, mark);
    r->lake_label = arena_strdup(r->arena, label);
    return OK;
}

status repository_open(repository **out, arena *a, const repository_config *config, error *err) {
    if (!*config->path)
        return fail(err, INVALID, "the repository's path is empty; give a folder or a bucket");
    repository *r = NEW(a, repository);
    *r = (repository){.arena = a, .config = *config};
    const char *path = file_expand_home(a, config->path);
    path = arena_printf(a, "%s%s", path, text_ends_with(path, "/") ? "" : "/");
    TRY(store_resolve(&r->path, a, config->store, path, err));
    *out = r;
    return read_marker(r, a, err);
}

/* A lake's mark changes when its oldest schema has been dropped and expired. */
static bool is_owner(const repository *r, const char *mark, const manifest_list *backups) {
    for (size_t i = 0; i < backups->count; i++) {
        const backup_pieces *pieces = backups->items[i].pieces;
        for (size_t j = 0; pieces && j < pieces->later_marks.count; j++)
            if (text_equal(pieces->later_marks.items[j], mark))
                return true;
    }
    return text_equal(r->lake_mark, mark);
}

status repository_claim(repository *r, const lake *l, const manifest_list *backups, error *err) {
    if (!r->lake_mark) /* another process may have made it since it was opened */
        TRY(read_marker(r, r->arena, err));
    if (!r->lake_mark) {
        TRY(sealed_write(r, arena_printf(r->arena, "%s" MARKER_NAME, r->path),
                         json_pack("{sisoss}", "format", REPOSITORY_FORMAT, "lake",
                                   json_text(l->label), "lake_mark", l->mark),
                         err));
        TRY(read_marker(r, r->arena, err));
    }
    return repository_check_owner(r, l, backups, err);
}

status repository_check_owner(const repository *r, const lake *l, const manifest_list *backups,
                              error *err) {
    if (!r->lake_mark || is_owner(r, l->mark, backups))
        return OK;
    return fail(err, INVALID,
                "%s holds the backups of another lake, which was at %s; give each lake a "
                "repository of its own",
                r->path, r->lake_label);
}

/* Reads the catalog and the list of objects of one backup. */

#define SCRATCH_MEMORY_BYTES (INT64_C(96) << 20)

struct object_reader {
    sql_rows *rows;
};

status piece_fetch(const char **local, arena *a, repository *r, const char *id, const char *name,
                   const backup_piece *piece, error *err) {
    content found = {.path = repository_piece_path(a, r, id, name), .bytes = piece->bytes};
    TRY(content_read(r->config.store, a, &found, 1, err));
    if (found.outcome != OK || !text_equal(found.sha256, piece->sha256))
        return fail(err, CORRUPT, "%s %s; use another backup", found.path,
                    found.outcome == NOT_FOUND ? "is missing" : "has been cut or altered");
    *local = found.local;
    if (!path_is_pattern(found.local) || !text_equal(name, LIST_PIECE))
        return OK;
    *local = scratch_file(r->config.scratch, a, ".parquet"); /* or DuckDB would read others */
    return store_copy(r->config.store, &(store_pair){found.local, *local, found.bytes}, 1, err);
}

static sql_config scratch_config(arena *a, const repository *r) {
    return (sql_config){.dialect = SQL_DUCKDB,
                        .target = scratch_file(r->config.scratch, a, ".duckdb"),
                        .create = true,
                        .disposable = true,
                        .memory_bytes = SCRATCH_MEMORY_BYTES,
                        .temp_folder = scratch_folder(r->config.scratch)};
}

status repository_open_scratch(sql **out, arena *a, const repository *r, error *err) {
    sql_config config = scratch_config(a, r);
    config.target = NULL; /* it spills what does not fit */
    return sql_open(out, a, &config, err);
}

status repository_open_catalog(sql **out, arena *a, repository *r, const backup_manifest *backup,
                               error *err) {
    if (backup->damage)
        return fail(err, CORRUPT, "%s; use another backup", backup->damage);
    if (backup->encrypted && !r->config.passphrase)
        return fail(err, INVALID,
                    "backup %s is of an encrypted lake; give its passphrase with "
                    "--passphrase-file or DREDGE_PASSPHRASE",
                    backup->id);
    const char *local;
    TRY(piece_fetch(&local, a, r, backup->id, CATALOG_PIECE, &backup->pieces->catalog, err));
    sql_config config = scratch_config(a, r);
    config.passphrase = backup->encrypted ? r->config.passphrase : NULL;
    TRY(store_copy(r->config.store, &(store_pair){local, config.target, backup->catalog_bytes}, 1,
                   err));
    if (sql_open(out, a, &config, err) != OK)
        return fail_within(err, "cannot open the catalog of backup %s", backup->id);
    return OK;
}

/* A list that someone has forged, with its manifest, must not lead out of a folder. */
static status query_list(sql_rows **out, arena *a, arena *work, repository *r,
                         const backup_manifest *backup, error *err) {
    const char *local;
    TRY(piece_fetch(&local, work, r, backup->id, LIST_PIECE, &backup->pieces->list, err));
    sql *db;
    TRY(repository_open_scratch(&db, work, r, err));
    int64_t unfit;
    TRY(sql_query_int(&unfit, db,
                      "SELECT count(*) FROM read_parquet(?, hive_partitioning = false)"
                      " WHERE (regexp_full_match(sha256, '[0-9a-f]{64}') AND bytes >= 0"
                      " AND kind IS NOT NULL AND path <> ''"
                      " AND (outside OR NOT contains('/' || path || '/', '/../'))) IS NOT TRUE",
                      SQL_ARGS(sql_text(local)), err));
    if (unfit > 0)
        return fail(err, CORRUPT, "%s has rows that no backup would write; use another backup",
                    repository_piece_path(work, r, backup->id, LIST_PIECE));
    return sql_query(out, a, db,
                     "SELECT path, outside, kind, file_id, bytes, sha256"
                     " FROM read_parquet(?, hive_partitioning = false) ORDER BY path",
                     SQL_ARGS(sql_text(local)), err);
}

status repository_read_objects(object_reader **out, arena *a, repository *r,
                               const backup_manifest *backup, error *err) {
    if (backup->damage)
        return fail(err, CORRUPT, "%s; use another backup", backup->damage);
    *out = NEW(a, object_reader);
    SCRATCH(work);
    return query_list(&(*out)->rows, a, work, r, backup, err);
}

bool object_reader_next(backup_object *out, object_reader *reader) {
    sql_rows *rows = reader->rows;
    if (!rows_next(rows))
        return false;
    *out = (backup_object){.path = rows_text(rows, 0),
                           .outside = rows_bool(rows, 1),
                           .kind = rows_text(rows, 2),
                           .file_id = rows_int(rows, 3),
                           .bytes = rows_int(rows, 4),
                           .sha256 = rows_text(rows, 5)};
    return true;
}
