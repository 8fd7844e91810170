/* A checked footer, for this layer's own use. Row groups stay encoded, and are walked on demand. */
#ifndef DREDGE_PARQUET_METADATA_H
#define DREDGE_PARQUET_METADATA_H

#include "parquet/io.h"
#include "parquet/schema.h"

typedef enum chunk_part {
    PART_PAGES,
    PART_BLOOM_FILTER,
    PART_COLUMN_INDEX,
    PART_OFFSET_INDEX,
    CHUNK_PARTS, /* their number */
} chunk_part;

typedef struct column_chunk {
    span encoded;
    extent parts[CHUNK_PARTS]; /* of no bytes where absent, or where its length is not recorded */
    int64_t values, plain_bytes, codec;
    bool is_movable;
} column_chunk;

typedef struct row_group {
    span encoded;
    int64_t rows;
    column_chunk *chunks; /* the caller's, one for each leaf */
} row_group;

/* The encoded items of a list of structs. */
typedef struct struct_list {
    span items;
    size_t count;
} struct_list;

typedef struct file_metadata {
    span encoded;
    int64_t version;
    const char *created_by; /* "" if it does not say */
    file_schema schema;
    struct_list groups, key_values, column_orders;
    parquet_footer summary; /* but for `root` */
} file_metadata;

/* The result borrows from the source. Errors name the file. */
status metadata_read(file_metadata *out, arena *a, const source *from, const char *key, error *err);
/* Reads the next group from a cursor over `groups.items`. In a footer that was checked, it cannot
 * fail, and the parts of a group that has rows lie inside the file. */
void metadata_next_group(row_group *out, cursor *in, size_t leaf_count);
span metadata_key_of(span key_value);

#endif
