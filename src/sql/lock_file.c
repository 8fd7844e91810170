/* The maintainer's lock on a catalog in a file: a flock on a file beside it. The holder unlinks
 * that file before it lets go, so a lock counts only while the file still has its name. */
#include "sql/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct lock_file {
    const char *path;
    int file;
} lock_file;

static bool has_its_name(const lock_file *lock) {
    struct stat held, named;
    return fstat(lock->file, &held) == 0 && lstat(lock->path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

static void release(void *handle) {
    const lock_file *lock = handle;
    if (has_its_name(lock))
        unlink(lock->path);
    close(lock->file);
}

static int open_lock(const char *path) {
    const int flags = O_CREAT | O_CLOEXEC | O_NOFOLLOW;
    const int file = open(path, O_RDWR | flags, 0666);
    /* Another user's killed run may have left it, and reading is enough for a local lock. */
    return file < 0 && errno == EACCES ? open(path, O_RDONLY | flags, 0666) : file;
}

status lock_file_take(arena *a, const char *path, error *err) {
    enum {
        MOST_ATTEMPTS = 100
    };
    lock_file *lock = NEW(a, lock_file);
    lock->path = arena_printf(a, "%s.dredge-lock", path);
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        lock->file = open_lock(lock->path);
        if (lock->file < 0)
            return fail_errno(err, "cannot create the lock file %s", lock->path);
        const int cause = flock(lock->file, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
        if (cause == 0 && has_its_name(lock)) {
            arena_defer(a, release, lock);
            return OK;
        }
        close(lock->file);
        errno = cause;
        if (cause == EWOULDBLOCK)
            break;
        if (cause != 0)
            return fail_errno(err, "cannot lock %s", lock->path);
    }
    return fail(err, LOCKED, "another dredge is running on %s; try again when it has finished",
                path);
}
