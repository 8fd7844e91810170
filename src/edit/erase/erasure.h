/* What the parts of an erasure share. */
#ifndef DREDGE_EDIT_ERASE_ERASURE_H
#define DREDGE_EDIT_ERASE_ERASURE_H

#include "backup/repository/repository.h"
#include "edit/erase/erase.h"

typedef struct erasure {
    arena *arena;
    lake *lake;
    const settings *settings;
    observer *observer;
    erase_request request; /* with the lake's tables, once they are known */
    bool replaces_backups;
    erase_result *result;
} erasure;

/* Copies its texts. A place is listed once, with its first reason. */
void remaining_add(remaining_list *list, arena *a, remaining_place place);

/* Strays are the tables' queued, swept and orphaned files, and those of expired tables. */
typedef struct stray_search {
    const erase_request *request; /* for the condition, and the tables in `also_table_ids` */
    const char *table;            /* "schema.table", for the files of expired tables */
    const erased_rows *rows;
    const text_list *replaced;
    int64_t orphan_us, lock_retention_us; /* no younger orphan, and no younger file, is deleted */
    bool force_orphans;
    bool in_backup; /* where no file is anyone else's */
    enum {
        STRAYS_DELETE,  /* names only those whose deletion fails */
        STRAYS_FORESEE, /* counts those that would go, and names those that would stay */
        STRAYS_NAME,    /* names all */
    } action;
} stray_search;

/* Deals with each stray that holds one of the rows, or may. Adds to `files` and `remaining`. */
status erase_strays(int64_t *files, remaining_list *remaining, arena *a, lake *l,
                    const stray_search *search, observer *o, error *err);

/* Names or replaces each backup that holds one of the rows, or may. Fails only if interrupted. */
status erase_in_backups(erasure *e, repository *r, error *err);

#endif
