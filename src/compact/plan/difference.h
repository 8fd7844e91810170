/* The rows by which a table differs from what it was at an earlier snapshot. */
#ifndef DREDGE_COMPACT_PLAN_DIFFERENCE_H
#define DREDGE_COMPACT_PLAN_DIFFERENCE_H

#include "compact/work/as_of.h"

typedef enum row_fate {
    ROW_UNAFFECTED,
    ROW_RETURNS, /* the snapshot sees it, and the present does not */
    ROW_LEAVES,  /* the reverse */
} row_fate;

/* A data file, or some inlined rows, in which rows return or leave. */
typedef struct differing_part {
    /* Inlined rows are staged as a scratch file, which has no path if it would not be exact. */
    data_file data;
    const char *inlined_name; /* or NULL */
    version_list versions;    /* of the inlined rows, by position */
    partition partition;      /* of the inlined rows, if they were listed ONLY_THEN */
    int64_t returning, leaving;
    uint8_t *fates; /* for each row; NULL if all return, or all leave */
} differing_part;

typedef struct difference {
    arena *arena;
    LIST(differing_part) parts;
    int64_t returning, leaving;
} difference;

typedef enum compared_states {
    THEN_AND_NOW,
    ONLY_THEN, /* every row of the snapshot returns */
    ONLY_NOW,  /* every live row leaves */
} compared_states;

/* Adds the versions of a table's rows that only one side sees. It writes only scratch files. */
status difference_add_table(difference *d, const as_of *at, compared_states states, error *err);
/* Takes out each pair of a returning and a leaving row with the same id and values, such as a
 * rewrite or an earlier rollback leaves behind. Reads all those rows. */
status difference_cancel_equal_rows(difference *d, work_context *w, const column *columns,
                                    error *err);

/* What has become of the rows that one commit changed. A row is its id and its values, so neither
 * moving it nor writing it again as it was is a change. */
typedef struct commit_rows {
    bool any;
    int64_t changed_again; /* those that are no longer as the commit left them */
    int64_t maybe_back;    /* deleted ones whose shared id has other values now */
    bool undone;           /* all are as they were before it */
    int64_t with_nulls;    /* of those that return: with a NULL in a required column */
} commit_rows;

/* Fills an empty difference with what undoes the commit after the snapshot, and no later one. It is
 * of use only if no row was changed again. Values are compared in the newest columns, of which
 * those with the ascending ids `required` take no NULL. */
status difference_of_next_commit(difference *d, commit_rows *found, const as_of *at,
                                 const int64_list *required, error *err);

/* Counts, for each of the ascending `commits`, the rows that it wrote again with the values that
 * they had, in the columns of the snapshot. Each file is read once, whatever their number. */
status difference_count_equal_updates(int64_t *counts, const as_of *at, const int64_list *commits,
                                      error *err);

row_fate fate_of(const differing_part *part, int64_t position);

#endif
