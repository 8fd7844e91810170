/* Plans every table on one snapshot of the source, writes their files, and commits them together.
 * lake/state/shares.h tells why a crash at any point leaves both lakes in step. */
#include "share/publish/publish.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "base/text.h"
#include "lake/catalog/transaction.h"
#include "lake/files/data_path.h"
#include "lake/history/snapshots.h"
#include "lake/state/erasures.h"
#include "lake/state/released.h"
#include "policy/policy.h"
#include "share/publish/rows.h"
#include "share/publish/target.h"
#include "sql/duckdb/extras.h"

#include <string.h>

static const int64_t engine_bytes = INT64_C(128) << 20;
static const int64_t reader_grace_us = HOUR_US;

typedef struct table_plan {
    const char *fingerprint;
    const char *rebuilt_because;
    int64_t target_id; /* of the table that goes on, or NONE */
    difference difference;
} table_plan;

typedef struct publisher {
    arena *arena;
    share_spec share;
    settings of_source, of_target;
    lake *source, *target;
    const char *owner;
    publication last;
    int64_t target_head;
    share_records records;
    work_context work_context;
    const char **obstacles; /* for each table: what a refresh of it has run into, or NULL */

    arena attempt; /* holds the rest */
    int64_t snapshot;
    selection_list selections;
    table_plan *plans;
    refresh_commit commit;
} publisher;

static status open_source(publisher *p, const settings *s, error *err) {
    static const option_set options = {.groups = {lake_options, attach_options, machine_options}};
    option_value lake_name = {.name = "lake", .text = p->share.to};
    const option_values values = {&lake_name, 1, 1};
    TRY(settings_derive(&p->of_target, s, &options, &values, err));
    lake_name.text = p->share.from;
    TRY(settings_derive(&p->of_source, s, &options, &values, err));
    sql_duckdb_choose(p->of_source.duckdb ? p->of_source.duckdb : p->of_target.duckdb);
    TRY(policy_open_lake(&p->source, p->arena, &p->of_source, LAKE_WRITE, err));
    if (p->source->delegated)
        return fail(err, UNSUPPORTED,
                    "dredge cannot read the files of %s itself, so it cannot "
                    "publish from it",
                    p->source->label);
    return lake_require_anchor(p->source, NULL, err);
}

static status open_target(publisher *p, error *err) {
    const char *identity = arena_printf(p->arena, "%s %s", p->source->mark, p->share.name);
    p->owner = crypto_sha256_hex(p->arena, identity, strlen(identity));
    TRY(published_open(&p->target, &p->last, p->arena, &p->of_target, &p->of_source, p->source,
                       p->owner, err));
    lake_head head;
    TRY(lake_read_head(&head, p->target, err));
    p->target_head = head.snapshot;
    p->records = (share_records){p->source, p->target->mark};
    return shares_prepare(&p->records, err);
}

/* Planning. */

static status select_tables(publisher *p, error *err) {
    arena_free(&p->attempt);
    lake_head head;
    TRY(lake_read_head(&head, p->source, err));
    p->snapshot = head.snapshot;
    return selections_make(&p->selections, &p->attempt, p->source, &p->share, p->snapshot, err);
}

static int64_t find_published(const lake *target, const char *full_name) {
    for (size_t i = 0; i < target->tables.count; i++)
        if (!target->tables.items[i].dropped && text_equal(target->tables.items[i].name, full_name))
            return target->tables.items[i].id;
    return NONE;
}

/* Whoever listed a struct has not seen the fields that it gains later. */
static status refuse_new_fields(publisher *p, const selection *s, error *err) {
    const lake_table *table = lake_find_table(p->target, find_published(p->target, s->full_name));
    if (!table || !s->named.count)
        return OK;
    SCRATCH(a);
    table_layout *layout;
    const column *published;
    TRY(lake_read_layout(&layout, a, p->target, table, err));
    TRY(layout_columns(&published, layout, layout->eras.count - 1, err));
    return selection_check_fields(s, published, err);
}

/* Sets the snapshot that the target shows of a table, or else why that is of no use. */
static status find_base(int64_t *base, const char **reason, publisher *p, size_t at,
                        const shared_states *states, error *err) {
    const selection *s = &p->selections.items[at];
    const int64_t table_id = s->layout->table->id;
    *base = NONE;
    for (size_t i = 0; i < states->count; i++)
        if (text_equal(states->items[i].fingerprint, p->plans[at].fingerprint))
            *base = states->items[i].snapshot;
    int64_t erased;
    int64_list released = {0};
    TRY(lake_last_erasure(&erased, p->source, table_id, err));
    if (*base != NONE)
        TRY(lake_list_released_tables(&released, &p->attempt, p->source, *base, err));
    const bool lost = !states->count || int64_list_has(&released, table_id);
    *reason = find_published(p->target, s->full_name) == NONE ? "it is new to the target"
              : p->last.snapshot != p->target_head ? "another writer has changed the target"
              : lost                               ? "the history since the last refresh is gone"
              : *base == NONE  ? "its definition, the key or the source's columns have changed"
              : erased > *base ? "rows were erased"
              : s->reads_clock ? "it depends on the time"
                               : p->obstacles[at];
    return OK;
}

/* Such a failure of a refresh is no reason to give up, as a rebuild reads less. */
static bool rebuild_may_help(publisher *p, size_t at, status result, const error *err) {
    if (p->plans[at].rebuilt_because ||
        (result != NOT_FOUND && result != CORRUPT && result != UNSUPPORTED))
        return false;
    p->obstacles[at] = arena_strdup(p->arena, err->message);
    return true;
}

static status plan_table(publisher *p, size_t at, const shared_states *states, error *err) {
    const selection *s = &p->selections.items[at];
    table_plan *plan = &p->plans[at];
    *plan = (table_plan){.fingerprint =
                             selection_fingerprint(&p->attempt, s, p->share.key, p->target->mark),
                         .difference = {.arena = &p->attempt}};
    as_of then = {.work_context = &p->work_context, .lake = p->source, .layout = s->layout};
    TRY(find_base(&then.snapshot, &plan->rebuilt_because, p, at, states, err));
    if (plan->rebuilt_because)
        TRY(refuse_new_fields(p, s, err));
    plan->target_id = plan->rebuilt_because ? NONE : find_published(p->target, s->full_name);
    if (!plan->rebuilt_because && then.snapshot == p->snapshot)
        return OK;
    const status result = difference_add_table(
        &plan->difference, &then, plan->rebuilt_because ? ONLY_NOW : THEN_AND_NOW, err);
    return rebuild_may_help(p, at, result, err) ? plan_table(p, at, states, err) : result;
}

/* CONFLICT if the source has moved on, or has lost a snapshot that the plan builds on. */
static status plan_tables(publisher *p, error *err) {
    shared_states states, after;
    TRY(shares_read_states(&states, &p->attempt, &p->records, p->last.refresh, err));
    p->plans = NEW_ARRAY(&p->attempt, table_plan, p->selections.count);
    for (size_t i = 0; i < p->selections.count; i++)
        if (plan_table(p, i, &states, err) != OK)
            return fail_within(err, "cannot publish %s", p->selections.items[i].full_name);
    lake_head head;
    TRY(lake_read_head(&head, p->source, err));
    TRY(shares_read_states(&after, &p->attempt, &p->records, p->last.refresh, err));
    if (head.snapshot != p->snapshot || after.count != states.count)
        return fail(err, CONFLICT, "%s changed while it was read; publish again", p->source->label);
    return OK;
}

static status plan_afresh(lake *l, arena *a, void *context, error *err) {
    (void)l;
    (void)a;
    TRY(select_tables(context, err));
    return plan_tables(context, err);
}

/* A plan reads delete files, and SQLite's writers would wait for a transaction that long. So it
 * takes one only where a writer has come between. */
static status make_plan(publisher *p, error *err) {
    const status result = plan_tables(p, err);
    return result == CONFLICT ? lake_read_steadily(p->source, plan_afresh, p, err) : result;
}

/* Writing. */

static status write_table(table_outcome *out, publisher *p, size_t at, error *err) {
    arena *a = &p->attempt;
    const selection *s = &p->selections.items[at];
    const table_plan *plan = &p->plans[at];
    published_table table = {
        .schema = s->schema, .name = s->name, .columns = &s->columns, .id = plan->target_id};
    table_refresh r = {.arena = a,
                       .selection = s,
                       .key = p->share.key,
                       .difference = &plan->difference,
                       .work_context = &p->work_context,
                       .records = &p->records,
                       .target = p->target,
                       .table = &table};
    TRY(refresh_rows(&r, err));
    *out = (table_outcome){arena_strdup(p->arena, s->full_name), plan->rebuilt_because,
                           r.rows_written, r.rows_removed};
    if (table.id != NONE && !table.files.count && !table.ended_files.count)
        return OK;
    TRY(published_summarize(&table, a, p->target, NONE, err));
    LIST_ADD(a, &p->commit.tables, table);
    return OK;
}

static status write_tables(publish_result *out, publisher *p, error *err) {
    TRY(make_plan(p, err));
    p->commit = (refresh_commit){0};
    out->tables.count = 0;
    for (size_t i = 0; i < p->selections.count; i++) {
        table_outcome outcome;
        const status result = write_table(&outcome, p, i, err);
        if (rebuild_may_help(p, i, result, err)) {
            TRY(select_tables(p, err));
            return write_tables(out, p, err);
        }
        if (result != OK)
            return fail_within(err, "cannot publish %s", p->selections.items[i].full_name);
        LIST_ADD(p->arena, &out->tables, outcome);
    }
    return OK;
}

static void drop_other_tables(publish_result *out, publisher *p) {
    for (size_t i = 0; i < p->target->tables.count; i++) {
        const lake_table *table = &p->target->tables.items[i];
        bool goes_on = false, named = false;
        for (size_t k = 0; k < p->selections.count; k++) {
            goes_on |= p->plans[k].target_id == table->id;
            named |= text_equal(p->selections.items[k].full_name, table->name);
        }
        if (!table->dropped && !goes_on)
            LIST_ADD(&p->attempt, &p->commit.dropped_tables, table->id);
        if (!table->dropped && !named)
            LIST_ADD(p->arena, &out->withdrawn, table->name);
    }
}

/* Where nothing has changed the target gets no commit, so it does not show when the source was
 * busy.
 */
static status commit(publish_result *out, publisher *p, error *err) {
    arena *a = &p->attempt;
    drop_other_tables(out, p);
    const bool changes = p->commit.tables.count || p->commit.dropped_tables.count;
    publication *record = &p->commit.record;
    *record = changes
                  ? (publication){p->owner, crypto_uuid(a), p->target_head + 1, p->last.unscrubbed}
                  : p->last;
    shared_states states = {0};
    for (size_t i = 0; i < p->selections.count; i++)
        LIST_ADD(a, &states, (shared_state){p->plans[i].fingerprint, p->snapshot});
    TRY(shares_write_states(&p->records, record->refresh, &states, err));
    if (changes)
        TRY(lake_commit_refresh(p->target, &p->commit, err));
    out->snapshot = p->snapshot;
    out->commit = changes ? record->snapshot : NONE;
    return OK;
}

static status tidy(publisher *p, bool no_writers, observer *o, error *err) {
    TRY(published_tidy(p->target, no_writers ? 0 : reader_grace_us, o, err));
    SCRATCH(a);
    publication record;
    text_list live;
    TRY(lake_read_publication(&record, a, p->target, err));
    TRY(lake_list_file_names(&live, a, p->target, true, err));
    return shares_keep_only(&p->records, record.refresh ? record.refresh : "", &live, err);
}

status publish_share(publish_result *out, arena *a, const settings *s, const char *name,
                     observer *o, error *err) {
    *out = (publish_result){.snapshot = NONE, .commit = NONE};
    publisher *p = NEW(a, publisher);
    p->arena = a;
    TRY(share_read(&p->share, a, &s->project, name, err));
    TRY(open_source(p, s, err));
    out->source = p->source->label;
    arena_adopt(a, &p->attempt);
    TRY(select_tables(p, err));
    TRY(open_target(p, err));
    out->target = p->target->label;
    p->obstacles = NEW_ARRAY(a, const char *, p->selections.count);
    p->work_context = (work_context){
        .store = p->source->store,
        .scratch = p->source->scratch,
        .observer = o,
        .threads = 1,
        .memory_bytes = settings_given(s, &s->memory_bytes) ? s->memory_bytes : engine_bytes};
    work_context_open(&p->work_context, a);
    if (write_tables(out, p, err) != OK) {
        error ignored; /* the next refresh tidies too */
        (void)tidy(p, s->no_writers, o, &ignored);
        return error_code(err);
    }
    TRY(commit(out, p, err));
    if (tidy(p, s->no_writers, o, err) != OK)
        return fail_within(err, "the share is published, but what has left it may remain");
    return OK;
}
