/* The spellings of a local path, and the identity of what it names. */
#include "store/local.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/hash_set.h"
#include "base/text.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

const char *local_path(const char *path) {
    if (strncasecmp(path, "file://", 7) == 0) {
        const char *after_host = strchr(path + 7, '/');
        return after_host ? after_host : path;
    }
    return strncasecmp(path, "file:/", 6) == 0 ? path + 5 : path;
}

uint64_t local_identity(const struct stat *info) {
    return hash_pair(info->st_dev, info->st_ino);
}

store_object local_object(const char *path, const struct stat *info) {
    return (store_object){
        .path = path,
        .bytes = info->st_size,
        .modified_us = info->st_mtim.tv_sec * SECOND_US + info->st_mtim.tv_nsec / 1000,
        .identity = local_identity(info),
    };
}

status local_absolute(const char **absolute, arena *a, const char *path, error *err) {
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

status local_resolve(const char **resolved, arena *a, store_driver *d, const char *path,
                     error *err) {
    (void)d;
    const char *home = getenv("HOME");
    if (home && text_starts_with(path, "~/")) /* as DuckDB reads it */
        path = arena_printf(a, "%s%s", home, path + 1);
    TRY(local_absolute(&path, a, path, err));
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
