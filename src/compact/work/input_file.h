/* A local Parquet file as a source of rows, and the SQL that reads it. */
#ifndef DREDGE_COMPACT_WORK_INPUT_FILE_H
#define DREDGE_COMPACT_WORK_INPUT_FILE_H

#include "compact/work/work_context.h"
#include "lake/files/files.h"
#include "parquet/footer.h"

typedef struct input_file {
    const char *path;  /* as the lake knows it */
    const char *local; /* where to read it */
    const char *key;
    const parquet_footer *footer;
    const name_mapping *mapping;
    int64_t first_row_id, snapshot; /* for a file that does not embed them */
} input_file;

/* Fetches a data file, whose mapping is loaded, and reads its footer. It lasts as long as `a`. */
status input_file_fetch(input_file *out, arena *a, work_context *w, const data_file *f, error *err);
/* Whether the footer agrees with the catalog, and has all that reading the file takes. */
status input_file_check(const input_file *s, const stored_file *file, error *err);
/* Never so in an added file, whose row ids and snapshots would be those of another lake. */
bool input_file_embeds(const input_file *s, int64_t field_id);

/* A FROM item for files of one schema, whose columns it names c0, c1 and so on. */
const char *input_files_from_sql(arena *a, const input_file *const *input_files, size_t count);
/* Expressions over that item for FIELD_ROW_ID or FIELD_SNAPSHOT_ID. */
const char *input_files_field_sql(arena *a, const input_file *const *input_files, size_t count,
                                  int64_t field_id);

typedef struct row_identity {
    int64_t position, row_id, snapshot;
} row_identity;

typedef LIST(row_identity) identity_list;

typedef enum row_match {
    BY_POSITION,
    BY_ROW_ID
} row_match;

/* Finds the rows whose position or id is in `wanted`, which is sorted and has no repeats, in order
 * of position. Reads the file only if it has to. */
status input_file_find_rows(identity_list *out, arena *a, work_context *w, const input_file *s,
                            row_match match, const int64_list *wanted, error *err);
/* The positions of the rows that were inserted after a snapshot. `out` is in `work`, which holds an
 * engine until it is freed. */
status input_file_find_later(int64_list *out, arena *work, work_context *w, const input_file *s,
                             int64_t snapshot, error *err);

#endif
