/* This runs in a fork of a process with threads, so it allocates nothing and takes no lock. */
#include "os/keeper.h"

#include "base/clock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAME "keeper"
#define PATIENCE_US SECOND_US /* with descendants that it may not signal, as under sudo */

enum {
    LINE_FD = STDIN_FILENO,
    KILL_PAUSE_MS = 5,
    MOST_GENERATIONS = 4096,
};

process_exit exit_of_state(int state, const struct rusage *usage) {
    return (process_exit){.code = WIFEXITED(state) ? WEXITSTATUS(state) : 0,
                          .signal = WIFSIGNALED(state) ? WTERMSIG(state) : 0,
                          .peak_memory_bytes = (int64_t)usage->ru_maxrss * 1024};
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

/* Whether it reached any that was alive. */
static bool signal_descendants(int number) {
    bool reached = false;
    const int folder = open("/proc", O_RDONLY | O_DIRECTORY);
    struct dirent64 entries[32];
    for (ssize_t bytes; (bytes = getdents64(folder, entries, sizeof entries)) > 0;) {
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

static void report(keeper_report news) {
    send(LINE_FD, &news, sizeof news, MSG_NOSIGNAL);
}

/* Whether any child is left. */
static bool reap(pid_t program) {
    for (;;) {
        int state;
        struct rusage usage;
        const pid_t child = wait4(-1, &state, WNOHANG, &usage);
        if (child <= 0)
            return child == 0;
        if (child == program)
            report((keeper_report){program, true, exit_of_state(state, &usage)});
    }
}

static void follow_orders(pid_t program) {
    sigset_t exits;
    sigemptyset(&exits);
    sigaddset(&exits, SIGCHLD);
    struct pollfd events[] = {{LINE_FD, POLLIN, 0}, {signalfd(-1, &exits, 0), POLLIN, 0}};
    while (events[1].fd >= 0 && reap(program)) {
        poll(events, COUNT_OF(events), -1);
        struct signalfd_siginfo info;
        if (events[1].revents && read(events[1].fd, &info, sizeof info) < 0)
            return;
        if (!events[0].revents)
            continue;
        if (read(LINE_FD, &(char){0}, 1) != 1)
            return;
        signal_descendants(SIGTERM);
    }
}

/* Over and over, as they may fork meanwhile. */
static void kill_all(pid_t program) {
    for (int64_t reached_us = clock_steady_us();
         reap(program) && clock_steady_us() - reached_us < PATIENCE_US;) {
        if (signal_descendants(SIGKILL))
            reached_us = clock_steady_us();
        poll(NULL, 0, KILL_PAUSE_MS);
    }
}

/* Whoever kills the owner by its name, or by its group, must miss the keeper. */
static bool stand_apart(void) {
    prctl(PR_SET_NAME, NAME);
    const size_t bytes = strlen(program_invocation_name);
    memset(program_invocation_name, 0, bytes);
    memcpy(program_invocation_name, NAME, MIN(bytes, sizeof NAME));
    return setpgid(0, 0) == 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
}

bool keeper_fork(int line) {
    const pid_t program = stand_apart() ? fork() : -1;
    if (program <= 0)
        return program == 0 && setpgid(0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
    /* The owner's locks and pipes must not last for as long as the keeper does. */
    dup2(line, LINE_FD);
    closefrom(LINE_FD + 1);
    report((keeper_report){.program = program});
    follow_orders(program);
    kill_all(program);
    _exit(EXIT_FAILURE); /* this stands for the program's code only if that could not be ended */
}
