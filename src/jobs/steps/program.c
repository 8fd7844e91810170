/* The steps that are a program: a command line, a notebook, or one of dredge's own commands. */
#include "jobs/job_run.h"

#include "base/file.h"
#include "base/text.h"
#include "jobs/record/cause.h"
#include "jobs/verb.h"
#include "os/disk.h"
#include "os/process.h"

#include <ctype.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define PROJECT_PYTHON ".venv/bin/python"
#define PARAM_PREFIX "DREDGE_PARAM_"

enum {
    MOST_PAGE_BYTES = 128 << 20,
    SHELL_SIGNAL_BASE = 128,
};

/* A `value` of NULL only removes the variable, which an outer run may have set. */
static void set_variable(text_list *environment, arena *a, const char *name, const char *value) {
    const char *start = arena_printf(a, "%s=", name);
    size_t kept = 0;
    for (size_t i = 0; i < environment->count; i++)
        if (!text_starts_with(environment->items[i], start))
            environment->items[kept++] = environment->items[i];
    environment->count = kept;
    if (value)
        LIST_ADD(a, environment, arena_printf(a, "%s%s", start, value));
}

static const char *param_variable(arena *a, const char *name) {
    char *variable = arena_printf(a, PARAM_PREFIX "%s", name);
    for (char *c = variable; *c; c++)
        *c = isalnum((unsigned char)*c) ? (char)toupper((unsigned char)*c) : '_';
    return variable;
}

static const char *attach_string(arena *a, const char *address) {
    static const char prefix[] = "ducklake:";
    const bool whole =
        strncasecmp(address, prefix, strlen(prefix)) == 0 || text_starts_with(address, "md:");
    return whole ? address : arena_printf(a, "%s%s", prefix, address);
}

static text_list step_environment(const step_run *step) {
    const job_run *r = step->run;
    const job_spec *job = r->job;
    const settings *s = r->lake.settings;
    arena *a = step->arena;
    const bool late = step->spec->phase != PHASE_STEPS;
    const char *outcome = run_state_name(r->failed_step ? RUN_FAILED : RUN_SUCCEEDED);
    const char *const variables[][2] = {
        {"PWD", arena_strndup(a, r->project->folder, MAX(strlen(r->project->folder) - 1, 1))},
        {"DREDGE_JOB", job->name},
        {"DREDGE_RUN", arena_printf(a, "%" PRId64, r->record.number)},
        {"DREDGE_RUN_DIR", r->record.folder},
        {"DREDGE_LAKE", job->lake},
        {"DREDGE_CATALOG", s ? attach_string(a, s->lake) : NULL},
        {"DREDGE_METADATA_SCHEMA", s ? s->metadata_schema : NULL},
        {"DREDGE_DATA_PATH", r->lake.data_path},
        {"DREDGE_THREADS", job->threads ? arena_printf(a, "%" PRId64, job->threads) : NULL},
        {"DREDGE_MEMORY_LIMIT",
         job->memory_bytes ? arena_printf(a, "%" PRId64 "B", job->memory_bytes) : NULL},
        {"DREDGE_STATUS", late ? outcome : NULL},
        {"DREDGE_FAILED_STEP", late ? r->failed_step : NULL},
        {"DREDGE_ERROR", late ? r->record.message : NULL},
        {"PYTHONUNBUFFERED", "1"},
    };
    text_list environment = {0};
    for (char **entry = environ; *entry; entry++)
        if (!text_starts_with(*entry, PARAM_PREFIX))
            LIST_ADD(a, &environment, *entry);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        set_variable(&environment, a, variables[i][0], variables[i][1]);
    const param_list *params = &r->request.params;
    for (size_t i = 0; i < params->count; i++)
        set_variable(&environment, a, param_variable(a, params->items[i].name),
                     params->items[i].value);
    return environment;
}

static void receive(void *context, process_stream from, const char *data, size_t bytes) {
    transcript_output(context, from, data, bytes);
}

static process_config step_process(const step_run *step) {
    return (process_config){.kind = PROCESS_CONFINED,
                            .environment = step_environment(step),
                            .receive = receive,
                            .context = step->run->transcript};
}

/* OK if the program ran to its own end, whatever that was. */
static status follow(process_exit *ended, const step_run *step, process *p, error *err) {
    status result = OK;
    for (bool running = true; result == OK && running;)
        result = run_watch(&running, step->run, p, err);
    *ended = process_end(p);
    step->record->peak_memory_bytes = ended->peak_memory_bytes;
    return result;
}

static status run_program(process_exit *ended, const step_run *step, text_list arguments,
                          error *err) {
    process_config config = step_process(step);
    config.arguments = arguments;
    process *p;
    TRY(process_start(&p, step->arena, &config, err));
    return follow(ended, step, p, err);
}

/* A shell reports a signal that ended its program as an exit code. */
static const char *ending_text(arena *a, process_exit ended) {
    const char *text = process_exit_text(a, ended);
    const int number = ended.code - SHELL_SIGNAL_BASE;
    if (number <= 0 || number > SIGTERM)
        return text;
    return arena_printf(a, "%s, as when %s", text,
                        process_exit_text(a, (process_exit){.signal = number}));
}

static status judge(const step_run *step, process_exit ended, error *err) {
    if (!ended.code && !ended.signal)
        return OK;
    arena *a = step->arena;
    const transcript *t = step->run->transcript;
    const char *cause = cause_of_failure(a, transcript_ending(a, t, STREAM_ERRORS),
                                         transcript_ending(a, t, STREAM_OUTPUT));
    return fail(err, FAILED, "%s%s%s", ending_text(a, ended), *cause ? ": " : "", cause);
}

static void add_words(text_list *list, arena *a, const char *const *words) {
    for (; *words; words++)
        LIST_ADD(a, list, *words);
}

#define ADD_WORDS(list, a, ...) add_words((list), (a), (const char *const[]){__VA_ARGS__, NULL})

status step_shell(const step_run *step, error *err) {
    if (step->run->request.dry_run)
        return step_skip(step,
                         arena_printf(step->arena, "dry run; would run %s", step->spec->target));
    text_list arguments = {0};
    ADD_WORDS(&arguments, step->arena, "/bin/sh", "-c", step->spec->target);
    process_exit ended;
    TRY(run_program(&ended, step, arguments, err));
    return judge(step, ended, err);
}

static const char *find_python(arena *a, const project *p) {
    const char *chosen = getenv("DREDGE_PYTHON");
    if (chosen && *chosen)
        return chosen;
    const char *own = project_path(a, p, PROJECT_PYTHON);
    return access(own, X_OK) == 0 ? own : "python3";
}

/* An export gives a line like "NameError: ..." for each cell that failed, the cause before the
 * cells that depend on it, and ends with one that says nothing of why. NULL if there is none. */
static const char *first_cell_error(arena *a, const char *errors) {
    static const char raised[] = "MarimoExceptionRaisedError: ";
    for (const char *next = errors; *next; next += strspn(next, "\n")) {
        const char *line = arena_strndup(a, next, strcspn(next, "\n"));
        if (text_starts_with(line, raised))
            return line + strlen(raised);
        if (text_ends_with(arena_strndup(a, line, strcspn(line, " ")), "Error:"))
            return line;
        next += strlen(line);
    }
    return NULL;
}

/* As a script, a notebook that only defines its cells would succeed without running any. */
static status check_runs_cells(arena *a, const char *path, const char *name, error *err) {
    char *text;
    error ignored; /* Python says best why it cannot read a file */
    if (file_read_text(&text, a, path, MOST_STEP_FILE_BYTES, &ignored) != OK ||
        !strstr(text, "@app.cell") || strstr(text, ".run("))
        return OK;
    return fail(err, FAILED,
                "%s never runs its cells; end it with `if __name__ == \"__main__\": app.run()`",
                name);
}

/* `python -c LAUNCHER NAMES ARGUMENTS` is like `python ARGUMENTS --name=value ...`. The values come
 * from the environment, since every user can read a process's arguments. */
static const char LAUNCHER[] =
    "import os, runpy, sys\n"
    "_, names, *words = sys.argv\n"
    "words += ['--%s=%s' % (n, os.environ['" PARAM_PREFIX
    "' + n.upper()]) for n in names.split()]\n"
    "is_module = words[0] == '-m'\n"
    "sys.argv = words[is_module:]\n"
    "if sys.path[0] == '':\n"
    "    sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(words[0]))\n"
    "if is_module:\n"
    "    runpy.run_module(words[1], run_name='__main__', alter_sys=True)\n"
    "else:\n"
    "    runpy.run_path(words[0], run_name='__main__')\n";

static const char *param_names(arena *a, const param_list *params) {
    buffer names = {.arena = a};
    for (size_t i = 0; i < params->count; i++)
        buffer_printf(&names, "%s ", params->items[i].name);
    return buffer_text(&names);
}

/* The draft lies outside the run's folder, which so never holds a page that is not masked. */
static status keep_page(const step_run *step, const char *draft, error *err) {
    const job_run *r = step->run;
    const char *page = run_step_file(step->arena, &r->record, step->index, ".notebook.html");
    char *text;
    const status read = file_read_text(&text, step->arena, draft, MOST_PAGE_BYTES, err);
    unlink(draft);
    if (read != OK) /* where there is none, marimo has said why */
        return read == NOT_FOUND ? OK : fail_within(err, "cannot mask the rendered notebook");
    return disk_replace(page, mask_page(step->arena, r->secrets, text), 0, err);
}

status step_notebook(const step_run *step, error *err) {
    const job_run *r = step->run;
    arena *a = step->arena;
    const char *python = find_python(a, r->project);
    if (r->request.dry_run)
        return step_skip(step, arena_printf(a, "dry run; would run it with %s", python));
    TRY(job_lake_require_anchor(r, err));
    const char *notebook = project_path(a, r->project, step->spec->target);
    text_list arguments = {0};
    ADD_WORDS(&arguments, a, python, "-c", LAUNCHER, param_names(a, &r->request.params));
    const char *draft = history_job_file(a, r->project, r->job->name, ".notebook.html");
    unlink(draft); /* of a run that was killed */
    if (r->job->full_output) {
        ADD_WORDS(&arguments, a, "-m", "marimo", "export", "html", notebook, "-o", draft, "--");
    } else {
        TRY(check_runs_cells(a, notebook, step->spec->target, err));
        ADD_WORDS(&arguments, a, notebook);
    }
    process_exit ended = {0};
    const status result = run_program(&ended, step, arguments, err);
    error unkept;
    if (keep_page(step, draft, &unkept) != OK && result == OK)
        return fail(err, FAILED, "%s", unkept.message);
    if (result == NOT_FOUND)
        return fail(err, FAILED, "there is no %s; set DREDGE_PYTHON to a Python that has marimo",
                    python);
    TRY(result);
    const char *errors = text_trim(a, transcript_ending(a, r->transcript, STREAM_ERRORS));
    const char *last_line = strrchr(errors, '\n'), *words = last_line ? last_line : errors;
    if (ended.code &&
        (strstr(words, "No module named 'marimo'") || strstr(words, "No module named marimo")))
        return fail(err, FAILED,
                    "%s does not have marimo; run `python3 -m venv .venv && .venv/bin/pip install "
                    "marimo` in the project, or set DREDGE_PYTHON to a Python that has it",
                    python);
    const char *cause = first_cell_error(a, errors);
    if (ended.code && cause && strstr(words, "some cells failed"))
        return fail(err, FAILED, "a cell failed: %s", cause);
    return judge(step, ended, err);
}

/* A limit of the job holds for a command that takes it, unless the step has its own. */
static void add_limit(verb_call *call, const settings *s, const int64_t *field, int64_t limit) {
    const option_slot *slot = settings_slot(s, field);
    if (limit && slot && slot->source != FROM_FLAG)
        LIST_ADD(s->arena, &call->values,
                 (option_value){.name = slot->option->name,
                                .text = arena_printf(s->arena, "%" PRId64, limit)});
}

static status describe_call(verb_call *out, const step_run *step, error *err) {
    job_run *r = step->run;
    const step_spec *spec = step->spec;
    arena *a = step->arena;
    *out = (verb_call){.verb = spec->key,
                       .project_file = r->project->file,
                       .lake = spec->without_lake ? NULL : r->job->lake};
    for (size_t i = 0; i < spec->values.count; i++) {
        option_value value = spec->values.items[i];
        if (spec->condition && text_equal(value.name, "where"))
            TRY(node_expand(&value.text, a, spec->condition, err));
        LIST_ADD(a, &out->values, value);
    }
    settings *s;
    TRY(job_lake_settings(&s, a, r, r->job, spec, err));
    r->lake.wait_us = s->wait_us;
    add_limit(out, s, &s->threads, r->job->threads);
    add_limit(out, s, &s->memory_bytes, r->job->memory_bytes);
    if (r->request.dry_run)
        LIST_ADD(a, &out->values, (option_value){.name = "dry-run", .text = "true"});
    if (console_config_of(r->console)->verbose)
        LIST_ADD(a, &out->values, (option_value){.name = "verbose", .text = "true"});
    if (!spec->when_needed)
        return OK;
    text_list *flagged = NEW(a, text_list);
    out->compact_only = flagged;
    return job_lake_flagged_tables(flagged, step, err);
}

/* ", such as: " and one of the problems that a command has logged; or "". */
static const char *sample_problem(const step_run *step) {
    static const char mark[] = " problem: ";
    const char *line =
        strstr(transcript_ending(step->arena, step->run->transcript, STREAM_ERRORS), mark);
    if (!line)
        return "";
    line += strlen(mark);
    return arena_printf(step->arena, ", such as: %.*s", (int)strcspn(line, "\n"), line);
}

static status judge_verb(const step_run *step, const verb_call *call, const verb_result *result,
                         error *err) {
    if (result->failure.code == LOCKED && text_equal(call->verb, "maintain"))
        return step_skip(step, "another dredge is maintaining the lake");
    if (result->failure.code != OK)
        return fail(err, FAILED, "%s", result->failure.message);
    if (result->reasons & ~(1U << NOTICE_OUT_OF_TIME))
        return fail(err, FAILED, "%s; the log has the problems%s",
                    result->reasons & 1U << NOTICE_DAMAGE      ? "it found damage"
                    : result->reasons & 1U << NOTICE_HOLD      ? "the lake has a hold"
                    : result->reasons & 1U << NOTICE_NO_BACKUP ? "it made no complete backup"
                                                               : "it was only partly done",
                    sample_problem(step));
    if (result->reasons)
        step->record->message = "some work is left for the next run; the log says what";
    else if (call->compact_only && !call->compact_only->count && !result->changed)
        return step_skip(step, "no table needs maintenance");
    return OK;
}

status step_command(const step_run *step, error *err) {
    job_run *r = step->run;
    const bool maintains = text_equal(step->spec->key, "maintain");
    if (r->request.dry_run && !maintains && !step->spec->condition)
        return step_skip(step, "dry run");
    if (r->request.dry_run && job_lake_find(r, err) == NOT_FOUND && r->lake.settings->data_path)
        return step_skip(step, "dry run; the lake does not exist yet");
    verb_call call;
    TRY(describe_call(&call, step, err));
    if (maintains && !r->request.dry_run)
        TRY(job_pins_before_maintain(step, err));
    const process_config config = step_process(step);
    verb_worker *worker;
    TRY(verb_start(&worker, step->arena, &call, &config, err));
    process_exit ended;
    TRY(follow(&ended, step, worker->process, err));
    return judge_verb(step, &call, verb_finish(worker), err);
}
