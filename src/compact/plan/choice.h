/* Which tables are compacted, and by what settings. Maintenance acts on this choice, and status
 * judges by it. */
#ifndef DREDGE_COMPACT_PLAN_CHOICE_H
#define DREDGE_COMPACT_PLAN_CHOICE_H

#include "compact/plan/plan.h"
#include "lake/history/retention.h"
#include "lake/lake.h"

/* Values for the tables that match a glob. Each may be NONE. */
typedef struct table_rule {
    const char *pattern;
    int64_t target_file_bytes;
    double rewrite_threshold;
} table_rule;

typedef LIST(table_rule) table_rules;

typedef struct row_ttl {
    int64_t age_us;
    const char *column; /* NULL if rows never age */
    const char *tables; /* the name or pattern that the rule is under; see rule_ttl */
} row_ttl;

typedef struct row_rule {
    int64_t table_id; /* first, for compare_int64 */
    row_ttl ttl;
    bool cluster;
} row_rule;

typedef LIST(row_rule) row_rules; /* by table id */

typedef struct table_policy {
    text_list tables; /* globs on "table" or "schema.table"; none means all */
    /* Unless NULL, only those of them with these full names are compacted. Nothing else heeds it.
     */
    const text_list *compact_only;
    /* Each is NONE unless given. It then beats the catalog, where maintenance stores it. */
    int64_t target_file_bytes;
    double rewrite_threshold;
    /* Where those are NONE, the first rule that has a value beats the catalog. None is stored. */
    table_rules rules;
    table_windows windows;
    row_rules row_rules;
    bool full;         /* see plan_rules */
    const char *where; /* see narrowing.h; or NULL */
} table_policy;

/* How one table is to be treated. */
typedef struct table_choice {
    bool chosen, full;
    int64_t target_bytes;     /* NONE leaves it to the catalog */
    double rewrite_threshold; /* likewise */
    bool cluster;
    row_ttl ttl; /* holds whether or not the table is `chosen` for compaction */
} table_choice;

bool glob_matches_table(const char *pattern, const lake_table *table);
/* INVALID if one of its `tables` matches no table of the lake. */
status policy_check(const table_policy *policy, const lake *l, error *err);
/* Whether --table chooses it. */
bool policy_covers(const table_policy *policy, const lake_table *table);
/* Whether its option auto_compact is off, and --table does not name it without a wildcard. */
bool policy_spares(const table_policy *policy, const lake *l, const lake_table *table);
table_choice policy_choose(const table_policy *policy, const lake *l, const lake_table *table);

/* Sets the target and the threshold, from the catalog where the choice leaves them to it. */
status choice_rules(plan_rules *out, const table_choice *choice, const lake *l,
                    const lake_table *table, error *err);

#endif
