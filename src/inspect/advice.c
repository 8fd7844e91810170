/* Names the pattern in a table's commits, and gives advice for it as commands and a project file.
 */
#include "inspect/advice.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "project/document.h"

#include <stdlib.h>
#include <string.h>

enum {
    STREAMING_TARGET_MB = 128,
    UPDATED_TARGET_MB = 64,
    MOST_INLINED_ROWS = 1000,
};
static const double updated_threshold = 0.3;

typedef struct adviser {
    lake_status *status;
    arena *arena;
    const advice_basis *basis;
    buffer maintain, tables, calls; /* parts of the YAML */
} adviser;

static void propose(adviser *v, buffer *yaml, int indent, recommendation r) {
    LIST_ADD(v->arena, &v->status->advice, r);
    buffer_printf(yaml, "%*s# %s\n", indent, "", utf8_printable(v->arena, r.evidence));
    buffer_printf(yaml, "%*s%s: %s\n", indent, "", r.setting,
                  strchr(r.value, ' ') ? document_quote(v->arena, r.value) : r.value);
}

static const char *shell_word(arena *a, const char *text) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:=";
    if (*text && !text[strspn(text, plain)])
        return text;
    buffer word = {.arena = a};
    buffer_add(&word, "'");
    for (; *text; text++) {
        if (*text == '\'')
            buffer_add(&word, "'\\'");
        buffer_add_byte(&word, (uint8_t)*text);
    }
    buffer_add(&word, "'");
    return buffer_text(&word);
}

/* The pattern that matches this name. A wildcard stands for what a terminal cannot show. */
static const char *pattern_for(arena *a, const char *name) {
    const bool printable = text_equal(utf8_printable(a, name), name);
    buffer pattern = {.arena = a};
    for (; *name; name++) {
        if (strchr("*?[\\", *name))
            buffer_add(&pattern, "\\");
        const uint8_t byte = (uint8_t)*name;
        buffer_add_byte(&pattern, printable || (byte >= ' ' && byte <= '~') ? byte : '*');
    }
    return buffer_text(&pattern);
}

/* What would still decide after a rule was stored for `tables`, or NULL. */
static const char *find_override(arena *a, const rule *in_force, const char *tables) {
    if (in_force->source == FROM_ENVIRONMENT)
        return arena_printf(a, "the variable %s", in_force->option->variable);
    if (in_force->source > FROM_POLICY)
        return in_force->place ? arena_strdup(a, in_force->place)
                               : arena_printf(a, "the flag --%s", in_force->option->name);
    if (in_force->source == FROM_POLICY && in_force->tables &&
        !text_equal(in_force->tables, tables))
        return arena_printf(a, "the stored rule for %s", in_force->tables);
    return NULL;
}

/* Advice on a rule that a lake can store. `t` is NULL for the lake. */
static recommendation of_rule(const adviser *v, const table_profile *t, const rule *in_force,
                              const char *value, const char *evidence) {
    arena *a = v->arena;
    const advice_basis *basis = v->basis;
    recommendation r = {.table = t ? t->status.name : NULL,
                        .setting = project_key(a, in_force->option),
                        .value = value,
                        .evidence = evidence};
    const char *tables = t ? pattern_for(a, t->status.name) : NULL;
    /* A rule that is stored under another spelling of the name is replaced only by that. */
    if (in_force->source == FROM_POLICY && in_force->tables && !strpbrk(in_force->tables, "*?["))
        tables = in_force->tables;
    r.decided_by = find_override(a, in_force, tables);
    if (r.decided_by)
        return r;
    buffer line = {.arena = a};
    buffer_printf(&line, "dredge policy %s",
                  shell_word(a, basis->lake_name ? basis->lake_name : v->status->label));
    if (basis->project_file)
        buffer_printf(&line, " --project %s", shell_word(a, basis->project_file));
    if (basis->metadata_schema)
        buffer_printf(&line, " --metadata-schema %s", shell_word(a, basis->metadata_schema));
    if (tables)
        buffer_printf(&line, " --table %s", shell_word(a, tables));
    buffer_printf(&line, " --set %s=%s", r.setting, value);
    r.command = buffer_text(&line);
    return r;
}

static bool churns(const table_profile *t) {
    return !t->status.dropped &&
           (t->verdict.pattern == INGEST_STREAMING || t->verdict.pattern == INGEST_UPDATE_HEAVY);
}

/* The hour with the fewest commits, each weighed by how near to it they come. */
static int quietest_hour(const int64_t *commits_by_hour) {
    int best = 0;
    double least = 0;
    for (int hour = 0; hour < HOURS_A_DAY; hour++) {
        double load = 0;
        for (int other = 0; other < HOURS_A_DAY; other++) {
            const int apart = (other - hour + HOURS_A_DAY) % HOURS_A_DAY;
            const int distance = MIN(apart, HOURS_A_DAY - apart);
            load += (double)commits_by_hour[other] / (1 + distance * distance);
        }
        if (hour == 0 || load < least) {
            best = hour;
            least = load;
        }
    }
    return best;
}

static recommendation choose_schedule(const adviser *v) {
    arena *a = v->arena;
    for (size_t i = 0; i < v->basis->table_count; i++) {
        const table_profile *t = &v->basis->tables[i];
        if (churns(t) && t->verdict.gap_us <= HOUR_US / 2)
            return (recommendation){
                .setting = "schedule",
                .value = "0 * * * *",
                .evidence = arena_printf(a, "hourly, since %s takes a commit every %s",
                                         t->status.name, format_duration(a, t->verdict.gap_us))};
    }
    const int64_t *by_hour = v->basis->commits_by_hour;
    const int hour = quietest_hour(by_hour);
    int64_t commits = 0;
    for (int i = 0; i < HOURS_A_DAY; i++)
        commits += by_hour[i];
    return (recommendation){
        .setting = "schedule",
        .value = arena_printf(a, "0 %d * * *", hour),
        .evidence = arena_printf(a, "daily, in the quietest hour: %02d:00 UTC saw %s of %s commits",
                                 hour, format_count(a, by_hour[hour]), format_count(a, commits))};
}

static void advise_cleanup(adviser *v) {
    const lake_status *s = v->status;
    for (size_t i = 0; s->cleanup_us > DAY_US && i < v->basis->table_count; i++) {
        const table_profile *t = &v->basis->tables[i];
        if (t->status.stored_copies <= 2)
            continue;
        const char *evidence = arena_printf(
            v->arena,
            "%s will be stored about %.0f times; this makes it %.0f, with the same time travel",
            t->status.name, t->status.stored_copies,
            pattern_stored_copies(&t->verdict, t->window.expire_us + DAY_US));
        propose(v, &v->maintain, 6, of_rule(v, NULL, &v->basis->cleanup_rule, "1d", evidence));
        return;
    }
}

static void advise_files(adviser *v, const table_profile *t) {
    arena *a = v->arena;
    const char *name = t->status.name;
    const bool updated = t->verdict.pattern == INGEST_UPDATE_HEAVY;
    const int target_mb = updated ? UPDATED_TARGET_MB : STREAMING_TARGET_MB;
    buffer keys = {.arena = a};
    if (t->target_bytes > (int64_t)target_mb << 20U)
        propose(v, &keys, 8,
                of_rule(v, t, &t->target_rule, arena_printf(a, "%dMB", target_mb),
                        arena_printf(a, "%s; smaller files make each %s cheaper",
                                     t->verdict.evidence, updated ? "rewrite" : "merge")));
    if (updated && t->rewrite_threshold > updated_threshold)
        propose(v, &keys, 8,
                of_rule(v, t, &t->threshold_rule, arena_printf(a, "%g", updated_threshold),
                        arena_printf(
                            a, "%s of %s rows in its files are deleted; a file now waits for %g%%",
                            format_count(a, t->status.deleted_rows),
                            format_count(a, t->status.rows), 100 * t->rewrite_threshold)));
    if (keys.bytes)
        buffer_printf(&v->tables, "      %s:\n%s", document_quote(a, name), keys.data);
}

static void advise_inlining(adviser *v, const table_profile *t) {
    arena *a = v->arena;
    const int64_t commits = t->activity.by_kind[WRITE_INSERT].count;
    if (t->verdict.pattern != INGEST_STREAMING || commits * 2 < t->activity.commits.count)
        return;
    const int64_t rows = t->activity.written_rows / commits;
    const int64_t limit =
        rows * 2 <= MOST_INLINED_ROWS / 10 ? MOST_INLINED_ROWS / 10 : MOST_INLINED_ROWS;
    if (rows * 2 > limit || limit <= t->inlining_rows)
        return;
    const char *name = t->status.name;
    recommendation r = {
        .table = name,
        .setting = "data_inlining_row_limit",
        .value = arena_printf(a, "%lld", (long long)limit),
        .evidence = arena_printf(
            a, "%s commits wrote files, of %s rows on average; inlined, they write none",
            format_count(a, commits), format_count(a, rows))};
    const size_t schema_bytes = strlen(name) - strlen(t->short_name);
    const char *schema = arena_strndup(a, name, schema_bytes ? schema_bytes - 1 : 0);
    r.sql = arena_printf(a, "CALL lake.set_option('%s', %s, schema => %s, table_name => %s);",
                         r.setting, r.value, sql_quote_text(a, schema),
                         sql_quote_text(a, t->short_name));
    LIST_ADD(a, &v->status->advice, r);
    buffer_printf(&v->calls, "# %s\n# %s\n", r.evidence, utf8_printable(a, r.sql));
}

static void add_section(buffer *yaml, const char *heading, const buffer *section) {
    if (section->bytes)
        buffer_printf(yaml, "%s\n%s", heading, section->data);
}

void advise(lake_status *s, arena *a, const advice_basis *basis) {
    adviser v = {s, a, basis, {.arena = a}, {.arena = a}, {.arena = a}};
    buffer schedule = {.arena = a}, yaml = {.arena = a};
    propose(&v, &schedule, 4, choose_schedule(&v));
    advise_cleanup(&v);
    for (size_t i = 0; i < basis->table_count; i++) {
        if (churns(&basis->tables[i])) {
            advise_files(&v, &basis->tables[i]);
            advise_inlining(&v, &basis->tables[i]);
        }
    }
    const char *name = basis->lake_name ? document_quote(a, basis->lake_name) : "lake";
    buffer_printf(&yaml, "lakes:\n  %s:\n    catalog: %s\n", name, document_quote(a, s->label));
    if (basis->metadata_schema)
        buffer_printf(&yaml, "    metadata_schema: %s\n",
                      document_quote(a, basis->metadata_schema));
    add_section(&yaml, "    maintain:", &v.maintain);
    add_section(&yaml, "    tables:", &v.tables);
    buffer_printf(&yaml, "jobs:\n  maintain:\n    lake: %s\n%s    steps:\n      - maintain: {}\n",
                  name, schedule.data);
    add_section(
        &yaml,
        "# Inlining is an option of DuckLake. Set it with the lake attached as `lake`:", &v.calls);
    s->advice_yaml = yaml.data;
}

/* Reads the tokens of commits, and names the pattern that they make. */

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

bool change_next(write_kind *kind, int64_t *table_id, const char **changes_made) {
    static const struct {
        const char *prefix;
        write_kind kind;
    } tokens[] = {
        {"inserted_into_table:", WRITE_INSERT}, {"inlined_insert:", WRITE_INLINED_INSERT},
        {"deleted_from_table:", WRITE_DELETE},  {"inlined_delete:", WRITE_DELETE},
        {"dropped_table:", WRITE_DROP},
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
    const int64_t deletes = t->by_kind[WRITE_DELETE].count;
    return deletes >= 2 && t->live_rows > 0 && t->files_with_deletes == 0 &&
           t->ended_rows / deletes >= t->live_rows - t->live_rows / 2;
}

ingest_verdict pattern_recognise(arena *a, const table_activity *t) {
    if (t->by_kind[WRITE_DROP].count >= 2)
        return rebuilt(a, &t->by_kind[WRITE_DROP], "replaced");
    if (is_refilled(t))
        return rebuilt(a, &t->by_kind[WRITE_DELETE], "emptied and refilled");
    const int64_t commits = t->commits.count, deletes = t->by_kind[WRITE_DELETE].count;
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
