/* Re-encodes segments through DuckDB, as one Parquet file. */
#ifndef DREDGE_COMPACT_ENCODE_H
#define DREDGE_COMPACT_ENCODE_H

#include "compact/survey.h"

typedef struct encoding {
    const task *task;
    const segment *segments;
    size_t count; /* with none, the file shows only the schema that DuckDB would write */
    int layer;
    bool row_ids, snapshots;
    bool sorted; /* by the task's order; otherwise rows stay in the order of the segments */
    const char *local, *key;
} encoding;

/* DuckDB's memory grows with the files that one query reads. The segments of an encoding may cost
 * this much in all. */
enum {
    MOST_ENCODING_COST = 2048
};
int encoding_cost(const segment *previous /* or NULL */, const segment *s);

/* Sets the file's rows and sizes. Fails unless it has exactly the rows of the segments, and then
 * marks the inputs that cannot be decoded as faulty. */
status encode(stored_file *file, stats_list *stats, arena *a, workshop *w, const encoding *e,
              error *err);

#endif
