/* `SCRATCH(a);` declares `arena *a`, which is freed at the end of its block. */
#ifndef DREDGE_BASE_SCRATCH_ARENA_H
#define DREDGE_BASE_SCRATCH_ARENA_H

#include "base/arena.h"

#define SCRATCH(name)                                                                              \
    __attribute__((cleanup(arena_free))) arena name##_storage = {0};                               \
    arena *const name = &name##_storage /* NOLINT(bugprone-macro-parentheses) */

#endif
