/* A holder may unlink its file before it lets go, so a lock counts only while the file has its
 * name. */
#include "os/lock.h"

#include "os/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_ATTEMPTS = 100
};

typedef struct held_file {
    const char *path;
    int fd;
    unsigned flags;
} held_file;

static bool has_its_name(const held_file *lock) {
    struct stat held, named;
    return fstat(lock->fd, &held) == 0 && lstat(lock->path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

static void release(void *handle) {
    const held_file *lock = handle;
    if (lock->flags & FILE_LOCK_REMOVES && has_its_name(lock))
        unlink(lock->path);
    close(lock->fd);
}

static int open_lock(const char *path) {
    const int flags = O_CREAT | O_CLOEXEC | O_NOFOLLOW;
    const int fd = open(path, O_RDWR | flags, 0666);
    /* Another user's killed run may have left it, and reading is enough for a local lock. */
    return fd < 0 && errno == EACCES ? open(path, O_RDONLY | flags, 0666) : fd;
}

status lock_file(arena *a, const char *path, unsigned flags, error *err) {
    held_file *lock = NEW(a, held_file);
    *lock = (held_file){.path = arena_strdup(a, path), .flags = flags};
    const int how = flags & FILE_LOCK_WAITS ? LOCK_EX : LOCK_EX | LOCK_NB;
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        lock->fd = open_lock(path);
        if (lock->fd < 0)
            return fail_errno(err, "cannot create the lock file %s", path);
        const int cause = flock(lock->fd, how) == 0 ? 0 : errno;
        if (cause == 0 && has_its_name(lock)) {
            arena_defer(a, release, lock);
            return OK;
        }
        close(lock->fd);
        errno = cause;
        if (cause == EWOULDBLOCK)
            break;
        if (cause != 0)
            return fail_errno(err, "cannot lock %s", path);
    }
    return fail(err, LOCKED, "another process has locked %s", path);
}

status lock_open_file(int fd) {
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return OK;
    return errno == EWOULDBLOCK ? LOCKED : FAILED;
}

static struct flock one_byte(int64_t at) {
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = at, .l_len = 1};
}

status lock_byte(int fd, int64_t at) {
    struct flock range = one_byte(at);
    if (fcntl(fd, F_OFD_SETLK, &range) == 0)
        return OK;
    return errno == EAGAIN || errno == EACCES ? LOCKED : FAILED;
}

bool lock_byte_is_held(const char *path, int64_t at) {
    SCRATCH(a);
    const int fd = disk_open(a, path, O_RDONLY, 0);
    struct flock range = one_byte(at);
    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}
