/* The one way to open a lake, and the rules that hold for it once it is open. */
#ifndef DREDGE_POLICY_POLICY_H
#define DREDGE_POLICY_POLICY_H

#include "policy/rules.h"

/* Opens the lake that the settings name, and completes them with its own rules. It closes with `a`.
 * Any mode but LAKE_READ is subject to policy_refuse_dry_run. A stored rule that is not understood
 * is no failure: it sets `s->doubt`. */
status policy_open_lake(lake **out, arena *a, settings *s, lake_mode mode, error *err);
/* Whoever sets DRY_RUN expects that no lake changes, even by a command that has no dry run. */
status policy_refuse_dry_run(const settings *s, error *err);
/* For a command that needs a repository and no lake. Unless `s` has one by a flag, it gets that of
 * the lake with this name or address, which is opened only if the project does not say. */
status policy_find_repository(settings *s, const char *lake_name, error *err);

/* What holds for each table. Its `windows` are known once the lake is open. */
table_policy policy_of(const settings *s);
rulebook policy_rulebook(const settings *s, const lake *l);
/* Whether the lake has stored the repository at this resolved path, which therefore once existed.
 */
bool policy_stores_repository(const settings *s, const char *path);
/* Adds the rules that hold for this table and not for the lake; with `all`, also the others. */
void policy_describe_table(setting_list *list, const settings *s, const lake *l,
                           const lake_table *table, bool all);

/* Storing rules. The caller creates a repository before the rule that names it is stored. */

/* Spells a rule's repository as it is stored. INVALID if the path may hold a secret. */
status policy_resolve_repository(rule *r, arena *a, const lake *l, error *err);
/* What a run of maintain does with the changes that were decided for it: it writes them and tells
 * of them. It also stores the catalog's options under --table. A run goes on if the rules cannot
 * be written, since it obeys them all the same. */
status policy_store(lake *l, const settings *s, const rule_changes *changes, observer *o,
                    error *err);
const char *rule_text(arena *a, const rule *r); /* "expire_older_than=365d for audit" */

#endif
