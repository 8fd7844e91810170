/* Released files: those that ended before their table's horizon. Their rows stay in the catalog
 * until their snapshots expire, so that a read which needs one fails, and never gives a part of the
 * table. `dredge_released` is what tells them from lost files. */
#ifndef DREDGE_LAKE_STATE_RELEASED_H
#define DREDGE_LAKE_STATE_RELEASED_H

#include "lake/state/pins.h"

typedef enum release_state {
    NOT_RELEASED,
    RELEASE_WAITING, /* it is there, and a pin or a longer window takes it back */
    RELEASE_CLAIMED, /* its deletion has begun, so it may be there or not */
    RELEASE_DELETED,
} release_state;

/* A data file that has ended, or a delete file of one. */
typedef struct ended_file {
    int64_t id, data_file_id, table_id;
    int64_t begin, end; /* of the data file */
    const char *path;   /* full; NULL if its table's folder is unknown */
    int64_t bytes;
    release_state state;
    int64_t released_us;
} ended_file;

/* Whether the lake has any released file. Like every reading here, it creates nothing. */
status lake_has_released(bool *any, lake *l, error *err);
status lake_read_ended_files(sql_rows **out, arena *a, lake *l, error *err);
bool lake_next_ended_file(ended_file *out, arena *a, const lake *l, sql_rows *files);

enum {
    RELEASE_BATCH_FILES = 4000
};

/* Each of these is one transaction, and sorts the ids. */
status lake_release_files(lake *l, const ended_file *files, size_t count, error *err);
status lake_take_back_files(lake *l, int64_list *ids, error *err);
/* Before the files are deleted. It is not `granted` if a pin that is not among the `known` has come
 * to name a snapshot below `end`. Pinning waits for it, so a later pin sees the claim. */
status lake_claim_released(bool *granted, lake *l, int64_list *ids, const pin_list *known,
                           int64_t end, error *err);
status lake_confirm_deleted(lake *l, int64_list *ids, error *err);
/* Forgets the files whose rows have left the catalog. */
status lake_forget_released(lake *l, error *err);

/* The ascending ids of the files that are in state `least` or a later one. */
status lake_list_released(int64_list *ids, arena *a, lake *l, release_state least, error *err);
/* The ascending ids of the tables that may no longer be readable at the snapshot. */
status lake_list_released_tables(int64_list *ids, arena *a, lake *l, int64_t snapshot, error *err);
/* Those that are deleted, and still have their rows. */
status lake_count_deleted(int64_t *files, int64_t *bytes, lake *l, error *err);

#endif
