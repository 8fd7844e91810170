/* Locks between processes. Each dies with its process, and conflicts within one process too. */
#ifndef DREDGE_OS_LOCK_H
#define DREDGE_OS_LOCK_H

#include "base/arena.h"

typedef enum lock_flags {
    FILE_LOCK_WAITS = 1,
    FILE_LOCK_REMOVES = 2, /* the file, on release */
} lock_flags;

/* Locks the file, which it creates at need, until the arena is freed. LOCKED if another has it;
 * the caller knows who that is, and words the message anew. */
status lock_file(arena *a, const char *path, unsigned flags, error *err);
/* The same lock on an open file or folder, until it is closed. OK, LOCKED, or FAILED with errno. */
status lock_open_file(int fd);

/* Likewise for one byte, whose lock can be asked about without being taken. */
status lock_byte(int fd, int64_t at);
bool lock_byte_is_held(const char *path, int64_t at);

#endif
