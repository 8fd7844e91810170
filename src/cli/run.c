/* dredge run */
#include "cli/command.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/jobs.h"
#include "jobs/runner.h"

enum {
    MOST_PARAMS_FILE_BYTES = 16 << 20
};

typedef struct run_flags {
    const char *job, *trigger, *params_file;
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
    {.name = "params-file",
     .value_name = "FILE",
     .kind = OPT_TEXT,
     OWN_FIELD(run_flags, params_file),
     .help = "Read parameters from a JSON object, which keeps them out of the process list."},
    DRY_RUN_OPTION("Check the files, parse the SQL and rehearse maintenance, but change nothing."),
    {.name = "trigger",
     .value_name = "TEXT",
     .kind = OPT_TEXT,
     OWN_FIELD(run_flags, trigger),
     .fallback = "manual",
     .help = "What started the run, for its record."},
    {0},
};

/* Those of --param come last, and so win. */
static status gather_params(text_list *out, arena *a, const run_flags *flags, error *err) {
    if (flags->params_file) {
        char *text;
        if (file_read_text(&text, a, flags->params_file, MOST_PARAMS_FILE_BYTES, err) != OK)
            return err->code = INVALID;
        json_t *object = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
        json_release_with(a, object);
        if (!json_is_object(object))
            return fail(err, INVALID,
                        "%s must hold a JSON object with each name once, like {\"rows\": 5}",
                        flags->params_file);
        TRY(job_params_from_json(out, a, object, err));
    }
    for (size_t i = 0; i < flags->params.count; i++)
        LIST_ADD(a, out, flags->params.items[i]);
    return OK;
}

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
    text_list given = {0};
    TRY(gather_params(&given, a, flags, err));
    TRY(job_bind_params(&request.params, a, request.job, &given, err));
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
