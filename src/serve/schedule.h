/* Decides when a job starts. Pure: the time is an argument, and all that it remembers is in a
 * schedule_state. */
#ifndef DREDGE_SERVE_SCHEDULE_H
#define DREDGE_SERVE_SCHEDULE_H

#include "base/clock.h"
#include "jobs/spec/spec.h"
#include "sql/sql.h"

/* A clock that goes back by no more than this repeats no run. After more, it was simply wrong. */
#define SCHEDULE_MOST_CLOCK_STEP_US HOUR_US

typedef struct schedule_entry {
    const char *job;
    const char *schedule; /* with its zone, as last seen; or NULL */
    int64_t handled_us;   /* no time up to this is due any more */
    bool paused;
} schedule_entry;

typedef struct schedule_state {
    LIST(schedule_entry) entries;
    bool changed; /* since it was read or saved */
} schedule_state;

/* Brings the state in line with the jobs and the clock. A schedule that is new or changed begins
 * now, with nothing to catch up. */
void schedule_align(schedule_state *state, arena *a, const job_list *jobs, int64_t now_us);
/* In the past while a run is owed. NONE if the job is paused or has no schedule. */
int64_t schedule_next_us(const schedule_state *state, const job_spec *job);
/* Whether to start the job now. All the times that have passed count as one, which stays owed for
 * as long as the job is `running`. */
bool schedule_claim(schedule_state *state, const job_spec *job, bool running, int64_t now_us);
/* Makes the time `due_us` owed again, because the run that claimed it lost a race to start. */
void schedule_give_back(schedule_state *state, const char *job, int64_t due_us);

status schedule_check_pause(const job_spec *job, bool paused, error *err); /* needs a schedule */
/* The times that pass during a pause are not made up for. */
void schedule_set_paused(schedule_state *state, arena *a, const char *job, bool paused,
                         int64_t now_us);
bool schedule_is_paused(const schedule_state *state, const char *job);

/* Keeps the schedules' state in runs/.schedule.json, which the server and `serve --pause` share. */

/* Both hold until `a` is freed. The first is LOCKED if another server has the project. The second
 * waits, and belongs around each read that a save may follow. */
status schedule_lock_server(arena *a, const project *p, error *err);
status schedule_lock_file(arena *a, const project *p, error *err);

status schedule_read(schedule_state *out, arena *a, const project *p, error *err); /* or empty */
status schedule_save(schedule_state *state, const project *p, error *err); /* if it has changed */
/* Locks, reads, changes and saves. */
status schedule_save_pause(const project *p, const job_spec *job, bool paused, error *err);

#endif
