/* The one way to start a program. It ends with the arena. */
#ifndef DREDGE_OS_PROCESS_H
#define DREDGE_OS_PROCESS_H

#include "base/arena.h"

#define OWN_PROGRAM "<dredge>" /* as a first argument, stands for the program that is running */

#ifdef __APPLE__ /* whose headers leave it out */
extern char **environ;
#endif

enum {
    PROCESS_CHANNEL_FD = 3
};

typedef enum process_kind {
    /* All its descendants end with it, and also when this process dies, however that happens: on
     * Linux in whichever group or session, elsewhere those in its group. It has nothing to read. */
    PROCESS_CONFINED,
    /* In a session of its own, out of reach of Ctrl-C, and it goes on if this process dies. It has
     * nothing to read, and its output and errors are dropped. */
    PROCESS_DETACHED,
    /* Shares this process's terminal, input and errors. An agent that it starts is left alone. */
    PROCESS_INTERACTIVE,
} process_kind;

typedef enum process_stream {
    STREAM_OUTPUT,
    STREAM_ERRORS,
    STREAM_CHANNEL, /* a socket, which the program has as PROCESS_CHANNEL_FD */
    STREAM_COUNT,
} process_stream;

typedef struct process_config {
    process_kind kind;
    text_list arguments;   /* the first is the program, which is looked for in PATH */
    text_list environment; /* all of it; empty for that of this process */
    bool has_channel;
    void (*receive)(void *context, process_stream from, const char *data, size_t bytes);
    void *context;
} process_config;

typedef struct process_exit {
    int code, signal;          /* one of them is 0 */
    int64_t peak_memory_bytes; /* of the largest process among it and those it waited for */
} process_exit;

typedef struct process process;

/* It starts in the working folder. NOT_FOUND if there is no such program. `out` is always set. */
status process_start(process **out, arena *a, const process_config *config, error *err);
/* Waits up to `most_us` for output, an exit or a signal. False once the program has exited. */
bool process_watch(process *p, int64_t most_us);
/* To the channel. A program that has gone shows in process_watch. */
void process_send(process *p, const char *data, size_t bytes);
void process_close_channel(process *p);
void process_ask_to_stop(const process *p); /* TERM */
/* Ends whatever is left with KILL; a confined one first gets TERM and a grace. May be repeated. */
process_exit process_end(process *p);
/* "exit code 3", "killed by signal 9 (Killed)". */
const char *process_exit_text(arena *a, process_exit outcome);

#endif
