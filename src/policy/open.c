/* Opens a lake by its settings. */
#include "policy/policy.h"

#include "base/text.h"
#include "base/units.h"
#include "sql/duckdb/extras.h"

#include <stdlib.h>

#define MOST_CATALOG_BYTES (INT64_C(128) << 20)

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

status policy_open_lake(lake **out, arena *a, settings *s, lake_mode mode, error *err) {
    if (mode != LAKE_READ)
        TRY(policy_refuse_dry_run(s, err));
    const lake_config config = {
        .address = s->lake,
        .metadata_schema = s->metadata_schema,
        .data_path = s->data_path,
        .engine = s->engine,
        .mode = mode,
        .storage = settings_storage(s),
        .memory_bytes = MIN(s->memory_bytes / 4, MOST_CATALOG_BYTES),
    };
    sql_duckdb_choose(s->duckdb);
    TRY(lake_open(out, a, &config, err));
    s->lake_label = arena_strdup(s->arena, (*out)->label);
    TRY(settings_check_data_path(s, *out, err));
    return settings_read_catalog(s, *out, err);
}

static setting_source source_of(const settings *s, const void *field) {
    const option_slot *slot = settings_slot(s, field);
    return slot ? slot->source : FROM_DEFAULT;
}

table_policy policy_of(const settings *s) {
    const setting_source size = source_of(s, &s->target_file_bytes);
    const setting_source threshold = source_of(s, &s->rewrite_threshold);
    /* The project's values for the whole lake are a last rule, which keeps them out of the catalog.
     */
    table_rules rules = {0};
    for (size_t i = 0; i < s->table_rules.count; i++)
        LIST_ADD(s->arena, &rules, s->table_rules.items[i]);
    if (size == FROM_PROJECT || threshold == FROM_PROJECT)
        LIST_ADD(s->arena, &rules,
                 (table_rule){"*", size == FROM_PROJECT ? s->target_file_bytes : NONE,
                              threshold == FROM_PROJECT ? s->rewrite_threshold : (double)NONE});
    return (table_policy){
        .tables = s->tables,
        .compact_only = s->compact_only,
        .target_file_bytes = size > FROM_PROJECT ? s->target_file_bytes : NONE,
        .rewrite_threshold = threshold > FROM_PROJECT ? s->rewrite_threshold : (double)NONE,
        .rules = rules,
    };
}
