/* dredge run */
#include "cli/command.h"

#include "base/text.h"
#include "cli/jobs.h"
#include "jobs/runner.h"

typedef struct run_flags {
    const char *job, *trigger;
    text_list params;
} run_flags;

static const option_spec run_options[] = {
    {.name = "job",
     .value_name = "JOB",
     .kind = OPT_TEXT,
     .positional = true,
     .required = true,
     OWN_FIELD(run_flags, job),
     .help = "A job of the project file."},
    {.name = "param",
     .value_name = "NAME=VALUE",
     .kind = OPT_LIST,
     OWN_FIELD(run_flags, params),
     .help = "Give a parameter another value than its default. Repeatable."},
    DRY_RUN_OPTION("Check the files, parse the SQL and rehearse maintenance, but change nothing."),
    {.name = "trigger",
     .value_name = "TEXT",
     .kind = OPT_TEXT,
     OWN_FIELD(run_flags, trigger),
     .fallback = "manual",
     .help = "What started the run, for its record."},
    {0},
};

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    const run_flags *flags = s->own;
    job_list jobs;
    TRY(command_need_project(&s->project, err));
    TRY(command_read_jobs(&jobs, a, &s->project, err));
    run_request request = {.project_file = s->project.file,
                           .options_of = command_options,
                           .jobs = &jobs,
                           .trigger = flags->trigger,
                           .dry_run = s->dry_run,
                           .recorded = !s->dry_run || text_equal(flags->trigger, "dashboard")};
    TRY(jobs_find(&request.job, &jobs, flags->job, err));
    TRY(job_bind_params(&request.params, a, request.job, &flags->params, err));
    run_record run;
    const status outcome = runner_run(&run, a, &request, c, err);
    if (run.job)
        json_object_set_new(document, "run", run_to_json(&run));
    if (run.job && !request.recorded)
        json_object_set_new(json_object_get(document, "run"), "number", json_null());
    return outcome;
}

const command run_command = {
    .name = "run",
    .options = {{run_options, project_options}, sizeof(run_flags)},
    .summary = "Run a job of the project",
    .description = "Runs the job's steps in order, and keeps their output in runs/JOB/N/.\n"
                   "Exits with 1 if the run fails, times out or is cancelled, and with 4 if the\n"
                   "job is already running.\n",
    .closing = "Examples:\n"
               "  dredge run nightly --dry-run\n"
               "  dredge run nightly --param rows=1000 --param label=trial\n"
               "  dredge runs nightly\n",
    .answer = answer,
};
