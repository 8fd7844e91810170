/* Puts a status into words, once for the terminal and the page. */
#include "report/status/words.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/units.h"
#include "report/progress.h"

const byte_state byte_states[BYTE_STATES] = {
    {"live", "Live", "the current data", offsetof(byte_account, live)},
    {"history", "History", "kept for time travel", offsetof(byte_account, history)},
    {"queued", "Queued", "waiting for cleanup", offsetof(byte_account, queued)},
    {"orphaned", "Orphaned", "not in the catalog", offsetof(byte_account, orphaned)},
    {"foreign", "Foreign", "not the lake's", offsetof(byte_account, foreign)},
};

const char *const size_class_labels[SIZE_CLASSES] = {
    "under 128 KiB", "128 KiB to 1 MiB", "1 to 16 MiB", "16 to 128 MiB", "128 MiB and up"};

file_count account_part(const byte_account *account, size_t state) {
    return *(const file_count *)((const char *)account + byte_states[state].field);
}

int64_t account_bytes(const byte_account *account) {
    int64_t bytes = 0;
    for (size_t state = 0; state < BYTE_STATES; state++)
        bytes += MAX(account_part(account, state).bytes, 0);
    return bytes;
}

int64_t status_files_in_class(const lake_status *s, size_t size_class) {
    int64_t files = 0;
    for (size_t i = 0; i < s->tables.count; i++)
        files += MAX(s->tables.items[i].size_classes[size_class], 0);
    return files;
}

const char *status_size(arena *a, int64_t bytes) {
    if (bytes == NONE)
        return "unknown";
    return bytes < 0 ? arena_printf(a, "-%s", format_size(a, -bytes)) : format_size(a, bytes);
}

const char *status_time(arena *a, int64_t time_us) {
    return time_us < 0 ? "time unknown" : arena_printf(a, "%.16s UTC", time_format_sql(a, time_us));
}

int64_t status_age_us(const lake_status *s, int64_t time_us) {
    return time_us == NONE ? NONE : MAX(s->totals.taken_us - time_us, 0);
}

bool account_has_files(const byte_account *account) {
    for (size_t state = 0; state < BYTE_STATES; state++)
        if (account_part(account, state).files > 0)
            return true;
    return false;
}

int64_t status_largest_row(const lake_status *s) {
    int64_t bytes = account_bytes(&s->no_table);
    for (size_t i = 0; i < s->tables.count; i++)
        bytes = MAX(bytes, account_bytes(&s->tables.items[i].stored));
    return bytes;
}

size_t status_needy_tables(const lake_status *s) {
    size_t needy = 0;
    for (size_t i = 0; i < s->tables.count; i++)
        needy += table_needs_attention(&s->tables.items[i]);
    return needy;
}

const char *status_missing_words(arena *a, const lake_status *s) {
    return arena_printf(a, "the storage lacks %s that the catalog names%s%s; run `dredge check`",
                        format_noun(a, s->missing_files, "file"),
                        s->missing_example ? ", such as " : "",
                        s->missing_example ? s->missing_example : "");
}

const char *status_data_path_words(arena *a, const lake_status *s) {
    if (s->data_path_bytes == NONE)
        return NULL;
    buffer text = {.arena = a};
    buffer_printf(&text, "The files in the data path take %s", format_size(a, s->data_path_bytes));
    const int64_t own_bytes = s->data_path_bytes + s->elsewhere_bytes - s->total_bytes;
    if (own_bytes > 0)
        buffer_printf(&text, ", with %s for the lake's marker or catalog",
                      format_size(a, own_bytes));
    if (s->elsewhere_bytes > 0)
        buffer_printf(&text, "; %s of the total lies elsewhere",
                      format_size(a, s->elsewhere_bytes));
    buffer_add(&text, ".");
    return buffer_text(&text);
}

static const char *ago(arena *a, const lake_status *s, int64_t time_us) {
    return arena_printf(a, "%s ago (%s)", format_duration(a, status_age_us(s, time_us)),
                        status_time(a, time_us));
}

const char *status_backup_words(arena *a, const lake_status *s) {
    const backup_status *b = &s->backups;
    if (b->id)
        return arena_printf(a, "The last complete backup was taken %s.", ago(a, s, b->taken_us));
    if (b->unknown_because)
        return arena_printf(a, "The backups are unknown: %s.", b->unknown_because);
    return b->repo
               ? "The repository has no complete backup of this lake."
               : "The lake names no repository; `dredge policy LAKE --set repo=PATH` gives it one.";
}

const char *status_drill_words(arena *a, const lake_status *s) {
    const backup_status *b = &s->backups;
    if (b->drill.ended_us != NONE)
        return arena_printf(a, "The last drill %s %s.", b->drill.passed ? "passed" : "found damage",
                            ago(a, s, b->drill.ended_us));
    if (!b->id)
        return NULL;
    return b->unknown_because ? arena_printf(a, "The drills are unknown: %s.", b->unknown_because)
                              : "No drill is on record; `dredge drill` proves a backup.";
}

const char *status_run_words(arena *a, const logged_run *run) {
    return arena_printf(a, "%s in %s; wrote %s, deleted %s", run->outcome ? run->outcome : "ended",
                        format_duration(a, run->duration_us), status_size(a, run->written_bytes),
                        status_size(a, run->deleted_bytes));
}

const char *status_source_words(arena *a, const rule_status *r) {
    return r->source_key ? arena_printf(a, "%s %s", r->source, r->source_key) : r->source;
}

const char *status_catalog_words(arena *a, const lake_status *s) {
    buffer text = {.arena = a};
    buffer_add(&text, "The catalog");
    if (s->totals.catalog_bytes != NONE)
        buffer_printf(&text, " takes %s more and", format_size(a, s->totals.catalog_bytes));
    buffer_printf(&text, " holds %s", format_noun(a, s->totals.snapshots, "snapshot"));
    if (s->inlined_rows > 0 || s->inlined_deletes > 0)
        buffer_printf(&text, ", %s and %s", format_noun(a, MAX(s->inlined_rows, 0), "inlined row"),
                      format_noun(a, MAX(s->inlined_deletes, 0), "inlined delete"));
    buffer_add(&text, ".");
    if (s->stored.orphaned.bytes == NONE)
        buffer_add(&text, " The storage was not listed, so the total leaves out what is unknown.");
    return buffer_text(&text);
}

const char *status_growth_words(arena *a, const lake_status *s) {
    buffer text = {.arena = a};
    if (s->totals.growth_bytes_per_day == NONE)
        buffer_add(&text, "There is too little history to tell the growth.");
    else
        buffer_printf(&text, "The lake has grown by %s a day.",
                      status_size(a, s->totals.growth_bytes_per_day));
    if (s->free_bytes != NONE)
        buffer_printf(&text, " The disk has %s free.", format_size(a, s->free_bytes));
    return buffer_text(&text);
}

static const char *window_words(arena *a, const lake_status *s) {
    const int64_t both_us = s->expire_us + MIN(s->cleanup_us, INT64_MAX - s->expire_us);
    buffer text = {.arena = a};
    buffer_printf(&text,
                  "The two windows add up: a replaced file stays %s for time travel, then %s in "
                  "the cleanup queue, %s in all.",
                  format_duration(a, s->expire_us), format_duration(a, s->cleanup_us),
                  format_duration(a, both_us));
    if (both_us >= 2 * DAY_US)
        buffer_printf(&text, " A table rebuilt nightly is stored about %s times.",
                      format_count(a, both_us / DAY_US));
    return buffer_text(&text);
}

text_list status_forecasts(arena *a, const lake_status *s) {
    const size_t most_tables = 5;
    text_list lines = {0};
    if (s->days_until_full != NONE)
        LIST_ADD(a, &lines,
                 arena_printf(a, "If the growth goes on, the free space will last %s.",
                              s->days_until_full > 3650
                                  ? "over ten years"
                                  : format_noun(a, s->days_until_full, "day")));
    LIST_ADD(a, &lines, window_words(a, s));
    for (size_t i = 0, named = 0; i < s->tables.count && named < most_tables; i++) {
        const table_status *t = &s->tables.items[i];
        if (t->dropped || t->stored_copies < 2)
            continue;
        LIST_ADD(a, &lines,
                 arena_printf(
                     a, "At its pace of rebuilds, the windows will keep about %.0f copies of %s.",
                     t->stored_copies, t->label));
        named++;
    }
    return lines;
}

const char *status_table_name(arena *a, const table_status *t) {
    return t->dropped ? arena_printf(a, "%s (dropped)", t->label) : t->label;
}

const char *status_table_words(arena *a, const table_status *t) {
    buffer text = {.arena = a};
    buffer_printf(&text, "%s live in %s", status_size(a, t->stored.live.bytes),
                  format_noun(a, t->stored.live.files, "file"));
    if (t->median_file_bytes > 0)
        buffer_printf(&text, ", median %s", format_size(a, t->median_file_bytes));
    if (t->inlined_rows > 0)
        buffer_printf(&text, "; %s", format_noun(a, t->inlined_rows, "inlined row"));
    if (t->pattern != INGEST_UNKNOWN)
        buffer_printf(&text, "; %s", ingest_pattern_name(t->pattern));
    if (t->pattern != INGEST_UNKNOWN && t->pattern_evidence)
        buffer_printf(&text, " (%s)", t->pattern_evidence);
    return buffer_text(&text);
}

const char *status_slowness_words(arena *a, const table_status *t) {
    buffer text = {.arena = a};
    if (t->missing_files > 0)
        buffer_printf(&text, "%s missing", format_noun(a, t->missing_files, "file"));
    if (t->mergeable_files > 0) {
        buffer_separate(&text, "; ");
        buffer_printf(&text, "%s can merge into %s", format_noun(a, t->mergeable_files, "file"),
                      format_count(a, t->files_after_merge));
    }
    if (t->deleted_rows > 0 && t->rows > 0) {
        buffer_separate(&text, "; ");
        buffer_printf(&text, "%.1f%% of the rows are deleted",
                      100 * (double)t->deleted_rows / (double)t->rows);
    }
    if (t->files_to_rewrite > 0) {
        buffer_separate(&text, "; ");
        buffer_printf(&text, "%s to rewrite", format_noun(a, t->files_to_rewrite, "file"));
    }
    if (t->files_to_age > 0) {
        buffer_separate(&text, "; ");
        buffer_printf(&text, "%s with rows to age out", format_noun(a, t->files_to_age, "file"));
    }
    if (t->overlapping_files > 0) {
        buffer_separate(&text, "; ");
        buffer_printf(&text, "%s overlap in the sort order, up to %s on one key",
                      format_noun(a, t->overlapping_files, "file"),
                      format_count(a, t->overlap_depth));
    }
    if (t->misplaced_files > 0) {
        buffer_separate(&text, "; ");
        buffer_printf(&text, "%s outside the current partitioning%s",
                      format_noun(a, t->misplaced_files, "file"),
                      t->hidden_files ? ", where filters on a bucketed column miss rows" : "");
    }
    if (t->tiny_row_group_files > 0) {
        buffer_separate(&text, "; ");
        buffer_printf(&text, "%s with tiny row groups",
                      format_noun(a, t->tiny_row_group_files, "file"));
    }
    if (text.bytes && t->passed_over_because)
        buffer_printf(&text, "; not compacted, as %s", t->passed_over_because);
    return text.bytes ? buffer_text(&text) : t->flagged_because;
}

const char *status_advice_words(arena *a, const recommendation *r) {
    return arena_printf(a, "%s: %s%s%s", r->setting, r->value, r->table ? " for " : "",
                        r->table ? r->table : "");
}

const char *status_applying_words(arena *a, const recommendation *r) {
    if (r->decided_by)
        return arena_printf(a, "Change %s, which would override a new rule.", r->decided_by);
    if (r->sql)
        return "In DuckDB, with the lake attached as `lake`:";
    return r->command ? NULL : "A schedule belongs to a job in dredge.yaml.";
}
