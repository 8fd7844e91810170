/* The status of a lake: one pass over each part of the catalog, the account of its bytes and
 * files, then the verdicts. */
#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "base/units.h"
#include "compact/compact.h"
#include "compact/plan/age.h"
#include "compact/plan/order/overlap.h"
#include "inspect/status_work.h"
#include "lake/inlined/inlined.h"
#include "lake/state/released.h"
#include "parquet/footer.h"

#include <inttypes.h>
#include <string.h>

enum {
    DEFAULT_INLINING_ROWS = 10, /* DuckLake's */
};

table_profile *status_profile(const status_work *w, int64_t table_id) {
    const lake_table *table = lake_find_table(w->lake, table_id);
    return table ? &w->profiles.items[w->profile_of[table - w->lake->tables.items]] : NULL;
}

static status read_options(table_profile *p, const status_work *w, const lake_table *table,
                           error *err) {
    const table_policy *policy = &w->settings->policy;
    const table_choice choice = policy_choose(policy, w->lake, table);
    plan_rules rules;
    TRY(choice_rules(&rules, &choice, w->lake, table, err));
    p->window = table_window_of(&(history_rules){.expire_us = w->out->expire_us,
                                                 .cleanup_us = w->out->cleanup_us,
                                                 .windows = policy->windows},
                                table->id);
    p->target_bytes = rules.target_bytes;
    p->rewrite_threshold = rules.rewrite_threshold;
    if (!choice.chosen)
        p->status.passed_over_because = policy_covers(policy, table)
                                            ? "its option auto_compact is off"
                                            : "the setting `table` leaves it out";
    p->target_rule = rule_for_table(&w->rules, rule_option("target_file_size"), table);
    p->threshold_rule = rule_for_table(&w->rules, rule_option("rewrite_delete_threshold"), table);
    const char *limit = lake_get_option(w->lake, table, "data_inlining_row_limit");
    error ignored;
    if (!limit || parse_count(&p->inlining_rows, limit, &ignored) != OK)
        p->inlining_rows = DEFAULT_INLINING_ROWS;
    return OK;
}

/* In quotes, as in SQL, if it could otherwise be read as another name. */
static const char *label_part(arena *a, const char *part) {
    const bool plain =
        *part && !strchr(part, '.') && !strchr("\" ", *part) && !text_ends_with(part, " ");
    return plain ? part : sql_quote_name(a, part);
}

static const char *label_of(arena *a, const lake_table *table) {
    const size_t schema_bytes = strlen(table->name) - strlen(table->short_name) - 1;
    return arena_printf(a, "%s.%s", label_part(a, arena_strndup(a, table->name, schema_bytes)),
                        label_part(a, table->short_name));
}

/* A text by which a table can be found: its label, its name or its folder. */
typedef struct table_key {
    const char *text;
    const lake_table *table;
} table_key;

typedef LIST(table_key) table_index;

/* Of one text, the table that exists comes first, then the newest. A key without a table, which
 * is for searching, comes before them all. */
static int compare_keys(const void *left, const void *right) {
    const table_key *one = left, *other = right;
    const lake_table *x = one->table, *y = other->table;
    const int order = strcmp(one->text, other->text);
    if (order != 0 || !x || !y)
        return order;
    return x->dropped != y->dropped ? COMPARE(x->dropped, y->dropped) : COMPARE(y->id, x->id);
}

static const lake_table *index_find(const table_index *index, const char *text) {
    const table_key key = {.text = text};
    const size_t at = LIST_LOWER_BOUND(index, &key, compare_keys);
    return at < index->count && text_equal(index->items[at].text, text) ? index->items[at].table
                                                                        : NULL;
}

/* The table that exists in the place of a dropped one, or NULL. dbt builds x__dbt_tmp, renames x to
 * x__dbt_backup and the new table to x, and drops the old one. Once the old names have expired,
 * the folder that they share still tells. */
static const lake_table *find_heir(const table_index *labels, const table_index *folders,
                                   const lake_table *dropped) {
    SCRATCH(a);
    for (const lake_table *named = dropped; named; named = named->earlier) {
        const lake_table *heir = index_find(labels, label_of(a, named));
        if (heir && !heir->dropped)
            return heir;
    }
    return dropped->folder ? index_find(folders, dropped->folder) : NULL;
}

static status add_profile(status_work *w, const lake_table *table, const char *label, error *err) {
    table_profile p = {.status = {.name = arena_strdup(w->result, table->name),
                                  .label = arena_strdup(w->result, label),
                                  .dropped = table->dropped,
                                  .median_file_bytes = NONE,
                                  .overlapping_files = NONE,
                                  .overlap_depth = NONE},
                       .short_name = table->short_name};
    if (read_options(&p, w, table, err) != OK)
        return fail_within(err, "%s", table->name);
    w->profile_of[table - w->lake->tables.items] = w->profiles.count;
    LIST_ADD(&w->arena, &w->profiles, p);
    return OK;
}

static status open_profiles(status_work *w, error *err) {
    SCRATCH(a);
    const lake_table *tables = w->lake->tables.items;
    const size_t count = w->lake->tables.count;
    table_index labels = {0}, folders = {0};
    for (size_t i = 0; i < count; i++) {
        LIST_ADD(a, &labels, (table_key){label_of(a, &tables[i]), &tables[i]});
        if (!tables[i].dropped && tables[i].folder)
            LIST_ADD(a, &folders, (table_key){tables[i].folder, &tables[i]});
    }
    LIST_SORT(&labels, compare_keys);
    LIST_SORT(&folders, compare_keys);
    w->profile_of = NEW_ARRAY(&w->arena, size_t, count);
    for (size_t i = 0; i < labels.count; i++) {
        const char *label = labels.items[i].text;
        const lake_table *table = labels.items[i].table;
        if (table->dropped)
            continue;
        if (index_find(&labels, label) != table) /* a nested schema, and one with a dot */
            label = arena_printf(a, "%s (table %" PRId64 ")", label, table->id);
        TRY(add_profile(w, table, label, err));
    }
    for (size_t i = 0; i < labels.count; i++) {
        const char *label = labels.items[i].text;
        const lake_table *table = labels.items[i].table;
        if (!table->dropped)
            continue;
        const lake_table *heir = find_heir(&labels, &folders, table);
        const size_t made = w->profiles.count;
        if (heir)
            w->profile_of[table - tables] = w->profile_of[heir - tables];
        else if (made && text_equal(w->profiles.items[made - 1].status.label, label))
            w->profile_of[table - tables] = made - 1;
        else
            TRY(add_profile(w, table, label, err));
    }
    return OK;
}

static status read_usage(status_work *w, error *err) {
    SCRATCH(query);
    SCRATCH(row);
    sql_rows *rows;
    int64_list deleted_ids; /* released files, which take no room any more */
    int64_list going_ids;   /* those, and the ones that are being deleted */
    TRY(lake_read_usage(&rows, query, w->lake, err));
    TRY(lake_list_released(&deleted_ids, query, w->lake, RELEASE_DELETED, err));
    TRY(lake_list_released(&going_ids, query, w->lake, RELEASE_CLAIMED, err));
    for (used_file f; lake_next_used(&f, rows); arena_free(row)) {
        const bool deleted = int64_list_has(&deleted_ids, f.id);
        if (!deleted)
            bytes_add_file(w, row, &f, int64_list_has(&going_ids, f.id));
        history_add_file(w, &f, deleted);
        TRY(stop_check(err));
    }
    return OK;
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

static status measure_order(status_work *w, error *err) {
    overlap_list tables;
    TRY(overlap_measure(&tables, &w->arena, w->lake, err));
    for (size_t i = 0; i < tables.count; i++) {
        const table_overlap *o = &tables.items[i];
        table_status *t = &status_profile(w, o->table_id)->status;
        t->overlapping_files = o->sorted ? o->overlapping_files : NONE;
        t->overlap_depth = o->sorted ? o->depth : NONE;
        t->misplaced_files = o->misplaced_files;
        t->hidden_files = o->hidden_files;
    }
    return OK;
}

static const char *flag_reason(arena *a, const compact_forecast *f) {
    if (f->mergeable_files > 0)
        return arena_printf(a, "%s files can merge into %s", format_count(a, f->mergeable_files),
                            format_count(a, f->files_after_merge));
    if (f->files_to_rewrite > 0)
        return arena_printf(a, "deleted rows are worth removing from %s of its files",
                            format_count(a, f->files_to_rewrite));
    if (f->files_to_arrange > 0 || f->files_to_cluster > 0)
        return arena_printf(a, "%s of its files are due to be sorted or repartitioned",
                            format_count(a, MAX(f->files_to_arrange, f->files_to_cluster)));
    if (f->rows_to_flush > 0)
        return arena_printf(a, "the catalog holds %s of its rows inlined",
                            format_count(a, f->rows_to_flush));
    return arena_printf(a, "deletes are due to be flushed for %s of its files",
                        format_count(a, f->delete_files_to_write));
}

/* Rows age even in a table that is not compacted. */
static status flag_old_rows(status_work *w, const row_rule *rule, error *err) {
    const lake_table *table = lake_find_table(w->lake, rule->table_id);
    if (!table || table->dropped || !rule->ttl.column)
        return OK;
    table_status *t = &status_profile(w, table->id)->status;
    const status counted = age_count_files(&t->files_to_age, w->lake, table, &rule->ttl, err);
    if (counted == INVALID || counted == CORRUPT) {
        observer_tell(w->observer, NOTICE_INFO, table->name, "no row ages: %s", err->message);
        return OK;
    }
    TRY(counted);
    if (t->files_to_age && !t->needs_maintenance) {
        t->needs_maintenance = true;
        t->flagged_because = arena_printf(w->result, "rows are past its row_ttl in %s of its files",
                                          format_count(w->result, t->files_to_age));
    }
    return OK;
}

/* Maintenance expires before it merges, so the planner is given what expiry would keep. */
static status ask_planner(status_work *w, error *err) {
    const compact_request request = {
        .lake = w->lake, .policy = &w->settings->policy, .horizons = &w->retained};
    forecast_list forecasts;
    TRY(compact_foresee(&forecasts, &w->arena, &request, &w->retained.kept, err));
    for (size_t i = 0; i < forecasts.count; i++) {
        const compact_forecast *f = &forecasts.items[i];
        table_status *t = &status_profile(w, f->table_id)->status;
        t->mergeable_files = f->mergeable_files;
        t->files_after_merge = f->files_after_merge;
        t->files_to_rewrite = f->files_to_rewrite;
        t->needs_maintenance = !t->passed_over_because;
        t->flagged_because = t->needs_maintenance ? flag_reason(w->result, f) : NULL;
    }
    const row_rules *rules = &w->settings->policy.row_rules;
    for (size_t i = 0; i < rules->count; i++)
        TRY(flag_old_rows(w, &rules->items[i], err));
    return OK;
}

static void judge_table(status_work *w, table_profile *p) {
    table_status *t = &p->status;
    p->activity.live_rows = t->rows - t->deleted_rows;
    p->verdict = pattern_recognise(w->result, &p->activity);
    t->pattern = p->verdict.pattern;
    t->pattern_evidence = p->verdict.evidence;
    const bool forever = MAX(p->window.expire_us, p->window.cleanup_us) == KEEP_FOREVER;
    t->stored_copies =
        forever ? 0
                : pattern_stored_copies(&p->verdict, p->window.expire_us + p->window.cleanup_us);
}

static int64_t known_bytes(const byte_account *stored) {
    return stored->live.bytes + stored->history.bytes + MAX(stored->queued.bytes, 0) +
           MAX(stored->orphaned.bytes, 0) + MAX(stored->foreign.bytes, 0);
}

bool table_needs_attention(const table_status *t) {
    return t->missing_files > 0 || t->hidden_files > 0 || t->needs_maintenance;
}

static int urgency(const table_status *t) {
    return (t->missing_files > 0) + table_needs_attention(t);
}

static int compare_sizes(const table_status *x, const table_status *y) {
    const int64_t x_bytes = known_bytes(&x->stored), y_bytes = known_bytes(&y->stored);
    return x_bytes != y_bytes ? COMPARE(y_bytes, x_bytes) : strcmp(x->label, y->label);
}

static int compare_profiles(const void *left, const void *right) {
    return compare_sizes(&((const table_profile *)left)->status,
                         &((const table_profile *)right)->status);
}

static int compare_urgency(const void *left, const void *right) {
    const int x = urgency(left), y = urgency(right);
    return x != y ? COMPARE(y, x) : compare_sizes(left, right);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const table_status *)left)->name, ((const table_status *)right)->name);
}

static void order_tables(lake_status *s) {
    LIST_SORT(&s->tables, compare_names);
    for (size_t i = 1; i < s->tables.count; i++) {
        table_status *t = &s->tables.items[i];
        if (compare_names(t - 1, t) == 0)
            t[-1].name_is_shared = t->name_is_shared = true;
    }
    LIST_SORT(&s->tables, compare_urgency);
}

/* Moves the profiles, so status_profile is of no use afterwards. */
static void conclude(status_work *w) {
    lake_status *s = w->out;
    s->total_bytes = known_bytes(&s->stored);
    LIST_SORT(&w->profiles, compare_profiles);
    for (size_t i = 0; i < w->profiles.count; i++) {
        table_profile *p = &w->profiles.items[i];
        judge_table(w, p);
        const table_status *t = &p->status;
        if (!t->dropped || known_bytes(&t->stored) > 0 || t->inlined_rows > 0 ||
            t->missing_files > 0)
            LIST_ADD(w->result, &s->tables, *t);
    }
    order_tables(s);
    const settings *given = w->settings->given;
    advise(
        s, w->result,
        &(advice_basis){.tables = w->profiles.items,
                        .table_count = w->profiles.count,
                        .commits_by_hour = w->commits_by_hour,
                        .cleanup_rule = rule_for_lake(&w->rules, rule_option("cleanup_older_than")),
                        .project_file = given->project_file,
                        .lake_name = given->lake_name,
                        .metadata_schema = given->metadata_schema});
}

static void fill_totals(lake_status *s) {
    lake_totals *totals = &s->totals;
    totals->live_files = s->stored.live.files;
    totals->live_bytes = s->stored.live.bytes;
    totals->history_files = s->stored.history.files;
    totals->history_bytes = s->stored.history.bytes;
    totals->queued_files = s->stored.queued.files;
    for (size_t i = 0; i < s->tables.count; i++)
        totals->tables += !s->tables.items[i].dropped;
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
    TRY(measure_order(w, err));
    TRY(count_inlined(w, err));
    TRY(ask_planner(w, err));
    TRY(lake_read_hold(&w->out->hold, w->result, w->lake, err));
    TRY(lake_catalog_bytes(&w->out->totals.catalog_bytes, &w->arena, w->lake, err));
    if (!w->settings->tables_only)
        TRY(care_describe(w, err));
    conclude(w);
    fill_totals(w->out);
    return OK;
}

status inspect_status(lake_status *out, arena *a, lake *l, const status_settings *settings,
                      observer *o, error *err) {
    *out = (lake_status){.label = arena_strdup(a, l->label),
                         .data_path = arena_strdup(a, l->data_path),
                         .totals.taken_us = clock_now_us(),
                         .backups = {.taken_us = NONE, .drill.ended_us = NONE},
                         .expire_us = settings->expire_us,
                         .cleanup_us = settings->cleanup_us};
    status_work work = {.out = out,
                        .result = a,
                        .lake = l,
                        .settings = settings,
                        .observer = o,
                        .rules = policy_rulebook(settings->given, l)};
    const status result = gather(&work, err);
    arena_free(&work.arena);
    return result;
}

/* Measures the live data files in one pass. */

enum {
    TINY_GROUP_ROWS = 10000,
    TINY_GROUP_BYTES = 1 << 20,
    MOST_SAMPLED_FOOTERS = 200,
    MOST_SAMPLED_OF_TABLE = 20,
};

typedef struct file_pass {
    status_work *work;
    int64_t sampled;

    table_profile *table; /* NULL while the files are those of no table that exists */
    int64_list sizes;
    int64_t tiny_files, sampled_of_table;
} file_pass;

static bool is_tiny(const stored_file *f, int64_t row_groups) {
    return f->rows / row_groups < TINY_GROUP_ROWS && f->bytes / row_groups < TINY_GROUP_BYTES;
}

/* A footer that cannot be read is for `check` to report. */
static bool sample_is_tiny(file_pass *p, const stored_file *f) {
    if (!p->work->inventory || !f->path || !store_traits_of(f->path)->in_place ||
        p->sampled == MOST_SAMPLED_FOOTERS || p->sampled_of_table == MOST_SAMPLED_OF_TABLE)
        return false;
    p->sampled++;
    p->sampled_of_table++;
    SCRATCH(a);
    parquet_footer footer;
    error ignored;
    return parquet_read_footer(&footer, a, f->path, f->key, &ignored) == OK &&
           footer.row_groups > 1 && is_tiny(f, footer.row_groups);
}

static size_t size_class(int64_t bytes) {
    static const int64_t limits[SIZE_CLASSES - 1] = {128 << 10, 1 << 20, 16 << 20, 128 << 20};
    size_t class = 0;
    while (class < COUNT_OF(limits) && bytes >= limits[class])
        class ++;
    return class;
}

static void measure_file(file_pass *p, const data_file *f) {
    table_status *t = &p->table->status;
    const int64_t deleted = data_file_deleted_rows(f);
    t->rows += MAX(f->file.rows, 0);
    t->deleted_rows += deleted;
    t->size_classes[size_class(f->file.bytes)]++;
    p->table->activity.live_files++;
    p->table->activity.files_with_deletes += deleted > 0;
    LIST_ADD(&p->work->arena, &p->sizes, f->file.bytes);
    if (is_tiny(&f->file, 1))
        p->tiny_files++;
    else
        t->tiny_row_group_files += sample_is_tiny(p, &f->file);
}

static void close_table(file_pass *p) {
    if (p->table && p->sizes.count) {
        LIST_SORT(&p->sizes, compare_int64);
        p->table->status.median_file_bytes = p->sizes.items[p->sizes.count / 2];
        if (p->sizes.count > 1) /* a small table in one file is as good as it gets */
            p->table->status.tiny_row_group_files += p->tiny_files;
    }
    p->sizes.count = 0;
    p->tiny_files = p->sampled_of_table = 0;
}

status files_measure(status_work *w, error *err) {
    SCRATCH(a);
    file_pass pass = {.work = w};
    file_scan *scan;
    TRY(lake_scan_files(&scan, a, w->lake, SCAN_ALL, err));
    for (int64_t table_id = NONE;;) {
        const scanned_file *file;
        TRY(stop_check(err));
        TRY(file_scan_next(&file, scan, err));
        if (!file)
            break;
        if (file->data.table_id != table_id) {
            table_id = file->data.table_id;
            close_table(&pass);
            pass.table = status_profile(w, table_id);
        }
        if (pass.table)
            measure_file(&pass, &file->data);
    }
    close_table(&pass);
    return OK;
}
