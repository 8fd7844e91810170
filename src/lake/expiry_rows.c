/* Removes dead rows that stand for no file. The rows that describe a table stay until the whole
 * table is dead: without its ended columns, DuckLake would use their ids again. */
#include "lake/expiry.h"

#include "base/buffer.h"
#include "lake/inlined.h"
#include "lake/ownership.h"
#include "lake/transaction.h"

#include <inttypes.h>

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
    if (l->format == FORMAT_1_1)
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
