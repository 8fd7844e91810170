/* Takes a backup: the catalog first, then the files that this copy of it names, then the pieces,
 * and the manifest last. Until that is written, nothing here counts as a backup. */
#include "backup/backup.h"

#include "backup/objects_in.h"
#include "backup/repository/lease.h"
#include "base/stop.h"
#include "base/text.h"
#include "base/units.h"
#include "lake/catalog/contents.h"
#include "lake/catalog/transfer.h"
#include "lake/state/released.h"
#include "sql/duckdb/extras.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PRUNE_WAIT_US (30 * SECOND_US)
#define CATALOG_MEMORY_BYTES (INT64_C(96) << 20)

enum {
    MOST_ATTEMPTS = 6
};

typedef struct taking {
    arena *arena;
    lake *lake;
    repository *repository;
    const backup_settings *settings;
    observer *observer;
    const char *out_of_reach; /* why only the catalog can be read, or NULL */
    lease lease;
    ledger *ledger;
    const char *catalog_file;
    backup_manifest manifest;
    backup_pieces pieces;
    int64_t objects_copied;
    bool wrote_pieces;
} taking;

static status stop_listing(void *context, const store_object *object, error *err) {
    (void)context, (void)object;
    return fail(err, NOT_FOUND, "one object is enough");
}

static status find_storage(taking *t, error *err) {
    lake *l = t->lake;
    t->manifest.data_path = l->data_path;
    if (l->managed)
        t->out_of_reach = "MotherDuck manages its storage";
    if (l->managed || !l->delegated)
        return OK;
    const char *resolved;
    status result = store_resolve(&resolved, t->arena, l->store, l->data_path, err);
    if (result == OK && !store_traits_of(resolved)->mounted)
        result = store_list(l->store, resolved, stop_listing, NULL, err);
    if (result == UNSUPPORTED || result == DENIED)
        t->out_of_reach = arena_strdup(t->arena, err->message);
    else if (result == OK)
        t->manifest.data_path = resolved;
    else if (result != NOT_FOUND)
        return result;
    return OK;
}

static const char *without_scheme(const char *path) {
    bucket_service service;
    const char *rest = bucket_path_split(&service, path);
    return rest ? rest : path;
}

static status refuse_misuse(const taking *t, error *err) {
    const repository *r = t->repository;
    const char *data = without_scheme(t->manifest.data_path),
               *repo = without_scheme(
                   store_respell(t->arena, t->lake->store, r->path, t->manifest.data_path));
    if (text_starts_with(repo, data) || text_starts_with(data, repo))
        return fail(err, INVALID,
                    "the repository %s and the data path %s lie one inside the other, where a "
                    "sweep or one mistake would take both; keep the backups elsewhere",
                    r->path, t->manifest.data_path);
    if (t->lake->encrypted && !r->config.passphrase)
        return fail(err, INVALID,
                    "%s is encrypted, and its catalog holds the keys; give a passphrase for the "
                    "backup with --passphrase-file or DREDGE_PASSPHRASE",
                    t->lake->label);
    return OK;
}

static status await_pruning(const taking *t, error *err) {
    const int64_t deadline_us = clock_steady_us() + PRUNE_WAIT_US;
    for (int attempt = 0;; attempt++) {
        arena a = {0};
        lease_list leases;
        status result = lease_read_all(&leases, &a, t->repository, err);
        for (size_t i = 0; result == OK && i < leases.count; i++)
            if (leases.items[i].kind == LEASE_PRUNE && leases.items[i].live)
                result = fail(err, LOCKED,
                              "another dredge is pruning the repository; try again later, or "
                              "delete %s if that one has died",
                              leases.items[i].path);
        arena_free(&a);
        if (result != LOCKED || clock_steady_us() > deadline_us)
            return result;
        TRY(stop_check(err));
        clock_back_off(attempt, SECOND_US);
    }
}

/* What the earlier backups say is only a hint: objects are listed once pruning is shut out. */
static status begin(taking *t, error *err) {
    repository *r = t->repository;
    manifest_list earlier;
    TRY(repository_backups(&earlier, t->arena, r, err));
    TRY(repository_claim(r, t->lake, &earlier, err));
    t->manifest.id =
        backup_id_new(t->arena, earlier.count ? earlier.items[earlier.count - 1].id : NULL);
    TRY(lease_take(&t->lease, t->arena, r, LEASE_BACKUP, t->manifest.id, err));
    TRY(await_pruning(t, err));
    return ledger_open(&t->ledger, t->arena, r, &earlier, t->observer, err);
}

static status copy_catalog(lake **view, taking *t, arena *a, error *err) {
    const repository_config *config = &t->repository->config;
    backup_manifest *m = &t->manifest;
    if (t->catalog_file)
        unlink(t->catalog_file);
    t->catalog_file = scratch_file(config->scratch, t->arena, ".duckdb");
    TRY(lake_storage_version(&m->storage_version, t->arena, t->lake, err));
    /* Older storage than the default cannot be encrypted, and newer may be needed for a type. */
    const bool newer =
        text_equal(sql_duckdb_release_of_storage(m->storage_version), SQL_DUCKDB_NEWER);
    const sql_config file = {.dialect = SQL_DUCKDB,
                             .target = t->catalog_file,
                             .create = true,
                             .disposable = true,
                             .small_blocks = true,
                             .storage_version = newer ? m->storage_version : NULL,
                             .passphrase = m->encrypted ? config->passphrase : NULL,
                             .memory_bytes = CATALOG_MEMORY_BYTES,
                             .temp_folder = scratch_folder(config->scratch)};
    sql *copy;
    TRY(sql_open(&copy, a, &file, err));
    m->taken_us = clock_now_us();
    TRY(lake_export_catalog(copy, t->lake, err));
    TRY(sql_exec(copy, "CHECKPOINT", SQL_NO_ARGS, err));
    TRY(lake_view_copy(view, a, t->lake, copy, m->data_path, err));
    TRY(lake_read_snapshots(&m->snapshots, t->arena, *view, err));
    TRY(lake_read_marks(&t->pieces.later_marks, t->arena, *view, err));
    return lake_read_time_span(&m->oldest_snapshot_us, &m->newest_snapshot_us, a, *view, err);
}

/* CONFLICT if the catalog has let go of a missing file since it was copied: another program's
 * cleanup took that one, and nothing is lost. */
static status confirm_losses(const taking *t, arena *a, const int64_list *ids, error *err) {
    sql_rows *rows;
    TRY(lake_read_named_files(&rows, a, t->lake, err));
    int64_list released;
    TRY(lake_list_released(&released, a, t->lake, RELEASE_CLAIMED, err));
    hash_set named = {.arena = a};
    arena row = {0};
    for (named_file file; lake_next_named_file(&file, &row, t->lake, rows); arena_free(&row))
        if (!text_equal(file.kind, "queued") && !int64_list_has(&released, file.id))
            hash_set_add(&named, hash_pair(0, (uint64_t)file.id));
    for (size_t i = 0; i < ids->count; i++)
        if (!hash_set_has(&named, hash_pair(0, (uint64_t)ids->items[i])))
            return fail(err, CONFLICT, "another program keeps deleting files of the lake");
    return OK;
}

static status attempt_copy(taking *t, arena *a, error *err) {
    lake *view;
    TRY(copy_catalog(&view, t, a, err));
    if (t->out_of_reach) {
        observer_tell(t->observer, NOTICE_NO_BACKUP, NULL,
                      "the backup is incomplete: it holds the catalog and no files, because %s",
                      t->out_of_reach);
        return OK;
    }
    judge_result taken;
    const status result =
        objects_take_in(&taken, a, view, t->repository, t->ledger, t->settings, t->observer, err);
    t->objects_copied += taken.objects_copied;
    t->manifest.bytes_copied += taken.bytes_copied;
    TRY(result);
    const int64_t missing = (int64_t)taken.missing_ids.count;
    if (missing > 0)
        TRY(confirm_losses(t, a, &taken.missing_ids, err));
    for (size_t i = 0; i < taken.complaints.count; i++)
        observer_tell(t->observer, NOTICE_NO_BACKUP, NULL, "the backup is incomplete: %s",
                      taken.complaints.items[i]);
    if (missing > (int64_t)taken.complaints.count)
        observer_tell(t->observer, NOTICE_NO_BACKUP, NULL,
                      "%s files in all are missing or damaged; check the working folder, the mount "
                      "and --data-path",
                      format_count(a, missing));
    t->manifest.objects = taken.objects;
    t->manifest.bytes = taken.bytes;
    t->manifest.objects_missing = missing;
    t->manifest.complete = missing == 0;
    return OK;
}

static status copy_lake(taking *t, error *err) {
    status result = CONFLICT;
    for (int attempt = 0; result == CONFLICT && attempt < MOST_ATTEMPTS; attempt++) {
        SCRATCH(a);
        result = attempt_copy(t, a, err);
    }
    return result;
}

static status write_pieces(taking *t, error *err) {
    arena *a = t->arena;
    repository *r = t->repository;
    const char *list_file = scratch_file(r->config.scratch, a, ".parquet");
    TRY(ledger_write(t->ledger, list_file, err));
    content catalog, list;
    TRY(content_read_local(&catalog, a, t->catalog_file, err));
    TRY(content_read_local(&list, a, list_file, err));
    t->pieces.catalog = (backup_piece){catalog.bytes, catalog.sha256};
    t->pieces.list = (backup_piece){list.bytes, list.sha256};
    const content_copy copies[] = {
        {&catalog, repository_piece_path(a, r, t->manifest.id, CATALOG_PIECE)},
        {&list, repository_piece_path(a, r, t->manifest.id, LIST_PIECE)},
    };
    t->wrote_pieces = true;
    TRY(content_write(r->config.store, a, copies, COUNT_OF(copies), err));
    return manifest_write(r, &t->manifest, err);
}

/* Pruning marks a backup that it gives up before it looks for manifests. So it has either seen this
 * one's manifest, or left a trace here. */
static status confirm_lease(const taking *t, error *err) {
    lease_list leases;
    TRY(lease_read_all(&leases, t->arena, t->repository, err));
    bool held = false, given_up = false;
    for (size_t i = 0; i < leases.count; i++) {
        const lease *found = &leases.items[i];
        held = held || text_equal(found->path, t->lease.path);
        given_up = given_up || (found->kind == LEASE_REMOVE && text_equal(found->id, t->lease.id));
    }
    if (held && !given_up)
        return OK;
    return fail(err, CONFLICT,
                "the backup lost its lease, so pruning may have freed its objects; run it again");
}

static status take(taking *t, error *err) {
    TRY(find_storage(t, err));
    TRY(refuse_misuse(t, err));
    TRY(begin(t, err));
    TRY(copy_lake(t, err));
    TRY(write_pieces(t, err));
    return confirm_lease(t, err);
}

status backup_foresee(lake *l, repository *r, error *err) {
    taking t = {.arena = l->arena, .lake = l, .repository = r};
    TRY(find_storage(&t, err));
    TRY(refuse_misuse(&t, err));
    if (t.out_of_reach)
        return fail(err, UNSUPPORTED, "it would hold no files, because %s", t.out_of_reach);
    return OK;
}

/* False if a piece is left, which the lease must then stay to explain. */
static bool withdraw(const taking *t) {
    static const char *const names[] = {MANIFEST_NAME, CATALOG_PIECE, LIST_PIECE};
    error ignored;
    for (size_t i = 0; t->wrote_pieces && i < COUNT_OF(names); i++) {
        const char *path = repository_piece_path(t->arena, t->repository, t->manifest.id, names[i]);
        if (repository_remove(t->repository, path, &ignored) != OK)
            return false;
    }
    return true;
}

/* A restore looks for the source's catalog by it, from any working folder. */
static const char *full_label(arena *a, const lake *l) {
    const char *file;
    error ignored;
    if (!l->catalog_file || !text_ends_with(l->label, l->catalog_file) ||
        store_resolve(&file, a, l->store, l->catalog_file, &ignored) != OK)
        return l->label;
    return arena_printf(a, "%.*s%s", (int)(strlen(l->label) - strlen(l->catalog_file)), l->label,
                        file);
}

status backup_take(backup_result *out, lake *l, repository *r, const backup_settings *settings,
                   observer *o, error *err) {
    SCRATCH(a);
    const int64_t keep_us = settings->keep_us ? settings->keep_us : FAILSAFE_KEEP_US;
    taking t = {.arena = a, .lake = l, .repository = r, .settings = settings, .observer = o};
    t.manifest = (backup_manifest){.lake_label = full_label(a, l),
                                   .metadata_schema = l->metadata_schema,
                                   .lake_mark = l->mark,
                                   .encrypted = l->encrypted,
                                   .failsafe = settings->failsafe,
                                   .keep_us = settings->failsafe ? keep_us : 0,
                                   .pieces = &t.pieces};
    const status result = take(&t, err);
    if (result == OK || withdraw(&t))
        lease_end(r, &t.lease);
    const backup_manifest *m = &t.manifest;
    *out = (backup_result){.objects_copied = t.objects_copied, .bytes_copied = m->bytes_copied};
    if (result == OK) {
        snprintf(out->id, sizeof out->id, "%s", m->id);
        out->snapshot = m->snapshots.items[m->snapshots.count - 1].last;
        out->objects = m->objects;
        out->bytes = m->bytes;
        out->catalog_bytes = t.pieces.catalog.bytes;
        out->objects_missing = m->objects_missing;
        out->complete = m->complete;
    }
    return result;
}

/* Replacing a backup. Only the files that the draft has written are read. */

static status take_written(backup_object *object, taking *t, arena *a, const char *path,
                           const content_set *held, error *err) {
    store_object found;
    TRY(store_stat(&found, t->lake->store, path, err));
    store_file file = {.path = path, .bytes = found.bytes};
    TRY(store_fetch(t->lake->store, a, &file, 1, err));
    content source;
    TRY(content_read_local(&source, a, file.local, err));
    object->sha256 = source.sha256;
    object->bytes = source.bytes;
    if (content_set_has(held, source.sha256, source.bytes))
        return OK;
    const content_copy copy = {&source, repository_object_path(a, t->repository, source.sha256)};
    return content_write(t->repository->config.store, a, &copy, 1, err);
}

static status carry_file(taking *t, arena *a, ledger_file *file, const content_set *held,
                         error *err) {
    backup_object *object = &file->object;
    const char *path =
        arena_printf(a, "%s%s", object->outside ? "" : t->lake->data_path, object->path);
    if (file->known_sha256) {
        object->sha256 = file->known_sha256;
        if (!content_set_has(held, object->sha256, file->known.bytes))
            return fail(err, CORRUPT, "%s, the backup of %s, is missing or cut",
                        repository_object_path(a, t->repository, object->sha256), object->path);
    } else {
        const status taken = take_written(object, t, a, path, held, err);
        if (taken == NOT_FOUND) {
            t->manifest.objects_missing +=
                text_equal(object->kind, "data") || text_equal(object->kind, "delete");
            return OK;
        }
        TRY(taken);
        file->known = (file_state){.bytes = object->bytes};
    }
    t->manifest.objects++;
    t->manifest.bytes += file->known.bytes;
    return ledger_record(t->ledger, object, &file->known, err);
}

static status carry_files(taking *t, const backup_manifest *old, error *err) {
    SCRATCH(row);
    sql_rows *files;
    content_set held;
    TRY(ledger_plan(&files, t->arena, t->ledger, t->lake, true, err));
    TRY(repository_list_objects(&held, t->arena, t->repository, err));
    t->manifest.objects = t->manifest.bytes = t->manifest.objects_missing = 0;
    for (ledger_file file; ledger_next(&file, row, files); arena_free(row)) {
        TRY(stop_check(err));
        TRY(carry_file(t, row, &file, &held, err));
    }
    if (t->manifest.objects_missing > old->objects_missing)
        return fail(err, CORRUPT, "its replacement would lack files");
    t->manifest.objects_missing = old->objects_missing;
    return OK;
}

static status replace(taking *t, const backup_manifest *old, error *err) {
    repository *r = t->repository;
    backup_manifest only = *old;
    TRY(lease_take(&t->lease, t->arena, r, LEASE_BACKUP, t->manifest.id, err));
    TRY(await_pruning(t, err));
    TRY(ledger_open(&t->ledger, t->arena, r, &(manifest_list){&only, 1, 1}, t->observer, err));
    TRY(lake_drop_stale_zeros(t->lake, err));
    TRY(carry_files(t, old, err));
    t->catalog_file = scratch_file(t->lake->scratch, t->arena, ".duckdb");
    TRY(sql_duckdb_write_copy(t->lake->db, t->catalog_file, err));
    TRY(write_pieces(t, err));
    return confirm_lease(t, err);
}

status backup_replace(const char **id, arena *a, lake *draft, repository *r,
                      const backup_manifest *old, observer *o, error *err) {
    SCRATCH(work);
    taking t = {.arena = work,
                .lake = draft,
                .repository = r,
                .observer = o,
                .manifest = *old,
                .pieces.later_marks = old->pieces->later_marks};
    t.manifest.id = backup_id_beside(a, old->id);
    t.manifest.pieces = &t.pieces;
    const status result = replace(&t, old, err);
    if (result == OK || withdraw(&t))
        lease_end(r, &t.lease);
    *id = result == OK ? t.manifest.id : NULL;
    return result;
}
