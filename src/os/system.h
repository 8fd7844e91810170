/* What the common files of os/ ask of one system. Private to os/.
 *
 * The build takes either linux/ or posix/, which has what macOS offers. Each defines all of these,
 * and those functions of disk.h, machine.h and signals.h that have no common part. */
#ifndef DREDGE_OS_SYSTEM_H
#define DREDGE_OS_SYSTEM_H

#include "os/machine.h"

#include <sys/types.h>

char *read_first_line(arena *a, const char *path); /* or NULL; from machine.c, for either side */

/* fsync(2), as far as the medium. */
int system_sync(int fd);
/* Whether the empty file `to` now shares the blocks of `from`. */
bool system_clone(int to, int from);
/* Appends up to `bytes` from `at`, between any two files. Returns how many, or -1 with errno. */
ssize_t system_copy(int to, int from, off_t at, size_t bytes);

void system_lower_limits(machine_limits *limits); /* to what this process is allowed */

/* A path that starts the very program that is running. */
status system_own_program(const char **out, error *err);

/* The rest run in a fork of a process with threads, so they allocate nothing and take no lock. */

/* Looks in the PATH of this process, not in that of `environment`. Returns only on failure. */
void system_execute(const char *program, char **arguments, char **environment);
bool system_close_from(int first); /* false if the descriptors must be closed one by one */

/* Each false with errno. The first is called by the keeper, the second by its program. */
bool system_become_keeper(void);
bool system_become_kept(void);
/* Signals all that the keeper can find of `program`. Whether any is known to have been alive. */
bool system_signal_descendants(pid_t program, int number);
/* Whether there are descendants although the keeper has no child. Their end raises no event. */
bool system_has_strays(pid_t program);

#endif
