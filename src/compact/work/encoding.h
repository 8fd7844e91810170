/* Writes segments as one Parquet file with full row groups. There are two ways: the joiner takes
 * files that have the output's columns already, and DuckDB takes anything. */
#ifndef DREDGE_COMPACT_WORK_ENCODING_H
#define DREDGE_COMPACT_WORK_ENCODING_H

#include "compact/work/survey.h"

typedef struct encoding {
    const task *task;
    const segment *segments;
    size_t count; /* with none, the file shows only the schema that DuckDB would write */
    int layer;
    bool row_ids, snapshots;
    bool sorted;   /* by the task's order; otherwise rows stay in the order of the segments */
    bool is_final; /* it is the output, and not a piece of it */
    const partition_spec *partitioned_by; /* if sorted, by these keys first; or NULL */
    const char *local, *key;
} encoding;

/* Both set the file's rows and sizes, fail unless it has exactly the rows of the segments, and mark
 * the inputs that cannot be decoded as faulty. */

/* Neither sorts nor encrypts. UNSUPPORTED leaves the work to DuckDB, and blames no input. */
status encode_by_joiner(stored_file *file, stats_list *stats, arena *a, const work_context *w,
                        const encoding *e, error *err);
/* `stats` may be NULL. */
status encode_by_query(stored_file *file, stats_list *stats, arena *a, work_context *w,
                       const encoding *e, error *err);

/* The next three read the rows of a sorted encoding, and mark inputs as faulty likewise. */

/* The sort keys of about one row in `every`, as hex digits that compare as the rows do. Each ends
 * with the row id, unless it is cut at `most_digits`. */
status query_sample(text_list *out, arena *a, work_context *w, const encoding *e, int64_t every,
                    int most_digits, error *err);

typedef struct dealing {
    text_list limits; /* ascending keys; each is the first of a range */
    bool by_row_id;   /* the keys end with the row id */
    int64_t buffered_rows;
    bool compresses;
} dealing;

typedef struct dealt_file {
    size_t range;
    input_file file;
} dealt_file;

typedef LIST(dealt_file) dealt_list;

/* Writes each row to a scratch file of its range. The files last as long as `a`. */
status query_deal(dealt_list *out, arena *a, work_context *w, const encoding *e, const dealing *how,
                  error *err);

typedef struct partition_size {
    partition partition;
    int64_t rows;
} partition_size;

typedef LIST(partition_size) partition_sizes;

/* In the order in which the encoding has them. */
status query_partitions(partition_sizes *out, arena *a, work_context *w, const encoding *e,
                        error *err);

/* DuckDB's memory grows with the files that one query reads. The segments of a query may cost this
 * much in all. */
enum {
    MOST_QUERY_COST = 2048
};

int query_cost(const segment *previous, const segment *s); /* `previous` is NULL for the first */

int64_t encoding_rows(const encoding *e);
int64_t encoding_bytes(const encoding *e); /* an estimate */
/* Makes the row groups equal in size, so that the last is not a stub. */
int64_t encoding_group_rows(const encoding *e);
status encoding_check_rows(const encoding *e, const stored_file *written, error *err);

#endif
