/* One table on its way between catalogs. Only lake/ uses this. */
#ifndef DREDGE_LAKE_TRANSFER_TABLE_H
#define DREDGE_LAKE_TRANSFER_TABLE_H

#include "lake/transfer.h"

typedef struct moved_column {
    const char *stored_name, *stored_type; /* as its database declares them */
    const char *name, *type;               /* as a DuckDB catalog would */
} moved_column;

typedef struct moved_table {
    const char *name;
    LIST(moved_column) columns;
} moved_table;

/* The ducklake_* and dredge_* tables. */
status transfer_list_tables(text_list *names, arena *a, sql *db, error *err);
bool transfer_holds_inlined_rows(const char *table);
/* Goes by the declared types, which for inlined rows are the true ones only in DuckDB. */
status transfer_describe(moved_table *out, arena *a, sql *db, const char *table, error *err);
/* Creates the table in `to`, and copies its rows. UNSUPPORTED if `to` cannot hold them. */
status transfer_copy_table(sql *to, arena *a, sql *from, const moved_table *table, bool with_key,
                           error *err);

#endif
