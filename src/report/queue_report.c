/* Streams the files from their spools. Programs read the JSON, so no field is renamed or removed.
 */
#include "report/queue_report.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/units.h"
#include "report/hold.h"
#include "report/progress.h"

static const char *backup_of(const queue_report *q, const reviewed_file *file) {
    return file->inside ? backup_lookup_result(&q->backups, file->inside) : NULL;
}

static const char *time_of(arena *a, const reviewed_file *file) {
    return file->since_us == INT64_MAX ? NULL : time_format_iso(a, file->since_us);
}

static void add_remark(buffer *remarks, bool applies, const char *text) {
    if (!applies)
        return;
    buffer_separate(remarks, ", ");
    buffer_add(remarks, text);
}

static void print_file(console *c, const queue_report *q, const reviewed_file *file) {
    SCRATCH(a);
    buffer remarks = {.arena = a};
    add_remark(&remarks, file->released, "released");
    add_remark(&remarks, file->in_use, "in use");
    add_remark(&remarks, file->gone, "already gone");
    add_remark(&remarks, q->repository, backup_of(q, file) ? "backed up" : "not backed up");
    const char *time = time_of(a, file);
    const bool sized = file->bytes != NONE && !file->gone;
    console_result(c, STYLE_PLAIN, "",
                   arena_printf(a, "  %-20s %10s  %s", time ? time : "-",
                                sized ? format_size(a, file->bytes) : "-",
                                file->inside ? file->inside : file->path),
                   remarks.bytes ? arena_printf(a, "  (%s)", remarks.data) : "");
}

static void print_list(console *c, arena *a, const queue_report *q, spool *files,
                       const char *heading, const char *noun) {
    if (spool_count(files) > 0)
        console_result(c, STYLE_STRONG, heading, arena_printf(a, ", in %s", q->data_path), "");
    int64_t bytes = 0, in_use = 0, backed_up = 0;
    for (reviewed_file file; review_next(&file, files);) {
        print_file(c, q, &file);
        bytes += MAX(file.bytes, 0);
        in_use += file.in_use;
        backed_up += backup_of(q, &file) != NULL;
    }
    buffer text = {.arena = a};
    if (bytes)
        buffer_printf(&text, " (%s)", format_size(a, bytes));
    if (in_use)
        buffer_printf(&text, "; %s still in use, which dredge keeps", format_count(a, in_use));
    if (q->repository && spool_count(files) > 0)
        buffer_printf(&text, "; %s backed up", format_count(a, backed_up));
    buffer_add(&text, ".");
    console_result(c, STYLE_STRONG, format_noun(a, spool_count(files), noun), text.data, "");
}

void queue_print(console *c, const queue_report *q) {
    SCRATCH(a);
    if (q->files)
        print_list(c, a, q, q->files, "Queued for deletion", "queued file");
    if (q->orphans)
        print_list(c, a, q, q->orphans, "Orphans", "orphan");
    if (q->hold.reason)
        console_result(c, STYLE_WARNING, arena_printf(a, "%s.", lake_describe_hold(a, &q->hold)),
                       "", "");
}

static json_t *describe_file(const queue_report *q, const reviewed_file *file, bool queued) {
    arena a = {0};
    json_t *object =
        json_pack("{sososo}", "path", json_text(file->path), "bytes", json_count(file->bytes),
                  queued ? "queued_at" : "modified_at", json_text(time_of(&a, file)));
    arena_free(&a);
    if (queued) {
        json_object_set_new(object, "in_use", json_boolean(file->in_use));
        json_object_set_new(object, "released", json_boolean(file->released));
        json_object_set_new(object, "gone", json_boolean(file->gone));
    }
    const char *backup = backup_of(q, file);
    json_object_set_new(object, "backed_up", q->repository ? json_boolean(backup) : json_null());
    json_object_set_new(object, "backup", json_text(backup));
    return object;
}

static void write_list(json_stream *json, const char *key, const queue_report *q, spool *files) {
    if (!files) {
        json_stream_put(json, key, json_null());
        return;
    }
    json_stream_open(json, key, '[');
    for (reviewed_file file; review_next(&file, files);)
        json_stream_put(json, NULL, describe_file(q, &file, files == q->files));
    json_stream_close(json, ']');
}

void queue_write_document(console *c, const queue_report *q, const error *failure) {
    json_stream json = console_begin_document(c, failure);
    json_stream_put(&json, "lake", json_text(q->lake_label));
    json_stream_put(&json, "hold", hold_json(&q->hold));
    json_stream_put(&json, "repo", json_text(q->repository));
    json_stream_put(&json, "put_back", json_integer(q->put_back));
    write_list(&json, "files", q, failure ? NULL : q->files);
    write_list(&json, "orphans", q, failure ? NULL : q->orphans);
    json_stream_close(&json, '}');
}
