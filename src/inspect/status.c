/* Gathers the status of a lake: one pass over each part of the catalog, then the verdicts. */
#include "base/clock.h"
#include "base/stop.h"
#include "base/units.h"
#include "inspect/status_work.h"
#include "lake/inlined.h"

#include <string.h>

enum {
    FLAGGED_SAVED_FILES = 10,
    FLAGGED_INLINED_ROWS = 1000,
    DEFAULT_INLINING_ROWS = 10, /* DuckLake's */
};

table_profile *status_profile(const status_work *w, int64_t table_id) {
    const lake_table *table = lake_find_table(w->lake, table_id);
    return table ? &w->profiles.items[w->profile_of[table - w->lake->tables.items]] : NULL;
}

/* Of one name, the table that exists comes first, then the newest. */
static int compare_names(const void *left, const void *right) {
    const lake_table *x = *(const lake_table *const *)left, *y = *(const lake_table *const *)right;
    const int order = strcmp(x->name, y->name);
    if (order != 0)
        return order;
    return x->dropped != y->dropped ? COMPARE(x->dropped, y->dropped) : COMPARE(y->id, x->id);
}

static status read_options(table_profile *p, const status_work *w, const lake_table *table,
                           error *err) {
    const table_policy *policy = &w->settings->policy;
    const table_choice choice = policy_choose(policy, w->lake, table);
    plan_rules rules;
    TRY(choice_rules(&rules, &choice, w->lake, table, err));
    p->target_bytes = rules.target_bytes;
    p->rewrite_threshold = rules.rewrite_threshold;
    if (!choice.chosen)
        p->status.passed_over_because = policy_covers(policy, table)
                                            ? "its option auto_compact is off"
                                            : "the setting `table` leaves it out";
    const char *limit = lake_get_option(w->lake, table, "data_inlining_row_limit");
    error ignored;
    if (!limit || parse_count(&p->inlining_rows, limit, &ignored) != OK)
        p->inlining_rows = DEFAULT_INLINING_ROWS;
    return OK;
}

static status open_profiles(status_work *w, error *err) {
    const lake *l = w->lake;
    LIST(const lake_table *) by_name = {0};
    for (size_t i = 0; i < l->tables.count; i++)
        LIST_ADD(&w->arena, &by_name, &l->tables.items[i]);
    LIST_SORT(&by_name, compare_names);
    w->profile_of = NEW_ARRAY(&w->arena, size_t, l->tables.count);
    for (size_t i = 0; i < by_name.count; i++) {
        const lake_table *table = by_name.items[i];
        if (i == 0 || !table->dropped || strcmp(table->name, by_name.items[i - 1]->name) != 0) {
            table_profile p = {.status = {.name = arena_strdup(w->result, table->name),
                                          .dropped = table->dropped,
                                          .median_file_bytes = NONE},
                               .short_name = table->short_name};
            if (read_options(&p, w, table, err) != OK)
                return fail_within(err, "%s", table->name);
            LIST_ADD(&w->arena, &w->profiles, p);
        }
        w->profile_of[table - l->tables.items] = w->profiles.count - 1;
    }
    return OK;
}

static status read_usage(status_work *w, error *err) {
    arena query = {0}, row = {0};
    sql_rows *rows;
    status result = lake_read_usage(&rows, &query, w->lake, err);
    for (used_file f; result == OK && lake_next_used(&f, rows);) {
        bytes_add_file(w, &row, &f);
        history_add_file(w, &f);
        arena_free(&row);
        result = stop_check(err);
    }
    arena_free(&query);
    return result;
}

static status count_inlined(status_work *w, error *err) {
    inlined_list inlined = {0};
    TRY(lake_list_inlined(&inlined, &w->arena, w->lake, err));
    for (size_t i = 0; i < inlined.count; i++) {
        const inlined_table *one = &inlined.items[i];
        const int64_t deletes = one->schema_version == NONE ? one->rows : 0;
        w->out->inlined_deletes += deletes;
        w->out->inlined_rows += one->rows - deletes;
        table_profile *table = status_profile(w, one->table_id);
        if (table) {
            table->status.inlined_deletes += deletes;
            table->status.inlined_rows += one->rows - deletes;
        }
    }
    return OK;
}

static const char *flag_reason(arena *a, const table_profile *p) {
    const table_status *t = &p->status;
    const int64_t saved = t->mergeable_files - t->files_after_merge;
    if (saved >= FLAGGED_SAVED_FILES || (saved > 0 && saved * 2 >= p->activity.live_files))
        return arena_printf(a, "%s files can merge into %s", format_count(a, t->mergeable_files),
                            format_count(a, t->files_after_merge));
    if (t->files_to_rewrite > 0)
        return arena_printf(a, "deleted rows are worth removing from %s of its files",
                            format_count(a, t->files_to_rewrite));
    if (t->inlined_rows + t->inlined_deletes >= FLAGGED_INLINED_ROWS)
        return arena_printf(a, "%s rows and deletes are inlined in the catalog",
                            format_count(a, t->inlined_rows + t->inlined_deletes));
    return NULL;
}

static void judge_table(status_work *w, table_profile *p) {
    table_status *t = &p->status;
    p->activity.live_rows = t->rows - t->deleted_rows;
    p->verdict = pattern_recognise(w->result, &p->activity);
    t->pattern = p->verdict.pattern;
    t->pattern_evidence = p->verdict.evidence;
    t->stored_copies = pattern_stored_copies(&p->verdict, w->out->expire_us + w->out->cleanup_us);
    t->flagged_because = t->dropped || t->passed_over_because ? NULL : flag_reason(w->result, p);
    t->needs_maintenance = t->flagged_because != NULL;
}

static int64_t known_bytes(const byte_account *stored) {
    return stored->live.bytes + stored->history.bytes + MAX(stored->queued.bytes, 0) +
           MAX(stored->orphaned.bytes, 0) + MAX(stored->foreign.bytes, 0);
}

static int compare_sizes(const void *left, const void *right) {
    const table_status *x = &((const table_profile *)left)->status;
    const table_status *y = &((const table_profile *)right)->status;
    const int64_t x_bytes = known_bytes(&x->stored), y_bytes = known_bytes(&y->stored);
    return x_bytes != y_bytes ? COMPARE(y_bytes, x_bytes) : strcmp(x->name, y->name);
}

/* Moves the profiles, so status_profile is of no use afterwards. */
static void conclude(status_work *w) {
    lake_status *s = w->out;
    s->total_bytes = known_bytes(&s->stored);
    LIST_SORT(&w->profiles, compare_sizes);
    for (size_t i = 0; i < w->profiles.count; i++) {
        table_profile *p = &w->profiles.items[i];
        judge_table(w, p);
        if (!p->status.dropped || known_bytes(&p->status.stored) > 0 || p->status.inlined_rows > 0)
            LIST_ADD(w->result, &s->tables, p->status);
    }
    advise(s, w->result,
           &(advice_basis){.tables = w->profiles.items,
                           .table_count = w->profiles.count,
                           .commits_by_hour = w->commits_by_hour,
                           .lake_name = w->settings->lake_name,
                           .metadata_schema = w->settings->metadata_schema});
}

static status gather(status_work *w, error *err) {
    TRY(bytes_open(w, err));
    TRY(policy_check(&w->settings->policy, w->lake, err));
    TRY(open_profiles(w, err));
    TRY(history_open(w, err));
    TRY(read_usage(w, err));
    TRY(bytes_finish(w, err));
    TRY(history_read_commits(w, err));
    TRY(history_find_growth(w, err));
    TRY(files_measure(w, err));
    TRY(count_inlined(w, err));
    TRY(lake_read_hold(&w->out->hold, w->result, w->lake, err));
    TRY(lake_catalog_bytes(&w->out->catalog_bytes, &w->arena, w->lake, err));
    conclude(w);
    return OK;
}

status inspect_status(lake_status *out, arena *a, lake *l, const status_settings *settings,
                      observer *o, error *err) {
    *out = (lake_status){.label = arena_strdup(a, l->label),
                         .data_path = arena_strdup(a, l->data_path),
                         .taken_us = clock_now_us(),
                         .expire_us = settings->expire_us,
                         .cleanup_us = settings->cleanup_us};
    status_work work = {.out = out, .result = a, .lake = l, .settings = settings, .observer = o};
    const status result = gather(&work, err);
    arena_free(&work.arena);
    return result;
}
