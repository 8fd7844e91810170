/* Decides which call of dredge-faulty goes wrong, and how. It is steered by variables:
 *
 *   FAULT_LOG      a file that gets the name of each call, one a line
 *   FAULT_CALL     the name of the call to strike; without it, any call
 *   FAULT_AT       which of those calls, counted from 1
 *   FAULT_TIMES    how many of them in a row; 1 by default
 *   FAULT_MODE     fail    the call is not made, and fails
 *                  lose    the call is made, but its reply is lost
 *                  drop    like fail, but a commit cannot tell that it was not made
 *                  die     the process is killed before the call
 *                  pause   FAULT_COMMAND runs in a shell, and then the call is made
 *
 * A call that is struck is marked in the log with a `!`. */
#ifndef DREDGE_TESTS_FAULT_H
#define DREDGE_TESTS_FAULT_H

typedef enum fault {
    FAULT_NONE,
    FAULT_FAIL,
    FAULT_LOSE,
    FAULT_DROP,
} fault;

/* Counts a call, and carries out `die` and `pause`. Thread-safe. */
fault fault_at(const char *call);

#endif
