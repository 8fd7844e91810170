/* The record of a repair: the rows as they were, on disk before any of them changes. */
#include "inspect/repair.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    FORMAT_VERSION = 1
};

static json_t *describe_row(const sql_rows *rows) {
    json_t *row = json_object();
    for (int i = 0; i < rows_columns(rows); i++) {
        if (text_equal(rows_column_name(rows, i), "encryption_key"))
            continue;
        const sql_value value = rows_value(rows, i);
        json_t *member = value.kind == SQL_INT    ? json_integer(value.number)
                         : value.kind == SQL_BOOL ? json_boolean(value.number)
                                                  : json_text(rows_text(rows, i));
        json_object_set_new(row, rows_column_name(rows, i), member);
    }
    return row;
}

static status write_edit(json_stream *json, lake *l, const catalog_edit *edit, error *err) {
    json_stream_open(json, NULL, '{');
    json_stream_put_members(json,
                            json_pack("{ssssss}", "code", edit->code, "table", edit->rows.table,
                                      "action", edit->assignments ? "update" : "delete"));
    json_stream_open(json, "rows", '[');
    arena a = {0};
    sql_rows *rows;
    const status result = lake_read_edited(&rows, &a, l, edit, err);
    while (result == OK && rows_next(rows))
        json_stream_put(json, NULL, describe_row(rows));
    arena_free(&a);
    json_stream_close(json, ']');
    json_stream_close(json, '}');
    return result;
}

static status write_record(FILE *file, const repair_plan *p, const char *path, error *err) {
    json_stream json = {.file = file};
    json_stream_open(&json, NULL, '{');
    json_stream_put_members(&json, json_pack("{sisoss}", "format_version", FORMAT_VERSION, "lake",
                                             json_text(p->lake->label), "saved_at",
                                             time_format_iso(p->arena, clock_now_us())));
    json_stream_open(&json, "edits", '[');
    for (size_t i = 0; i < p->edits.count; i++)
        TRY(write_edit(&json, p->lake, &p->edits.items[i], err));
    json_stream_close(&json, ']');
    json_stream_close(&json, '}');
    if (fflush(file) != 0 || ferror(file) || fsync(fileno(file)) != 0)
        return fail_errno(err, "nothing was repaired, as %s cannot be written", path);
    return OK;
}

static status sync_folder(const char *folder, error *err) {
    const int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const status result = fd >= 0 && (fsync(fd) == 0 || errno == EINVAL)
                              ? OK
                              : fail_errno(err, "cannot sync the folder %s", folder);
    if (fd >= 0)
        close(fd);
    return result;
}

status repair_save(const repair *r, const char *path, error *err) {
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(err,
                          "nothing was repaired; name a new file with --save-to, as %s cannot "
                          "be created",
                          path);
    FILE *file = fdopen(fd, "w");
    const status result =
        file ? write_record(file, &r->plan, path, err) : fail_errno(err, "cannot write %s", path);
    if (file)
        fclose(file);
    else
        close(fd);
    if (result != OK) {
        unlink(path);
        return result;
    }
    const char *folder = path_folder(r->plan.arena, path);
    return sync_folder(*folder ? folder : ".", err);
}
