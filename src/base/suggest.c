/* Closeness is the edit distance, where case is free and a swap of neighbours is one edit. */
#include "base/suggest.h"

#include "base/arena.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum {
    LONGEST_BYTES = 48
};

static bool alike(char left, char right) {
    return tolower((unsigned char)left) == tolower((unsigned char)right);
}

static size_t edit_distance(const char *left, size_t rows, const char *right, size_t columns) {
    size_t cost[LONGEST_BYTES + 1][LONGEST_BYTES + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t least = i + j;
            if (i && j) {
                least = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
                least = MIN(least, cost[i - 1][j - 1] + !alike(left[i - 1], right[j - 1]));
            }
            if (i > 1 && j > 1 && alike(left[i - 1], right[j - 2]) &&
                alike(left[i - 2], right[j - 1]))
                least = MIN(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    }
    return cost[rows][columns];
}

void suggestion_offer(suggestion *s, const char *name) {
    const size_t typed_bytes = strlen(s->typed), name_bytes = strlen(name);
    if (typed_bytes > LONGEST_BYTES || name_bytes > LONGEST_BYTES)
        return;
    const size_t distance = edit_distance(s->typed, typed_bytes, name, name_bytes);
    const bool abbreviates = typed_bytes >= 3 && strncasecmp(s->typed, name, typed_bytes) == 0;
    const bool close = abbreviates || distance <= (MAX(typed_bytes, name_bytes) + 1) / 3;
    if (close && (!s->best || distance < s->distance)) {
        s->best = name;
        s->distance = distance;
    }
}
