/* One table on its way between catalogs. Only lake/ uses this. */
#ifndef DREDGE_LAKE_CATALOG_TRANSFER_TABLE_H
#define DREDGE_LAKE_CATALOG_TRANSFER_TABLE_H

#include "lake/catalog/transfer.h"
#include "lake/tables/columns.h"

enum {
    INLINED_SYSTEM_COLUMNS = 3 /* row id, begin and end, before the values */
};

/* How the copy of a catalog holds a column. */
typedef enum column_form {
    FORM_TYPED,   /* in its own type */
    FORM_TEXT,    /* as its catalog's text, since the type is unknown or a value does not fit it */
    FORM_BYTES,   /* as bytes, which only its own kind of catalog can make sense of */
    FORM_VARIANT, /* as Parquet's metadata and value bytes, joined */
} column_form;

typedef struct moved_column {
    const char *stored_name, *stored_type; /* as its database declares them */
    const char *name, *type;               /* as a DuckDB catalog would */
    column_form form;
    /* The kind of catalog that it first came from, and its type there, in full; or NULL. */
    sql_dialect home;
    const char *home_type;
} moved_column;

typedef struct moved_table {
    const char *name;
    LIST(moved_column) columns;
} moved_table;

/* The ducklake_* and dredge_* tables. */
status transfer_list_tables(text_list *names, arena *a, sql *db, error *err);
bool transfer_holds_inlined_rows(const char *table);
bool transfer_has_variant(const char *type); /* of DuckDB's, at any depth */
/* Goes by the declared types, which for inlined rows are the true ones only in DuckDB. */
status transfer_describe(moved_table *out, arena *a, sql *db, const char *table, error *err);
/* The type that a kind of catalog gives the column. */
const char *transfer_type_in(sql_dialect dialect, const char *table, const moved_column *c);
/* Creates the table in `to`, and copies its rows. UNSUPPORTED if `to` cannot hold them. Only a
 * catalog, as against a copy, gets primary keys. */
status transfer_copy_table(sql *to, arena *a, sql *from, const moved_table *table, bool is_catalog,
                           error *err);
/* Whether the table of that name in `db` has the columns that transfer_copy_table would give it. */
status transfer_fits(bool *fits, arena *a, sql *db, const moved_table *table, error *err);
/* Replaces the rows of such a table, in a catalog. */
status transfer_refill_table(sql *to, arena *a, sql *from, const moved_table *table, error *err);

/* Whether a table of inlined rows has these columns. */
bool lake_inlined_columns_match(const moved_table *table, const column *root);

/* What a copy's own types do not say about its columns is kept in a table of notes beside them. */
status transfer_write_notes(sql *copy, arena *a, const moved_table *table, error *err);
status transfer_has_notes(bool *found, arena *a, sql *copy, error *err);
status transfer_read_notes(moved_table *table, arena *a, sql *copy, error *err);

/* The columns with a negative zero, as text and after the rows' keys; none if there is none. The
 * copy holds them under transfer_zeros_name, from where they get their signs back. */
status transfer_find_zeros(moved_table *as_text, arena *a, sql *from, const moved_table *table,
                           error *err);
const char *transfer_zeros_name(arena *a, const char *table);
status transfer_restore_zeros(moved_table *table, arena *a, sql *copy, error *err);

/* Turns the copy's inlined variants into what a catalog of that kind holds: values in DuckDB, and
 * in format 1.1 bytes elsewhere. UNSUPPORTED if that would lose or change one. */
status transfer_convert_variants(moved_table *table, arena *a, sql *copy, sql_dialect to,
                                 error *err);

#endif
