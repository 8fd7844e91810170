/* What the files of a copy share. */
#ifndef DREDGE_SHARE_COPY_PARTS_H
#define DREDGE_SHARE_COPY_PARTS_H

#include "base/clock.h"
#include "lake/files/mirror.h"
#include "lake/history/snapshots.h"
#include "lake/state/origin.h"
#include "share/copy/copy.h"

/* How long to wait for a target that a reader has opened in the middle of its copy. */
#define REOPEN_WAIT_US (60 * SECOND_US)

/* One attempt, from one state of the source. */
typedef struct copier {
    arena *arena;
    settings *from, *to;
    bool catalog_only;
    observer *observer;
    copy_result *result;
    lake_config address; /* of the target */

    const char *source_label, *source_path, *storage_version;
    lake *draft; /* the source's catalog in scratch space, on its way to being the target's */

    arena *target_session;
    lake *target;         /* NULL until it exists */
    lake_origin earlier;  /* as the last copy left it */
    int64_t first_new_id; /* of the files that the target has not heard of */
    const char *own_hold; /* the reason of one that was placed on the target itself, or NULL */

    bool committed;

    mirror mirror;
    const char *journal;
    bool has_journal;
    int64_t absent_objects, absent_bytes;
    sql_rows *surplus;
    int64_list *lost_ids; /* of the files that the source lacked in earlier attempts; sorted */
    arena *kept;          /* outlasts the attempts */
} copier;

/* target.c */

/* Opens the target if it exists. */
status target_open(copier *c, error *err);
/* INVALID unless the target is an unchanged copy of the draft's lake. */
status target_judge(copier *c, error *err);
/* Makes the draft the target's catalog, in one step, and leaves the target open. */
status target_commit(copier *c, error *err);
status target_write_marker(copier *c, error *err);

/* site.c */

/* Points the draft at its data path, and finds what is absent and surplus there. Writes nothing. */
status site_survey(copier *c, error *err);
status site_write_journal(copier *c, error *err);
/* After the commit: removes what is surplus, and then the journal. */
status site_tidy(copier *c, error *err);

/* objects.c */

bool object_is_absent(const copier *c, const mirror_file *file);
/* `whole` is false if the source no longer had some of them, so that its catalog must be read
 * again. CORRUPT if it lacks one that it lacked before. */
status objects_copy(bool *whole, copier *c, error *err);

#endif
