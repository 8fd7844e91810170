/* Takes in the results of workers, and commits those that stand up. It deletes none of their files:
 * what is not committed is an orphan, which the sweep judges by the catalog. */
#ifndef DREDGE_COMPACT_EXCHANGE_RESULTS_H
#define DREDGE_COMPACT_EXCHANGE_RESULTS_H

#include "compact/exchange/vet.h"

typedef enum verdict {
    VERDICT_COMMITTED,
    VERDICT_REPEATED, /* it, or another attempt at its task, was committed before */
    VERDICT_SKIPPED,  /* the worker found nothing to do */
    VERDICT_REFUSED,
    VERDICT_OPEN,
} verdict;

typedef struct judged_result {
    int64_t line_number;
    task_result result;
    verdict verdict;
    const char *reason; /* if it was refused or skipped */
} judged_result;

typedef struct results_request {
    lake *lake; /* in LAKE_MAINTAIN, or LAKE_REHEARSE for a dry run */
    observer *observer;
    int threads;
    int64_t memory_bytes;
    file_checks checks;
    /* In the order of the lines. After an error, those still open are left out. */
    status (*judged)(void *context, const judged_result *result, error *err);
    void *context;
} results_request;

/* Fails only if it cannot go on. */
status results_settle(const results_request *request, line_reader *results, error *err);

#endif
