/* Mends the files of a live lake from its backups, newest first. The catalog is only read. */
#include "backup/restore/parts.h"

#include "base/hash_set.h"
#include "base/stop.h"
#include "base/text.h"
#include "lake/files/data_path.h"
#include "lake/files/inventory.h"
#include "lake/state/released.h"

typedef struct mender {
    lake *lake;
    repository *repository;
    observer *observer;
    restore_result *result;
    pool *threads;
    locator *locator;
    hash_set wanted;         /* by version_key */
    hash_set sound, damaged; /* by the hash of the full path */
    restore_batch batch;
} mender;

/* DuckLake never uses one of its own names twice. A registered file can be replaced under its name
 * and registered again, so there the id must agree too, or new data would give way to old. */
static uint64_t version_key(const mender *m, const char *path, int64_t bytes, int64_t file_id) {
    const uint64_t key = hash_pair(hash_text(path), (uint64_t)bytes);
    const bool unique = file_author_of(path_name(path), m->lake->mark) != AUTHOR_UNKNOWN;
    return unique ? key : hash_pair(key, (uint64_t)file_id);
}

typedef status (*file_work)(mender *m, const source_file *file, error *err);

/* Spells each path as a backup's object is spelled when it is put under this data path. */
static status for_recorded_files(mender *m, file_work work, error *err) {
    SCRATCH(query);
    SCRATCH(row);
    sql_rows *rows;
    int64_list released; /* and not lost */
    TRY(lake_read_recorded_files(&rows, query, m->lake, err));
    TRY(lake_list_released(&released, query, m->lake, RELEASE_CLAIMED, err));
    for (source_file file; lake_next_recorded_file(&file, row, m->lake, rows); arena_free(row)) {
        if (int64_list_has(&released, file.file_id))
            continue;
        const lake_place place = locator_place(m->locator, row, file.path);
        if (place.inside)
            file.path = arena_printf(row, "%s%s", m->lake->data_path, place.inside);
        TRY(work(m, &file, err));
    }
    return OK;
}

static status want(mender *m, const source_file *file, error *err) {
    hash_set_add(&m->wanted, version_key(m, file->path, file->bytes, file->file_id));
    m->result->objects++;
    m->result->bytes += file->bytes;
    return stop_check(err);
}

static status mend_batch(mender *m, error *err) {
    TRY(restore_batch_compare(&m->batch, m->lake->store, m->threads, err));
    object_restoral *items = m->batch.items.items;
    size_t count = 0;
    for (size_t i = 0; i < m->batch.items.count; i++) {
        hash_set_add(items[i].outcome == OK ? &m->sound : &m->damaged, hash_text(items[i].target));
        if (items[i].outcome == OK)
            continue;
        items[i].outcome = OK;
        m->observer->progress(m->observer, PROGRESS_BYTES, items[i].object.bytes, 0);
        items[count++] = items[i];
    }
    if (count > 0 && m->lake->mode != LAKE_READ)
        TRY(repository_restore_objects(m->repository, &m->batch.arena, m->threads, m->observer,
                                       items, count, err));
    for (size_t i = 0; i < count; i++) {
        if (items[i].outcome != OK) {
            observer_tell(m->observer, NOTICE_PROBLEM, NULL, "%s", items[i].message);
            continue;
        }
        hash_set_add(&m->sound, hash_text(items[i].target));
        restore_count(m->result, m->observer, &items[i]);
    }
    restore_batch_clear(&m->batch);
    return OK;
}

static status mend_from(mender *m, arena *a, const backup_manifest *backup, error *err) {
    if (backup->damage)
        return fail(err, CORRUPT, "backup %s is damaged: %s", backup->id, backup->damage);
    object_reader *reader;
    TRY(repository_read_objects(&reader, a, m->repository, backup, err));
    for (backup_object object; object_reader_next(&object, reader);) {
        arena row = {0};
        const char *path =
            arena_printf(&row, "%s%s", object.outside ? "" : m->lake->data_path, object.path);
        if (hash_set_has(&m->wanted, version_key(m, path, object.bytes, object.file_id)) &&
            !hash_set_has(&m->sound, hash_text(path)) && !lake_path_floats(m->lake, path))
            restore_batch_add(&m->batch, &object, "", path);
        arena_free(&row);
        if (m->batch.items.count == RESTORE_BATCH_OBJECTS)
            TRY(mend_batch(m, err));
    }
    return mend_batch(m, err);
}

/* A file that is newer than every backup can be judged only by its size. */
static status tell_if_lost(mender *m, const source_file *file, error *err) {
    if (hash_set_has(&m->sound, hash_text(file->path)))
        return OK;
    store_object found;
    const status seen = store_stat(&found, m->lake->store, file->path, err);
    if (seen != NOT_FOUND)
        TRY(seen);
    if (seen != OK && lake_path_floats(m->lake, file->path))
        observer_tell(
            m->observer, NOTICE_PROBLEM, NULL,
            "%s is not put back, as a relative path may mean any folder; run dredge where "
            "the writers do, or make it absolute in the catalog",
            file->path);
    else if (seen != OK || found.bytes != file->bytes ||
             hash_set_has(&m->damaged, hash_text(file->path)))
        observer_tell(m->observer, NOTICE_DAMAGE, NULL,
                      "%s is %s, and no backup could supply it; `dredge check` says what is lost",
                      file->path, seen == OK ? "damaged" : "missing");
    return stop_check(err);
}

static bool is_of_lake(const backup_manifest *backup, const lake *l) {
    return backup->damage || text_equal(backup->lake_mark, l->mark);
}

static status mend(mender *m, arena *a, error *err) {
    manifest_list backups = {0};
    TRY(repository_backups(&backups, a, m->repository, err));
    TRY(lake_require_anchor(m->lake, NULL, err));
    TRY(locator_open(&m->locator, a, m->lake, err));
    TRY(for_recorded_files(m, want, err));
    bool any = false;
    for (size_t i = backups.count; i-- > 0 && !(any && m->sound.count == m->wanted.count);) {
        if (!is_of_lake(&backups.items[i], m->lake))
            continue;
        any = true;
        arena work = {0};
        const status result = mend_from(m, &work, &backups.items[i], err);
        arena_free(&work);
        restore_batch_clear(&m->batch);
        if (result != CORRUPT)
            TRY(result);
        else
            observer_tell(m->observer, NOTICE_PROBLEM, NULL, "%s", err->message);
    }
    if (!any)
        return fail(err, INVALID, "%s holds no backup of %s; check --repo",
                    repository_path(m->repository), m->lake->label);
    return for_recorded_files(m, tell_if_lost, err);
}

status restore_missing_objects(restore_result *out, lake *l, repository *r, int threads,
                               observer *o, error *err) {
    *out = (restore_result){.label = l->label, .data_path = l->data_path, .snapshot = NONE};
    SCRATCH(a);
    mender m = {.lake = l,
                .repository = r,
                .observer = o,
                .result = out,
                .threads = pool_open(a, threads),
                .wanted = {.arena = a},
                .sound = {.arena = a},
                .damaged = {.arena = a}};
    return mend(&m, a, err);
}
