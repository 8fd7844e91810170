/* Each group is led by a keeper: a shell that waits on a pipe from this process, and kills the
 * group when the pipe closes. As the keeper is reaped last, the group's id cannot pass to another
 * group while it may still be signalled. */
#include "jobs/steps/process.h"

#include "base/arena.h"
#include "base/clock.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The processes below one, as /proc shows them now. Reads each process's parent and group from
 * /proc. One that ends meanwhile is left out. */

typedef struct kinship {
    int64_t pid, parent, group;
    bool taken;
} kinship;

typedef LIST(kinship) kinships;

/* The line is "pid (name) state parent group ...", and the name may hold anything. */
static bool read_kinship(kinship *out, arena *a, const char *name) {
    *out = (kinship){.pid = strtoll(name, NULL, 10)};
    FILE *file = out->pid > 0 ? fopen(arena_printf(a, "/proc/%s/stat", name), "re") : NULL;
    if (!file)
        return false;
    char line[256] = {0};
    const size_t bytes = fread(line, 1, sizeof line - 1, file);
    fclose(file);
    char *at = bytes ? strrchr(line, ')') : NULL;
    if (!at || strlen(at) < strlen(") S "))
        return false;
    out->parent = strtoll(at + strlen(") S "), &at, 10);
    out->group = strtoll(at, NULL, 10);
    return true;
}

static kinships read_all(arena *a) {
    kinships all = {0};
    DIR *folder = opendir("/proc");
    if (!folder)
        return all;
    kinship one;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (read_kinship(&one, a, entry->d_name))
            LIST_ADD(a, &all, one);
    closedir(folder);
    return all;
}

/* The ids of `root` and its descendants, less those in the process group `group`. */
static int64_list descendants_outside_group(arena *a, int64_t root, int64_t group) {
    const kinships all = read_all(a);
    int64_list family = {0}, outside = {0};
    LIST_ADD(a, &family, root);
    for (size_t next = 0; next < family.count; next++) {
        for (size_t i = 0; i < all.count; i++) {
            kinship *one = &all.items[i];
            if (one->taken || (one->pid != root && one->parent != family.items[next]))
                continue;
            one->taken = true;
            LIST_ADD(a, &family, one->pid);
            if (one->group != group)
                LIST_ADD(a, &outside, one->pid);
        }
    }
    return outside;
}

#define GRACE_US (2 * SECOND_US)
#define LINGER_US (200 * MILLISECOND_US)   /* for output that a helper of the program still holds */
#define BLIND_WAIT_US (5 * MILLISECOND_US) /* where the kernel has no pidfd to wait on */

enum {
    EXIT_NOT_STARTED = 127
};

struct process {
    process_config config;
    pid_t keeper, pid; /* 0 when there is none, or it has been reaped */
    int lifeline, exit_event, streams[STREAM_COUNT];
    process_exit outcome;
};

static void close_once(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static status start_keeper(process *p, error *err) {
    static char *const arguments[] = {"sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0",
                                      NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot make a pipe");
    p->lifeline = ends[1];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    pid_t keeper;
    const int failure =
        posix_spawn(&keeper, "/bin/sh", &actions, &attributes, arguments, (char *const[]){NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
    if (failure)
        return fail(err, FAILED, "cannot start /bin/sh: %s", strerror(failure));
    p->keeper = keeper;
    return OK;
}

static char **terminated(arena *a, const text_list *list) {
    char **copy = NEW_ARRAY(a, char *, list->count + 1);
    for (size_t i = 0; i < list->count; i++)
        copy[i] = arena_strdup(a, list->items[i]);
    return copy;
}

/* Between fork and exec. It returns only on failure. */
static void become(pid_t group, const int *streams, const char *program, char **arguments,
                   char **environment) {
    static const int changed[] = {SIGINT, SIGTERM, SIGPIPE, SIGXFSZ};
    for (size_t i = 0; i < COUNT_OF(changed); i++)
        signal(changed[i], SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (setpgid(0, group) != 0 || nothing < 0 || dup2(nothing, STDIN_FILENO) < 0)
        return;
    for (int i = 0; i < STREAM_COUNT; i++)
        if (streams[i] >= 0 && dup2(streams[i], STDOUT_FILENO + i) < 0)
            return;
    execvpe(program, arguments, environment);
}

/* A fork and not posix_spawn, whose child starts with all of this process as its peak memory. */
static status start_program(process *p, arena *a, const int *streams, error *err) {
    const char *program = p->config.arguments.items[0];
    char **arguments = terminated(a, &p->config.arguments);
    char **environment =
        p->config.environment.count ? terminated(a, &p->config.environment) : environ;
    if (text_equal(program, OWN_PROGRAM))
        arguments[0] = "dredge";
    int report[2], failure = 0;
    if (pipe2(report, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot make a pipe");
    const pid_t pid = fork();
    if (pid <= 0) {
        if (pid == 0)
            become(p->keeper, streams, program, arguments, environment);
        failure = errno;
        if (pid == 0)
            _exit(write(report[1], &failure, sizeof failure) < 0 ? 1 : EXIT_NOT_STARTED);
    }
    close(report[1]);
    while (read(report[0], &failure, sizeof failure) < 0 && errno == EINTR)
        continue;
    close(report[0]);
    p->pid = MAX(pid, 0);
    if (failure)
        return fail(err, failure == ENOENT ? NOT_FOUND : FAILED, "cannot start %s: %s", program,
                    strerror(failure));
    p->exit_event = (int)syscall(SYS_pidfd_open, pid, 0);
    return OK;
}

static status open_streams(process *p, int *theirs, error *err) {
    for (int i = 0; i < (p->config.has_channel ? STREAM_COUNT : STREAM_CHANNEL); i++) {
        int ends[2];
        if (i == STREAM_CHANNEL ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
                                : pipe2(ends, O_CLOEXEC))
            return fail_errno(err, "cannot make a pipe");
        p->streams[i] = ends[0];
        theirs[i] = ends[1];
    }
    return OK;
}

static void end_with_arena(void *handle) {
    process_end(handle);
}

status process_start(process **out, arena *a, const process_config *config, error *err) {
    process *p = *out = NEW(a, process);
    *p = (process){.config = *config, .lifeline = -1, .exit_event = -1, .streams = {-1, -1, -1}};
    arena_defer(a, end_with_arena, p);
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, the kernel would throw exit codes away */
    int theirs[STREAM_COUNT] = {-1, -1, -1};
    status result = start_keeper(p, err);
    if (result == OK)
        result = open_streams(p, theirs, err);
    if (result == OK)
        result = start_program(p, a, theirs, err);
    for (int i = 0; i < STREAM_COUNT; i++)
        close_once(&theirs[i]);
    return result;
}

static void reap(process *p, int flags) {
    int state = 0;
    struct rusage usage = {0};
    if (!p->pid || wait4(p->pid, &state, flags, &usage) == 0)
        return;
    p->outcome = (process_exit){.code = WIFEXITED(state) ? WEXITSTATUS(state) : 0,
                                .signal = WIFSIGNALED(state) ? WTERMSIG(state) : 0,
                                .peak_memory_bytes = (int64_t)usage.ru_maxrss * 1024};
    p->pid = 0;
    close_once(&p->exit_event);
}

/* Whether any stream had something. */
static bool pass_on(process *p, int64_t most_us) {
    struct pollfd events[STREAM_COUNT + 1] = {[STREAM_COUNT] = {p->exit_event, POLLIN, 0}};
    for (int i = 0; i < STREAM_COUNT; i++)
        events[i] = (struct pollfd){p->streams[i], POLLIN, 0};
    if (p->pid && p->exit_event < 0)
        most_us = MIN(most_us, BLIND_WAIT_US);
    poll(events, COUNT_OF(events), (int)((MAX(most_us, 0) + MILLISECOND_US - 1) / MILLISECOND_US));
    bool any = false;
    for (int i = 0; i < STREAM_COUNT; i++) {
        if (!events[i].revents)
            continue;
        char data[65536];
        const ssize_t bytes = read(p->streams[i], data, sizeof data);
        if (bytes > 0)
            p->config.receive(p->config.context, (process_stream)i, data, (size_t)bytes);
        else
            close_once(&p->streams[i]);
        any = true;
    }
    return any;
}

bool process_watch(process *p, int64_t most_us) {
    pass_on(p, p->pid ? most_us : 0);
    reap(p, WNOHANG);
    return p->pid != 0;
}

void process_send(process *p, const char *data, size_t bytes) {
    while (bytes > 0) {
        const ssize_t sent = send(p->streams[STREAM_CHANNEL], data, bytes, MSG_NOSIGNAL);
        if (sent <= 0)
            return;
        data += sent;
        bytes -= (size_t)sent;
    }
}

void process_close_channel(process *p) {
    shutdown(p->streams[STREAM_CHANNEL], SHUT_WR);
}

/* Until the program has exited and nothing holds its output open. */
static void wait_for_silence(process *p, int64_t most_us) {
    const int64_t end_us = clock_steady_us() + most_us;
    while ((p->pid || p->streams[STREAM_OUTPUT] >= 0 || p->streams[STREAM_ERRORS] >= 0) &&
           clock_steady_us() < end_us) {
        pass_on(p, end_us - clock_steady_us());
        reap(p, WNOHANG);
    }
}

static void signal_all(const process *p, const int64_list *strays, int number) {
    kill(-p->keeper, number);
    for (size_t i = 0; i < strays->count; i++)
        kill((pid_t)strays->items[i], number);
}

/* Programs such as timeout(1) leave the group. While the program runs, they are found below it. */
static void end_group(process *p) {
    SCRATCH(a);
    int64_list strays = {0};
    if (p->pid)
        strays = descendants_outside_group(a, p->pid, p->keeper);
    else
        wait_for_silence(p, LINGER_US);
    signal_all(p, &strays, SIGTERM);
    signal_all(p, &strays, SIGCONT);
    wait_for_silence(p, p->pid ? GRACE_US : LINGER_US);
    signal_all(p, &strays, SIGKILL);
    if (p->pid)
        kill(p->pid, SIGKILL);
    reap(p, 0);
    waitpid(p->keeper, NULL, 0);
    p->keeper = 0;
}

process_exit process_end(process *p) {
    enum {
        MOST_LAST_READS = 32 /* empties the largest pipe, but does not follow an endless writer */
    };
    if (p->keeper) {
        end_group(p);
        for (int i = 0; i < MOST_LAST_READS && pass_on(p, 0); i++)
            continue;
    }
    close_once(&p->lifeline);
    for (int i = 0; i < STREAM_COUNT; i++)
        close_once(&p->streams[i]);
    return p->outcome;
}

const char *process_exit_text(arena *a, process_exit outcome) {
    if (!outcome.signal)
        return arena_printf(a, "exit code %d", outcome.code);
    return arena_printf(a, "killed by signal %d (%s)%s", outcome.signal, strsignal(outcome.signal),
                        outcome.signal == SIGKILL ? ", perhaps for lack of memory" : "");
}
