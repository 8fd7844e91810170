/* dredge runs */
#include "cli/command.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/jobs.h"
#include "jobs/record/comparison.h"
#include "jobs/record/run_output.h"
#include "jobs/record/run_text.h"

#include <inttypes.h>
#include <strings.h>

#define FOLLOW_PAUSE_US (100 * MILLISECOND_US)

enum {
    MOST_LOG_BYTES = 64 << 10
};

typedef struct runs_flags {
    const char *job, *number, *compare;
    bool follow;
} runs_flags;

static const option_spec runs_options[] = {
    {.name = "job",
     .value_name = "JOB",
     .kind = OPT_TEXT,
     .positional = true,
     OWN_FIELD(runs_flags, job),
     .help = "The job whose runs to list. Without it, each job is listed with its last run."},
    {.name = "number",
     .value_name = "N",
     .kind = OPT_TEXT,
     .positional = true,
     OWN_FIELD(runs_flags, number),
     .help = "The run to show with its steps, results and log: a number, or last."},
    {.name = "follow",
     .kind = OPT_SWITCH,
     .letter = 'f',
     OWN_FIELD(runs_flags, follow),
     .help = "Print the log of the run, by default the last, until the run ends. Exit with 1 "
             "unless it succeeded."},
    {.name = "compare",
     .value_name = "M",
     .kind = OPT_TEXT,
     OWN_FIELD(runs_flags, compare),
     .help = "Show how the run, by default the last, differs from run M: step by step, in time, "
             "rows and bytes."},
    {0},
};

static void add_run(json_t *document, const run_record *run) {
    json_t *described = run_to_json(run);
    json_object_set_new(described, "folder", json_text(run->folder));
    json_array_append_new(json_object_get(document, "runs"), described);
}

/* Those of the project in its order, and then those that have only their runs left. A mistake in
 * the project's jobs does not hide the history. */
static status known_jobs(job_list *out, arena *a, const project *p, console *c, error *err) {
    if (command_read_jobs(out, a, p, err) != OK) {
        console_notice(c, NOTICE_INFO, NULL, err->message);
        *out = (job_list){0};
    }
    text_list names;
    TRY(history_jobs(&names, a, p, err));
    for (size_t i = 0; i < names.count; i++) {
        const job_spec *known;
        if (jobs_find(&known, out, names.items[i], err) != OK)
            LIST_ADD(a, out, (job_spec){.name = names.items[i]});
    }
    return OK;
}

static const char *schedule_text(arena *a, const project *p, const job_spec *job) {
    if (!node_get(p->jobs, job->name))
        return "(not in the project)";
    return job->schedule ? arena_printf(a, "%s %s", job->schedule, job->timezone_name) : "";
}

static status list_jobs(json_t *document, arena *a, const project *p, const job_list *jobs,
                        console *c, error *err) {
    static const char *const heading[] = {"Job",  "Last run", "Status", "Started",
                                          "Time", "Schedule", ""};
    text_rows rows = {0};
    text_rows_add(a, &rows, heading, COUNT_OF(heading));
    json_t *listed = json_array();
    json_object_set_new(document, "jobs", listed);
    for (size_t i = 0; i < jobs->count; i++) {
        const job_spec *job = &jobs->items[i];
        run_list last;
        TRY(history_list(&last, a, p, job->name, 1, err));
        const run_record *run = last.count ? last.items : NULL;
        const char *const cells[] = {job->name,
                                     run ? arena_printf(a, "%" PRId64, run->number) : "none",
                                     run ? run_state_name(run->state) : "",
                                     run ? run_start_text(a, run) : "",
                                     run ? run_time_text(a, run) : "",
                                     schedule_text(a, p, job),
                                     job->description ? job->description : ""};
        text_rows_add(a, &rows, cells, COUNT_OF(cells));
        json_array_append_new(listed, json_pack("{sososososb}", "name", json_text(job->name),
                                                "description", json_text(job->description),
                                                "schedule", json_text(job->schedule), "timezone",
                                                json_text(job->timezone_name), "in_project",
                                                node_get(p->jobs, job->name) != NULL));
        if (run)
            add_run(document, run);
    }
    if (jobs->count)
        text_rows_show(c, a, &rows);
    else
        console_result(c, STYLE_PLAIN, "No jobs.", "", "");
    return OK;
}

static status list_runs(json_t *document, arena *a, const project *p, const char *job, console *c,
                        error *err) {
    run_list runs;
    TRY(history_list(&runs, a, p, job, INT64_MAX, err));
    for (size_t i = 0; i < runs.count; i++)
        add_run(document, &runs.items[i]);
    if (runs.count)
        run_show_list(c, a, &runs);
    else
        console_result(c, STYLE_PLAIN,
                       arena_printf(a, "No runs yet; `dredge run %s` starts one.", job), "", "");
    return OK;
}

static status choose_number(int64_t *out, arena *a, const project *p, const char *job,
                            const char *typed, error *err) {
    if (typed && strcasecmp(typed, "last") != 0) {
        if (parse_count(out, typed, err) != OK)
            return fail(err, INVALID, "\"%.100s\" is not a run; give its number, or last", typed);
        return OK;
    }
    run_list last;
    TRY(history_list(&last, a, p, job, 1, err));
    if (!last.count)
        return fail(err, NOT_FOUND, "%s has no runs yet; `dredge run %s` starts one", job, job);
    *out = last.items[0].number;
    return OK;
}

/* False once there is nothing more for now. */
static bool show_more_log(console *c, const char *path, int64_t *offset, bool complete) {
    SCRATCH(a);
    const text_list lines = log_read_lines(a, path, offset, MOST_LOG_BYTES, complete);
    run_show_lines(c, lines);
    return lines.count > 0 && !stop_requested();
}

static status follow_log(const project *p, const run_record *run, const char *log, console *c,
                         error *err) {
    int64_t offset = 0;
    for (bool ended = false; !ended;) {
        arena a = {0};
        run_record now;
        const status read = history_read(&now, &a, p, run->job, run->number, err);
        ended = read == OK && now.state != RUN_RUNNING;
        arena_free(&a);
        TRY(read);
        while (show_more_log(c, log, &offset, ended))
            continue;
        if (stop_requested())
            return fail(err, INTERRUPTED, "stopped following; the run is not affected");
        if (!ended)
            clock_sleep_us(FOLLOW_PAUSE_US);
    }
    if (offset)
        console_result(c, STYLE_PLAIN, "", "", "");
    return OK;
}

static status show_run(json_t *document, arena *a, const project *p, const runs_flags *flags,
                       console *c, error *err) {
    int64_t number;
    TRY(choose_number(&number, a, p, flags->job, flags->number, err));
    run_record run;
    TRY(history_read(&run, a, p, flags->job, number, err));
    const char *log = arena_printf(a, "%s" RUN_LOG, run.folder);
    if (flags->follow) {
        TRY(follow_log(p, &run, log, c, err));
        TRY(history_read(&run, a, p, flags->job, number, err));
    }
    add_run(document, &run);
    run_show_summary(c, a, &run);
    if (flags->follow && run.state != RUN_SUCCEEDED)
        return fail(err, FAILED, "run %" PRId64 " of %s did not succeed", number, run.job);
    if (flags->follow)
        return OK;
    run_show_results(c, a, &run);
    const text_list lines = log_read_tail(a, log, MOST_LOG_BYTES);
    if (lines.count) {
        console_result(c, STYLE_PLAIN, "", "", "");
        console_result(c, STYLE_STRONG, "Log", "", "");
        run_show_lines(c, lines);
    }
    return OK;
}

static status compare_runs(json_t *document, arena *a, const project *p, const runs_flags *flags,
                           console *c, error *err) {
    const char *const typed[] = {flags->number, flags->compare};
    run_record runs[COUNT_OF(typed)];
    for (size_t i = 0; i < COUNT_OF(typed); i++) {
        int64_t number;
        TRY(choose_number(&number, a, p, flags->job, typed[i], err));
        TRY(history_read(&runs[i], a, p, flags->job, number, err));
        add_run(document, &runs[i]);
    }
    json_object_set_new(document, "comparison", comparison_to_json(&runs[1], &runs[0]));
    comparison_show(c, &runs[1], &runs[0]);
    return OK;
}

static status answer_runs(json_t *document, arena *a, settings *s, console *c, error *err) {
    const runs_flags *flags = s->own;
    const project *p = &s->project;
    json_object_set_new(document, "runs", json_array());
    TRY(command_need_project(p, err));
    if (flags->follow && !flags->job)
        return fail(err, INVALID, "--follow needs a job: dredge runs JOB --follow");
    if (flags->compare && (!flags->job || flags->follow))
        return fail(err, INVALID,
                    "--compare needs a job, and no --follow: dredge runs JOB N --compare M");
    job_list jobs;
    TRY(known_jobs(&jobs, a, p, c, err));
    if (!flags->job)
        return list_jobs(document, a, p, &jobs, c, err);
    const job_spec *job;
    if (!node_get(p->jobs, flags->job))
        TRY(jobs_find(&job, &jobs, flags->job, err));
    if (flags->compare)
        return compare_runs(document, a, p, flags, c, err);
    if (flags->number || flags->follow)
        return show_run(document, a, p, flags, c, err);
    return list_runs(document, a, p, flags->job, c, err);
}

const command runs_command = {
    .name = "runs",
    .options = {{runs_options, project_options}, sizeof(runs_flags)},
    .summary = "List the jobs and their runs, or show, follow or compare runs",
    .description = "Each run is a folder, runs/JOB/N/, beside the project file. Its index.html\n"
                   "shows the same in a browser.\n",
    .closing = "Examples:\n"
               "  dredge runs\n"
               "  dredge runs nightly\n"
               "  dredge runs nightly last\n"
               "  dredge runs nightly 8 --compare 7\n"
               "  dredge runs nightly --follow\n",
    .answer = answer_runs,
};
