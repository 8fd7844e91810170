/* Which files are worth sorting or repartitioning, and with which others. Pure, as plan.h is. */
#ifndef DREDGE_COMPACT_PLAN_ORDER_REGROUP_H
#define DREDGE_COMPACT_PLAN_ORDER_REGROUP_H

#include "compact/plan/order/overlap.h"

typedef enum regroup_aim {
    REGROUP_MEND,    /* only the files that buckets hide */
    REGROUP_CLUSTER, /* what is worth its cost */
    REGROUP_FULL,    /* the fewest files, in order and without deleted rows */
} regroup_aim;

typedef struct regroup_rules {
    regroup_aim aim;
    bool sorted;
    int64_t target_bytes;
    int64_t task_bytes; /* a task is larger only where nothing smaller would be progress */
} regroup_rules;

/* The inputs of one task. Unless they move, they are of one partition. */
typedef struct regrouping {
    file_span files;
    bool moves;
    int64_t bytes;
    int64_t urgency; /* how deep they overlap; files that move come before all */
} regrouping;

typedef LIST(regrouping) regrouping_list;

/* Reorders the files, and lists tasks among them, the most urgent first. Doing those and asking
 * again comes to an end. */
regrouping_list regroup_files(arena *a, file_span files, const regroup_rules *rules);
/* Whether --full would sort or move the files of a partition, whatever a merge or a rewrite did. */
bool regroup_claims(file_span partition_files, const regroup_rules *rules);

#endif
