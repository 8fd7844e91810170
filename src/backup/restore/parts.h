/* What the parts of a restore share. */
#ifndef DREDGE_BACKUP_RESTORE_PARTS_H
#define DREDGE_BACKUP_RESTORE_PARTS_H

#include "backup/restore/restore.h"
#include "lake/catalog/relocate.h"

enum {
    RESTORE_BATCH_OBJECTS = 1000
};

/* Sets the backup and the snapshot of `out`. */
status restore_choose(restore_result *out, arena *a, repository *r,
                      const restore_settings *settings, observer *o, error *err);
/* A scratch copy of a backup's catalog, as a lake with the target's data path. */
status restore_open_copy(lake **out, arena *a, repository *r, const backup_manifest *backup,
                         const restore_settings *settings, error *err);

/* The data path that a restore fills. The caller sets the first five fields. */
typedef struct restore_site {
    arena *arena;
    lake *copy;
    const backup_manifest *backup;
    const restore_settings *settings;
    const char *label;    /* of the target */
    bool in_place;        /* it is the source's own */
    bool replaces_source; /* it has the data path or the catalog of the lake that was backed up */
    const char *claim;    /* an empty file, named after the target's catalog */
    LIST(store_removal) leftovers; /* the half-written copies of a killed restore */
} restore_site;

/* These three change nothing, and are INVALID if another lake may be using the path. They go by
 * where it is, by whether it holds files, and, once `moves` is applied, by which files. */
status restore_site_open(restore_site *site, const repository *r, observer *o, error *err);
status restore_site_list(restore_site *site, relocation *moves, error *err);
status restore_site_judge(restore_site *site, relocation *moves, bool rewinds, observer *o,
                          error *err);
status restore_site_claim(restore_site *site, error *err);  /* before the first file */
void restore_site_release(restore_site *site, observer *o); /* after the catalog */

typedef struct restore_batch {
    arena arena; /* free it to end the batch */
    LIST(object_restoral) items;
} restore_batch;

/* Copies the object's text. */
void restore_batch_add(restore_batch *batch, const backup_object *object, const char *folder,
                       const char *path);
/* Reads the targets. Sets each outcome to OK, NOT_FOUND, or CORRUPT if it differs. */
status restore_batch_compare(restore_batch *batch, store *s, pool *threads, error *err);
void restore_batch_clear(restore_batch *batch);
/* Counts an object that was copied, or in a dry run would be. */
void restore_count(restore_result *out, observer *o, const object_restoral *item);

#endif
