/* What the source of a share remembers, and its target must not know: which snapshot was published,
 * and which of its rows each file of the target holds.
 *
 * Both are written before the target's commit, under names that are new: that of the refresh, and
 * those of the files. The commit chooses among them, so no crash can set the two lakes at odds. */
#ifndef DREDGE_LAKE_STATE_SHARES_H
#define DREDGE_LAKE_STATE_SHARES_H

#include "lake/lake.h"

typedef struct share_records {
    lake *source;
    const char *target; /* its mark */
} share_records;

typedef struct shared_state {
    const char *fingerprint; /* of one table's definition, and of all else that it depends on */
    int64_t snapshot;
} shared_state;

typedef LIST(shared_state) shared_states;

/* Creates the tables. UNSUPPORTED if a newer dredge has written these records. */
status shares_prepare(const share_records *r, error *err);

/* Leaves out those whose snapshot has expired, or is another one since a restore. */
status shares_read_states(shared_states *out, arena *a, const share_records *r, const char *refresh,
                          error *err);
status shares_write_states(const share_records *r, const char *refresh, const shared_states *states,
                           error *err);

/* `row_ids` are the source's, by position in the target's file. There is one at least. */
status shares_write_map(const share_records *r, const char *file, const int64_list *row_ids,
                        error *err);
/* CORRUPT unless there is one, of that many rows. */
status shares_read_map(int64_list *out, arena *a, const share_records *r, const char *file,
                       int64_t rows, error *err);
/* The sorted names of the files that may hold one of the ascending ids. */
status shares_find_files(text_list *out, arena *a, const share_records *r,
                         const int64_list *row_ids, error *err);

/* Forgets every other refresh, and every file but these, whose names are sorted. */
status shares_keep_only(const share_records *r, const char *refresh, const text_list *files,
                        error *err);

#endif
