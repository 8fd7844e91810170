/* Collects the events of a run. Files, snapshots and tables arrive from any thread; a step starts
 * and ends on one thread, while no other reports. */
#include "report/maintain_report.h"

#include "base/clock.h"
#include "base/stop.h"
#include "report/maintain_record.h"

#include <pthread.h>
#include <string.h>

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

void maintain_report_begin(maintain_report *r, const char *lake_label, setting_list in_force) {
    r->run.lake_label = arena_strdup(&r->memory, lake_label);
    r->run.settings = in_force;
    console_log(r->console, STYLE_STRONG, "%s %s", r->run.dry_run ? "Dry run on" : "Maintaining",
                lake_label);
    setting_list_log(&in_force, r->console);
    console_log(r->console, STYLE_PLAIN, "%s", "");
}

maintain_observer *maintain_report_observer(maintain_report *r) {
    return &r->observer;
}

void maintain_report_failsafe(maintain_report *r, const char *repository_path, int64_t keep_us) {
    r->run.failsafe.repository = arena_strdup(&r->memory, repository_path);
    r->run.failsafe.keep_us = keep_us;
}

void maintain_report_backup(maintain_report *r, const backup_result *backup, int64_t duration_us) {
    if (backup)
        LIST_ADD(&r->memory, &r->run.failsafe.backups, *backup);
    console_activity(r->console, r->current ? maintain_step_name(r->current->step) : NULL);
    maintain_print_backup(r->console, &r->run, backup, duration_us);
}

void maintain_report_prune(maintain_report *r, const prune_result *pruned) {
    r->run.failsafe.backups_pruned = pruned->backups_removed;
    r->run.failsafe.bytes_freed = pruned->bytes_freed;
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
