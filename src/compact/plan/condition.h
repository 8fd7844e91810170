/* A user's condition on the rows of a table, as in --where: one expression of DuckDB's SQL over the
 * table's columns, in UTC. It can read nothing but the row, and no message repeats any part of it.
 */
#ifndef DREDGE_COMPACT_PLAN_CONDITION_H
#define DREDGE_COMPACT_PLAN_CONDITION_H

#include "compact/work/input_file.h"
#include "lake/inlined/inlined.h"
#include "lake/tables/layout.h"

typedef struct condition condition;

/* Checks `text` against the table's newest columns, or a dropped table's last. If it is bad, the
 * status is INVALID and the message starts with `flag`; the cause is CAUSE_UNKNOWN_COLUMN if it
 * names a column that this table lacks. It borrows the layout, and lasts as long as `a`. */
status condition_open(condition **out, arena *a, table_layout *layout, const char *flag,
                      const char *text, error *err);
/* Whether it names this top-level column. */
bool condition_reads(const condition *c, int64_t column_id);

/* The ascending ids of the table's data files, live or ended, whose statistics or partition values
 * prove that no row in them matches. Any doubt leaves a file out of the list. */
status condition_rule_out(int64_list *file_ids, arena *a, const condition *c, lake *l, error *err);

/* The rows of a file that match, deleted or not, by position. The file may be of any era, added or
 * encrypted. Threads may share `c`. INVALID if the condition fails on a row, as a cast can. */
status condition_find_rows(identity_list *out, arena *a, const condition *c, work_context *w,
                           const input_file *s, error *err);
/* The same for the page that lake_load_inlined has put in `duckdb`, in the order of the versions.
 */
status condition_find_inlined(version_list *out, arena *a, const condition *c, sql *duckdb,
                              const inlined_page *page, error *err);

#endif
