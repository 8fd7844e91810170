/* Tries everything that maintenance needs, and says what to do about each thing that fails. */
#ifndef DREDGE_INSPECT_DOCTOR_H
#define DREDGE_INSPECT_DOCTOR_H

#include "lake/state/hold.h"

typedef enum trial_verdict {
    TRIAL_PASSED,
    TRIAL_WARNING,
    TRIAL_FAILED,
    TRIAL_SKIPPED, /* an earlier failure leaves nothing to try */
} trial_verdict;

typedef struct trial {
    const char *name;
    trial_verdict verdict;
    const char *detail;
    const char *remedy; /* or NULL */
} trial;

typedef struct diagnosis {
    const char *mode;                /* "local", "bucket", "motherduck", "own-compute" or "other" */
    const char *engine;              /* "native" or "duckdb" */
    const char *ability;             /* what dredge can do there, as a sentence */
    const char *own_compute_address; /* for a lake that MotherDuck maintains, or NULL */
    lake_hold hold;
    LIST(trial) trials;
} diagnosis;

/* Opens a lake with the settings in force but at this address; read-only, unless to add indexes. */
typedef status (*lake_opener)(lake **out, arena *a, const char *address, void *context, error *err);

/* Changes no catalog, unless it is to add the indexes that are missing. To try writing and
 * deleting, it makes one small object and removes it. */
diagnosis doctor_examine(arena *a, const char *address, bool add_indexes, lake_opener open,
                         void *context);

#endif
