/* A program's descendants are its process group. One that leaves the group is out of reach. */
#include "os/process.h"

#include "os/disk.h"
#include "os/signals.h"
#include "os/system.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#include <libproc.h>
#endif

static struct {
    char path[PATH_MAX]; /* empty if it is not known */
    struct stat file;
} own;

static bool find_own_path(void) {
#ifdef __APPLE__
    return proc_pidpath(getpid(), own.path, sizeof own.path) > 0;
#else
    return realpath("/proc/self/exe", own.path) != NULL;
#endif
}

__attribute__((constructor)) static void remember_own_program(void) {
    if (!find_own_path() || stat(own.path, &own.file) != 0)
        own.path[0] = '\0';
}

/* After an upgrade the path names another release, which might misread what a worker is sent. */
status system_own_program(const char **out, error *err) {
    *out = own.path;
    if (!*own.path)
        return fail(err, FAILED, "cannot find the file that dredge was started from");
    struct stat now;
    if (stat(own.path, &now) != 0 || now.st_dev != own.file.st_dev || now.st_ino != own.file.st_ino)
        return fail(err, FAILED, "%s was replaced or removed while it ran; start it again",
                    own.path);
    return OK;
}

/* Given a path, execvp searches no further, but still hands a script without "#!" to the shell. */
void system_execute(const char *program, char **arguments, char **environment) {
    const char *folders = getenv("PATH");
    environ = environment;
    if (!*program || strchr(program, '/')) {
        execvp(program, arguments);
        return;
    }
    int cause = ENOENT;
    for (const char *at = folders ? folders : "/usr/bin:/bin";; at++) {
        const int bytes = (int)strcspn(at, ":");
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%.*s/%s", MAX(bytes, 1), bytes ? at : ".", program) <
            (int)sizeof path) {
            execvp(path, arguments);
            if (errno != ENOENT && errno != ENOTDIR)
                cause = errno;
        }
        at += bytes;
        if (!*at)
            break;
    }
    errno = cause;
}

bool system_close_from(int first) {
    (void)first;
    return false;
}

bool system_become_keeper(void) {
    return true;
}

bool system_become_kept(void) {
    return true;
}

/* A group of zombies takes a signal too, so success is no sign of life. */
bool system_signal_descendants(pid_t program, int number) {
    kill(-program, number);
    kill(-program, SIGCONT); /* one that is stopped would not notice */
    return false;
}

bool system_has_strays(pid_t program) {
    return kill(-program, 0) == 0;
}

static volatile sig_atomic_t signal_pipe, listener;

static void on_signal(int number) {
    const int before = errno;
    /* A fork has this handler until its exec. A pipe that is full will wake its reader anyway. */
    if (getpid() == listener)
        (void)!write(signal_pipe, &(unsigned char){(unsigned char)number}, 1);
    errno = before;
}

int signals_open(const int *numbers, size_t count) {
    int ends[2];
    if (pipe(ends) != 0 || !disk_set_up_descriptor(ends[0], false) ||
        !disk_set_up_descriptor(ends[1], false))
        return -1;
    signal_pipe = ends[1];
    listener = getpid();
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < count; i++)
        sigaddset(&action.sa_mask, numbers[i]);
    for (size_t i = 0; i < count; i++)
        sigaction(numbers[i], &action, NULL);
    sigprocmask(SIG_UNBLOCK, &action.sa_mask, NULL);
    return ends[0];
}

int signals_next(int fd) {
    unsigned char number;
    return read(fd, &number, 1) == 1 ? number : 0;
}
