/* "Did you mean": `suggestion s = {.typed = word}`, then offer each name that would be right. */
#ifndef DREDGE_BASE_SUGGEST_H
#define DREDGE_BASE_SUGGEST_H

#include <stddef.h>

typedef struct suggestion {
    const char *typed;
    const char *best; /* NULL while no name is close */
    size_t distance;
} suggestion;

void suggestion_offer(suggestion *s, const char *name); /* borrows the name */

#endif
