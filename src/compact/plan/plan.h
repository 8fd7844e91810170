/* Which files are worth compacting, and with which others. Pure: it sees only catalog rows. */
#ifndef DREDGE_COMPACT_PLAN_PLAN_H
#define DREDGE_COMPACT_PLAN_PLAN_H

#include "compact/task.h"

#define DEFAULT_REWRITE_THRESHOLD 0.95

typedef struct plan_rules {
    int64_t target_bytes;
    double rewrite_threshold;
    bool sorted;
    bool full;            /* the fewest files and no deleted rows, whatever that costs */
    bool rewrite_follows; /* the run rewrites after it has merged */
    const snapshot_set *retained;
    const snapshot_set *horizon; /* those of them that the table needs, if it has a horizon */
} plan_rules;

/* Whether a file is small enough to join any merge. */
bool plan_may_merge(const plan_rules *rules, const data_file *f);
/* Whether so much of a file is deleted that a new one should hold the rest. */
bool plan_wants_rewrite(const plan_rules *rules, const data_file *f);
/* Whether its deletes are due for a new delete file. Inlined ones wait until they are worth it. */
bool plan_wants_delete_file(const plan_rules *rules, const data_file *f);
/* How many rows a purge of the file must drop to be worth it; NONE if it cannot drop that many. */
int64_t plan_purge_rows(const plan_rules *rules, const data_file *f);

/* The inputs of one task while they are gathered. Empty when zeroed. */
typedef struct plan_bin {
    int64_t files, bytes, deletes, rows_with_deletes;
} plan_bin;

/* Adds a file, unless that would make the output or the task's memory too large. An empty bin
 * takes any file. */
bool plan_bin_add(plan_bin *bin, const plan_rules *rules, task_kind kind, const data_file *f);
/* Takes out the largest files until the rest is worth merging, which one file never is. */
void plan_trim_merge(file_list *inputs, const plan_rules *rules);
/* How many files a merge of these gives, as far as their sizes tell. */
int64_t plan_merged_files(const file_list *inputs, const plan_rules *rules);

#endif
