/* Runs a profile's credential_process. It shares our terminal, where it may ask for a code. */
#include "store/credentials.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/stop.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define LONGEST_WAIT_US (2 * MINUTE_US)

enum {
    POLL_MS = 100
};

static bool start(pid_t *child, const char *command, int output) {
    char *const arguments[] = {"sh", "-c", (char *)command, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    const int failure = posix_spawn(child, "/bin/sh", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return !failure;
}

static status read_output(buffer *output, int fd, error *err) {
    const int64_t deadline_us = clock_steady_us() + LONGEST_WAIT_US;
    while (clock_steady_us() < deadline_us) {
        TRY(stop_check(err));
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, POLL_MS) <= 0)
            continue;
        char chunk[4096];
        const ssize_t bytes = read(fd, chunk, sizeof chunk);
        if (bytes <= 0)
            return OK;
        buffer_append(output, chunk, (size_t)bytes);
        if (output->bytes > MOST_CREDENTIAL_BYTES)
            return fail(err, DENIED, "its credential_process prints more than 1 MiB");
    }
    return fail(err, DENIED, "its credential_process did not finish in two minutes");
}

static status collect(buffer *output, pid_t child, int fd, error *err) {
    const status result = read_output(output, fd, err);
    if (result != OK)
        kill(child, SIGKILL);
    int ending = 0;
    while (waitpid(child, &ending, 0) < 0 && errno == EINTR) {
    }
    if (result == OK && ending != 0)
        return fail(err, DENIED, "its credential_process ended with %s %d; try it by hand",
                    WIFEXITED(ending) ? "exit code" : "signal",
                    WIFEXITED(ending) ? WEXITSTATUS(ending) : WTERMSIG(ending));
    return result;
}

status credentials_from_process(credential_grant *out, arena *a, const credential_recipe *recipe,
                                error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot make a pipe");
    pid_t child;
    buffer output = {.arena = a};
    const bool started = start(&child, recipe->command, ends[1]);
    close(ends[1]);
    const status result = started ? collect(&output, child, ends[0], err)
                                  : fail(err, FAILED, "cannot start its credential_process");
    close(ends[0]);
    TRY(result);
    if (credentials_from_json(out, a, json_loads(buffer_text(&output), 0, NULL), err) != OK)
        return fail_within(err, "its credential_process must print JSON");
    return OK;
}
