/* Copies local files. A copy shares blocks with its source where the file system can, but is never
 * a hard link, which damage to one would damage too. It gets its name only when it is whole. */
#include "store/local.h"

#include "base/crypto.h"
#include "base/stop.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    STRIDE_BYTES = 64 << 20, /* between looks for a request to stop */
    EARLY_WRITE_BYTES = 256 << 10,
    MANY_FILES = 64,
};

static status copy_content(int to, int from, const store_pair *pair, error *err) {
    if (ioctl(to, FICLONE, from) == 0)
        return OK;
    for (;;) {
        TRY(stop_check(err));
        ssize_t bytes = copy_file_range(from, NULL, to, NULL, STRIDE_BYTES, 0);
        if (bytes <= 0) /* it does not work between all file systems */
            bytes = sendfile(to, from, NULL, STRIDE_BYTES);
        if (bytes == 0)
            return OK;
        if (bytes < 0 && errno != EINTR)
            return fail_errno(err, "cannot copy %s to %s", pair->source, pair->target);
    }
}

/* Leaves the copy under a temporary name. */
static status write_partial(store_file *partial, store_driver *d, arena *a, const store_pair *pair,
                            error *err) {
    const char *folder = path_folder(a, local_path(pair->target));
    partial->path = arena_printf(a, "%s.%s.partial", folder, crypto_uuid(a));
    TRY(d->stage(d, a, partial, err));
    const int from = open(local_path(pair->source), O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return fail_errno(err, "cannot read %s", pair->source);
    const int to = open(partial->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    status result = to < 0 ? fail_errno(err, "cannot write %s", pair->target)
                           : copy_content(to, from, pair, err);
    close(from);
    if (to >= 0 && close(to) != 0 && result == OK)
        result = fail_errno(err, "cannot write %s", pair->target);
    return result;
}

/* One sync of a whole file system costs far less than one for each of many files. Returns a
 * descriptor for that, or -1 unless all lie on one file system whose syncfs is known to wait. */
static int open_shared_disk(const store_file *files, size_t count) {
    if (count < MANY_FILES)
        return -1;
    struct stat first, other;
    struct statfs disk;
    const int fd = open(files->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    bool shared = fstat(fd, &first) == 0 && fstatfs(fd, &disk) == 0 &&
                  (disk.f_type == EXT4_SUPER_MAGIC || disk.f_type == XFS_SUPER_MAGIC ||
                   disk.f_type == BTRFS_SUPER_MAGIC);
    for (size_t i = 1; shared && i < count; i++)
        shared = stat(files[i].path, &other) == 0 && other.st_dev == first.st_dev;
    if (!shared)
        close(fd);
    return shared ? fd : -1;
}

static status sync_disk(int disk, const char *path, error *err) {
    return syncfs(disk) == 0 ? OK : fail_errno(err, "cannot sync the disk of %s", path);
}

static status put_in_place(store_file *partials, store_driver *d, arena *a, int disk,
                           const store_pair *pairs, size_t count, error *err) {
    text_list contents = {0}, names = {0};
    for (size_t i = 0; i < count; i++) {
        LIST_ADD(a, &contents, partials[i].path);
        LIST_ADD(a, &names, pairs[i].target);
    }
    TRY(disk >= 0 ? sync_disk(disk, pairs->target, err) : local_sync_files(a, &contents, err));
    for (size_t i = 0; i < count; i++) {
        if (rename(partials[i].path, local_path(pairs[i].target)) != 0)
            return fail_errno(err, "cannot write %s", pairs[i].target);
        partials[i].path = NULL;
    }
    return disk >= 0 ? sync_disk(disk, pairs->target, err) : local_sync_names(d, a, &names, err);
}

/* All are synced together, so that they share the disk's waits. */
static status copy_all(store_file *partials, store_driver *d, arena *a, const store_pair *pairs,
                       size_t count, error *err) {
    for (size_t i = 0; i < count; i++) {
        TRY(write_partial(&partials[i], d, a, &pairs[i], err));
        if (pairs[i].bytes >= EARLY_WRITE_BYTES)
            d->staged(d, &partials[i]);
    }
    const int disk = open_shared_disk(partials, count);
    const status result = put_in_place(partials, d, a, disk, pairs, count, err);
    if (disk >= 0)
        close(disk);
    return result;
}

status local_copy(store_driver *d, const store_pair *pairs, size_t count, error *err) {
    SCRATCH(a);
    store_file *partials = NEW_ARRAY(a, store_file, count);
    const status result = copy_all(partials, d, a, pairs, count, err);
    for (size_t i = 0; i < count; i++)
        if (partials[i].path)
            unlink(partials[i].path);
    return result;
}
