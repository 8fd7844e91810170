/* Turns a footer into its summary, and keeps nothing else of it. */
#include "parquet/footer.h"

#include "parquet/pages.h"

static status summarise(parquet_footer *out, arena *a, const source *from, const char *key,
                        bool with_pages, error *err) {
    SCRATCH(work);
    file_metadata metadata;
    TRY(metadata_read(&metadata, work, from, key, err));
    if (with_pages && metadata.summary.spliceable) /* only then are the chunks where it says */
        TRY(pages_check(from, &metadata, err));
    *out = metadata.summary;
    return schema_fields(&out->root, a, &metadata.schema, err) == OK ? OK : source_blame(from, err);
}

status parquet_read_footer(parquet_footer *out, arena *a, const char *path, const char *key,
                           error *err) {
    SCRATCH(work);
    source *from;
    TRY(source_open(&from, work, path, 0, err));
    return summarise(out, a, from, key, false, err);
}

status parquet_read_checked(parquet_footer *out, arena *a, const char *path, const char *key,
                            error *err) {
    SCRATCH(work);
    source *from;
    TRY(source_open(&from, work, path, SMALL_FILE_BYTES, err));
    return summarise(out, a, from, key, true, err);
}

status parquet_parse_footer(parquet_footer *out, arena *a, const void *file, size_t file_bytes,
                            const char *key, error *err) {
    const source from = source_in_memory("the Parquet file", file, file_bytes);
    return summarise(out, a, &from, key, false, err);
}

int parquet_find_field(const parquet_field *parent, int64_t id) {
    for (size_t i = 0; id >= 0 && i < parent->child_count; i++)
        if (parent->children[i].id == id)
            return (int)i;
    return -1;
}
