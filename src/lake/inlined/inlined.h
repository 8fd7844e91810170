/* Rows and deletes that live in the catalog itself. */
#ifndef DREDGE_LAKE_INLINED_INLINED_H
#define DREDGE_LAKE_INLINED_INLINED_H

#include "lake/inlined/versions.h"
#include "lake/tables/columns.h"

typedef struct inlined_table {
    int64_t table_id;
    int64_t schema_version; /* NONE for a table of deletes */
    const char *name;
    int64_t rows, ended_rows;
} inlined_table;

typedef LIST(inlined_table) inlined_list;

/* Those that exist, by table id and schema version. */
status lake_list_inlined(inlined_list *out, arena *a, lake *l, error *err);
/* The tables of deletes that exist, without counting their rows: their table ids, ascending. */
status lake_list_inlined_deletes(int64_list *table_ids, arena *a, lake *l, error *err);
const char *lake_inlined_deletes_name(arena *a, int64_t table_id);
/* What precedes row_id, begin_snapshot and end_snapshot in a table of inlined rows. */
const char *lake_inlined_prefix(const lake *l);

/* The snapshot whose columns a table of inlined rows has. */
status lake_inlined_snapshot(int64_t *snapshot, lake *l, const inlined_table *inlined, error *err);
/* The same for each of many, which are in the order of their table ids. */
status lake_inlined_snapshots(int64_t *snapshots, lake *l, const inlined_table *tables,
                              size_t count, error *err);

/* Rows with a value that does not decode as its column's type. */
typedef struct unreadable_rows {
    int64_t count;
    int64_t row_id;     /* of one of them, */
    const char *column; /* and where it fails */
} unreadable_rows;

/* Some of the rows of an inlined table, with all versions of each. */
typedef struct inlined_page {
    const inlined_table *table;
    const column *columns;
    int64_t newest_snapshot; /* later rows are left out */
    int64_t oldest_snapshot; /* and earlier ones, by lake_load_inlined */
    int64_t first_row_id;  /* 0 to start with; moves to the next page, or to NONE after the last */
    bool skips_unreadable; /* leaves such rows out; otherwise they are CORRUPT */
    unreadable_rows unreadable; /* on all pages so far */
} inlined_page;

/* Loads the next page as the temporary table dredge_rows(row_id, begin_snapshot, end_snapshot, c0,
 * c1, ...), in the columns' own types. `duckdb` is a DuckDB connection to use; it is replaced by
 * the catalog's if that is DuckDB too, where no value has to pass through text. */
status lake_load_inlined(sql **duckdb, lake *l, inlined_page *page, error *err);
const char *unreadable_rows_text(arena *a, const inlined_page *page);

typedef struct inlined_row {
    row_version version;     /* first, for compare_row_versions */
    const sql_value *values; /* not decoded: each is NULL, text or a blob, with a NUL after it */
} inlined_row;

typedef LIST(inlined_row) inlined_rows;

/* Reads all pages of a small table of flat columns with one statement, in the order of their
 * versions. UNSUPPORTED if it is not small or not as expected; lake_load_inlined then reads it. */
status lake_read_few_inlined(inlined_rows *out, arena *a, lake *l, const inlined_page *page,
                             error *err);

/* Selects a column of the table `i`, so that DuckDB can cast what comes back. */
const char *lake_inlined_value_sql(arena *a, sql_dialect dialect, const char *name, bool interval);

#endif
