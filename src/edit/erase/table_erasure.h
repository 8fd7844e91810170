/* The erasure of one table, as its three parts share it: versions.c finds the rows, excise.c takes
 * them out, and bounds.c sets the table's statistics. */
#ifndef DREDGE_EDIT_ERASE_TABLE_ERASURE_H
#define DREDGE_EDIT_ERASE_TABLE_ERASURE_H

#include "compact/plan/condition.h"
#include "edit/erase/rows.h"
#include "lake/catalog/transaction.h"
#include "lake/state/erasures.h"

/* What is known of a data file. It never changes, so it is searched once for each thing. */
typedef struct searched_file {
    int64_t id; /* first, for compare_int64 */
    bool matched, embeds_ids, embeds_snapshots;
    size_t ids_sought;  /* how many ids were wanted when it was last searched for them */
    identity_list rows; /* to erase, by position */
    const char *fault;  /* why it cannot be searched or written anew; or NULL */
    bool gone;          /* it was released, and has been deleted */
} searched_file;

typedef struct inlined_find {
    const char *name;
    version_list versions; /* of the wanted ids */
    const char *fault;
} inlined_find;

typedef LIST(inlined_find) inlined_finds;

typedef struct table_erasure {
    arena *arena; /* the outcome's */
    const erase_request *request;
    erase_outcome *outcome;
    lake *lake;
    work_context *work_context;
    const lake_table *table;
    const condition *condition;
    bool lacks_column; /* of the condition, which reads it as NULL */
    int64_t before;    /* unless 0, only what was begun before this snapshot is searched */
    erasure_record record;
    int64_list wanted; /* ascending row ids; of a shared one, only matching versions go */
    int64_list found;  /* those of which a version was seen, shared ones included */

    /* The last search. */
    arena round;
    table_layout *layout; /* no older than any of the files */
    file_list files;      /* by id */
    searched_file *searched;
    inlined_finds inlined;
} table_erasure;

/* Reads the catalog anew, and what it names unless an earlier search did. */
status erasure_search(table_erasure *e, error *err);
/* The tables of inlined rows that hold any, listed or not. */
status erasure_list_inlined(inlined_list *out, arena *a, const table_erasure *e, error *err);
/* Whether a failure lies with one file or table, so that the others can still be done. */
bool erasure_can_pass_over(status result);
void erasure_leave(table_erasure *e, const char *place, const char *reason);
/* After a search, leaves the other rows that match by a former column of the same name. `is_named`
 * if --where goes by this table's present names. */
status erasure_leave_former_matches(table_erasure *e, bool is_named, error *err);

/* Commits the removal of what the last search found. Whatever a writer has replaced meanwhile is
 * left for the next search. */
status erasure_excise(table_erasure *e, error *err);
/* Adds a file or table that the search found rows in to the outcome. */
void erasure_count_file(table_erasure *e, const data_file *f, const searched_file *found);
void erasure_count_inlined(table_erasure *e, size_t versions);
/* Runs `write` in a commit with which overlapping deletes and updates conflict. `*snapshot` is set
 * before it runs. */
status erasure_commit(table_erasure *e, lake_writer write, void *context, int64_t *snapshot,
                      error *err);

/* Sets the table's bounds from all that remains. With `finishes`, the same commit ends the
 * erasure that was begun. */
status erasure_set_bounds(table_erasure *e, bool finishes, error *err);
/* After a search, notes in the outcome whether that would take a value out of the statistics. */
status erasure_find_stale_bounds(table_erasure *e, error *err);

#endif
