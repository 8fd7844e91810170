/* The keeper is a subreaper, and finds its descendants in /proc. Two calls go through syscall(2),
 * since glibc 2.28 has no functions for them. */
#include "os/signals.h"
#include "os/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEEPER_NAME "keeper"

enum {
    MOST_GENERATIONS = 4096
};

status system_own_program(const char **out, error *err) {
    (void)err;
    *out = "/proc/self/exe";
    return OK;
}

void system_execute(const char *program, char **arguments, char **environment) {
    execvpe(program, arguments, environment);
}

bool system_close_from(int first) {
#ifdef SYS_close_range
    return syscall(SYS_close_range, first, ~0U, 0) == 0;
#else
    (void)first;
    return false;
#endif
}

/* Whoever kills the owner by its name must miss the keeper. */
bool system_become_keeper(void) {
    prctl(PR_SET_NAME, KEEPER_NAME);
    const size_t bytes = strlen(program_invocation_name);
    memset(program_invocation_name, 0, bytes);
    memcpy(program_invocation_name, KEEPER_NAME, MIN(bytes, sizeof KEEPER_NAME));
    return prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
}

bool system_become_kept(void) {
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

typedef struct process_stat {
    pid_t parent; /* 0 if the process is gone */
    bool is_zombie;
} process_stat;

/* The line is "pid (name) state parent ...", and the name may hold anything. */
static process_stat read_stat(pid_t pid) {
    char path[32], line[256] = {0};
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    const int file = open(path, O_RDONLY);
    if (file < 0)
        return (process_stat){0};
    const char *at = read(file, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
    close(file);
    if (!at || strlen(at) < strlen(") S "))
        return (process_stat){0};
    return (process_stat){(pid_t)strtol(at + strlen(") S "), NULL, 10), at[2] == 'Z'};
}

static bool is_self_or_below(pid_t pid) {
    const pid_t self = getpid();
    for (int i = 0; pid > 1 && pid != self && i < MOST_GENERATIONS; i++)
        pid = read_stat(pid).parent;
    return pid == self;
}

bool system_signal_descendants(pid_t program, int number) {
    (void)program;
    bool reached = false;
    const int folder = open("/proc", O_RDONLY | O_DIRECTORY);
    struct dirent64 entries[32];
    for (ssize_t bytes; (bytes = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < bytes;) {
            const struct dirent64 *entry = (const void *)((const char *)entries + at);
            at += entry->d_reclen;
            const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
            const process_stat found = pid > 0 ? read_stat(pid) : (process_stat){0};
            if (!is_self_or_below(found.parent) || kill(pid, number) != 0)
                continue;
            kill(pid, SIGCONT); /* one that is stopped would not notice */
            reached |= !found.is_zombie;
        }
    }
    close(folder);
    return reached;
}

bool system_has_strays(pid_t program) {
    (void)program;
    return false;
}

int signals_open(const int *numbers, size_t count) {
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < count; i++)
        sigaddset(&set, numbers[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

int signals_next(int fd) {
    struct signalfd_siginfo info;
    return read(fd, &info, sizeof info) > 0 ? (int)info.ssi_signo : 0;
}
