/* Reads the tokens of commits, and names the pattern that they make. */
#include "inspect/pattern.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>

enum {
    LEAST_COMMITS = 3,
    LEAST_STREAMING_COMMITS = 10,
    STREAMING_GAP_MINUTES = 15,
    STREAMING_COMMIT_BYTES = 16 << 20,
};

const char *ingest_pattern_name(ingest_pattern pattern) {
    static const char *const names[] = {"unknown", "streaming", "batch", "update-heavy", "rebuilt"};
    return names[pattern];
}

/* A quoted name may hold commas. */
static const char *after_token(const char *at) {
    for (bool quoted = false; *at; at++) {
        if (*at == ',' && !quoted)
            return at + 1;
        quoted ^= *at == '"';
    }
    return at;
}

bool change_next(change_kind *kind, int64_t *table_id, const char **changes_made) {
    static const struct {
        const char *prefix;
        change_kind kind;
    } tokens[] = {
        {"inserted_into_table:", CHANGE_INSERT}, {"inlined_insert:", CHANGE_INLINED_INSERT},
        {"deleted_from_table:", CHANGE_DELETE},  {"inlined_delete:", CHANGE_DELETE},
        {"dropped_table:", CHANGE_DROP},
    };
    while (**changes_made) {
        const char *token = *changes_made;
        *changes_made = after_token(token);
        for (size_t i = 0; i < COUNT_OF(tokens); i++) {
            if (!text_starts_with(token, tokens[i].prefix))
                continue;
            const char *digits = token + strlen(tokens[i].prefix);
            char *end;
            *table_id = strtoll(digits, &end, 10);
            *kind = tokens[i].kind;
            if (end > digits)
                return true;
        }
    }
    return false;
}

void series_add(event_series *s, int64_t snapshot, int64_t time_us) {
    if (s->count == 0)
        *s = (event_series){1, time_us, time_us, snapshot};
    else if (snapshot != s->last_snapshot)
        *s = (event_series){s->count + 1, MIN(s->first_us, time_us), MAX(s->last_us, time_us),
                            snapshot};
}

/* The mean; NONE below two events. */
static int64_t series_gap_us(const event_series *s) {
    return s->count < 2 ? NONE : (s->last_us - s->first_us) / (s->count - 1);
}

static ingest_verdict rebuilt(arena *a, const event_series *rebuilds, const char *how) {
    const int64_t gap_us = series_gap_us(rebuilds);
    return (ingest_verdict){INGEST_REBUILT,
                            arena_printf(a, "%s %s times, every %s on average", how,
                                         format_count(a, rebuilds->count),
                                         format_duration(a, gap_us)),
                            gap_us};
}

/* Whether the average delete ended whole files that held most of the table. */
static bool is_refilled(const table_activity *t) {
    const int64_t deletes = t->by_kind[CHANGE_DELETE].count;
    return deletes >= 2 && t->live_rows > 0 && t->files_with_deletes == 0 &&
           t->ended_rows / deletes >= t->live_rows - t->live_rows / 2;
}

ingest_verdict pattern_recognise(arena *a, const table_activity *t) {
    if (t->by_kind[CHANGE_DROP].count >= 2)
        return rebuilt(a, &t->by_kind[CHANGE_DROP], "replaced");
    if (is_refilled(t))
        return rebuilt(a, &t->by_kind[CHANGE_DELETE], "emptied and refilled");
    const int64_t commits = t->commits.count, deletes = t->by_kind[CHANGE_DELETE].count;
    const int64_t gap_us = series_gap_us(&t->commits);
    if (commits < LEAST_COMMITS)
        return (ingest_verdict){INGEST_UNKNOWN, "fewer than 3 commits in its history", gap_us};
    const char *pace = arena_printf(a, "%s commits, every %s on average", format_count(a, commits),
                                    format_duration(a, gap_us));
    const bool widely_deleted = t->live_files > 0 && t->files_with_deletes * 2 >= t->live_files;
    if (deletes >= 2 && (deletes * 5 >= commits || widely_deleted))
        return (ingest_verdict){
            INGEST_UPDATE_HEAVY,
            arena_printf(a, "%s; %s of them update or delete", pace, format_count(a, deletes)),
            gap_us};
    const int64_t commit_bytes = t->written_bytes / commits;
    const bool streams = commits >= LEAST_STREAMING_COMMITS &&
                         gap_us < STREAMING_GAP_MINUTES * MINUTE_US &&
                         commit_bytes < STREAMING_COMMIT_BYTES;
    return (ingest_verdict){
        streams ? INGEST_STREAMING : INGEST_BATCH,
        commit_bytes ? arena_printf(a, "%s, of %s each", pace, format_size(a, commit_bytes)) : pace,
        gap_us};
}

double pattern_stored_copies(const ingest_verdict *verdict, int64_t kept_us) {
    if (verdict->pattern != INGEST_REBUILT || verdict->gap_us < MINUTE_US)
        return 0;
    return MAX((double)kept_us / (double)verdict->gap_us, 1.0);
}
