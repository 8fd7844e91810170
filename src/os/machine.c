/* A limit that cannot be read is no limit. */
#include "os/machine.h"

#include "os/system.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *read_first_line(arena *a, const char *path) {
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    char line[128];
    const bool found = fgets(line, sizeof line, file) != NULL;
    fclose(file);
    return found ? arena_strndup(a, line, strcspn(line, "\n")) : NULL;
}

/* The number at `position` in a file's first line. It is not positive for "max" or a lost file. */
static int64_t read_number(arena *a, const char *folder, const char *name, int position) {
    char *at = read_first_line(a, arena_printf(a, "%s/%s", folder, name));
    int64_t number = 0;
    for (int i = 0; at && i <= position; i++)
        number = strtoll(at, &at, 10);
    return number;
}

static void lower(int64_t *limit, int64_t bound) {
    if (bound > 0)
        *limit = MIN(*limit, bound);
}

static void lower_cpus(machine_limits *limits, int64_t quota_us, int64_t period_us) {
    if (quota_us > 0 && period_us > 0)
        lower(&limits->cpus, (quota_us - 1) / period_us + 1);
}

static void apply_group(machine_limits *limits, arena *a, const char *folder) {
    lower(&limits->memory_bytes, read_number(a, folder, "memory.max", 0));
    lower(&limits->memory_bytes, read_number(a, folder, "memory.high", 0));
    lower(&limits->memory_bytes, read_number(a, folder, "memory.limit_in_bytes", 0));
    lower_cpus(limits, read_number(a, folder, "cpu.max", 0), read_number(a, folder, "cpu.max", 1));
    lower_cpus(limits, read_number(a, folder, "cpu.cfs_quota_us", 0),
               read_number(a, folder, "cpu.cfs_period_us", 0));
}

void machine_apply_cgroups(machine_limits *limits, const char *membership_path, const char *mount) {
    FILE *file = fopen(membership_path, "re");
    if (!file)
        return;
    SCRATCH(a);
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) { /* "4:cpu,cpuacct:/a/b" */
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
            *end = '\0';
            apply_group(limits, a, arena_printf(a, "%s/%s%s", mount, controllers, group));
        }
    }
    fclose(file);
}

machine_limits machine_measure(void) {
    machine_limits limits = {MAX(sysconf(_SC_NPROCESSORS_ONLN), 1), INT64_MAX};
    lower(&limits.memory_bytes, (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    system_lower_limits(&limits);
    return limits;
}

bool machine_lacks_process(int64_t pid) {
    return pid > 0 && pid <= INT32_MAX && kill((pid_t)pid, 0) != 0 && errno == ESRCH;
}
