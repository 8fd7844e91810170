/* A scratch folder is alive while its process holds a lock on it. Only folders of this user with
 * this name pattern are ever removed, and no symbolic link in them is followed. */
#include "base/scratch.h"

#include "base/path.h"
#include "base/text.h"
#include "os/lock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "dredge-scratch-"
#define TEMPLATE PREFIX "XXXXXX"

enum {
    FOLDER_FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
    MOST_DEPTH = 64,
    MOST_ATTEMPTS = 16,
};

struct scratch {
    const char *path, *folder; /* without and with the final slash */
    int lock;
    atomic_ulong names;
};

static void remove_tree(int parent, const char *name, int depth) {
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT || depth > MOST_DEPTH)
        return;
    const int fd = openat(parent, name, FOLDER_FLAGS);
    if (fd < 0)
        return;
    DIR *folder = fdopendir(fd);
    if (!folder) {
        close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (!path_is_dots(entry->d_name))
            remove_tree(fd, entry->d_name, depth + 1);
    closedir(folder);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void scratch_remove_tree(const char *path) {
    remove_tree(AT_FDCWD, path, 0);
}

static void remove_path(void *path) {
    scratch_remove_tree(path);
}

static void remove_if_dead(int parent, const char *name) {
    const int fd = openat(parent, name, FOLDER_FLAGS);
    if (fd < 0)
        return;
    struct stat info;
    if (fstat(fd, &info) == 0 && info.st_uid == geteuid() && (info.st_mode & 0777) == 0700 &&
        lock_open_file(fd) == OK)
        remove_tree(parent, name, 0);
    close(fd);
}

static void remove_dead_folders(const char *root) {
    DIR *folder = opendir(root);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (text_starts_with(entry->d_name, PREFIX) && strlen(entry->d_name) == strlen(TEMPLATE))
            remove_if_dead(dirfd(folder), entry->d_name);
    closedir(folder);
}

static void close_scratch(void *handle) {
    const scratch *s = handle;
    remove_tree(AT_FDCWD, s->path, 0);
    close(s->lock);
}

static status find_root(const char **root, arena *a, error *err) {
    const char *wanted = getenv("TMPDIR");
    if (!wanted || !*wanted)
        wanted = "/tmp";
    char *real = realpath(wanted, NULL);
    if (!real)
        return fail(err, FAILED, "cannot use %s for temporary files: %s; set TMPDIR to a folder",
                    wanted, strerror(errno));
    arena_defer(a, free, real);
    if (path_is_pattern(real))
        return fail(err, FAILED,
                    "DuckDB would read the temporary folder %s as a pattern; set TMPDIR to a "
                    "folder without any of *?[]{}\\ in its path",
                    real);
    *root = real;
    return OK;
}

/* Returns -1 if another process took the new folder for a dead one before it was locked. Where
 * the file system has no locks, nobody else gets one either, so the folder is safe without. */
static int lock_new_folder(const char *path) {
    const int fd = open(path, FOLDER_FLAGS);
    if (fd < 0)
        return -1;
    if (lock_open_file(fd) != LOCKED && access(path, F_OK) == 0)
        return fd;
    close(fd);
    return -1;
}

status scratch_open(scratch **out, arena *a, error *err) {
    const char *root = "";
    TRY(find_root(&root, a, err));
    remove_dead_folders(root);
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        char *path = arena_printf(a, "%s/" TEMPLATE, root);
        if (!mkdtemp(path))
            return fail_errno(err, "cannot make a temporary folder in %s (TMPDIR chooses another)",
                              root);
        const int lock = lock_new_folder(path);
        if (lock < 0)
            continue;
        scratch *s = NEW(a, scratch);
        s->path = path;
        s->folder = arena_printf(a, "%s/", path);
        s->lock = lock;
        arena_defer(a, close_scratch, s);
        *out = s;
        return OK;
    }
    return fail(err, FAILED, "cannot lock a temporary folder in %s; set TMPDIR to another", root);
}

const char *scratch_folder(const scratch *s) {
    return s->folder;
}

const char *scratch_file(scratch *s, arena *a, const char *suffix) {
    char *path = arena_printf(a, "%s%lu%s", s->folder, atomic_fetch_add(&s->names, 1), suffix);
    arena_defer(a, remove_path, path);
    return path;
}
