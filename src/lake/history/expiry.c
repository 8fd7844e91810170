/* Removes what no snapshot sees. Files move from the catalog to the queue, and then the dead
 * rows go. */
#include "lake/history/expiry.h"
#include "base/buffer.h"
#include "lake/catalog/format.h"
#include "lake/catalog/id_filter.h"
#include "lake/catalog/transaction.h"
#include "lake/inlined/inlined.h"
#include "lake/state/own_tables.h"
#include "lake/state/released.h"

#include <inttypes.h>

enum {
    BATCH_FILES = 4000
};

static status read_dead_tables(lake_remains *out, arena *a, lake *l, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT table_id, begin_snapshot, end_snapshot FROM ducklake_table"
                  " WHERE table_id IS NOT NULL ORDER BY table_id",
                  SQL_NO_ARGS, err));
    for (bool more = rows_next(rows); more;) {
        const int64_t id = rows_int(rows, 0);
        bool seen = false;
        for (; more && rows_int(rows, 0) == id; more = rows_next(rows))
            seen |= snapshot_set_sees(&out->snapshots, rows_int(rows, 1), rows_int(rows, 2));
        if (!seen)
            LIST_ADD(a, &out->dead_tables, id);
    }
    return OK;
}

/* Snapshots come first: a row that is committed later is then too new to be taken for dead. */
status lake_read_remains(lake_remains *out, arena *a, lake *l, error *err) {
    *out = (lake_remains){0};
    TRY(lake_read_snapshots(&out->snapshots, a, l, err));
    TRY(lake_load_tables(l, err));
    TRY(lake_list_released(&out->deleted_files, a, l, RELEASE_DELETED, err));
    return read_dead_tables(out, a, l, err);
}

bool lake_table_is_dead(const lake_remains *remains, int64_t table_id) {
    const size_t at = LIST_LOWER_BOUND(&remains->dead_tables, &table_id, compare_int64);
    return at < remains->dead_tables.count && remains->dead_tables.items[at] == table_id;
}

typedef struct file_kind {
    const char *table, *key;
    /* Those that may be dead, by key. The last two columns are the span of the data file. */
    const char *candidates;
} file_kind;

#define NO_LIVE_TABLE                                                                              \
    "f.table_id NOT IN (SELECT table_id FROM ducklake_table"                                       \
    " WHERE end_snapshot IS NULL AND table_id IS NOT NULL)"

/* Delete files go first, so that none is ever left without its data file. A missing data file gets
 * an empty span. */
static const file_kind FILE_KINDS[] = {
    {"ducklake_delete_file", "delete_file_id",
     "SELECT f.delete_file_id, f.table_id, f.path, f.path_is_relative, f.file_size_bytes,"
     " f.begin_snapshot, f.end_snapshot, coalesce(d.begin_snapshot, 0),"
     " CASE WHEN d.data_file_id IS NULL THEN 0 ELSE d.end_snapshot END"
     " FROM ducklake_delete_file f LEFT JOIN ducklake_data_file d"
     " ON d.data_file_id = f.data_file_id"
     " WHERE f.end_snapshot IS NOT NULL OR d.end_snapshot IS NOT NULL OR d.data_file_id IS NULL"
     " OR " NO_LIVE_TABLE " ORDER BY 1"},
    {"ducklake_data_file", "data_file_id",
     "SELECT f.data_file_id, f.table_id, f.path, f.path_is_relative, f.file_size_bytes,"
     " f.begin_snapshot, f.end_snapshot, 0, NULL FROM ducklake_data_file f"
     " WHERE f.end_snapshot IS NOT NULL OR " NO_LIVE_TABLE " ORDER BY 1"},
};

static bool is_dead(const lake_remains *remains, const sql_rows *file) {
    return !snapshot_set_sees(&remains->snapshots, rows_int(file, 5), rows_int(file, 6)) ||
           !snapshot_set_sees(&remains->snapshots, rows_int(file, 7), rows_int(file, 8)) ||
           lake_table_is_dead(remains, rows_int(file, 1));
}

typedef struct file_batch {
    const file_kind *kind;
    LIST(retired_file) files; /* by id */
    LIST(const lake_table *) tables;
    bool *waits; /* for each of the lake's tables */
} file_batch;

static void fill_batch(file_batch *batch, arena *a, const lake *l, const lake_remains *remains,
                       sql_rows *rows) {
    while (batch->files.count < BATCH_FILES && rows_next(rows)) {
        if (!is_dead(remains, rows))
            continue;
        const lake_table *table = lake_find_table(l, rows_int(rows, 1));
        const bool deleted = int64_list_has(&remains->deleted_files, rows_int(rows, 0));
        const char *stored = deleted ? NULL : arena_strdup(a, rows_text(rows, 2));
        const retired_file file = {
            .id = rows_int(rows, 0),
            .path = stored ? lake_file_path(a, table, stored, rows_bool(rows, 3)) : NULL,
            .bytes = MAX(rows_int(rows, 4), 0)};
        LIST_ADD(a, &batch->files, file);
        LIST_ADD(a, &batch->tables, table);
    }
}

static status write_batch(lake *l, arena *a, void *context, error *err) {
    file_batch *batch = context;
    int64_list ids = {0};
    for (size_t i = 0; i < batch->files.count; i++)
        LIST_ADD(a, &ids, batch->files.items[i].id);
    TRY(sql_exec(l->db,
                 arena_printf(a, "DELETE FROM %s WHERE %s", batch->kind->table,
                              id_filter_for(a, l->db, batch->kind->key, &ids)),
                 SQL_NO_ARGS, err));
    return lake_queue_retired(l, a, batch->files.items, batch->files.count, err);
}

static void leave_out_waiting(file_batch *batch, const lake *l, retired_visitor visit,
                              void *context) {
    size_t kept = 0;
    for (size_t i = 0; i < batch->files.count; i++) {
        const lake_table *table = batch->tables.items[i];
        if (table && batch->files.items[i].out_of_reach) {
            batch->waits[table - l->tables.items] = true;
            visit(context, table, &batch->files.items[i]);
        }
        if (table && batch->waits[table - l->tables.items])
            continue;
        batch->files.items[kept] = batch->files.items[i];
        batch->tables.items[kept++] = table;
    }
    batch->files.count = batch->tables.count = kept;
}

static status retire_batch(lake *l, arena *a, file_batch *batch, retired_visitor visit,
                           void *context, error *err) {
    TRY(lake_prepare_retired(l, a, batch->files.items, batch->files.count, err));
    leave_out_waiting(batch, l, visit, context);
    if (batch->files.count == 0)
        return OK;
    TRY(lake_write(l, write_batch, batch, err));
    lake_confirm_retired(l, batch->files.items, batch->files.count);
    for (size_t i = 0; i < batch->files.count; i++)
        visit(context, batch->tables.items[i], &batch->files.items[i]);
    return OK;
}

static status remove_kind(lake *l, const lake_remains *remains, const file_kind *kind, bool *waits,
                          retired_visitor visit, void *context, error *err) {
    SCRATCH(query);
    sql_rows *rows;
    status result = sql_query(&rows, query, l->db, kind->candidates, SQL_NO_ARGS, err);
    for (bool more = true; result == OK && more;) {
        SCRATCH(a);
        file_batch batch = {.kind = kind};
        batch.waits = waits;
        fill_batch(&batch, a, l, remains, rows);
        more = batch.files.count == BATCH_FILES;
        result = retire_batch(l, a, &batch, visit, context, err);
    }
    return result;
}

static void spare_waiting_tables(int64_list *dead, const lake *l, const bool *waits) {
    size_t kept = 0;
    for (size_t i = 0; i < dead->count; i++) {
        const lake_table *table = lake_find_table(l, dead->items[i]);
        if (!table || !waits[table - l->tables.items])
            dead->items[kept++] = dead->items[i];
    }
    dead->count = kept;
}

status lake_remove_dead_files(lake *l, lake_remains *remains, retired_visitor visit, void *context,
                              error *err) {
    bool *waits = NEW_ARRAY(l->arena, bool, l->tables.count);
    for (size_t i = 0; i < COUNT_OF(FILE_KINDS); i++)
        TRY(remove_kind(l, remains, &FILE_KINDS[i], waits, visit, context, err));
    spare_waiting_tables(&remains->dead_tables, l, waits);
    return OK;
}

/* Removes dead rows that stand for no file. The rows that describe a table stay until the whole
 * table is dead: without its ended columns, DuckLake would use their ids again. */

enum {
    BATCH_TABLES = 100,
    GAPS_A_STATEMENT = 200 /* SQLite limits the depth of an expression */
};

static status delete_where(lake *l, const char *table, const char *condition, error *err) {
    int64_t deleted;
    return sql_delete_in_slices(&deleted, l->db, table, condition, err);
}

/* Deletes the rows whose `column` matches no `key` in `owners`. A writer commits a row together
 * with its owner, so this cannot take a new one. */
static status delete_ownerless(lake *l, const char *table, const char *column, const char *owners,
                               const char *key, error *err) {
    SCRATCH(a);
    const char *condition = arena_printf(a, "NOT EXISTS (SELECT 1 FROM %s o WHERE o.%s = %s.%s)",
                                         owners, key, sql_quote_name(a, table), column);
    return delete_where(l, table, condition, err);
}

/* Deletes the rows that meet `also` and whose span lies in one gap between the snapshots. */
static status delete_unseen(lake *l, arena *a, const snapshot_set *snapshots, const char *table,
                            const char *prefix, const char *also, error *err) {
    for (size_t from = 0; from < snapshots->count; from += GAPS_A_STATEMENT) {
        buffer gaps = {.arena = a};
        for (size_t i = from; i < MIN(snapshots->count, from + GAPS_A_STATEMENT); i++) {
            buffer_separate(&gaps, " OR ");
            buffer_printf(&gaps, "%send_snapshot <= %" PRId64, prefix, snapshots->items[i].first);
            if (i > 0)
                buffer_printf(&gaps, " AND %sbegin_snapshot > %" PRId64, prefix,
                              snapshots->items[i - 1].last);
        }
        TRY(delete_where(l, table, arena_printf(a, "(%s)%s", buffer_text(&gaps), also), err));
    }
    return OK;
}

static status remove_inlined_rows(lake *l, const lake_remains *remains, const inlined_table *table,
                                  error *err) {
    if (table->rows == 0 || lake_table_is_dead(remains, table->table_id))
        return OK;
    if (table->schema_version == NONE)
        return delete_ownerless(l, table->name, "file_id", "ducklake_data_file", "data_file_id",
                                err);
    if (table->ended_rows == 0)
        return OK;
    SCRATCH(a);
    return delete_unseen(l, a, &remains->snapshots, table->name, lake_inlined_prefix(l), "", err);
}

/* Each is completed by a list of table ids and a closing bracket. */
static const char *const TABLE_ROWS[] = {
    "ducklake_column WHERE (table_id",
    "ducklake_column_tag WHERE (table_id",
    "ducklake_inlined_data_tables WHERE (table_id",
    "ducklake_metadata WHERE (scope = 'table' AND scope_id",
    ("ducklake_name_mapping WHERE mapping_id IN"
     " (SELECT mapping_id FROM ducklake_column_mapping WHERE table_id"),
    "ducklake_column_mapping WHERE (table_id",
    "ducklake_partition_column WHERE (table_id",
    "ducklake_partition_info WHERE (table_id",
    "ducklake_schema_versions WHERE (table_id",
    "ducklake_sort_expression WHERE (table_id",
    "ducklake_sort_info WHERE (table_id",
    "ducklake_table_column_stats WHERE (table_id",
    "ducklake_table_stats WHERE (table_id",
    "ducklake_tag WHERE (object_id",
    "ducklake_table WHERE (table_id",
};

typedef struct table_batch {
    const lake_remains *remains;
    const inlined_list *inlined;
    const int64_t *ids; /* a stretch of the dead tables */
    size_t count;
} table_batch;

static status write_table_removal(lake *l, arena *a, void *context, error *err) {
    const table_batch *batch = context;
    buffer ids = {.arena = a};
    for (size_t i = 0; i < batch->count; i++) {
        buffer_separate(&ids, ",");
        buffer_printf(&ids, "%" PRId64, batch->ids[i]);
    }
    for (size_t i = 0; i < COUNT_OF(TABLE_ROWS); i++)
        TRY(sql_exec(l->db,
                     arena_printf(a, "DELETE FROM %s IN (%s))", TABLE_ROWS[i], buffer_text(&ids)),
                     SQL_NO_ARGS, err));
    for (size_t i = 0; i < batch->inlined->count; i++) {
        const inlined_table *table = &batch->inlined->items[i];
        if (table->table_id >= batch->ids[0] && table->table_id <= batch->ids[batch->count - 1] &&
            lake_table_is_dead(batch->remains, table->table_id))
            TRY(lake_drop_table(l, a, table->name, err));
    }
    return OK;
}

static status remove_tables(lake *l, const lake_remains *remains, const inlined_list *inlined,
                            error *err) {
    const int64_list *dead = &remains->dead_tables;
    for (size_t from = 0; from < dead->count; from += BATCH_TABLES) {
        table_batch batch = {remains, inlined, dead->items + from,
                             MIN(dead->count - from, (size_t)BATCH_TABLES)};
        TRY(lake_write(l, write_table_removal, &batch, err));
    }
    return dead->count > 0 ? lake_load_tables(l, err) : OK;
}

static status remove_other_objects(lake *l, arena *a, const snapshot_set *snapshots, error *err) {
    static const char *const versioned[] = {"ducklake_view", "ducklake_tag", "ducklake_column_tag",
                                            "ducklake_macro"};
    for (size_t i = 0; i < COUNT_OF(versioned); i++)
        TRY(delete_unseen(l, a, snapshots, versioned[i], "", "", err));
    if (lake_formats[l->format].view_column_tags)
        TRY(delete_unseen(l, a, snapshots, "ducklake_view_column_tag", "", "", err));
    TRY(delete_ownerless(l, "ducklake_macro_impl", "macro_id", "ducklake_macro", "macro_id", err));
    TRY(delete_ownerless(l, "ducklake_macro_parameters", "macro_id", "ducklake_macro", "macro_id",
                         err));
    TRY(delete_unseen(l, a, snapshots, "ducklake_schema", "",
                      " AND NOT EXISTS (SELECT 1 FROM ducklake_table t"
                      " WHERE t.schema_id = ducklake_schema.schema_id)",
                      err));
    return delete_where(l, "ducklake_metadata",
                        "scope = 'schema' AND NOT EXISTS (SELECT 1 FROM ducklake_schema s"
                        " WHERE s.schema_id = ducklake_metadata.scope_id)",
                        err);
}

status lake_remove_dead_objects(lake *l, const lake_remains *remains, error *err) {
    SCRATCH(a);
    inlined_list inlined = {0};
    TRY(lake_list_inlined(&inlined, a, l, err));
    for (size_t i = 0; i < inlined.count; i++)
        TRY(remove_inlined_rows(l, remains, &inlined.items[i], err));
    TRY(remove_tables(l, remains, &inlined, err));
    return remove_other_objects(l, a, &remains->snapshots, err);
}

status lake_remove_ownerless_rows(lake *l, error *err) {
    static const char *const tables[] = {"ducklake_file_column_stats",
                                         "ducklake_file_variant_stats",
                                         "ducklake_file_partition_value"};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        TRY(delete_ownerless(l, tables[i], "data_file_id", "ducklake_data_file", "data_file_id",
                             err));
    return OK;
}
