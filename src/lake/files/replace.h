/* The commit that puts new files in the place of files or inlined rows. */
#ifndef DREDGE_LAKE_FILES_REPLACE_H
#define DREDGE_LAKE_FILES_REPLACE_H

#include "lake/files/registration.h"
#include "lake/inlined/inlined.h"

typedef enum replacement_kind {
    /* The inputs leave every snapshot, and the outputs take over their history. */
    REPLACE_FILES,
    /* The inputs end and the outputs begin at the commit. */
    REPLACE_FROM_NOW,
    /* Inlined rows leave the catalog, and the outputs take over their history. */
    REPLACE_INLINED_ROWS,
    /* The one input stays, and the delete file of the one output replaces all of its deletes. */
    REPLACE_DELETES,
    /* The inputs, or the inlined rows, end at the commit. The table's totals stay. */
    REPLACE_BY_NOTHING,
} replacement_kind;

typedef enum replacement_outcome {
    REPLACEMENT_COMMITTED,
    REPLACEMENT_OUTDATED, /* the inputs are all there, but some have newer deletes */
    REPLACEMENT_VOID,     /* an input is gone */
    REPLACEMENT_MOOT,     /* the table was dropped */
} replacement_outcome;

typedef struct replacement {
    replacement_kind kind;
    const lake_table *table;
    partition partition;
    file_list inputs;
    const char *inlined_name; /* with `versions`, the input if that is inlined rows */
    version_list versions;
    LIST(new_file) outputs;
    LIST(partition) output_partitions; /* one for each, or none if all are in `partition` */
    const char
        *task_id; /* hex digits to record with the commit, or NULL; see lake/state/task_log.h */
    replacement_outcome outcome;
} replacement;

/* The commit deletes rows, although it has the tokens of a rewrite. */
#define COMMIT_KIND_AGE "age"

typedef struct replacement_commit {
    replacement **items;
    size_t count;
    const char *message;
    const char *kind; /* a word to record as "kind" in commit_extra_info, or NULL */
    /* For a lake that nobody else uses: nothing is validated, and no snapshot is made. */
    bool in_place;
    bool dropped_tables_too; /* so no outcome is REPLACEMENT_MOOT */
    /* Optional. Validates in the place of the usual checks, once `snapshot` is claimed, makes
     * further changes, and gives the commit's tokens. It must not fail with CONFLICT for good. */
    status (*amend)(const char **tokens, lake *l, arena *a, void *context, int64_t snapshot,
                    error *err);
    void *context;
    /* Unless 0, the id that the snapshot must have. Empty snapshots fill any gap before it. If
     * another commit has that id, this one fails and sets `snapshot_taken`. */
    int64_t required_snapshot;
    bool snapshot_taken;
    int64_t snapshot; /* set by the commit */
    /* Set by the commit: the files that left the catalog, in the caller's arena. */
    struct retired_file *retired;
    size_t retired_count;
    /* After an error: the commit may have landed, so that no output may be deleted. */
    bool in_doubt;
} replacement_commit;

/* Commits, in one snapshot, those replacements whose inputs are still as described, and sets each
 * outcome. The outputs must be durable. The inputs' statistics and partition values stay behind
 * for lake_remove_ownerless_rows, since finding them would scan whole tables under the lock. */
status lake_commit_replacements(lake *l, arena *a, replacement_commit *commit, error *err);

#endif
