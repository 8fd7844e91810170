/* The work of a rewrite that sorts across its outputs, or moves rows to other partitions. */
#ifndef DREDGE_COMPACT_WORK_ORDER_ARRANGE_H
#define DREDGE_COMPACT_WORK_ORDER_ARRANGE_H

#include "compact/work/compaction.h"

/* Adds the outputs of a surveyed task to its change, each with its partition. */
status arrange_outputs(compaction *op, error *err);

#endif
