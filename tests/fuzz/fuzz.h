/* What every libFuzzer target defines, and how it reports a broken contract. */
#ifndef DREDGE_TESTS_FUZZ_H
#define DREDGE_TESTS_FUZZ_H

#include "base/arena.h"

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

#endif
