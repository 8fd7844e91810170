/* This runs in a fork of a process with threads, so it allocates nothing and takes no lock. */
#include "os/keeper.h"

#include "base/clock.h"
#include "os/signals.h"
#include "os/system.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_US SECOND_US /* with descendants that it may not signal, as under sudo */

enum {
    LINE_FD = STDIN_FILENO,
    PAUSE_MS = 5,
    MOST_DESCRIPTORS = 1 << 16, /* the lowest are given out first, and the limit may be 2^30 */
};

int64_t peak_memory_bytes_of(const struct rusage *usage) {
#ifdef __APPLE__
    return usage->ru_maxrss;
#else
    return (int64_t)usage->ru_maxrss * 1024;
#endif
}

process_exit exit_of_state(int state, const struct rusage *usage) {
    return (process_exit){.code = WIFEXITED(state) ? WEXITSTATUS(state) : 0,
                          .signal = WIFSIGNALED(state) ? WTERMSIG(state) : 0,
                          .peak_memory_bytes = peak_memory_bytes_of(usage)};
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
    const int exits = signals_open((const int[]){SIGCHLD}, 1);
    struct pollfd events[] = {{LINE_FD, POLLIN, 0}, {exits, POLLIN, 0}};
    for (bool has_child;
         exits >= 0 && ((has_child = reap(program)) || system_has_strays(program));) {
        const int ready = poll(events, COUNT_OF(events), has_child ? -1 : PAUSE_MS);
        while (signals_next(exits))
            continue;
        if (ready <= 0 || !events[0].revents)
            continue;
        if (read(LINE_FD, &(char){0}, 1) != 1)
            return;
        system_signal_descendants(program, SIGTERM);
    }
}

/* Over and over, as they may fork meanwhile. */
static void kill_all(pid_t program) {
    for (int64_t reached_us = clock_steady_us(); (reap(program) || system_has_strays(program)) &&
                                                 clock_steady_us() - reached_us < PATIENCE_US;) {
        if (system_signal_descendants(program, SIGKILL))
            reached_us = clock_steady_us();
        poll(NULL, 0, PAUSE_MS);
    }
}

static void close_from(int first) {
    if (system_close_from(first))
        return;
    const long limit = sysconf(_SC_OPEN_MAX);
    for (int fd = first; fd < MOST_DESCRIPTORS && (limit < 0 || fd < limit); fd++)
        close(fd);
}

bool keeper_fork(int line) {
    /* Whoever kills the owner by its group must miss the keeper. */
    const pid_t program = setpgid(0, 0) == 0 && system_become_keeper() ? fork() : -1;
    if (program <= 0)
        return program == 0 && setpgid(0, 0) == 0 && system_become_kept();
    /* The owner's locks and pipes must not last for as long as the keeper does. */
    dup2(line, LINE_FD);
    close_from(LINE_FD + 1);
    report((keeper_report){.program = program});
    follow_orders(program);
    kill_all(program);
    _exit(EXIT_FAILURE); /* this stands for the program's code only if that could not be ended */
}
