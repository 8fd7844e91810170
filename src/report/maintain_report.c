/* The report of a maintenance run, as text or JSON. */
#include "report/maintain_report.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "base/units.h"
#include "report/hold.h"
#include "report/maintain_record.h"
#include "report/progress.h"

#include <pthread.h>
#include <string.h>

/* Collects the events of a run. Files, snapshots and tables arrive from any thread; a step starts
 * and ends on one thread, while no other reports. */

struct maintain_report {
    maintain_observer observer; /* first, so that each callback can find the rest */
    console *console;
    pthread_mutex_t mutex; /* guards `memory` and the current step */
    arena memory;
    maintain_record run;
    step_record *current; /* NULL between steps */
    int64_t started_us, problems_before_step;
};

static void on_progress(observer *self, progress_unit unit, int64_t more_total, int64_t more_done) {
    console_progress(((maintain_report *)self)->console, unit, more_total, more_done);
}

static void on_notice(observer *self, notice_level level, const char *table, const char *message) {
    console_notice(((maintain_report *)self)->console, level, table, message);
}

static void keep_detail(maintain_report *r, const file_event *file,
                        const snapshot_event *snapshot) {
    error err;
    status result = OK;
    pthread_mutex_lock(&r->mutex);
    if (r->current && r->observer.base.wants_details)
        result = file ? details_add_file(&r->current->details, file, &err)
                      : details_add_snapshot(&r->current->details, snapshot, &err);
    pthread_mutex_unlock(&r->mutex);
    if (result != OK)
        observer_tell(&r->observer.base, NOTICE_INFO, NULL,
                      "the report will not name this step's files and snapshots: %s", err.message);
}

static void on_file(observer *self, const file_event *event) {
    keep_detail((maintain_report *)self, event, NULL);
}

static void on_snapshot(observer *self, const snapshot_event *event) {
    keep_detail((maintain_report *)self, NULL, event);
}

static void on_step_started(maintain_observer *self, maintain_step step) {
    maintain_report *r = (maintain_report *)self;
    LIST_ADD(&r->memory, &r->run.steps,
             (step_record){.step = step, .details = details_open(&r->memory)});
    r->current = &r->run.steps.items[r->run.steps.count - 1];
    r->problems_before_step = console_problems(r->console);
    console_activity(r->console, maintain_step_name(step));
}

static void on_table_done(maintain_observer *self, const char *table, const step_totals *totals) {
    maintain_report *r = (maintain_report *)self;
    pthread_mutex_lock(&r->mutex);
    LIST_ADD(&r->memory, &r->current->tables,
             (table_record){arena_strdup(&r->memory, table), *totals});
    pthread_mutex_unlock(&r->mutex);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const table_record *)left)->name, ((const table_record *)right)->name);
}

static void on_step_done(maintain_observer *self, const step_totals *totals, int64_t duration_us) {
    maintain_report *r = (maintain_report *)self;
    step_record *step = r->current;
    r->current = NULL;
    step->totals = *totals;
    step->duration_us = duration_us;
    step->had_problems = console_problems(r->console) > r->problems_before_step ||
                         totals->skipped || stop_requested();
    LIST_SORT(&step->tables, compare_names);
    console_activity(r->console, NULL);
    if (!console_config_of(r->console)->json)
        maintain_print_step(r->console, step, r->run.dry_run);
}

static void on_held(maintain_observer *self, const lake_hold *hold) {
    maintain_report *r = (maintain_report *)self;
    r->run.hold = *hold;
    r->run.hold.reason = arena_strdup(&r->memory, hold->reason);
}

static bool saw_problems(maintain_observer *self) {
    return console_problems(((maintain_report *)self)->console) > 0;
}

static void on_began(maintain_observer *self, const char *lake_label, setting_list in_force) {
    maintain_report *r = (maintain_report *)self;
    r->run.lake_label = arena_strdup(&r->memory, lake_label);
    r->run.settings = in_force;
    console_log(r->console, STYLE_STRONG, "%s %s", r->run.dry_run ? "Dry run on" : "Maintaining",
                lake_label);
    setting_list_log(&in_force, r->console);
    console_log(r->console, STYLE_PLAIN, "%s", "");
}

static void on_failsafe(maintain_observer *self, const char *repository_path, int64_t keep_us) {
    maintain_report *r = (maintain_report *)self;
    r->run.failsafe.repository = arena_strdup(&r->memory, repository_path);
    r->run.failsafe.keep_us = keep_us;
}

static void on_backed_up(maintain_observer *self, const backup_result *backup,
                         int64_t duration_us) {
    maintain_report *r = (maintain_report *)self;
    if (backup)
        LIST_ADD(&r->memory, &r->run.failsafe.backups, *backup);
    console_activity(r->console, r->current ? maintain_step_name(r->current->step) : NULL);
    maintain_print_backup(r->console, &r->run, backup, duration_us);
}

static void on_pruned(maintain_observer *self, const prune_result *pruned) {
    maintain_report *r = (maintain_report *)self;
    r->run.failsafe.backups_pruned = pruned->backups_removed;
    r->run.failsafe.bytes_freed = pruned->bytes_freed;
}

static void on_activity(maintain_observer *self, const char *label) {
    console_activity(((maintain_report *)self)->console, label);
}

static void close_report(void *handle) {
    maintain_report *r = handle;
    arena_free(&r->memory);
    pthread_mutex_destroy(&r->mutex);
}

maintain_report *maintain_report_open(arena *a, console *c, bool dry_run) {
    const console_config *config = console_config_of(c);
    maintain_report *r = NEW(a, maintain_report);
    r->observer = (maintain_observer){
        .base = {.wants_details = config->json || config->verbose || dry_run,
                 .progress = on_progress,
                 .notice = on_notice,
                 .file = on_file,
                 .snapshot = on_snapshot},
        .of_backups = relay_open(a, c),
        .began = on_began,
        .has_failsafe = on_failsafe,
        .activity = on_activity,
        .backed_up = on_backed_up,
        .pruned = on_pruned,
        .step_started = on_step_started,
        .table_done = on_table_done,
        .step_done = on_step_done,
        .held = on_held,
        .saw_problems = saw_problems,
    };
    r->console = c;
    r->run.dry_run = dry_run;
    r->started_us = clock_steady_us();
    pthread_mutex_init(&r->mutex, NULL);
    arena_defer(a, close_report, r);
    return r;
}

maintain_observer *maintain_report_observer(maintain_report *r) {
    return &r->observer;
}

void maintain_report_end(maintain_report *r, const maintain_result *result, const error *failure) {
    console_activity(r->console, NULL);
    r->run.result = *result;
    r->run.duration_us = clock_steady_us() - r->started_us;
    if (console_config_of(r->console)->json)
        maintain_write_document(r->console, &r->run, failure);
    else if (r->run.steps.count)
        maintain_print_summary(r->console, &r->run, failure);
}

/* A maintenance run as JSON. Programs read this, so a field is never renamed or removed. */

static void set(json_t *object, const char *key, int64_t number) {
    json_object_set_new(object, key, json_integer(number));
}

/* Adds the counts that this step has to `object`, and returns it. */
static json_t *with_counts(json_t *object, maintain_step step, const step_totals *t) {
    if (step == STEP_AGE) {
        set(object, "rows", t->rows_aged);
        set(object, "bytes", t->bytes_aged);
        set(object, "files_ended", t->files_ended);
        set(object, "files_read", t->files_read);
    } else if (step == STEP_FLUSH || step == STEP_MERGE || step == STEP_REWRITE ||
               step == STEP_CLUSTER) {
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

/* A maintenance run in words, laid out for 80 columns. */

enum {
    NAME_COLUMNS = 9,
    LINE_COLUMNS = 79,
    MOST_TABLE_COLUMNS = 28,
};

static const char *files_and_size(arena *a, int64_t files, int64_t bytes) {
    return arena_printf(a, "%s (%s)", format_noun(a, files, "file"), format_size(a, bytes));
}

static void describe_flush(buffer *text, const step_totals *t) {
    arena *a = text->arena;
    if (t->rows_flushed)
        buffer_add(text, format_noun(a, t->rows_flushed, "row"));
    if (t->deletes_flushed) {
        buffer_separate(text, " and ");
        buffer_add(text, format_noun(a, t->deletes_flushed, "delete"));
    }
    if (t->files_out) {
        buffer_separate(text, " into ");
        buffer_add(text, files_and_size(a, t->files_out, t->bytes_out));
    }
}

static void describe_age(buffer *text, const step_totals *t) {
    arena *a = text->arena;
    buffer_printf(text, "%s (%s)", format_noun(a, t->rows_aged, "row"),
                  format_size(a, t->bytes_aged));
    if (t->files_ended)
        buffer_printf(text, ", with %s", format_noun(a, t->files_ended, "whole file"));
}

/* What follows the step's verb; empty if nothing was done. */
static const char *describe_work(arena *a, maintain_step step, const step_totals *t) {
    buffer text = {.arena = a};
    if (step == STEP_FLUSH)
        describe_flush(&text, t);
    else if (t->rows_aged)
        describe_age(&text, t);
    else if (t->files_in || t->files_out)
        buffer_printf(&text, "%s into %s (%s)", files_and_size(a, t->files_in, t->bytes_in),
                      format_count(a, t->files_out), format_size(a, t->bytes_out));
    if (t->snapshots)
        buffer_add(&text, format_noun(a, t->snapshots, "snapshot"));
    if (t->files) {
        buffer_separate(&text, " and ");
        buffer_add(&text, files_and_size(a, t->files, t->bytes));
    }
    return buffer_text(&text);
}

static void add_remarks(buffer *text, const step_totals *t, bool with_rows) {
    if (t->rows_dropped && with_rows) {
        buffer_separate(text, ", ");
        buffer_printf(text, "less %s", format_noun(text->arena, t->rows_dropped, "dead row"));
    }
    if (t->waiting) {
        buffer_separate(text, "; ");
        buffer_printf(text, "%s must still wait", format_count(text->arena, t->waiting));
    }
}

static const char *describe_step(arena *a, const step_record *step, bool dry_run) {
    static const char *const verbs[STEP_COUNT][2] = {
        [STEP_FLUSH] = {"flushed", "would flush"},
        [STEP_EXPIRE] = {"expired", "would expire"},
        [STEP_MERGE] = {"merged", "would merge"},
        [STEP_REWRITE] = {"rewrote", "would rewrite"},
        [STEP_CLEANUP] = {"deleted", "would delete"},
        [STEP_ORPHANS] = {"deleted", "would delete"},
        [STEP_AGE] = {"aged out", "would age out"},
        [STEP_CLUSTER] = {"reordered", "would reorder"},
    };
    static const char *const sweeping[2] = {"swept", "would sweep"};
    const char *work = describe_work(a, step->step, &step->totals);
    buffer text = {.arena = a};
    if (*work)
        buffer_printf(&text, "%s %s",
                      (step->totals.swept_files ? sweeping : verbs[step->step])[dry_run], work);
    else if (!step->totals.skipped)
        buffer_add(&text, step->had_problems ? "nothing done" : "nothing to do");
    if (step->totals.skipped)
        buffer_printf(&text, "%s: %s", *work ? ", then stopped" : "skipped",
                      step->totals.skipped == SKIP_HOLD ? "on hold" : "no backup");
    add_remarks(&text, &step->totals, step->tables.count == 0);
    return buffer_text(&text);
}

static int printed_columns(arena *a, const char *text) {
    return (int)utf8_length(utf8_printable(a, text));
}

static void print_tables(console *c, arena *a, const step_record *step) {
    int width = 0;
    for (size_t i = 0; i < step->tables.count; i++) {
        const int columns = printed_columns(a, step->tables.items[i].name);
        width = MAX(width, MIN(columns, MOST_TABLE_COLUMNS));
    }
    for (size_t i = 0; i < step->tables.count; i++) {
        const table_record *table = &step->tables.items[i];
        buffer text = {.arena = a};
        buffer_add(&text, describe_work(a, step->step, &table->totals));
        add_remarks(&text, &table->totals, true);
        const int padding = width - printed_columns(a, table->name);
        console_result(c, STYLE_PLAIN,
                       arena_printf(a, "  %s%*s  ", table->name, MAX(padding, 0), ""),
                       buffer_text(&text), "");
    }
}

static void print_work(console *c, arena *a, const char *name, bool had_problems, const char *text,
                       int64_t duration_us) {
    const int room = LINE_COLUMNS - NAME_COLUMNS - printed_columns(a, text) - 1;
    console_result(c, had_problems ? STYLE_WARNING : STYLE_STRONG,
                   arena_printf(a, "%-*s", NAME_COLUMNS, name), text,
                   arena_printf(a, " %*s", MAX(room, 0), format_duration(a, duration_us)));
}

void maintain_print_backup(console *c, const maintain_record *run, const backup_result *backup,
                           int64_t duration_us) {
    SCRATCH(a);
    const char *text =
        backup ? arena_printf(a, "copied %s into %s%s",
                              files_and_size(a, backup->objects_copied, backup->bytes_copied),
                              backup->id, backup->complete ? "" : ", incomplete")
               : arena_printf(a, "would back up to %s", run->failsafe.repository);
    print_work(c, a, "backup", backup && !backup->complete, text, duration_us);
}

void maintain_print_step(console *c, step_record *step, bool dry_run) {
    SCRATCH(a);
    print_work(c, a, maintain_step_name(step->step), step->had_problems,
               describe_step(a, step, dry_run), step->duration_us);
    print_tables(c, a, step);
    if (console_config_of(c)->verbose)
        details_print(&step->details, c, dry_run);
    else if (dry_run)
        details_print_kept(&step->details, c);
}

static const char *cell(arena *a, int64_t count, int64_t bytes) {
    return arena_printf(a, "%14s%s", format_count(a, count),
                        bytes == NONE ? "" : arena_printf(a, "%11s", format_size(a, bytes)));
}

static void print_row(console *c, arena *a, const char *name, const char *before,
                      const char *after) {
    console_result(c, STYLE_PLAIN, "", arena_printf(a, "%-14s%-25s%s", name, before, after), "");
}

static void print_totals(console *c, arena *a, const maintain_record *run) {
    const lake_totals *was = &run->result.before, *is = &run->result.after;
    console_result(c, STYLE_STRONG,
                   arena_printf(a, "%28s%25s", "before", run->dry_run ? "would be" : "after"), "",
                   "");
    print_row(c, a, "Live files", cell(a, was->live_files, was->live_bytes),
              cell(a, is->live_files, is->live_bytes));
    print_row(c, a, "History files", cell(a, was->history_files, was->history_bytes),
              cell(a, is->history_files, is->history_bytes));
    print_row(c, a, "Queued files", cell(a, was->queued_files, NONE),
              cell(a, is->queued_files, NONE));
    print_row(c, a, "Snapshots", cell(a, was->snapshots, NONE), cell(a, is->snapshots, NONE));
    console_result(c, STYLE_PLAIN, "", "", "");
}

static const char *describe_storage(arena *a, const maintain_record *run) {
    int64_t written_bytes = 0, deleted_bytes = 0;
    for (size_t i = 0; i < run->steps.count; i++) {
        const step_record *step = &run->steps.items[i];
        written_bytes += step->totals.bytes_out;
        deleted_bytes +=
            step->step == STEP_EXPIRE ? 0 : step->totals.bytes - step->totals.swept_bytes;
    }
    const char *written = format_size(a, written_bytes), *deleted = format_size(a, deleted_bytes);
    if (run->dry_run)
        return arena_printf(a, " A real run would write %s and delete %s.", written, deleted);
    return arena_printf(a, " Wrote %s and deleted %s.", written, deleted);
}

static void print_traffic(console *c, arena *a, const store_traffic *t) {
    if (t->requests > 0)
        console_result(c, STYLE_PLAIN, "",
                       arena_printf(a, "Made %s, which downloaded %s and uploaded %s.",
                                    format_noun(a, t->requests, "request"),
                                    format_size(a, t->downloaded_bytes),
                                    format_size(a, t->uploaded_bytes)),
                       "");
}

static bool removed_anything(const maintain_record *run) {
    bool removed = false;
    for (size_t i = 0; i < run->steps.count; i++)
        removed |= run->steps.items[i].totals.snapshots ||
                   run->steps.items[i].totals.files > run->steps.items[i].totals.swept_files;
    return removed;
}

static void print_failsafe(console *c, arena *a, const maintain_record *run) {
    const failsafe_record *f = &run->failsafe;
    if (removed_anything(run))
        console_result(c, STYLE_PLAIN, "",
                       f->repository ? arena_printf(a, "What %s removed can be restored for %s.",
                                                    run->dry_run ? "would be" : "was",
                                                    format_duration(a, f->keep_us))
                                     : "Without --repo, deletions are final.",
                       "");
    if (f->backups_pruned)
        console_result(c, STYLE_PLAIN, "",
                       arena_printf(a, "Pruned %s, which freed %s.",
                                    format_noun(a, f->backups_pruned, "old failsafe backup"),
                                    format_size(a, f->bytes_freed)),
                       "");
}

void maintain_print_summary(console *c, const maintain_record *run, const error *failure) {
    SCRATCH(a);
    console_result(c, STYLE_PLAIN, "", "", "");
    if (totals_are_known(&run->result.before) && totals_are_known(&run->result.after))
        print_totals(c, a, run);
    print_traffic(c, a, &run->result.traffic);
    print_failsafe(c, a, run);
    const int64_t problems = console_problems(c);
    const char *time = format_duration(a, run->duration_us);
    const char *verdict =
        arena_printf(a, "%s in %s.", run->dry_run ? "Dry run done" : "Done", time);
    if (failure)
        verdict = arena_printf(a, "Stopped after %s.", time);
    else if (problems)
        verdict =
            arena_printf(a, "Partly done in %s: %s.", time, format_noun(a, problems, "problem"));
    console_result(c, failure || problems ? STYLE_WARNING : STYLE_GOOD, verdict,
                   describe_storage(a, run), "");
}
