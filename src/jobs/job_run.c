/* What the kinds of step share. */
#include "jobs/job_run.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/stop.h"
#include "base/units.h"

#include <string.h>

#define CANCEL_CHECK_US (100 * MILLISECOND_US) /* the request is a file, so it raises no event */

bool run_is_cancelled(const job_run *r) {
    for (; r; r = r->parent)
        if (r->record.folder && history_cancel_asked(&r->record))
            return true;
    return stop_requested();
}

status run_watch(bool *running, const job_run *r, process *p, error *err) {
    const int64_t left_us = r->limit.end_us - clock_steady_us();
    *running = process_watch(p, MIN(left_us, CANCEL_CHECK_US));
    if (!*running)
        return OK;
    if (run_is_cancelled(r))
        return fail(err, FAILED, "stopped %s", stop_requested() ? "by a signal" : "on request");
    if (left_us > 0)
        return OK;
    return fail(err, FAILED, "timed out after %s", format_duration(r->arena, r->limit.length_us));
}

void run_pause(const job_run *r, int64_t until_us) {
    for (int64_t left_us; (left_us = until_us - clock_steady_us()) > 0 && !run_is_cancelled(r);)
        clock_sleep_us(MIN(left_us, CANCEL_CHECK_US));
}

status step_skip(const step_run *step, const char *reason) {
    step->record->state = RUN_SKIPPED;
    step->record->message = arena_strdup(step->run->arena, reason);
    return OK;
}

status run_write_file(const char *path, const char *text, error *err) {
    TRY(file_make_folders(path, err));
    return file_write_text(path, text, err);
}
