/* Reads row ids and snapshot ids, whether a file embeds them or the catalog implies them. */
#include "compact/work/input_file.h"

#include "base/buffer.h"
#include "parquet/join/integers.h"
#include "sql/duckdb/extras.h"

#include <inttypes.h>

bool input_file_embeds(const input_file *s, int64_t field_id) {
    return !s->mapping && parquet_find_field(&s->footer->root, field_id) >= 0;
}

status input_file_check(const input_file *s, const stored_file *file, error *err) {
    if (s->footer->rows != file->rows)
        return fail(err, CORRUPT, "%s has %" PRId64 " rows, but the catalog records %" PRId64,
                    s->path, s->footer->rows, file->rows);
    if (!file->key && file->footer_bytes > 0 && s->footer->footer_bytes != file->footer_bytes)
        return fail(err, CORRUPT,
                    "the footer of %s has %" PRId64 " bytes, but the catalog records %" PRId64,
                    s->path, s->footer->footer_bytes, file->footer_bytes);
    for (size_t i = 0; i < s->footer->root.child_count && !s->mapping; i++)
        if (s->footer->root.children[i].id == NONE)
            return fail(err, UNSUPPORTED, "%s has neither field ids nor a name mapping", s->path);
    if (s->first_row_id == NONE && !input_file_embeds(s, FIELD_ROW_ID))
        return fail(err, CORRUPT, "neither %s nor the catalog records its row ids", s->path);
    if (file->partial_max > file->begin && !input_file_embeds(s, FIELD_SNAPSHOT_ID))
        return fail(err, CORRUPT, "%s spans snapshots, but does not record them", s->path);
    return OK;
}

status input_file_fetch(input_file *out, arena *a, work_context *w, const data_file *f,
                        error *err) {
    store_file file = {.path = f->file.path, .bytes = f->file.bytes};
    TRY(store_fetch(w->store, a, &file, 1, err));
    parquet_footer *footer = NEW(a, parquet_footer);
    *out = (input_file){.path = file.path,
                        .local = file.local,
                        .key = f->file.key,
                        .footer = footer,
                        .mapping = f->mapping,
                        .first_row_id = f->row_id_start,
                        .snapshot = f->file.begin};
    TRY(parquet_read_checked(footer, a, file.local, out->key, err));
    return input_file_check(out, &f->file, err);
}

/* Naming columns by position also keeps a user's `file_index` from hiding DuckDB's. */
const char *input_files_from_sql(arena *a, const input_file *const *input_files, size_t count) {
    buffer from = {.arena = a};
    buffer_add(&from, "read_parquet([");
    for (size_t i = 0; i < count; i++)
        buffer_printf(&from, "%s%s", i ? ", " : "", sql_quote_text(a, input_files[i]->local));
    buffer_add(&from, "], hive_partitioning = false");
    if (input_files[0]->key)
        buffer_printf(&from, ", encryption_config = {footer_key_value: from_base64(%s)}",
                      sql_quote_text(a, input_files[0]->key));
    for (size_t i = 0; i < input_files[0]->footer->root.child_count; i++)
        buffer_printf(&from, "%sc%zu", i ? ", " : ") AS p(", i);
    buffer_add(&from, ")");
    return from.data;
}

const char *input_files_field_sql(arena *a, const input_file *const *input_files, size_t count,
                                  int64_t field_id) {
    if (input_file_embeds(input_files[0], field_id))
        return arena_printf(a, "c%d::BIGINT",
                            parquet_find_field(&input_files[0]->footer->root, field_id));
    const bool row_id = field_id == FIELD_ROW_ID;
    buffer values = {.arena = a};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&values, "%s%" PRId64, i ? ", " : "",
                      row_id ? input_files[i]->first_row_id : input_files[i]->snapshot);
    return arena_printf(a,
                        count > 1 ? "([%s]::BIGINT[])[file_index::BIGINT + 1]%s" : "(%s)::BIGINT%s",
                        values.data, row_id ? " + file_row_number" : "");
}

static void keep_wanted(void *context, const int64_t *files, const int64_t *values, size_t count,
                        bool *keep) {
    (void)files;
    for (size_t i = 0; i < count; i++)
        keep[i] = int64_list_has(context, values[i]);
}

typedef struct row_search {
    identity_list *found;
    arena *arena;
    const input_file *input_file;
    row_match match;
    const int64_list *wanted;
    size_t next; /* the first of them that is not below the last row's key */
} row_search;

/* Keys mostly rise, so the place of the one before seldom has to be searched for again. */
static bool is_wanted(row_search *search, int64_t key) {
    const int64_list *wanted = search->wanted;
    if ((search->next > 0 && wanted->items[search->next - 1] >= key) ||
        (search->next < wanted->count && wanted->items[search->next] < key))
        search->next = LIST_LOWER_BOUND(wanted, &key, compare_int64);
    return search->next < wanted->count && wanted->items[search->next] == key;
}

static void search_group(void *context, const integer_group *group) {
    row_search *search = context;
    const input_file *s = search->input_file;
    const int64_t *ids = group->columns[0], *snapshots = group->columns[1];
    for (size_t i = 0; i < group->rows; i++) {
        const int64_t position = group->position + (int64_t)i;
        const row_identity row = {position, ids ? ids[i] : s->first_row_id + position,
                                  snapshots ? snapshots[i] : s->snapshot};
        if (is_wanted(search, search->match == BY_ROW_ID ? row.row_id : position))
            LIST_ADD(search->arena, search->found, row);
    }
}

static status decode(row_search search, error *err) {
    const input_file *s = search.input_file;
    const int fields[] = {parquet_find_field(&s->footer->root, FIELD_ROW_ID),
                          parquet_find_field(&s->footer->root, FIELD_SNAPSHOT_ID)};
    return parquet_read_integers(s->local, fields, search_group, &search, err);
}

static status query(identity_list *out, arena *a, work_context *w, const input_file *s,
                    row_match match, const int64_list *wanted, error *err) {
    SCRATCH(work);
    out->count = 0;
    sql *db;
    TRY(work_engine(&db, work, w, false, err));
    TRY(sql_duckdb_set_filter(db, keep_wanted, (void *)wanted, err));
    const char *row_id = input_files_field_sql(work, &s, 1, FIELD_ROW_ID);
    sql_rows *rows;
    TRY(sql_query(&rows, work, db,
                  arena_printf(work,
                               "SELECT file_row_number, %s, %s FROM %s WHERE dredge_keep(0, %s)",
                               row_id, input_files_field_sql(work, &s, 1, FIELD_SNAPSHOT_ID),
                               input_files_from_sql(work, &s, 1),
                               match == BY_ROW_ID ? row_id : "file_row_number"),
                  SQL_NO_ARGS, err));
    while (rows_next(rows))
        LIST_ADD(a, out, (row_identity){rows_int(rows, 0), rows_int(rows, 1), rows_int(rows, 2)});
    return OK;
}

status input_file_find_rows(identity_list *out, arena *a, work_context *w, const input_file *s,
                            row_match match, const int64_list *wanted, error *err) {
    *out = (identity_list){0};
    if (!input_file_embeds(s, FIELD_ROW_ID)) {
        const int64_t low = match == BY_ROW_ID ? s->first_row_id : 0;
        for (size_t i = LIST_LOWER_BOUND(wanted, &low, compare_int64);
             i < wanted->count && wanted->items[i] - low < s->footer->rows; i++) {
            const int64_t position = wanted->items[i] - low;
            LIST_ADD(a, out, (row_identity){position, s->first_row_id + position, s->snapshot});
        }
        if (!out->count || !input_file_embeds(s, FIELD_SNAPSHOT_ID))
            return OK;
        out->count = 0;
    }
    if (!wanted->count)
        return OK;
    status result = s->key ? UNSUPPORTED : decode((row_search){out, a, s, match, wanted, 0}, err);
    if (result == UNSUPPORTED)
        result = query(out, a, w, s, match, wanted, err);
    return result == OK ? OK : fail_within(err, "cannot read %s", s->path);
}

status input_file_find_later(int64_list *out, arena *work, work_context *w, const input_file *s,
                             int64_t snapshot, error *err) {
    *out = (int64_list){0};
    sql *db;
    TRY(work_engine(&db, work, w, false, err));
    const char *later =
        arena_printf(work, "SELECT file_row_number FROM %s WHERE %s > %" PRId64,
                     input_files_from_sql(work, &s, 1),
                     input_files_field_sql(work, &s, 1, FIELD_SNAPSHOT_ID), snapshot);
    sql_rows *rows;
    if (sql_query(&rows, work, db, later, SQL_NO_ARGS, err) != OK)
        return fail_within(err, "cannot read %s", s->path);
    while (rows_next(rows))
        LIST_ADD(work, out, rows_int(rows, 0));
    return OK;
}
