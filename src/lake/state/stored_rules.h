/* The table `dredge_policy`: a lake's rules, as text. What they mean is for policy/ to say. */
#ifndef DREDGE_LAKE_STATE_STORED_RULES_H
#define DREDGE_LAKE_STATE_STORED_RULES_H

#include "lake/lake.h"

enum {
    STORED_RULE_VERSION = 1
};

typedef struct stored_rule {
    const char *tables; /* a name or a pattern; NULL for the lake */
    const char *key;
    const char *value; /* when writing, NULL removes the rule */
    bool by_project;   /* a project's entry named it */
    int64_t version;   /* as read */
} stored_rule;

typedef LIST(stored_rule) stored_rules;

status lake_read_rules(stored_rules *out, arena *a, lake *l, error *err); /* creates nothing */
/* Each replaces the rule with its key and its tables, all in one transaction. Storing one raises
 * `dredge_format`. DENIED if the catalog's user may not. */
status lake_write_rules(lake *l, const stored_rules *changes, error *err);
/* For a copy that lives beside its source, and so must not take over its backups. */
status lake_forget_repository(lake *l, error *err);

#endif
