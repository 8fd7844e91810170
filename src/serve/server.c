/* The server's state: its project, and the runs that it has started. */
#include "serve/server.h"

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "jobs/verb.h"
#include "os/disk.h"
#include "project/check.h"
#include "serve/schedule.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_PROJECT_BYTES = 1 << 20
};

static void *allocate(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (!memory)
        abort();
    return memory;
}

static void close_edition(edition *e) {
    if (e)
        arena_free(&e->memory);
    free(e);
}

static status read_edition(edition *e, const server *s, error *err) {
    const char *file = s->config->project_file;
    TRY(project_read(&e->project, &e->memory, file, err));
    TRY(project_check_lakes(&e->project, s->config->options_of("maintain"), err));
    TRY(jobs_read(&e->jobs, &e->memory, &e->project, s->config->options_of, err));
    e->lake_sizes = lake_sizes_open(&e->memory, &e->project);
    return file_read_text(&e->text, &e->memory, file, MOST_PROJECT_BYTES, err);
}

/* NULL if the file is broken. */
static edition *open_edition(server *s) {
    edition *e = allocate(sizeof *e);
    if (read_edition(e, s, &s->project_problem) == OK)
        return e;
    close_edition(e);
    if (s->edition)
        console_log(s->config->console, STYLE_BAD, "Keeping the jobs as they were: %s",
                    s->project_problem.message);
    return NULL;
}

status server_load(server *s, error *err) {
    edition *e = open_edition(s);
    if (!e) {
        *err = s->project_problem;
        return error_code(err);
    }
    close_edition(s->edition);
    s->edition = e;
    s->project_problem.code = OK;
    json_object_clear(s->refusals);
    return OK;
}

/* Beside the file, so that its relative paths mean the same. */
static const char *copy_path(arena *a, const server *s) {
    return arena_printf(a, "%s.dredge-last-good.yaml", s->edition->project.folder);
}

status server_usable_file(const char **path, server *s, arena *a, error *err) {
    const error before = s->project_problem;
    edition *e = open_edition(s);
    *path = e ? s->config->project_file : copy_path(a, s);
    if (e) {
        close_edition(e);
        s->project_problem = before;
        return OK;
    }
    /* Replaced whole, as other runs may be reading it. */
    return disk_replace(*path, s->edition->text, REPLACE_PRIVATE, err);
}

void server_remove_copy(const server *s) {
    SCRATCH(a);
    unlink(copy_path(a, s));
}

static void close_schedule_memory(arena *memory) {
    if (memory)
        arena_free(memory);
    free(memory);
}

/* A state with unsaved changes is kept, so that no time is claimed twice. */
static status read_schedule(server *s, error *err) {
    arena *memory = allocate(sizeof *memory);
    schedule_state state;
    const status outcome = schedule_read(&state, memory, &s->edition->project, err);
    if (outcome == OK && !s->schedule.changed) {
        close_schedule_memory(s->schedule_memory);
        s->schedule_memory = memory;
        s->schedule = state;
    } else if (!s->schedule_memory) {
        s->schedule_memory = memory;
    } else {
        close_schedule_memory(memory);
    }
    return outcome;
}

static void note_schedule_problem(server *s, status outcome, const error *err) {
    error *known = &s->schedule_problem;
    if (outcome == OK) {
        known->code = OK;
    } else if (known->code == OK || !text_equal(known->message, err->message)) {
        *known = *err;
        console_log(s->config->console, STYLE_BAD, "Schedules are kept in memory for now: %s",
                    err->message);
    }
}

/* For each job, the time that was claimed for it, or NONE. */
static const int64_t *claim_due_times(server *s, arena *a) {
    const job_list *jobs = &s->edition->jobs;
    const int64_t now_us = clock_now_us();
    int64_t *times = NEW_ARRAY(a, int64_t, jobs->count);
    schedule_align(&s->schedule, s->schedule_memory, jobs, now_us);
    for (size_t i = 0; i < jobs->count; i++) {
        const job_spec *job = &jobs->items[i];
        const int64_t next_us = schedule_next_us(&s->schedule, job);
        const bool due = !s->stopping && next_us != NONE && next_us <= now_us;
        const bool claimed =
            due && schedule_claim(&s->schedule, job, launch_is_running(s, job->name), now_us);
        times[i] = claimed ? next_us : NONE;
    }
    return times;
}

void server_tick(server *s) {
    const project *p = &s->edition->project;
    arena a = {0}, lock = {0};
    error err = {0};
    const status locked = schedule_lock_file(&lock, p, &err);
    status outcome = read_schedule(s, &err);
    outcome = outcome == OK ? locked : outcome;
    launch_reap(s);
    const int64_t *times = claim_due_times(s, &a);
    if (outcome == OK)
        outcome = schedule_save(&s->schedule, p, &err);
    arena_free(&lock);
    note_schedule_problem(s, outcome, &err);
    for (size_t i = 0; i < s->edition->jobs.count; i++) {
        const job_spec *job = &s->edition->jobs.items[i];
        if (times[i] == NONE ||
            launch_start(s, job, &(run_request){.due_us = times[i]}, &err) == OK)
            continue;
        if (err.code == LOCKED)
            schedule_give_back(&s->schedule, job->name, times[i]);
        else
            launch_note_refusal(s, job->name, err.message);
    }
    arena_free(&a);
}

status server_pause(server *s, const job_spec *job, bool paused, error *err) {
    TRY(schedule_save_pause(&s->edition->project, job, paused, err));
    if (s->schedule.changed) /* so the file is not read back yet */
        schedule_set_paused(&s->schedule, s->schedule_memory, job->name, paused, clock_now_us());
    console_log(s->config->console, STYLE_PLAIN, "%s %s", paused ? "Paused" : "Resumed", job->name);
    server_tick(s);
    return OK;
}

void server_close(server *s) {
    launch_kill_all(s);
    close_edition(s->edition);
    close_schedule_memory(s->schedule_memory);
    json_decref(s->refusals);
    json_decref(s->tickets);
}

/* Starts a run in a worker, and follows it to its end. The job's lock, which the run takes, is what
 * rules out an overlap; the checks here only spare a start that would be refused. */

typedef struct launch {
    struct launch *next;
    arena memory;
    const char *job, *trigger;
    int64_t due_us, last_number; /* of the job's runs before this one */
    verb_worker *worker;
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
    verb_call call = {.verb = "run"};
    TRY(server_usable_file(&call.project_file, s, a, err));
    LIST_ADD(a, &call.values, (option_value){.name = "job", .text = l->job});
    LIST_ADD(a, &call.values, (option_value){.name = "trigger", .text = l->trigger});
    LIST_ADD(a, &call.values, (option_value){.name = "quiet", .text = "true"});
    if (request->dry_run)
        LIST_ADD(a, &call.values, (option_value){.name = "dry-run", .text = "true"});
    for (size_t i = 0; i < request->params.count; i++)
        LIST_ADD(a, &call.values,
                 (option_value){.name = "param", .text = request->params.items[i]});
    return verb_start(&l->worker, a, &call, &(process_config){.kind = PROCESS_DETACHED}, err);
}

status launch_start(server *s, const job_spec *job, const run_request *request, error *err) {
    if (request->ticket &&
        text_equal(request->ticket, json_string_value(json_object_get(s->tickets, job->name))))
        return OK;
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
    if (request->ticket)
        json_object_set_new(s->tickets, job->name, json_text(request->ticket));
    console_log(s->config->console, STYLE_PLAIN, "Started %s (%s%s)", job->name, l->trigger,
                request->dry_run ? ", dry run" : "");
    return OK;
}

void launch_note_refusal(server *s, const char *job, const char *why) {
    json_object_set_new(
        s->refusals, job,
        json_pack("{sosI}", "why", json_text(why), "at_us", (json_int_t)clock_now_us()));
    console_log(s->config->console, STYLE_BAD, "%s could not start: %s", job, why);
}

const char *launch_refusal(const server *s, const char *job) {
    const json_t *refusal = json_object_get(s->refusals, job);
    SCRATCH(a);
    run_list runs;
    error ignored;
    if (refusal && history_list(&runs, a, &s->edition->project, job, 1, &ignored) == OK &&
        runs.count &&
        runs.items[0].started_us >= json_integer_value(json_object_get(refusal, "at_us")))
        return NULL;
    return json_string_value(json_object_get(refusal, "why"));
}

static void report_end(server *s, launch *l) {
    const error *failure = &verb_finish(l->worker)->failure;
    const run_record *run = run_of(s, l);
    if (run) {
        console_log(s->config->console, run->state == RUN_SUCCEEDED ? STYLE_GOOD : STYLE_BAD,
                    "%s, run %" PRId64 ": %s%s%s", l->job, run->number, run_state_name(run->state),
                    run->message ? ": " : "", run->message ? run->message : "");
        lake_sizes_outdate(s->edition->lake_sizes, run->lake);
    } else if (failure->code == LOCKED && l->due_us != NONE) {
        schedule_give_back(&s->schedule, l->job, l->due_us);
    } else if (failure->code != OK) {
        launch_note_refusal(s, l->job, failure->message);
    }
}

void launch_reap(server *s) {
    for (launch **link = &s->launches; *link;) {
        launch *l = *link;
        if (process_watch(l->worker->process, 0)) {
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
            process_ask_to_stop(l->worker->process);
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
