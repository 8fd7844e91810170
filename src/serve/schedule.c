#include "serve/schedule.h"

#include "base/text.h"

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
            entry.handled_us - now_us > SCHEDULE_MOST_SETBACK_US) {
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
