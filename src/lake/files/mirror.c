/* The set arithmetic of a copy, on top of a relocation. */
#include "lake/files/mirror.h"

#include "lake/catalog/id_filter.h"
#include "lake/state/released.h"

status mirror_begin(mirror *out, arena *a, lake *l, error *err) {
    TRY(relocation_begin(&out->relocation, a, l, err));
    TRY(sql_exec(l->db, "CREATE TABLE mirror_listed (path VARCHAR, bytes BIGINT)", SQL_NO_ARGS,
                 err));
    TRY(sql_exec(l->db, "CREATE TABLE mirror_owned (path VARCHAR)", SQL_NO_ARGS, err));
    out->listed = sql_bulk_open(a, l->db, "mirror_listed", "path, bytes");
    out->owned = sql_bulk_open(a, l->db, "mirror_owned", "path");
    return OK;
}

status mirror_add_source(mirror *m, const char *full_path, int64_t bytes, error *err) {
    return sql_bulk_add(m->listed, SQL_ARGS(sql_text(full_path), sql_int(bytes)), err);
}

status mirror_add_found(mirror *m, const char *path, int64_t bytes, error *err) {
    return relocation_found(&m->relocation, path, bytes, err);
}

status mirror_add_owned(mirror *m, const char *path, error *err) {
    return sql_bulk_add(m->owned, SQL_ARGS(sql_text(path)), err);
}

status mirror_apply(mirror *m, const char *source_data_path, error *err) {
    lake *l = m->relocation.lake;
    TRY(sql_bulk_finish(m->listed, err));
    TRY(sql_bulk_finish(m->owned, err));
    TRY(relocation_apply(&m->relocation, source_data_path, true, err));
    SCRATCH(a);
    int64_list released;
    TRY(lake_list_released(&released, a, l, RELEASE_CLAIMED, err));
    if (released.count)
        TRY(sql_exec(l->db,
                     arena_printf(a, "DELETE FROM relocation_files WHERE %s",
                                  id_filter(a, "file_id", &released)),
                     SQL_NO_ARGS, err));
    return sql_exec(l->db,
                    "DELETE FROM ducklake_files_scheduled_for_deletion"
                    " WHERE path NOT IN (FROM mirror_owned)"
                    " OR path NOT IN (SELECT path FROM relocation_found)"
                    " OR CAST(? AS VARCHAR) || path NOT IN (SELECT path FROM mirror_listed)",
                    SQL_ARGS(sql_text(source_data_path)), err);
}

static status query(sql_rows **out, arena *a, mirror *m, const char *text, error *err) {
    return sql_query(out, a, m->relocation.lake->db, text, SQL_NO_ARGS, err);
}

status mirror_needed(sql_rows **out, arena *a, mirror *m, error *err) {
    return query(out, a, m,
                 "SELECT old, target, file_id, n.bytes, l.bytes, f.bytes,"
                 " target IN (FROM mirror_owned) FROM relocation_files n"
                 " LEFT JOIN mirror_listed l ON l.path = old"
                 " LEFT JOIN relocation_found f ON f.path = target"
                 " WHERE file_id IN (SELECT max(file_id) FROM relocation_files GROUP BY target)"
                 " AND target IS NOT NULL",
                 err);
}

bool mirror_next_needed(mirror_file *out, sql_rows *rows) {
    if (!rows_next(rows))
        return false;
    *out = (mirror_file){.source = rows_text(rows, 0),
                         .path = rows_text(rows, 1),
                         .id = rows_int(rows, 2),
                         .bytes = rows_int(rows, 3),
                         .listed_bytes = rows_int(rows, 4),
                         .found_bytes = rows_int(rows, 5),
                         .owned = rows_bool(rows, 6)};
    return true;
}

status mirror_surplus(sql_rows **out, arena *a, mirror *m, error *err) {
    return query(out, a, m,
                 "SELECT f.path, f.bytes FROM relocation_found f"
                 " SEMI JOIN mirror_owned o ON o.path = f.path"
                 " ANTI JOIN relocation_files n ON n.target = f.path"
                 " ANTI JOIN ducklake_files_scheduled_for_deletion q ON q.path = f.path",
                 err);
}

status mirror_strangers(sql_rows **out, arena *a, mirror *m, error *err) {
    return query(out, a, m, "SELECT path FROM relocation_found ANTI JOIN mirror_owned USING (path)",
                 err);
}

status mirror_claims(sql_rows **out, arena *a, mirror *m, error *err) {
    return query(out, a, m,
                 "SELECT target FROM relocation_files WHERE target IS NOT NULL UNION ALL"
                 " SELECT path FROM relocation_found f SEMI JOIN mirror_owned USING (path)"
                 " ANTI JOIN relocation_files n ON n.target = f.path",
                 err);
}
