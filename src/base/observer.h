/* How the lower layers tell the user what they do, without knowing how it is shown. Calls may come
 * from any thread. */
#ifndef DREDGE_BASE_OBSERVER_H
#define DREDGE_BASE_OBSERVER_H

#include "base/arena.h"

/* All but the first make the run exit with 3, and each is one of the `reasons` that it gives. */
typedef enum notice_level {
    NOTICE_INFO,        /* worth knowing; the run still counts as done */
    NOTICE_PROBLEM,     /* something was left undone, for none of the reasons below */
    NOTICE_OUT_OF_TIME, /* --max-duration left work for the next run, and nothing is wrong */
    NOTICE_HOLD,        /* a hold stops deletions until a person has looked */
    NOTICE_NO_BACKUP,   /* the backup that was due is not there, or is incomplete */
    NOTICE_DAMAGE,      /* a lake or a repository has lost or altered data */
    NOTICE_OVER_BUDGET, /* more is stored than --max-bytes */
    NOTICE_LEVELS,
} notice_level;

typedef enum progress_unit {
    PROGRESS_BYTES,
    PROGRESS_FILES,
    PROGRESS_SNAPSHOTS,
} progress_unit;

/* One file that a step touches, or in a dry run would touch. */
typedef struct file_event {
    const char *action; /* "read", "written", "queued", "deleted", "dequeued" or "left" */
    const char *table;  /* or NULL */
    const char *path;
    int64_t bytes;
} file_event;

typedef struct snapshot_event {
    int64_t id, time_us;
    const char *kept_because; /* NULL when it expires */
} snapshot_event;

typedef struct observer observer;
struct observer {
    bool wants_details; /* when false, `file` and `snapshot` need not be called */
    /* Adds to the work that the current step knows of, and to the part that is done. */
    void (*progress)(observer *self, progress_unit unit, int64_t more_total, int64_t more_done);
    void (*notice)(observer *self, notice_level level, const char *table, const char *message);
    void (*file)(observer *self, const file_event *event);
    void (*snapshot)(observer *self, const snapshot_event *event);
};

/* Formats a notice. `table` may be NULL. */
void observer_tell(observer *o, notice_level level, const char *table, const char *format, ...)
    PRINTF_LIKE(4);

#endif
