/* DuckDB's COPY, with the options that DuckLake's writer gives it. */
#include "compact/work/copy.h"

#include "base/buffer.h"
#include "base/crypto.h"
#include "base/text.h"
#include "compact/work/stats.h"
#include "parquet/footer.h"
#include "sql/duckdb/shredding.h"

#include <inttypes.h>

const column row_id_column = {
    .id = FIELD_ROW_ID, .name = "_ducklake_internal_row_id", .type = "int64"};
const column snapshot_column = {
    .id = FIELD_SNAPSHOT_ID, .name = "_ducklake_internal_snapshot_id", .type = "int64"};

bool parquet_may_round(const column *c) {
    return column_contains(c, "int128") || column_contains(c, "uint128") ||
           column_contains(c, "interval") || column_contains(c, "timetz");
}

const column *with_own_columns(arena *a, const column *columns, bool row_ids, bool snapshots) {
    column *all = NEW(a, column);
    *all = *columns;
    all->children = NEW_ARRAY(a, column, columns->child_count + 2);
    for (size_t i = 0; i < columns->child_count; i++)
        all->children[i] = columns->children[i];
    if (row_ids)
        all->children[all->child_count++] = row_id_column;
    if (snapshots)
        all->children[all->child_count++] = snapshot_column;
    return all;
}

const char *new_file_key(arena *a, const write_options *options) {
    if (!options->encrypted)
        return NULL;
    uint8_t key[16];
    crypto_random(key, sizeof key);
    return base64_encode(a, key, sizeof key);
}

const char *new_file_path(arena *a, const char *folder, const char *mark, const char *suffix) {
    return arena_printf(a, "%sducklake-%s-d%s%s", folder, crypto_uuid(a), mark, suffix);
}

enum {
    SHARED_UUID_BYTES = 28
};

const char *run_file_path(arena *a, const char *folder, const char *mark, const char *uuid,
                          uint32_t number) {
    return arena_printf(a, "%sducklake-%.*s%08" PRIx32 "-d%s.parquet", folder, SHARED_UUID_BYTES,
                        uuid, number, mark);
}

const char *run_of_path(arena *a, const char *path) {
    return arena_printf(a, "%.*s", (int)sizeof "ducklake" + SHARED_UUID_BYTES, path_name(path));
}

static void add_field_ids(buffer *text, const column *parent) {
    buffer_add(text, "{");
    if (parent->id != NONE)
        buffer_printf(text, "__duckdb_field_id: %" PRId64 ", ", parent->id);
    for (size_t i = 0; i < parent->child_count; i++) {
        const column *child = &parent->children[i];
        buffer_printf(text, "%s%s: ", i ? ", " : "",
                      sql_quote_name(text->arena, column_part_name(parent, i)));
        if (child->child_count)
            add_field_ids(text, child);
        else
            buffer_printf(text, "%" PRId64, child->id);
    }
    buffer_add(text, "}");
}

static void add_option(buffer *text, const char *name, const char *value) {
    if (value)
        buffer_printf(text, ", %s %s", name, sql_quote_text(text->arena, value));
}

/* DuckDB 1.5 keeps one dictionary entry for values that compare equal, such as 0.0 and -0.0, or a
 * month and 30 days. Adds a test for the values that have such a plainer equal. */
static void add_alias_test(buffer *test, const column *c, const char *value) {
    arena *a = test->arena;
    const char *own = NULL;
    if (column_is(c, "float32") || column_is(c, "float64"))
        own = arena_printf(a, "((%s = 0 OR isnan(%s)) AND signbit(%s))", value, value, value);
    else if (column_is(c, "interval"))
        own = arena_printf(a, "day(%s) >= 30 OR hour(%s) >= 24", value, value);
    if (own) {
        buffer_separate(test, " OR ");
        buffer_add(test, own);
    }
    for (size_t i = 0; i < c->child_count; i++) {
        const column *child = &c->children[i];
        if (column_is(c, "struct")) {
            add_alias_test(test, child,
                           value ? arena_printf(a, "struct_extract_at(%s, %zu)", value, i + 1)
                                 : sql_quote_name(a, child->name));
            continue;
        }
        buffer inner = {.arena = a};
        add_alias_test(&inner, child, "item");
        if (!inner.bytes)
            continue;
        const char *items = !column_is(c, "map") ? "" : i ? "map_values" : "map_keys";
        buffer_separate(test, " OR ");
        buffer_printf(test, "list_contains(list_transform(%s(%s), lambda item: %s), true)", items,
                      value, inner.data);
    }
}

static const char *copy_statement(arena *a, const copy_request *request, const char *query,
                                  const buffer *unshredded, bool dictionaries) {
    buffer text = {.arena = a};
    buffer_printf(&text,
                  "COPY (%s) TO %s (FORMAT parquet, %s,"
                  " GEOPARQUET_VERSION 'NONE', ROW_GROUP_SIZE %" PRId64 ", FIELD_IDS ",
                  query, sql_quote_text(a, request->local),
                  request->parts ? "RETURN_STATS" : "RETURN_STATS, USE_TMP_FILE false",
                  request->group_rows);
    add_field_ids(&text, request->columns);
    add_option(&text, "COMPRESSION", request->options->compression);
    add_option(&text, "COMPRESSION_LEVEL", request->options->compression_level);
    add_option(&text, "PARQUET_VERSION", request->options->parquet_version);
    /* DuckDB 1.5 looks a BLOB up in a Bloom filter by its escaped text, and so misses its rows. */
    if (column_contains(request->columns, "blob") || request->parts)
        buffer_add(&text, ", WRITE_BLOOM_FILTER false");
    if (request->parts)
        buffer_add(&text, ", PARTITION_BY (" COPY_PART_COLUMN ")");
    if (!dictionaries)
        buffer_add(&text, ", DICTIONARY_SIZE_LIMIT 0");
    if (unshredded->bytes)
        buffer_printf(&text, ", SHREDDING {%s}", unshredded->data);
    if (request->key)
        buffer_printf(&text, ", ENCRYPTION_CONFIG {footer_key_value: from_base64(%s)}",
                      sql_quote_text(a, request->key));
    buffer_add(&text, ")");
    return text.data;
}

/* A value that a dictionary could change stops the first attempt, which spares a scan for them.
 * Any other cause of failure stops the second too. */
static status write_exactly(sql_rows **written, arena *a, sql *duckdb, const copy_request *request,
                            error *err) {
    buffer unshredded = {.arena = a}, aliased = {.arena = a};
    for (size_t i = 0; i < request->columns->child_count; i++) {
        const column *c = &request->columns->children[i];
        if (column_is(c, "variant"))
            TRY(shredding_check(&unshredded, duckdb, request->query, c->name, err));
    }
    if (!request->parts)
        add_alias_test(&aliased, request->columns, NULL);
    if (aliased.bytes) {
        const char *guarded = arena_printf(
            a, "FROM (%s) WHERE CASE WHEN %s THEN error('unfit for a dictionary') ELSE true END",
            request->query, aliased.data);
        const status result =
            sql_query(written, a, duckdb, copy_statement(a, request, guarded, &unshredded, true),
                      SQL_NO_ARGS, err);
        if (result != FAILED)
            return result;
    }
    return sql_query(
        written, a, duckdb,
        copy_statement(a, request, request->query, &unshredded, !aliased.bytes && !request->parts),
        SQL_NO_ARGS, err);
}

status copy_to_parts(text_list *paths, arena *a, sql *duckdb, const copy_request *request,
                     error *err) {
    SCRATCH(work);
    TRY(sql_exec(
        duckdb,
        arena_printf(work, "SET partitioned_write_max_open_files = %" PRId64, request->parts + 1),
        SQL_NO_ARGS, err));
    TRY(sql_exec(
        duckdb,
        arena_printf(work, "SET partitioned_write_flush_threshold = %" PRId64, request->group_rows),
        SQL_NO_ARGS, err));
    copy_request quick = *request;
    quick.group_rows = MIN(MAX(request->group_rows / request->parts, 2048), DEFAULT_GROUP_ROWS);
    sql_rows *written;
    TRY(write_exactly(&written, work, duckdb, &quick, err));
    *paths = (text_list){0};
    while (rows_next(written))
        LIST_ADD(a, paths, arena_strdup(a, rows_text(written, 0)));
    return OK;
}

status copy_to_parquet(stored_file *file, stats_list *stats, arena *a, sql *duckdb,
                       const copy_request *request, error *err) {
    SCRATCH(work);
    sql_rows *written;
    TRY(write_exactly(&written, work, duckdb, request, err));
    if (!rows_next(written))
        return fail(err, FAILED, "DuckDB wrote no file at %s", request->local);
    file->rows = rows_int(written, 1);
    file->bytes = rows_int(written, 2);
    file->footer_bytes = rows_int(written, 3);
    if (!stats)
        return OK;
    TRY(stats_from_copy(stats, a, request->columns, rows_text(written, 4), rows_bytes(written, 4),
                        err));
    while (stats->count && stats->items[stats->count - 1].column_id >= FIELD_SNAPSHOT_ID)
        stats->count--;
    return OK;
}
