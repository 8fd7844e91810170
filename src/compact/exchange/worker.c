/* One task at a time, on all threads, so that a result is out before the next task is awaited. */
#include "compact/exchange/worker.h"

#include "base/file.h"
#include "base/stop.h"
#include "base/text.h"
#include "compact/exchange/task_line.h"
#include "sql/duckdb/extras.h"

#include <inttypes.h>

static status hash_output(const char **sha256, compaction *op, const stored_file *f, error *err) {
    int64_t bytes;
    for (size_t i = 0; i < op->written.count; i++)
        if (text_equal(op->written.items[i].path, f->path))
            return file_sha256(sha256, &bytes, &op->arena, op->written.items[i].local, err);
    return OK;
}

static status publish(task_result *r, error *err) {
    compaction *op = r->compaction;
    for (size_t i = 0; i < op->change.outputs.count; i++) {
        output_hashes hashes = {0};
        TRY(hash_output(&hashes.data, op, &op->change.outputs.items[i].data, err));
        TRY(hash_output(&hashes.deletes, op, &op->change.outputs.items[i].deletes, err));
        LIST_ADD(&op->arena, &r->hashes, hashes);
    }
    return store_publish(op->work_context->store, op->written.items, op->written.count, err);
}

static bool is_gone(store *s, const stored_file *f) {
    store_object found;
    error ignored;
    return store_stat(&found, s, f->path, &ignored) == NOT_FOUND;
}

/* NULL if all may be there. */
static const char *find_gone_input(const compaction *op) {
    for (size_t i = 0; i < op->task.inputs.count; i++) {
        const data_file *f = &op->task.inputs.items[i];
        if (is_gone(op->work_context->store, &f->file))
            return f->file.path;
        for (size_t k = 0; k < f->delete_files.count; k++)
            if (is_gone(op->work_context->store, &f->delete_files.items[k]))
                return f->delete_files.items[k].path;
    }
    return NULL;
}

/* On a machine that lacks the lake's mount, every input would seem gone. */
static status check_data_path(store *s, const char *data_path, error *err) {
    uint64_t identity;
    bool exists;
    TRY(store_identify(&identity, &exists, s, data_path, err));
    return exists ? OK
                  : fail(err, FAILED, "this machine has no %s; mount the lake's data path there",
                         data_path);
}

static status do_task(task_result *r, work_context *w, error *err) {
    compaction *op = r->compaction;
    op->work_context = w;
    TRY(check_data_path(w->store, r->label.data_path, err));
    if (column_needs_newer_duckdb(op->task.columns))
        sql_duckdb_prefer_newer();
    TRY(column_check(op->task.columns, true, err));
    w->observer->progress(w->observer, PROGRESS_BYTES, task_input_bytes(&op->task), 0);
    status result = compaction_work(op, err);
    if (result == OK && op->state == COMPACTION_IDLE && compaction_first_fault(op))
        result = fail(err, FAILED, "%s", compaction_first_fault(op)->reason);
    if (result == OK)
        compaction_tell_left_out(op, r->label.table_name, task_kind_name(op->task.kind),
                                 &(hash_set){.arena = &op->arena});
    const char *gone = result == OK || result == INTERRUPTED ? NULL : find_gone_input(op);
    if (!gone && (result != OK || op->state != COMPACTION_IDLE))
        return result == OK ? publish(r, err) : result;
    r->status = WORK_SKIPPED;
    r->message = gone ? arena_printf(&op->arena, "its input %s is gone", gone)
                      : "it is not worth doing, as it would save too few files or rows";
    return OK;
}

static status answer(task_result *r, arena *a, work_context *w, const line *from, line_sink results,
                     error *err) {
    json_t *document = NULL;
    const char *text = NULL;
    error failure;
    status outcome = task_line_read(r, &document, a, from, &failure);
    if (outcome == OK)
        outcome = do_task(r, w, &failure);
    if (outcome == OK)
        outcome = result_line_write(&text, a, r, document, &failure);
    if (outcome != OK) {
        r->status = WORK_FAILED;
        r->message = utf8_repair(a, failure.message);
        observer_tell(w->observer, NOTICE_PROBLEM, r->label.table_name,
                      "the task on line %" PRId64 " failed: %s", from->number, r->message);
        TRY(result_line_write(&text, a, r, NULL, err));
    }
    /* Even a delivery that fails may have reached a commit. */
    if (r->status == WORK_DONE)
        r->compaction->state = COMPACTION_IN_DOUBT;
    return results.deliver(results.context, text, err);
}

status work_on_lines(work_context *w, line_reader *tasks, line_sink results, error *err) {
    int64_t count = 0, failed = 0;
    for (;; count++) {
        line from;
        TRY(stop_check(err));
        TRY(lines_next(&from, tasks, err));
        if (!from.text)
            break;
        SCRATCH(a);
        task_result r;
        const status delivered = answer(&r, a, w, &from, results, err);
        failed += r.status == WORK_FAILED;
        compaction_clean_up(r.compaction);
        compaction_free(r.compaction);
        TRY(delivered);
    }
    return failed
               ? fail(err, FAILED, "%" PRId64 " of %" PRId64 " tasks failed; each can be retried",
                      failed, count)
               : OK;
}
