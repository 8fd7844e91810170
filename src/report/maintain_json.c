/* A maintenance run as JSON. Programs read this, so a field is never renamed or removed. */
#include "report/maintain_record.h"

#include "report/hold.h"

static void set(json_t *object, const char *key, int64_t number) {
    json_object_set_new(object, key, json_integer(number));
}

/* Adds the counts that this step has to `object`, and returns it. */
static json_t *with_counts(json_t *object, maintain_step step, const step_totals *t) {
    if (step == STEP_FLUSH || step == STEP_MERGE || step == STEP_REWRITE) {
        set(object, "files_in", t->files_in);
        set(object, "files_out", t->files_out);
        set(object, "bytes_in", t->bytes_in);
        set(object, "bytes_out", t->bytes_out);
        set(object, "rows_dropped", t->rows_dropped);
    } else {
        set(object, "files", t->files);
        set(object, "bytes", t->bytes);
    }
    if (step == STEP_FLUSH) {
        set(object, "rows_flushed", t->rows_flushed);
        set(object, "deletes_flushed", t->deletes_flushed);
    }
    if (step == STEP_EXPIRE)
        set(object, "snapshots", t->snapshots);
    if (step == STEP_CLEANUP || step == STEP_ORPHANS)
        set(object, "waiting", t->waiting);
    if (step == STEP_ORPHANS)
        set(object, "swept", t->swept_files);
    return object;
}

static json_t *describe_totals(const lake_totals *t) {
    if (!totals_are_known(t))
        return json_null();
    json_t *object = json_object();
    set(object, "snapshots", t->snapshots);
    set(object, "live_files", t->live_files);
    set(object, "live_bytes", t->live_bytes);
    set(object, "history_files", t->history_files);
    set(object, "history_bytes", t->history_bytes);
    set(object, "queued_files", t->queued_files);
    return object;
}

static json_t *describe_traffic(const store_traffic *t) {
    json_t *object = json_object();
    set(object, "requests", t->requests);
    set(object, "downloaded_bytes", t->downloaded_bytes);
    set(object, "uploaded_bytes", t->uploaded_bytes);
    return object;
}

static json_t *describe_failsafe(const failsafe_record *f) {
    if (!f->repository)
        return json_null();
    json_t *backups = json_array();
    for (size_t i = 0; i < f->backups.count; i++) {
        const backup_result *taken = &f->backups.items[i];
        json_t *backup = json_pack("{sssb}", "id", taken->id, "complete", taken->complete);
        set(backup, "snapshot", taken->snapshot);
        set(backup, "objects_copied", taken->objects_copied);
        set(backup, "bytes_copied", taken->bytes_copied);
        json_array_append_new(backups, backup);
    }
    json_t *object = json_pack("{sososo}", "repo", json_text(f->repository), "keep_seconds",
                               json_seconds(f->keep_us), "backups", backups);
    set(object, "backups_pruned", f->backups_pruned);
    set(object, "bytes_freed", f->bytes_freed);
    return object;
}

static void write_step(json_stream *json, step_record *step) {
    static const char *const skips[] = {
        [NOT_SKIPPED] = NULL, [SKIP_HOLD] = "hold", [SKIP_NO_BACKUP] = "no_backup"};
    json_stream_open(json, NULL, '{');
    json_stream_put(json, "step", json_text(maintain_step_name(step->step)));
    json_stream_put(json, "seconds", json_seconds(step->duration_us));
    json_stream_put(json, "skipped", json_text(skips[step->totals.skipped]));
    json_stream_put_members(json, with_counts(json_object(), step->step, &step->totals));
    json_stream_open(json, "tables", '[');
    for (size_t i = 0; i < step->tables.count; i++) {
        const table_record *table = &step->tables.items[i];
        json_t *named = json_pack("{so}", "table", json_text(table->name));
        json_stream_put(json, NULL, with_counts(named, step->step, &table->totals));
    }
    json_stream_close(json, ']');
    details_write(&step->details, json);
    json_stream_close(json, '}');
}

void maintain_write_document(console *c, maintain_record *run, const error *failure) {
    json_stream json = console_begin_document(c, failure);
    json_stream_put(&json, "lake", json_text(run->lake_label));
    json_stream_put(&json, "dry_run", json_boolean(run->dry_run));
    json_stream_put(&json, "seconds", json_seconds(run->duration_us));
    setting_list_write(&run->settings, &json);
    json_stream_put(&json, "before", describe_totals(&run->result.before));
    json_stream_put(&json, "after", describe_totals(&run->result.after));
    json_stream_put(&json, "traffic", describe_traffic(&run->result.traffic));
    json_stream_put(&json, "hold", hold_json(&run->hold));
    json_stream_put(&json, "failsafe", describe_failsafe(&run->failsafe));
    json_stream_open(&json, "steps", '[');
    for (size_t i = 0; i < run->steps.count; i++)
        write_step(&json, &run->steps.items[i]);
    json_stream_close(&json, ']');
    json_stream_close(&json, '}');
}
