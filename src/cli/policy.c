/* dredge policy */
#include "cli/command.h"

#include "lake/state/stored_rules.h"
#include "maintain/set_policy.h"
#include "report/setting.h"

static const option_spec policy_options[] = {
    {.name = "set",
     .value_name = "KEY=VALUE",
     .kind = OPT_LIST,
     OWN_FIELD(policy_request, set),
     .help = "Store this rule in the lake. Repeatable."},
    {.name = "unset",
     .value_name = "KEY",
     .kind = OPT_LIST,
     OWN_FIELD(policy_request, unset),
     .help = "Remove this stored rule. Repeatable."},
    {.name = "table",
     .value_name = "GLOB",
     .kind = OPT_LIST,
     OWN_FIELD(policy_request, tables),
     .help = "Show or change the rules of tables that match, as name or schema.name. Repeatable."},
    DRY_RUN_OPTION("Check the changes, and store nothing."),
    {0},
};

/* With the settings that maintain would have. As no step runs, no window is too short. */
static status open_as_maintain(lake **out, settings *assumed, arena *a, settings *s, lake_mode mode,
                               error *err) {
    static const option_set options = {.groups = {MAINTAIN_GROUPS}};
    option_value values[] = {{.name = "no-writers", .text = "true"},
                             {.name = "steps", .text = "all"}};
    TRY(settings_derive(assumed, s, &options, &(option_values){values, COUNT_OF(values), 0}, err));
    assumed->tables = (text_list){0};
    TRY(policy_open_lake(out, a, assumed, mode, err));
    s->lake_label = assumed->lake_label;
    return OK;
}

static status change(settings *s, console *c, error *err) {
    SCRATCH(a);
    settings assumed;
    lake *l;
    TRY(open_as_maintain(&l, &assumed, a, s, s->dry_run ? LAKE_READ : LAKE_MAINTAIN, err));
    TRY(policy_change(l, &assumed, s->own, s->observer, err));
    console_result(c, STYLE_GOOD, s->dry_run ? "Would change the policy." : "Changed the policy.",
                   s->dry_run ? " As it is now:" : "", "");
    return OK;
}

static json_t *show_settings(arena *a, console *c, const char *heading, const setting_list *list) {
    console_result(c, STYLE_STRONG, heading, "", "");
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].text)
            console_result(c, STYLE_PLAIN, "", setting_line(a, &list->items[i]), "");
    return setting_list_json(list, list->count ? list->items->table : NULL);
}

static json_t *show_lake(arena *a, console *c, const settings *s) {
    const setting_list all = settings_describe(s);
    setting_list rules = {0};
    for (size_t i = 0; i < all.count; i++)
        if (rule_option(all.items[i].name))
            LIST_ADD(a, &rules, all.items[i]);
    return show_settings(a, c, s->lake_label, &rules);
}

/* Those that were asked for, or else those with a rule of their own. */
static json_t *show_tables(arena *a, console *c, const settings *s, const lake *l,
                           const table_policy *asked) {
    json_t *tables = json_array();
    for (size_t i = 0; i < l->tables.count; i++) {
        const lake_table *table = &l->tables.items[i];
        setting_list own = {0}, all = {0};
        policy_describe_table(&own, s, l, table, false);
        if (asked->tables.count ? !policy_covers(asked, table) : !own.count)
            continue;
        policy_describe_table(&all, s, l, table, true);
        const char *heading =
            arena_printf(a, "%s%s", table->name, table->dropped ? " (dropped)" : "");
        json_array_append_new(tables, json_pack("{sosbso}", "table", json_text(table->name),
                                                "dropped", table->dropped, "settings",
                                                show_settings(a, c, heading, &all)));
    }
    return tables;
}

static json_t *show_stored(arena *a, console *c, const stored_rules *rows) {
    json_t *stored = json_array();
    console_result(c, STYLE_STRONG, rows->count ? "Stored in the lake" : "The lake stores no rule.",
                   "", "");
    for (size_t i = 0; i < rows->count; i++) {
        const stored_rule *row = &rows->items[i];
        json_array_append_new(stored,
                              json_pack("{sososo}", "key", json_text(row->key), "value",
                                        json_text(row->value), "table", json_text(row->tables)));
        console_result(c, STYLE_PLAIN, "", arena_printf(a, "  %s=%s", row->key, row->value),
                       row->tables ? arena_printf(a, " for %s", row->tables) : "");
    }
    return stored;
}

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    const policy_request *request = s->own;
    const bool changes = request->set.count || request->unset.count;
    if (changes)
        TRY(change(s, c, err));
    settings *assumed = NEW(a, settings);
    lake *l;
    TRY(open_as_maintain(&l, assumed, a, s, LAKE_READ, err));
    const table_policy asked = {.tables = request->tables};
    if (!changes)
        TRY(policy_check(&asked, l, err));
    stored_rules rows;
    TRY(lake_read_rules(&rows, a, l, err));
    json_object_set_new(document, "settings", show_lake(a, c, assumed));
    json_object_set_new(document, "tables", show_tables(a, c, assumed, l, &asked));
    json_object_set_new(document, "stored", show_stored(a, c, &rows));
    if (assumed->doubt)
        observer_tell(s->observer, NOTICE_PROBLEM, NULL, "nothing is deleted, because %s",
                      assumed->doubt);
    return OK;
}

const command policy_command = {
    .name = "policy",
    .options = {{lake_options, policy_options, attach_options, engine_options},
                sizeof(policy_request)},
    .summary = "Show or change the rules that a lake stores",
    .description =
        "Shows each rule in force and its source. Every dredge that opens the lake obeys\n"
        "the stored ones. A KEY is a flag of maintain, with underscores:\n"
        "\n"
        "  expire_older_than, cleanup_older_than         also by table\n"
        "  target_file_size, rewrite_delete_threshold    also by table\n"
        "  keep_last, keep_daily, keep_weekly, keep_monthly\n"
        "  orphan_older_than, lock_retention, repo, failsafe\n"
        "\n"
        "Two more are for tables only: row_ttl='AGE on COLUMN', and cluster=true.\n",
    .closing = "Examples:\n"
               "  dredge policy lake.ducklake --set keep_monthly=12 --set repo=/backups/lake\n"
               "  dredge policy lake.ducklake --table audit --set expire_older_than=365d\n"
               "  dredge policy lake.ducklake --unset keep_monthly\n",
    .answer = answer,
};
