/* How much a stretch of snapshots wrote. */
#ifndef DREDGE_LAKE_HISTORY_WRITTEN_H
#define DREDGE_LAKE_HISTORY_WRITTEN_H

#include "lake/lake.h"

typedef struct lake_written {
    int64_t rows;  /* inserted or updated, inlined ones too */
    int64_t bytes; /* of data and delete files */
} lake_written;

/* Of the snapshots above `after`, up to and with `last`. Compaction blurs it, as a merged file
 * begins with the first of its inputs. */
status lake_count_written(lake_written *out, lake *l, int64_t after, int64_t last, error *err);

#endif
