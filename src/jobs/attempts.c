/* The order of a run: attempts at `steps`, then `on_failure`, then `always`. The first failure of
 * the last attempt is the run's. */
#include "jobs/job_run.h"

#include "base/clock.h"
#include "base/units.h"

#include <inttypes.h>

#define SHORTEST_LATE_LIMIT_US (30 * SECOND_US)

static const char *const phase_names[] = {
    [PHASE_STEPS] = "steps", [PHASE_ALWAYS] = "always", [PHASE_ON_FAILURE] = "on_failure"};

step_records run_pending_steps(const job_run *r) {
    step_records steps = {0};
    for (size_t i = 0; i < r->job->steps.count; i++) {
        const step_spec *spec = &r->job->steps.items[i];
        LIST_ADD(
            r->arena, &steps,
            (step_record){.name = mask_cut_text(r->arena, r->secrets, spec->name, STEP_NAME_CUT),
                          .kind = spec->key,
                          .phase = phase_names[spec->phase],
                          .state = RUN_PENDING,
                          .started_us = NONE,
                          .duration_us = NONE,
                          .peak_memory_bytes = NONE,
                          .offending_rows = NONE});
    }
    return steps;
}

static time_limit limit_of(int64_t length_us) {
    const int64_t now_us = clock_steady_us();
    const bool ends = length_us > 0 && length_us < NO_DEADLINE - now_us;
    return (time_limit){ends ? now_us + length_us : NO_DEADLINE, length_us};
}

static time_limit sooner(time_limit x, time_limit y) {
    return x.end_us <= y.end_us ? x : y;
}

static time_limit outer_limit(const job_run *r) {
    return r->parent ? r->parent->limit : limit_of(0);
}

/* A step after the attempts starts a clock of its own, as theirs may have run out. */
static time_limit late_limit(const job_run *r, const step_spec *spec) {
    if (spec->timeout_us)
        return limit_of(spec->timeout_us);
    const int64_t length_us = r->job->timeout_us ? r->job->timeout_us : outer_limit(r).length_us;
    return limit_of(length_us ? MAX(length_us, SHORTEST_LATE_LIMIT_US) : 0);
}

static status act(const step_run *step, error *err) {
    job_run *r = step->run;
    const step_spec *spec = step->spec;
    if (clock_steady_us() >= r->limit.end_us)
        return fail(err, FAILED, "timed out after %s",
                    format_duration(step->arena, r->limit.length_us));
    if (spec->kind == ACTION_SQL || spec->kind == ACTION_CHECK)
        return step_sql(step, err);
    run_release_lake(r);
    /* A lake that cannot be created must not keep `on_failure` from telling of it. */
    if (!r->request.dry_run && spec->phase == PHASE_STEPS)
        TRY(step_create_lake(step, err));
    switch (spec->kind) {
    case ACTION_NOTEBOOK:
        return step_notebook(step, err);
    case ACTION_SHELL:
        return step_shell(step, err);
    case ACTION_JOB:
        return step_child_job(step, err);
    default:
        return step_command(step, err);
    }
}

static void report_step(job_run *r, arena *a, const step_record *step) {
    if (step->state == RUN_SKIPPED)
        transcript_say(r->transcript, STYLE_FAINT, "skipped: %s", step->message);
    else
        transcript_say(r->transcript, step->state == RUN_SUCCEEDED ? STYLE_GOOD : STYLE_BAD,
                       "%s in %s%s%s", run_state_name(step->state),
                       format_duration(a, step->duration_us), step->message ? ": " : "",
                       step->message ? step->message : "");
}

static void note_failure(job_run *r, step_record *step, const char *cause) {
    step->state = run_is_cancelled(r) ? RUN_CANCELLED : RUN_FAILED;
    step->message = mask_text(r->arena, r->secrets, cause);
    if (r->failed_step)
        return;
    r->failed_step = step->name;
    r->record.message = arena_printf(r->arena, "step \"%s\": %s", step->name, step->message);
}

static void run_step(job_run *r, size_t index, time_limit limit) {
    SCRATCH(a);
    step_record *record = &r->record.steps.items[index];
    const step_run step = {r, a, index, &r->job->steps.items[index], record};
    const int64_t start_us = clock_steady_us();
    r->limit = limit;
    record->state = RUN_RUNNING;
    record->started_us = clock_now_us();
    run_save(r);
    const bool late = step.spec->phase != PHASE_STEPS;
    transcript_say(r->transcript, STYLE_STRONG, "[%s %zu/%zu] %s%s%s", r->job->name, index + 1,
                   r->job->steps.count, late ? record->phase : "", late ? ": " : "", record->name);
    transcript_begin_step(r->transcript,
                          r->record.folder ? run_step_file(a, &r->record, index, ".log") : NULL);
    error err;
    if (act(&step, &err) != OK)
        note_failure(r, record, err.message);
    else if (record->state == RUN_RUNNING)
        record->state = RUN_SUCCEEDED;
    transcript_end_step(r->transcript);
    record->message = mask_text(r->arena, r->secrets, record->message);
    record->duration_us = clock_steady_us() - start_us;
    r->record.peak_memory_bytes = MAX(r->record.peak_memory_bytes, record->peak_memory_bytes);
    report_step(r, a, record);
    run_save(r);
}

static void skip_pending(job_run *r, const char *reason) {
    for (size_t i = 0; i < r->record.steps.count; i++) {
        step_record *step = &r->record.steps.items[i];
        if (step->state != RUN_PENDING)
            continue;
        step->state = RUN_SKIPPED;
        step->message = reason;
    }
}

/* Whether a cancellation kept some step from starting. */
static bool run_phase(job_run *r, job_phase phase) {
    const time_limit of_attempt = sooner(limit_of(r->job->timeout_us), outer_limit(r));
    for (size_t i = 0; i < r->job->steps.count; i++) {
        const step_spec *spec = &r->job->steps.items[i];
        step_record *record = &r->record.steps.items[i];
        if (spec->phase != phase || record->state != RUN_PENDING)
            continue;
        if (phase == PHASE_STEPS && r->failed_step && !r->request.dry_run) {
            record->state = RUN_SKIPPED;
            record->message = "an earlier step did not succeed";
        } else if (run_is_cancelled(r)) {
            return true;
        } else {
            run_step(r, i,
                     phase == PHASE_STEPS ? sooner(of_attempt, limit_of(spec->timeout_us))
                                          : late_limit(r, spec));
        }
    }
    return false;
}

static bool may_retry(const job_run *r) {
    return r->failed_step && r->record.attempts <= r->job->retries && !r->request.dry_run &&
           !run_is_cancelled(r) && clock_steady_us() < outer_limit(r).end_us;
}

static void start_again(job_run *r) {
    skip_pending(r, "the job was tried again");
    LIST_ADD(r->arena, &r->record.abandoned, r->record.steps);
    r->record.steps = run_pending_steps(r);
    r->record.attempts++;
    r->record.message = r->failed_step = NULL;
    transcript_say(r->transcript, STYLE_WARNING,
                   "Trying again from the first step: attempt %" PRId64 " of %" PRId64,
                   r->record.attempts, r->job->retries + 1);
}

void run_all_steps(job_run *r) {
    bool cut_short = run_phase(r, PHASE_STEPS);
    while (may_retry(r)) {
        start_again(r);
        cut_short = run_phase(r, PHASE_STEPS);
    }
    if (r->failed_step || r->request.dry_run)
        cut_short |= run_phase(r, PHASE_ON_FAILURE);
    cut_short |= run_phase(r, PHASE_ALWAYS);
    if (r->failed_step) /* it has not run yet if the failure was in `always` */
        cut_short |= run_phase(r, PHASE_ON_FAILURE);
    run_release_lake(r);
    for (size_t i = 0; i < r->record.steps.count; i++)
        cut_short |= r->record.steps.items[i].state == RUN_CANCELLED;
    skip_pending(r, cut_short ? "the run was cancelled" : "nothing failed");
    r->record.state = cut_short ? RUN_CANCELLED : r->failed_step ? RUN_FAILED : RUN_SUCCEEDED;
    if (cut_short && !r->record.message)
        r->record.message = "stopped between two steps";
}
