/* Delete files, as Parquet or as deletion vectors. */
#include "compact/work/delete_file.h"

#include "base/text.h"
#include "compact/work/copy.h"
#include "compact/work/input_file.h"
#include "parquet/join/integers.h"
#include "parquet/join/table.h"
#include "parquet/thrift.h"

#include <inttypes.h>
#include <string.h>

const deletion *deletion_of(const deletion_list *by_position, int64_t position) {
    const size_t at = LIST_LOWER_BOUND(by_position, &position, compare_int64);
    return at < by_position->count && by_position->items[at].position == position
               ? &by_position->items[at]
               : NULL;
}

void forget_later_deletions(deletion_list *deletions, int64_t snapshot) {
    size_t kept = 0;
    for (size_t i = 0; i < deletions->count; i++)
        if (deletions->items[i].snapshot <= snapshot)
            deletions->items[kept++] = deletions->items[i];
    deletions->count = kept;
}

typedef struct delete_reader {
    deletion_list *deletions;
    arena *arena;
} delete_reader;

static void add_deletions(void *context, const integer_group *group) {
    const delete_reader *reader = context;
    const int64_t *positions = group->columns[0], *snapshots = group->columns[1];
    for (size_t i = 0; i < group->rows; i++)
        LIST_ADD(reader->arena, reader->deletions,
                 (deletion){positions[i], snapshots ? snapshots[i] : NONE});
}

/* Like DuckLake, this knows the columns by their place, and a third one by its name. */
static status read_parquet_deletes(deletion_list *out, arena *a, arena *work, work_context *w,
                                   const stored_file *file, const char *local, error *err) {
    parquet_footer footer;
    TRY(parquet_read_footer(&footer, work, local, file->key, err));
    if (footer.root.child_count < 2)
        return fail(err, CORRUPT, "it is no delete file");
    const bool dated = footer.root.child_count > 2 &&
                       text_equal(footer.root.children[2].name, snapshot_column.name);
    if (footer.rows != file->rows)
        return fail(err, CORRUPT, "it deletes %" PRId64 " rows, but the catalog records %" PRId64,
                    footer.rows, file->rows);
    const size_t before = out->count;
    const status decoded =
        file->key ? UNSUPPORTED
                  : parquet_read_integers(local, (int[]){1, dated ? 2 : -1}, add_deletions,
                                          &(delete_reader){out, a}, err);
    if (decoded != UNSUPPORTED)
        return decoded;
    out->count = before;
    const input_file *s = &(input_file){.local = local, .key = file->key, .footer = &footer};
    sql *db;
    TRY(work_engine(&db, work, w, false, err));
    sql_rows *rows;
    TRY(sql_query(&rows, work, db,
                  arena_printf(work, "SELECT c1, %s FROM %s", dated ? "c2" : "NULL::BIGINT",
                               input_files_from_sql(work, &s, 1)),
                  SQL_NO_ARGS, err));
    while (rows_next(rows))
        LIST_ADD(a, out, (deletion){rows_int(rows, 0), rows_int(rows, 1)});
    return OK;
}

static status read_delete_file(deletion_list *out, arena *a, work_context *w, const data_file *f,
                               const stored_file *file, const char *local, error *err) {
    const size_t first = out->count;
    SCRATCH(work);
    const status result = file->is_vector ? vector_read(out, a, local, f->file.rows, err)
                                          : read_parquet_deletes(out, a, work, w, file, local, err);
    if (result != OK)
        return fail_within(err, "cannot read %s", file->path);
    if ((int64_t)(out->count - first) != file->rows)
        return fail(err, CORRUPT, "%s deletes %zu rows, but the catalog records %" PRId64,
                    file->path, out->count - first, file->rows);
    for (size_t i = first; i < out->count; i++)
        out->items[i].snapshot = MAX(out->items[i].snapshot, file->begin);
    return OK;
}

static int compare_deletions(const void *left, const void *right) {
    const deletion *x = left, *y = right;
    return x->position != y->position ? COMPARE(x->position, y->position)
                                      : COMPARE(x->snapshot, y->snapshot);
}

/* Delete files that follow one another must each hold all of the one before. A row that came back
 * has a history that one delete file cannot tell. */
static status read_delete_files(deletion_list *out, arena *a, work_context *w, const data_file *f,
                                const store_file *fetched, error *err) {
    const size_t count = f->delete_files.count;
    const stored_file *files = f->delete_files.items;
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && (files[i].end == NONE || files[i].end > files[i + 1].begin))
            return fail(err, CORRUPT, "%s has two delete files at once", f->file.path);
        TRY(work_check_input(w, files[i].id, &fetched[i], err));
        TRY(read_delete_file(out, a, w, f, &files[i], fetched[i].local, err));
    }
    if (count > 1) {
        LIST_SORT(out, compare_deletions);
        size_t kept = 0;
        for (size_t i = 0; i < out->count; i++)
            if (!kept || out->items[i].position != out->items[kept - 1].position)
                out->items[kept++] = out->items[i];
        out->count = kept;
    }
    const stored_file *newest = &files[count - 1];
    if ((int64_t)out->count != newest->rows || (newest->end != NONE && newest->end != f->file.end))
        return fail(err, UNSUPPORTED, "rows of %s were deleted and then brought back",
                    f->file.path);
    return OK;
}

static status fetch_and_read(deletion_list *out, arena *a, arena *work, work_context *w,
                             const data_file *f, error *err) {
    store_file *files = NEW_ARRAY(work, store_file, f->delete_files.count);
    for (size_t i = 0; i < f->delete_files.count; i++)
        files[i] = (store_file){.path = f->delete_files.items[i].path,
                                .bytes = f->delete_files.items[i].bytes};
    TRY(store_fetch(w->store, work, files, f->delete_files.count, err));
    return read_delete_files(out, a, w, f, files, err);
}

static void delete_the_rest(deletion_list *out, arena *a, const stored_file *ended) {
    deletion_list all = {0};
    for (int64_t position = 0; position < ended->rows; position++) {
        const deletion *d = deletion_of(out, position);
        LIST_ADD(a, &all, (deletion){position, d ? MIN(d->snapshot, ended->end) : ended->end});
    }
    *out = all;
}

status read_deletions(deletion_list *out, arena *a, work_context *w, const data_file *f,
                      const store_file *fetched, error *err) {
    *out = (deletion_list){0};
    if (f->delete_files.count) {
        SCRATCH(work);
        TRY(fetched ? read_delete_files(out, a, w, f, fetched, err)
                    : fetch_and_read(out, a, work, w, f, err));
    }
    for (size_t i = 0; i < f->inlined_deletes.count; i++)
        LIST_ADD(a, out, f->inlined_deletes.items[i]);
    if (f->inlined_deletes.count)
        LIST_SORT(out, compare_deletions);
    for (size_t i = 0; i < out->count; i++) {
        const int64_t position = out->items[i].position;
        if (position < 0 || position >= f->file.rows ||
            (i && position <= out->items[i - 1].position))
            return fail(err, CORRUPT,
                        "the delete of row %" PRId64 " of %s is repeated or out of range", position,
                        f->file.path);
    }
    if (f->file.end != NONE)
        delete_the_rest(out, a, &f->file);
    return OK;
}

stored_file plan_delete_file(arena *a, const task *t, const stored_file *data,
                             const deletion_list *deletions) {
    stored_file file = {.rows = (int64_t)deletions->count, .begin = INT64_MAX, .end = NONE};
    for (size_t i = 0; i < deletions->count; i++) {
        file.begin = MIN(file.begin, deletions->items[i].snapshot);
        file.partial_max = MAX(file.partial_max, deletions->items[i].snapshot);
    }
    /* A vector cannot be encrypted, and cannot say which snapshot deleted which row. The change
     * feed needs that if the data file says which inserted it. */
    file.is_vector = t->options.deletion_vectors && !t->options.encrypted &&
                     file.begin == file.partial_max && data->partial_max == NONE;
    if (file.is_vector)
        file.partial_max = NONE;
    file.path = new_file_path(a, t->table_folder, t->mark,
                              file.is_vector ? "-delete.puffin" : "-delete.parquet");
    file.key = new_file_key(a, &t->options);
    file.bytes = 1000 + 4 * file.rows; /* an estimate, until it is written */
    return file;
}

/* Holds the path in memory once for each row. */
static status write_one_group(stored_file *file, const char *local, const char *data_path,
                              const deletion_list *deletions, error *err) {
    SCRATCH(a);
    table_column columns[] = {
        {"file_path", FIELD_DELETE_PATH, "varchar", column_values_in(a)},
        {"pos", FIELD_DELETE_POSITION, "int64", column_values_in(a)},
        {snapshot_column.name, FIELD_SNAPSHOT_ID, "int64", column_values_in(a)}};
    const size_t path_bytes = strlen(data_path);
    for (size_t i = 0; i < deletions->count; i++) {
        const deletion d = deletions->items[i];
        buffer_add_little(&columns[0].values.plain, path_bytes, sizeof(uint32_t));
        buffer_append(&columns[0].values.plain, data_path, path_bytes);
        buffer_add_little(&columns[1].values.plain, (uint64_t)d.position, sizeof(int64_t));
        buffer_add_little(&columns[2].values.plain, (uint64_t)d.snapshot, sizeof(int64_t));
        for (size_t k = 0; k < COUNT_OF(columns); k++)
            buffer_add_byte(&columns[k].values.definitions, 1);
    }
    written_file written;
    TRY(parquet_write_table(&written, a, local, columns, COUNT_OF(columns), &(encoding_options){0},
                            err));
    file->bytes = written.bytes;
    file->footer_bytes = written.footer_bytes;
    return OK;
}

static status write_by_query(stored_file *file, work_context *w, const char *local,
                             const char *data_path, const deletion_list *deletions, error *err) {
    SCRATCH(a);
    sql *db;
    TRY(work_engine(&db, a, w, file->key != NULL, err));
    TRY(sql_exec(db, "CREATE OR REPLACE TABLE dredge_deletes (pos BIGINT, snapshot BIGINT)",
                 SQL_NO_ARGS, err));
    sql_bulk *bulk = sql_bulk_open(a, db, "dredge_deletes", "pos, snapshot");
    for (size_t i = 0; i < deletions->count; i++) {
        const deletion d = deletions->items[i];
        TRY(sql_bulk_add(bulk, SQL_ARGS(sql_int(d.position), sql_int(d.snapshot)), err));
    }
    TRY(sql_bulk_finish(bulk, err));
    column parts[] = {{.id = FIELD_DELETE_PATH, .name = "file_path", .type = "varchar"},
                      {.id = FIELD_DELETE_POSITION, .name = "pos", .type = "int64"},
                      snapshot_column};
    const copy_request request = {
        .query = arena_printf(a, "SELECT %s AS file_path, pos, snapshot AS %s FROM dredge_deletes",
                              sql_quote_text(a, data_path), snapshot_column.name),
        .columns = &(column){.id = NONE, .type = "struct", .children = parts, .child_count = 3},
        .options = &(write_options){0},
        .group_rows = DEFAULT_GROUP_ROWS,
        .local = local,
        .key = file->key,
    };
    TRY(copy_to_parquet(file, NULL, a, db, &request, err));
    return sql_exec(db, "DROP TABLE dredge_deletes", SQL_NO_ARGS, err);
}

status write_delete_file(stored_file *file, work_context *w, const char *local,
                         const char *data_path, const deletion_list *deletions, error *err) {
    if (file->is_vector)
        return vector_write(&file->bytes, local, deletions, err);
    return file->key || deletions->count > DEFAULT_GROUP_ROWS
               ? write_by_query(file, w, local, data_path, deletions, err)
               : write_one_group(file, local, data_path, deletions, err);
}
