/* Starts `dredge run`, and follows it to its end. The job's lock, which the run takes, is what
 * rules out an overlap; the checks here only spare a start that would be refused. */
#include "serve/server.h"

#include "base/text.h"
#include "base/units.h"
#include "serve/child.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum {
    EXIT_LOCKED = 4
};

typedef struct launch {
    struct launch *next;
    arena memory;
    const char *job, *trigger;
    int64_t due_us, last_number; /* of the job's runs before this one */
    child *process;
} launch;

static void close_launch(launch *l) {
    arena_free(&l->memory);
    free(l);
}

bool launch_is_running(const server *s, const char *job) {
    for (const launch *l = s->launches; l; l = l->next)
        if (text_equal(l->job, job))
            return true;
    return history_job_is_running(&s->edition->project, job);
}

static run_list newest_runs(const server *s, launch *l, int64_t most) {
    run_list runs;
    error ignored;
    const status outcome =
        history_list(&runs, &l->memory, &s->edition->project, l->job, most, &ignored);
    return outcome == OK ? runs : (run_list){0};
}

/* NULL if it has made none. Other runs of the job may have come just before or after. */
static const run_record *run_of(const server *s, launch *l) {
    const run_list runs = newest_runs(s, l, 3);
    for (size_t i = 0; i < runs.count; i++)
        if (runs.items[i].number > l->last_number && text_equal(runs.items[i].trigger, l->trigger))
            return &runs.items[i];
    return NULL;
}

/* Each is a "name=value" that job_bind_params has accepted. */
static const char *params_as_json(arena *a, const text_list *params) {
    json_t *object = json_object();
    json_release_with(a, object);
    for (size_t i = 0; i < params->count; i++) {
        const char *pair = params->items[i];
        const size_t name_bytes = strcspn(pair, "=");
        json_object_set_new(object, arena_strndup(a, pair, name_bytes),
                            json_text(pair + name_bytes + 1));
    }
    char *text = json_dumps(object, JSON_COMPACT);
    if (!text)
        abort(); /* out of memory */
    arena_defer(a, free, text);
    return text;
}

static status spawn(server *s, launch *l, const job_spec *job, const run_request *request,
                    error *err) {
    arena *a = &l->memory;
    l->job = arena_strdup(a, job->name);
    l->trigger = request->due_us == NONE ? "dashboard" : "schedule";
    l->due_us = request->due_us;
    param_list checked;
    TRY(job_bind_params(&checked, a, job, &request->params, err));
    const run_list before = newest_runs(s, l, 1);
    l->last_number = before.count ? before.items[0].number : 0;
    const char *file;
    TRY(server_usable_file(&file, s, a, err));
    const char *const always[] = {"run",       l->job,     "--project", file,
                                  "--trigger", l->trigger, "--json",    "--quiet"};
    text_list arguments = {0};
    for (size_t i = 0; i < COUNT_OF(always); i++)
        LIST_ADD(a, &arguments, always[i]);
    if (request->dry_run)
        LIST_ADD(a, &arguments, "--dry-run");
    LIST_ADD(a, &arguments, "--params-file=/dev/stdin"); /* every user can read arguments */
    return child_start(&l->process, a, s->program, &arguments, params_as_json(a, &request->params),
                       err);
}

status launch_start(server *s, const job_spec *job, const run_request *request, error *err) {
    if (s->stopping)
        return fail(err, INTERRUPTED, "the server is stopping, and starts no more runs");
    if (launch_is_running(s, job->name))
        return fail(err, LOCKED, "%s is running already; wait for it, or cancel it", job->name);
    launch *l = calloc(1, sizeof *l);
    if (!l)
        abort();
    if (spawn(s, l, job, request, err) != OK) {
        close_launch(l);
        return error_code(err);
    }
    l->next = s->launches;
    s->launches = l;
    json_object_del(s->refusals, job->name);
    console_log(s->config->console, STYLE_PLAIN, "Started %s (%s%s)", job->name, l->trigger,
                request->dry_run ? ", dry run" : "");
    return OK;
}

void launch_note_refusal(server *s, const char *job, const char *why) {
    json_object_set_new(s->refusals, job, json_text(why));
    console_log(s->config->console, STYLE_BAD, "%s could not start: %s", job, why);
}

static void report_end(server *s, launch *l) {
    const run_record *run = run_of(s, l);
    if (run) {
        console_log(s->config->console, run->state == RUN_SUCCEEDED ? STYLE_GOOD : STYLE_BAD,
                    "%s, run %" PRId64 ": %s%s%s", l->job, run->number, run_state_name(run->state),
                    run->message ? ": " : "", run->message ? run->message : "");
        gauge_outdate(s->edition->gauge, run->lake);
    } else if (l->process->exit_code == EXIT_LOCKED && l->due_us != NONE) {
        schedule_give_back(&s->schedule, l->job, l->due_us);
    } else {
        launch_note_refusal(s, l->job, child_failure(l->process, &l->memory));
    }
}

void launch_reap(server *s) {
    for (launch **link = &s->launches; *link;) {
        launch *l = *link;
        if (!child_has_ended(l->process)) {
            link = &l->next;
            continue;
        }
        *link = l->next;
        report_end(s, l);
        close_launch(l);
        if (!s->launches)
            server_remove_copy(s);
    }
}

void launch_cancel_all(server *s) {
    for (launch *l = s->launches; l; l = l->next) {
        const run_record *run = run_of(s, l);
        error ignored;
        if (!run || history_ask_cancel(run, &ignored) != OK)
            child_signal(l->process, SIGTERM);
    }
}

void launch_kill_all(server *s) {
    while (s->launches) {
        launch *l = s->launches;
        s->launches = l->next;
        close_launch(l);
        if (!s->launches)
            server_remove_copy(s);
    }
}
