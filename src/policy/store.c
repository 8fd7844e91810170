/* Stores rules in a lake, and says what became of each. */
#include "policy/policy.h"

#include "base/file.h"
#include "base/text.h"
#include "lake/state/stored_rules.h"

#include <inttypes.h>
#include <string.h>

const char *rule_text(arena *a, const rule *r) {
    return arena_printf(a, "%s=%s%s%s", project_key(a, r->option), r->typed,
                        r->tables ? " for " : "", r->tables ? r->tables : "");
}

status policy_resolve_repository(rule *r, arena *a, const lake *l, error *err) {
    const char *scheme_end = strstr(bucket_path_normalize(a, r->typed), "://");
    const char *rest = scheme_end ? scheme_end + strlen("://") : "";
    if (strchr(rest, '?') || rest[strcspn(rest, "@/")] == '@')
        return fail(err, INVALID,
                    "repo: a path with a login or a query may hold a secret, which is never "
                    "stored; give the bucket's keys in `storage` or the environment");
    const char *path = arena_printf(a, "%s%s", file_expand_home(a, r->typed),
                                    text_ends_with(r->typed, "/") ? "" : "/");
    error later; /* for whoever opens it */
    if (store_resolve(&r->typed, a, l->store, path, &later) != OK)
        r->typed = path;
    r->value.text = r->typed;
    return OK;
}

static status write_changes(lake *l, const rule_changes *changes, error *err) {
    SCRATCH(a);
    stored_rules rows = {0};
    for (size_t i = 0; i < changes->count; i++) {
        const rule_fate fate = changes->items[i].fate;
        const rule *r = &changes->items[i].rule;
        if (fate == RULE_STORED || fate == RULE_DROPPED)
            LIST_ADD(a, &rows,
                     (stored_rule){.tables = r->tables,
                                   .key = project_key(a, r->option),
                                   .value = fate == RULE_STORED ? text_trim(a, r->typed) : NULL,
                                   .by_project = r->by_project});
    }
    return rows.count ? lake_write_rules(l, &rows, err) : OK;
}

static const char *whose(arena *a, const rule *r) {
    if (r->source == FROM_POLICY)
        return "the lake's policy";
    return r->source == FROM_CATALOG ? "the catalog" : arena_strdup(a, r->place);
}

static void tell_change(observer *o, const rule_change *change, bool dry_run, bool written) {
    SCRATCH(a);
    const rule *r = &change->rule, *other = &change->other;
    const char *text = rule_text(a, r);
    if (change->fate == RULE_OVERRIDDEN)
        observer_tell(o, NOTICE_INFO, NULL, "%s overrides %s in %s, for this run only",
                      rule_text(a, other), text, whose(a, r));
    else if (change->fate == RULE_STAYS)
        observer_tell(o, NOTICE_INFO, NULL,
                      "the lake's policy has %s, which the project does not name; it stays until "
                      "`dredge policy --unset`",
                      text);
    else if (written && change->fate == RULE_DROPPED)
        observer_tell(o, NOTICE_INFO, NULL,
                      "%s %s from the lake's policy, as the project no longer names it",
                      dry_run ? "would remove" : "removed", text);
    else if (written && !text_equal(r->typed, other->typed))
        observer_tell(o, NOTICE_INFO, NULL, "%s %s in the lake's policy%s%s",
                      dry_run ? "would store" : "stored", text,
                      other->option ? ", in place of " : "", other->option ? other->typed : "");
}

static status store_table_options(lake *l, const settings *s, error *err) {
    const table_policy policy = policy_of(s);
    const bool size = settings_slot(s, &s->target_file_bytes)->source > FROM_PROJECT;
    const bool threshold = settings_slot(s, &s->rewrite_threshold)->source > FROM_PROJECT;
    for (size_t i = 0; i < l->tables.count; i++) {
        const lake_table *table = &l->tables.items[i];
        if (table->dropped || !policy_covers(&policy, table))
            continue;
        SCRATCH(a);
        const char *bytes =
            arena_printf(a, "%" PRId64 "%s", s->target_file_bytes, l->delegated ? "B" : "");
        if (size)
            TRY(lake_set_table_option(l, table, "target_file_size", bytes, err));
        if (threshold)
            TRY(lake_set_table_option(l, table, "rewrite_delete_threshold",
                                      arena_printf(a, "%.15g", s->rewrite_threshold), err));
    }
    return OK;
}

status policy_store(lake *l, const settings *s, const rule_changes *changes, observer *o,
                    error *err) {
    const bool dry_run = l->mode == LAKE_REHEARSE;
    const status written = dry_run ? OK : write_changes(l, changes, err);
    if (written == INTERRUPTED || written == LOCKED)
        return written;
    if (written != OK) {
        observer_tell(o, written == DENIED ? NOTICE_INFO : NOTICE_PROBLEM, NULL,
                      "this run's rules were not stored in the lake, so other runs will not know "
                      "of them: %s",
                      err->message);
        TRY(lake_recover(l, err));
    }
    for (size_t i = 0; i < changes->count; i++)
        tell_change(o, &changes->items[i], dry_run, written == OK);
    return s->tables.count && !(dry_run && l->delegated) ? store_table_options(l, s, err) : OK;
}
