/* How much of the machine this process may use. */
#ifndef DREDGE_BASE_MACHINE_H
#define DREDGE_BASE_MACHINE_H

#include <stdint.h>

typedef struct machine_limits {
    int64_t cpus, memory_bytes;
} machine_limits;

/* The least of what the hardware, the affinity mask and the control groups allow. */
machine_limits machine_measure(void);
/* Lowers `limits` to those of the control groups, of version 1 or 2, that `membership_path` lists
 * as /proc/self/cgroup does, and of their ancestors below `mount`. */
void machine_apply_cgroups(machine_limits *limits, const char *membership_path, const char *mount);

#endif
