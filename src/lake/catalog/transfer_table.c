/* The types that each kind of catalog gives a column, and the copying of one table. */
#include "lake/catalog/transfer_table.h"

#include "base/buffer.h"
#include "base/stop.h"
#include "base/text.h"
#include "lake/catalog/dialect.h"
#include "lake/inlined/inlined.h"
#include "sql/duckdb/extras.h"
#include "sql/duckdb/shredding.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

typedef struct spelling {
    const char *word, *type;
} spelling;

static const char *look_up(const spelling *spellings, const char *word) {
    for (; spellings->word; spellings++)
        if (strcasecmp(spellings->word, word) == 0)
            break;
    return spellings->type;
}

/* SQLite declares these columns of DuckLake's as integers or text. */
static const spelling types_by_name[] = {
    {"path_is_relative", "BOOLEAN"},
    {"contains_nan", "BOOLEAN"},
    {"contains_null", "BOOLEAN"},
    {"nulls_allowed", "BOOLEAN"},
    {"is_partition", "BOOLEAN"},
    {"min_is_exact", "BOOLEAN"},
    {"max_is_exact", "BOOLEAN"},
    {"schema_uuid", "UUID"},
    {"table_uuid", "UUID"},
    {"view_uuid", "UUID"},
    {"snapshot_time", "TIMESTAMPTZ"},
    {"schedule_start", "TIMESTAMPTZ"},
    {NULL, NULL},
};

static const spelling duckdb_types[] = {
    {"bigint", "BIGINT"},   {"integer", "BIGINT"}, {"smallint", "BIGINT"},
    {"boolean", "BOOLEAN"}, {"uuid", "UUID"},      {"timestamp with time zone", "TIMESTAMPTZ"},
    {"real", "DOUBLE"},     {"double", "DOUBLE"},  {"double precision", "DOUBLE"},
    {"bytea", "BLOB"},      {"blob", "BLOB"},      {NULL, "VARCHAR"},
};

static const spelling sqlite_types[] = {
    {"BOOLEAN", "BIGINT"}, {"TINYINT", "BIGINT"},  {"SMALLINT", "BIGINT"},  {"INTEGER", "BIGINT"},
    {"BIGINT", "BIGINT"},  {"UTINYINT", "BIGINT"}, {"USMALLINT", "BIGINT"}, {"UINTEGER", "BIGINT"},
    {"BLOB", "BLOB"},      {NULL, "VARCHAR"},
};

static const spelling postgres_types[] = {
    {"BOOLEAN", "BOOLEAN"},   {"TINYINT", "SMALLINT"}, {"SMALLINT", "SMALLINT"},
    {"INTEGER", "INTEGER"},   {"BIGINT", "BIGINT"},    {"UTINYINT", "INTEGER"},
    {"USMALLINT", "INTEGER"}, {"UINTEGER", "BIGINT"},  {"DOUBLE", "DOUBLE PRECISION"},
    {"FLOAT", "REAL"},        {"UUID", "UUID"},        {"INTERVAL", "INTERVAL"},
    {"TIME", "TIME"},         {"TIMETZ", "TIMETZ"},    {"BLOB", "BYTEA"},
    {NULL, "VARCHAR"},
};

static const spelling short_names[] = {
    {"TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ"}, {"TIME WITH TIME ZONE", "TIMETZ"}, {NULL, NULL}};

status transfer_list_tables(text_list *names, arena *a, sql *db, error *err) {
    text_list all = {0};
    TRY(sql_list_tables(&all, a, db, err));
    *names = (text_list){0};
    for (size_t i = 0; i < all.count; i++)
        if (text_starts_with(all.items[i], "ducklake_") ||
            text_starts_with(all.items[i], "dredge_"))
            LIST_ADD(a, names, all.items[i]);
    return OK;
}

bool transfer_holds_inlined_rows(const char *table) {
    return text_starts_with(table, "ducklake_inlined_data_") && !text_ends_with(table, "_tables");
}

static status query_columns(sql_rows **rows, arena *a, sql *db, const char *table, error *err) {
    const char *query = dialect_of(db)->columns_query;
    if (!query)
        return sql_query(rows, a, db,
                         arena_printf(a, "SELECT column_name, column_type, NULL FROM (DESCRIBE %s)",
                                      sql_quote_name(a, table)),
                         SQL_NO_ARGS, err);
    return sql_query(rows, a, db, query, SQL_ARGS(sql_text(table)), err);
}

static const char *true_type(sql_dialect dialect, const char *table, const moved_column *c) {
    const char *by_name = look_up(types_by_name, c->name);
    if (by_name && text_starts_with(table, "ducklake_") && !transfer_holds_inlined_rows(table))
        return by_name;
    if (!dialects[dialect].duckdb_types)
        return look_up(duckdb_types, c->stored_type);
    const char *shorter = look_up(short_names, c->stored_type);
    return shorter ? shorter : c->stored_type;
}

status transfer_describe(moved_table *out, arena *a, sql *db, const char *table, error *err) {
    sql_rows *rows;
    TRY(query_columns(&rows, a, db, table, err));
    *out = (moved_table){.name = table};
    while (rows_next(rows)) {
        const char *name = arena_strdup(a, rows_text(rows, 0));
        moved_column c = {.stored_name = name,
                          .stored_type = arena_strdup(a, rows_text(rows, 1)),
                          .name = name,
                          .home = sql_dialect_of(db),
                          .home_type = arena_strdup(a, rows_text(rows, 2))};
        c.type = true_type(sql_dialect_of(db), table, &c);
        LIST_ADD(a, &out->columns, c);
    }
    return out->columns.count ? OK
                              : fail(err, CONFLICT, "%s was dropped meanwhile; try again", table);
}

const char *transfer_type_in(sql_dialect dialect, const char *table, const moved_column *c) {
    const char *type = c->type;
    if (c->home_type && c->home == dialect)
        return c->home_type;
    if (c->form == FORM_TEXT)
        return "VARCHAR";
    if (dialect != SQL_POSTGRES)
        return dialect == SQL_SQLITE ? look_up(sqlite_types, type) : type;
    if (strncasecmp(type, "decimal(", strlen("decimal(")) == 0 && text_ends_with(type, ")"))
        return type;
    /* PostgreSQL's text cannot hold every string, nor its times every time, that users inline. */
    const bool inlined = transfer_holds_inlined_rows(table);
    if (inlined && (text_equal(type, "VARCHAR") || text_equal(type, "JSON")))
        return "BYTEA";
    return !inlined && text_equal(type, "TIMESTAMPTZ") ? type : look_up(postgres_types, type);
}

static const char *constraint(const char *table, const char *name, bool with_key) {
    static const spelling keys[] = {
        {"ducklake_snapshot", "snapshot_id"},       {"ducklake_snapshot_changes", "snapshot_id"},
        {"ducklake_schema", "schema_id"},           {"ducklake_data_file", "data_file_id"},
        {"ducklake_delete_file", "delete_file_id"}, {NULL, NULL}};
    if (text_equal(table, "ducklake_metadata"))
        return text_equal(name, "key") || text_equal(name, "value") ? " NOT NULL" : "";
    return with_key && text_equal(look_up(keys, table), name) ? " PRIMARY KEY" : "";
}

static const char *create_table_sql(arena *a, sql_dialect dialect, const moved_table *table,
                                    bool with_key) {
    buffer definition = {.arena = a};
    for (size_t i = 0; i < table->columns.count; i++) {
        const moved_column *c = &table->columns.items[i];
        buffer_separate(&definition, ", ");
        buffer_printf(&definition, "%s %s%s", sql_quote_name(a, c->name),
                      transfer_type_in(dialect, table->name, c),
                      constraint(table->name, c->name, with_key));
    }
    return arena_printf(a, "CREATE TABLE %s (%s)", sql_quote_name(a, table->name),
                        buffer_text(&definition));
}

/* Looks outside the quoted names of fields. */
bool transfer_has_variant(const char *type) {
    for (bool quoted = false; *type; type++) {
        quoted ^= *type == '"';
        const size_t bytes = strlen("VARIANT");
        if (!quoted && text_starts_with(type, "VARIANT") && strchr(",)[", type[bytes]))
            return true;
    }
    return false;
}

/* Whatever has no kind of its own in an sql_value travels as DuckDB's text for it. */
static const char *select_statement(arena *a, sql *from, const moved_table *table) {
    static const spelling plain[] = {
        {"BIGINT", ""}, {"BOOLEAN", ""}, {"VARCHAR", ""}, {"BLOB", ""}, {NULL, "::VARCHAR"}};
    buffer values = {.arena = a};
    for (size_t i = 0; i < table->columns.count; i++) {
        const moved_column *c = &table->columns.items[i];
        const bool as_it_is =
            !dialect_of(from)->duckdb_types || transfer_has_variant(c->stored_type);
        buffer_separate(&values, ", ");
        buffer_printf(&values, "%s%s AS c%zu",
                      lake_inlined_value_sql(a, sql_dialect_of(from), c->stored_name,
                                             text_equal(c->type, "INTERVAL")),
                      as_it_is ? "" : look_up(plain, c->stored_type), i);
    }
    return arena_printf(a, "SELECT %s FROM %s i", buffer_text(&values),
                        sql_quote_name(a, table->name));
}

static status copy_rows(sql *to, arena *a, sql *from, const moved_table *table, error *err) {
    const size_t count = table->columns.count;
    buffer names = {.arena = a};
    bool *as_bytes = NEW_ARRAY(a, bool, count);
    for (size_t i = 0; i < count; i++) {
        const moved_column *c = &table->columns.items[i];
        const char *type = transfer_type_in(sql_dialect_of(to), table->name, c);
        as_bytes[i] = strcasecmp(type, "BLOB") == 0 || strcasecmp(type, "BYTEA") == 0 ||
                      (text_equal(c->type, "BLOB") && c->form != FORM_BYTES);
        buffer_separate(&names, ", ");
        buffer_add(&names, sql_quote_name(a, c->name));
    }
    sql_rows *rows;
    TRY(sql_query(&rows, a, from, select_statement(a, from, table), SQL_NO_ARGS, err));
    sql_value *values = NEW_ARRAY(a, sql_value, count);
    sql_bulk *bulk = sql_bulk_open(a, to, table->name, buffer_text(&names));
    while (rows_next(rows)) {
        for (size_t i = 0; i < count; i++) {
            values[i] = rows_value(rows, (int)i);
            if (values[i].kind == SQL_TEXT || values[i].kind == SQL_BLOB)
                values[i].kind = as_bytes[i] ? SQL_BLOB : SQL_TEXT;
        }
        TRY(sql_bulk_add(bulk, (sql_args){values, count}, err));
    }
    return sql_bulk_finish(bulk, err);
}

/* As text, a variant would lose its type. Parquet keeps as much of it as a flush does. */
static status copy_variants(sql *to, arena *a, sql *from, const moved_table *table, error *err) {
    scratch *space;
    TRY(scratch_open(&space, a, err));
    const char *file = sql_quote_text(a, scratch_file(space, a, ".parquet"));
    const char *query = select_statement(a, from, table);
    sql *local = sql_duckdb_local(&query, a, from);
    buffer whole = {.arena = a};
    for (size_t i = 0; i < table->columns.count; i++)
        if (text_equal(table->columns.items[i].stored_type, "VARIANT"))
            TRY(shredding_check(&whole, local, query, arena_printf(a, "c%zu", i), err));
    const char *option = whole.bytes ? arena_printf(a, ", SHREDDING {%s}", whole.data) : "";
    TRY(sql_exec(local, arena_printf(a, "COPY (%s) TO %s (FORMAT parquet%s)", query, file, option),
                 SQL_NO_ARGS, err));
    return sql_exec(to,
                    arena_printf(a,
                                 "INSERT INTO %s FROM read_parquet(%s, hive_partitioning = false)",
                                 sql_quote_name(a, table->name), file),
                    SQL_NO_ARGS, err);
}

static bool can_inline(const sql *to, const moved_column *c) {
    const size_t most_bytes = dialect_of(to)->most_name_bytes;
    if (most_bytes && strlen(c->name) > most_bytes)
        return false;
    return sql_duckdb_is_local(to) || !transfer_has_variant(c->type);
}

static status refuse_rows(arena *a, sql *from, const moved_table *table, const moved_column *c,
                          error *err) {
    int64_t found;
    TRY(sql_query_int(&found, from,
                      arena_printf(a, "SELECT 1 FROM %s LIMIT 1", sql_quote_name(a, table->name)),
                      SQL_NO_ARGS, err));
    if (found == NONE)
        return OK;
    if (c->form == FORM_BYTES)
        return fail(err, UNSUPPORTED,
                    "the column %s holds bytes that dredge cannot decode; restore into the kind of "
                    "catalog that was backed up",
                    c->name);
    return fail(err, UNSUPPORTED,
                "this kind of catalog cannot inline the column %s %s; restore into a DuckDB file, "
                "flush it with `dredge maintain`, and back that up",
                c->name, c->type);
}

static status fill_table(sql *to, arena *a, sql *from, const moved_table *table, bool is_catalog,
                         error *err) {
    TRY(stop_check(err));
    bool variants = false;
    for (size_t i = 0; i < table->columns.count; i++) {
        const moved_column *c = &table->columns.items[i];
        const bool is_foreign = c->form == FORM_BYTES && c->home != sql_dialect_of(to);
        if (!can_inline(to, c) || (is_catalog && is_foreign))
            return refuse_rows(a, from, table, c, err);
        variants |= transfer_has_variant(c->stored_type);
    }
    return (variants ? copy_variants : copy_rows)(to, a, from, table, err);
}

status transfer_copy_table(sql *to, arena *a, sql *from, const moved_table *table, bool is_catalog,
                           error *err) {
    TRY(sql_exec(to, create_table_sql(a, sql_dialect_of(to), table, is_catalog), SQL_NO_ARGS, err));
    return fill_table(to, a, from, table, is_catalog, err);
}

/* Whether a database calls a type `reported` that was declared as `declared`. */
static bool is_same_type(const char *reported, const char *declared) {
    static const spelling aliases[] = {{"character varying", "VARCHAR"},
                                       {"timestamp with time zone", "TIMESTAMPTZ"},
                                       {"time with time zone", "TIMETZ"},
                                       {"time without time zone", "TIME"},
                                       {NULL, ""}};
    if (text_starts_with(reported, "numeric(") && text_starts_with(declared, "DECIMAL("))
        return text_equal(strchr(reported, '('), strchr(declared, '('));
    return strcasecmp(reported, declared) == 0 ||
           strcasecmp(look_up(aliases, reported), declared) == 0;
}

status transfer_fits(bool *fits, arena *a, sql *db, const moved_table *table, error *err) {
    moved_table found;
    TRY(transfer_describe(&found, a, db, table->name, err));
    *fits = found.columns.count == table->columns.count;
    for (size_t i = 0; *fits && i < found.columns.count; i++) {
        const moved_column *has = &found.columns.items[i], *wanted = &table->columns.items[i];
        *fits = text_equal(has->name, wanted->name) &&
                is_same_type(has->home_type ? has->home_type : has->stored_type,
                             transfer_type_in(sql_dialect_of(db), table->name, wanted));
    }
    return OK;
}

status transfer_refill_table(sql *to, arena *a, sql *from, const moved_table *table, error *err) {
    TRY(sql_exec(to, arena_printf(a, "DELETE FROM %s", sql_quote_name(a, table->name)), SQL_NO_ARGS,
                 err));
    return fill_table(to, a, from, table, true, err);
}

/* The columns that the copy of a catalog does not hold in their own types: the notes on them, and
 * the conversion of variants. */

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
        if (dialects[to].duckdb_types && c->form == FORM_VARIANT)
            TRY(decode_variants(c, a, copy, table->name, err));
        else if (!dialects[to].duckdb_types && is_1_1 && text_equal(c->type, "VARIANT"))
            TRY(encode_variants(c, a, copy, table->name, err));
    }
    return OK;
}
