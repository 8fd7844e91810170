/* A program in a process group of its own. The group ends with the arena, and also when this
 * process dies, however that happens. */
#ifndef DREDGE_JOBS_STEPS_PROCESS_H
#define DREDGE_JOBS_STEPS_PROCESS_H

#include "base/arena.h"

#define OWN_PROGRAM "/proc/self/exe"

enum {
    PROCESS_CHANNEL_FD = 3
};

typedef enum process_stream {
    STREAM_OUTPUT,
    STREAM_ERRORS,
    STREAM_CHANNEL, /* a socket, which the program has as PROCESS_CHANNEL_FD */
    STREAM_COUNT,
} process_stream;

typedef struct process_config {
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

/* It starts in the working folder, with nothing to read on standard input. */
status process_start(process **out, arena *a, const process_config *config, error *err);
/* Waits up to `most_us` for output, an exit or a signal. False once the program has exited. */
bool process_watch(process *p, int64_t most_us);
/* To the channel. A program that has gone shows in process_watch. */
void process_send(process *p, const char *data, size_t bytes);
void process_close_channel(process *p);
/* Ends whatever is left of the group: TERM, and KILL after a grace. May be called again. */
process_exit process_end(process *p);
/* "exit code 3", "killed by signal 9 (Killed)". */
const char *process_exit_text(arena *a, process_exit outcome);

#endif
