/* The driver for local disks. A new object is written in place: nothing refers to it before it is
 * published, and what a crash leaves behind is an ordinary orphan. */
#include "store/local.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/crypto.h"
#include "base/file.h"
#include "base/hash_set.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/stop.h"
#include "base/text.h"
#include "os/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    SYNC_THREADS = 16,   /* syncs that wait together share one journal commit */
    REMOVE_THREADS = 48, /* an unlink mostly waits for the disk */
    REMOVALS_A_THREAD = 8,
    EARLY_WRITE_BYTES = 256 << 10,
};

typedef struct local_driver {
    store_driver base;
    scratch *scratch;
    pthread_mutex_t mutex;
    arena memory;
    hash_set made_folders; /* by path; a parent must be synced for these to last */
} local_driver;

/* The spellings of a local path, and the identity of what it names. */

const char *local_path(const char *path) {
    if (strncasecmp(path, "file://", 7) == 0) {
        const char *after_host = strchr(path + 7, '/');
        return after_host ? after_host : path;
    }
    return strncasecmp(path, "file:/", 6) == 0 ? path + 5 : path;
}

static uint64_t local_identity(const struct stat *info) {
    return hash_pair(info->st_dev, info->st_ino);
}

static store_object local_object(const char *path, const struct stat *info) {
    return (store_object){
        .path = path,
        .bytes = info->st_size,
        .modified_us = info->st_mtim.tv_sec * SECOND_US + info->st_mtim.tv_nsec / 1000,
        .identity = local_identity(info),
    };
}

static status local_absolute(const char **absolute, arena *a, const char *path, error *err) {
    *absolute = path = local_path(path);
    if (*path == '/')
        return OK;
    char working[PATH_MAX];
    if (!getcwd(working, sizeof working))
        return fail(err, FAILED, "cannot tell where %s is: the working folder: %s", path,
                    strerror(errno));
    *absolute = arena_printf(a, "%s/%s", working, path);
    return OK;
}

/* Adds the names of folders that do not exist, less the empty ones and ".". */
static void add_folders(buffer *path, const char *names) {
    for (size_t bytes; *names; names += bytes + (names[bytes] == '/')) {
        bytes = strcspn(names, "/");
        if (bytes > 1 || (bytes == 1 && *names != '.'))
            buffer_printf(path, "%.*s/", (int)bytes, names);
    }
}

static status local_resolve(const char **resolved, arena *a, store_driver *d, const char *path,
                            error *err) {
    (void)d;
    TRY(local_absolute(&path, a, file_expand_home(a, path), err)); /* as DuckDB reads it */
    char *existing = path_folder(a, path), real[PATH_MAX];
    size_t bytes = strlen(existing);
    while (!realpath(existing, real)) {
        if ((errno != ENOENT && errno != ENOTDIR) || bytes <= 1)
            return fail_errno(err, "cannot look into %s", existing);
        do
            bytes--;
        while (existing[bytes - 1] != '/');
        existing[bytes] = '\0';
    }
    buffer text = {.arena = a};
    buffer_printf(&text, "%s%s", real, real[1] ? "/" : "");
    add_folders(&text, path_folder(a, path + bytes));
    buffer_add(&text, path_name(path));
    *resolved = buffer_text(&text);
    return OK;
}

/* Lists a local folder. Each folder is entered once, and linked folders last, so that a file which
 * has a real path below the root is reported under that. */

typedef struct walk {
    arena *arena;
    store_visitor visit;
    void *context;
    text_list folders, linked_folders; /* still to enter */
    hash_set entered;
    buffer path;
} walk;

/* Never NOT_FOUND, which would say that the root is missing. */
static status cannot_list(const char *path, error *err) {
    return fail(err, errno == EACCES ? DENIED : FAILED, "cannot list %s: %s", path,
                strerror(errno));
}

static status visit_entry(walk *w, int fd, const char *folder, const char *name, error *err) {
    buffer_clear(&w->path);
    buffer_add(&w->path, folder);
    buffer_add(&w->path, name);
    const char *path = buffer_text(&w->path);
    struct stat info;
    int failed = fstatat(fd, name, &info, AT_SYMLINK_NOFOLLOW);
    const bool linked = !failed && S_ISLNK(info.st_mode);
    if (linked)
        failed = fstatat(fd, name, &info, 0);
    if (failed) /* it vanished, or is a link to nothing */
        return errno == ENOENT ? OK : cannot_list(path, err);
    if (S_ISDIR(info.st_mode)) {
        text_list *pending = linked ? &w->linked_folders : &w->folders;
        LIST_ADD(w->arena, pending, arena_printf(w->arena, "%s/", path));
    }
    if (!S_ISREG(info.st_mode))
        return OK;
    store_object object = local_object(path, &info);
    if (linked)
        object.bytes = 0;
    return w->visit(w->context, &object, err);
}

static status visit_entries(walk *w, DIR *entries, const char *folder, error *err) {
    const int fd = dirfd(entries);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) != 0)
        return cannot_list(folder, err);
    if (!hash_set_add(&w->entered, local_identity(&info)))
        return OK;
    for (;;) {
        TRY(stop_check(err));
        errno = 0;
        const struct dirent *entry = readdir(entries);
        if (!entry)
            return errno ? cannot_list(folder, err) : OK;
        if (!path_is_dots(entry->d_name))
            TRY(visit_entry(w, fd, folder, entry->d_name, err));
    }
}

static status enter(walk *w, const char *folder, bool is_root, error *err) {
    DIR *entries = opendir(local_path(folder));
    if (!entries && errno == ENOENT)
        return is_root ? fail_errno(err, "cannot list %s", folder) : OK;
    if (!entries)
        return cannot_list(folder, err);
    const status result = visit_entries(w, entries, folder, err);
    closedir(entries);
    return result;
}

static status local_list(store_driver *d, const char *folder, store_visitor visit, void *context,
                         error *err) {
    (void)d;
    SCRATCH(a);
    walk w = {.arena = a, .visit = visit, .context = context, .entered.arena = a, .path.arena = a};
    TRY(enter(&w, folder, true, err));
    while (w.folders.count + w.linked_folders.count) {
        text_list *pending = w.folders.count ? &w.folders : &w.linked_folders;
        TRY(enter(&w, pending->items[--pending->count], false, err));
    }
    return OK;
}

/* Reads and writes objects. */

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
    disk_start_writing(fd, 0, 0);
    close(fd);
}

static status sync_one(void *context, size_t index, error *err) {
    return disk_sync(((const text_list *)context)->items[index], err);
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

static status local_sync_files(arena *a, text_list *paths, error *err) {
    pool *threads = pool_open(a, (int)MIN(paths->count, SYNC_THREADS));
    return pool_for(threads, paths->count, sync_one, paths, err);
}

static status local_sync_names(store_driver *d, arena *a, text_list *paths, error *err) {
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

static void remove_partials(void *handle) {
    const text_list *partials = handle;
    for (size_t i = 0; i < partials->count; i++)
        if (partials->items[i])
            unlink(partials->items[i]);
}

/* A copy gets its name only when it is whole. All are synced together, to share the disk's waits.
 */
static status local_copy(store_driver *d, const store_pair *pairs, size_t count, error *err) {
    SCRATCH(a);
    text_list *partials = NEW(a, text_list), names = {0};
    arena_defer(a, remove_partials, partials);
    for (size_t i = 0; i < count; i++) {
        LIST_ADD(a, &names, local_path(pairs[i].target));
        store_file partial = {.path = arena_printf(a, "%s.%s.partial",
                                                   path_folder(a, names.items[i]), crypto_uuid(a))};
        LIST_ADD(a, partials, partial.path);
        TRY(local_stage(d, a, &partial, err));
        TRY(disk_copy(partial.path, local_path(pairs[i].source), err));
        if (pairs[i].bytes >= EARLY_WRITE_BYTES)
            local_staged(d, &partial);
    }
    const int disk = disk_open_shared(a, partials);
    TRY(disk >= 0 ? disk_sync_shared(disk, pairs->target, err)
                  : local_sync_files(a, partials, err));
    for (size_t i = 0; i < count; i++) {
        if (rename(partials->items[i], names.items[i]) != 0)
            return fail_errno(err, "cannot write %s", pairs[i].target);
        partials->items[i] = NULL;
    }
    return disk >= 0 ? disk_sync_shared(disk, pairs->target, err)
                     : local_sync_names(d, a, &names, err);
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
static status local_free_bytes(int64_t *bytes, store_driver *d, const char *folder, error *err) {
    (void)d;
    SCRATCH(a);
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

static void close_driver(void *handle) {
    local_driver *self = handle;
    arena_free(&self->memory);
    pthread_mutex_destroy(&self->mutex);
}

store_driver *local_driver_open(arena *a, scratch *space, const storage_settings *settings) {
    (void)settings;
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
