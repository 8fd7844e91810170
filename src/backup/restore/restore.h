/* Brings a lake, or the files that it has lost, back from a repository. */
#ifndef DREDGE_BACKUP_RESTORE_RESTORE_H
#define DREDGE_BACKUP_RESTORE_RESTORE_H

#include "backup/repository/repository.h"

typedef struct restore_settings {
    lake_config target;      /* with its data path */
    const char *backup_id;   /* or NULL */
    int64_t snapshot, at_us; /* NONE, or at most one of them */
    text_list tables;        /* patterns; none for the whole lake */
    bool (*matches)(const char *pattern, const lake_table *table);
    bool allow_incomplete; /* goes on without the files that the backup never held */
    bool reuse_files;      /* the user vouches that no catalog uses the files in the data path */
    bool dry_run;
    int threads;
    int64_t memory_bytes;
} restore_settings;

typedef struct restore_result {
    const backup_manifest *backup; /* NULL until one is chosen */
    const char *label, *data_path; /* of the target */
    int64_t snapshot;
    int64_t objects, bytes;               /* that the lake needs */
    int64_t objects_copied, bytes_copied; /* those that were not in place */
} restore_result;

/* Makes the catalog last, so a failure leaves no lake and a second call goes on from the files that
 * are there. INVALID, before anything is written, rather than touch another lake. CORRUPT if the
 * repository is damaged; the observer is told of each object. */
status restore_lake(restore_result *out, arena *a, repository *r, const restore_settings *settings,
                    observer *o, error *err);

/* Puts back each data or delete file that is missing or differs from its backup, unless the lake is
 * open in LAKE_READ. One that no backup can supply is a problem for the observer. */
status restore_missing_objects(restore_result *out, lake *l, repository *r, int threads,
                               observer *o, error *err);

#endif
