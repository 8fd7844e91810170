/* The members of tasks and results, as codecs for compact/wire.h. Each takes the type named. */
#ifndef DREDGE_COMPACT_TASK_FIELDS_H
#define DREDGE_COMPACT_TASK_FIELDS_H

#include "compact/wire.h"

/* Low enough that the sums and products of a task cannot overflow. */
#define MOST_ID (INT64_C(1) << 61)
#define MOST_SIZE (INT64_C(1) << 44)

void task_fields(wire w, void *value);      /* task, but for its kind */
void partition_fields(wire w, void *value); /* partition */
void column_fields(wire w, void *value);    /* column */
void mapping_fields(wire w, void *value);   /* name_mapping */
void identity_fields(wire w, void *value);  /* data_file: what no writer changes */
void deletes_fields(wire w, void *value);   /* data_file: its deletes */
void output_fields(wire w, void *value);    /* new_file */
void id_item(wire w, void *value);          /* int64_t, in an array */

#endif
