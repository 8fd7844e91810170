/* Reads a table's shape from the catalog. */
#include "lake/tables/layout.h"

#include "base/text.h"
#include "lake/catalog/id_filter.h"
#include "lake/tables/promotion.h"

#include <inttypes.h>

typedef struct column_row {
    column column; /* without children */
    int64_t parent, begin, end;
} column_row;

typedef struct loaded_mapping {
    int64_t id;
    const name_mapping *root;
} loaded_mapping;

static const char *required_text(arena *a, const sql_rows *rows, int at) {
    return rows_text(rows, at) ? arena_strdup(a, rows_text(rows, at)) : "";
}

static void find_eras(table_layout *layout, arena *work) {
    int64_list changes = {0};
    int64_t last_end = 0;
    for (size_t i = 0; i < layout->column_rows.count; i++) {
        const column_row *row = &layout->column_rows.items[i];
        LIST_ADD(work, &changes, row->begin);
        LIST_ADD(work, &changes, row->end);
        last_end = MAX(last_end, row->end == NONE ? INT64_MAX : row->end);
    }
    LIST_SORT(&changes, compare_int64);
    for (size_t i = 0; i < changes.count; i++) {
        const int64_t change = changes.items[i];
        if (change != NONE && change < last_end && (i == 0 || change != changes.items[i - 1]))
            LIST_ADD(layout->arena, &layout->eras, (column_era){.begin = change});
    }
}

/* The version of a column that `row` follows, or NULL. */
static const column *predecessor(const table_layout *layout, const column_row *row) {
    for (size_t i = 0; i < layout->column_rows.count; i++) {
        const column_row *other = &layout->column_rows.items[i];
        if (other->column.id == row->column.id && other->end == row->begin && other != row)
            return &other->column;
    }
    return NULL;
}

static bool is_revision(const column *before, const column *c) {
    return !column_is(before, c->type) || !text_equal(before->initial_default, c->initial_default);
}

static bool is_dropped(const table_layout *layout, int64_t column_id) {
    for (size_t i = 0; i < layout->column_rows.count; i++)
        if (layout->column_rows.items[i].column.id == column_id &&
            layout->column_rows.items[i].end == NONE)
            return false;
    return true;
}

static bool begins_exactly(const table_layout *layout, const column_row *row) {
    const column *before = predecessor(layout, row), *c = &row->column;
    if (before && !is_revision(before, c))
        return true;
    return ((!before || promotion_is_exact(before->type, c->type)) &&
            (!c->initial_default || literal_is_exact(c->type, c->initial_default))) ||
           is_dropped(layout, c->id);
}

static void find_families(table_layout *layout) {
    column_era *eras = layout->eras.items;
    for (size_t i = 0; i < layout->column_rows.count && layout->eras.count > 1; i++) {
        const column_row *row = &layout->column_rows.items[i];
        if (row->begin > eras[0].begin && !begins_exactly(layout, row))
            eras[layout_era_at(layout, row->begin)].family = 1;
    }
    for (size_t i = 1; i < layout->eras.count; i++)
        eras[i].family += eras[i - 1].family;
}

/* The layouts of several tables, which share each query. */
typedef struct layout_reader {
    lake *lake;
    arena *work;
    int64_list table_ids; /* ascending */
    table_layout *layouts;
} layout_reader;

/* The rows start with a table id, by which `id_column` filters them. */
static status query_tables(sql_rows **rows, layout_reader *r, const char *select,
                           const char *id_column, const char *order, error *err) {
    const char *query = arena_printf(r->work, "%s %s ORDER BY %s", select,
                                     id_filter(r->work, id_column, &r->table_ids), order);
    return sql_query(rows, r->work, r->lake->db, query, SQL_NO_ARGS, err);
}

static table_layout *layout_of(const layout_reader *r, const sql_rows *rows) {
    const int64_t table_id = rows_int(rows, 0);
    return &r->layouts[LIST_LOWER_BOUND(&r->table_ids, &table_id, compare_int64)];
}

static status read_columns(layout_reader *r, error *err) {
    sql_rows *rows;
    TRY(query_tables(&rows, r,
                     "SELECT table_id, column_id, column_name, column_type, initial_default,"
                     " parent_column, begin_snapshot, end_snapshot FROM ducklake_column WHERE",
                     "table_id", "column_order, begin_snapshot", err));
    while (rows_next(rows)) {
        table_layout *layout = layout_of(r, rows);
        arena *a = layout->arena;
        const column c = {.id = rows_int(rows, 1),
                          .name = required_text(a, rows, 2),
                          .type = required_text(a, rows, 3),
                          .initial_default = arena_strdup(a, rows_text(rows, 4))};
        LIST_ADD(a, &layout->column_rows,
                 (column_row){c, rows_int(rows, 5), rows_int(rows, 6), rows_int(rows, 7)});
    }
    return OK;
}

static status read_specs(layout_reader *r, error *err) {
    sql_rows *rows;
    TRY(query_tables(&rows, r,
                     "SELECT i.table_id, i.partition_id, i.begin_snapshot, i.end_snapshot,"
                     " c.column_id, c.transform"
                     " FROM ducklake_partition_info i JOIN ducklake_partition_column c"
                     " ON c.partition_id = i.partition_id AND c.table_id = i.table_id WHERE",
                     "i.table_id", "i.begin_snapshot, i.partition_id, c.partition_key_index", err));
    while (rows_next(rows)) {
        table_layout *layout = layout_of(r, rows);
        arena *a = layout->arena;
        if (!layout_find_spec(layout, rows_int(rows, 1)))
            LIST_ADD(a, &layout->specs,
                     (partition_spec){.id = rows_int(rows, 1),
                                      .begin = rows_int(rows, 2),
                                      .end = rows_int(rows, 3)});
        partition_spec *spec = &layout->specs.items[layout->specs.count - 1];
        LIST_ADD(a, &spec->keys, (partition_key){rows_int(rows, 4), required_text(a, rows, 5)});
    }
    return OK;
}

/* Like DuckLake, this passes over expressions in other dialects. */
static status read_sorts(layout_reader *r, error *err) {
    sql_rows *rows;
    TRY(query_tables(&rows, r,
                     "SELECT i.table_id, e.expression, upper(e.sort_direction) = 'DESC',"
                     " upper(e.null_order) = 'NULLS_FIRST', i.begin_snapshot"
                     " FROM ducklake_sort_info i JOIN ducklake_sort_expression e"
                     " ON e.sort_id = i.sort_id AND e.table_id = i.table_id"
                     " WHERE i.end_snapshot IS NULL AND e.dialect = 'duckdb' AND",
                     "i.table_id", "e.sort_key_index", err));
    while (rows_next(rows)) {
        table_layout *layout = layout_of(r, rows);
        layout->sort_begin = rows_int(rows, 4);
        LIST_ADD(layout->arena, &layout->sort,
                 (sort_key){required_text(layout->arena, rows, 1), rows_bool(rows, 2),
                            rows_bool(rows, 3)});
    }
    return OK;
}

static status read_layouts(table_layout **layouts, arena *a, lake *l,
                           const lake_table *const *tables, size_t count, error *err) {
    SCRATCH(work);
    layout_reader r = {.lake = l, .work = work, .layouts = NEW_ARRAY(a, table_layout, count)};
    for (size_t i = 0; i < count; i++) {
        r.layouts[i] = (table_layout){.arena = a, .table = tables[i]};
        LIST_ADD(work, &r.table_ids, tables[i]->id);
    }
    *layouts = r.layouts;
    TRY(read_columns(&r, err));
    TRY(read_specs(&r, err));
    return read_sorts(&r, err);
}

static status finish_layout(table_layout *layout, lake *l, error *err) {
    SCRATCH(work);
    find_eras(layout, work);
    find_families(layout);
    if (!layout->eras.count)
        return fail(err, CORRUPT, "the catalog lists no columns for it");
    for (size_t i = 0; i < layout->sort.count; i++)
        TRY(lake_resolve_macros(&layout->sort.items[i].expression, &layout->macros, layout->arena,
                                l, layout->table, err));
    return OK;
}

status lake_read_layout(table_layout **out, arena *a, lake *l, const lake_table *table,
                        error *err) {
    TRY(read_layouts(out, a, l, &table, 1, err));
    return finish_layout(*out, l, err);
}

status lake_read_layouts(table_layout **out, arena *a, lake *l, const lake_table *const *tables,
                         size_t count, error *err) {
    table_layout *layouts;
    TRY(read_layouts(&layouts, a, l, tables, count, err));
    for (size_t i = 0; i < count; i++)
        out[i] = finish_layout(&layouts[i], l, err) == OK ? &layouts[i] : NULL;
    return OK;
}

status lake_list_arranged_tables(int64_list *ids, arena *a, lake *l, bool only_bucketed,
                                 error *err) {
    *ids = (int64_list){0};
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  only_bucketed
                      ? "SELECT DISTINCT i.table_id FROM ducklake_partition_info i"
                        " JOIN ducklake_partition_column c"
                        " ON c.partition_id = i.partition_id AND c.table_id = i.table_id"
                        " WHERE i.end_snapshot IS NULL AND c.transform LIKE 'bucket%' ORDER BY 1"
                      : "SELECT table_id FROM ducklake_sort_info WHERE end_snapshot IS NULL"
                        " UNION SELECT table_id FROM ducklake_partition_info ORDER BY 1",
                  SQL_NO_ARGS, err));
    while (rows_next(rows))
        LIST_ADD(a, ids, rows_int(rows, 0));
    return OK;
}

size_t layout_era_at(const table_layout *layout, int64_t snapshot) {
    const size_t next = LIST_LOWER_BOUND(&layout->eras, &(int64_t){snapshot + 1}, compare_int64);
    return next ? next - 1 : 0;
}

/* Takes the last version of each column that some snapshot from `first` to `last` has. */
static status add_children(column *parent, const table_layout *layout, int64_t first, int64_t last,
                           int depth, error *err) {
    if (depth > MOST_NESTING)
        return fail(err, UNSUPPORTED, "its columns nest more than %d deep", MOST_NESTING);
    LIST(column) children = {0};
    for (size_t i = 0; i < layout->column_rows.count; i++) {
        const column_row *row = &layout->column_rows.items[i];
        if (row->parent != parent->id || row->begin > last ||
            (row->end != NONE && row->end <= first))
            continue;
        const int earlier = column_find(parent, row->column.id);
        if (earlier >= 0 && first == last)
            return fail(err, CORRUPT, "two versions of column %s overlap", row->column.name);
        column child = row->column;
        TRY(add_children(&child, layout, first, last, depth + 1, err));
        const size_t at = earlier >= 0 ? (size_t)earlier : children.count;
        if (at < children.count)
            children.items[at] = child;
        else
            LIST_ADD(layout->arena, &children, child);
        parent->children = children.items;
        parent->child_count = children.count;
    }
    return OK;
}

static status build_columns(const column **out, table_layout *layout, size_t first_era,
                            size_t last_era, bool for_parquet, error *err) {
    column *root = NEW(layout->arena, column);
    *root = (column){.id = NONE, .name = "table", .type = "struct"};
    TRY(add_children(root, layout, layout->eras.items[first_era].begin,
                     layout->eras.items[last_era].begin, 0, err));
    TRY(column_check(root, for_parquet, err));
    *out = root;
    return OK;
}

status layout_columns(const column **out, table_layout *layout, size_t era, error *err) {
    column_era *e = &layout->eras.items[era];
    if (!e->columns)
        TRY(build_columns(&e->columns, layout, era, era, true, err));
    *out = e->columns;
    return OK;
}

status layout_inlined_columns(const column **out, table_layout *layout, size_t era, error *err) {
    return build_columns(out, layout, era, era, false, err);
}

status layout_columns_between(const column **out, table_layout *layout, size_t first_era,
                              size_t last_era, error *err) {
    return build_columns(out, layout, first_era, last_era, true, err);
}

revision_list layout_revisions(arena *a, const table_layout *layout, size_t era) {
    revision_list revisions = {0};
    for (size_t i = 0; i < layout->column_rows.count; i++) {
        const column_row *row = &layout->column_rows.items[i];
        const column *c = &row->column;
        const column *before =
            row->begin > layout->eras.items[era].begin ? predecessor(layout, row) : NULL;
        if (before && is_revision(before, c))
            LIST_ADD(a, &revisions, (column_revision){c->id, c->type, c->initial_default});
    }
    return revisions;
}

int64_list layout_later_columns(arena *a, const table_layout *layout, size_t era) {
    const int64_t begin = layout->eras.items[era].begin;
    int64_t highest_known = NONE; /* ids are handed out in order */
    for (size_t i = 0; i < layout->column_rows.count; i++)
        if (layout->column_rows.items[i].begin <= begin)
            highest_known = MAX(highest_known, layout->column_rows.items[i].column.id);
    int64_list later = {0};
    for (size_t i = 0; i < layout->column_rows.count; i++)
        if (layout->column_rows.items[i].column.id > highest_known)
            LIST_ADD(a, &later, layout->column_rows.items[i].column.id);
    return later;
}

const column *layout_newest_column(const table_layout *layout, int64_t column_id) {
    const column_row *newest = NULL;
    for (size_t i = 0; i < layout->column_rows.count; i++) {
        const column_row *row = &layout->column_rows.items[i];
        if (row->column.id == column_id && (!newest || row->begin > newest->begin))
            newest = row;
    }
    return newest ? &newest->column : NULL;
}

column_life layout_column_life(arena *a, const table_layout *layout, int64_t column_id) {
    column_life life = {.begin = INT64_MAX};
    for (size_t i = 0; i < layout->column_rows.count; i++) {
        const column_row *row = &layout->column_rows.items[i];
        if (row->column.id != column_id)
            continue;
        life.begin = MIN(life.begin, row->begin);
        life.end = life.end == NONE || row->end == NONE ? NONE : MAX(life.end, row->end);
        LIST_ADD(a, &life.types, row->column.type);
    }
    return life;
}

const partition_spec *layout_find_spec(const table_layout *layout, int64_t id) {
    for (size_t i = 0; i < layout->specs.count; i++)
        if (layout->specs.items[i].id == id)
            return &layout->specs.items[i];
    return NULL;
}

const partition_spec *layout_current_spec(const table_layout *layout) {
    for (size_t i = layout->specs.count; i-- > 0;)
        if (layout->specs.items[i].end == NONE)
            return &layout->specs.items[i];
    return NULL;
}

typedef struct mapping_row {
    int64_t id, parent;
    name_mapping entry;
} mapping_row;

typedef LIST(mapping_row) mapping_rows;

static void add_entries(name_mapping *parent, arena *a, const mapping_rows *rows, int64_t parent_id,
                        int depth) {
    LIST(name_mapping) children = {0};
    for (size_t i = 0; i < rows->count && depth <= MOST_NESTING; i++) {
        if (rows->items[i].parent != parent_id || rows->items[i].id <= parent_id)
            continue;
        name_mapping child = rows->items[i].entry;
        add_entries(&child, a, rows, rows->items[i].id, depth + 1);
        LIST_ADD(a, &children, child);
    }
    parent->children = children.items;
    parent->child_count = children.count;
}

static status read_mapping(name_mapping *root, arena *a, arena *work, lake *l, int64_t id,
                           error *err) {
    sql_rows *rows;
    TRY(sql_query(
        &rows, work, l->db,
        "SELECT n.column_id, n.parent_column, n.target_field_id, n.source_name,"
        " n.is_partition FROM ducklake_name_mapping n JOIN ducklake_column_mapping m"
        " ON m.mapping_id = n.mapping_id WHERE n.mapping_id = ? AND m.type = 'map_by_name'"
        " ORDER BY n.column_id",
        SQL_ARGS(sql_int(id)), err));
    mapping_rows entries = {0};
    while (rows_next(rows))
        LIST_ADD(work, &entries,
                 (mapping_row){rows_int(rows, 0),
                               rows_int(rows, 1),
                               {.column_id = rows_int(rows, 2),
                                .source_name = required_text(a, rows, 3),
                                .from_path = rows_bool(rows, 4)}});
    add_entries(root, a, &entries, NONE, 0);
    if (!root->child_count)
        return fail(err, CORRUPT, "the catalog lacks name mapping %" PRId64 " of its files", id);
    return OK;
}

status layout_mapping(const name_mapping **out, table_layout *layout, lake *l, int64_t id,
                      error *err) {
    for (size_t i = 0; i < layout->mappings.count; i++) {
        if (layout->mappings.items[i].id == id) {
            *out = layout->mappings.items[i].root;
            return OK;
        }
    }
    name_mapping *root = NEW(layout->arena, name_mapping);
    arena work = {0};
    const status result = read_mapping(root, layout->arena, &work, l, id, err);
    arena_free(&work);
    TRY(result);
    LIST_ADD(layout->arena, &layout->mappings, (loaded_mapping){id, root});
    *out = root;
    return OK;
}

status lake_list_newly_required(int64_list *ids, arena *a, lake *l, int64_t table_id,
                                int64_t snapshot, error *err) {
    *ids = (int64_list){0};
    sql_rows *rows;
    TRY(sql_query(
        &rows, a, l->db,
        "SELECT column_id FROM ducklake_column WHERE table_id = ? AND nulls_allowed = ?"
        " AND (end_snapshot IS NULL OR end_snapshot > ?) GROUP BY column_id"
        " HAVING min(begin_snapshot) > ? AND count(end_snapshot) < count(*) ORDER BY 1",
        SQL_ARGS(sql_int(table_id), sql_bool(false), sql_int(snapshot), sql_int(snapshot)), err));
    while (rows_next(rows))
        LIST_ADD(a, ids, rows_int(rows, 0));
    return OK;
}
