/* What the steps share. Each adds to `totals` as it goes. */
#ifndef DREDGE_MAINTAIN_STEPS_H
#define DREDGE_MAINTAIN_STEPS_H

#include "lake/history/horizons.h"
#include "maintain/guard.h"

typedef struct step_context {
    lake *lake;
    const struct engine *engine;
    const maintain_settings *settings;
    history_rules history; /* from the settings */
    int64_t last_table_id; /* that the settings know of */
    maintain_observer *observer;
    guard *guard;
    arena *arena;        /* freed after the step */
    int64_t deadline_us; /* on the steady clock, or NONE */
    step_totals totals;
} step_context;

static inline bool step_is_chosen(const step_context *step, maintain_step which) {
    return step->settings->steps & 1U << which;
}

/* Whether --max-duration forbids it to start another batch. */
bool step_is_out_of_time(const step_context *step);
/* Reports, as a problem, the work that this left undone; nothing if `count` is 0. */
void step_tell_left(const step_context *step, const char *work, int64_t count);

/* Reports the files that are due and stay because no backup holds them; nothing if `count` is 0. */
void step_tell_unsaved(const step_context *step, int64_t count);

status step_expire(step_context *step, error *err);
status step_cleanup(step_context *step, error *err);
status step_orphans(step_context *step, error *err);

#endif
