/* SQL that turns a file's columns into a table's, as DuckLake's reader would. */
#ifndef DREDGE_COMPACT_WORK_PROJECTION_H
#define DREDGE_COMPACT_WORK_PROJECTION_H

#include "compact/task.h"
#include "compact/work/input_file.h"

/* The columns in which a file's rows read as they do now, for every snapshot and time zone. They
 * are the task's where a cast or a default is exact. Otherwise a column keeps the file's own type,
 * or stays absent. UNSUPPORTED if there are no such columns. */
status projection_choose(const column **out, arena *a, const input_file *s, const task *t,
                         error *err);
bool columns_match(const column *x, const column *y); /* in ids and types */

/* An expression over sources_from_sql for one top-level column. Fields are matched by id, or by the
 * file's name mapping; what the file lacks takes its initial default. */
status project_column(const char **out, arena *a, const input_file *s, const column *target,
                      error *err);
const char *project_default(arena *a, const column *target);
/* The fields of a file that has exactly these columns. */
parquet_field projection_field_of(arena *a, const column *c);
/* Whether a file has just these columns, apart from DuckLake's own, so that none needs a change. */
bool projection_is_identity(const input_file *s, const column *columns);
/* Whether the expressions for one file serve for another. */
bool projections_agree(const input_file *s, const input_file *t);

#endif
