/* Parquet's two ways to pack integers. A reader that meets damage fails its cursor. */
#ifndef DREDGE_PARQUET_JOIN_PACKING_H
#define DREDGE_PARQUET_JOIN_PACKING_H

#include "parquet/thrift.h"

int bits_needed(uint64_t most);

/* Runs of one number between stretches of numbers of `bits` bits: "RLE" in the specification. The
 * readers take no number above `most`. */
void runs_read_levels(uint8_t *out, size_t count, cursor *in, uint8_t most);
void runs_read_indexes(uint32_t *out, size_t count, cursor *in, int bits, uint32_t most);
void runs_write_levels(buffer *out, span levels, uint8_t most);
void runs_write_indexes(buffer *out, const uint32_t *indexes, size_t count, int bits);

/* DELTA_BINARY_PACKED, of little-endian numbers of 4 or 8 bytes. `count` is not 0 for the reader,
 * which fails if the stream holds another number of them. */
void deltas_read(void *out, size_t count, size_t width, cursor *in);
void deltas_write(buffer *out, const void *numbers, size_t count, size_t width);

#endif
