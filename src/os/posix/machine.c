/* POSIX knows no limits but the hardware's, and leaves the allocator to itself. */
#include "os/machine.h"

#include "os/keeper.h"
#include "os/system.h"

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

void system_lower_limits(machine_limits *limits) {
    (void)limits;
}

void machine_keep_freed_memory(void) {
}

void machine_return_freed_memory(void) {
}

int64_t machine_take_peak_memory_bytes(void) {
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) == 0 ? peak_memory_bytes_of(&usage) : 0;
}

const char *machine_name(arena *a, char separator) {
#ifdef __APPLE__ /* which has one space of process ids */
    char boot[64] = {0};
    size_t bytes = sizeof boot - 1;
    if (sysctlbyname("kern.bootsessionuuid", boot, &bytes, NULL, 0) == 0 && *boot)
        return arena_printf(a, "%s%c0", boot, separator);
#endif
    (void)a, (void)separator;
    return NULL;
}
