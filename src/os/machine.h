/* How much of the machine this process may use, and who else is on it. */
#ifndef DREDGE_OS_MACHINE_H
#define DREDGE_OS_MACHINE_H

#include "base/arena.h"

/* What dlopen calls a library on the program's run path. */
#ifdef __APPLE__
#define MACHINE_LIBRARY(name) "@rpath/" name ".dylib"
#else
#define MACHINE_LIBRARY(name) name ".so"
#endif

typedef struct machine_limits {
    int64_t cpus, memory_bytes;
} machine_limits;

/* The least of what the hardware, the affinity mask and the control groups allow. */
machine_limits machine_measure(void);
/* Lowers `limits` to those of the control groups, of version 1 or 2, that `membership_path` lists
 * as /proc/self/cgroup does, and of their ancestors below `mount`. */
void machine_apply_cgroups(machine_limits *limits, const char *membership_path, const char *mount);

/* Has the allocator keep some freed memory for reuse. Otherwise each row group of a compaction
 * takes its buffers from the kernel anew, a page fault at a time. */
void machine_keep_freed_memory(void);
void machine_return_freed_memory(void);
/* The most that this process has held: since the last call where the system lets the mark be
 * reset, else since its start. 0 if it cannot be told. */
int64_t machine_take_peak_memory_bytes(void);

/* Equal only for processes that see one another's ids: the id of this boot, `separator`, and that
 * of the namespace of process ids. NULL if it cannot be told. */
const char *machine_name(arena *a, char separator);
bool machine_lacks_process(int64_t pid); /* true only if it is known to be gone */

#endif
