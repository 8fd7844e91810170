/* What must hold in a catalog, asked in SQL whose cost is linear in the catalog's size. */
#ifndef DREDGE_LAKE_CATALOG_INVARIANTS_H
#define DREDGE_LAKE_CATALOG_INVARIANTS_H

#include "lake/catalog/upkeep.h"
#include "lake/inlined/inlined.h"

/* Borrowed for the call. */
typedef struct violation {
    const char *code;
    const lake_table *table; /* or NULL */
    const char *path;        /* or NULL */
    const char *message;
} violation;

typedef void (*violation_visitor)(void *context, const violation *v);

/* Sees one state of the catalog. Loads the lake's tables again. */
status lake_visit_violations(lake *l, violation_visitor visit, void *context, error *err);

/* The rest is what finding a fault shares with mending it. */

/* The rows of `table` that meet `condition`. */
typedef struct row_selection {
    const char *table, *condition;
} row_selection;

typedef LIST(row_selection) selection_list;

/* Every place where rows without an owner could be. */
selection_list lake_ownerless_rows(arena *a, const lake *l, const inlined_list *inlined);

/* The counters of the newest snapshot, if one of them is not above the ids in use. */
extern const char low_counters_query[];

typedef struct row_counter {
    int64_t table_id;
    int64_t next, needed; /* `next` may be NONE */
} row_counter;

typedef LIST(row_counter) counter_list;

/* The tables whose next_row_id is NULL or not above a row id that the catalog shows. */
status lake_low_row_counters(counter_list *out, arena *a, lake *l, const inlined_list *inlined,
                             error *err);

#endif
