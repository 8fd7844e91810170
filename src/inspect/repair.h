/* Mends a lake: plans, saves the rows that will change, and only then changes them. */
#ifndef DREDGE_INSPECT_REPAIR_H
#define DREDGE_INSPECT_REPAIR_H

#include "inspect/check.h"
#include "lake/catalog/repairs.h"

typedef struct repair {
    repair_plan plan;
    file_list lost; /* the data files whose entries go */
} repair;

/* Only reads. `found` is a check of the lake as it is now. */
status repair_prepare(repair *out, arena *a, lake *l, const check_result *found,
                      const check_settings *settings, bool drop_lost_files, observer *o,
                      error *err);
bool repair_is_empty(const repair *r);
/* Writes the rows that will change to a new file, and syncs it. */
status repair_save(const repair *r, const char *path, error *err);

#endif
