/* What the files of the local driver share. */
#ifndef DREDGE_STORE_LOCAL_H
#define DREDGE_STORE_LOCAL_H

#include "store/driver.h"

#include <sys/stat.h>

const char *local_path(const char *path); /* without any "file://" */
uint64_t local_identity(const struct stat *info);
store_object local_object(const char *path, const struct stat *info);

status local_resolve(const char **resolved, arena *a, store_driver *d, const char *path,
                     error *err);
status local_absolute(const char **absolute, arena *a, const char *path, error *err);
status local_list(store_driver *d, const char *folder, store_visitor visit, void *context,
                  error *err);

#endif
