/* Reads data files from the catalog. It has no index but its primary keys, so one sorted pass
 * serves all tables. */
#include "lake/files/files.h"

#include "base/buffer.h"
#include "base/text.h"
#include "lake/catalog/id_filter.h"
#include "lake/inlined/inlined.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_PARTITION_KEYS = 256
};

/* A row for each pair of data file and delete file. Both start with the same columns. */
static const char file_columns[] =
    "f.data_file_id, f.path, f.path_is_relative, f.encryption_key, f.file_size_bytes,"
    " f.footer_size, f.record_count, f.begin_snapshot, f.end_snapshot, f.partial_max,"
    " d.delete_file_id, d.path, d.path_is_relative, d.encryption_key, d.file_size_bytes,"
    " d.footer_size, d.delete_count, d.begin_snapshot, d.end_snapshot, d.partial_max,"
    " d.format, f.table_id, f.row_id_start, f.mapping_id, f.partition_id";
static const char file_tables[] =
    "ducklake_data_file f LEFT JOIN ducklake_delete_file d ON d.data_file_id = f.data_file_id";

/* For each file `p` counts its partition values, and `s` the keys of its spec. With two keys on one
 * column, DuckLake 1.5.5 records both values of an added file under the later key. */
#define VALUE_COUNTS                                                                               \
    "data_file_id, count(*) AS value_count, count(DISTINCT partition_key_index) AS keys,"          \
    " sum(partition_key_index) AS total"
#define SPEC_JOIN                                                                                  \
    " LEFT JOIN (SELECT table_id, partition_id, count(*) AS keys,"                                 \
    "  sum(partition_key_index) AS total FROM ducklake_partition_column"                           \
    "  GROUP BY table_id, partition_id) s"                                                         \
    "  ON s.table_id = f.table_id AND s.partition_id = f.partition_id"
#define IS_MISFIT                                                                                  \
    "CASE WHEN f.partition_id IS NOT NULL AND (coalesce(p.value_count, 0) <> coalesce(s.keys, 0)"  \
    " OR p.keys <> s.keys OR p.total <> s.total) THEN 1 ELSE 0 END"

enum {
    AT_DATA = 0,
    AT_DELETE = 10,
    AT_FORMAT = 20,
    AT_TABLE,
    AT_ROW_ID_START,
    AT_MAPPING,
    AT_SPEC,
    AT_MISFIT,
    AT_VALUE_COUNT,
    AT_VALUES,
};

partition *partition_copy(arena *a, const partition *p) {
    partition *copy = NEW(a, partition);
    copy->spec_id = p->spec_id;
    for (size_t i = 0; i < p->values.count; i++)
        LIST_ADD(a, &copy->values, arena_strdup(a, p->values.items[i]));
    return copy;
}

bool data_file_is_complete(const data_file *f) {
    bool complete = f->file.path && f->file.rows >= 0 && f->file.bytes >= 0 && f->file.begin >= 0;
    for (size_t i = 0; i < f->delete_files.count; i++)
        complete &= f->delete_files.items[i].path != NULL;
    return complete;
}

int64_t data_file_deleted_rows(const data_file *f) {
    int64_t deleted = (int64_t)f->inlined_deletes.count;
    for (size_t i = 0; i < f->delete_files.count; i++)
        if (f->delete_files.items[i].end == NONE)
            deleted += f->delete_files.items[i].rows;
    return deleted;
}

bool data_file_has_undated_deletes(const data_file *f) {
    for (size_t i = 0; i < f->delete_files.count && f->file.partial_max != NONE; i++)
        if (f->delete_files.items[i].partial_max == NONE)
            return true;
    return false;
}

status lake_has_undated_deletes(bool *any, lake *l, error *err) {
    int64_t count;
    TRY(sql_query_int(&count, l->db,
                      "SELECT count(*) FROM ducklake_delete_file d"
                      " JOIN ducklake_data_file f ON f.data_file_id = d.data_file_id"
                      " WHERE d.partial_max IS NULL AND f.partial_max IS NOT NULL"
                      " AND f.end_snapshot IS NULL",
                      SQL_NO_ARGS, err));
    *any = count > 0;
    return OK;
}

status lake_has_misfits(bool *any, lake *l, int64_t table_id, error *err) {
    int64_t found;
    TRY(sql_query_int(&found, l->db,
                      "SELECT max(" IS_MISFIT ") FROM ducklake_data_file f LEFT JOIN"
                      " (SELECT " VALUE_COUNTS " FROM ducklake_file_partition_value"
                      "  WHERE table_id = ? GROUP BY data_file_id) p"
                      " ON p.data_file_id = f.data_file_id" SPEC_JOIN
                      " WHERE f.table_id = ? AND f.end_snapshot IS NULL",
                      SQL_ARGS(sql_int(table_id), sql_int(table_id)), err));
    *any = found > 0;
    return OK;
}

status lake_list_files_with_inlined_deletes(int64_list *ids, arena *a, lake *l, error *err) {
    *ids = (int64_list){0};
    int64_list tables = {0};
    TRY(lake_list_inlined_deletes(&tables, a, l, err));
    for (size_t i = 0; i < tables.count; i++) {
        SCRATCH(work);
        sql_rows *rows;
        TRY(sql_query(&rows, work, l->db,
                      arena_printf(work, "SELECT DISTINCT file_id FROM %s",
                                   lake_inlined_deletes_name(work, tables.items[i])),
                      SQL_NO_ARGS, err));
        while (rows_next(rows))
            LIST_ADD(a, ids, rows_int(rows, 0));
    }
    LIST_SORT(ids, compare_int64);
    return OK;
}

bool data_file_has_part(const data_file *f, const int64_list *ids) {
    bool found = int64_list_has(ids, f->file.id);
    for (size_t i = 0; i < f->delete_files.count; i++)
        found |= int64_list_has(ids, f->delete_files.items[i].id);
    return found;
}

stored_file stored_file_copy(arena *a, stored_file file) {
    file.path = arena_strdup(a, file.path);
    file.key = arena_strdup(a, file.key);
    return file;
}

data_file data_file_copy(arena *a, const data_file *f) {
    data_file copy = {.file = stored_file_copy(a, f->file),
                      .table_id = f->table_id,
                      .row_id_start = f->row_id_start,
                      .mapping_id = f->mapping_id,
                      .mapping = f->mapping,
                      .stats = f->stats};
    for (size_t i = 0; i < f->delete_files.count; i++)
        LIST_ADD(a, &copy.delete_files, stored_file_copy(a, f->delete_files.items[i]));
    for (size_t i = 0; i < f->inlined_deletes.count; i++)
        LIST_ADD(a, &copy.inlined_deletes, f->inlined_deletes.items[i]);
    return copy;
}

/* Inlined deletes are only ever added, unless a delete file with a new id takes them over. */
bool data_file_same_deletes(const data_file *f, const data_file *g) {
    if (f->file.end != g->file.end || f->inlined_deletes.count != g->inlined_deletes.count ||
        f->delete_files.count != g->delete_files.count)
        return false;
    for (size_t i = 0; i < f->delete_files.count; i++) {
        const stored_file *x = &f->delete_files.items[i], *y = &g->delete_files.items[i];
        if (x->id != y->id || x->end != y->end || x->rows != y->rows)
            return false;
    }
    return true;
}

static stored_file read_stored(arena *a, const lake_table *table, const sql_rows *rows, int at) {
    const char *key = rows_text(rows, at + 3);
    return (stored_file){
        .id = rows_int(rows, at),
        .path = lake_file_path(a, table, rows_text(rows, at + 1), rows_bool(rows, at + 2)),
        .key = key && *key ? arena_strdup(a, key) : NULL,
        .bytes = rows_int(rows, at + 4),
        .footer_bytes = rows_int(rows, at + 5),
        .rows = rows_int(rows, at + 6),
        .begin = rows_int(rows, at + 7),
        .end = rows_int(rows, at + 8),
        .partial_max = rows_int(rows, at + 9),
        .is_vector = at == AT_DELETE && text_equal(rows_text(rows, AT_FORMAT), "puffin"),
    };
}

/* Reads the file at the current row, and returns whether another follows. */
static bool read_file(data_file *f, arena *a, const lake *l, sql_rows *rows) {
    const lake_table *table = lake_find_table(l, rows_int(rows, AT_TABLE));
    *f = (data_file){.file = read_stored(a, table, rows, AT_DATA),
                     .table_id = rows_int(rows, AT_TABLE),
                     .row_id_start = rows_int(rows, AT_ROW_ID_START),
                     .mapping_id = rows_int(rows, AT_MAPPING)};
    do {
        if (rows_int(rows, AT_DELETE) != NONE)
            LIST_ADD(a, &f->delete_files, read_stored(a, table, rows, AT_DELETE));
        if (!rows_next(rows))
            return false;
    } while (rows_int(rows, AT_DATA) == f->file.id);
    return true;
}

typedef struct inlined_delete {
    int64_t file_id; /* first, for compare_int64 */
    deletion deletion;
} inlined_delete;

typedef LIST(inlined_delete) inlined_deletes;

static status read_inlined_deletes(inlined_deletes *out, arena *a, lake *l, int64_t table_id,
                                   const char *condition, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  arena_printf(a,
                               "SELECT file_id, row_id, begin_snapshot FROM %s WHERE %s"
                               " ORDER BY file_id, row_id",
                               lake_inlined_deletes_name(a, table_id), condition),
                  SQL_NO_ARGS, err));
    while (rows_next(rows))
        LIST_ADD(a, out,
                 (inlined_delete){rows_int(rows, 0), {rows_int(rows, 1), rows_int(rows, 2)}});
    return OK;
}

static void attach_inlined_deletes(data_file *f, arena *a, const inlined_deletes *all) {
    for (size_t i = LIST_LOWER_BOUND(all, &f->file.id, compare_int64);
         i < all->count && all->items[i].file_id == f->file.id; i++)
        LIST_ADD(a, &f->inlined_deletes, all->items[i].deletion);
}

struct file_scan {
    lake *lake;
    sql_rows *rows;
    bool more;
    int64_list tables_with_inlined;
    arena table_arena, partition_arena, file_arena;
    inlined_deletes inlined; /* of the current table */
    scanned_file current;
};

static void close_scan(void *handle) {
    file_scan *scan = handle;
    arena_free(&scan->table_arena);
    arena_free(&scan->partition_arena);
    arena_free(&scan->file_arena);
}

/* Until it has analysed a table, PostgreSQL expects IS NULL to pass next to no rows, and joins in
 * nested loops. So live files are chosen by a comparison. */
static const char *scan_query(arena *a, int64_t key_count, const char *condition) {
    buffer pivot = {.arena = a}, values = {.arena = a};
    for (int64_t i = 0; i < key_count; i++) {
        buffer_printf(&pivot,
                      ", max(CASE WHEN partition_key_index = %" PRId64
                      " THEN partition_value END) AS v%" PRId64,
                      i, i);
        buffer_printf(&values, ", p.v%" PRId64, i);
    }
    return arena_printf(
        a,
        "SELECT %s, " IS_MISFIT ", p.value_count%s FROM %s"
        " JOIN (SELECT table_id, count(*) AS files FROM ducklake_data_file"
        "  WHERE coalesce(end_snapshot, -1) < 0 GROUP BY table_id) t ON t.table_id = f.table_id"
        " LEFT JOIN (SELECT " VALUE_COUNTS "%s"
        "  FROM ducklake_file_partition_value GROUP BY data_file_id) p"
        "  ON p.data_file_id = f.data_file_id" SPEC_JOIN
        " WHERE coalesce(f.end_snapshot, -1) < 0 AND %s"
        " ORDER BY t.files DESC, f.table_id, f.partition_id, p.value_count%s, f.begin_snapshot,"
        " f.row_id_start, f.data_file_id, d.begin_snapshot, d.delete_file_id",
        file_columns, buffer_text(&values), file_tables, buffer_text(&pivot), condition,
        buffer_text(&values));
}

status lake_scan_files(file_scan **out, arena *a, lake *l, scan_scope scope, error *err) {
    file_scan *scan = *out = NEW(a, file_scan);
    scan->lake = l;
    scan->current.data.table_id = NONE;
    arena_defer(a, close_scan, scan);
    TRY(lake_list_inlined_deletes(&scan->tables_with_inlined, a, l, err));
    int64_t last_key;
    TRY(sql_query_int(&last_key, l->db,
                      "SELECT max(partition_key_index) FROM ducklake_partition_column", SQL_NO_ARGS,
                      err));
    const char *condition =
        scope == SCAN_ALL ? "1 = 1"
                          : arena_printf(a, "(d.delete_file_id IS NOT NULL OR %s)",
                                         id_filter(a, "f.table_id", &scan->tables_with_inlined));
    const char *query = scope == SCAN_HISTORY_TOO
                            ? arena_printf(a,
                                           "SELECT %s, 0, 0 FROM %s ORDER BY f.table_id, "
                                           "f.data_file_id, d.begin_snapshot, d.delete_file_id",
                                           file_columns, file_tables)
                            : scan_query(a, MIN(last_key + 1, MOST_PARTITION_KEYS), condition);
    TRY(sql_query(&scan->rows, a, l->db, query, SQL_NO_ARGS, err));
    scan->more = rows_next(scan->rows);
    return OK;
}

/* A file with more values than were read gets none, so that it fits no partitioning. */
static size_t value_count(const sql_rows *rows) {
    const int64_t count = rows_int(rows, AT_VALUE_COUNT);
    return count == NONE || count > rows_columns(rows) - AT_VALUES ? 0 : (size_t)count;
}

static bool same_partition(const partition *p, const sql_rows *rows) {
    if (p->spec_id != rows_int(rows, AT_SPEC) || p->values.count != value_count(rows))
        return false;
    for (size_t i = 0; i < p->values.count; i++)
        if (!text_equal(p->values.items[i], rows_text(rows, AT_VALUES + (int)i)))
            return false;
    return true;
}

static void start_partition(file_scan *scan) {
    arena *a = &scan->partition_arena;
    arena_free(a);
    partition *p = &scan->current.partition;
    *p = (partition){.spec_id = rows_int(scan->rows, AT_SPEC)};
    for (size_t i = 0; i < value_count(scan->rows); i++)
        LIST_ADD(a, &p->values, arena_strdup(a, rows_text(scan->rows, AT_VALUES + (int)i)));
}

status file_scan_next(const scanned_file **out, file_scan *scan, error *err) {
    *out = NULL;
    if (!scan->more)
        return OK;
    scanned_file *current = &scan->current;
    const int64_t table_id = rows_int(scan->rows, AT_TABLE);
    const bool starts_table = table_id != current->data.table_id;
    if (starts_table) {
        arena_free(&scan->table_arena);
        scan->inlined = (inlined_deletes){0};
        if (int64_list_has(&scan->tables_with_inlined, table_id))
            TRY(read_inlined_deletes(&scan->inlined, &scan->table_arena, scan->lake, table_id,
                                     "1 = 1", err));
    }
    current->starts_partition = starts_table || !same_partition(&current->partition, scan->rows);
    if (current->starts_partition)
        start_partition(scan);
    current->misfit = rows_int(scan->rows, AT_MISFIT) > 0 ||
                      rows_int(scan->rows, AT_VALUE_COUNT) > (int64_t)value_count(scan->rows);
    arena_free(&scan->file_arena);
    scan->more = read_file(&current->data, &scan->file_arena, scan->lake, scan->rows);
    attach_inlined_deletes(&current->data, &scan->file_arena, &scan->inlined);
    *out = current;
    return OK;
}

static status add_inlined_deletes(file_list *files, arena *a, lake *l, int64_t table_id,
                                  error *err) {
    int64_list ids = {0};
    for (size_t i = 0; i < files->count; i++)
        if (files->items[i].table_id == table_id)
            LIST_ADD(a, &ids, files->items[i].file.id);
    if (!ids.count)
        return OK;
    inlined_deletes inlined = {0};
    TRY(read_inlined_deletes(&inlined, a, l, table_id, id_filter_for(a, l->db, "file_id", &ids),
                             err));
    for (size_t i = 0; i < files->count; i++)
        attach_inlined_deletes(&files->items[i], a, &inlined);
    return OK;
}

static status read_files_where(file_list *out, arena *a, lake *l, const char *condition,
                               error *err) {
    *out = (file_list){0};
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  arena_printf(a,
                               "SELECT %s FROM %s WHERE %s"
                               " ORDER BY f.data_file_id, d.begin_snapshot, d.delete_file_id",
                               file_columns, file_tables, condition),
                  SQL_NO_ARGS, err));
    for (bool more = rows_next(rows); more;) {
        data_file f;
        more = read_file(&f, a, l, rows);
        LIST_ADD(a, out, f);
    }
    int64_list tables = {0};
    TRY(lake_list_inlined_deletes(&tables, a, l, err));
    for (size_t i = 0; i < tables.count; i++)
        TRY(add_inlined_deletes(out, a, l, tables.items[i], err));
    return OK;
}

status lake_read_files(file_list *out, arena *a, lake *l, int64_list *ids, error *err) {
    *out = (file_list){0};
    return ids->count
               ? read_files_where(out, a, l, id_filter_for(a, l->db, "f.data_file_id", ids), err)
               : OK;
}

status lake_read_table_files(file_list *out, arena *a, lake *l, int64_t table_id, error *err) {
    return read_files_where(out, a, l, arena_printf(a, "f.table_id = %" PRId64, table_id), err);
}

status lake_read_partition(partition *out, arena *a, lake *l, int64_t file_id, error *err) {
    *out = (partition){0};
    TRY(sql_query_int(&out->spec_id, l->db,
                      "SELECT partition_id FROM ducklake_data_file WHERE data_file_id = ?",
                      SQL_ARGS(sql_int(file_id)), err));
    if (out->spec_id == NONE)
        return OK;
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT partition_value, partition_key_index FROM ducklake_file_partition_value"
                  " WHERE data_file_id = ? ORDER BY partition_key_index",
                  SQL_ARGS(sql_int(file_id)), err));
    while (rows_next(rows)) {
        if (rows_int(rows, 1) != (int64_t)out->values.count)
            return fail(err, CORRUPT,
                        "the partition values of its file %" PRId64
                        " do not fit their keys; run `dredge check`",
                        file_id);
        LIST_ADD(a, &out->values, arena_strdup(a, rows_text(rows, 0)));
    }
    return OK;
}

const data_file *file_list_find(const file_list *by_id, int64_t id) {
    const size_t at = LIST_LOWER_BOUND(by_id, &id, compare_int64);
    return at < by_id->count && by_id->items[at].file.id == id ? &by_id->items[at] : NULL;
}

static column_stats read_stats_row(arena *a, const sql_rows *rows) {
    return (column_stats){
        .column_id = rows_int(rows, 1),
        .bytes = rows_int(rows, 2),
        .values = rows_int(rows, 3),
        .nulls = rows_int(rows, 4),
        .min = arena_strdup(a, rows_text(rows, 5)),
        .max = arena_strdup(a, rows_text(rows, 6)),
        .contains_nan = rows_text(rows, 7) ? rows_bool(rows, 7) : NONE,
    };
}

static int compare_file_pointers(const void *left, const void *right) {
    return COMPARE((*(data_file *const *)left)->file.id, (*(data_file *const *)right)->file.id);
}

status lake_read_stats(data_file **files, size_t count, arena *a, lake *l, error *err) {
    return lake_read_column_stats(files, count, NULL, a, l, err);
}

status lake_read_column_stats(data_file **files, size_t count, int64_list *column_ids, arena *a,
                              lake *l, error *err) {
    if (!count)
        return OK;
    list_sort(files, count, sizeof(data_file *), compare_file_pointers);
    int64_list ids = {0}, tables = {0};
    for (size_t i = 0; i < count; i++) {
        LIST_ADD(a, &ids, files[i]->file.id);
        LIST_ADD(a, &tables, files[i]->table_id);
    }
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  arena_printf(a,
                               "SELECT data_file_id, column_id, column_size_bytes, value_count,"
                               " null_count, min_value, max_value, contains_nan"
                               " FROM ducklake_file_column_stats WHERE %s AND %s AND %s"
                               " ORDER BY data_file_id, column_id",
                               id_filter(a, "table_id", &tables),
                               id_filter(a, "data_file_id", &ids),
                               column_ids ? id_filter(a, "column_id", column_ids) : "1 = 1"),
                  SQL_NO_ARGS, err));
    for (size_t at = 0; rows_next(rows);) {
        while (files[at]->file.id != rows_int(rows, 0))
            at++;
        LIST_ADD(a, &files[at]->stats, read_stats_row(a, rows));
    }
    return OK;
}
