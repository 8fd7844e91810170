/* A status as JSON. What is unknown is null. */
#include "report/status/views.h"

#include "base/clock.h"
#include "report/hold.h"
#include "report/log_report.h"
#include "report/status/words.h"

static json_t *moment(int64_t time_us) {
    SCRATCH(a);
    json_t *text = json_text(time_us == NONE ? NULL : time_format_iso(a, time_us));
    return text;
}

/* These name the member after the field. */
#define PUT_FIGURE(object, from, field)                                                            \
    json_object_set_new(object, #field, json_count((from)->field))
#define PUT_TEXT(object, from, field) json_object_set_new(object, #field, json_text((from)->field))

static json_t *put_new(json_t *object, const char *key, json_t *value) {
    json_object_set_new(object, key, value);
    return json_object_get(object, key);
}

static json_t *append_object(json_t *array) {
    json_array_append_new(array, json_object());
    return json_array_get(array, json_array_size(array) - 1);
}

static void put_account(json_t *object, const byte_account *account) {
    json_t *bytes = put_new(object, "bytes", json_object());
    json_t *files = put_new(object, "files", json_object());
    for (size_t state = 0; state < BYTE_STATES; state++) {
        const file_count part = account_part(account, state);
        put_new(bytes, byte_states[state].key, json_count(part.bytes));
        put_new(files, byte_states[state].key, json_count(part.files));
    }
}

static void put_table(json_t *object, const table_status *t) {
    PUT_TEXT(object, t, name);
    PUT_TEXT(object, t, label);
    put_new(object, "dropped", json_boolean(t->dropped));
    put_account(object, &t->stored);
    PUT_FIGURE(object, t, missing_files);
    PUT_FIGURE(object, t, rows);
    PUT_FIGURE(object, t, deleted_rows);
    PUT_FIGURE(object, t, inlined_rows);
    PUT_FIGURE(object, t, inlined_deletes);
    PUT_FIGURE(object, t, growth_bytes_per_day);
    json_t *classes = put_new(object, "size_classes", json_array());
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        json_array_append_new(classes, json_count(t->size_classes[i]));
    PUT_FIGURE(object, t, median_file_bytes);
    PUT_FIGURE(object, t, mergeable_files);
    PUT_FIGURE(object, t, files_after_merge);
    PUT_FIGURE(object, t, files_to_rewrite);
    PUT_FIGURE(object, t, files_to_age);
    PUT_FIGURE(object, t, overlapping_files);
    PUT_FIGURE(object, t, overlap_depth);
    PUT_FIGURE(object, t, misplaced_files);
    PUT_FIGURE(object, t, hidden_files);
    PUT_FIGURE(object, t, tiny_row_group_files);
    put_new(object, "needs_maintenance", json_boolean(t->needs_maintenance));
    put_new(object, "needs_attention", json_boolean(table_needs_attention(t)));
    PUT_TEXT(object, t, flagged_because);
    PUT_TEXT(object, t, passed_over_because);
    put_new(object, "pattern", json_text(ingest_pattern_name(t->pattern)));
    PUT_TEXT(object, t, pattern_evidence);
    put_new(object, "stored_copies",
            t->stored_copies > 0 ? json_real(t->stored_copies) : json_null());
}

static void put_growth(json_t *object, const lake_status *s) {
    PUT_FIGURE(object, &s->totals, growth_bytes_per_day);
    PUT_FIGURE(object, s, free_bytes);
    PUT_FIGURE(object, s, days_until_full);
    json_t *days = put_new(object, "days", json_array());
    for (size_t i = 0; i < s->days.count; i++) {
        json_t *day = append_object(days);
        put_new(day, "day", moment(s->days.items[i].day_us));
        PUT_FIGURE(day, &s->days.items[i], added_bytes);
    }
}

static void put_retention(json_t *object, const lake_status *s) {
    put_new(object, "expire_seconds", json_seconds(s->expire_us));
    put_new(object, "cleanup_seconds", json_seconds(s->cleanup_us));
    json_t *windows = put_new(object, "windows", json_array());
    for (size_t i = 0; i < COUNT_OF(s->windows); i++) {
        json_t *window = append_object(windows);
        put_new(window, "window_seconds", json_seconds(s->windows[i].window_us));
        PUT_FIGURE(window, &s->windows[i], snapshots_expired);
        PUT_FIGURE(window, &s->windows[i], freed_bytes);
    }
    json_t *pins = put_new(object, "pins", json_array());
    for (size_t i = 0; i < s->pins.count; i++) {
        json_t *pin = append_object(pins);
        PUT_TEXT(pin, &s->pins.items[i], name);
        PUT_FIGURE(pin, &s->pins.items[i], snapshot);
        PUT_FIGURE(pin, &s->pins.items[i], held_bytes);
    }
}

static void put_advice(json_t *object, const lake_status *s) {
    json_t *advice = put_new(object, "advice", json_array());
    for (size_t i = 0; i < s->advice.count; i++) {
        json_t *item = append_object(advice);
        PUT_TEXT(item, &s->advice.items[i], table);
        PUT_TEXT(item, &s->advice.items[i], setting);
        PUT_TEXT(item, &s->advice.items[i], value);
        PUT_TEXT(item, &s->advice.items[i], evidence);
        PUT_TEXT(item, &s->advice.items[i], command);
        PUT_TEXT(item, &s->advice.items[i], sql);
        PUT_TEXT(item, &s->advice.items[i], decided_by);
    }
    PUT_TEXT(object, s, advice_yaml);
}

static json_t *age(const lake_status *s, int64_t time_us) {
    return time_us == NONE ? json_null() : json_seconds(status_age_us(s, time_us));
}

static void put_backups(json_t *object, const lake_status *s) {
    const backup_status *b = &s->backups;
    PUT_TEXT(object, b, repo);
    put_new(object, "backups_unknown_because", json_text(b->unknown_because));
    put_new(object, "last_backup",
            b->id ? json_pack("{sososo}", "id", json_text(b->id), "taken_at", moment(b->taken_us),
                              "age_seconds", age(s, b->taken_us))
                  : json_null());
    const drill_record *d = &b->drill;
    put_new(object, "last_drill",
            d->ended_us != NONE ? json_pack("{sosososb}", "backup", json_text(d->backup_id),
                                            "ended_at", moment(d->ended_us), "age_seconds",
                                            age(s, d->ended_us), "passed", d->passed)
                                : json_null());
}

static void put_policy(json_t *object, const lake_status *s) {
    json_t *rules = put_new(object, "policy", json_array());
    for (size_t i = 0; i < s->policy.count; i++) {
        const rule_status *r = &s->policy.items[i];
        json_t *item = append_object(rules);
        PUT_TEXT(item, r, key);
        PUT_TEXT(item, r, table);
        PUT_TEXT(item, r, value);
        PUT_TEXT(item, r, source);
        PUT_TEXT(item, r, source_key);
    }
}

static void put_logs(json_t *object, const lake_status *s) {
    SCRATCH(a);
    json_t *commits = put_new(object, "recent_commits", json_array());
    for (size_t i = 0; i < s->commits.count; i++) {
        const lake_commit *commit = &s->commits.items[i];
        json_t *item = append_object(commits);
        PUT_FIGURE(item, commit, id);
        put_new(item, "time", moment(commit->time_us < 0 ? NONE : commit->time_us));
        put_new(item, "summary", json_text(log_commit_summary(a, commit)));
    }
    json_t *runs = put_new(object, "recent_maintenance", json_array());
    for (size_t i = 0; i < s->runs.count; i++) {
        const logged_run *run = &s->runs.items[i];
        json_t *item = append_object(runs);
        put_new(item, "started_at", moment(run->started_us));
        put_new(item, "seconds", json_seconds(run->duration_us));
        PUT_TEXT(item, run, outcome);
        PUT_FIGURE(item, run, written_bytes);
        PUT_FIGURE(item, run, deleted_bytes);
    }
}

json_t *status_json(const lake_status *s) {
    json_t *object = json_object();
    put_new(object, "lake", json_text(s->label));
    PUT_TEXT(object, s, data_path);
    put_new(object, "taken_at", moment(s->totals.taken_us));
    PUT_FIGURE(object, &s->totals, snapshots);
    put_new(object, "oldest_snapshot_at", moment(s->oldest_snapshot_us));
    put_account(object, &s->stored);
    PUT_FIGURE(object, s, total_bytes);
    put_account(put_new(object, "no_table", json_object()), &s->no_table);
    PUT_FIGURE(object, s, data_path_bytes);
    PUT_FIGURE(object, s, elsewhere_bytes);
    PUT_FIGURE(object, s, missing_files);
    PUT_FIGURE(object, s, inlined_rows);
    PUT_FIGURE(object, s, inlined_deletes);
    PUT_FIGURE(object, &s->totals, catalog_bytes);
    put_growth(object, s);
    put_retention(object, s);
    put_new(object, "hold", hold_json(&s->hold));
    put_backups(object, s);
    put_policy(object, s);
    put_logs(object, s);
    json_t *tables = put_new(object, "tables", json_array());
    for (size_t i = 0; i < s->tables.count; i++)
        put_table(append_object(tables), &s->tables.items[i]);
    put_advice(object, s);
    return object;
}
