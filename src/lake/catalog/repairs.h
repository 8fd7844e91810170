/* Plans and makes repairs to a catalog. Planning only reads. */
#ifndef DREDGE_LAKE_CATALOG_REPAIRS_H
#define DREDGE_LAKE_CATALOG_REPAIRS_H

#include "lake/catalog/invariants.h"
#include "lake/files/files.h"
#include "lake/files/queue.h"

typedef struct catalog_edit {
    const char *code; /* of the finding that it mends */
    row_selection rows;
    const char *assignments; /* NULL deletes the rows */
    int64_t count;           /* of the rows, when it was planned */
} catalog_edit;

/* Starts as `{.arena = a, .lake = l}`. */
typedef struct repair_plan {
    arena *arena;
    lake *lake;
    LIST(catalog_edit) edits;
    index_list indexes;
    bool commits;            /* a new snapshot, whose counters are above every id */
    int64_list tables_cut;   /* those that lose files */
    int64_t oldest_snapshot; /* set by lake_plan_repairs, like the next */
    inlined_list inlined;
} repair_plan;

/* Plans what the catalog alone shows. It comes before the other plans. */
status lake_plan_repairs(repair_plan *p, error *err);
status lake_plan_dequeue(repair_plan *p, const queue_entry *entries, size_t count, error *err);
/* The ids of the data files that have both a delete file and inlined deletes. */
status lake_find_doubly_deleted(int64_list *ids, const repair_plan *p, error *err);
/* Removes the inlined deletes of these positions. */
status lake_plan_uninline(repair_plan *p, const data_file *f, const int64_list *positions,
                          error *err);
/* Removes data files from every snapshot, with their statistics and deletes. */
status lake_plan_drop_files(repair_plan *p, const file_list *files, error *err);

/* The rows that an edit will change. */
status lake_read_edited(sql_rows **out, arena *a, lake *l, const catalog_edit *edit, error *err);
/* All edits and the snapshot in one transaction, and then the indexes. */
status lake_apply_repairs(repair_plan *p, error *err);

#endif
