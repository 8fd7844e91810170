/* The catalog of a share's target: the commit of a refresh, and the removal of what it has ended.
 * Nothing is written here but the names, types, files and statistics that the caller gives. */
#ifndef DREDGE_LAKE_HISTORY_PUBLICATION_H
#define DREDGE_LAKE_HISTORY_PUBLICATION_H

#include "lake/files/registration.h"

/* What the target knows of its last refresh. */
typedef struct publication {
    const char *owner;   /* stands for the share; NULL before its first commit */
    const char *refresh; /* random; the source keeps its records under it */
    int64_t snapshot;
    bool unscrubbed; /* free pages of the catalog may hold what was purged */
} publication;

status lake_read_publication(publication *out, arena *a, lake *l, error *err); /* creates nothing */
/* Where the files of all published tables lie. It is named after no table. */
const char *lake_published_folder(arena *a, const lake *l);
/* The name of a table or view that no refresh has made, or NULL. */
status lake_find_unpublished(const char **name, arena *a, lake *l, bool dropped_too, error *err);

/* A table's statistics, over all files that its catalog rows name, ended ones too. */
typedef struct table_summary {
    int64_t rows, bytes;
    stats_list bounds;
} table_summary;

typedef struct published_table {
    const char *schema, *name;
    const column *columns;
    int64_t id; /* NONE for a table to create */
    int64_list ended_files;
    LIST(new_file) files;
    table_summary summary;
} published_table;

typedef struct refresh_commit {
    publication record; /* its snapshot is the one to make, which must be the next */
    int64_list dropped_tables;
    LIST(published_table) tables; /* those that change */
} refresh_commit;

/* If the reply is lost, it looks the outcome up. */
status lake_commit_refresh(lake *l, refresh_commit *commit, error *err);

typedef struct purge {
    int64_t oldest_kept;           /* a snapshot */
    int64_list dead_tables;        /* that were dropped by then */
    LIST(published_table) thinned; /* the others that lose files: only `id` and `summary` count */
} purge;

/* Finds the tables, and leaves their summaries to the caller. */
status lake_plan_purge(purge *out, arena *a, lake *l, int64_t oldest_kept, error *err);
/* Removes all earlier snapshots, and every row that only they saw. It queues no file. */
status lake_purge(lake *l, purge *plan, error *err);
/* Writes a catalog file anew, so that its free pages hold nothing. */
status lake_scrub(lake *l, error *err);
/* The sorted names, without folders, of the data and delete files of all snapshots or the newest.
 */
status lake_list_file_names(text_list *out, arena *a, lake *l, bool only_live, error *err);

#endif
