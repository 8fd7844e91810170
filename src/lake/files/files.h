/* Data files as the catalog describes them, with their deletes and statistics. */
#ifndef DREDGE_LAKE_FILES_FILES_H
#define DREDGE_LAKE_FILES_FILES_H

#include "lake/lake.h"
#include "lake/tables/columns.h"
#include "parquet/vector.h"

/* A number that the catalog lacks is NONE, and text NULL. */
typedef struct column_stats {
    int64_t column_id;
    int64_t bytes, values, nulls; /* `values` leaves out the NULLs */
    const char *min, *max;
    int64_t contains_nan; /* 0 or 1 */
    const char *extra;
} column_stats;

typedef LIST(column_stats) stats_list;

/* What data files and delete files have in common. */
typedef struct stored_file {
    int64_t id;       /* first, so that compare_int64 orders files */
    const char *path; /* full; NULL if its table's folder is unknown */
    const char *key;  /* base64, or NULL */
    int64_t bytes, footer_bytes, rows;
    int64_t begin, end, partial_max;
    bool is_vector;
} stored_file;

typedef struct data_file {
    stored_file file;
    int64_t table_id, row_id_start, mapping_id;
    LIST(stored_file) delete_files; /* oldest first */
    deletion_list inlined_deletes;  /* by position */
    /* Only where a reader asked for them. */
    const name_mapping *mapping;
    stats_list stats;
} data_file;

typedef LIST(data_file) file_list;

typedef struct partition {
    int64_t spec_id;  /* or NONE */
    text_list values; /* any of which may be NULL */
} partition;

partition *partition_copy(arena *a, const partition *p);

/* Whether the catalog has all that it takes to read the file. */
bool data_file_is_complete(const data_file *f);
/* The rows that are deleted in the newest snapshot. */
int64_t data_file_deleted_rows(const data_file *f);
/* Whether it records the snapshot of each row, and a delete file of it may not. DuckLake's change
 * feed then dates those deletes at the rows' inserts. */
bool data_file_has_undated_deletes(const data_file *f);
status lake_has_undated_deletes(bool *any, lake *l, error *err);           /* in any live file */
status lake_has_misfits(bool *any, lake *l, int64_t table_id, error *err); /* among live files */
/* The ascending ids of such data files, live or not. */
status lake_list_files_with_inlined_deletes(int64_list *ids, arena *a, lake *l, error *err);
/* Whether it or one of its delete files has one of the ascending ids. */
bool data_file_has_part(const data_file *f, const int64_list *ids);
stored_file stored_file_copy(arena *a, stored_file file);
data_file data_file_copy(arena *a, const data_file *f); /* shares mapping and statistics */
/* Whether two readings of a file show the same deletes. */
bool data_file_same_deletes(const data_file *f, const data_file *g);

typedef enum scan_scope {
    SCAN_ALL,
    SCAN_WITH_DELETES, /* at least those that have some */
    SCAN_HISTORY_TOO,  /* ended files as well, by table and id, without their partitions */
} scan_scope;

/* The live files of every table: those of a partition together, oldest first, and the tables with
 * the most files first. Memory does not grow with their number. */
typedef struct file_scan file_scan;

typedef struct scanned_file {
    data_file data;
    partition partition;
    bool starts_partition;
    bool misfit; /* its partition values are not one for each key of its spec */
} scanned_file;

status lake_scan_files(file_scan **out, arena *a, lake *l, scan_scope scope, error *err);
/* Sets `out` to the next file, borrowed until the next call, or to NULL at the end. */
status file_scan_next(const scanned_file **out, file_scan *scan, error *err);

/* Reads files by id, live or not, into a list by id. Those that are gone are left out. */
status lake_read_files(file_list *out, arena *a, lake *l, int64_list *ids, error *err);
const data_file *file_list_find(const file_list *by_id, int64_t id); /* or NULL */
/* The same for all files of a table. */
status lake_read_table_files(file_list *out, arena *a, lake *l, int64_t table_id, error *err);
/* CORRUPT if its values do not fit its spec. */
status lake_read_partition(partition *out, arena *a, lake *l, int64_t file_id, error *err);
/* Fills in the statistics of the files, in one scan, and sorts the pointers by id. */
status lake_read_stats(data_file **files, size_t count, arena *a, lake *l, error *err);
/* The same for some columns only. */
status lake_read_column_stats(data_file **files, size_t count, int64_list *column_ids, arena *a,
                              lake *l, error *err);

#endif
