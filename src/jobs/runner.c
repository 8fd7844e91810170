/* The frame of a run: what is checked before it, and what is recorded around its steps. A child
 * job runs in this same process, so it shares its parent's clock, cancellation and output. */
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "jobs/job_run.h"
#include "sql/duckdb/extras.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static status check_file(const step_spec *step, error *err) {
    SCRATCH(a);
    const char *path = file_expand_home(a, step->target);
    struct stat info;
    char *text;
    const status result = stat(path, &info) == 0 && !S_ISREG(info.st_mode)
                              ? fail(err, INVALID, "%s is not a file", step->target)
                              : file_read_text(&text, a, path, MOST_STEP_FILE_BYTES, err);
    if (result == OK)
        return OK;
    err->code = INVALID;
    return fail_within(err, "%s", step->place);
}

/* `checked` has a flag for each job of the project. */
static status check_job(bool *checked, arena *a, const job_run *r, const job_spec *job,
                        error *err) {
    const job_list *jobs = r->request.jobs;
    if (checked[job - jobs->items])
        return OK;
    checked[job - jobs->items] = true;
    settings *s;
    if (job->lake)
        TRY(job_lake_settings(&s, a, r, job, NULL, err));
    for (size_t i = 0; i < job->steps.count; i++) {
        const step_spec *step = &job->steps.items[i];
        const job_spec *child;
        if (step->kind == ACTION_JOB) {
            TRY(jobs_find(&child, jobs, step->target, err));
            TRY(check_job(checked, a, r, child, err));
        } else if (step->kind == ACTION_COMMAND) {
            TRY(job_lake_settings(&s, a, r, job, step, err));
            if (step->needs_repo && !s->repo)
                TRY(job_lake_require_repository(r, job, step, err));
        } else if (step->kind != ACTION_SHELL) {
            TRY(check_file(step, err));
        }
    }
    return OK;
}

void run_save(job_run *r) {
    error err;
    if (r->record.folder && history_save(&r->record, &err) != OK)
        transcript_say(r->transcript, STYLE_WARNING, "%s", err.message);
}

static void note_duckdb(job_run *r) {
    error missing; /* the step that needs the library reports that */
    if (sql_duckdb_version(&r->record.duckdb_version, job_lake_duckdb(r), &missing) != OK)
        r->record.duckdb_version = "";
}

static void fill_record(job_run *r) {
    run_record *record = &r->record;
    record->job = r->job->name;
    record->state = RUN_RUNNING;
    record->trigger = r->request.trigger;
    record->dry_run = r->request.dry_run;
    record->started_us = clock_now_us();
    record->duration_us = record->peak_memory_bytes = NONE;
    record->attempts = 1;
    record->dredge_version = DREDGE_VERSION;
    note_duckdb(r);
    record->lake = r->job->lake;
    record->snapshot = record->lake_bytes = record->project_bytes = (before_after){NONE, NONE};
    record->steps = run_pending_steps(r);
    for (size_t i = 0; i < r->request.params.count; i++) {
        job_param param = r->request.params.items[i];
        if (param.type == PARAM_TEXT)
            param.value = mask_text(r->arena, r->secrets, param.value);
        LIST_ADD(r->arena, &record->params, param);
    }
}

static const char *title(const job_run *r) {
    const char *kind = r->request.dry_run ? "dry run" : "run";
    return r->record.folder ? arena_printf(r->arena, "%s %" PRId64 " of %s", kind, r->record.number,
                                           r->job->name)
                            : arena_printf(r->arena, "the %s of %s", kind, r->job->name);
}

static void announce(job_run *r) {
    buffer params = {.arena = r->arena};
    for (size_t i = 0; i < r->record.params.count; i++)
        buffer_printf(&params, "%s%s=%s", i ? ", " : " with ", r->record.params.items[i].name,
                      r->record.params.items[i].value);
    transcript_say(r->transcript, STYLE_STRONG, "Starting %s%s", title(r), buffer_text(&params));
}

static status begin(job_run *r, error *err) {
    run_record *record = &r->record;
    if (r->job->lake) {
        settings *s;
        TRY(job_lake_settings(&s, r->arena, r, r->job, NULL, err));
        r->lake.settings = s;
        r->lake.data_path = s->data_path;
    }
    record->number = NONE;
    if (r->request.recorded)
        TRY(history_begin(record, r->arena, r->project, r->job->name, err));
    const char *log = record->folder ? arena_printf(r->arena, "%s" RUN_LOG, record->folder) : NULL;
    TRY(transcript_open(&r->transcript, r->arena, r->console, r->secrets,
                        r->parent ? r->parent->transcript : NULL, log, err));
    fill_record(r);
    if (record->folder) {
        TRY(history_save(record, err));
        TRY(history_save_page(record, err));
        record->project_bytes.before = disk_use_of_project(r);
        TRY(provenance_save_sources(r, err));
    }
    announce(r);
    provenance_read_git(r);
    job_lake_measure(&record->snapshot.before, &record->lake_bytes.before, r);
    r->lake.counted_snapshot = record->snapshot.before;
    r->lake.has_count = record->lake_bytes.before != NONE;
    note_duckdb(r); /* now that the lake's format is known */
    return OK;
}

static void finish(job_run *r, int64_t start_us) {
    run_record *record = &r->record;
    error err;
    job_lake_measure(&record->snapshot.after, &record->lake_bytes.after, r);
    if (job_pins_settle(r, &err) != OK) {
        transcript_say(r->transcript, STYLE_WARNING, "%s", err.message);
        if (record->state == RUN_SUCCEEDED) {
            record->state = RUN_FAILED;
            record->message = mask_text(r->arena, r->secrets, err.message);
        }
    }
    if (record->folder) {
        if (history_prune(r->project, r->job->name, r->job->retain_runs, &err) != OK)
            transcript_say(r->transcript, STYLE_WARNING, "cannot remove old runs: %s", err.message);
        record->project_bytes.after = disk_use_of_project(r);
    }
    record->duration_us = clock_steady_us() - start_us;
    transcript_say(r->transcript, record->state == RUN_SUCCEEDED ? STYLE_GOOD : STYLE_BAD,
                   "Finished %s: %s in %s", title(r), run_state_name(record->state),
                   format_duration(r->arena, record->duration_us));
    run_save(r);
}

static status run_job(job_run *r, error *err) {
    const int64_t start_us = clock_steady_us();
    TRY(begin(r, err));
    run_all_steps(r);
    finish(r, start_us);
    if (r->record.state == RUN_SUCCEEDED)
        return OK;
    return fail(err, FAILED, "%s %s: %s", title(r),
                r->record.state == RUN_CANCELLED ? "was cancelled" : "failed", r->record.message);
}

static status bind_child(job_run *child, const step_run *step, error *err) {
    const job_run *r = step->run;
    arena *a = step->arena;
    TRY(jobs_find(&child->job, r->request.jobs, step->spec->target, err));
    text_list given = {0};
    for (size_t i = 0; i < step->spec->params.count; i++) {
        const job_param *param = &step->spec->params.items[i];
        LIST_ADD(a, &given, arena_printf(a, "%s=%s", param->name, param->value));
    }
    child->request.job = child->job;
    child->request.trigger = arena_printf(a, "job %s %" PRId64, r->job->name, r->record.number);
    return job_bind_params(&child->request.params, a, child->job, &given, err);
}

status step_child_job(const step_run *step, error *err) {
    const job_run *r = step->run;
    job_run child = {.arena = step->arena,
                     .parent = r,
                     .request = r->request,
                     .project = r->project,
                     .console = r->console,
                     .secrets = r->secrets};
    TRY(bind_child(&child, step, err));
    const status result = run_job(&child, err);
    if (child.record.steps.count)
        step->record->peak_memory_bytes = child.record.peak_memory_bytes;
    if (child.record.folder) {
        step->record->child_job = child.job->name;
        step->record->child_number = child.record.number;
    }
    return result;
}

/* Steps and relative paths in a catalog start at the project, wherever dredge was started. */
static status enter_project(project *out, arena *a, const char *file, error *err) {
    const char *folder = path_folder(a, file);
    char *real = chdir(*folder ? folder : ".") == 0 ? getcwd(NULL, 0) : NULL;
    if (!real)
        return fail_errno(err, "cannot enter the folder of %s", file);
    arena_defer(a, free, real);
    return project_read(out, a, arena_printf(a, "%s/%s", real[1] ? real : "", path_name(file)),
                        err);
}

status runner_run(run_record *out, arena *a, const run_request *request, console *c, error *err) {
    *out = (run_record){0};
    project *p = NEW(a, project);
    TRY(enter_project(p, a, request->project_file, err));
    job_run r = {.arena = a,
                 .request = *request,
                 .job = request->job,
                 .project = p,
                 .console = c,
                 .secrets = NEW(a, mask)};
    r.secrets->arena = a;
    job_secrets_collect(r.secrets, p);
    TRY(check_job(NEW_ARRAY(a, bool, request->jobs->count), a, &r, r.job, err));
    const status result = run_job(&r, err);
    if (r.record.attempts && r.record.state != RUN_RUNNING)
        *out = r.record;
    return result;
}

/* The order of a run: attempts at `steps`, then `on_failure`, then `always`. The first failure of
 * the last attempt is the run's. */

#define SHORTEST_LATE_LIMIT_US (30 * SECOND_US)
#define LONGEST_GROWN_DELAY_US (5 * MINUTE_US)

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
                          .offending_rows = NONE,
                          .snapshot = {NONE, NONE},
                          .rows_written = NONE,
                          .bytes_written = NONE});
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
    r->lake.wait_us = 0;
    transcript_end_step(r->transcript);
    record->message = mask_text(r->arena, r->secrets, record->message);
    record->duration_us = clock_steady_us() - start_us;
    r->record.peak_memory_bytes = MAX(r->record.peak_memory_bytes, record->peak_memory_bytes);
    report_step(r, a, record);
    job_made_note(&step);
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

/* Each wait is twice the last. Whether another attempt may still start after it. */
static bool back_off(job_run *r) {
    int64_t delay_us = r->job->retry_delay_us;
    for (int64_t i = 1; i < r->record.attempts && delay_us < LONGEST_GROWN_DELAY_US; i++)
        delay_us = MIN(2 * delay_us, LONGEST_GROWN_DELAY_US);
    const int64_t until_us = limit_of(delay_us).end_us;
    if (outer_limit(r).end_us != NO_DEADLINE && until_us >= outer_limit(r).end_us)
        return false;
    run_release_lake(r);
    transcript_say(r->transcript, STYLE_PLAIN, "Waiting %s before the next attempt",
                   format_duration(r->arena, delay_us));
    run_pause(r, until_us);
    return may_retry(r);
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
        if (!back_off(r)) {
            cut_short = run_is_cancelled(r);
            break;
        }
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
