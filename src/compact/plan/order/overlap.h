/* How far the live files of a table are from its sort order and partitioning, by the catalog alone.
 *
 * Statistics cannot order every key: not an expression, and not text that they cut short. So the
 * outputs of one sort, a *run*, also tell by their names that they do not overlap. */
#ifndef DREDGE_COMPACT_PLAN_ORDER_OVERLAP_H
#define DREDGE_COMPACT_PLAN_ORDER_OVERLAP_H

#include "lake/files/files.h"
#include "lake/tables/layout.h"

typedef struct placed_file {
    data_file data;
    const partition *partition; /* the files of one partition share the pointer */
    bool misplaced;             /* it is not under the current partitioning */
    bool hidden;                /* so that DuckDB's `=` and IN miss its rows */
    bool unsorted;              /* it was not written in the current order */
    bool unbounded;             /* its keys may be any */
    int64_t low, high;          /* the ranks of its first and last key, within its partition */
    uint64_t run;               /* a hash; a file that no sort wrote is a run of its own */
} placed_file;

/* Some of a list of files. The functions below reorder it. */
typedef struct file_span {
    placed_file *items;
    size_t count;
} file_span;

/* Files that only touch, as those with many equal keys do, do not overlap. */
bool files_overlap(const placed_file *x, const placed_file *y);
/* Each takes the first group off `rest`: the files of a partition, or the files that overlap
 * directly or by way of others. For the latter, `rest` is in span_sort's order. */
file_span span_take_partition(file_span *rest);
file_span span_take_overlapping(file_span *rest);
void span_sort(file_span files);
bool span_is_one_run(file_span files);
/* The most files that may hold one key. */
int64_t span_depth(file_span files);

typedef struct overlap_visitor {
    bool (*wants)(void *context, const lake_table *table);
    /* Takes whole partitions of one table, or a part of a very large one. */
    status (*visit)(void *context, table_layout *layout, file_span files, error *err);
    void *context;
} overlap_visitor;

/* Visits the wanted tables among those that are sorted or were ever partitioned. It passes over a
 * table or a file whose entry in the catalog is damaged. */
status overlap_scan(lake *l, const overlap_visitor *visitor, error *err);

typedef struct table_overlap {
    int64_t table_id;
    bool sorted;
    int64_t files;
    int64_t overlapping_files; /* that may share keys with another file of their partition */
    int64_t depth;             /* the most files of a partition that may hold one key */
    int64_t misplaced_files, hidden_files;
} table_overlap;

typedef LIST(table_overlap) overlap_list;

/* For each such table that has live files. The lake's tables must be loaded. */
status overlap_measure(overlap_list *out, arena *a, lake *l, error *err);

#endif
