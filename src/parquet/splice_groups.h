/* The half of a splice that moves the row groups of one input. */
#ifndef DREDGE_PARQUET_SPLICE_GROUPS_H
#define DREDGE_PARQUET_SPLICE_GROUPS_H

#include "parquet/metadata.h"
#include "parquet/splice.h"

typedef struct splice_output {
    const splice_request *request;
    sink *file;
    buffer groups; /* the RowGroup structs so far */
    int64_t rows, group_count;
} splice_output;

bool splice_wants(const splice_request *request, internal_column column);
/* Copies the row groups that have rows, and describes them in `groups`. Nothing of the source or of
 * `scratch` is needed afterwards. */
status splice_groups(splice_output *out, arena *scratch, const splice_input *input,
                     const source *from, const file_metadata *metadata, error *err);

#endif
