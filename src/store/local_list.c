/* Lists a local folder. Each folder is entered once, and linked folders last, so that a file which
 * has a real path below the root is reported under that. */
#include "store/local.h"

#include "base/buffer.h"
#include "base/hash_set.h"
#include "base/path.h"
#include "base/stop.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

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

status local_list(store_driver *d, const char *folder, store_visitor visit, void *context,
                  error *err) {
    (void)d;
    SCRATCH(a);
    walk w = {.arena = a, .visit = visit, .context = context, .entered.arena = a, .path.arena = a};
    status result = enter(&w, folder, true, err);
    while (result == OK && w.folders.count + w.linked_folders.count) {
        text_list *pending = w.folders.count ? &w.folders : &w.linked_folders;
        result = enter(&w, pending->items[--pending->count], false, err);
    }
    return result;
}
