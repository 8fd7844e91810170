/* Adds the catalog rows of new files, inside a transaction that has reserved their ids. */
#ifndef DREDGE_LAKE_FILES_REGISTRATION_H
#define DREDGE_LAKE_FILES_REGISTRATION_H

#include "lake/files/files.h"

/* Its paths lie in the table's folder. Ids are given out as it is registered. */
typedef struct new_file {
    stored_file data;
    int64_t row_id_start;
    stats_list stats;
    stored_file deletes; /* `path` is NULL if there are none */
} new_file;

new_file new_file_copy(arena *a, const new_file *f);

typedef struct registration registration;

registration *lake_start_registration(lake *l, arena *a, int64_t first_file_id);
status register_data_file(registration *r, const lake_table *table, const partition *p, new_file *f,
                          error *err);
/* `f->data.id` must be set. */
status register_delete_file(registration *r, const lake_table *table, new_file *f, error *err);
status registration_finish(registration *r, error *err);

#endif
