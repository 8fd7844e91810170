/* The row ids seen so far in each table, at one bit an id. */
#ifndef DREDGE_INSPECT_ROW_ID_SET_H
#define DREDGE_INSPECT_ROW_ID_SET_H

#include "base/arena.h"

typedef struct row_id_set row_id_set;

row_id_set *row_id_set_open(arena *a); /* ends with the arena */
/* Adds ids, and returns one that was there already, or -1. Thread-safe. */
int64_t row_id_set_add(row_id_set *set, int64_t table_id, const int64_t *ids, size_t count);
/* Frees what it holds for all other tables. */
void row_id_set_keep_only(row_id_set *set, int64_t table_id);

#endif
