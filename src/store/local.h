/* The spelling of a local path. */
#ifndef DREDGE_STORE_LOCAL_H
#define DREDGE_STORE_LOCAL_H

#include "store/driver.h"

const char *local_path(const char *path); /* without any "file://" */

#endif
