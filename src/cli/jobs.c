/* Lends the program's commands to jobs: their options judge a step, and a worker runs it. */
#include "cli/jobs.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/command.h"
#include "inspect/status.h"
#include "jobs/verb.h"
#include "report/maintain_report.h"
#include "report/status/views.h"
#include "report/status/words.h"

static const command *command_named(const char *name) {
    const command *const *cmd = all_commands;
    while (*cmd && !text_equal(name, (*cmd)->name))
        cmd++;
    return *cmd;
}

const option_set *command_options(const char *name) {
    const command *cmd = command_named(name);
    return cmd ? &cmd->options : NULL;
}

status command_need_project(const project *p, error *err) {
    if (p->file)
        return OK;
    return fail(err, INVALID,
                "there is no " PROJECT_FILE " in the working folder; name one with --project, or "
                "start one with `dredge init`");
}

status command_read_jobs(job_list *out, arena *a, const project *p, error *err) {
    TRY(command_need_project(p, err));
    return jobs_read(out, a, p, command_options, err);
}

static status measure(verb_result *out, const verb_call *call, settings *s, console *c,
                      error *err) {
    SCRATCH(a);
    lake *l;
    s->catalog_copy = call->catalog_copy;
    TRY(policy_open_lake(&l, a, s, LAKE_READ, err));
    status_settings chosen = settings_for_status(s);
    chosen.listing = call->listing;
    lake_status found;
    TRY(inspect_status(&found, a, l, &chosen, relay_open(a, c), err));
    out->lake = (lake_summary){.totals = found.totals,
                               .stored = found.stored,
                               .total_bytes = found.total_bytes,
                               .missing_files = found.missing_files,
                               .needy_tables = status_needy_tables(&found),
                               .held = found.hold.reason != NULL};
    buffer page = {.arena = a};
    status_html_body(&page, &found);
    TRY(file_write_text(arena_printf(a, "%s" MEASURED_PAGE, call->folder), buffer_text(&page),
                        err));
    found.label = call->lake; /* the server's metrics know a lake by its name */
    return file_write_text(arena_printf(a, "%s" MEASURED_METRICS, call->folder),
                           status_prometheus(a, &found), err);
}

static status maintain(verb_result *out, settings *s, console *c, error *err) {
    maintain_report *report = maintain_report_open(s->arena, c, s->dry_run);
    maintain_result result = {0};
    const status outcome = maintain_lake(&result, s, maintain_report_observer(report), err);
    maintain_report_end(report, &result, outcome == OK ? NULL : err);
    out->changed = result.changed;
    return outcome;
}

static status call_verb(verb_result *out, arena *a, const verb_call *call, error *err) {
    const bool measures = text_equal(call->verb, VERB_MEASURE);
    const command *cmd = command_named(measures ? "status" : call->verb);
    if (!cmd)
        return fail(err, INVALID, "there is no verb %s", call->verb);
    project p;
    TRY(project_read(&p, a, call->project_file, err));
    settings *s = NEW(a, settings);
    TRY(settings_make(s, a, &cmd->options, &p, call->lake, &call->values, err));
    s->compact_only = call->compact_only;
    console *c = console_open(a, &(console_config){.results = terminal_detect(stdout),
                                                   .log = terminal_detect(stderr),
                                                   .quiet = s->quiet,
                                                   .verbose = s->verbose});
    s->observer = relay_open(a, c);
    const status outcome = measures ? measure(out, call, s, c, err)
                           : text_equal(call->verb, "maintain")
                               ? maintain(out, s, c, err)
                               : command_run(cmd, s, c, false, err);
    if (outcome != OK)
        console_error(c, err);
    out->reasons = console_problem_kinds(c);
    return outcome;
}

status command_serve_verb(arena *a, error *err) {
    verb_call call;
    TRY(verb_receive_call(&call, a, err));
    verb_result result = {0};
    if (call_verb(&result, a, &call, err) != OK)
        error_set(&result.failure, error_code(err), "%s", err->message);
    verb_send_result(&result);
    return OK;
}
