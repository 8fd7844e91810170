/* Unlists emptied inlined tables, and drops them later.
 *
 * A DuckLake writer looks up the highest listed version as it commits, and conflicts with any ALTER
 * since it began, so it never inserts into an older one. Should another program do so, the table is
 * listed again. None is dropped while an older one is listed: a restore to its
 * snapshots would make the older one the highest, with the wrong columns. */
#include "lake/inlined/unlist.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/hash_set.h"
#include "lake/catalog/transaction.h"
#include "lake/state/own_tables.h"

#include <inttypes.h>

enum {
    BATCH_TABLES = 50
};
static const int64_t wait_us = 30 * DAY_US;

static const own_table UNLISTED = {
    "dredge_unlisted",
    "table_id BIGINT, table_name VARCHAR, schema_version BIGINT, unlisted_at_us BIGINT"};

typedef enum fate {
    STAYS,
    UNLIST,
    RELIST,
    DROP,
    FORGET, /* only its record is left */
} fate;

typedef struct entry {
    inlined_table table;
    int64_t unlisted_us; /* NONE while it is listed */
    bool exists, has_rows;
    fate fate;
} entry;

typedef LIST(entry) entry_list;
typedef LIST(entry *) entry_refs;

#define RECORDS "SELECT table_id, schema_version, table_name, unlisted_at_us FROM dredge_unlisted"
#define SUPERSEDED                                                                                 \
    "SELECT i.table_id, i.schema_version, i.table_name, NULL FROM ducklake_inlined_data_tables i"  \
    " JOIN (SELECT table_id, max(schema_version) AS highest FROM ducklake_inlined_data_tables"     \
    " GROUP BY table_id) h ON h.table_id = i.table_id"                                             \
    " WHERE i.schema_version < h.highest AND i.table_name IS NOT NULL"

static status read_names(hash_set *out, lake *l, error *err) {
    SCRATCH(a);
    text_list names;
    TRY(sql_list_tables(&names, a, l->db, err));
    for (size_t i = 0; i < names.count; i++)
        hash_set_add(out, hash_text(names.items[i]));
    return OK;
}

/* By table and version. */
static status read_entries(entry_list *out, arena *a, lake *l, const char *query, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db, arena_printf(a, "%s ORDER BY 1, 2", query), SQL_NO_ARGS, err));
    hash_set present = {.arena = a};
    if (rows_count(rows) > 0)
        TRY(read_names(&present, l, err));
    while (rows_next(rows)) {
        const char *name = arena_strdup(a, rows_text(rows, 2));
        LIST_ADD(a, out,
                 (entry){.table = {rows_int(rows, 0), rows_int(rows, 1), name, 0, 0},
                         .unlisted_us = rows_int(rows, 3),
                         .exists = name && hash_set_has(&present, hash_text(name))});
    }
    return OK;
}

static status read_unlisted(entry_list *out, arena *a, lake *l, error *err) {
    bool recorded;
    TRY(lake_find_own_table(&recorded, l, &UNLISTED, err));
    return recorded ? read_entries(out, a, l, RECORDS, err) : OK;
}

static status find_rows(entry *const *entries, size_t count, lake *l, error *err) {
    SCRATCH(a);
    buffer query = {.arena = a};
    for (size_t i = 0; i < count; i++) {
        if (!entries[i]->exists)
            continue;
        buffer_separate(&query, " UNION ALL ");
        buffer_printf(&query, "SELECT %zu WHERE EXISTS (SELECT 1 FROM %s)", i,
                      sql_quote_name(a, entries[i]->table.name));
    }
    if (query.bytes == 0)
        return OK;
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db, query.data, SQL_NO_ARGS, err));
    while (rows_next(rows))
        entries[rows_int(rows, 0)]->has_rows = true;
    return OK;
}

static status find_all_rows(entry_list *all, arena *a, lake *l, error *err) {
    entry_refs refs = {0};
    for (size_t i = 0; i < all->count; i++)
        LIST_ADD(a, &refs, &all->items[i]);
    for (size_t i = 0; i < refs.count; i += BATCH_TABLES)
        TRY(find_rows(refs.items + i, MIN(refs.count - i, BATCH_TABLES), l, err));
    return OK;
}

/* `needed` if an older version of its table stays listed. */
static fate fate_of(const entry *e, bool needed, bool chosen, bool dead, int64_t now_us) {
    if (e->unlisted_us == NONE)
        return chosen && e->exists && !e->has_rows ? UNLIST : STAYS;
    if (!e->exists)
        return FORGET;
    if (e->has_rows)
        return dead ? STAYS : RELIST;
    return dead || (!needed && now_us - e->unlisted_us >= wait_us) ? DROP : STAYS;
}

static entry_refs decide(arena *a, entry_list *all, const lake *l, const int64_list *table_ids,
                         int64_t now_us) {
    entry_refs changing = {0};
    bool needed = false;
    for (size_t i = 0; i < all->count; i++) {
        entry *e = &all->items[i];
        const int64_t id = e->table.table_id;
        needed &= i > 0 && all->items[i - 1].table.table_id == id;
        e->fate =
            fate_of(e, needed, int64_list_has(table_ids, id), !lake_find_table(l, id), now_us);
        needed |= e->fate == RELIST || (e->fate == STAYS && e->unlisted_us == NONE);
        if (e->fate != STAYS)
            LIST_ADD(a, &changing, e);
    }
    return changing;
}

static status relist(lake *l, const inlined_table *t, error *err) {
    return sql_exec(
        l->db,
        "INSERT INTO ducklake_inlined_data_tables (table_id, table_name, schema_version)"
        " SELECT table_id, table_name, schema_version FROM dredge_unlisted u WHERE table_name = ?"
        " AND NOT EXISTS (SELECT 1 FROM ducklake_inlined_data_tables i"
        " WHERE i.table_name = u.table_name)",
        SQL_ARGS(sql_text(t->name)), err);
}

typedef struct batch {
    entry *const *entries;
    size_t count;
    int64_t now_us;
} batch;

/* The quoted names of those to unlist, or of the others; NULL if there is none. */
static const char *names_of(arena *a, const batch *b, bool unlisting) {
    buffer names = {.arena = a};
    for (size_t i = 0; i < b->count; i++) {
        if ((b->entries[i]->fate == UNLIST) != unlisting)
            continue;
        buffer_separate(&names, ", ");
        buffer_add(&names, sql_quote_text(a, b->entries[i]->table.name));
    }
    return names.bytes ? names.data : NULL;
}

static status write_unlisting(lake *l, arena *a, const char *names, int64_t now_us, error *err) {
    TRY(sql_exec(l->db,
                 arena_printf(a,
                              "INSERT INTO dredge_unlisted (table_id, table_name, schema_version,"
                              " unlisted_at_us) SELECT DISTINCT table_id, table_name,"
                              " schema_version, %" PRId64 " FROM ducklake_inlined_data_tables"
                              " WHERE table_name IN (%s)",
                              now_us, names),
                 SQL_NO_ARGS, err));
    return sql_exec(
        l->db,
        arena_printf(a, "DELETE FROM ducklake_inlined_data_tables WHERE table_name IN (%s)", names),
        SQL_NO_ARGS, err);
}

static status write_batch(lake *l, arena *a, void *context, error *err) {
    const batch *b = context;
    TRY(find_rows(b->entries, b->count, l, err));
    for (size_t i = 0; i < b->count; i++) {
        const entry *e = b->entries[i];
        if (e->fate == RELIST)
            TRY(relist(l, &e->table, err));
        else if (e->has_rows)
            return fail(err, FAILED, "%s got rows meanwhile", e->table.name);
        else if (e->fate == DROP)
            TRY(lake_drop_table(l, a, e->table.name, err));
    }
    const char *leaving = names_of(a, b, false), *entering = names_of(a, b, true);
    if (leaving)
        TRY(sql_exec(
            l->db, arena_printf(a, "DELETE FROM dredge_unlisted WHERE table_name IN (%s)", leaving),
            SQL_NO_ARGS, err));
    return entering ? write_unlisting(l, a, entering, b->now_us, err) : OK;
}

/* A table that someone has listed again is no longer dredge's to drop. */
static status forget_relisted(lake *l, error *err) {
    int64_t ignored;
    return sql_delete_in_slices(&ignored, l->db, UNLISTED.name,
                                "table_name IN (SELECT table_name FROM"
                                " ducklake_inlined_data_tables)",
                                err);
}

status lake_unlist_inlined(unlist_totals *out, lake *l, const int64_list *table_ids, int64_t now_us,
                           error *err) {
    *out = (unlist_totals){0};
    SCRATCH(a);
    bool recorded;
    TRY(lake_find_own_table(&recorded, l, &UNLISTED, err));
    if (recorded)
        TRY(forget_relisted(l, err));
    entry_list all = {0};
    TRY(read_entries(&all, a, l, recorded ? SUPERSEDED " UNION ALL " RECORDS : SUPERSEDED, err));
    TRY(find_all_rows(&all, a, l, err));
    const entry_refs changing = decide(a, &all, l, table_ids, now_us);
    if (changing.count > 0 && !recorded)
        TRY(lake_create_own_table(l, &UNLISTED, err));
    for (size_t from = 0; from < changing.count; from += BATCH_TABLES) {
        batch b = {changing.items + from, MIN(changing.count - from, BATCH_TABLES), now_us};
        TRY(lake_write(l, write_batch, &b, err));
        for (size_t i = 0; i < b.count; i++) {
            out->unlisted += b.entries[i]->fate == UNLIST;
            out->relisted += b.entries[i]->fate == RELIST;
            out->dropped += b.entries[i]->fate == DROP;
        }
    }
    return OK;
}

status lake_list_unlisted(inlined_list *list, arena *a, lake *l, error *err) {
    entry_list all = {0};
    TRY(read_unlisted(&all, a, l, err));
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].exists)
            LIST_ADD(a, list, all.items[i].table);
    return OK;
}

status lake_list_unlisted_with_rows(inlined_list *out, arena *a, lake *l, error *err) {
    *out = (inlined_list){0};
    entry_list all = {0};
    TRY(read_unlisted(&all, a, l, err));
    TRY(find_all_rows(&all, a, l, err));
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].has_rows)
            LIST_ADD(a, out, all.items[i].table);
    return OK;
}

status lake_relist_inlined(lake *l, arena *a, error *err) {
    inlined_list unlisted = {0};
    TRY(lake_list_unlisted(&unlisted, a, l, err));
    for (size_t i = 0; i < unlisted.count; i++)
        TRY(relist(l, &unlisted.items[i], err));
    return unlisted.count ? sql_exec(l->db, "DELETE FROM dredge_unlisted", SQL_NO_ARGS, err) : OK;
}
