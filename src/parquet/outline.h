/* The footer of a file that is made of others, but for its row groups. */
#ifndef DREDGE_PARQUET_OUTLINE_H
#define DREDGE_PARQUET_OUTLINE_H

#include "parquet/metadata.h"

typedef struct outline outline;

/* The flags say which of DuckLake's own columns follow the data columns of the file at `path`. */
outline *outline_new(arena *a, const char *path, bool row_ids, bool snapshots);
/* Reads an input's footer into `a`. UNSUPPORTED unless the input is spliceable and agrees with the
 * first in `data_schema_hash`. */
status outline_add(file_metadata *out, arena *a, outline *o, const source *from, error *err);
/* Writes the footer and the trailer, once an input has been added. */
status outline_write_footer(int64_t *footer_bytes, sink *to, const outline *o, struct_list groups,
                            int64_t rows, error *err);

#endif
