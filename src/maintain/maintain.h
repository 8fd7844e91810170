/* The steps, in order, on an open lake. A lake in LAKE_REHEARSE makes it a dry run. */
#ifndef DREDGE_MAINTAIN_MAINTAIN_H
#define DREDGE_MAINTAIN_MAINTAIN_H

#include "backup/backup.h"
#include "lake/files/coverage.h"
#include "lake/history/retention.h"
#include "lake/state/hold.h"
#include "policy/policy.h"

/* The repository that makes a run's deletions undoable. Each call is given `context`. */
typedef struct failsafe {
    void *context;
    /* Sets `reason` if the catalog has gone back behind its backups, and otherwise to NULL. */
    status (*find_staleness)(void *context, const char **reason, arena *a, error *err);
    /* Fails unless the backup is complete. In a dry run it takes none, and leaves `out` alone. */
    status (*back_up)(void *context, coverage *out, arena *a, error *err);
    /* What the newest backup holds, for a run that has taken none. */
    status (*read_checksums)(void *context, coverage *out, arena *a, error *err);
    /* After a backup: reads the copies of its files, and replaces or objects to the bad ones. */
    status (*verify)(void *context, backed_file *files, size_t count, arena *a, error *err);
    /* Removes those of its own backups whose time is past. */
    status (*prune)(void *context, error *err);
} failsafe;

typedef struct maintain_settings {
    unsigned steps; /* bit 1 << step for each that runs */
    table_policy policy;
    int64_t expire_us, cleanup_us, orphan_us;
    int64_t lock_retention_us; /* no younger file is deleted; 0 for no limit */
    keep_rules keep;
    int64_t max_duration_us; /* 0 for no limit */
    bool force_orphans, no_writers;
    int threads;
    int64_t memory_bytes;
    const char *doubt;        /* why the rules are not all known, which bars deletions; or NULL */
    const failsafe *failsafe; /* NULL if deletions are final */
} maintain_settings;

typedef enum skip_reason {
    NOT_SKIPPED,
    SKIP_HOLD,
    SKIP_NO_BACKUP,
} skip_reason;

/* What a step did to the lake or to one table. A step leaves the fields of the others at zero. */
typedef struct step_totals {
    int64_t files_in, files_out, bytes_in, bytes_out;       /* flush, merge, rewrite: data files */
    int64_t rows_flushed, deletes_flushed;                  /* flush */
    int64_t rows_dropped;                                   /* flush, merge, rewrite */
    int64_t rows_aged, bytes_aged, files_ended, files_read; /* age; see compact_totals */
    int64_t snapshots;                                      /* expire */
    int64_t files,
        bytes; /* expire: queued or released. cleanup: deleted. orphans: deleted or swept */
    int64_t swept_files, swept_bytes; /* orphans: those of them that were renamed and queued */
    int64_t waiting;                  /* cleanup and orphans: files still inside their window */
    skip_reason skipped;              /* expire, cleanup and orphans: from the start, or midway */
} step_totals;

typedef struct maintain_observer maintain_observer;
struct maintain_observer {
    observer base;
    observer *of_backups; /* for the failsafe's work, whose files are no step's */
    /* Once the lake is open. `in_force` is in the arena of the settings. */
    void (*began)(maintain_observer *self, const char *lake_label, setting_list in_force);
    /* That the run has a failsafe, and then what it does. `backup` is NULL in a dry run. */
    void (*has_failsafe)(maintain_observer *self, const char *repository_path, int64_t keep_us);
    void (*activity)(maintain_observer *self, const char *label);
    void (*backed_up)(maintain_observer *self, const backup_result *backup, int64_t duration_us);
    void (*pruned)(maintain_observer *self, const prune_result *pruned);
    void (*step_started)(maintain_observer *self, maintain_step step);
    /* At most once for each table and step, and only if something was done. */
    void (*table_done)(maintain_observer *self, const char *table, const step_totals *totals);
    /* Also after a step that failed, with what it had done by then. */
    void (*step_done)(maintain_observer *self, const step_totals *totals, int64_t duration_us);
    void (*held)(maintain_observer *self, const lake_hold *hold); /* borrowed for the call */
    bool (*saw_problems)(maintain_observer *self);
};

typedef struct maintain_result {
    lake_totals before, after;
    int64_t written_bytes, deleted_bytes;
    store_traffic traffic;
    bool changed; /* some step did something */
} maintain_result;

/* What goes wrong in one table or step is a NOTICE_PROBLEM, and the rest carries on. An error means
 * that the run could not go on; INVALID comes only before the first change. */
status maintain_run(maintain_result *out, lake *l, const maintain_settings *settings,
                    maintain_observer *o, error *err);
/* The verb: opens the lake of `s`, which has MAINTAIN_GROUPS, runs it by its policy and with its
 * failsafe, and closes it, so that a slow reader of the report holds no lock. */
status maintain_lake(maintain_result *out, settings *s, maintain_observer *o, error *err);

#endif
