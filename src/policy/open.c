/* Opens a lake by its settings, and gathers its rules from every source. */
#include "policy/policy.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "base/units.h"
#include "lake/state/stored_rules.h"
#include "sql/duckdb/extras.h"

#include <stdlib.h>

#define MOST_CATALOG_BYTES (INT64_C(128) << 20)
#define LEAST_CATALOG_BYTES (INT64_C(32) << 20) /* a checkpoint fails in much less */

status policy_refuse_dry_run(const settings *s, error *err) {
    const char *text = getenv("DRY_RUN");
    if (settings_slot(s, &s->dry_run) || !text || !*text_trim(s->arena, text))
        return OK;
    bool on;
    if (parse_switch(&on, text, err) != OK)
        return fail_within(err, "DRY_RUN");
    return on ? fail(err, INVALID,
                     "DRY_RUN is set, but this command has no dry run; unset it to go ahead")
              : OK;
}

/* Another dredge may have the lock, or another program the catalog's file. */
static status open_when_free(lake **out, arena *a, const settings *s, lake_mode mode, error *err) {
    const lake_config config = {
        .address = s->lake,
        .metadata_schema = s->metadata_schema,
        .data_path = s->data_path,
        .engine = s->engine,
        .catalog_copy = s->catalog_copy,
        .mode = mode,
        .storage = settings_storage(s),
        .memory_bytes = MIN(MAX(s->memory_bytes / 4, LEAST_CATALOG_BYTES), MOST_CATALOG_BYTES),
    };
    arena *memory = NEW(a, arena);
    arena_adopt(a, memory);
    const int64_t started_us = clock_steady_us();
    for (int attempt = 0;; attempt++) {
        sql_duckdb_choose(s->duckdb);
        const status opened = lake_open(out, memory, &config, err);
        if ((opened != LOCKED && opened != CONFLICT) ||
            clock_steady_us() - started_us >= s->wait_us)
            return opened;
        arena_free(memory);
        if (attempt == 0 && s->observer)
            observer_tell(s->observer, NOTICE_INFO, NULL, "The lake is busy. Waiting up to %s.",
                          format_duration(a, s->wait_us));
        clock_back_off(attempt, SECOND_US);
        TRY(stop_check(err));
    }
}

static status parse_stored(rule *out, arena *a, const stored_rule *row, error *err) {
    *out = (rule){.option = rule_option(row->key),
                  .tables = row->tables,
                  .source = FROM_POLICY,
                  .typed = row->value,
                  .by_project = row->by_project};
    if (row->version != STORED_RULE_VERSION || !out->option ||
        out->option->rule == (row->tables ? RULE_OF_LAKE : RULE_OF_ROWS))
        return fail(err, UNSUPPORTED, "this dredge does not know the lake's stored rule \"%.100s\"",
                    row->key);
    return rule_parse(out, a, err);
}

static status add_stored_rules(settings *s, lake *l, error *err) {
    stored_rules rows;
    const status read = lake_read_rules(&rows, s->arena, l, err);
    if (read == UNSUPPORTED || read == DENIED) {
        s->doubt = arena_printf(s->arena, "the lake's rules cannot be read: %s", err->message);
        return OK;
    }
    TRY(read);
    for (size_t i = 0; i < rows.count; i++) {
        const char *tables = rows.items[i].tables;
        rule r;
        if (parse_stored(&r, s->arena, &rows.items[i], err) == OK)
            LIST_ADD(s->arena, &s->rules, r);
        else
            s->doubt = arena_printf(
                s->arena, "%s; upgrade dredge, or remove it with `dredge policy --unset`%s%s",
                err->message, tables ? " and --table " : "", tables ? tables : "");
    }
    return OK;
}

/* The default, the catalog's option for the lake, and the flag or the variable. */
static void add_lake_rules(settings *s, const lake *l, const option_spec *option) {
    const char *of_catalog =
        option->catalog_key ? lake_get_option(l, NULL, option->catalog_key) : NULL;
    const option_slot *slot = settings_slot_like(s, option);
    const bool given = slot && slot->source > FROM_PROJECT;
    const rule candidates[] = {
        {.source = FROM_DEFAULT, .typed = option->fallback},
        {.source = FROM_CATALOG, .typed = arena_strdup(s->arena, of_catalog)},
        given ? (rule){.source = slot->source,
                       .typed = slot->typed,
                       .place = slot->place,
                       .of_run = true}
              : (rule){.source = FROM_FLAG},
    };
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        rule r = candidates[i];
        r.option = option;
        error ignored; /* settings_read_catalog refuses a bad option that is in force */
        if (r.typed ? rule_parse(&r, s->arena, &ignored) == OK : r.source == FROM_DEFAULT)
            LIST_ADD(s->arena, &s->rules, r);
    }
}

static status gather_rules(settings *s, lake *l, error *err) {
    s->rules = (rule_list){0};
    s->doubt = NULL;
    for (size_t i = 0; i < s->entry_rules.count; i++)
        LIST_ADD(s->arena, &s->rules, s->entry_rules.items[i]);
    TRY(add_stored_rules(s, l, err));
    const option_list options = rule_options(s->arena);
    for (size_t i = 0; i < options.count; i++)
        add_lake_rules(s, l, options.items[i]);
    for (size_t i = 0; i < s->rules.count; i++) {
        rule *r = &s->rules.items[i];
        if (r->option == repo_options && r->source > FROM_POLICY &&
            settings_slot_like(s, r->option))
            TRY(policy_resolve_repository(r, s->arena, l, err));
    }
    return OK;
}

static status check_table_windows(settings *s, const rulebook *book, const option_spec *option,
                                  error *err) {
    const table_policy policy = {.tables = s->tables};
    for (size_t i = 0; i < book->lake->tables.count; i++) {
        const lake_table *table = &book->lake->tables.items[i];
        const rule r = rule_for_table(book, option, table);
        if (!r.tables || !policy_covers(&policy, table))
            continue;
        TRY(settings_check_window(s, &r, err));
        if (r.value.number == KEEP_FOREVER)
            s->doubt = arena_printf(s->arena,
                                    "the catalog option %s of %s is \"%.100s\", which is no "
                                    "duration; correct it with the lake's set_option",
                                    option->catalog_key, table->name, r.typed);
    }
    return OK;
}

/* Settings may open their lake again, and its rules may have changed by then. */
static status take_stored(settings *s, option_slot *slot, const rule *r, error *err) {
    if (r->source == FROM_POLICY)
        return settings_set(s, slot, FROM_POLICY, r->typed, err);
    if (slot->source == FROM_DEFAULT)
        return OK;
    if (slot->option->fallback)
        return settings_set(s, slot, FROM_DEFAULT, slot->option->fallback, err);
    slot->source = FROM_DEFAULT;
    if (slot->option->kind == OPT_TEXT)
        *(const char **)slot->field = NULL;
    else
        *(int64_t *)slot->field = 0;
    return OK;
}

static unsigned idle_steps(const row_rules *rules) {
    unsigned idle = 1U << STEP_AGE | 1U << STEP_CLUSTER;
    for (size_t i = 0; i < rules->count; i++) {
        if (rules->items[i].ttl.column)
            idle &= ~(1U << STEP_AGE);
        if (rules->items[i].cluster)
            idle &= ~(1U << STEP_CLUSTER);
    }
    return idle;
}

static status apply_rules(settings *s, const lake *l, error *err) {
    const rulebook book = policy_rulebook(s, l);
    if (s->lake_name)
        rules_drop_unnamed(&book);
    const option_list options = rule_options(s->arena);
    for (size_t i = 0; i < options.count; i++) {
        const option_spec *option = options.items[i];
        option_slot *slot = settings_slot_like(s, option);
        const rule r = rule_for_lake(&book, option);
        if (slot && slot->source <= FROM_POLICY)
            TRY(take_stored(s, slot, &r, err));
        if (slot && option->kind == OPT_WINDOW && option->rule == RULE_OF_TABLES)
            TRY(check_table_windows(s, &book, option, err));
    }
    TRY(settings_read_catalog(s, l, err));
    s->windows = rules_windows(s->arena, &book, s->expire_us, s->cleanup_us);
    s->row_rules = rules_for_rows(s->arena, &book);
    s->idle_steps = idle_steps(&s->row_rules);
    return OK;
}

static setting_list describe(const settings *s, const lake *l) {
    setting_list list = settings_describe(s);
    for (size_t i = 0; i < l->tables.count; i++)
        if (policy_covers(&(table_policy){.tables = s->tables}, &l->tables.items[i]))
            policy_describe_table(&list, s, l, &l->tables.items[i], false);
    return list;
}

status policy_open_lake(lake **out, arena *a, settings *s, lake_mode mode, error *err) {
    if (mode != LAKE_READ)
        TRY(policy_refuse_dry_run(s, err));
    TRY(open_when_free(out, a, s, mode, err));
    s->lake_label = arena_strdup(s->arena, (*out)->label);
    s->delegated = (*out)->delegated != NULL;
    TRY(settings_check_data_path(s, *out, err));
    TRY(gather_rules(s, *out, err));
    TRY(apply_rules(s, *out, err));
    s->in_force = describe(s, *out);
    return OK;
}

status policy_find_repository(settings *s, const char *lake_name, error *err) {
    static const option_set options = {
        .groups = {lake_options, repo_options, attach_options, engine_options}};
    option_slot *slot = settings_slot_like(s, repo_options);
    if (!lake_name || slot->source == FROM_FLAG)
        return OK;
    settings *owner = NEW(s->arena, settings);
    TRY(settings_make(owner, s->arena, &options, &s->project, lake_name, NULL, err));
    owner->wait_us = s->wait_us;
    owner->observer = s->observer;
    SCRATCH(a);
    lake *l;
    if (!owner->repo && policy_open_lake(&l, a, owner, LAKE_READ, err) != OK)
        return fail(err, err->code == NOT_FOUND ? INVALID : err->code,
                    "--repo PATH is missing, and the lake cannot say where its backups are: %s",
                    arena_strdup(a, err->message));
    sql_duckdb_choose(s->duckdb);
    const option_slot *found = settings_slot_like(owner, repo_options);
    s->repo = NULL;
    slot->place = found->place;
    /* As a flag, so that it beats the repository of another lake that `s` may open. */
    return owner->repo ? settings_set(s, slot, FROM_FLAG, owner->repo, err) : OK;
}

rulebook policy_rulebook(const settings *s, const lake *l) {
    return (rulebook){.rules = s->rules, .lake = l, .tables = s->tables};
}

bool policy_stores_repository(const settings *s, const char *path) {
    const rule *stored = rules_find(&s->rules, &(rule){.option = repo_options}, FROM_POLICY);
    return stored && text_equal(stored->typed, path);
}

/* The values of one source that shape compaction: those for tables, or that for the lake. */
static void add_compaction_rules(table_rules *out, const settings *s, setting_source source,
                                 bool of_tables) {
    const rule_list *rules = source == FROM_PROJECT ? &s->entry_rules : &s->rules;
    for (size_t i = 0; i < rules->count; i++) {
        const rule *r = &rules->items[i];
        const option_kind kind = r->option->kind;
        if (r->source == source && of_tables == (r->tables != NULL) &&
            (kind == OPT_SIZE || kind == OPT_FRACTION))
            LIST_ADD(s->arena, out,
                     (table_rule){of_tables ? r->tables : "*",
                                  kind == OPT_SIZE ? r->value.number : NONE,
                                  kind == OPT_FRACTION ? r->value.share : (double)NONE});
    }
}

static bool is_for_catalog(const settings *s, const void *field) {
    const option_slot *slot = settings_slot(s, field);
    return slot && slot->source > FROM_PROJECT;
}

table_policy policy_of(const settings *s) {
    table_policy policy = {
        .tables = s->tables,
        .compact_only = s->compact_only,
        .target_file_bytes = is_for_catalog(s, &s->target_file_bytes) ? s->target_file_bytes : NONE,
        .rewrite_threshold =
            is_for_catalog(s, &s->rewrite_threshold) ? s->rewrite_threshold : (double)NONE,
        .windows = s->windows,
        .row_rules = s->row_rules,
        .full = s->full,
        .where = s->where,
    };
    /* Under --table they are not the lake's. policy_store gives them to each table's own options,
     * which is where DuckLake's calls look. */
    if (s->tables.count) {
        if (!s->delegated)
            LIST_ADD(s->arena, &policy.rules,
                     (table_rule){"*", policy.target_file_bytes, policy.rewrite_threshold});
        policy.target_file_bytes = NONE;
        policy.rewrite_threshold = (double)NONE;
    }
    for (setting_source source = FROM_PROJECT; source >= FROM_POLICY; source--) {
        add_compaction_rules(&policy.rules, s, source, true);
        add_compaction_rules(&policy.rules, s, source, false);
    }
    return policy;
}

void policy_describe_table(setting_list *list, const settings *s, const lake *l,
                           const lake_table *table, bool all) {
    const rulebook book = policy_rulebook(s, l);
    SCRATCH(a);
    const option_list options = rule_options(a);
    for (size_t i = 0; i < options.count; i++) {
        const option_spec *option = options.items[i];
        const option_slot *slot = settings_slot_like(s, option);
        const bool in_use = slot ? settings_in_use(s, slot)
                                 : option->rule == RULE_OF_ROWS && (option->steps & s->steps);
        if (option->rule == RULE_OF_LAKE || !in_use)
            continue;
        const rule r = rule_for_table(&book, option, table);
        if (!r.option || (!r.tables && !all) || r.value.number == KEEP_FOREVER)
            continue;
        setting one = rule_describe(s->arena, &r);
        one.table = arena_strdup(s->arena, table->name);
        LIST_ADD(s->arena, list, one);
    }
}
