/* A task: one bounded piece of compaction, with all that is needed to do it without a catalog. */
#ifndef DREDGE_COMPACT_TASK_H
#define DREDGE_COMPACT_TASK_H

#include "lake/files/files.h"
#include "lake/history/snapshots.h"
#include "lake/tables/layout.h"

typedef enum task_kind {
    TASK_MERGE,         /* joins files, and keeps their history */
    TASK_PURGE,         /* the same for one file, to drop the rows that no snapshot sees */
    TASK_REWRITE,       /* keeps only the live rows, in files that begin at the commit */
    TASK_FLUSH_ROWS,    /* its one input is a scratch file of inlined rows */
    TASK_FLUSH_DELETES, /* writes only a delete file, for its one input */
    TASK_REWIND,    /* keeps the history of one file up to `as_of`, with its rows in their order */
    TASK_DELETE,    /* deletes those live rows of its one input that meet `condition` */
    TASK_END_FILES, /* deletes all rows of its inputs, which have no inlined deletes */
    TASK_END_ROWS,  /* deletes inlined rows; it has no input */
} task_kind;

enum {
    MOST_DELETES = 1000000, /* in one task, unless a single file has more */
    DEFAULT_GROUP_ROWS = 122880,
    DEFAULT_GROUP_BYTES = 64 << 20, /* as stored; keeps wide rows from filling memory */
};

/* A table's options for new files. Text is NULL where the table leaves it to DuckDB. */
typedef struct write_options {
    int64_t target_bytes, group_rows, group_bytes;
    const char *compression, *compression_level, *parquet_version;
    const char *skip_stats_columns; /* ids, with commas between */
    bool deletion_vectors, encrypted;
} write_options;

typedef struct task {
    task_kind kind;
    file_list inputs; /* of one partition, oldest first */
    snapshot_set retained;
    const int64_t *as_of; /* rows and deletes after this snapshot do not count; or NULL */
    const bool *picks;    /* for each row of the one input, whether it counts; or NULL */
    const struct condition *condition; /* of a TASK_DELETE; NULL for all rows */
    int64_t least_dropped_rows;        /* a purge that would drop fewer is not worth doing */

    bool full;           /* a merge is worth doing whatever the sizes of its inputs */
    bool all_or_nothing; /* an input that cannot take part is an error, and is not just left out */
    bool undated;        /* the outputs get no snapshot column, as the one input has none */

    const column *columns;    /* of the outputs, as far as the inputs can be cast to them exactly */
    revision_list revisions;  /* what readers of later snapshots take them for */
    int64_t earliest_begin;   /* a file must not begin before its columns did */
    int64_list later_columns; /* an input that holds one of these is left alone */
    sort_order sort;
    const column *sort_columns; /* whose names the sort order uses */
    macro_list macros;          /* that it calls */

    /* A rewrite whose outputs follow each other in the sort order. It needs all of its inputs. */
    bool arranges;
    const partition_spec *new_spec;  /* by which it partitions the rows anew, or NULL */
    const table_layout *hive_layout; /* names the folders of partitions; NULL if they have none */

    write_options options;
    const char *table_folder, *data_folder; /* for delete files and for data files */
    const char *mark;
} task;

status read_write_options(write_options *out, const lake *l, const lake_table *table, error *err);
/* Fills in all that comes from the table, for outputs with the columns of `era`. The task borrows
 * from `layout`. */
status task_describe(task *t, arena *a, lake *l, table_layout *layout, size_t era,
                     const partition *p, error *err);
bool task_removes_rows(const task *t); /* see compact/work/removal.h */
const char *task_folder_of(arena *a, const task *t, const partition *p);
/* Whether files with its columns and options can be spliced at all. */
bool task_can_splice(const task *t);
int64_t task_input_bytes(const task *t);
/* Whether an input is large enough to be spliced, so that the work needs its statistics. */
bool task_may_splice(const task *t, const data_file *f);
/* Whether a row version must be kept. One that a single transaction wrote and deleted is in no
 * snapshot, but it is in that snapshot's change feed. */
bool version_is_needed(const snapshot_set *retained, int64_t begin, int64_t end);

#endif
