/* Applies --table, auto_compact and the project's rules to a table. */
#include "compact/plan/choice.h"

#include "base/text.h"
#include "base/units.h"

#include <fnmatch.h>
#include <strings.h>

static bool names_table(const char *pattern, const lake_table *table) {
    return strcasecmp(pattern, table->name) == 0 || strcasecmp(pattern, table->short_name) == 0;
}

bool glob_matches_table(const char *pattern, const lake_table *table) {
    return names_table(pattern, table) || fnmatch(pattern, table->name, FNM_CASEFOLD) == 0 ||
           fnmatch(pattern, table->short_name, FNM_CASEFOLD) == 0;
}

status policy_check(const table_policy *policy, const lake *l, error *err) {
    const text_list *patterns = &policy->tables;
    for (size_t i = 0; i < patterns->count; i++) {
        bool found = false;
        for (size_t k = 0; k < l->tables.count && !found; k++)
            found = glob_matches_table(patterns->items[i], &l->tables.items[k]);
        if (!found)
            return fail(err, INVALID,
                        "--table \"%s\" matches no table of %s; give a table, schema.table, or a "
                        "pattern such as 'raw.*'",
                        patterns->items[i], l->label);
    }
    return OK;
}

bool policy_covers(const table_policy *policy, const lake_table *table) {
    for (size_t i = 0; i < policy->tables.count; i++)
        if (glob_matches_table(policy->tables.items[i], table))
            return true;
    return !policy->tables.count;
}

bool policy_spares(const table_policy *policy, const lake *l, const lake_table *table) {
    for (size_t i = 0; i < policy->tables.count; i++)
        if (names_table(policy->tables.items[i], table))
            return false;
    return text_equal(lake_get_option(l, table, "auto_compact"), "false");
}

static bool is_listed(const text_list *names, const lake_table *table) {
    for (size_t i = 0; names && i < names->count; i++)
        if (text_equal(names->items[i], table->name))
            return true;
    return !names;
}

table_choice policy_choose(const table_policy *policy, const lake *l, const lake_table *table) {
    table_choice choice = {
        .chosen = policy_covers(policy, table) && !policy_spares(policy, l, table) &&
                  is_listed(policy->compact_only, table),
        .full = policy->full,
        .target_bytes = policy->target_file_bytes,
        .rewrite_threshold = policy->rewrite_threshold,
    };
    for (size_t i = 0; i < policy->rules.count; i++) {
        const table_rule *rule = &policy->rules.items[i];
        if (!glob_matches_table(rule->pattern, table))
            continue;
        if (choice.target_bytes == NONE)
            choice.target_bytes = rule->target_file_bytes;
        if (choice.rewrite_threshold < 0)
            choice.rewrite_threshold = rule->rewrite_threshold;
    }
    const row_rules *own = &policy->row_rules;
    const size_t at = LIST_LOWER_BOUND(own, &table->id, compare_int64);
    if (at < own->count && own->items[at].table_id == table->id) {
        choice.cluster = own->items[at].cluster;
        choice.ttl = own->items[at].ttl;
    }
    return choice;
}

status choice_rules(plan_rules *out, const table_choice *choice, const lake *l,
                    const lake_table *table, error *err) {
    write_options options;
    TRY(read_write_options(&options, l, table, err));
    *out = (plan_rules){
        .target_bytes = choice->target_bytes == NONE ? options.target_bytes : choice->target_bytes,
        .rewrite_threshold = choice->rewrite_threshold,
        .full = choice->full,
    };
    if (out->rewrite_threshold >= 0)
        return OK;
    const char *option = lake_get_option(l, table, "rewrite_delete_threshold");
    out->rewrite_threshold = DEFAULT_REWRITE_THRESHOLD;
    if (option && parse_fraction(&out->rewrite_threshold, option, err) != OK)
        return fail_within(err, "its option rewrite_delete_threshold");
    return OK;
}
