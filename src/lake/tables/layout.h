/* How one table was shaped over time: its columns, partitioning, sort order and name mappings. */
#ifndef DREDGE_LAKE_TABLES_LAYOUT_H
#define DREDGE_LAKE_TABLES_LAYOUT_H

#include "lake/tables/columns.h"
#include "lake/tables/macros.h"

/* A stretch of snapshots in which no column changed. It may span several schema versions. */
typedef struct column_era {
    int64_t begin;         /* first, so that compare_int64 orders eras */
    const column *columns; /* built on first use */
    /* Shared by the eras between which no cast or default is inexact, so that files can merge. */
    size_t family;
} column_era;

/* What a column becomes in a later era. */
typedef struct column_revision {
    int64_t column_id;
    const char *type, *initial_default;
} column_revision;

typedef LIST(column_revision) revision_list;

typedef struct partition_key {
    int64_t column_id;
    const char *transform; /* "identity", "year", "bucket(8)" and so on */
} partition_key;

typedef struct partition_spec {
    int64_t id, begin, end;
    LIST(partition_key) keys;
} partition_spec;

typedef struct sort_key {
    const char *expression; /* DuckDB SQL on the newest column names */
    bool descending, nulls_first;
} sort_key;

typedef LIST(sort_key) sort_order;

typedef struct table_layout {
    arena *arena;
    const lake_table *table;
    LIST(struct column_row) column_rows;
    LIST(column_era) eras; /* never empty */
    LIST(partition_spec) specs;
    sort_order sort;    /* in force now */
    int64_t sort_begin; /* the snapshot that set it */
    macro_list macros;  /* that it calls */
    LIST(struct loaded_mapping) mappings;
} table_layout;

status lake_read_layout(table_layout **out, arena *a, lake *l, const lake_table *table, error *err);
/* The same for many tables, by ascending id, at about the cost of one. A layout is NULL where
 * lake_read_layout would tell what is wrong with the table. */
status lake_read_layouts(table_layout **out, arena *a, lake *l, const lake_table *const *tables,
                         size_t count, error *err);
/* The ascending ids of the tables that are sorted or were ever partitioned; or only of those that
 * are in buckets now. */
status lake_list_arranged_tables(int64_list *ids, arena *a, lake *l, bool only_bucketed,
                                 error *err);
/* The ascending ids of a table's columns that are NOT NULL now, and were not at the snapshot. */
status lake_list_newly_required(int64_list *ids, arena *a, lake *l, int64_t table_id,
                                int64_t snapshot, error *err);

/* The index of the era that holds `snapshot`; the first era for anything earlier. */
size_t layout_era_at(const table_layout *layout, int64_t snapshot);
/* The checked columns of an era. */
status layout_columns(const column **out, table_layout *layout, size_t era, error *err);
/* Likewise, but allows the types that only a catalog can hold. */
status layout_inlined_columns(const column **out, table_layout *layout, size_t era, error *err);
/* The ids of the columns, at any depth, that were added after an era. */
int64_list layout_later_columns(arena *a, const table_layout *layout, size_t era);
/* The changes of type or initial default that follow an era. */
revision_list layout_revisions(arena *a, const table_layout *layout, size_t era);
/* The checked columns of several eras together, each in the last version among them. */
status layout_columns_between(const column **out, table_layout *layout, size_t first_era,
                              size_t last_era, error *err);
/* The newest version of a column at any depth, without its children; or NULL. */
const column *layout_newest_column(const table_layout *layout, int64_t column_id);

typedef struct column_life {
    int64_t begin, end; /* the second is NONE unless it was dropped */
    text_list types;    /* of its versions */
} column_life;

column_life layout_column_life(arena *a, const table_layout *layout, int64_t column_id);
const partition_spec *layout_find_spec(const table_layout *layout, int64_t id); /* or NULL */
const partition_spec *layout_current_spec(const table_layout *layout);          /* or NULL */
status layout_mapping(const name_mapping **out, table_layout *layout, lake *l, int64_t id,
                      error *err);

#endif
