/* The files that a backup wants, what earlier ones knew of them, and what became of each. It lives
 * in a scratch database, so that their number does not count against memory. */
#ifndef DREDGE_BACKUP_LEDGER_H
#define DREDGE_BACKUP_LEDGER_H

#include "backup/repository/layout.h"

typedef struct ledger ledger;

typedef struct file_state {
    int64_t bytes; /* NONE if there is no such state */
    int64_t modified_us, identity;
} file_state;

typedef struct ledger_file {
    backup_object object; /* as the catalog has it: no hash, and `bytes` may be NONE */
    bool unresolved;      /* the catalog does not say which folder it is in */
    file_state listed;    /* by a listing of the data path, if that is in a bucket */
    file_state known;     /* when it was last read */
    const char *known_sha256;
    int64_t known_file_id;
} ledger_file;

/* Knows what the newest of the backups with a sound list knew. It ends with the arena. */
status ledger_open(ledger **out, arena *a, repository *r, const manifest_list *backups, observer *o,
                   error *err);
/* Starts a list of the lake's files, one for each path. What was recorded for an earlier list
 * counts as known. */
status ledger_plan(sql_rows **files, arena *a, ledger *g, lake *l, bool with_orphans, error *err);
bool ledger_next(ledger_file *out, arena *a, sql_rows *files);
status ledger_record(ledger *g, const backup_object *object, const file_state *state, error *err);
/* Writes what was recorded since the plan, as a backup's list of objects. */
status ledger_write(ledger *g, const char *local_file, error *err);

file_state file_state_of(const store_object *object);

#endif
