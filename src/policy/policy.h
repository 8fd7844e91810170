/* The one way to open a lake, and the rules that hold for it once it is open. */
#ifndef DREDGE_POLICY_POLICY_H
#define DREDGE_POLICY_POLICY_H

#include "project/settings.h"

/* Opens the lake that the settings name, and completes them with its own rules. It closes with `a`.
 * Any mode but LAKE_READ is subject to policy_refuse_dry_run. */
status policy_open_lake(lake **out, arena *a, settings *s, lake_mode mode, error *err);
/* Whoever sets DRY_RUN expects that no lake changes, even by a command that has no dry run. */
status policy_refuse_dry_run(const settings *s, error *err);
/* What holds for each table. Its `windows` are known once the lake is open. */
table_policy policy_of(const settings *s);

#endif
