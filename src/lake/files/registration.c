/* Adds the rows of new files. Every INSERT names its columns, so that those which format 1.1 added
 * stay NULL, which is always valid. */
#include "lake/files/registration.h"

#include "base/json.h"
#include "base/text.h"

#include <string.h>

struct registration {
    int64_t next_file_id;
    sql_bulk *data_files, *delete_files, *stats, *variant_stats, *partition_values;
};

new_file new_file_copy(arena *a, const new_file *f) {
    new_file copy = {.data = stored_file_copy(a, f->data),
                     .row_id_start = f->row_id_start,
                     .deletes = stored_file_copy(a, f->deletes)};
    for (size_t i = 0; i < f->stats.count; i++) {
        column_stats s = f->stats.items[i];
        s.min = arena_strdup(a, s.min);
        s.max = arena_strdup(a, s.max);
        s.extra = arena_strdup(a, s.extra);
        LIST_ADD(a, &copy.stats, s);
    }
    return copy;
}

registration *lake_start_registration(lake *l, arena *a, int64_t first_file_id) {
    registration *r = NEW(a, registration);
    r->next_file_id = first_file_id;
    r->data_files = sql_bulk_open(
        a, l->db, "ducklake_data_file",
        "data_file_id, table_id, begin_snapshot, path, path_is_relative, file_format, record_count,"
        " file_size_bytes, footer_size, row_id_start, partition_id, encryption_key, partial_max,"
        " end_snapshot");
    r->delete_files = sql_bulk_open(
        a, l->db, "ducklake_delete_file",
        "delete_file_id, table_id, begin_snapshot, data_file_id, path, path_is_relative, format,"
        " delete_count, file_size_bytes, footer_size, encryption_key, partial_max, end_snapshot");
    r->stats = sql_bulk_open(a, l->db, "ducklake_file_column_stats",
                             "data_file_id, table_id, column_id, column_size_bytes, value_count,"
                             " null_count, min_value, max_value, contains_nan, extra_stats");
    r->variant_stats =
        sql_bulk_open(a, l->db, "ducklake_file_variant_stats",
                      "data_file_id, table_id, column_id, variant_path, shredded_type,"
                      " column_size_bytes, value_count, null_count, min_value, max_value,"
                      " contains_nan");
    r->partition_values =
        sql_bulk_open(a, l->db, "ducklake_file_partition_value",
                      "data_file_id, table_id, partition_key_index, partition_value");
    return r;
}

static status relative_path(sql_value *out, const lake_table *table, const stored_file *f,
                            error *err) {
    if (!table->folder || !text_starts_with(f->path, table->folder))
        return fail(err, FAILED, "%s does not lie in the folder of %s", f->path, table->name);
    *out = sql_text(f->path + strlen(table->folder));
    return OK;
}

static sql_value text_member(const json_t *object, const char *key) {
    return sql_text(json_string_value(json_object_get(object, key)));
}

static int64_t number_member(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

/* The extra statistics of a VARIANT list its shredded fields, each of which also gets a row. */
static status register_variant_fields(registration *r, sql_value file_id, sql_value table_id,
                                      const column_stats *s, error *err) {
    json_t *fields = s->extra ? json_loads(s->extra, 0, NULL) : NULL;
    status result = OK;
    for (size_t i = 0; i < json_array_size(fields) && result == OK; i++) {
        const json_t *f = json_array_get(fields, i), *nan = json_object_get(f, "contains_nan");
        const int64_t count = number_member(f, "num_values"),
                      nulls = number_member(f, "null_count");
        result = sql_bulk_add(
            r->variant_stats,
            SQL_ARGS(file_id, table_id, sql_int(s->column_id), text_member(f, "field_name"),
                     text_member(f, "shredded_type"),
                     sql_int(number_member(f, "column_size_bytes")),
                     nulls >= 0 && count >= nulls ? sql_int(count - nulls) : sql_null(),
                     sql_int(nulls), text_member(f, "min"), text_member(f, "max"),
                     nan ? sql_bool(json_is_true(nan)) : sql_null()),
            err);
    }
    json_decref(fields);
    return result;
}

status register_data_file(registration *r, const lake_table *table, const partition *p, new_file *f,
                          error *err) {
    stored_file *data = &f->data;
    sql_value path;
    TRY(relative_path(&path, table, data, err));
    data->id = r->next_file_id++;
    const sql_value id = sql_int(data->id), table_id = sql_int(table->id);
    TRY(sql_bulk_add(r->data_files,
                     SQL_ARGS(id, table_id, sql_int(data->begin), path, sql_bool(true),
                              sql_text("parquet"), sql_int(data->rows), sql_int(data->bytes),
                              sql_int(data->footer_bytes), sql_optional(f->row_id_start),
                              sql_optional(p->spec_id), sql_text(data->key),
                              sql_optional(data->partial_max), sql_optional(data->end)),
                     err));
    for (size_t i = 0; i < f->stats.count; i++) {
        const column_stats *s = &f->stats.items[i];
        const sql_value nan = s->contains_nan == NONE ? sql_null() : sql_bool(s->contains_nan);
        TRY(sql_bulk_add(r->stats,
                         SQL_ARGS(id, table_id, sql_int(s->column_id), sql_optional(s->bytes),
                                  sql_optional(s->values), sql_optional(s->nulls), sql_text(s->min),
                                  sql_text(s->max), nan, sql_text(s->extra)),
                         err));
        TRY(register_variant_fields(r, id, table_id, s, err));
    }
    for (size_t i = 0; i < p->values.count; i++)
        TRY(sql_bulk_add(r->partition_values,
                         SQL_ARGS(id, table_id, sql_int((int64_t)i), sql_text(p->values.items[i])),
                         err));
    return OK;
}

status register_delete_file(registration *r, const lake_table *table, new_file *f, error *err) {
    stored_file *deletes = &f->deletes;
    sql_value path;
    TRY(relative_path(&path, table, deletes, err));
    deletes->id = r->next_file_id++;
    return sql_bulk_add(r->delete_files,
                        SQL_ARGS(sql_int(deletes->id), sql_int(table->id), sql_int(deletes->begin),
                                 sql_int(f->data.id), path, sql_bool(true),
                                 sql_text(deletes->is_vector ? "puffin" : "parquet"),
                                 sql_int(deletes->rows), sql_int(deletes->bytes),
                                 sql_int(deletes->footer_bytes), sql_text(deletes->key),
                                 sql_optional(deletes->partial_max), sql_optional(deletes->end)),
                        err);
}

status registration_finish(registration *r, error *err) {
    TRY(sql_bulk_finish(r->data_files, err));
    TRY(sql_bulk_finish(r->delete_files, err));
    TRY(sql_bulk_finish(r->stats, err));
    TRY(sql_bulk_finish(r->variant_stats, err));
    return sql_bulk_finish(r->partition_values, err);
}
