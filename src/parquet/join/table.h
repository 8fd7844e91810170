/* Writes a flat table from memory as a Parquet file, with the schema that DuckDB would give it. */
#ifndef DREDGE_PARQUET_JOIN_TABLE_H
#define DREDGE_PARQUET_JOIN_TABLE_H

#include "parquet/join/values.h"
#include "parquet/join/written.h"

typedef struct table_column {
    const char *name;
    int64_t id;           /* FIELD_ROW_ID and FIELD_SNAPSHOT_ID are columns like any other */
    const char *type;     /* as DuckLake names it */
    column_values values; /* with a definition for each row */
} table_column;

enum {
    TABLE_TYPE_UNKNOWN = -1,
    TABLE_TYPE_VARIABLE = 0,
};

/* The bytes of a plain value of a type, or one of the above:
 *   1   boolean
 *   4   int8 to int32, uint8 to uint32, float32, date (days), decimal of up to 9 digits (unscaled)
 *   8   int64, uint64, float64, decimal of up to 18 digits; time, timestamp, timestamptz and
 *       timestamp_s in microseconds; timestamp_ms and timestamp_ns in their own units
 *   16  uuid and wider decimals, both big-endian
 *   variable: varchar, json, blob */
int table_value_bytes(const char *type);

/* Writes one row group. `path` is created, or empty so far, and is not synced. An unknown type or
 * codec is UNSUPPORTED, and then nothing is created. */
status parquet_write_table(written_file *out, arena *a, const char *path,
                           const table_column *columns, size_t column_count,
                           const encoding_options *options, error *err);

#endif
