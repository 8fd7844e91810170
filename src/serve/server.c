#include "serve/server.h"

#include "base/file.h"
#include "base/text.h"
#include "serve/schedule_file.h"

#include <fcntl.h>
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
    TRY(jobs_read(&e->jobs, &e->memory, &e->project, s->config->options_of, err));
    e->gauge = gauge_open(&e->memory, &e->project, s->program);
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
    const char *draft = arena_printf(a, "%s.new", *path), *text = s->edition->text;
    const int file = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (file < 0)
        return fail_errno(err, "cannot create %s", draft);
    const bool written = write(file, text, strlen(text)) == (ssize_t)strlen(text);
    if (close(file) != 0 || !written || rename(draft, *path) != 0)
        return fail_errno(err, "cannot write %s", *path);
    return OK;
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
}
