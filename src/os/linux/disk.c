/* Copies within the kernel, and syncs of a whole file system. */
#include "os/disk.h"

#include "os/system.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    MANY_FILES = 64
};

status disk_identify(disk_identity *out, const char *path, error *err) {
    struct statx info;
    if (statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &info) != 0)
        return fail_errno(err, "cannot look at %s", path);
    *out = (disk_identity){info.stx_ino, info.stx_mask & STATX_BTIME ? info.stx_btime.tv_sec : 0};
    return OK;
}

bool system_clone(int to, int from) {
    return ioctl(to, FICLONE, from) == 0;
}

int64_t disk_copy_range(int to, int from, int64_t at, int64_t bytes) {
    off_t offset = at;
    const ssize_t copied = copy_file_range(from, &offset, to, NULL, (size_t)bytes, 0);
    return MAX(copied, 0);
}

ssize_t system_copy(int to, int from, off_t at, size_t bytes) {
    const ssize_t copied = disk_copy_range(to, from, at, (int64_t)bytes);
    /* That does not work between all file systems. */
    return copied ? copied : sendfile(to, from, &at, bytes);
}

int system_sync(int fd) {
    return fsync(fd);
}

void disk_start_writing(int fd, int64_t at, int64_t bytes) {
    sync_file_range(fd, at, bytes, SYNC_FILE_RANGE_WRITE);
}

int disk_open_shared(arena *a, const text_list *paths) {
    const int fd = paths->count < MANY_FILES ? -1 : disk_open(a, paths->items[0], O_RDONLY, 0);
    struct stat first, other;
    struct statfs disk;
    bool shared = fd >= 0 && fstat(fd, &first) == 0 && fstatfs(fd, &disk) == 0 &&
                  (disk.f_type == EXT4_SUPER_MAGIC || disk.f_type == XFS_SUPER_MAGIC ||
                   disk.f_type == BTRFS_SUPER_MAGIC);
    for (size_t i = 1; shared && i < paths->count; i++)
        shared = stat(paths->items[i], &other) == 0 && other.st_dev == first.st_dev;
    return shared ? fd : -1;
}

status disk_sync_shared(int disk, const char *path, error *err) {
    return syncfs(disk) == 0 ? OK : fail_errno(err, "cannot sync the disk of %s", path);
}
