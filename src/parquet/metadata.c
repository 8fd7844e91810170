/* Parses a footer, and checks it against itself and against the size of its file. */
#include "parquet/metadata.h"

#include "base/crypto.h"
#include "base/text.h"
#include "parquet/format.h"
#include "parquet/thrift.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <string.h>

/* Opens the footer of an encrypted Parquet file. An encrypted footer is a plain FileCryptoMetaData,
 * then a length, a nonce, the AES-GCM ciphertext and its tag. */

enum {
    LENGTH_BYTES = 4,
    NONCE_BYTES = 12,
    TAG_BYTES = 16,
};

typedef struct sealed_footer {
    buffer authenticated; /* the additional data that the tag covers */
    span nonce, text, tag;
} sealed_footer;

/* DuckDB writes no file identifier in most releases, and then authenticates nothing more. */
static void parse_gcm_settings(buffer *authenticated, cursor *in) {
    for (thrift_field f = {0}; thrift_next(in, &f);) {
        if (f.id == GCM_AAD_PREFIX || f.id == GCM_AAD_UNIQUE) {
            const span part = thrift_binary(in, f);
            buffer_append(authenticated, part.data, part.bytes);
        } else {
            thrift_skip(in, f);
        }
    }
    if (authenticated->bytes)
        buffer_add_byte(authenticated, MODULE_FOOTER);
}

static bool parse_is_gcm(buffer *authenticated, cursor *in) {
    bool is_gcm = false;
    for (thrift_field f = {0}; thrift_next(in, &f);) {
        is_gcm = f.id == ALGORITHM_GCM && thrift_enter(in, f);
        if (is_gcm)
            parse_gcm_settings(authenticated, in);
        else
            thrift_skip(in, f);
    }
    return is_gcm;
}

static status parse_sealed(sealed_footer *out, span sealed, error *err) {
    cursor in = cursor_over(sealed);
    bool is_gcm = false;
    for (thrift_field f = {0}; thrift_next(&in, &f);) {
        if (f.id == CRYPTO_ALGORITHM && thrift_enter(&in, f))
            is_gcm = parse_is_gcm(&out->authenticated, &in);
        else
            thrift_skip(&in, f);
    }
    const span length = cursor_take(&in, LENGTH_BYTES);
    const uint64_t bytes = length.data ? load_little_u32(length.data) : 0;
    if (bytes < NONCE_BYTES + TAG_BYTES)
        cursor_fail(&in);
    out->nonce = cursor_take(&in, NONCE_BYTES);
    out->text = cursor_take(&in, bytes - MIN(bytes, NONCE_BYTES + TAG_BYTES));
    out->tag = cursor_take(&in, TAG_BYTES);
    if (in.failed)
        return fail(err, CORRUPT, "its encrypted footer does not decode");
    return is_gcm ? OK : fail(err, UNSUPPORTED, "it is encrypted, but not with AES_GCM_V1");
}

static const EVP_CIPHER *cipher_for(size_t key_bytes) {
    switch (key_bytes) {
    case 16:
        return EVP_aes_128_gcm();
    case 24:
        return EVP_aes_192_gcm();
    case 32:
        return EVP_aes_256_gcm();
    default:
        return NULL;
    }
}

static bool unseal(uint8_t *plain, const sealed_footer *footer, const EVP_CIPHER *cipher,
                   const uint8_t *key) {
    const buffer *extra = &footer->authenticated;
    uint8_t rest[EVP_MAX_BLOCK_LENGTH];
    int bytes;
    EVP_CIPHER_CTX *state = EVP_CIPHER_CTX_new();
    const bool done =
        state && EVP_DecryptInit_ex(state, cipher, NULL, key, footer->nonce.data) == 1 &&
        (extra->bytes == 0 || EVP_DecryptUpdate(state, NULL, &bytes, (const uint8_t *)extra->data,
                                                (int)extra->bytes) == 1) &&
        EVP_DecryptUpdate(state, plain, &bytes, footer->text.data, (int)footer->text.bytes) == 1 &&
        EVP_CIPHER_CTX_ctrl(state, EVP_CTRL_GCM_SET_TAG, TAG_BYTES, (void *)footer->tag.data) ==
            1 &&
        EVP_DecryptFinal_ex(state, rest, &bytes) == 1;
    EVP_CIPHER_CTX_free(state);
    return done;
}

/* `key` is in base64, or NULL. A wrong key cannot be told from damage, so both are CORRUPT. Errors
 * do not name the file. */
static status decrypt_footer(span *plain, arena *a, span sealed, const char *key, error *err) {
    sealed_footer footer = {.authenticated = {.arena = a}};
    TRY(parse_sealed(&footer, sealed, err));
    if (!key)
        return fail(err, CORRUPT, "it is encrypted, and the catalog has no key for it");
    size_t key_bytes = 0;
    uint8_t *secret = base64_decode(a, &key_bytes, key);
    const EVP_CIPHER *cipher = secret ? cipher_for(key_bytes) : NULL;
    if (!cipher)
        return fail(err, CORRUPT, "its key in the catalog is not an AES key in base64");
    uint8_t *text = arena_alloc(a, footer.text.bytes, 1);
    const bool done = unseal(text, &footer, cipher, secret);
    OPENSSL_cleanse(secret, key_bytes);
    *plain = (span){text, footer.text.bytes};
    return done ? OK : fail(err, CORRUPT, "its key in the catalog does not decrypt its footer");
}

/* Far above any real size, and low enough that sums over a schema's leaves cannot overflow. */
#define PLAIN_BYTES_LIMIT (INT64_C(1) << 44)

static void parse_column(column_chunk *chunk, cursor *in) {
    extent *pages = &chunk->parts[PART_PAGES], *bloom = &chunk->parts[PART_BLOOM_FILTER];
    int64_t data_at = 0, dictionary_at = 0;
    for (thrift_field f = {0}; thrift_next_of(in, &f, column_metadata_shape);) {
        if (f.id == COLUMN_CODEC)
            chunk->codec = thrift_int(in, f);
        else if (f.id == COLUMN_VALUES)
            chunk->values = thrift_int(in, f);
        else if (f.id == COLUMN_PLAIN_BYTES)
            chunk->plain_bytes = thrift_int(in, f);
        else if (f.id == COLUMN_STORED_BYTES)
            pages->bytes = thrift_int(in, f);
        else if (f.id == COLUMN_DATA_PAGE_AT)
            data_at = thrift_int(in, f);
        else if (f.id == COLUMN_DICTIONARY_PAGE_AT)
            dictionary_at = thrift_int(in, f);
        else if (f.id == COLUMN_BLOOM_FILTER_AT)
            bloom->at = thrift_int(in, f);
        else if (f.id == COLUMN_BLOOM_FILTER_BYTES)
            bloom->bytes = thrift_int(in, f);
        else
            thrift_skip(in, f);
    }
    /* Some writers say that there is no dictionary with an offset of 0. */
    pages->at = dictionary_at >= MAGIC_BYTES ? MIN(dictionary_at, data_at) : data_at;
    if (pages->at < 0 || dictionary_at > data_at || data_at - pages->at >= pages->bytes)
        chunk->is_movable = false;
}

static void parse_chunk(column_chunk *chunk, cursor *in) {
    const uint8_t *start = in->at;
    *chunk = (column_chunk){.is_movable = true};
    for (thrift_field f = {0}; thrift_next_of(in, &f, column_chunk_shape);) {
        if (f.id == CHUNK_METADATA && thrift_enter(in, f))
            parse_column(chunk, in);
        else if (f.id == CHUNK_OFFSET_INDEX_AT)
            chunk->parts[PART_OFFSET_INDEX].at = thrift_int(in, f);
        else if (f.id == CHUNK_OFFSET_INDEX_BYTES)
            chunk->parts[PART_OFFSET_INDEX].bytes = thrift_int(in, f);
        else if (f.id == CHUNK_COLUMN_INDEX_AT)
            chunk->parts[PART_COLUMN_INDEX].at = thrift_int(in, f);
        else if (f.id == CHUNK_COLUMN_INDEX_BYTES)
            chunk->parts[PART_COLUMN_INDEX].bytes = thrift_int(in, f);
        else
            thrift_skip(in, f);
        if (f.id == CHUNK_FILE_PATH || f.id == CHUNK_CRYPTO || f.id == CHUNK_ENCRYPTED_METADATA)
            chunk->is_movable = false;
    }
    chunk->encoded = cursor_since(in, start);
}

void metadata_next_group(row_group *out, cursor *in, size_t leaf_count) {
    const uint8_t *start = in->at;
    bool has_chunks = false;
    out->rows = -1;
    for (thrift_field f = {0}; thrift_next_of(in, &f, row_group_shape);) {
        if (f.id == GROUP_COLUMNS) {
            if (has_chunks || thrift_struct_list(in, f) != leaf_count)
                cursor_fail(in);
            for (size_t leaf = 0; leaf < leaf_count; leaf++)
                parse_chunk(&out->chunks[leaf], in);
            has_chunks = true;
        } else if (f.id == GROUP_ROWS) {
            out->rows = thrift_int(in, f);
        } else {
            thrift_skip(in, f);
        }
    }
    if (!has_chunks || out->rows < 0)
        cursor_fail(in);
    out->encoded = cursor_since(in, start);
}

static bool chunk_is_inside(const column_chunk *chunk, int64_t data_end) {
    for (chunk_part part = 0; part < CHUNK_PARTS; part++) {
        const extent e = chunk->parts[part];
        if (e.bytes != 0 && (e.bytes < 0 || e.at < MAGIC_BYTES || e.bytes > data_end - e.at))
            return false;
    }
    return chunk->parts[PART_PAGES].bytes > 0 && chunk->plain_bytes >= 0 &&
           chunk->plain_bytes < PLAIN_BYTES_LIMIT;
}

static const char *codec_name(int64_t codec) {
    /* DuckDB writes neither LZO nor the framed LZ4; what it calls "lz4" is the raw kind. */
    static const char *const names[] = {"uncompressed", "snappy", "gzip", NULL,
                                        "brotli",       NULL,     "zstd", "lz4"};
    return codec >= 0 && codec < (int64_t)COUNT_OF(names) ? names[codec] : NULL;
}

/* Adds a group that has rows to the summary. */
static status check_group(file_metadata *m, const row_group *group, int64_t data_end, error *err) {
    parquet_footer *summary = &m->summary;
    bool is_first = summary->largest_group_rows == 0;
    for (size_t leaf = 0; leaf < m->schema.leaf_count; leaf++) {
        const column_chunk *chunk = &group->chunks[leaf];
        if (!chunk_is_inside(chunk, data_end))
            return fail(err, CORRUPT, "a chunk of column %zu lies outside the file", leaf + 1);
        summary->spliceable &= chunk->is_movable;
        if (!schema_is_data_leaf(&m->schema, leaf))
            continue;
        const char *codec = codec_name(chunk->codec);
        summary->compression = is_first || codec == summary->compression ? codec : NULL;
        is_first = false;
    }
    /* An added column is one page, whose header counts values in 32 bits. */
    summary->spliceable &= group->rows <= INT32_MAX;
    summary->largest_group_rows = MAX(summary->largest_group_rows, group->rows);
    return OK;
}

static status check_groups(file_metadata *m, arena *a, int64_t data_end, error *err) {
    cursor in = cursor_over(m->groups.items);
    row_group group = {.chunks = NEW_ARRAY(a, column_chunk, m->schema.leaf_count)};
    int64_t rows = 0;
    for (size_t i = 0; i < m->groups.count; i++) {
        metadata_next_group(&group, &in, m->schema.leaf_count);
        if (in.failed || group.rows > INT64_MAX - rows)
            return fail(err, CORRUPT, "its row group %zu does not decode", i + 1);
        rows += group.rows;
        if (group.rows > 0)
            TRY(check_group(m, &group, data_end, err));
    }
    if (rows != m->summary.rows)
        return fail(err, CORRUPT, "its row groups hold %" PRId64 " rows, but it claims %" PRId64,
                    rows, m->summary.rows);
    return OK;
}

static struct_list parse_struct_list(cursor *in, thrift_field field) {
    const size_t count = thrift_struct_list(in, field);
    const uint8_t *start = in->at;
    for (size_t i = 0; i < count; i++)
        thrift_skip_struct(in);
    return (struct_list){cursor_since(in, start), count};
}

span metadata_key_of(span key_value) {
    cursor in = cursor_over(key_value);
    for (thrift_field f = {0}; thrift_next_of(&in, &f, key_value_shape); thrift_skip(&in, f))
        if (f.id == KEY_VALUE_KEY)
            return thrift_binary(&in, f);
    return (span){0};
}

/* Whether what the footer says outside its row groups allows a splice. */
static bool allows_splice(const file_metadata *m) {
    /* GeoParquet's entry gives columns their type, so it must stay, but holds the file's bounds. */
    cursor in = cursor_over(m->key_values.items);
    for (size_t i = 0; i < m->key_values.count; i++)
        if (span_is(metadata_key_of(thrift_skip_struct(&in)), "geo"))
            return false;
    /* These releases understate the length of a chunk. */
    if (text_starts_with(m->created_by, "parquet-mr") &&
        text_compare_versions(m->created_by, "parquet-mr version 1.2.9") < 0)
        return false;
    return !m->schema.has_lookalike &&
           (m->column_orders.count == 0 || m->column_orders.count == m->schema.leaf_count);
}

static uint64_t hash_all_columns(const file_schema *schema) {
    const span first = schema->elements[1].encoded;
    const span last = schema->elements[schema->element_count - 1].encoded;
    return crypto_hash64(first.data, (size_t)(last.data - first.data) + last.bytes);
}

/* A file has one writer and one order for each column, by which readers decide what its statistics
 * mean and which known faults to work around. So these are part of what inputs must share. */
static uint64_t hash_data_columns(arena *a, const file_metadata *m) {
    buffer all = {.arena = a};
    for (size_t i = 1; i < m->schema.element_count; i++) {
        const schema_element *element = &m->schema.elements[i];
        if (!element->is_internal)
            buffer_append(&all, element->encoded.data, element->encoded.bytes);
    }
    cursor in = cursor_over(m->column_orders.items);
    for (size_t leaf = 0; leaf < m->column_orders.count; leaf++) {
        const span order = thrift_skip_struct(&in);
        if (schema_is_data_leaf(&m->schema, leaf))
            buffer_append(&all, order.data, order.bytes);
    }
    buffer_add(&all, text_starts_with(m->created_by, "DuckDB") ? "DuckDB" : m->created_by);
    return crypto_hash64(all.data, all.bytes);
}

/* Finds the parts of the footer, without looking into them. */
static status parse_outline(file_metadata *m, arena *a, error *err) {
    cursor in = cursor_over(m->encoded);
    span schema = {0}, created_by = {0};
    for (thrift_field f = {0}; thrift_next_of(&in, &f, file_metadata_shape);) {
        if (f.id == FILE_VERSION)
            m->version = thrift_int(&in, f);
        else if (f.id == FILE_SCHEMA)
            schema = thrift_skip(&in, f);
        else if (f.id == FILE_ROWS)
            m->summary.rows = thrift_int(&in, f);
        else if (f.id == FILE_ROW_GROUPS)
            m->groups = parse_struct_list(&in, f);
        else if (f.id == FILE_KEY_VALUES)
            m->key_values = parse_struct_list(&in, f);
        else if (f.id == FILE_CREATED_BY)
            created_by = thrift_binary(&in, f);
        else if (f.id == FILE_COLUMN_ORDERS)
            m->column_orders = parse_struct_list(&in, f);
        else
            thrift_skip(&in, f);
        if (f.id == FILE_ENCRYPTION || f.id == FILE_SIGNING_KEY)
            m->summary.spliceable = false;
    }
    if (in.failed || !schema.data || !m->groups.items.data)
        return fail(err, CORRUPT, "its footer does not decode");
    m->created_by = arena_strndup(a, (const char *)created_by.data, created_by.bytes);
    return schema_parse(&m->schema, a, schema, err);
}

/* `footer` ends with the trailer, and starts in the file at `data_end`. */
static status parse_footer(file_metadata *m, arena *a, span footer, int64_t data_end,
                           const char *key, error *err) {
    *m = (file_metadata){.encoded = {footer.data, footer.bytes - TRAILER_BYTES}};
    m->summary.rows = -1;
    m->summary.footer_bytes = (int64_t)m->encoded.bytes;
    m->summary.spliceable =
        memcmp(footer.data + footer.bytes - MAGIC_BYTES, PARQUET_MAGIC, MAGIC_BYTES) == 0;
    if (!m->summary.spliceable)
        TRY(decrypt_footer(&m->encoded, a, m->encoded, key, err));
    TRY(parse_outline(m, a, err));
    TRY(check_groups(m, a, data_end, err));
    m->summary.row_groups = (int64_t)m->groups.count;
    m->summary.spliceable &= allows_splice(m);
    m->summary.schema_hash = hash_all_columns(&m->schema);
    m->summary.data_schema_hash = hash_data_columns(a, m);
    return OK;
}

/* Finds the footer with its trailer. */
static status locate_footer(extent *out, const source *from, error *err) {
    if (from->bytes < MAGIC_BYTES + TRAILER_BYTES)
        return fail(err, CORRUPT, "it is too short to be Parquet");
    const uint8_t *end = from->tail.data + from->tail.bytes;
    const span magic = {end - MAGIC_BYTES, MAGIC_BYTES};
    if (!span_is(magic, PARQUET_MAGIC) && !span_is(magic, PARQUET_ENCRYPTED_MAGIC))
        return fail(err, CORRUPT, "it does not end as Parquet does, so it may be cut short");
    const int64_t bytes = load_little_u32(end - TRAILER_BYTES);
    if (bytes > from->bytes - MAGIC_BYTES - TRAILER_BYTES)
        return fail(err, CORRUPT, "its footer claims to be longer than the file");
    if (bytes > PARQUET_FOOTER_LIMIT_BYTES)
        return fail(err, UNSUPPORTED, "its footer is larger than %d MiB",
                    PARQUET_FOOTER_LIMIT_BYTES >> 20);
    *out = (extent){from->bytes - TRAILER_BYTES - bytes, bytes + TRAILER_BYTES};
    return OK;
}

status metadata_read(file_metadata *out, arena *a, const source *from, const char *key,
                     error *err) {
    extent place;
    span footer;
    if (locate_footer(&place, from, err) != OK)
        return source_blame(from, err);
    TRY(source_read(&footer, a, from, place, err));
    return parse_footer(out, a, footer, place.at, key, err) == OK ? OK : source_blame(from, err);
}
