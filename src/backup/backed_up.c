/* What the backups hold of a lake's files: by their lists, and by reading the copies. */
#include "backup/backed_up.h"

#include "backup/repository/layout.h"
#include "base/hash_set.h"
#include "base/stop.h"
#include "base/text.h"

/* Goes by the backups' lists of objects. Only a drill shows that the objects are sound. */

void backup_lookup_want(backup_lookup *h, arena *a, const char *path) {
    LIST_ADD(a, h, (looked_up_file){.path_hash = (int64_t)hash_text(path)});
}

/* Returns how many of the wanted files this was. The queue can hold one twice. */
static size_t note_object(backup_lookup *h, const char *path, const char *backup_id) {
    const int64_t hash = (int64_t)hash_text(path);
    const size_t first = LIST_LOWER_BOUND(h, &hash, compare_int64);
    size_t at = first;
    for (; at < h->count && h->items[at].path_hash == hash && !h->items[at].backup_id; at++)
        h->items[at].backup_id = backup_id;
    return at - first;
}

static status search(size_t *left, backup_lookup *h, arena *a, repository *r,
                     const backup_manifest *backup, error *err) {
    TRY(stop_check(err));
    if (backup->damage)
        return fail(err, CORRUPT, "backup %s is damaged: %s", backup->id, backup->damage);
    object_reader *reader;
    TRY(repository_read_objects(&reader, a, r, backup, err));
    for (backup_object object; object_reader_next(&object, reader);)
        if (!object.outside)
            *left -= note_object(h, object.path, backup->id);
    return OK;
}

status backup_lookup_run(backup_lookup *h, arena *a, repository *r, const lake *l, observer *o,
                         error *err) {
    LIST_SORT(h, compare_int64);
    manifest_list backups = {0};
    TRY(repository_backups(&backups, a, r, err));
    TRY(repository_check_owner(r, l, &backups, err));
    for (size_t i = backups.count, left = h->count; i-- > 0 && left > 0;) {
        SCRATCH(work);
        const status result = search(&left, h, work, r, &backups.items[i], err);
        if (result == CORRUPT)
            observer_tell(o, NOTICE_DAMAGE, NULL, "%s", err->message);
        else
            TRY(result);
    }
    return OK;
}

const char *backup_lookup_result(const backup_lookup *h, const char *path) {
    const int64_t hash = (int64_t)hash_text(path);
    const size_t at = LIST_LOWER_BOUND(h, &hash, compare_int64);
    return at < h->count && h->items[at].path_hash == hash ? h->items[at].backup_id : NULL;
}

static status add_backup(coverage *out, arena *a, arena *work, repository *r,
                         const backup_manifest *backup, error *err) {
    object_reader *reader;
    TRY(repository_read_objects(&reader, work, r, backup, err));
    for (size_t i = 0; i < backup->snapshots.count; i++)
        LIST_ADD(a, &out->snapshots, backup->snapshots.items[i]);
    for (backup_object object; object_reader_next(&object, reader);)
        coverage_add_file(out, a, object.path, object.bytes, object.file_id, object.sha256);
    coverage_seal(out);
    return OK;
}

status backup_read_coverage(coverage *out, arena *a, repository *r, const char *id, error *err) {
    SCRATCH(work);
    manifest_list backups = {0};
    TRY(repository_backups(&backups, work, r, err));
    const backup_manifest *backup = NULL;
    for (size_t i = 0; i < backups.count; i++)
        if (text_equal(backups.items[i].id, id))
            backup = &backups.items[i];
    if (!backup || backup->damage)
        return fail(err, CORRUPT, "backup %s cannot be read back: %s", id,
                    backup ? backup->damage : "it is not in the repository");
    return add_backup(out, a, work, r, backup, err);
}

status backup_read_newest_coverage(coverage *out, arena *a, repository *r, const lake *l,
                                   error *err) {
    SCRATCH(work);
    manifest_list backups = {0};
    TRY(repository_backups(&backups, work, r, err));
    TRY(repository_check_owner(r, l, &backups, err));
    const bool has_own = backups_newest_at(&backups, l->data_path) != NULL;
    for (size_t i = backups.count; i-- > 0;) {
        const backup_manifest *backup = &backups.items[i];
        if (backup->damage || backup->objects == 0 ||
            (has_own && !text_equal(backup->data_path, l->data_path)))
            continue;
        const status result = add_backup(out, a, work, r, backup, err);
        if (result != CORRUPT)
            return result;
    }
    return OK;
}

/* The copies are read in parallel chunks. Bad ones are rare, and are replaced one at a time. */

typedef struct verification {
    repository *repository;
    const backed_file *files;
    bool *sound;
    LIST(size_t) bounds; /* where each chunk starts, and where the last ends */
} verification;

static content copy_of(arena *a, const repository *r, const backed_file *file) {
    return (content){.path = repository_object_path(a, r, file->sha256), .bytes = file->bytes};
}

static bool is_sound(const content *found, const backed_file *file) {
    return found->outcome == OK && text_equal(found->sha256, file->sha256);
}

static status read_chunk(void *context, size_t index, error *err) {
    TRY(stop_check(err));
    const verification *v = context;
    const size_t first = v->bounds.items[index], count = v->bounds.items[index + 1] - first;
    SCRATCH(a);
    content *copies = NEW_ARRAY(a, content, count);
    for (size_t i = 0; i < count; i++)
        copies[i] = copy_of(a, v->repository, &v->files[first + i]);
    const status result = content_read(v->repository->config.store, a, copies, count, err);
    for (size_t i = 0; result == OK && i < count; i++)
        v->sound[first + i] = is_sound(&copies[i], &v->files[first + i]);
    return result;
}

static status replace(repository *r, store *originals, arena *a, observer *o,
                      const backed_file *file, error *err) {
    content original = {.path = file->path, .bytes = file->bytes}, copy = copy_of(a, r, file);
    TRY(content_read(originals, a, &original, 1, err));
    if (original.outcome == NOT_FOUND)
        return OK;
    if (!is_sound(&original, file))
        return fail(err, CORRUPT,
                    "the original has been altered too; delete the copy, and the next run backs "
                    "the file up as it is");
    TRY(content_write(r->config.store, a, &(content_copy){&original, copy.path}, 1, err));
    TRY(content_read(r->config.store, a, &copy, 1, err));
    if (!is_sound(&copy, file))
        return fail(err, CORRUPT,
                    "a new copy reads back wrong too; check the repository's storage");
    observer_tell(o, NOTICE_INFO, NULL,
                  "%s, the backup of %s, was damaged and has been replaced; `dredge drill` checks "
                  "the others",
                  copy.path, file->path);
    return OK;
}

status copies_verify(repository *r, store *originals, arena *a, int threads, observer *o,
                     backed_file *files, size_t count, error *err) {
    verification v = {.repository = r, .files = files, .sound = NEW_ARRAY(a, bool, count)};
    int64_t bytes = 0;
    for (size_t i = 0, first = 0; i < count; bytes += files[i++].bytes) {
        if (i == 0 || i - first == CHUNK_FILES || bytes >= CHUNK_BYTES) {
            LIST_ADD(a, &v.bounds, i);
            first = i;
            bytes = 0;
        }
    }
    LIST_ADD(a, &v.bounds, count);
    TRY(pool_for(pool_open(a, threads), v.bounds.count - 1, read_chunk, &v, err));
    for (size_t i = 0; i < count; i++) {
        if (v.sound[i])
            continue;
        SCRATCH(work);
        if (replace(r, originals, work, o, &files[i], err) != OK)
            files[i].objection =
                arena_printf(a, "its copy %s is damaged, and cannot be replaced: %s",
                             copy_of(work, r, &files[i]).path, err->message);
        TRY(stop_check(err));
    }
    return OK;
}
