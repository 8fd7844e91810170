/* Counts the calls of dredge-faulty and picks the ones to strike. */
#include "fault.h"

#include "base/text.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static _Noreturn void give_up(const char *variable) {
    fprintf(stderr, "dredge-faulty: cannot use %s; see tests/faults/fault.h\n", variable);
    abort();
}

static long read_count(const char *variable, long otherwise) {
    const char *text = getenv(variable);
    if (!text)
        return otherwise;
    char *end;
    const long count = strtol(text, &end, 10);
    if (*end || count < 1)
        give_up(variable);
    return count;
}

static void log_call(const char *call, bool struck) {
    const char *path = getenv("FAULT_LOG");
    if (!path)
        return;
    FILE *log = fopen(path, "ae");
    if (!log)
        give_up("FAULT_LOG");
    fprintf(log, "%s%s\n", call, struck ? "!" : "");
    if (fclose(log) != 0)
        give_up("FAULT_LOG");
}

static fault strike(void) {
    const char *mode = getenv("FAULT_MODE"), *command = getenv("FAULT_COMMAND");
    if (text_equal(mode, "fail"))
        return FAULT_FAIL;
    if (text_equal(mode, "lose"))
        return FAULT_LOSE;
    if (text_equal(mode, "drop"))
        return FAULT_DROP;
    if (text_equal(mode, "die"))
        raise(SIGKILL);
    if (!text_equal(mode, "pause"))
        give_up("FAULT_MODE");
    if (!command || system(command) != 0) /* NOLINT(cert-env33-c): the test's own command */
        give_up("FAULT_COMMAND");
    return FAULT_NONE;
}

fault fault_at(const char *call) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static long seen;
    const char *wanted = getenv("FAULT_CALL");
    const long first = read_count("FAULT_AT", 0), times = read_count("FAULT_TIMES", 1);
    pthread_mutex_lock(&mutex);
    const bool counts = first && (!wanted || text_equal(wanted, call));
    seen += counts;
    const bool struck = counts && seen >= first && seen - first < times;
    log_call(call, struck);
    const fault result = struck ? strike() : FAULT_NONE;
    pthread_mutex_unlock(&mutex);
    return result;
}
