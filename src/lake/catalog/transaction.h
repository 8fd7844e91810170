/* Writing to a catalog beside other writers. */
#ifndef DREDGE_LAKE_CATALOG_TRANSACTION_H
#define DREDGE_LAKE_CATALOG_TRANSACTION_H

#include "lake/lake.h"

/* The statements of one transaction. It may run many times, so it must start afresh each time, and
 * it does no file work. `a` lasts for one attempt. */
typedef status (*lake_writer)(lake *l, arena *a, void *context, error *err);

/* Runs `write` in a transaction that first checks the format version, and retries on CONFLICT.
 * After IN_DOUBT the connection is usable again, but the caller must look up what happened. */
status lake_write(lake *l, lake_writer write, void *context, error *err);
/* Runs `read` once, in a transaction whose statements all see one state. */
status lake_read_steadily(lake *l, lake_writer read, void *context, error *err);

#endif
