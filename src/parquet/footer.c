/* Turns a footer into its summary, and keeps nothing else of it. */
#include "parquet/footer.h"

#include "parquet/metadata.h"

static status summarise(parquet_footer *out, arena *a, arena *scratch, const source *from,
                        const char *key, error *err) {
    file_metadata metadata;
    TRY(metadata_read(&metadata, scratch, from, key, err));
    *out = metadata.summary;
    return schema_fields(&out->root, a, &metadata.schema, err) == OK ? OK : source_blame(from, err);
}

status parquet_read_footer(parquet_footer *out, arena *a, const char *path, const char *key,
                           error *err) {
    arena scratch = {0};
    source *from;
    status result = source_open(&from, &scratch, path, 0, err);
    if (result == OK)
        result = summarise(out, a, &scratch, from, key, err);
    arena_free(&scratch);
    return result;
}

status parquet_parse_footer(parquet_footer *out, arena *a, const void *file, size_t file_bytes,
                            const char *key, error *err) {
    arena scratch = {0};
    const source from = source_in_memory("the Parquet file", file, file_bytes);
    const status result = summarise(out, a, &scratch, &from, key, err);
    arena_free(&scratch);
    return result;
}

int parquet_find_field(const parquet_field *parent, int64_t id) {
    for (size_t i = 0; id >= 0 && i < parent->child_count; i++)
        if (parent->children[i].id == id)
            return (int)i;
    return -1;
}
