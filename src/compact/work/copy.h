/* Writes the result of a query as a Parquet file of a lake. */
#ifndef DREDGE_COMPACT_WORK_COPY_H
#define DREDGE_COMPACT_WORK_COPY_H

#include "compact/task.h"

/* DuckLake's own columns, to follow a table's in a query and in its `columns`. */
extern const column row_id_column, snapshot_column;

typedef struct copy_request {
    const char *query;     /* gives exactly `columns`, by name and in order */
    const column *columns; /* the root */
    const write_options *options;
    int64_t group_rows;
    const char *local, *key;
    int64_t parts; /* only for copy_to_parts */
} copy_request;

/* Sets the file's rows and sizes, and if `stats` is not NULL those of all but DuckLake's columns.
 */
status copy_to_parquet(stored_file *file, stats_list *stats, arena *a, sql *duckdb,
                       const copy_request *request, error *err);

#define COPY_PART_COLUMN "\"dredge part\""

/* Writes scratch files, quickly and not small, below the folder `local`. The query ends with
 * COPY_PART_COLUMN, whose value follows the last `=` of each path. `group_rows` is for all parts
 * together. */
status copy_to_parts(text_list *paths, arena *a, sql *duckdb, const copy_request *request,
                     error *err);

/* Parquet holds 128-bit integers as doubles, intervals to the millisecond, and times in UTC. */
bool parquet_may_round(const column *c);
/* A table's columns with DuckLake's own after them. */
const column *with_own_columns(arena *a, const column *columns, bool row_ids, bool snapshots);
/* A key for a new file, or NULL if the lake is not encrypted. */
const char *new_file_key(arena *a, const write_options *options);
/* A name like DuckLake's own, with the lake's mark. */
const char *new_file_path(arena *a, const char *folder, const char *mark, const char *suffix);
/* The outputs of one sort have names that differ only in the last eight digits of the UUID, which
 * count them. run_of_path gives what they share. */
const char *run_file_path(arena *a, const char *folder, const char *mark, const char *uuid,
                          uint32_t number);
const char *run_of_path(arena *a, const char *path);

#endif
