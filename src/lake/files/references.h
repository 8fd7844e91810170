/* Every file that the catalog names. */
#ifndef DREDGE_LAKE_FILES_REFERENCES_H
#define DREDGE_LAKE_FILES_REFERENCES_H

#include "lake/files/locator.h"

typedef enum reference_kind {
    REFERENCE_LIVE,    /* a data or delete file of the newest snapshot */
    REFERENCE_HISTORY, /* one that has ended */
    REFERENCE_QUEUED,
    REFERENCE_KINDS,
} reference_kind;

typedef struct lake_reference {
    reference_kind kind;
    int64_t file_id;
    lake_place place; /* just a name, if the row's table is not known */
} lake_reference;

/* The reference is borrowed for the call. */
typedef void (*reference_visitor)(void *context, const lake_reference *reference);

/* Sees one state of the catalog, so a file that moves to the queue meanwhile is not missed.
 * Without a locator, each place is just a name. */
status lake_visit_references(lake *l, locator *loc, bool with_queue, reference_visitor visit,
                             void *context, error *err);
/* Only the data files from `first_id` on that were registered rather than written by DuckLake.
 * No other new row can name a file that existed before it. */
status lake_visit_imports(lake *l, locator *loc, int64_t first_id, reference_visitor visit,
                          void *context, error *err);

#endif
