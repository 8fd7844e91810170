/* Which rule holds, and what a run stores. It only decides; nothing here touches a catalog. */
#ifndef DREDGE_POLICY_RULES_H
#define DREDGE_POLICY_RULES_H

#include "project/settings.h"

/* The rules of every source, among them a default for each option. */
typedef struct rulebook {
    rule_list rules;
    const lake *lake; /* for its tables, and its options at table and schema scope */
    text_list tables; /* of --table */
} rulebook;

rule rule_for_lake(const rulebook *book, const option_spec *option);
/* Its `tables` is NULL if the lake's rule is the one that holds. An option of the catalog that
 * cannot be read has the value KEEP_FOREVER. A rule of rows that the table lacks is all zero. */
rule rule_for_table(const rulebook *book, const option_spec *option, const lake_table *table);
/* Of the tables whose windows differ from these, which are the lake's. The id NONE stands for
 * the tables that have left the catalog, whose files may still be queued. */
table_windows rules_windows(arena *a, const rulebook *book, int64_t expire_us, int64_t cleanup_us);
row_ttl rule_ttl(const rule *r);                          /* its value, with its `tables` */
row_rules rules_for_rows(arena *a, const rulebook *book); /* of the chosen tables that have one */

/* Sets `dropped` in each stored rule that an entry once named and the entry in use does not, if
 * more is kept without it. */
void rules_drop_unnamed(const rulebook *book);

typedef enum rule_fate {
    RULE_STORED,
    RULE_DROPPED,
    RULE_STAYS,      /* stored, although the entry does not name it */
    RULE_OVERRIDDEN, /* by something that keeps less, for this run */
} rule_fate;

typedef struct rule_change {
    rule_fate fate;
    rule rule;
    rule other; /* what it replaces, or what overrides it; its `option` is NULL if nothing does */
} rule_change;

typedef LIST(rule_change) rule_changes;

/* For a real run of maintain. `has_entry` if the project has one for the lake. */
rule_changes rules_decide(arena *a, const rulebook *book, bool has_entry);

/* The rule of this source that has the option and the tables of `like`, or NULL. */
const rule *rules_find(const rule_list *rules, const rule *like, setting_source source);

#endif
