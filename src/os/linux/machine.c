/* What /proc and /sys tell, and glibc's allocator. */
#include "os/machine.h"

#include "base/text.h"
#include "os/system.h"

#include <malloc.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

void system_lower_limits(machine_limits *limits) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        limits->cpus = MIN(limits->cpus, CPU_COUNT(&allowed));
    machine_apply_cgroups(limits, "/proc/self/cgroup", "/sys/fs/cgroup");
}

void machine_keep_freed_memory(void) {
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    mallopt(M_TRIM_THRESHOLD, 24 << 20); /* for each thread's heap */
}

void machine_return_freed_memory(void) {
    malloc_trim(0);
}

int64_t machine_take_peak_memory_bytes(void) {
    static const char key[] = "VmHWM:";
    int64_t bytes = 0;
    FILE *file = fopen("/proc/self/status", "re");
    for (char line[256]; file && fgets(line, sizeof line, file);)
        if (text_starts_with(line, key))
            bytes = strtoll(line + strlen(key), NULL, 10) * 1024;
    if (file)
        fclose(file);
    file = fopen("/proc/self/clear_refs", "we");
    if (file) {
        fputs("5", file);
        fclose(file);
    }
    return bytes;
}

const char *machine_name(arena *a, char separator) {
    const char *boot = read_first_line(a, "/proc/sys/kernel/random/boot_id");
    struct stat ids;
    if (!boot || !*boot || stat("/proc/self/ns/pid", &ids) != 0)
        return NULL;
    return arena_printf(a, "%s%c%ju", boot, separator, (uintmax_t)ids.st_ino);
}
