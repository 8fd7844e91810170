/* The driver for local disks. A new object is written in place: nothing refers to it before it is
 * published, and what a crash leaves behind is an ordinary orphan. */
#include "store/local.h"

#include "base/hash_set.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    SYNC_THREADS = 16,   /* syncs that wait together share one journal commit */
    REMOVE_THREADS = 16, /* an unlink mostly waits for the disk */
    REMOVALS_A_THREAD = 8,
};

typedef struct local_driver {
    store_driver base;
    scratch *scratch;
    pthread_mutex_t mutex;
    arena memory;
    hash_set made_folders; /* by path; a parent must be synced for these to last */
} local_driver;

static status local_stat(store_object *out, store_driver *d, const char *path, error *err) {
    (void)d;
    struct stat info;
    if (stat(local_path(path), &info) != 0)
        return fail_errno(err, "cannot read %s", path);
    if (!S_ISREG(info.st_mode))
        return fail(err, FAILED, "%s is not a regular file", path);
    *out = local_object(path, &info);
    return OK;
}

static status local_identify(uint64_t *identity, bool *exists, store_driver *d, const char *path,
                             error *err) {
    (void)d;
    struct stat info;
    *exists = stat(local_path(path), &info) == 0;
    if (!*exists && errno != ENOENT && errno != ENOTDIR) {
        *exists = true;
        return fail_errno(err, "cannot look at %s", path);
    }
    *identity = *exists ? local_identity(&info) : hash_text(local_path(path));
    return OK;
}

/* Replaces a path that DuckDB would misread by a link to it. */
static status link_if_pattern(const char **path, arena *a, const local_driver *self,
                              const char *suffix, error *err) {
    if (!path_is_pattern(*path))
        return OK;
    const char *link = scratch_file(self->scratch, a, suffix);
    if (symlink(*path, link) != 0)
        return fail_errno(err, "cannot make the temporary link %s", link);
    *path = link;
    return OK;
}

static status local_fetch(store_driver *d, arena *a, store_file *files, size_t count, error *err) {
    for (store_file *file = files; file < files + count; file++) {
        store_object found = {0};
        TRY(local_stat(&found, d, file->path, err));
        if (found.bytes != file->bytes)
            return store_wrong_size(file->path, found.bytes, file->bytes, err);
        TRY(local_absolute(&file->local, a, file->path, err));
        TRY(link_if_pattern(&file->local, a, (local_driver *)d, ".parquet", err));
    }
    return OK;
}

/* `folder` is absolute, ends in a slash, and is as it was on return. */
static status make_folders(local_driver *self, char *folder, error *err) {
    if (access(folder, F_OK) == 0)
        return OK;
    for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
        const char next = slash[1];
        slash[1] = '\0';
        if (mkdir(folder, 0777) == 0)
            hash_set_add(&self->made_folders, hash_text(folder));
        else if (errno != EEXIST)
            return fail_errno(err, "cannot make the folder %s", folder);
        slash[1] = next;
    }
    return OK;
}

static status local_stage(store_driver *d, arena *a, store_file *file, error *err) {
    local_driver *self = (local_driver *)d;
    TRY(local_absolute(&file->local, a, file->path, err));
    char *folder = path_folder(a, file->local);
    pthread_mutex_lock(&self->mutex);
    const status made = make_folders(self, folder, err);
    pthread_mutex_unlock(&self->mutex);
    TRY(made);
    const char *name = path_name(file->local);
    if (path_is_pattern(name) || !path_is_pattern(folder))
        return link_if_pattern(&file->local, a, self, ".parquet", err);
    /* A link to the folder also serves a writer that renames its file into place. */
    const char *link = folder;
    TRY(link_if_pattern(&link, a, self, "", err));
    file->local = arena_printf(a, "%s/%s", link, name);
    return OK;
}

static void local_staged(store_driver *d, const store_file *file) {
    (void)d;
    const int fd = open(local_path(file->path), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return; /* publishing reports it */
#ifdef SYNC_FILE_RANGE_WRITE
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
    close(fd);
}

static status sync_one(void *context, size_t index, error *err) {
    const char *path = ((const text_list *)context)->items[index];
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot sync %s", path);
    status result = OK;
    /* Some file systems cannot sync a folder, and say so with EINVAL. */
    if (fsync(fd) != 0 && !(errno == EINVAL && text_ends_with(path, "/")))
        result = fail_errno(err, "cannot sync %s", path);
    close(fd);
    return result;
}

/* The folder of each file, and the parent of each such folder that this driver made. */
static text_list folders_to_sync(local_driver *self, arena *a, const text_list *files) {
    text_list folders = {0};
    hash_set seen = {.arena = a};
    pthread_mutex_lock(&self->mutex);
    for (size_t i = 0; i < files->count; i++) {
        const char *folder = path_folder(a, files->items[i]);
        while (hash_set_add(&seen, hash_text(folder))) {
            LIST_ADD(a, &folders, folder);
            if (!hash_set_has(&self->made_folders, hash_text(folder)))
                break;
            size_t bytes = strlen(folder);
            while (bytes > 1 && folder[bytes - 1] == '/')
                bytes--;
            folder = path_folder(a, arena_strndup(a, folder, bytes));
        }
    }
    pthread_mutex_unlock(&self->mutex);
    return folders;
}

status local_sync_files(arena *a, text_list *paths, error *err) {
    pool *threads = pool_open(a, (int)MIN(paths->count, SYNC_THREADS));
    return pool_for(threads, paths->count, sync_one, paths, err);
}

status local_sync_names(store_driver *d, arena *a, text_list *paths, error *err) {
    for (size_t i = 0; i < paths->count; i++)
        TRY(local_absolute(&paths->items[i], a, paths->items[i], err));
    text_list folders = folders_to_sync((local_driver *)d, a, paths);
    return local_sync_files(a, &folders, err);
}

static status local_publish(store_driver *d, const store_file *files, size_t count, error *err) {
    SCRATCH(a);
    text_list paths = {0};
    for (size_t i = 0; i < count; i++)
        LIST_ADD(a, &paths, local_path(files[i].path));
    TRY(local_sync_files(a, &paths, err));
    return local_sync_names(d, a, &paths, err);
}

typedef struct removals {
    store_removal *items;
    int *error_numbers;
} removals;

static status remove_one(void *context, size_t index, error *err) {
    (void)err;
    const removals *all = context;
    store_removal *item = &all->items[index];
    struct stat info;
    const char *path = local_path(item->path);
    const bool found = lstat(path, &info) == 0;
    if (found)
        item->bytes = S_ISREG(info.st_mode) ? info.st_size : 0;
    all->error_numbers[index] = found && unlink(path) == 0 ? 0 : errno;
    return OK;
}

static void note_removal(store_removal *item, arena *a, int error_number) {
    item->outcome = error_number ? NOT_FOUND : OK;
    item->message = NULL;
    if (error_number && error_number != ENOENT) {
        error cause;
        errno = error_number;
        item->outcome = fail_errno(&cause, "cannot delete %s", item->path);
        item->message = arena_strdup(a, cause.message);
    }
}

/* Ignores a request to stop: an interrupted task removes its unfinished outputs this way. */
static status local_remove(store_driver *d, arena *a, store_removal *items, size_t count,
                           error *err) {
    (void)d;
    SCRATCH(brief);
    removals all = {items, NEW_ARRAY(brief, int, count)};
    pool *threads = pool_open(brief, (int)MIN(count / REMOVALS_A_THREAD, REMOVE_THREADS));
    const status result = pool_for(threads, count, remove_one, &all, err);
    for (size_t i = 0; i < count; i++)
        note_removal(&items[i], a, all.error_numbers[i]);
    return result;
}

static status local_rename(store_driver *d, const char *path, const char *target, error *err) {
    (void)d;
    return rename(local_path(path), local_path(target)) == 0
               ? OK
               : fail_errno(err, "cannot rename %s", path);
}

static bool local_keeps_versions(store_driver *d, const char *path) {
    (void)d, (void)path;
    return false;
}

/* A folder that is yet to be made has the room of its nearest ancestor. */
static status measure_room(int64_t *bytes, arena *a, const char *folder, error *err) {
    TRY(local_absolute(&folder, a, folder, err));
    struct statvfs disk;
    while (statvfs(folder, &disk) != 0) {
        if (errno != ENOENT || !folder[1])
            return fail_errno(err, "cannot measure the free space in %s", folder);
        folder = path_folder(a, arena_strndup(a, folder, strlen(folder) - 1));
    }
    const bool unknown = disk.f_blocks == 0; /* as on some network and FUSE mounts */
    if (unknown || __builtin_mul_overflow(disk.f_bavail, disk.f_frsize, bytes))
        *bytes = INT64_MAX;
    return OK;
}

static status local_free_bytes(int64_t *bytes, store_driver *d, const char *folder, error *err) {
    (void)d;
    SCRATCH(a);
    return measure_room(bytes, a, folder, err);
}

static void close_driver(void *handle) {
    local_driver *self = handle;
    arena_free(&self->memory);
    pthread_mutex_destroy(&self->mutex);
}

store_driver *local_driver_open(arena *a, scratch *space) {
    local_driver *self = NEW(a, local_driver);
    self->base = (store_driver){
        .resolve = local_resolve,
        .stat = local_stat,
        .identify = local_identify,
        .list = local_list,
        .fetch = local_fetch,
        .stage = local_stage,
        .staged = local_staged,
        .publish = local_publish,
        .copy = local_copy,
        .remove = local_remove,
        .rename = local_rename,
        .keeps_versions = local_keeps_versions,
        .free_bytes = local_free_bytes,
    };
    self->scratch = space;
    self->made_folders.arena = &self->memory;
    pthread_mutex_init(&self->mutex, NULL);
    arena_defer(a, close_driver, self);
    return &self->base;
}
