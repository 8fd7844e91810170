/* Each step judges a table's files once, when it first meets the table. */
#include "compact/plan/narrowing.h"

#include "compact/plan/condition.h"

typedef struct narrowing {
    bool spares_all;
    int64_list spared_ids;
} narrowing;

static status open_for(condition **out, arena *a, const table_policy *policy, lake *l,
                       const lake_table *table, error *err) {
    table_layout *layout;
    TRY(lake_read_layout(&layout, a, l, table, err));
    return condition_open(out, a, layout, "--where", policy->where, err);
}

status narrowing_check(const table_policy *policy, lake *l, error *err) {
    if (!policy->where)
        return OK;
    if (!policy->full)
        return fail(err, INVALID, "--where narrows --full; give both");
    if (l->delegated)
        return fail(err, INVALID, "--where needs the native engine; DuckLake's calls take none");
    bool fits = false;
    error_set(err, INVALID, "--where: no table is chosen for compaction");
    for (size_t i = 0; i < l->tables.count; i++) {
        const lake_table *table = &l->tables.items[i];
        if (table->dropped || !policy_choose(policy, l, table).chosen)
            continue;
        SCRATCH(a);
        condition *where;
        const status opened = open_for(&where, a, policy, l, table, err);
        fits |= opened == OK;
        if (opened == OK || opened == CORRUPT || opened == UNSUPPORTED)
            continue; /* the step reports a table that it cannot read */
        error_prefix(err, "%s", table->name);
        if (err->cause != CAUSE_UNKNOWN_COLUMN)
            return opened;
    }
    return fits ? OK : error_code(err);
}

static status narrow(narrowing *out, compactor *c, const lake_table *table, error *err) {
    SCRATCH(a);
    condition *where;
    out->spares_all = true;
    if (open_for(&where, a, c->request->policy, c->lake, table, err) != OK)
        return err->cause == CAUSE_UNKNOWN_COLUMN ? OK : error_code(err);
    TRY(condition_rule_out(&out->spared_ids, c->arena, where, c->lake, err));
    out->spares_all = false;
    return OK;
}

status narrowing_spares(bool *spared, compactor *c, table_state *state, const data_file *f,
                        error *err) {
    *spared = false;
    if (!c->request->policy->where)
        return OK;
    if (!state->narrowing) {
        state->narrowing = NEW(c->arena, narrowing);
        TRY(narrow(state->narrowing, c, state->table, err));
    }
    *spared =
        state->narrowing->spares_all || int64_list_has(&state->narrowing->spared_ids, f->file.id);
    return OK;
}
