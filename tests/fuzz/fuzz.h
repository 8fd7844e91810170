/* What every libFuzzer target defines, and how it reports a broken contract. */
#ifndef DREDGE_TESTS_FUZZ_H
#define DREDGE_TESTS_FUZZ_H

#include "base/arena.h"
#include "base/scratch.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

static inline void require(bool holds, const char *contract) {
    if (holds)
        return;
    fprintf(stderr, "broken contract: %s\n", contract);
    abort();
}

/* Returns whether the call succeeded. A refusal must explain itself. */
static inline bool accepted(status result, const error *err) {
    require(result == OK || (err->code == result && err->message[0]), "an error has a message");
    return result == OK;
}

/* The file goes when `a` is freed. */
static inline const char *temporary_path(arena *a) {
    static arena lasting;
    static scratch *folder;
    error err;
    if (!folder)
        require(scratch_open(&folder, &lasting, &err) == OK, "TMPDIR is writable");
    return scratch_file(folder, a, ".parquet");
}

static inline const char *temporary_file(arena *a, const uint8_t *data, size_t bytes) {
    const char *path = temporary_path(a);
    FILE *file = fopen(path, "wb");
    require(file && fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0, "TMPDIR has room");
    return path;
}

#endif
