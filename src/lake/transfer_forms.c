/* The columns that the copy of a catalog does not hold in their own types: the notes on them, and
 * the conversion of variants. */
#include "lake/transfer_table.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

/* Neither ducklake_* nor dredge_*, so that it stays behind when the copy becomes a catalog. */
#define NOTES "backup_columns"

enum {
    NOTES_FORMAT = 1
};

static const char *const form_names[] = {[FORM_TYPED] = "typed",
                                         [FORM_TEXT] = "text",
                                         [FORM_BYTES] = "bytes",
                                         [FORM_VARIANT] = "variant"};
static const char *const catalog_names[] = {
    [SQL_DUCKDB] = "duckdb", [SQL_SQLITE] = "sqlite", [SQL_POSTGRES] = "postgres"};

status transfer_write_notes(sql *copy, arena *a, const moved_table *table, error *err) {
    sql_bulk *notes = NULL;
    for (size_t i = 0; i < table->columns.count; i++) {
        const moved_column *c = &table->columns.items[i];
        if (c->form == FORM_TYPED && !c->home_type)
            continue;
        if (!notes)
            notes = sql_bulk_open(a, copy, NOTES,
                                  "format, table_name, column_name, form, catalog, declared_type");
        TRY(sql_bulk_add(notes,
                         SQL_ARGS(sql_int(NOTES_FORMAT), sql_text(table->name), sql_text(c->name),
                                  sql_text(form_names[c->form]), sql_text(catalog_names[c->home]),
                                  sql_text(c->home_type)),
                         err));
    }
    if (!notes)
        return OK;
    TRY(sql_exec(copy,
                 "CREATE TABLE IF NOT EXISTS " NOTES " (format BIGINT, table_name VARCHAR,"
                 " column_name VARCHAR, form VARCHAR, catalog VARCHAR, declared_type VARCHAR)",
                 SQL_NO_ARGS, err));
    return sql_bulk_finish(notes, err);
}

status transfer_has_notes(bool *found, arena *a, sql *copy, error *err) {
    text_list names = {0};
    TRY(sql_list_tables(&names, a, copy, err));
    *found = false;
    for (size_t i = 0; i < names.count; i++)
        *found |= text_equal(names.items[i], NOTES);
    return OK;
}

static int find_name(const char *const *names, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (text_equal(names[i], name))
            return (int)i;
    return -1;
}

/* A declared type goes into CREATE TABLE, so it may have only words, one list of numbers in
 * parentheses, and brackets. */
static bool is_plain_type(const char *type) {
    static const char words[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_ []";
    type += strspn(type, words);
    if (*type == '(') {
        type += 1 + strspn(type + 1, "0123456789, ");
        if (*type++ != ')')
            return false;
    }
    return !type[strspn(type, words)];
}

status transfer_read_notes(moved_table *table, arena *a, sql *copy, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, copy,
                  "SELECT format, column_name, form, catalog, declared_type FROM " NOTES
                  " WHERE table_name = ?",
                  SQL_ARGS(sql_text(table->name)), err));
    while (rows_next(rows)) {
        const int form = find_name(form_names, COUNT_OF(form_names), rows_text(rows, 2));
        const int home = find_name(catalog_names, COUNT_OF(catalog_names), rows_text(rows, 3));
        if (rows_int(rows, 0) != NOTES_FORMAT || form < 0 || home < 0)
            return fail(err, UNSUPPORTED,
                        "the backup describes its columns in format %" PRId64
                        ", and this dredge reads format %d; upgrade dredge",
                        rows_int(rows, 0), NOTES_FORMAT);
        const char *declared = rows_text(rows, 4);
        for (size_t i = 0; i < table->columns.count; i++) {
            moved_column *c = &table->columns.items[i];
            if (!text_equal(c->name, rows_text(rows, 1)))
                continue;
            c->form = (column_form)form;
            c->home = (sql_dialect)home;
            c->home_type = declared && is_plain_type(declared) ? arena_strdup(a, declared) : NULL;
        }
    }
    return OK;
}

static status retype(moved_column *c, arena *a, sql *copy, const char *table, const char *type,
                     const char *value, error *err) {
    TRY(sql_exec(copy,
                 arena_printf(a, "ALTER TABLE %s ALTER %s TYPE %s USING %s",
                              sql_quote_name(a, table), sql_quote_name(a, c->name), type, value),
                 SQL_NO_ARGS, err));
    c->type = c->stored_type = type;
    return OK;
}

static status decode_variants(moved_column *c, arena *a, sql *copy, const char *table, error *err) {
    const char *value = arena_printf(a, "variant_bytes_to_variant(%s)", sql_quote_name(a, c->name));
    c->form = FORM_TYPED;
    c->home_type = NULL;
    const status result = retype(c, a, copy, table, "VARIANT", value, err);
    if (result != FAILED)
        return result;
    return fail(err, UNSUPPORTED,
                "a DuckDB catalog cannot hold the column %s as it is; restore into SQLite or "
                "PostgreSQL (%s)",
                c->name, err->message);
}

/* Leaves the column as it is if one of its values would come back changed. */
static status encode_variants(moved_column *c, arena *a, sql *copy, const char *table, error *err) {
    const char *name = sql_quote_name(a, c->name);
    const char *parts =
        arena_printf(a, "variant_to_parquet_variant(%s)::STRUCT(metadata BLOB, value BLOB)", name);
    const char *bytes = arena_printf(
        a, "CASE WHEN %s IS NOT NULL THEN (%s).metadata || (%s).value END", name, parts, parts);
    int64_t changed;
    const status compared = sql_query_int(
        &changed, copy,
        arena_printf(a,
                     "SELECT count(*) FROM %s WHERE variant_normalize(%s)::VARCHAR IS DISTINCT FROM"
                     " variant_normalize(variant_bytes_to_variant(%s))::VARCHAR",
                     sql_quote_name(a, table), name, bytes),
        SQL_NO_ARGS, err);
    if (compared != OK || changed)
        return compared == FAILED ? OK : compared;
    c->form = FORM_VARIANT;
    return retype(c, a, copy, table, "BLOB", bytes, err);
}

status transfer_convert_variants(moved_table *table, arena *a, sql *copy, sql_dialect to,
                                 error *err) {
    const bool is_1_1 = transfer_holds_inlined_rows(table->name) &&
                        text_starts_with(table->columns.items[0].name, "_ducklake_");
    for (size_t i = 0; i < table->columns.count; i++) {
        moved_column *c = &table->columns.items[i];
        if (to == SQL_DUCKDB && c->form == FORM_VARIANT)
            TRY(decode_variants(c, a, copy, table->name, err));
        else if (to != SQL_DUCKDB && is_1_1 && text_equal(c->type, "VARIANT"))
            TRY(encode_variants(c, a, copy, table->name, err));
    }
    return OK;
}
