/* Takes rows out of all that a catalog names: data files live and ended, delete files, inlined
 * rows, statistics and partition values. Every other row keeps its id and its history.
 *
 * No object is deleted here. What is replaced goes to DuckLake's queue, in the same commit. */
#ifndef DREDGE_EDIT_ERASE_ROWS_H
#define DREDGE_EDIT_ERASE_ROWS_H

#include "base/observer.h"
#include "lake/lake.h"

typedef struct erase_request {
    const char *table; /* as the user gave it */
    const char *where; /* never stored, and never part of a message */
    /* Tables to cover besides those that have or had the name: for a backup, the `table_ids` of
     * the lake. With any, a name that the catalog does not know is no error. */
    int64_list also_table_ids;
    /* Rows to erase even if no version of them matches here: for a backup, the `on_record` of the
     * lake. Or NULL. */
    const struct erased_rows *also_rows;
    /* For a backup, the lake, or else NULL. The condition then names the lake's columns, whatever
     * they were called before, and the changes make no snapshot. */
    lake *source;
    int threads;
    int64_t memory_bytes;
} erase_request;

typedef struct table_row {
    int64_t table_id, row_id;
} table_row;

typedef struct erased_rows {
    LIST(table_row) ids; /* ascending, without repeats */
} erased_rows;

/* A place that holds such a row, or that could not be searched. */
typedef struct erase_place {
    const char *name; /* a file's full path, or a table of the catalog */
    const char *reason;
} erase_place;

typedef struct erase_outcome {
    const char *table;       /* "schema.table" */
    int64_list table_ids;    /* ascending: every table that was searched */
    erased_rows rows;        /* of which a version was found */
    erased_rows on_record;   /* those, and all that were ever erased from the tables */
    int64_t versions;        /* of those rows, in files and inlined */
    int64_t inlined_rows;    /* the versions that were in the catalog */
    int64_t files_rewritten; /* data files that held some, whether or not any row is left */
    int64_t bytes_rewritten; /* their size */
    /* Full paths of the data and delete files that left the catalog, and of the added files that
     * left it in earlier erasures and are still stored. They are queued, unless they lie outside
     * the data path or another row names them. */
    text_list replaced;
    LIST(erase_place) remaining;
    /* Only erase_find sets it, in a backup: statistics keep a value that no stored row accounts
     * for, and nothing says whose it was. */
    bool has_stale_bounds;
    int64_t snapshot; /* the last commit, or NONE */
} erase_outcome;

/* Only searches, on a lake in any mode: the outcome is what erase_rows would do. It serves for the
 * dry run, and for the search at the end. INVALID for an unknown table or a bad condition. Released
 * files that are still stored are searched too. */
status erase_find(erase_outcome *out, arena *a, lake *l, const erase_request *request, observer *o,
                  error *err);
/* Needs the maintainer's lock, or a lake that nobody else uses. Searches and commits until a search
 * finds nothing. Table bounds are set anew even if no row matches. After a crash, the same request
 * finds all that is left in the catalog; files replaced before it are in the queue. */
status erase_rows(erase_outcome *out, arena *a, lake *l, const erase_request *request, observer *o,
                  error *err);

#endif
