/* When each job is due, and the file that remembers it. */
#include "serve/schedule.h"

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "jobs/record/history.h"
#include "os/disk.h"
#include "os/lock.h"

#include <stdlib.h>
#include <sys/stat.h>

static schedule_entry *find(const schedule_state *state, const char *job) {
    for (size_t i = 0; i < state->entries.count; i++)
        if (text_equal(state->entries.items[i].job, job))
            return &state->entries.items[i];
    return NULL;
}

static schedule_entry *find_or_add(schedule_state *state, arena *a, const char *job) {
    schedule_entry *entry = find(state, job);
    if (entry)
        return entry;
    LIST_ADD(a, &state->entries, (schedule_entry){.job = arena_strdup(a, job)});
    return &state->entries.items[state->entries.count - 1];
}

static const char *schedule_of(arena *a, const job_list *jobs, const char *name) {
    for (size_t i = 0; i < jobs->count; i++) {
        const job_spec *job = &jobs->items[i];
        if (job->cron && text_equal(job->name, name))
            return arena_printf(a, "%s %s", job->schedule, job->timezone_name);
    }
    return NULL;
}

void schedule_align(schedule_state *state, arena *a, const job_list *jobs, int64_t now_us) {
    for (size_t i = 0; i < jobs->count; i++)
        if (jobs->items[i].cron)
            find_or_add(state, a, jobs->items[i].name);
    size_t kept = 0;
    for (size_t i = 0; i < state->entries.count; i++) {
        schedule_entry entry = state->entries.items[i];
        const char *schedule = schedule_of(a, jobs, entry.job);
        if (!text_equal(schedule, entry.schedule) ||
            entry.handled_us - now_us > SCHEDULE_MOST_CLOCK_STEP_US) {
            entry.schedule = schedule;
            entry.handled_us = now_us;
            state->changed = true;
        }
        if (entry.schedule || entry.paused)
            state->entries.items[kept++] = entry;
    }
    state->entries.count = kept;
}

int64_t schedule_next_us(const schedule_state *state, const job_spec *job) {
    const schedule_entry *entry = find(state, job->name);
    if (!job->cron || !entry || !entry->schedule || entry->paused)
        return NONE;
    return cron_next_us(job->cron, job->timezone, entry->handled_us);
}

bool schedule_claim(schedule_state *state, const job_spec *job, bool running, int64_t now_us) {
    schedule_entry *entry = find(state, job->name);
    const int64_t next_us = schedule_next_us(state, job);
    if (running || !entry || next_us == NONE || next_us > now_us)
        return false;
    entry->handled_us = now_us;
    state->changed = true;
    return true;
}

void schedule_give_back(schedule_state *state, const char *job, int64_t due_us) {
    schedule_entry *entry = find(state, job);
    if (!entry)
        return;
    entry->handled_us = due_us - SECOND_US;
    state->changed = true;
}

status schedule_check_pause(const job_spec *job, bool paused, error *err) {
    if (paused && !job->cron)
        return fail(err, INVALID, "the job %s has no schedule, so there is nothing to pause",
                    job->name);
    return OK;
}

void schedule_set_paused(schedule_state *state, arena *a, const char *job, bool paused,
                         int64_t now_us) {
    if (schedule_is_paused(state, job) == paused)
        return;
    schedule_entry *entry = find_or_add(state, a, job);
    entry->paused = paused;
    entry->handled_us = MAX(entry->handled_us, now_us);
    state->changed = true;
}

bool schedule_is_paused(const schedule_state *state, const char *job) {
    const schedule_entry *entry = find(state, job);
    return entry && entry->paused;
}

enum {
    FORMAT_VERSION = 1,
    MOST_FILE_BYTES = 16 << 20
};

static const char *in_runs(arena *a, const project *p, const char *name) {
    return arena_printf(a, "%sruns/%s", p->folder, name);
}

status schedule_lock_server(arena *a, const project *p, error *err) {
    TRY(history_make_private(p, err));
    const status result = lock_file(a, in_runs(a, p, ".serve.lock"), 0, err);
    if (result != LOCKED)
        return result;
    return fail(err, LOCKED,
                "another `dredge serve` is running for %s; stop it first, or send it SIGHUP "
                "to read the file again",
                p->file);
}

status schedule_lock_file(arena *a, const project *p, error *err) {
    TRY(history_make_private(p, err));
    return lock_file(a, in_runs(a, p, ".schedule.lock"), FILE_LOCK_WAITS, err);
}

static bool read_entries(schedule_state *out, arena *a, json_t *jobs) {
    const char *job;
    json_t *item;
    json_object_foreach(jobs, job, item) {
        schedule_entry entry = {.job = arena_strdup(a, job)};
        const char *handled = json_string_value(json_object_get(item, "handled_until"));
        const json_t *paused = json_object_get(item, "paused");
        if (!handled || !time_parse(&entry.handled_us, handled) || !json_is_boolean(paused))
            return false;
        entry.schedule = arena_strdup(a, json_string_value(json_object_get(item, "schedule")));
        entry.paused = json_is_true(paused);
        LIST_ADD(a, &out->entries, entry);
    }
    return json_is_object(jobs);
}

status schedule_read(schedule_state *out, arena *a, const project *p, error *err) {
    *out = (schedule_state){0};
    const char *path = in_runs(a, p, ".schedule.json");
    char *text;
    const status outcome = file_read_text(&text, a, path, MOST_FILE_BYTES, err);
    if (outcome != OK)
        return outcome == NOT_FOUND ? OK : outcome;
    json_t *document = json_loads(text, 0, NULL);
    const json_int_t version = json_integer_value(json_object_get(document, "version"));
    const bool whole =
        version == FORMAT_VERSION && read_entries(out, a, json_object_get(document, "jobs"));
    json_decref(document);
    if (version > FORMAT_VERSION)
        return fail(err, UNSUPPORTED,
                    "%s has version %lld, and this dredge reads version %d; upgrade dredge", path,
                    version, FORMAT_VERSION);
    if (!whole)
        return fail(err, CORRUPT,
                    "%s is damaged; remove it, which resumes every paused job and forgets which "
                    "runs were missed",
                    path);
    return OK;
}

static json_t *describe(arena *a, const schedule_state *state) {
    json_t *jobs = json_object();
    for (size_t i = 0; i < state->entries.count; i++) {
        const schedule_entry *entry = &state->entries.items[i];
        json_object_set_new(jobs, entry->job,
                            json_pack("{sosssb}", "schedule", json_text(entry->schedule),
                                      "handled_until", time_format_iso(a, entry->handled_us),
                                      "paused", entry->paused));
    }
    return json_pack("{siso}", "version", FORMAT_VERSION, "jobs", jobs);
}

status schedule_save(schedule_state *state, const project *p, error *err) {
    if (!state->changed)
        return OK;
    SCRATCH(a);
    json_t *document = describe(a, state);
    char *text = json_dumps(document, JSON_INDENT(2));
    json_decref(document);
    if (!text)
        return fail(err, FAILED, "out of memory");
    arena_defer(a, free, text);
    TRY(disk_replace(in_runs(a, p, ".schedule.json"), arena_printf(a, "%s\n", text),
                     REPLACE_DURABLE, err));
    state->changed = false;
    return OK;
}

status schedule_save_pause(const project *p, const job_spec *job, bool paused, error *err) {
    TRY(schedule_check_pause(job, paused, err));
    SCRATCH(a);
    schedule_state state;
    TRY(schedule_lock_file(a, p, err));
    TRY(schedule_read(&state, a, p, err));
    schedule_set_paused(&state, a, job->name, paused, clock_now_us());
    return schedule_save(&state, p, err);
}
