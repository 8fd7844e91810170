/* The copies are read in parallel chunks. Bad ones are rare, and are replaced one at a time. */
#include "backup/copies.h"

#include "backup/layout.h"
#include "base/stop.h"
#include "base/text.h"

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
        arena work = {0};
        if (replace(r, originals, &work, o, &files[i], err) != OK)
            files[i].objection =
                arena_printf(a, "its copy %s is damaged, and cannot be replaced: %s",
                             copy_of(&work, r, &files[i]).path, err->message);
        arena_free(&work);
        TRY(stop_check(err));
    }
    return OK;
}
