/* The deep check of one data file and its deletes. */
#ifndef DREDGE_INSPECT_CHECK_CONTENT_H
#define DREDGE_INSPECT_CHECK_CONTENT_H

#include "compact/work/work_context.h"
#include "inspect/check.h"
#include "inspect/row_id_set.h"
#include "lake/files/files.h"

typedef struct content_check {
    checker *checker;
    work_context *work_context;
    row_id_set *live_ids;
    const char *table;
    const data_file *file; /* with its mapping and statistics */
    const column *columns; /* as they were when it was written; NULL leaves its bounds unchecked */
    const char *local;
} content_check;

/* Fails only if it is interrupted, or short of space. */
status check_content(const content_check *c, error *err);

#endif
