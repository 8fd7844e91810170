/* Checks every rule of a request, creates the repository if one is named, and only then writes. */
#include "maintain/set_policy.h"

#include "backup/repository/open.h"
#include "base/buffer.h"
#include "base/text.h"
#include "compact/plan/age.h"
#include "lake/state/stored_rules.h"
#include "project/arguments.h"

#include <string.h>
#include <strings.h>

typedef struct editor {
    arena *arena;
    lake *lake;
    stored_rules before, changes;
    rule_list set;
} editor;

static status refuse_key(arena *a, const char *key, error *err) {
    const option_list options = rule_options(a);
    suggestion close = {.typed = key};
    buffer keys = {.arena = a};
    for (size_t i = 0; i < options.count; i++) {
        const char *known = project_key(a, options.items[i]);
        suggestion_offer(&close, known);
        buffer_separate(&keys, ", ");
        buffer_add(&keys, known);
    }
    return fail(err, INVALID, "%s is not a rule that a lake can store; %s",
                argument_mention(a, key),
                close.best ? arena_printf(a, "did you mean %s?", close.best)
                           : arena_printf(a, "choose from %s", buffer_text(&keys)));
}

static bool holds(const stored_rules *rows, const char *key, const char *tables) {
    for (size_t i = 0; i < rows->count; i++) {
        const stored_rule *row = &rows->items[i];
        if (text_equal(row->key, key) &&
            strcasecmp(row->tables ? row->tables : "", tables ? tables : "") == 0)
            return true;
    }
    return false;
}

static status add_change(editor *e, stored_rule change, error *err) {
    if (holds(&e->changes, change.key, change.tables))
        return fail(err, INVALID, "%s is given twice; give it once", change.key);
    LIST_ADD(e->arena, &e->changes, change);
    return OK;
}

static status read_set(editor *e, const char *assignment, const char *tables, error *err) {
    arena *a = e->arena;
    const size_t key_bytes = strcspn(assignment, "=");
    const char *key = text_trim(a, arena_strndup(a, assignment, key_bytes));
    rule r = {.option = rule_option(key), .tables = tables, .source = FROM_FLAG, .place = "--set"};
    if (!r.option)
        return refuse_key(a, key, err);
    key = project_key(a, r.option);
    if (!assignment[key_bytes])
        return fail(err, INVALID, "%s needs a value: --set %s=%s", key, key, r.option->value_name);
    if (tables && r.option->rule == RULE_OF_LAKE)
        return fail(err, INVALID, "%s is a rule for the whole lake; leave out --table", key);
    if (!tables && r.option->rule == RULE_OF_ROWS)
        return fail(err, INVALID, "%s is a rule for tables; name them with --table", key);
    r.typed = text_trim(a, assignment + key_bytes + 1);
    TRY(rule_parse(&r, a, err));
    if (r.option == repo_options)
        TRY(policy_resolve_repository(&r, a, e->lake, err));
    LIST_ADD(a, &e->set, r);
    return add_change(e, (stored_rule){.tables = tables, .key = key, .value = r.typed}, err);
}

static status read_unset(editor *e, const char *key, const char *tables, observer *o, error *err) {
    const option_spec *option = holds(&e->before, key, tables) ? NULL : rule_option(key);
    key = option ? project_key(e->arena, option) : key;
    if (!holds(&e->before, key, tables) && !option)
        return refuse_key(e->arena, key, err);
    if (!holds(&e->before, key, tables))
        observer_tell(o, NOTICE_INFO, NULL, "the lake's policy has no %s for %s", key,
                      tables ? tables : "the whole lake");
    return add_change(e, (stored_rule){.tables = tables, .key = key}, err);
}

static bool matches_a_table(const lake *l, const char *pattern) {
    for (size_t i = 0; i < l->tables.count; i++)
        for (const lake_table *named = &l->tables.items[i]; named; named = named->earlier)
            if (glob_matches_table(pattern, named))
                return true;
    return false;
}

/* A pattern may be for tables to come. A name that is unknown is more likely a slip, which would
 * leave the table that was meant without its rule. */
static status check_tables(const lake *l, const char *pattern, observer *o, error *err) {
    if (!pattern || matches_a_table(l, pattern))
        return OK;
    if (!strpbrk(pattern, "*?["))
        return fail(err, INVALID,
                    "--table \"%.200s\" is no table of %s; correct it, or give a pattern such as "
                    "'raw.*' for tables to come",
                    pattern, l->label);
    observer_tell(o, NOTICE_INFO, NULL, "no table matches %s yet", pattern);
    return OK;
}

/* A pattern may be for tables that are yet to get the column, so only a name is refused. */
static status check_column(lake *l, const rule *r, observer *o, error *err) {
    const row_ttl ttl = rule_ttl(r);
    for (size_t i = 0; i < l->tables.count; i++) {
        const lake_table *table = &l->tables.items[i];
        if (table->dropped || !glob_matches_table(r->tables, table) ||
            age_check_column(l, table, &ttl, err) == OK)
            continue;
        if (err->code != INVALID || !strpbrk(r->tables, "*?["))
            return error_code(err);
        observer_tell(o, NOTICE_INFO, NULL, "%s", err->message);
    }
    return OK;
}

static void tell_if_beaten(const settings *s, const rule *set, observer *o) {
    const rule *named = rules_find(&s->entry_rules, set, FROM_PROJECT);
    if (named)
        observer_tell(o, NOTICE_INFO, NULL,
                      "%s names %s, which the next maintenance from this project stores instead",
                      named->place, rule_text(s->arena, named));
}

status policy_change(lake *l, const settings *s, const policy_request *request, observer *o,
                     error *err) {
    SCRATCH(a);
    editor e = {.arena = a, .lake = l};
    TRY(lake_read_rules(&e.before, a, l, err));
    for (size_t i = 0; i < MAX(request->tables.count, 1); i++) {
        const char *tables = request->tables.count ? request->tables.items[i] : NULL;
        for (size_t k = 0; k < request->set.count; k++)
            TRY(read_set(&e, request->set.items[k], tables, err));
        for (size_t k = 0; k < request->unset.count; k++)
            TRY(read_unset(&e, request->unset.items[k], tables, o, err));
        if (request->set.count)
            TRY(check_tables(l, tables, o, err));
    }
    for (size_t i = 0; i < e.set.count; i++) {
        const rule *r = &e.set.items[i];
        if (r->option == repo_options)
            TRY(repository_establish(l, s, r->typed, err));
        if (r->option->kind == OPT_TTL)
            TRY(check_column(l, r, o, err));
        tell_if_beaten(s, r, o);
    }
    return l->mode == LAKE_MAINTAIN ? lake_write_rules(l, &e.changes, err) : OK;
}
