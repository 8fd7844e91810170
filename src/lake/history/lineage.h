/* Which table a name stood for at an earlier snapshot, and what has become of it. */
#ifndef DREDGE_LAKE_HISTORY_LINEAGE_H
#define DREDGE_LAKE_HISTORY_LINEAGE_H

#include "lake/lake.h"

typedef struct lineage {
    int64_t snapshot;
    lake *backup;      /* the draft that describes the snapshot, or NULL if the lake itself does */
    int64_t source_id; /* the table at the snapshot */
    /* The table that has the name now; failing that, the source if it was renamed; or NONE. */
    int64_t current_id;
    const char *schema, *name; /* as the catalog spells what was asked for */
    const char *full_name;     /* with every schema above it */
    const char *renamed_to;    /* the current table's name, if it is another; or NULL */
    int64_t source_schema_id;
    int64_t schema_id; /* of the schema that has the name now, or NONE */
    bool same_columns; /* the current table has those that the source had at the snapshot */
} lineage;

/* `typed` is "name", "schema.name" or "outer.inner.name", in any case, as at the snapshot or else
 * as it is now. NOT_FOUND or INVALID, with advice, unless it names one table that existed at the
 * snapshot. UNSUPPORTED if that table cannot have the name again. */
status lake_trace_table(lineage *out, arena *a, lake *l, const char *typed, int64_t snapshot,
                        error *err);

/* The same for a snapshot of `backup`, a draft from the lake's own history. */
status lake_trace_backed_up_table(lineage *out, arena *a, lake *l, lake *backup, const char *typed,
                                  int64_t snapshot, error *err);
/* Whether the folder of a table is recorded relative to the data path. */
status lake_table_follows_data_path(bool *follows, lake *l, int64_t table_id, error *err);

/* The ascending ids of the tables that have or ever had the name, and its full spelling. INVALID,
 * with advice, if it is ambiguous; NOT_FOUND if no table ever had it. */
status lake_find_namesakes(int64_list *ids, const char **full_name, arena *a, lake *l,
                           const char *typed, error *err);

/* A condition for the versioned rows that a snapshot sees. */
const char *lake_visible_at(arena *a, int64_t snapshot);

#endif
