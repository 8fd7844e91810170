/* Streams the files past the rules of compact/plan/order/regroup.h, in rounds, until they are at
 * rest. */
#include "compact/plan/order/cluster.h"

#include "base/clock.h"
#include "base/units.h"
#include "compact/plan/narrowing.h"
#include "compact/plan/order/regroup.h"

enum {
    MOST_ROUNDS = 64,
    MOST_CONFLICTS = 8,
    OUTPUTS_PER_TASK = 16,
    LEAST_TASK_BYTES = 1 << 30,
    LONE_TASK_BYTES = 256 << 20, /* keeps all threads busy, and takes much scratch space */
    SLOW_BYTES_PER_US = 10,      /* of one thread, for fitting a task before a deadline */
};

typedef struct clusterer {
    compactor *compactor;
    bool by_rule;
    int64_list bucketed;  /* table ids */
    int conflicts;        /* rounds in which a writer made a task void */
    int64_t *spent_bytes; /* for each table */
    arena *arena;
    int64_list *claimed;
    compact_forecast *forecasts;
} clusterer;

static bool wants_table(void *context, const lake_table *table) {
    const clusterer *k = context;
    const table_state *state = compactor_table(k->compactor, table->id);
    return state && (k->by_rule ? state->choice.cluster
                                : state->choice.full || int64_list_has(&k->bucketed, table->id));
}

static int64_t run_bytes(int64_t target_bytes) {
    return MAX(MIN(target_bytes, INT64_MAX / 2 / OUTPUTS_PER_TASK) * OUTPUTS_PER_TASK,
               LEAST_TASK_BYTES);
}

/* Tasks shrink to fit the time that is left, and to slip in between a busy writer's deletes. */
static int64_t task_bytes(const clusterer *k, int64_t target_bytes) {
    const compactor *c = k->compactor;
    const int64_t bytes = run_bytes(target_bytes) >> (3 * MAX(k->conflicts - 1, 0));
    if (c->request->deadline_us == NONE)
        return bytes;
    const int64_t left_us = MIN(c->request->deadline_us - clock_steady_us(), INT32_MAX);
    return MIN(bytes, left_us * SLOW_BYTES_PER_US * MAX(c->work_context.threads, 1));
}

static status read_rules(regroup_rules *out, const clusterer *k, const table_state *state,
                         const table_layout *layout, error *err) {
    write_options options;
    TRY(compactor_options(&options, k->compactor, state, err));
    *out = (regroup_rules){.aim = k->by_rule           ? REGROUP_CLUSTER
                                  : state->choice.full ? REGROUP_FULL
                                                       : REGROUP_MEND,
                           .sorted = layout->sort.count > 0,
                           .target_bytes = options.target_bytes,
                           .task_bytes = task_bytes(k, options.target_bytes)};
    return OK;
}

/* Leaves out the files that could not take part in an earlier task, and those that --where spares.
 */
static status keep_candidates(file_span *files, compactor *c, table_state *state, error *err) {
    size_t kept = 0;
    for (size_t i = 0; i < files->count; i++) {
        const data_file *f = &files->items[i].data;
        bool spared;
        TRY(narrowing_spares(&spared, c, state, f, err));
        if (!spared && !hash_set_has(&c->told, hash_text(f->file.path)))
            files->items[kept++] = files->items[i];
    }
    files->count = kept;
    return OK;
}

static int compare_ages(const void *left, const void *right) {
    const data_file *x = left, *y = right;
    return x->file.begin != y->file.begin ? COMPARE(x->file.begin, y->file.begin)
                                          : COMPARE(x->file.id, y->file.id);
}

static status submit(clusterer *k, table_state *state, const regrouping *group, error *err) {
    compactor *c = k->compactor;
    table_layout *layout;
    TRY(compactor_excuse(c, state, compactor_layout(&layout, c, state, err), err));
    if (state->failed)
        return OK;
    compaction *op = compaction_new(TASK_REWRITE);
    task *t = &op->task;
    t->arranges = true;
    t->new_spec = group->moves ? layout_current_spec(layout) : NULL;
    op->change.partition = group->moves
                               ? (partition){.spec_id = t->new_spec ? t->new_spec->id : NONE}
                               : *partition_copy(&op->arena, group->files.items[0].partition);
    for (size_t i = 0; i < group->files.count; i++) {
        const data_file *f = &group->files.items[i].data;
        op->imagined |= compactor_is_projected(c, f);
        LIST_ADD(&op->arena, &t->inputs, data_file_copy(&op->arena, f));
    }
    LIST_SORT(&t->inputs, compare_ages);
    TRY(compactor_submit(c, state, op, layout->eras.count - 1, err));
    return group->bytes >= LONE_TASK_BYTES || group->moves ? compactor_drain(c, err) : OK;
}

static status visit(void *context, table_layout *layout, file_span files, error *err) {
    clusterer *k = context;
    compactor *c = k->compactor;
    table_state *state = compactor_table(c, layout->table->id);
    if (!state)
        return OK;
    regroup_rules rules;
    status result = read_rules(&rules, k, state, layout, err);
    if (result == OK)
        result = keep_candidates(&files, c, state, err);
    if (result != OK)
        return compactor_excuse(c, state, result, err);
    while (k->claimed && files.count) {
        const file_span some = span_take_partition(&files);
        const bool claims = regroup_claims(some, &rules);
        for (size_t i = 0; claims && i < some.count; i++)
            LIST_ADD(k->arena, k->claimed, some.items[i].data.file.id);
    }
    SCRATCH(a);
    const regrouping_list tasks = regroup_files(a, files, &rules);
    const ptrdiff_t at = state - c->tables;
    for (size_t i = 0; i < tasks.count && compactor_table(c, layout->table->id); i++) {
        const int64_t count = (int64_t)tasks.items[i].files.count;
        if (k->forecasts)
            *(k->by_rule ? &k->forecasts[at].files_to_cluster
                         : &k->forecasts[at].files_to_arrange) += count;
        else if (!k->by_rule || k->spent_bytes[at] < run_bytes(rules.target_bytes))
            TRY(submit(k, state, &tasks.items[i], err));
        k->spent_bytes[at] += tasks.items[i].bytes;
    }
    return OK;
}

static status start(clusterer *k, arena *a, compactor *c, bool by_rule, error *err) {
    *k = (clusterer){.compactor = c,
                     .by_rule = by_rule,
                     .spent_bytes = NEW_ARRAY(a, int64_t, c->lake->tables.count),
                     .arena = a};
    return by_rule ? OK : lake_list_arranged_tables(&k->bucketed, a, c->lake, true, err);
}

static status scan(clusterer *k, error *err) {
    return overlap_scan(k->compactor->lake, &(overlap_visitor){wants_table, visit, k}, err);
}

static int64_t bytes_read(const compactor *c) {
    int64_t bytes = 0;
    for (size_t i = 0; i < c->lake->tables.count; i++)
        bytes += c->tables[i].totals.bytes_in;
    return bytes;
}

/* A dry run has no bounds of the files that it projects, so it takes one round. */
static status run_rounds(compactor *c, bool by_rule, error *err) {
    SCRATCH(a);
    clusterer k;
    TRY(start(&k, a, c, by_rule, err));
    const bool replan_earlier = c->must_replan, rehearsal = c->lake->mode == LAKE_REHEARSE;
    const int64_t earlier_bytes = bytes_read(c);
    for (int round = 0; round < MOST_ROUNDS && k.conflicts < MOST_CONFLICTS; round++) {
        const int64_t committed = c->committed;
        const size_t told = c->told.count;
        c->must_replan = false;
        TRY(scan(&k, err));
        TRY(compactor_drain(c, err));
        k.conflicts += c->must_replan;
        if (rehearsal || !(c->must_replan || c->committed > committed || c->told.count > told))
            break;
    }
    c->must_replan |= replan_earlier;
    if (bytes_read(c) > earlier_bytes)
        observer_tell(c->request->observer, NOTICE_INFO, NULL,
                      "sorted or repartitioned files stay beside their successors until their "
                      "snapshots expire: %s",
                      format_size(a, bytes_read(c) - earlier_bytes));
    return OK;
}

status cluster_with_rewrite(compactor *c, error *err) {
    return run_rounds(c, false, err);
}

status cluster_by_rule(compactor *c, error *err) {
    return run_rounds(c, true, err);
}

status cluster_list_claimed(int64_list *ids, arena *a, compactor *c, error *err) {
    *ids = (int64_list){0};
    clusterer k = {.compactor = c, .arena = a, .claimed = ids};
    TRY(scan(&k, err));
    LIST_SORT(ids, compare_int64);
    return OK;
}

status cluster_foresee(compact_forecast *forecasts, compactor *c, error *err) {
    for (int by_rule = 0; by_rule <= 1; by_rule++) {
        SCRATCH(a);
        clusterer k;
        TRY(start(&k, a, c, by_rule, err));
        k.forecasts = forecasts;
        TRY(scan(&k, err));
    }
    return OK;
}
