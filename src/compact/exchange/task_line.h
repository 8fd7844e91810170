/* Tasks and results as the lines that pass between plan, work and commit; see
 * docs/reference/scale.md. What is read is well formed, but nothing here vouches for its truth. */
#ifndef DREDGE_COMPACT_EXCHANGE_TASK_LINE_H
#define DREDGE_COMPACT_EXCHANGE_TASK_LINE_H

#include "compact/exchange/wire.h"
#include "compact/work/compaction.h"

enum {
    TASK_ID_DIGITS = 16,
    MOST_TASK_BYTES = MOST_LINE_BYTES / 2, /* a result holds its task */
};

/* Which task a compaction is, and of which lake. Its text is in the compaction's arena. */
typedef struct task_label {
    const char *id; /* the start of the task's checksum; NULL unless that was right */
    const char *data_path, *table_name;
    int64_t table_id;
} task_label;

typedef enum work_status {
    WORK_DONE,
    WORK_SKIPPED, /* not worth doing, or its inputs are gone */
    WORK_FAILED,
} work_status;

typedef struct output_hashes {
    const char *data, *deletes; /* SHA-256; the second may be NULL */
} output_hashes;

/* A compaction with what a line says beside. Only a result that is done has the compaction's task
 * and change. */
typedef struct task_result {
    compaction *compaction;
    task_label label;
    work_status status;
    const char *message;        /* unless it is done */
    LIST(output_hashes) hashes; /* for each output */
} task_result;

/* The paths of the compaction's inputs must be absolute. */
status task_line_write(const char **out, arena *a, const compaction *op, const lake *l, error *err);
/* Sets the compaction, which the caller frees even after a failure, and the label. `document` is in
 * `a`.
 */
status task_line_read(task_result *out, json_t **document, arena *a, const line *from, error *err);
/* `task_document` is needed only if the work is done. */
status result_line_write(const char **out, arena *a, const task_result *r, json_t *task_document,
                         error *err);
/* The caller frees the compaction, even after a failure. */
status result_line_read(task_result *out, const line *from, error *err);

/* Makes the paths of a file independent of the working folder. */
status data_file_make_absolute(data_file *f, arena *a, store *s, error *err);
const char *task_kind_name(task_kind kind); /* of a merge, a purge or a rewrite */

/* The members of tasks and results, as codecs for compact/exchange/wire.h. Each takes the type
 * named. */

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
