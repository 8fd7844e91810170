/* The parent of a confined program. Private to os/.
 *
 * On Linux it is a subreaper, so each descendant of the program stays below it, whatever becomes of
 * that one's parent, group or session. Elsewhere it knows only those in the program's group.
 *
 * It has a line to its owner: a byte asks it to send TERM to them all, and the end of the line, as
 * when the owner dies, to kill them. It exits when none is left. */
#ifndef DREDGE_OS_KEEPER_H
#define DREDGE_OS_KEEPER_H

#include "os/process.h"

#include <sys/resource.h>
#include <sys/types.h>

/* On the line: once when the program has started, and once when it has exited. */
typedef struct keeper_report {
    pid_t program; /* which leads a process group */
    bool has_exited;
    process_exit outcome;
} keeper_report;

/* For a fresh fork with all signals blocked. It returns only in the program's process, which is its
 * child, or with false and errno if there cannot be one. */
bool keeper_fork(int line);

int64_t peak_memory_bytes_of(const struct rusage *usage);
process_exit exit_of_state(int state, const struct rusage *usage); /* as wait4 gives them */

#endif
