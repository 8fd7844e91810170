/* Reads the jobs with the program's own commands as the judges of their steps. */
#include "cli/jobs.h"

#include "base/text.h"
#include "cli/command.h"

const option_set *command_options(const char *name) {
    for (const command *const *cmd = all_commands; *cmd; cmd++)
        if (text_equal(name, (*cmd)->name))
            return &(*cmd)->options;
    return NULL;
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
