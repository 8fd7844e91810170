/* The frame of a run: what is checked before it, and what is recorded around its steps. A child
 * job runs in this same process, so it shares its parent's clock, cancellation and output. */
#include "jobs/job_run.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "sql/duckdb_extras.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const option_set lake_only = {.groups = {lake_options, attach_options}};

static status check_file(const step_spec *step, error *err) {
    arena a = {0};
    const char *path = file_expand_home(&a, step->target);
    struct stat info;
    char *text;
    const status result = stat(path, &info) == 0 && !S_ISREG(info.st_mode)
                              ? fail(err, INVALID, "%s is not a file", step->target)
                              : file_read_text(&text, &a, path, MOST_STEP_FILE_BYTES, err);
    arena_free(&a);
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
        TRY(job_lake_settings(&s, a, r->project, job->lake, &lake_only, NULL, err));
    for (size_t i = 0; i < job->steps.count; i++) {
        const step_spec *step = &job->steps.items[i];
        const job_spec *child;
        if (step->kind == ACTION_JOB) {
            TRY(jobs_find(&child, jobs, step->target, err));
            TRY(check_job(checked, a, r, child, err));
        } else if (step->kind == ACTION_COMMAND) {
            if (job->lake &&
                job_lake_settings(&s, a, r->project, job->lake, r->request.options_of(step->key),
                                  &step->flags, err) != OK)
                return fail_within(err, "%s", step->place);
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
        TRY(job_lake_settings(&r->lake.settings, r->arena, r->project, r->job->lake, &lake_only,
                              NULL, err));
        r->lake.data_path = r->lake.settings->data_path;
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
        record->project_bytes.before = disk_use_of_project(r);
        TRY(provenance_save_sources(r, err));
    }
    announce(r);
    provenance_read_git(r);
    job_lake_measure(&record->snapshot.before, &record->lake_bytes.before, r);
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
