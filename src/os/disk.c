#include "os/disk.h"

#include "base/stop.h"
#include "base/text.h"
#include "os/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    STRIDE_BYTES = 64 << 20, /* between looks for a request to stop */
};

static void close_file(void *fd) {
    close(*(const int *)fd);
}

int disk_open(arena *a, const char *path, int flags, unsigned mode) {
    int *fd = NEW(a, int);
    *fd = open(path, flags | O_CLOEXEC, mode);
    const int cause = errno;
    if (*fd >= 0)
        arena_defer(a, close_file, fd);
    errno = cause;
    return *fd;
}

bool disk_set_up_descriptor(int fd, bool blocks) {
    return fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 && (blocks || fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
}

static status copy_content(int to, int from, const char *target, const char *source, error *err) {
    if (system_clone(to, from))
        return OK;
    for (off_t at = 0;;) {
        TRY(stop_check(err));
        const ssize_t bytes = system_copy(to, from, at, STRIDE_BYTES);
        at += MAX(bytes, 0);
        if (bytes == 0)
            return OK;
        if (bytes < 0 && errno != EINTR)
            return fail_errno(err, "cannot copy %s to %s", source, target);
    }
}

status disk_copy(const char *target, const char *source, error *err) {
    SCRATCH(a);
    const int from = disk_open(a, source, O_RDONLY, 0);
    if (from < 0)
        return fail_errno(err, "cannot read %s", source);
    const int to = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (to < 0)
        return fail_errno(err, "cannot write %s", target);
    const status result = copy_content(to, from, target, source, err);
    return close(to) == 0 || result != OK ? result : fail_errno(err, "cannot write %s", target);
}

status disk_replace(const char *path, const char *text, unsigned flags, error *err) {
    SCRATCH(a);
    const char *draft = arena_printf(a, "%s.new", path);
    const int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW,
                        flags & REPLACE_PRIVATE ? 0600 : 0666);
    if (fd < 0)
        return fail_errno(err, "cannot create %s", draft);
    const bool written =
        dprintf(fd, "%s", text) >= 0 && (!(flags & REPLACE_DURABLE) || !system_sync(fd));
    if (close(fd) == 0 && written && rename(draft, path) == 0)
        return OK;
    const status result = fail_errno(err, "cannot write %s", path);
    unlink(draft);
    return result;
}

status disk_copy_access(const char *target, const char *source, error *err) {
    struct stat info;
    if (stat(source, &info) == 0 && chown(target, info.st_uid, info.st_gid) == 0 &&
        chmod(target, info.st_mode & ALLPERMS) == 0)
        return OK;
    return fail_errno(err, "cannot give %s the owner and mode of %s", target, source);
}

static const char *aside_name(arena *a, const char *draft) {
    return arena_printf(a, "%s.old", draft);
}

/* The draft stands in under the path while the file is written. Whoever opened it meanwhile finds
 * it empty afterwards, and cannot take it for the file. */
status disk_overwrite(arena *held, const char *path, const char *draft, error *err) {
    const char *aside = aside_name(held, draft);
    const int to = disk_open(held, path, O_WRONLY, 0), from = disk_open(held, draft, O_RDWR, 0);
    if (to < 0 || from < 0 || system_sync(from) != 0 || link(path, aside) != 0 ||
        rename(draft, path) != 0)
        return fail_errno(err, "cannot replace %s", path);
    TRY(disk_sync_name(path, err));
    if (ftruncate(to, 0) != 0)
        return fail_errno(err, "cannot write %s", aside);
    TRY(copy_content(to, from, aside, path, err));
    if (system_sync(to) != 0 || rename(aside, path) != 0)
        return fail_errno(err, "cannot write %s", aside);
    TRY(disk_sync_name(path, err));
    return ftruncate(from, 0) == 0 ? OK : fail_errno(err, "cannot empty %s", draft);
}

void disk_remove_draft(const char *draft) {
    SCRATCH(a);
    unlink(draft);
    unlink(aside_name(a, draft));
}

status disk_sync(const char *path, error *err) {
    SCRATCH(a);
    const int fd = disk_open(a, path, O_RDONLY, 0);
    /* Some file systems cannot sync a folder, and say so with EINVAL. */
    if (fd >= 0 && (system_sync(fd) == 0 || (errno == EINVAL && text_ends_with(path, "/"))))
        return OK;
    return fail_errno(err, "cannot sync %s", path);
}

status disk_sync_name(const char *path, error *err) {
    SCRATCH(a);
    const char *folder = path_folder(a, path);
    return disk_sync(*folder ? folder : "./", err);
}

static void close_folder(void *folder) {
    closedir(folder);
}

static status find_empty(bool *empty, text_list *out, arena *a, const char *folder, char sign,
                         error *err) {
    SCRATCH(work);
    *empty = false;
    DIR *entries = opendir(folder);
    if (!entries)
        return errno == ENOENT ? OK : fail_errno(err, "cannot list %s", folder);
    arena_defer(work, close_folder, entries);
    *empty = true;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        const char *name = entry->d_name;
        bool inner_empty = text_equal(name, ".") || text_equal(name, "..");
        struct stat info;
        if (strchr(name, sign) && fstatat(dirfd(entries), name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISDIR(info.st_mode)) {
            const char *inner = arena_printf(work, "%s%s/", folder, name);
            TRY(find_empty(&inner_empty, out, a, inner, sign, err));
            if (inner_empty)
                LIST_ADD(a, out, arena_strdup(a, inner));
        }
        *empty &= inner_empty;
    }
    return OK;
}

status disk_find_empty_folders(text_list *out, arena *a, const char *folder, char sign,
                               error *err) {
    bool empty;
    return find_empty(&empty, out, a, folder, sign, err);
}

status disk_remove_folder(const char *path, error *err) {
    if (rmdir(path) == 0 || errno == ENOENT || errno == ENOTEMPTY || errno == EEXIST)
        return OK;
    return fail_errno(err, "cannot remove the empty folder %s", path);
}
