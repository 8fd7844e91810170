/* The owner's side of a process. Its one child is the program, or the keeper of a confined one. */
#include "os/process.h"

#include "base/clock.h"
#include "base/text.h"
#include "os/disk.h"
#include "os/keeper.h"
#include "os/system.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define GRACE_US (2 * SECOND_US)
#define LINGER_US (200 * MILLISECOND_US) /* for output that a helper of the program still holds */
#define BLIND_WAIT_US (10 * MILLISECOND_US) /* without a keeper, an exit raises no event */

enum {
    EXIT_NOT_STARTED = 127,
    MOST_LAST_READS = 32, /* empties the largest pipe, but does not follow an endless writer */
};

struct process {
    process_config config;
    pid_t child; /* 0 when there is none, or it has been reaped */
    int line;    /* to the keeper, for as long as there is one; or -1 */
    int streams[STREAM_COUNT];
    keeper_report known;
};

static void close_once(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static char **terminated(arena *a, const text_list *list) {
    char **copy = NEW_ARRAY(a, char *, list->count + 1);
    for (size_t i = 0; i < list->count; i++)
        copy[i] = arena_strdup(a, list->items[i]);
    return copy;
}

/* What the new process is given. A descriptor is -1 where there is none. */
typedef struct inheritance {
    process_kind kind;
    const char *program;
    char **arguments, **environment;
    int line, streams[STREAM_COUNT];
} inheritance;

/* Between fork and exec. It returns only on failure. */
static void become(const inheritance *given) {
    if (given->kind == PROCESS_CONFINED && !keeper_fork(given->line))
        return;
    if (given->kind == PROCESS_DETACHED && setsid() < 0)
        return;
    if (given->kind != PROCESS_INTERACTIVE) {
        const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            if (nothing < 0 || dup2(nothing, fd) < 0)
                return;
    }
    for (int i = 0; i < STREAM_COUNT; i++)
        if (given->streams[i] >= 0 && dup2(given->streams[i], STDOUT_FILENO + i) < 0)
            return;
    static const int changed[] = {SIGINT, SIGTERM, SIGPIPE, SIGXFSZ};
    for (size_t i = 0; i < COUNT_OF(changed); i++)
        signal(changed[i], SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    system_execute(given->program, given->arguments, given->environment);
}

/* A pair of sockets, or a pipe to this process. */
static status connect_ends(int *ours, int *theirs, bool both_ways, error *err) {
    int ends[2];
    if (both_ways ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends))
        return fail_errno(err, "cannot make a pipe");
    *ours = ends[0];
    *theirs = ends[1];
    disk_set_up_descriptor(*ours, true);
    disk_set_up_descriptor(*theirs, true);
    return OK;
}

/* A fork and not posix_spawn, whose child starts with all of this process as its peak memory. */
static status start_child(process *p, const inheritance *given, error *err) {
    int report[2] = {-1, -1}, failure = 0;
    TRY(connect_ends(&report[0], &report[1], false, err));
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const pid_t pid = fork();
    if (pid == 0)
        become(given);
    if (pid <= 0)
        failure = errno;
    if (pid == 0)
        _exit(write(report[1], &failure, sizeof failure) < 0 ? 1 : EXIT_NOT_STARTED);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    close(report[1]);
    while (read(report[0], &failure, sizeof failure) < 0 && errno == EINTR)
        continue;
    close(report[0]);
    p->child = MAX(pid, 0);
    if (failure)
        return fail(err, failure == ENOENT ? NOT_FOUND : FAILED, "cannot start %s: %s",
                    given->program, strerror(failure));
    return OK;
}

static status connect_and_start(process *p, inheritance *given, error *err) {
    const bool has[STREAM_COUNT] = {[STREAM_OUTPUT] = given->kind != PROCESS_DETACHED,
                                    [STREAM_ERRORS] = given->kind == PROCESS_CONFINED,
                                    [STREAM_CHANNEL] = p->config.has_channel};
    for (int i = 0; i < STREAM_COUNT; i++)
        if (has[i])
            TRY(connect_ends(&p->streams[i], &given->streams[i], i == STREAM_CHANNEL, err));
    if (given->kind == PROCESS_CONFINED)
        TRY(connect_ends(&p->line, &given->line, true, err));
    return start_child(p, given, err);
}

static void end_with_arena(void *handle) {
    process_end(handle);
}

status process_start(process **out, arena *a, const process_config *config, error *err) {
    process *p = *out = NEW(a, process);
    *p = (process){.config = *config, .line = -1, .streams = {-1, -1, -1}};
    arena_defer(a, end_with_arena, p);
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, the kernel would throw exit codes away */
    inheritance given = {
        .kind = config->kind,
        .program = config->arguments.items[0],
        .arguments = terminated(a, &config->arguments),
        .environment = config->environment.count ? terminated(a, &config->environment) : environ,
        .line = -1,
        .streams = {-1, -1, -1},
    };
    if (text_equal(given.program, OWN_PROGRAM)) {
        TRY(system_own_program(&given.program, err));
        given.arguments[0] = "dredge";
    }
    /* No other thread may fork while a new descriptor could still be inherited. */
    static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&starting);
    const status result = connect_and_start(p, &given, err);
    close_once(&given.line);
    for (int i = 0; i < STREAM_COUNT; i++)
        close_once(&given.streams[i]);
    pthread_mutex_unlock(&starting);
    return result;
}

static bool is_running(const process *p) {
    return p->child && !p->known.has_exited;
}

static void reap(process *p, int flags) {
    int state = 0;
    struct rusage usage = {0};
    if (!p->child || wait4(p->child, &state, flags, &usage) == 0)
        return;
    p->child = 0;
    if (WIFSIGNALED(state) && p->known.program) /* its keeper was killed, and left work undone */
        kill(-p->known.program, SIGKILL);
    if (!p->known.has_exited)
        p->known.outcome = exit_of_state(state, &usage);
}

static void hear_keeper(process *p) {
    keeper_report news;
    const ssize_t bytes = recv(p->line, &news, sizeof news, MSG_WAITALL);
    if (bytes == sizeof news) {
        p->known = news;
    } else if (bytes == 0 || (errno != EINTR && errno != ECONNRESET)) { /* reports follow a reset */
        close_once(&p->line);
        reap(p, 0);
    }
}

/* Whether any stream had something. */
static bool pass_on(process *p, int64_t most_us) {
    struct pollfd events[STREAM_COUNT + 1] = {[STREAM_COUNT] = {p->line, POLLIN, 0}};
    for (int i = 0; i < STREAM_COUNT; i++)
        events[i] = (struct pollfd){p->streams[i], POLLIN, 0};
    const bool blind = p->child && p->line < 0;
    if (blind)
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
    if (events[STREAM_COUNT].revents)
        hear_keeper(p);
    else if (blind)
        reap(p, WNOHANG);
    return any;
}

bool process_watch(process *p, int64_t most_us) {
    pass_on(p, is_running(p) ? most_us : 0);
    return is_running(p);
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

void process_ask_to_stop(const process *p) {
    if (p->line >= 0)
        send(p->line, "T", 1, MSG_NOSIGNAL);
    else if (p->child)
        kill(p->child, SIGTERM);
}

static void end_descendants(process *p) {
    int64_t end_us = clock_steady_us() + LINGER_US;
    while (p->child && !is_running(p) && clock_steady_us() < end_us &&
           (p->streams[STREAM_OUTPUT] >= 0 || p->streams[STREAM_ERRORS] >= 0))
        pass_on(p, end_us - clock_steady_us());
    process_ask_to_stop(p);
    end_us = clock_steady_us() + (is_running(p) ? GRACE_US : LINGER_US);
    while (p->child && clock_steady_us() < end_us)
        pass_on(p, end_us - clock_steady_us());
    shutdown(p->line, SHUT_WR);
    while (p->line >= 0)
        hear_keeper(p);
}

process_exit process_end(process *p) {
    if (p->line >= 0)
        end_descendants(p);
    if (p->child)
        kill(p->child, SIGKILL);
    reap(p, 0);
    for (int i = 0; i < MOST_LAST_READS && pass_on(p, 0); i++)
        continue;
    for (int i = 0; i < STREAM_COUNT; i++)
        close_once(&p->streams[i]);
    return p->known.outcome;
}

const char *process_exit_text(arena *a, process_exit outcome) {
    if (!outcome.signal)
        return arena_printf(a, "exit code %d", outcome.code);
    return arena_printf(a, "killed by signal %d (%s)%s", outcome.signal, strsignal(outcome.signal),
                        outcome.signal == SIGKILL ? ", perhaps for lack of memory" : "");
}
