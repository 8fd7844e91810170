/* The versions of inlined rows, as a flush checks and removes them. A table of inlined rows has no
 * index, so each call scans it: ask about all of its partitions at once. */
#ifndef DREDGE_LAKE_INLINED_VERSIONS_H
#define DREDGE_LAKE_INLINED_VERSIONS_H

#include "lake/lake.h"
#include "parquet/vector.h"

/* DuckLake numbers the rows that a transaction inserts and then updates from here up, and starts
 * again in each transaction. So several rows may have such an id. */
#define FIRST_SHARED_ROW_ID INT64_C(1000000000000000000)

typedef struct row_version {
    int64_t row_id, begin, end;
} row_version;

typedef LIST(row_version) version_list; /* in the order of compare_row_versions */

/* By row id, then by begin, then by end, with the live one last. */
int compare_row_versions(const void *left, const void *right);
/* The ends of the versions, as deletions in a file that holds them in this order. */
deletion_list version_deletions(arena *a, const version_list *versions);

/* Reads every version of the row ids in `versions`, which may be more than those. */
status lake_read_versions(version_list *stored, arena *a, lake *l, const char *inlined_name,
                          const version_list *versions, error *err);
/* Whether each of the versions is stored, with the same end. */
bool versions_are_stored(const version_list *versions, const version_list *stored);
/* Sets `now` to the same versions with the ends that are stored. False if one is gone. */
bool versions_find(version_list *now, arena *a, const version_list *versions,
                   const version_list *stored);
/* Ends versions that are live, as a delete in this snapshot does. */
status lake_end_versions(lake *l, arena *a, const char *inlined_name, const version_list *versions,
                         int64_t snapshot, error *err);
/* `whole_rows` promises that their row ids have no other versions, which makes it quicker. */
status lake_delete_versions(lake *l, arena *a, const char *inlined_name,
                            const version_list *versions, bool whole_rows, error *err);

#endif
