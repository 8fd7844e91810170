/* Keeps the schedules' state in runs/.schedule.json, which the server and `serve --pause` share. */
#ifndef DREDGE_SERVE_SCHEDULE_FILE_H
#define DREDGE_SERVE_SCHEDULE_FILE_H

#include "serve/schedule.h"

/* Both hold until `a` is freed. The first is LOCKED if another server has the project. The second
 * waits, and belongs around each read that a save may follow. */
status schedule_lock_server(arena *a, const project *p, error *err);
status schedule_lock_file(arena *a, const project *p, error *err);

status schedule_read(schedule_state *out, arena *a, const project *p, error *err); /* or empty */
status schedule_save(schedule_state *state, const project *p, error *err); /* if it has changed */
/* Locks, reads, changes and saves. */
status schedule_save_pause(const project *p, const job_spec *job, bool paused, error *err);

#endif
