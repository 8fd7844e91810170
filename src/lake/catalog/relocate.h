/* Points a copy of a catalog at a new data path. Afterwards each of its paths is relative and stays
 * below that data path, so the copy cannot name a file of its source. For lake_open_copy only. */
#ifndef DREDGE_LAKE_CATALOG_RELOCATE_H
#define DREDGE_LAKE_CATALOG_RELOCATE_H

#include "lake/lake.h"

/* Removes every trace of some tables, and sorts their ids. Queues no file. */
status lake_omit_tables(lake *l, int64_list *table_ids, error *err);

/* The snapshot that was current at a time, or NONE. `certain` is false if its successor has
 * expired, since that may have come before the time too. */
status lake_snapshot_at(int64_t *snapshot, bool *certain, lake *l, int64_t time_us, error *err);

/* A file of the source. */
typedef struct source_file {
    const char *path; /* relative to the source's data path, or full if `outside` */
    bool outside;
    const char *kind; /* "data", "delete", "queued" or "orphan" */
    int64_t file_id, bytes;
    const char *sha256; /* NULL if no copy of it is to be had */
} source_file;

typedef struct relocation {
    lake *lake;
    sql_bulk *offered, *found;
} relocation;

status relocation_begin(relocation *out, arena *a, lake *l, error *err);
/* Tells of a file of which a copy is to be had, and of one that lies in the new data path. */
status relocation_offer(relocation *r, const source_file *file, error *err);
status relocation_found(relocation *r, const char *relative_path, int64_t bytes, error *err);
/* After those, rewrites the catalog. Unless `whole`, orphans are left behind, and so are queued
 * files outside the folders of the remaining tables. */
status relocation_apply(relocation *r, const char *source_data_path, bool whole, error *err);
/* A step of relocation_apply, between choosing the new paths and recording them. */
status relocation_keep_hive_values(relocation *r, error *err);

typedef struct file_move {
    source_file source;
    const char *target;  /* relative to the new data path */
    int64_t found_bytes; /* of what lies there, or NONE */
} file_move;

/* The files that the copy needs. A move is borrowed until the next. */
status relocation_moves(sql_rows **out, arena *a, relocation *r, error *err);
bool relocation_next_move(file_move *out, sql_rows *moves);
/* The paths that were found, and are neither a target nor an offered file of that size. */
status relocation_strangers(sql_rows **out, arena *a, relocation *r, error *err);
status relocation_end(relocation *r, error *err); /* drops its working tables */

/* For any lake: its data and delete files, with their full paths and without checksums. */
status lake_read_recorded_files(sql_rows **out, arena *a, lake *l, error *err);
bool lake_next_recorded_file(source_file *out, arena *a, const lake *l, sql_rows *files);

#endif
