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
        buffer_printf(&text, "The lake grows by %s a day.",
                      status_size(a, s->totals.growth_bytes_per_day));
    if (s->free_bytes != NONE) {
        buffer_printf(&text, " The disk has %s free", format_size(a, s->free_bytes));
        if (s->days_until_full != NONE)
            buffer_printf(&text, ", which lasts %s at that rate",
                          s->days_until_full > 3650 ? "over ten years"
                                                    : format_noun(a, s->days_until_full, "day"));
        buffer_add(&text, ".");
    }
    return buffer_text(&text);
}

const char *status_window_words(arena *a, const lake_status *s) {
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

const char *status_table_name(arena *a, const table_status *t) {
    return t->dropped ? arena_printf(a, "%s (dropped)", t->name) : t->name;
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
    if (t->stored_copies >= 2)
        buffer_printf(&text, "; the windows keep about %.0f copies", t->stored_copies);
    return buffer_text(&text);
}

const char *status_slowness_words(arena *a, const table_status *t) {
    buffer text = {.arena = a};
    if (t->mergeable_files > 0)
        buffer_printf(&text, "%s can merge into %s", format_noun(a, t->mergeable_files, "file"),
                      format_count(a, t->files_after_merge));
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
