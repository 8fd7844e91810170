/* What erasures have left on record: row ids and paths, and never a condition or a value.
 *
 * The ids are stored before any version of their rows goes. So the versions that do not match the
 * condition are still found after a crash, and in backups. */
#ifndef DREDGE_LAKE_STATE_ERASURES_H
#define DREDGE_LAKE_STATE_ERASURES_H

#include "lake/lake.h"

typedef struct erasure_record {
    int64_list row_ids, unfinished_ids; /* ascending; the second are among the first */
    bool unfinished;
    text_list added_files; /* that were replaced */
} erasure_record;

status lake_read_erasures(erasure_record *out, arena *a, lake *l, int64_t table_id, error *err);
/* The snapshot that ended the table's last erasure: NONE if it had none, and INT64_MAX while one is
 * unfinished. What was derived from an earlier snapshot may hold erased rows. */
status lake_last_erasure(int64_t *snapshot, lake *l, int64_t table_id, error *err);
/* The ascending ids of the tables that had an erasure, whether or not the catalog still has them.
 */
status lake_list_erased_tables(int64_list *ids, arena *a, lake *l, error *err);

/* Each of these is one transaction. The ids ascend, and there may be none. */
status lake_begin_erasure(lake *l, int64_t table_id, const int64_list *row_ids, error *err);
/* For rows that only backups still hold: an erasure that has ended by the newest snapshot. */
status lake_note_erased_rows(lake *l, int64_t table_id, const int64_list *row_ids, error *err);
status lake_note_erased_files(lake *l, int64_t table_id, const text_list *paths, error *err);
/* Forgets those that are known to be gone, as a path may hold a partition's value. */
status lake_forget_erased_files(lake *l, error *err);

/* In a transaction, after lake_begin_erasure. */
status lake_finish_erasure(lake *l, int64_t table_id, int64_t snapshot, error *err);

#endif
