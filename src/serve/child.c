#include "serve/child.h"

#include "base/json.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_DOCUMENT_BYTES = 32 << 20,
    SIGNALLED = 128
};

static void release(void *handle) {
    const child *c = handle;
    if (c->pid) {
        kill(c->pid, SIGKILL);
        waitpid(c->pid, NULL, 0);
    }
    close(c->output);
}

static int spawn(child *c, const char *program, char *const *arguments, int input) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, c->output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    pid_t pid = 0;
    const int failure = posix_spawn(&pid, program, &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    c->pid = failure ? 0 : pid;
    return failure;
}

static status open_input(int *fd, const char *text, error *err) {
    const size_t bytes = strlen(text);
    *fd = memfd_create("input", MFD_CLOEXEC);
    if (*fd >= 0 && pwrite(*fd, text, bytes, 0) == (ssize_t)bytes)
        return OK;
    const status result = fail_errno(err, "cannot make a file for the input of a command");
    if (*fd >= 0)
        close(*fd);
    return result;
}

status child_start(child **out, arena *a, const char *program, const text_list *arguments,
                   const char *input, error *err) {
    child *c = NEW(a, child);
    c->output = memfd_create("output", MFD_CLOEXEC);
    if (c->output < 0)
        return fail_errno(err, "cannot make a file for the output of %s", program);
    arena_defer(a, release, c);
    char **all = NEW_ARRAY(a, char *, arguments->count + 2);
    all[0] = arena_strdup(a, program);
    for (size_t i = 0; i < arguments->count; i++)
        all[i + 1] = arena_strdup(a, arguments->items[i]);
    int input_fd;
    TRY(open_input(&input_fd, input ? input : "", err));
    const int failure = spawn(c, program, all, input_fd);
    close(input_fd);
    errno = failure;
    if (!c->pid)
        return fail_errno(err, "cannot start %s", program);
    *out = c;
    return OK;
}

bool child_has_ended(child *c) {
    int how = 0;
    if (c->pid && waitpid(c->pid, &how, WNOHANG) != 0) {
        c->pid = 0;
        c->exit_code = WIFSIGNALED(how) ? SIGNALLED + WTERMSIG(how) : WEXITSTATUS(how);
    }
    return !c->pid;
}

void child_signal(const child *c, int number) {
    if (c->pid)
        kill(c->pid, number);
}

const json_t *child_document(const child *c, arena *a) {
    const off_t bytes = lseek(c->output, 0, SEEK_END);
    if (bytes <= 0 || bytes > MOST_DOCUMENT_BYTES)
        return NULL;
    char *text = arena_alloc(a, (size_t)bytes, 1);
    if (pread(c->output, text, (size_t)bytes, 0) != bytes)
        return NULL;
    json_t *document = json_loadb(text, (size_t)bytes, 0, NULL);
    json_release_with(a, document);
    return document;
}

const char *child_failure(const child *c, arena *a) {
    const json_t *failure = json_object_get(child_document(c, a), "error");
    const char *message = json_string_value(json_object_get(failure, "message"));
    if (message)
        return message;
    return c->exit_code > SIGNALLED
               ? arena_printf(a, "its process was killed by signal %d", c->exit_code - SIGNALLED)
               : arena_printf(a, "its process exited with %d", c->exit_code);
}
