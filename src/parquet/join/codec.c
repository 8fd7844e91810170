/* One row of a table for each codec. Sizes are far below 2 GiB, so each library's types hold them.
 */
#include "parquet/join/codec.h"

#include "parquet/format.h"

#include <lz4.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_WINDOW = MAX_WBITS + 16, /* zlib's way to ask for a gzip header */
    GZIP_MEMORY_LEVEL = 8,
    GZIP_FRAME_BYTES = 32,
};

struct codec_state {
    ZSTD_CCtx *zstd_compressor;
    ZSTD_DCtx *zstd_expander;
};

static void release_state(void *handle) {
    codec_state *state = handle;
    ZSTD_freeCCtx(state->zstd_compressor);
    ZSTD_freeDCtx(state->zstd_expander);
}

codec_state *codec_state_new(arena *a) {
    codec_state *state = NEW(a, codec_state);
    arena_defer(a, release_state, state);
    return state;
}

/* One call of a library. `bytes` is the room at `out`, and afterwards how much of it was filled. */
typedef struct codec_call {
    span in;
    void *out;
    size_t bytes;
    codec_state *state;
    int level;
} codec_call;

static size_t same_size(size_t bytes) {
    return bytes;
}

static bool copy_as_it_is(codec_call *c) {
    memcpy(c->out, c->in.data, c->in.bytes);
    return true;
}

static bool compress_snappy(codec_call *c) {
    return snappy_compress((const char *)c->in.data, c->in.bytes, c->out, &c->bytes) == SNAPPY_OK;
}

static bool expand_snappy(codec_call *c) {
    return snappy_uncompress((const char *)c->in.data, c->in.bytes, c->out, &c->bytes) == SNAPPY_OK;
}

static size_t bound_gzip(size_t bytes) {
    return compressBound(bytes) + GZIP_FRAME_BYTES;
}

static z_stream zlib_stream(const codec_call *c) {
    return (z_stream){.next_in = c->in.data,
                      .avail_in = (uInt)c->in.bytes,
                      .next_out = c->out,
                      .avail_out = (uInt)c->bytes};
}

static bool compress_gzip(codec_call *c) {
    z_stream z = zlib_stream(c);
    const bool done = deflateInit2(&z, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW,
                                   GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK &&
                      deflate(&z, Z_FINISH) == Z_STREAM_END;
    c->bytes -= z.avail_out;
    deflateEnd(&z);
    return done;
}

/* A page may hold several gzip members. */
static bool expand_gzip(codec_call *c) {
    z_stream z = zlib_stream(c);
    bool done = inflateInit2(&z, GZIP_WINDOW) == Z_OK && inflate(&z, Z_FINISH) == Z_STREAM_END;
    while (done && z.avail_in && z.avail_out)
        done = inflateReset(&z) == Z_OK && inflate(&z, Z_FINISH) == Z_STREAM_END;
    c->bytes -= z.avail_out;
    inflateEnd(&z);
    return done;
}

static bool compress_zstd(codec_call *c) {
    ZSTD_CCtx **context = &c->state->zstd_compressor;
    if (!*context && !(*context = ZSTD_createCCtx()))
        return false;
    c->bytes = ZSTD_compressCCtx(*context, c->out, c->bytes, c->in.data, c->in.bytes, c->level);
    return !ZSTD_isError(c->bytes);
}

static bool expand_zstd(codec_call *c) {
    ZSTD_DCtx **context = &c->state->zstd_expander;
    if (!*context && !(*context = ZSTD_createDCtx()))
        return false;
    c->bytes = ZSTD_decompressDCtx(*context, c->out, c->bytes, c->in.data, c->in.bytes);
    return !ZSTD_isError(c->bytes);
}

static size_t bound_lz4(size_t bytes) {
    return (size_t)LZ4_compressBound((int)bytes);
}

static bool compress_lz4(codec_call *c) {
    const int bytes =
        LZ4_compress_default((const char *)c->in.data, c->out, (int)c->in.bytes, (int)c->bytes);
    c->bytes = (size_t)bytes;
    return bytes > 0;
}

static bool expand_lz4(codec_call *c) {
    const int bytes =
        LZ4_decompress_safe((const char *)c->in.data, c->out, (int)c->in.bytes, (int)c->bytes);
    c->bytes = (size_t)bytes;
    return bytes >= 0;
}

static const struct codec_driver {
    const char *name;
    size_t (*bound)(size_t plain_bytes);
    bool (*compress)(codec_call *), (*expand)(codec_call *);
} drivers[] = {
    [CODEC_NONE] = {"uncompressed", same_size, copy_as_it_is, NULL},
    [CODEC_SNAPPY] = {"snappy", snappy_max_compressed_length, compress_snappy, expand_snappy},
    [CODEC_GZIP] = {"gzip", bound_gzip, compress_gzip, expand_gzip},
    [CODEC_ZSTD] = {"zstd", ZSTD_compressBound, compress_zstd, expand_zstd},
    [CODEC_LZ4_RAW] = {"lz4", bound_lz4, compress_lz4, expand_lz4},
};

bool codec_is_known(int64_t codec) {
    return codec >= 0 && codec < (int64_t)COUNT_OF(drivers) && drivers[codec].name;
}

status codec_choose(codec_choice *out, const encoding_options *options, error *err) {
    const char *name = options->compression ? options->compression : "snappy";
    if (strcasecmp(name, "lz4_raw") == 0)
        name = "lz4";
    const long level =
        options->compression_level ? strtol(options->compression_level, NULL, 10) : 0;
    for (int codec = 0; codec < (int)COUNT_OF(drivers); codec++) {
        if (drivers[codec].name && strcasecmp(name, drivers[codec].name) == 0) {
            *out = (codec_choice){codec, (int)MAX(MIN(level, ZSTD_maxCLevel()), ZSTD_minCLevel())};
            return OK;
        }
    }
    return fail(err, UNSUPPORTED, "only DuckDB compresses with %s", name);
}

bool codec_expand(void *plain, size_t plain_bytes, codec_state *state, int64_t codec, span stored) {
    codec_call call = {stored, plain, plain_bytes, state, 0};
    return drivers[codec].expand(&call) && call.bytes == plain_bytes;
}

status codec_compress(buffer *out, codec_state *state, codec_choice choice, span plain,
                      error *err) {
    const struct codec_driver *driver = &drivers[choice.codec];
    const size_t start = out->bytes, room = driver->bound(plain.bytes);
    codec_call call = {plain, buffer_extend(out, room), room, state, choice.level};
    if (!driver->compress(&call))
        return fail(err, FAILED, "%s could not compress a page", driver->name);
    buffer_truncate(out, start + call.bytes);
    return OK;
}
