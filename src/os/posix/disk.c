/* Copies through a buffer, and syncs file by file. */
#include "os/disk.h"

#include "os/system.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 128 << 10
};

status disk_identify(disk_identity *out, const char *path, error *err) {
    struct stat info;
    if (stat(path, &info) != 0)
        return fail_errno(err, "cannot look at %s", path);
    *out = (disk_identity){.inode = info.st_ino};
#ifdef __APPLE__
    out->born_s = info.st_birthtimespec.tv_sec;
#endif
    return OK;
}

bool system_clone(int to, int from) {
    (void)to, (void)from;
    return false;
}

int64_t disk_copy_range(int to, int from, int64_t at, int64_t bytes) {
    (void)to, (void)from, (void)at, (void)bytes;
    return 0;
}

/* After a short write, the caller's next call reads the rest again. */
ssize_t system_copy(int to, int from, off_t at, size_t bytes) {
    char data[BUFFER_BYTES];
    const ssize_t found = pread(from, data, MIN(bytes, sizeof data), at);
    return found > 0 ? write(to, data, (size_t)found) : found;
}

/* On macOS, fsync leaves the data in the drive's cache. It stands in only where the file system
 * has nothing better, and never after a failure, which it might not report again. */
int system_sync(int fd) {
#ifdef F_FULLFSYNC
    if (fcntl(fd, F_FULLFSYNC) != -1)
        return 0;
    if (errno != ENOTSUP && errno != EOPNOTSUPP && errno != ENOTTY && errno != EINVAL)
        return -1;
#endif
    return fsync(fd);
}

void disk_start_writing(int fd, int64_t at, int64_t bytes) {
    (void)fd, (void)at, (void)bytes;
}

/* sync(2) need not wait, and reports no failure. */
int disk_open_shared(arena *a, const text_list *paths) {
    (void)a, (void)paths;
    return -1;
}

status disk_sync_shared(int disk, const char *path, error *err) {
    (void)disk;
    return fail(err, UNSUPPORTED, "this system cannot sync the whole disk of %s", path);
}
