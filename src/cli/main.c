/* Prepares the process, finds the command, and turns its outcome into an exit code. */
#include "base/stop.h"
#include "base/text.h"
#include "cli/help.h"
#include "cli/jobs.h"
#include "cli/version.h"
#include "jobs/steps/sql_worker.h"
#include "jobs/verb.h"
#include "os/machine.h"
#include "project/arguments.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

typedef enum exit_code {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_INVALID = 2,
    EXIT_PARTIAL = 3,
    EXIT_LOCKED = 4,
} exit_code;

static void handle(int number, void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

/* The first signal asks for a clean stop, and a second one kills. */
static void on_stop_signal(int number) {
    (void)number;
    stop_request();
    handle(SIGINT, SIG_DFL);
    handle(SIGTERM, SIG_DFL);
}

static void prepare_process(void) {
    /* A catalog that was opened in the place of a closed stream would get that stream's output. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != fd)
            _exit(EXIT_FAILED);
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    machine_keep_freed_memory();
    handle(SIGINT, on_stop_signal);
    handle(SIGTERM, on_stop_signal);
    /* So that these become errors of the write that met them. */
    handle(SIGPIPE, SIG_IGN);
    handle(SIGXFSZ, SIG_IGN);
}

static console *open_console(arena *a, const settings *s) {
    return console_open(a, &(console_config){.results = terminal_detect(stdout),
                                             .log = terminal_detect(stderr),
                                             .json = s->json,
                                             .quiet = s->quiet,
                                             .verbose = s->verbose});
}

static exit_code report_error(arena *a, const error *err) {
    console_error(open_console(a, &(settings){0}), err);
    switch (err->code) {
    case INVALID:
        return EXIT_INVALID;
    case INTERRUPTED:
        return EXIT_PARTIAL;
    case LOCKED:
        return EXIT_LOCKED;
    default:
        return EXIT_FAILED;
    }
}

static exit_code start_command(arena *a, const command *cmd, int count,
                               const char *const *arguments) {
    settings s;
    error err = {0};
    const bool refused = settings_read(&s, a, &cmd->options, count, arguments, &err) != OK;
    if (s.help) {
        help_print_command(stdout, cmd);
        return EXIT_DONE;
    }
    console *c = open_console(a, &s);
    const status outcome = s.version ? command_run(&version_command, &s, c, false, &err)
                                     : command_run(cmd, &s, c, refused, &err);
    fflush(stdout);
    if (outcome != OK)
        return report_error(a, &err);
    return console_problems(c) ? EXIT_PARTIAL : EXIT_DONE;
}

/* NULL, with the error set, if there is none. */
static const command *find_command(arena *a, const char *name, error *err) {
    suggestion close = {.typed = name};
    for (const command *const *cmd = all_commands; *cmd; cmd++) {
        if (text_equal(name, (*cmd)->name))
            return *cmd;
        suggestion_offer(&close, (*cmd)->name);
    }
    error_set(err, INVALID, "%s is not a command; %s", argument_mention(a, name),
              close.best ? arena_printf(a, "did you mean %s?", close.best)
                         : "the command comes first, and `dredge --help` lists them");
    return NULL;
}

static exit_code dispatch(arena *a, int count, const char *const *arguments) {
    if (count < 1) {
        help_print_overview(stderr, all_commands);
        return EXIT_INVALID;
    }
    const char *first = arguments[0];
    if (text_equal(first, "--version") ||
        (text_equal(first, "--json") && count == 2 && text_equal(arguments[1], "--version")))
        return start_command(a, &version_command, count, arguments);
    error err;
    if (text_equal(first, SQL_WORKER_COMMAND))
        return sql_worker_serve(a, &err) == OK ? EXIT_DONE : report_error(a, &err);
    if (text_equal(first, VERB_WORKER_COMMAND))
        return command_serve_verb(a, &err) == OK ? EXIT_DONE : report_error(a, &err);
    const bool help =
        text_equal(first, "help") || text_equal(first, "--help") || text_equal(first, "-h");
    if (help && count == 1) {
        help_print_overview(stdout, all_commands);
        return EXIT_DONE;
    }
    const command *cmd = find_command(a, arguments[help ? 1 : 0], &err);
    if (!cmd)
        return report_error(a, &err);
    if (help) {
        help_print_command(stdout, cmd);
        return EXIT_DONE;
    }
    return start_command(a, cmd, count - 1, arguments + 1);
}

int main(int argc, char **argv) {
    prepare_process();
    arena a = {0};
    exit_code code = dispatch(&a, argc - 1, (const char *const *)argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        error err;
        error_set(&err, FAILED,
                  "cannot write to standard output, so the report is incomplete; the work itself "
                  "was not affected");
        const exit_code failed = report_error(&a, &err);
        code = code == EXIT_DONE || code == EXIT_PARTIAL ? failed : code;
    }
    arena_free(&a);
    return (int)code;
}
