/* Takes no lease, so that it can read a repository which it may not write. What pruning removes
 * meanwhile is no damage. */
#include "backup/repository/audit.h"

#include "backup/repository/layout.h"
#include "backup/restore/parts.h"
#include "base/stop.h"
#include "base/text.h"

typedef struct audit {
    repository *repository;
    observer *observer;
    pool *threads;
    content_set seen;
    restore_batch batch; /* its targets are the repository's objects */
} audit;

/* Pruning removes a backup's manifest before anything else. */
static bool was_pruned(const audit *u, arena *a, const backup_manifest *backup) {
    const char *manifest = repository_piece_path(a, u->repository, backup->id, MANIFEST_NAME);
    error ignored;
    return !backup->damage && store_stat(&(store_object){0}, u->repository->config.store, manifest,
                                         &ignored) == NOT_FOUND;
}

static status verify_batch(audit *u, const backup_manifest *backup, error *err) {
    TRY(restore_batch_compare(&u->batch, u->repository->config.store, u->threads, err));
    for (size_t i = 0; i < u->batch.items.count; i++) {
        const object_restoral *item = &u->batch.items.items[i];
        if (item->outcome != OK && !was_pruned(u, &u->batch.arena, backup))
            observer_tell(u->observer, NOTICE_DAMAGE, NULL, "%s, the copy of %s in backup %s, %s",
                          item->target, item->object.path, backup->id,
                          item->outcome == NOT_FOUND ? "is missing" : "has been cut or altered");
    }
    restore_batch_clear(&u->batch);
    return stop_check(err);
}

static status verify_backup(audit *u, arena *a, const backup_manifest *backup, bool restored,
                            error *err) {
    repository *r = u->repository;
    if (backup->damage)
        return fail(err, CORRUPT, "%s", backup->damage);
    const char *catalog;
    if (!restored)
        TRY(piece_fetch(&catalog, a, r, backup->id, CATALOG_PIECE, &backup->pieces->catalog, err));
    object_reader *reader;
    TRY(repository_read_objects(&reader, a, r, backup, err));
    for (backup_object object; object_reader_next(&object, reader);) {
        if (content_set_has(&u->seen, object.sha256, object.bytes))
            continue;
        content_set_add(&u->seen, object.sha256, object.bytes);
        const bool left_behind = object.outside && text_equal(object.kind, "queued");
        if (restored && !left_behind)
            continue;
        restore_batch_add(&u->batch, &object, "",
                          repository_object_path(&u->batch.arena, r, object.sha256));
        if (u->batch.items.count == RESTORE_BATCH_OBJECTS)
            TRY(verify_batch(u, backup, err));
    }
    return verify_batch(u, backup, err);
}

static status judge_backup(audit *u, const backup_manifest *backup, bool restored, error *err) {
    SCRATCH(a);
    const status result = verify_backup(u, a, backup, restored, err);
    if (result == CORRUPT && !was_pruned(u, a, backup))
        observer_tell(u->observer, NOTICE_DAMAGE, NULL, "backup %s is damaged: %s", backup->id,
                      err->message);
    restore_batch_clear(&u->batch);
    return result == CORRUPT ? OK : result;
}

static status judge_all(audit *u, arena *a, const backup_manifest *restored, error *err) {
    manifest_list backups;
    TRY(repository_backups(&backups, a, u->repository, err));
    TRY(judge_backup(u, restored, true, err));
    for (size_t i = backups.count; i-- > 0;)
        if (!text_equal(backups.items[i].id, restored->id))
            TRY(judge_backup(u, &backups.items[i], false, err));
    return OK;
}

status repository_audit(repository *r, const backup_manifest *restored, int threads, observer *o,
                        error *err) {
    SCRATCH(a);
    audit u = {.repository = r,
               .observer = o,
               .threads = pool_open(a, threads),
               .seen = content_set_open(a)};
    return judge_all(&u, a, restored, err);
}
