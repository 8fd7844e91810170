/* Any bytes as a deletion vector or a Puffin container of them. */
#include "fuzz.h"

#include "parquet/vector.h"

#include <arpa/inet.h>
#include <string.h>
#include <zlib.h>

enum {
    DATA_ROWS = 200000,
    WORD_BYTES = 4,
    FRAME_BYTES = 8 /* the length before a vector and the checksum after it */
};

static void parse(const uint8_t *data, size_t bytes) {
    arena a = {0};
    error err = {0};
    deletion_list found = {0};
    if (!accepted(vector_parse(&found, &a, data, bytes, DATA_ROWS, &err), &err))
        require(found.count == 0, "a refused vector deletes nothing");
    int64_t previous = -1;
    for (size_t i = 0; i < found.count; i++) {
        require(found.items[i].position > previous, "positions ascend");
        previous = found.items[i].position;
    }
    require(previous < DATA_ROWS, "positions lie within the data file");
    arena_free(&a);
}

/* Without a right length and checksum, hardly a mutation would reach the bitmaps. */
static void parse_reframed(const uint8_t *data, size_t bytes) {
    uint8_t *copy = malloc(bytes);
    if (!copy)
        abort();
    const size_t body_bytes = bytes - FRAME_BYTES;
    const uint32_t length = htonl((uint32_t)body_bytes);
    const uint32_t checksum = htonl((uint32_t)crc32_z(0, data + WORD_BYTES, body_bytes));
    memcpy(copy, &length, WORD_BYTES);
    memcpy(copy + WORD_BYTES, data + WORD_BYTES, body_bytes);
    memcpy(copy + WORD_BYTES + body_bytes, &checksum, WORD_BYTES);
    parse(copy, bytes);
    free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    parse(data, bytes);
    if (bytes >= FRAME_BYTES)
        parse_reframed(data, bytes);
    return 0;
}
