/* Writes a Parquet file from columns in memory, a row group at a time. */
#ifndef DREDGE_PARQUET_JOIN_WRITER_H
#define DREDGE_PARQUET_JOIN_WRITER_H

#include "parquet/join/slice.h"
#include "parquet/join/written.h"
#include "parquet/outline.h"

typedef struct file_writer file_writer;

/* `leaves` is borrowed, and has DuckLake's own columns last. The file is created only if the
 * options are supported. */
status writer_open(file_writer **out, arena *a, const char *path, const leaf_list *leaves,
                   const encoding_options *options, bool write_back, error *err);
/* Takes `rows` rows, at least one, off each leaf's slice. */
status writer_add_group(file_writer *w, slice *columns, size_t rows, error *err);
/* Closes the file, without syncing it. */
status writer_finish(written_file *out, arena *a, file_writer *w, const outline *o, error *err);
/* Leaves the file empty. */
status writer_discard(file_writer *w, error *err);

#endif
