/* Questions about local paths that scratch space and the store share. None touches a file. */
#ifndef DREDGE_BASE_PATH_H
#define DREDGE_BASE_PATH_H

#include <stdbool.h>
#include <string.h>

/* Whether DuckDB would expand it as a glob, or split it at a backslash. */
static inline bool path_is_pattern(const char *path) {
    return strpbrk(path, "*?[]{}\\") != NULL;
}

static inline bool path_is_dots(const char *name) {
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

#endif
