/* How a lake is looked after: its rules, what was last done to it, and its backups. */
#include "backup/repository/open.h"
#include "base/text.h"
#include "inspect/status_work.h"

enum {
    RECENT_COMMITS = 10,
    RECENT_RUNS = 5,
};

static void add_rule(status_work *w, const rule *r, const char *table) {
    arena *a = w->result;
    const setting shown = rule_describe(&w->arena, r);
    if (shown.text)
        LIST_ADD(a, &w->out->policy,
                 (rule_status){.key = arena_strdup(a, project_key(&w->arena, r->option)),
                               .table = table,
                               .value = arena_strdup(a, shown.text),
                               .source = shown.source,
                               .source_key = arena_strdup(a, shown.source_key)});
}

static void list_rules(status_work *w) {
    const option_list options = rule_options(&w->arena);
    for (size_t i = 0; i < options.count; i++) {
        const rule r = rule_for_lake(&w->rules, options.items[i]);
        if (r.typed && options.items[i]->rule != RULE_OF_ROWS)
            add_rule(w, &r, NULL);
    }
    for (size_t k = 0; k < w->lake->tables.count; k++) {
        const lake_table *table = &w->lake->tables.items[k];
        for (size_t i = 0; !table->dropped && i < options.count; i++) {
            if (options.items[i]->rule == RULE_OF_LAKE)
                continue;
            const rule r = rule_for_table(&w->rules, options.items[i], table);
            if (r.tables && r.value.number != KEEP_FOREVER)
                add_rule(w, &r, status_profile(w, table->id)->status.label);
        }
    }
}

static status read_logs(status_work *w, error *err) {
    const commit_filter newest = {.since_us = NONE, .before = NONE, .limit = RECENT_COMMITS};
    TRY(lake_read_commits(&w->out->commits, w->result, w->lake, &newest, err));
    run_log log;
    TRY(lake_read_run_log(&log, w->result, w->lake, err));
    for (size_t i = 0; i < MIN(log.count, (size_t)RECENT_RUNS); i++)
        LIST_ADD(w->result, &w->out->runs, log.items[log.count - 1 - i]);
    return OK;
}

/* Only a backup that a restore could use counts. */
static status read_repository(backup_status *out, status_work *w, error *err) {
    SCRATCH(a);
    repository *r;
    manifest_list backups;
    TRY(repository_open_at(&r, a, w->settings->given, out->repo, true, err));
    TRY(repository_backups(&backups, a, r, err));
    TRY(repository_check_owner(r, w->lake, &backups, err));
    TRY(repository_check_pieces(&backups, a, r, err));
    for (size_t i = 0; i < backups.count; i++) {
        const backup_manifest *b = &backups.items[i];
        if (b->damage || !b->complete || !text_equal(b->data_path, w->lake->data_path))
            continue;
        out->id = arena_strdup(w->result, b->id);
        out->taken_us = b->taken_us;
    }
    return repository_last_drill(&out->drill, w->result, r, w->lake->data_path, err);
}

/* A repository that is out of reach is part of the report, and no failure. */
static void find_backups(status_work *w) {
    backup_status *out = &w->out->backups;
    rule named = rule_for_lake(&w->rules, repo_options);
    if (!named.typed)
        return;
    error why;
    const status resolved = policy_resolve_repository(&named, w->result, w->lake, &why);
    out->repo = resolved == OK ? named.typed : NULL;
    if (resolved == OK && !w->settings->listing)
        out->unknown_because = "only the catalog was read";
    else if (resolved != OK || read_repository(out, w, &why) != OK)
        out->unknown_because = arena_strdup(w->result, why.message);
}

status care_describe(status_work *w, error *err) {
    find_backups(w);
    list_rules(w);
    return read_logs(w, err);
}
